package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"tap/internal/expect"
)

const peopleTable = `CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(20), name VARCHAR(20)); INSERT INTO t VALUES (1, 'secret', 'ann')`

func hidingFlow(source, column string) string {
	return fmt.Sprintf(`Flow("f").read_from(%s).js("delete record.%s; return record").write_to("Views.t")`, source, column)
}

func TestARenamedColumnStaysHidden(t *testing.T) {
	t.Parallel()
	const carrying = `Source("Shop", "t").enableDDL()`
	for name, c := range map[string]struct{ kind, ddl string }{
		"mysql":    {"mysql", "ALTER TABLE t RENAME COLUMN email TO mail"},
		"mariadb":  {"mariadb", "ALTER TABLE t CHANGE email mail VARCHAR(20)"},
		"postgres": {"postgres", "ALTER TABLE t RENAME COLUMN email TO mail"},
		"online": {"mysql", `CREATE TABLE shadow (id INT PRIMARY KEY, mail VARCHAR(20), name VARCHAR(20));
			INSERT INTO shadow SELECT * FROM t; RENAME TABLE t TO old, shadow TO t`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, c.kind, "mongodb")
			source.exec(peopleTable)
			s.eval(hidingFlow(carrying, "email") + ".save().start().wait_synced()")
			source.exec(c.ddl + "; INSERT INTO t VALUES (2, 'secret', 'bo')")
			s.fails("wait f", `the column "email" of Shop.t`, `renamed to "mail"`, "save(reset=True)")
			s.fails("reset f\nstart f", `renamed to "mail"`)
			s.fails(hidingFlow(carrying, "email")+".save(reset=True).start()", `renamed to "mail"`)
			for _, document := range target.table("t") {
				if len(document) != 2 {
					t.Errorf("the target has %v", document)
				}
			}
			s.eval(hidingFlow(carrying, "mail") + ".save(reset=True).start().wait_synced()")
			target.expect("t", `[{"id": 1, "name": "ann"}, {"id": 2, "name": "bo"}]`)
		})
	}
}

func TestARenameBeforeTheFirstStartIsNoticed(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "mongodb")
	source.exec(peopleTable)
	s.eval(hidingFlow(`"Shop.t"`, "email") + ".save()")
	source.exec("ALTER TABLE t RENAME COLUMN email TO mail")
	s.fails("start f", `renamed to "mail"`)
	target.expect("t", "[]")
}

func TestARenamedHeaderStaysHidden(t *testing.T) {
	t.Parallel()
	s, _, target := pair(t, "sqlite", "mongodb")
	folder := t.TempDir()
	put := func(text string) {
		expect.NoError(t, os.WriteFile(filepath.Join(folder, "t.csv"), []byte(text), 0o600))
	}
	put("id,email,name\n1,secret,ann\n")
	s.eval(fmt.Sprintf(`DataSource("csv", "Files", {"path": %q}).save()`, folder) + "\n" +
		hidingFlow(`Source("Files", "t", key_properties=["id"]).enableDDL()`, "email") + ".save().start().wait_synced()")
	put("id,mail,name\n1,secret,ann\n2,secret,bo\n")
	s.fails("wait f", `renamed to "mail"`)
	target.expect("t", `[{"id": 1, "name": "ann"}]`)
}

func TestAnUnselectedColumnIsNotInThePreImage(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "mongodb")
	source.exec(peopleTable)
	const catalog = `[{"stream": "t", "metadata": [{"breadcrumb": [], "metadata": {"selected": True}},
		{"breadcrumb": ["properties", "email"], "metadata": {"selected": False}}]}]`
	s.eval(`Flow("f").read_from(Source("Shop", catalog=` + catalog + `).enablePreImage())` +
		`.js("record.was = context.before; return record").write_to("Views.t").save().start().wait_synced()`)
	source.exec("UPDATE t SET name = 'bo'")
	s.eval("wait f")
	target.expect("t", `[{"id": 1, "name": "bo", "was": {"id": 1, "name": "ann"}}]`)
}
