package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tap/internal/expect"
)

func TestSaveRefusesWhatAFileOrASingerTargetCannotDo(t *testing.T) {
	t.Parallel()
	s, shop := newShell(t), newDatabase(t, "mysql")
	shop.exec(`CREATE TABLE t (id INT PRIMARY KEY, name TEXT)`)
	s.eval(declare("mysql", "Shop", shop.options) + fmt.Sprintf(`
DataSource("singer", "Lake", {"command": ["cat"]}).type("target").save()
DataSource("jsonl", "Logs", {"path": %q}).save()`, t.TempDir()))

	s.fails(`out = Sink("Lake", table="t")
out.clean_data()
Flow("f").read_from("Shop.t").write_to(out).save()`, "cannot be told to empty", "leave out clean_data()")
	for _, target := range []string{"Lake.t", "Logs.t"} {
		s.fails(fmt.Sprintf(`src = Source("Shop", table="t")
src.disable_filling_modified_data()
Flow("f").read_from(src).write_to(%q).save()`, target), target, "whole row", "leave out disable_filling_modified_data()")
	}
}

func TestLookingAtATablePrintsItsConnectorsWarningsOnce(t *testing.T) {
	s, _, _, files := withFolder(t, "csv", "")
	files.put("parts", "id,stock\n"+strings.Repeat("1,20\n", 40)+"2,unknown\n")
	for _, command := range []string{"desc Files.parts", "peek Files.parts --json", "discover Files"} {
		stdout, stderr, err := s.try("-e", command)
		expect.NoError(t, err)
		if strings.Count(stderr, "warning: a column is read as text") != 1 || !strings.Contains(stderr, `column "stock", line "42"`) || strings.Contains(stdout, "warning") {
			t.Errorf("%s printed:\n%s\nand warned:\n%s", command, stdout, stderr)
		}
	}
}
