package flowdsl_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/flowdsl"
	"tap/flowdsl/export"
)

func TestOptionsCanBeSetByChainedMethods(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	path := filepath.Join(s.dir, "chained.db")
	s.eval(fmt.Sprintf(`DataSource("sqlite", "Chained").timezone("+08:00").path(%q).timezone(None).type("target").save()`, path))
	saved, err := s.control.Home().DataSource("Chained")
	if err != nil || len(saved.Settings) != 1 || saved.Settings["path"].Text != path || saved.Version != 1 {
		t.Errorf("saved %+v, %v", saved, err)
	}
	s.expect(`Chained.path`, "Chained.path\n")
	s.refuses(`Chained.pth("a")`, `in:1:9: DataSource has no method "pth"; did you mean "path"?`)
	s.refuses(`Chained.path()`, `in:1:9: path: the argument value is missing`)
	s.refuses(`Chained.path([])`, `in:1:9: path: option path: got list, want text`)
}

func TestAFileIsReadOnEachConnectionAndOnlyItsPathIsKept(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	t.Chdir(s.dir)
	holder := s.writeFile("where", filepath.Join(s.dir, "shop.db")+"\r\n")
	s.eval(`DataSource("sqlite", "Held", {"path": file("where")}).save()
Flow("held").read_from("Held.orders").write_to("Views.held").save()`)
	saved, err := s.control.Home().DataSource("Held")
	if setting := saved.Settings["path"]; err != nil || setting.File != holder || setting.Text != "" || saved.Version != 2 {
		t.Errorf("saved %+v, %v", saved, err)
	}
	script, err := export.Flow(s.savedFlow("held"), s.control.Home())
	if err != nil || !strings.Contains(script.Text, `"path": file(`) || !strings.Contains(script.Text, holder) {
		t.Errorf("exported %s, %v", script.Text, err)
	}
	s.writeFile("where", filepath.Join(s.dir, "views.db"))
	if _, err := s.try(`get_flow("held").preview()`); err == nil || !strings.Contains(err.Error(), "no such table") {
		t.Errorf("with the file changed: %v", err)
	}
	s.must(os.Remove(holder))
	s.refuses(`Held.save()`, `in:1:6: save: Held: option "path" comes from the file `+holder+", which cannot be read: no such file")
	s.refuses(`Held.path(file(".")).save()`, `in:1:22: save: Held: option "path" comes from the file `+s.dir+", which cannot be read: it is not a regular file")
}

func TestADateIsReadFromISOText(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	s.expect("from datetime import date\ndate.fromisoformat('2026-03-01') == date(2026, 3, 1)", "True\n")
	s.refuses(`date.fromisoformat("2026-02-30")`, `in:1:6: fromisoformat: "2026-02-30" is not a date`)
}
