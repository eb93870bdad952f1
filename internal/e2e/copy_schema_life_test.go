package e2e

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// library is a small schema that every database takes.
const library = `CREATE TABLE authors (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, born INT DEFAULT 1900, CONSTRAINT one_name UNIQUE (name));
	CREATE TABLE books (id INT PRIMARY KEY, author INT NOT NULL, pages INT, CONSTRAINT thick CHECK (pages > 0));
	CREATE INDEX by_author ON books (author);
	CREATE INDEX by_pages ON books (pages);
	INSERT INTO authors (id, name) VALUES (1, 'Ada'), (2, 'Bo');
	INSERT INTO books VALUES (10, 1, 100), (20, 2, 200);
	ALTER TABLE books ADD CONSTRAINT written FOREIGN KEY (author) REFERENCES authors (id) ON DELETE CASCADE`

const written = "books refers to authors (author=id) delete CASCADE update NO ACTION"

// bothWays runs a test on the library, from MySQL to PostgreSQL and back.
func bothWays(t *testing.T, test func(t *testing.T, s *shell, source, target *database)) {
	t.Parallel()
	for _, kinds := range [][2]string{{"mysql", "postgres"}, {"postgres", "mysql"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kinds[0], kinds[1])
			source.exec(library)
			test(t, s, source, target)
		})
	}
}

func (d *database) either(mysql, postgres string) string {
	if d.kind == "mysql" {
		return mysql
	}
	return postgres
}

func expectSameCopy(s *shell, source, target *database, tables ...string) {
	s.t.Helper()
	s.eval("wait move -t 120")
	expect.Equal(s.t, catalogChanges(source, target), nil)
	for _, table := range tables {
		query := "SELECT * FROM " + table + " -- " + rand.Text() // a prepared one would fail after DDL
		expectRows(s.t, target.query(query), source.query(query))
	}
}

func TestACopiedSchemaFollowsItsSource(t *testing.T) {
	bothWays(t, func(t *testing.T, s *shell, source, target *database) {
		s.saveCopy(`Source("Shop", table_re=".*").enableDDL()`)
		s.eval("start move")
		expectSameCopy(s, source, target, "authors", "books")
		for _, change := range []string{
			source.either("ALTER TABLE authors DROP INDEX one_name", "ALTER TABLE authors DROP CONSTRAINT one_name") + "; INSERT INTO authors VALUES (3, 'Ada', 1)",
			source.either("ALTER TABLE authors MODIFY name VARCHAR(40)", "ALTER TABLE authors ALTER name DROP NOT NULL") + "; INSERT INTO authors VALUES (4, NULL, 1)",
			"ALTER TABLE books RENAME COLUMN author TO writer; ALTER TABLE authors ADD score INT NOT NULL DEFAULT 5; CREATE INDEX by_score ON authors (score)",
			source.either("ALTER TABLE books DROP CONSTRAINT thick;", "") + "ALTER TABLE books DROP COLUMN pages",
			source.either(`ALTER TABLE books DROP FOREIGN KEY written; ALTER TABLE authors MODIFY id BIGINT; ALTER TABLE books MODIFY writer BIGINT NOT NULL;
				ALTER TABLE books ADD CONSTRAINT written FOREIGN KEY (writer) REFERENCES authors (id)`, "ALTER TABLE books ALTER writer TYPE bigint"),
			source.either("CREATE TABLE loans (id INT PRIMARY KEY, book INT, state ENUM('out', 'in') NOT NULL DEFAULT 'out', FOREIGN KEY (book) REFERENCES books (id))",
				"CREATE TYPE state AS ENUM ('out', 'in'); CREATE TABLE loans (id INT PRIMARY KEY, book INT REFERENCES books, state state NOT NULL DEFAULT 'out'); CREATE INDEX ON loans (book)") +
				"; INSERT INTO loans (id, book) VALUES (1, 10)",
			source.either("ALTER TABLE loans MODIFY state ENUM('out', 'late', 'in') NOT NULL DEFAULT 'out'", "ALTER TYPE state ADD VALUE 'late' BEFORE 'in'"),
			"INSERT INTO loans VALUES (2, 20, 'late')",
			source.either("SET foreign_key_checks = 0; TRUNCATE loans; TRUNCATE books; SET foreign_key_checks = 1", "TRUNCATE books CASCADE") +
				"; INSERT INTO books VALUES (30, 3); INSERT INTO loans VALUES (3, 30, 'in')",
		} {
			source.exec(change)
			expectSameCopy(s, source, target, "authors", "books")
			if t.Failed() {
				t.Fatal("after", change)
			}
		}
		expectRows(t, target.table("loans"), source.table("loans"))

		// The copy of a dropped table stays, and must not hold on to its parents.
		source.exec("DROP TABLE loans; DELETE FROM books")
		s.eval("wait move -t 120")
		target.expect("books", "[]")
		target.expect("loans", `[{"id": 3, "book": 30, "state": "in"}]`)
	})
}

func TestACopiedSchemaIsBuiltAgainAfterAReset(t *testing.T) {
	bothWays(t, func(t *testing.T, s *shell, source, target *database) {
		s.eval(`Flow("move").read_from(Source("Shop", table_re=".*")).write_to("Views").save()` + "\nstart move; wait move -t 120")
		for i, cleaning := range []string{"", ".keep_data()", ".clean_data()", ".clean_table()"} {
			save := "save(reset=True)"
			if i == 0 {
				save = "save()" // a flow that has loaded its tables gains the schema
			}
			s.eval("stop move")
			source.exec("DELETE FROM authors WHERE id > 2; INSERT INTO authors (id, name) VALUES (10" + strings.Repeat("0", i) + ", 'Cy'); INSERT INTO books SELECT 30, max(id), 1 FROM authors")
			s.eval(`Flow("move").read_from(Source("Shop", table_re=".*")).write_to(Sink("Views")` + cleaning + `.copy_schema()).` + save + "\nstart move")
			expectSameCopy(s, source, target, "authors", "books")
		}

		target.exec(target.either("DROP INDEX by_pages ON books", "DROP INDEX by_pages"))
		s.eval("stop move; start move; wait move -t 120")
		expect.Equal(t, catalogChanges(source, target), []string{"- books index (pages)"})
		s.fails("cutover move -y", "Views.books lacks the index by_pages", `skip=["books.by_pages"]`, "still running")
	})
}

func TestAMaskedCopyKeepsTheRulesThatStillHold(t *testing.T) {
	bothWays(t, func(t *testing.T, s *shell, source, target *database) {
		source.exec(source.either("", "CREATE TYPE grade AS ENUM ('secret', 'other');") + `
			CREATE TABLE staff (id INT PRIMARY KEY, phone VARCHAR(20) NOT NULL, password VARCHAR(20) NOT NULL DEFAULT 'secret', fan_of VARCHAR(40), book INT, shelf INT,
				grade ` + source.either("ENUM('secret', 'other')", "grade") + ` NOT NULL, CONSTRAINT one_phone UNIQUE (phone));
			CREATE TABLE shelves (id INT PRIMARY KEY);
			CREATE INDEX by_idol ON staff (fan_of); CREATE INDEX by_book ON staff (book); CREATE INDEX by_shelf ON staff (shelf);
			ALTER TABLE staff ADD CONSTRAINT admires FOREIGN KEY (fan_of) REFERENCES authors (name), ADD CONSTRAINT holds FOREIGN KEY (book) REFERENCES books (id),
				ADD CONSTRAINT tends FOREIGN KEY (shelf) REFERENCES shelves (id);
			INSERT INTO staff (id, phone, fan_of, grade) VALUES (1, '555 0001', 'Ada', 'secret'), (2, '777 0001', NULL, 'other')`)
		s.env = append(s.env, "MASK_KEY=0123456789abcdef")
		_, warnings, err := s.try("-e", `Flow("move").read_from(Source("Shop", table_re=".*", exclude_tables=["shelves"])).mask({
			"authors.id": "hash", "books.author": "hash", "name": "hash", "fan_of": "hash", "books.id": "hash", "grade": "hash",
			"pages": {"value": 0}, "phone": "partial", "password": "null",
		}, key=env("MASK_KEY")).write_to(Sink("Views").copy_schema()).save()
start move; wait move -t 120`)
		expect.NoError(t, err)
		for _, warning := range []string{
			"the index one_phone is left out", "the check thick is left out", "the column password loses its NOT NULL, default", "the column grade loses its labels",
			"holds is left out: staff.book and books.id are not hashed alike", "tends is left out: the flow does not copy shelves",
		} {
			if !strings.Contains(warnings, warning) || strings.Contains(warnings, "secret") {
				t.Errorf("want a warning of %q, and no masked value, in\n%s", warning, warnings)
			}
		}
		expect.Equal(t, catalogChanges(source, target), []string{
			"- books check thick", "- shelves unique (id)", "- shelves.id not null",
			"- staff refers to books (book=id) delete NO ACTION update NO ACTION", "- staff refers to shelves (shelf=id) delete NO ACTION update NO ACTION",
			"- staff unique (phone)", "- staff.grade enum", "- staff.password default", "- staff.password not null",
		})
		source.exec("DELETE FROM authors WHERE id = 2; INSERT INTO authors (id, name) VALUES (3, 'Bo'); INSERT INTO books VALUES (30, 3, 5), (40, 3, 5)")
		s.eval("wait move -t 120; verify move")
		expectRows(t, target.query("SELECT count(*) AS n FROM books JOIN authors ON authors.id = author"), []row{{"n": "3"}})
	})
}

func TestAConstraintThatTheSourceDropsIsNotKeptAtTheTarget(t *testing.T) {
	bothWays(t, func(t *testing.T, s *shell, source, target *database) {
		s.saveCopy(`Source("Shop", table_re=".*")`)
		s.eval("start move; wait move -t 120")
		source.exec("ALTER TABLE books DROP CONSTRAINT written; DELETE FROM authors WHERE id = 1")
		// A wait would look at the source's schema.
		poll.Until(t, "the delete", func() bool { return s.fullStatus("move").Loaded && len(target.table("authors")) == 1 })
		expectRows(t, target.table("books"), source.table("books"))
		expect.Equal(t, catalogChanges(source, target), nil)
	})
}

func TestRowsThatAConstraintRefusesStopTheFlowWithARemedy(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"postgres", "mysql", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", kind)
			source.exec(library + `; SET foreign_key_checks = 0, sql_mode = ''; INSERT INTO books VALUES (30, 7, 1);
				ALTER TABLE authors ADD seen DATE NOT NULL; SET foreign_key_checks = 1`)
			flow := func(skip string) string {
				return `Flow("move").read_from(Source("Shop", table_re=".*")).write_to(Sink("Views").copy_schema(` + skip + ")).save()\nstart move; wait move -t 120"
			}
			s.fails(flow(""), "Views.authors: build the rules of the column seen", "mend them at the source", `copy_schema(skip=["authors.seen"])`)
			s.fails(flow(`skip=["authors.seen"]`), "Views.books: build the foreign key written", `copy_schema(skip=["books.written"])`)
			source.exec("DELETE FROM books WHERE id = 30")
			s.eval("start move; wait move -t 120")
			want := []string{"- authors.seen not null"}
			if kind == "sqlite" { // where every INTEGER key counts
				want = append(want, "+ authors.id counts", "+ books.id counts")
			}
			expect.Equal(t, catalogChanges(source, target), want)
			expectRows(t, target.table("books"), source.table("books"))
		})
	}
}

func TestOnlyWhatAFlowCopiesWholeGetsItsConstraints(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		steps, write, warning string
		changes               []string
	}{
		"a filtered parent": {
			steps:   `.filter("id <> 2")`,
			warning: "the foreign key written is left out: the flow may leave out rows of authors", changes: []string{"- " + written},
		},
		"an excluded column": {
			steps:   `.exclude("pages")`,
			warning: "the check thick is left out: the flow does not copy books.pages", changes: []string{"- books check thick", "- books index (pages)"},
		},
		"a renamed column": {
			steps:   `.rename_fields({"pages": "leaves"})`,
			changes: []string{"- books index (pages)", "+ books index (leaves)"},
		},
		"a converted column": {
			steps:   `.type_adjust([["author", "String"]])`,
			warning: "the foreign key written is left out: the flow may change the values of books.author", changes: []string{"- " + written, "- books.author not null"},
		},
		"rows that stay": {
			write:   `, on_delete="ignore"`,
			warning: `the index one_name is left out: under on_delete="ignore"`, changes: []string{"- authors unique (name)", "- " + written},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "postgres", "postgres")
			source.exec(library + "; ALTER TABLE authors ADD pages INT, ADD author INT") // a step names columns that each table has
			write := `.write_to(Sink("Views").copy_schema()` + test.write + ")"
			_, warnings, err := s.try("-e", `Flow("move").read_from(Source("Shop", table_re=".*"))`+test.steps+write+".full_sync().save()\nstart move; wait move -t 120")
			if err != nil || !strings.Contains(warnings, test.warning) {
				t.Fatalf("%v: %s", err, warnings)
			}
			expect.Equal(t, catalogChanges(source, target), test.changes)
		})
	}
}

func TestASchemaIsCopiedBesideItsSource(t *testing.T) {
	bothWays(t, func(t *testing.T, s *shell, source, _ *database) {
		before := source.catalog()
		s.eval(`Flow("move").read_from(Source("Shop", table=["books", "authors"])).renameTable(prefix="new_").write_to(Sink("Shop").copy_schema()).full_sync().save()
start move; wait move -t 120`)
		want := slices.Clone(before)
		for _, line := range before {
			want = append(want, "new_"+strings.NewReplacer("to authors", "to new_authors", "thick", source.either("new_books_thick", "thick")).Replace(line))
		}
		slices.Sort(want)
		expect.Equal(t, source.catalog(), want)
	})
}

func TestATableThatTheFlowHasNotMadeGetsNoSchema(t *testing.T) {
	bothWays(t, func(t *testing.T, s *shell, source, target *database) {
		target.exec("CREATE TABLE authors (id INT PRIMARY KEY, name VARCHAR(40), born INT)")
		_, warnings, err := s.try("-e", `Flow("move").read_from(Source("Shop", table_re=".*")).write_to(Sink("Views").clean_data().copy_schema(skip=["books.thik"])).save()
start move; wait move -t 120`)
		expect.NoError(t, err)
		for _, warning := range []string{"Views.authors gets no schema: tap has not made it", "written is left out: the flow has not made the table authors", `did you mean "books.thick"`} {
			if !strings.Contains(warnings, warning) {
				t.Errorf("no warning of %q in\n%s", warning, warnings)
			}
		}
		expect.Equal(t, catalogChanges(source, target), []string{"- authors unique (name)", "- authors.born default", "- authors.name not null", "- " + written})
	})
}

func TestCopySchemaIsRefusedWhereItCannotHold(t *testing.T) {
	t.Parallel()
	s, source, _ := pair(t, "sqlite", "sqlite")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	s.eval(declare("csv", "Files", map[string]string{"path": t.TempDir()}))
	for write, cause := range map[string]string{
		`Sink("Files").copy_schema())`:                    "Files cannot take a schema",
		`Sink("Views").copy_schema(), shared=True)`:       "leave out shared=True",
		`Sink("Views").copy_schema(), mode="history")`:    "many versions",
		`Sink("Views").copy_schema().set_cdc_threads(2))`: "from one writer",
	} {
		s.fails(`Flow("move").read_from("Shop.t").write_to(`+write+".save()", cause)
	}
	s.eval(`Flow("move").read_from("Shop.t").write_to(Sink("Views").copy_schema(skip=["t.id"])).save()`)
	if script := s.eval("export move"); !strings.Contains(script, `.copy_schema(skip=["t.id"])`) {
		t.Error(script)
	}
}
