package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

const cycleTables = `CREATE TABLE a (id INT PRIMARY KEY, v INT); CREATE TABLE b (id INT PRIMARY KEY, v INT); CREATE TABLE c (id INT PRIMARY KEY, v INT)`

func copying(name, from, to string) string {
	return fmt.Sprintf("Flow(%q).read_from(%q).write_to(%q).save()\n", name, from, to)
}

func TestSaveRefusesACycleUnderAnyNameForADatabase(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "mariadb", "postgres", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "sqlite")
			if kind == "mongodb" {
				source.command(`{"insert": "a", "documents": [{"_id": 1}]}`)
			} else {
				source.exec(cycleTables)
			}
			target.exec("CREATE TABLE b (id INT PRIMARY KEY, v INT, _id INT UNIQUE)")
			alias := maps.Clone(source.options)
			for option, value := range alias {
				alias[option] = strings.NewReplacer("127.0.0.1", "localhost", "/data.db", "/./data.db").Replace(value)
			}
			s.eval(declare(source.driver(), "Alias", alias) + "\n" + copying("there", "Shop.a", "Views.b"))
			s.fails(`Flow("back").read_from("Views.b").exclude("_id").write_to("Alias.a").save()`,
				"cycle", "back reads Views.b and writes Alias.a\n", "there reads Shop.a and writes Views.b\n")
		})
	}
}

func TestSaveFollowsLookupsAndPatternsToACycle(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "sqlite")
	source.exec(cycleTables)
	target.exec(cycleTables)
	s.eval(copying("one", "Shop.a", "Views.a") + copying("two", "Views.a", "Views.b") + copying("aside", "Views.b", "Shop.b"))
	s.fails(copying("back", "Views.b", "Shop.a"), "back reads", "one reads", "two reads")
	s.fails(`Flow("back").read_from("Views.c").lookup("Views.b", relation=[["id", "id"]], includes=["id"]).write_to("Shop.a").save()`, "back looks up Views.b")
	s.fails(`inner = Flow("inner").read_from("Views.c").lookup("Views.b", on="id", path="b")
Flow("back").read_from("Views.c").lookup(inner, on="id", includes="id").write_to("Shop.a").save()`, "back looks up Views.b")
	s.fails(`Flow("back").read_from(Source("Views", table_re="[ac]")).write_to("Shop").save()`, "back reads Views.a and writes Shop.a")

	// These tables are yet to be made, and each lap would make more.
	s.eval(`Flow("grow").read_from(Source("Shop", table_re="c.*")).renameTable(suffix="x").write_to("Views").save()`)
	s.fails(`Flow("back").read_from(Source("Views", table_re="c.+")).write_to("Shop").save()`, "grow reads Shop.cx and writes Views.cxx")

	s.eval("delete two -y\n" + copying("back", "Views.b", "Shop.a"))
}

func TestAFlowThatComesToFormACycleStopsBeforeItWrites(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "sqlite")
	source.exec(cycleTables + "; INSERT INTO a VALUES (1, 1)")
	target.exec(cycleTables + "; INSERT INTO a VALUES (1, 0)")
	s.eval(declare("sqlite", "Other", newDatabase(t, "sqlite").options) + "\n" + copying("there", "Shop.a", "Views.a") + copying("back", "Views.a", "Other.a"))
	s.eval(declare("sqlite", "Other", source.options))
	s.fails("start back", "cycle", "back reads Views.a and writes Other.a")
	s.fails("start there", "cycle")
	source.expect("a", `[{"id": 1, "v": 1}]`)

	s.eval(`Flow("out").read_from(Source("Shop", table_re="n.*")).write_to("Views").save().start()
Flow("in").read_from(Source("Views", table_re="n.*")).write_to("Shop").save().start()`)
	source.exec("CREATE TABLE n1 (id INT PRIMARY KEY)")
	s.fails("wait out", "cycle", "in reads Views.n1 and writes Shop.n1")
	expectRows(t, target.query("SELECT name FROM sqlite_schema WHERE name = 'n1'"), nil)
}
