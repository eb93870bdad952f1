package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/runtime/control"
)

var (
	allPairs       = flag.Bool("all-pairs", false, "copy the awkward schema between every two kinds of SQL database")
	updateListings = flag.Bool("update", false, "rewrite the listings in testdata/schemas")
)

// application writes to a database that has the schema in testdata/schemas.
type application struct {
	*database
	people int
}

// spell gives MySQL its own quotes.
func (d *database) spell(sql string) string {
	if d.driver() == "mysql" {
		return strings.ReplaceAll(sql, `"order"`, "`order`")
	}
	return sql
}

func newApplication(d *database, people int) *application {
	d.exec(readPage(d.t, filepath.Join("testdata", "schemas", d.driver()+".sql")))
	if d.kind == "sqlite" {
		d.sql.SetMaxOpenConns(1)
		d.exec("PRAGMA foreign_keys = ON")
	}
	d.exec("INSERT INTO countries (code, name) VALUES ('NL', 'Netherlands'), ('c0', 'Wandering')")
	a := &application{database: d}
	var statements []string
	for range people {
		statements = append(statements, a.newPerson()...)
	}
	expect.NoError(d.t, a.commit(d.t.Context(), append(statements, "UPDATE countries SET head = 1")))
	return a
}

// newPerson gives one a row in every table, and makes that one the boss of the one before.
func (a *application) newPerson() []string {
	a.people++
	return strings.Split(strings.ReplaceAll(`INSERT INTO people (email, nick, country) VALUES ('p#@x', 'n#', (SELECT max(code) FROM countries WHERE name = 'Wandering'));
		UPDATE people SET boss = # WHERE id = # - 1;
		INSERT INTO "order" (person, seat) VALUES (#, #);
		INSERT INTO items (order_id, line) VALUES (#, 1), (#, 2);
		INSERT INTO notes (order_id, line, email) VALUES (#, 2, 'p#@x')`, "#", fmt.Sprint(a.people)), ";")
}

func (a *application) commit(ctx context.Context, statements []string) error {
	tx, err := a.sql.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := tx.Exec(a.spell(statement)); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", statement, err), tx.Rollback())
		}
	}
	return tx.Commit()
}

// work adds a person, swaps two unique values, and sets off each kind of cascade.
func (a *application) work(ctx context.Context) error {
	statements := a.newPerson()
	n := a.people
	statements = append(statements, fmt.Sprintf("UPDATE people SET email = 'moved%d@x' WHERE id = %[1]d", n-2), fmt.Sprintf("DELETE FROM people WHERE id = %d", 2+n/3))
	if n%2 == 0 {
		for _, move := range [][2]int{{n, -10}, {n - 1, n}, {n, n - 1}} {
			statements = append(statements, fmt.Sprintf(`UPDATE "order" SET seat = %d WHERE id = %d`, move[1], move[0]))
		}
	}
	if n%10 == 0 {
		statements = append(statements, fmt.Sprintf("UPDATE countries SET code = 'c%d' WHERE name = 'Wandering'", n/10%10))
	}
	return a.commit(ctx, statements)
}

// keepWorking does that in the background until stop is called.
func (a *application) keepWorking() (stop func()) {
	done := make(chan struct{})
	var worker sync.WaitGroup
	worker.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-pace:
			}
			if err := a.work(context.Background()); err != nil {
				a.t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		worker.Wait()
	})
	a.t.Cleanup(stop)
	return stop
}

func (s *shell) fullStatus(flow string) (status control.Status) {
	s.t.Helper()
	expect.NoError(s.t, json.Unmarshal([]byte(s.eval("status "+flow+" --json")), &status))
	if status.Status == "error" {
		s.t.Fatalf("%s has failed: %s", flow, status.Error)
	}
	return status
}

// expectSameRows compares the columns that every database spells alike.
func expectSameRows(source, target *database) {
	source.t.Helper()
	for _, query := range []string{
		"SELECT * FROM countries", "SELECT id, email, nick, country, boss, mood, motto FROM people",
		`SELECT id, person, seat, twice FROM "order"`, "SELECT * FROM items", "SELECT id, order_id, line, email FROM notes",
	} {
		expectRows(source.t, target.query(target.spell(query)), source.query(source.spell(query)))
	}
}

// expectListing compares what save() warned of and how the catalogs differ with the file of that pair.
func expectListing(t *testing.T, warnings string, source, target *database) {
	t.Helper()
	got := warnings + "\n" + strings.Join(catalogChanges(source, target), "\n") + "\n"
	path := filepath.Join("testdata", "schemas", source.kind+"-to-"+target.kind+".txt")
	if *updateListings {
		expect.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	if want := readPage(t, path); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func (s *shell) saveCopy(source string) (warnings string) {
	s.t.Helper()
	_, warnings, err := s.try("-e", `Flow("move").read_from(`+source+`).write_to(Sink("Views").copy_schema()).save()`)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, warnings)
	}
	return warnings
}

// expectWorkingCopy uses the target as the application would.
func expectWorkingCopy(t *testing.T, source *application, target *database) {
	t.Helper()
	const newcomer = "SELECT id, country, mood, motto, CAST(born AS CHAR(10)) AS born, salt = (SELECT salt FROM people WHERE id = 1) AS salted, " +
		"active = (SELECT active FROM people WHERE id = 1) AS active, joined >= (SELECT joined FROM people WHERE id = 1) AS later FROM people WHERE email = 'new@x'"
	for _, d := range []*database{source.database, target} {
		d.exec("INSERT INTO people (email) VALUES ('new@x')")
		d.exec(d.spell(`INSERT INTO "order" (person, seat) SELECT id, 0 FROM people WHERE email = 'new@x'`))
	}
	asNumbers := strings.NewReplacer("true", "1", "false", "0")
	expect.Equal(t, asNumbers.Replace(fmt.Sprint(target.query(newcomer))), asNumbers.Replace(fmt.Sprint(source.query(newcomer))))
	if target.kind == "sqlite" {
		target.sql.SetMaxOpenConns(1)
		target.exec("PRAGMA foreign_keys = ON")
	}
	for _, refused := range []string{
		"INSERT INTO people (email) VALUES ('new@x')",
		"INSERT INTO people (email) VALUES (NULL)",
		"INSERT INTO people (email, mood) VALUES ('a@x', 'cross')",
		"INSERT INTO people (email, motto) VALUES ('a@x', 'ß')",
		"INSERT INTO people (email, country) VALUES ('a@x', 'XX')",
		`INSERT INTO "order" (person, seat) VALUES (1, -2)`,
		"INSERT INTO items (order_id, line, qty, price) VALUES (1, 9, -1, 5)",
		"DELETE FROM people WHERE id = 1",
	} {
		if _, err := target.sql.Exec(target.spell(refused)); err == nil {
			t.Errorf("the target took: %s", refused)
		}
	}
	target.exec("DELETE FROM people WHERE email = 'new@x'")
	expectRows(t, target.query(target.spell(`SELECT id FROM "order" WHERE seat = 0`)), nil)
}

func TestAnAwkwardSchemaMovesUnderWritesAndKills(t *testing.T) {
	t.Parallel()
	for _, kinds := range [][2]string{{"mysql", "postgres"}, {"postgres", "mysql"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			t.Parallel()
			s, shop, target := pair(t, kinds[0], kinds[1])
			source := newApplication(shop, 60)
			warnings := s.saveCopy(`Source("Shop", table_re=".*", max_rows_per_second=200)`)
			defer func() {
				if t.Failed() {
					t.Log(s.eval("status move; logs move"))
				}
			}()
			s.eval("start move")

			// A reader lets the load through, and holds up the first change to its table.
			reader, err := target.sql.BeginTx(t.Context(), nil)
			expect.NoError(t, err)
			_, err = reader.Exec("SELECT 1 FROM notes")
			expect.NoError(t, err)
			poll.Until(t, "the load to begin", func() bool { return s.fullStatus("move").TotalRows > 0 })
			stop := source.keepWorking()
			s.kill("move")
			s.eval("start move")
			poll.Until(t, "all but the last table to get their indexes", func() bool {
				building := s.fullStatus("move").Building
				return building != nil && building.Done > 10 && len(building.UnderWay) == 1 && strings.HasSuffix(building.UnderWay[0], "of Views.notes")
			})
			s.kill("move")
			expect.NoError(t, reader.Rollback())

			s.eval("start move; wait move -t 120")
			passChanges := func() {
				before := s.fullStatus("move").TotalRows
				poll.Until(t, "changes to pass the constraints", func() bool { return s.fullStatus("move").TotalRows > before+150 })
			}
			passChanges()
			s.kill("move")
			s.eval("start move")
			passChanges()
			stop()
			shop.exec("INSERT INTO people (email) VALUES ('gone@x'); DELETE FROM people WHERE email = 'gone@x'")
			s.eval("cutover move -y")
			expectSameRows(shop, target)
			expectListing(t, warnings, shop, target)
			expectWorkingCopy(t, source, target)
		})
	}
}

func TestAnAwkwardSchemaMovesBetweenOtherPairs(t *testing.T) {
	t.Parallel()
	pairs := [][2]string{{"postgres", "postgres"}, {"mariadb", "sqlite"}, {"sqlite", "mariadb"}}
	if *allPairs {
		pairs = append(pairs, [][2]string{
			{"mysql", "mysql"}, {"mysql", "mariadb"}, {"mysql", "sqlite"}, {"mariadb", "mysql"}, {"mariadb", "mariadb"}, {"mariadb", "postgres"},
			{"postgres", "mariadb"}, {"postgres", "sqlite"}, {"sqlite", "mysql"}, {"sqlite", "postgres"}, {"sqlite", "sqlite"},
		}...)
	}
	for _, kinds := range pairs {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			t.Parallel()
			s, shop, target := pair(t, kinds[0], kinds[1])
			source := newApplication(shop, 9)
			warnings := s.saveCopy(`Source("Shop", table_re=".*")`)
			s.eval("start move; wait move -t 120")
			expectListing(t, warnings, shop, target)
			expect.NoError(t, source.work(t.Context()))
			s.eval("cutover move -y")
			expectSameRows(shop, target)
			expectWorkingCopy(t, source, target)
		})
	}
}
