package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"tap/internal/expect"
	"tap/internal/poll"
)

// createNumbered makes a table with only an id. MongoDB makes its own at the first insert.
func (d *database) createNumbered(table string) {
	d.t.Helper()
	if d.mongo == nil {
		d.exec("CREATE TABLE " + table + " (id integer PRIMARY KEY)")
	}
}

func (d *database) insertNumbered(table string, id int) {
	d.t.Helper()
	if d.mongo != nil {
		d.command(fmt.Sprintf(`{"insert": %q, "documents": [{"_id": %d, "id": %[2]d}]}`, table, id))
	} else {
		d.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, id))
	}
}

func TestNewTablesJoinUnderTrafficAndLeaveTheOthersOpen(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "postgres")
			var tables []string
			id := 0
			insert := func() {
				id++
				for _, table := range tables {
					source.insertNumbered(table, id)
				}
			}
			create := func() {
				tables = append(tables, fmt.Sprint("t", len(tables)))
				source.createNumbered(tables[len(tables)-1])
				insert()
			}
			expectEqualTables := func() {
				s.eval("wait f")
				for _, table := range tables {
					expectRows(t, target.query("SELECT id FROM "+table), source.table(table))
				}
			}

			create()
			s.eval(`Flow("f").read_from(Source("Shop", table_re="t.*")).write_to("Views").start()` + "\nwait f")
			for range 2 {
				create()
				poll.Until(t, "the new table to arrive", func() bool {
					insert()
					return len(target.query("SELECT 1 FROM pg_tables WHERE tablename = '"+tables[len(tables)-1]+"'")) == 1
				})
				insert()
				expectEqualTables()
			}
			expect.Equal(t, strings.Count(s.eval("logs f -n 1000"), `ready for changes" table=Views.t0`), 1)

			s.eval("stop f")
			insert()
			s.eval("start f")
			expectEqualTables()
			expect.Equal(t, strings.Count(s.eval("logs f -n 1000"), "loaded the table"), len(tables))
		})
	}
}

func TestScratchTablesThatComeAndGoStopNoFlow(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "postgres")
			source.createNumbered("kept")
			source.insertNumbered("kept", 0)
			s.eval(`Flow("f").read_from(Source("Shop", table_re=".*")).write_to("Views").start()` + "\nwait f")
			repeat(t, time.Millisecond, func(context.Context) error {
				_, _, _ = s.try("-e", "wait f -t 1") // only to have the flow look for new tables
				return nil
			})
			for round := 1; strings.Count(s.eval("logs f -n 1000"), "found a new table") < 3; round++ {
				scratch := fmt.Sprint("scratch", round)
				source.createNumbered(scratch)
				source.insertNumbered(scratch, 0)
				source.insertNumbered("kept", round)
				if status := s.status("f"); status.Status != "running" || round > 5000 {
					t.Fatalf("in round %d: %+v", round, status)
				}
				if kind == "mongodb" {
					source.command(fmt.Sprintf(`{"drop": %q}`, scratch))
				} else {
					source.exec("DROP TABLE " + scratch)
				}
			}
			s.eval("wait f")
			expectRows(t, target.query("SELECT id FROM kept"), source.table("kept"))
		})
	}
}

func TestANewTableFollowsTheCascadesOfOneThatWasThere(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	source.exec("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1), (2), (3)")
	s.eval(`Flow("f").read_from(Source("Shop", table_re=".*")).write_to("Views").start()` + "\nwait f")
	source.exec(`CREATE TABLE children (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO children VALUES (1, 1), (2, 2), (3, 3)`)
	s.eval("wait f")
	source.exec("DELETE FROM parents WHERE id = 1; UPDATE parents SET id = 7 WHERE id = 2")
	s.eval("wait f")
	expectRows(t, target.table("parents"), source.table("parents"))
	expectRows(t, target.table("children"), source.table("children"))
}

func TestANewTableIsWrittenAfterTheParentsThatItsTargetRefersTo(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	source.exec("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1)")
	s.eval(`Flow("f").read_from(Source("Shop", table_re=".*")).write_to("Views").start()` + "\nwait f")
	target.exec("CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents)")
	source.exec("CREATE TABLE children (id int PRIMARY KEY, parent int); INSERT INTO children VALUES (1, 1)")
	s.eval("wait f")
	source.exec("BEGIN; INSERT INTO children VALUES (2, 2); INSERT INTO parents VALUES (2); DELETE FROM parents WHERE id = 1; DELETE FROM children WHERE id = 1; COMMIT")
	s.eval("wait f")
	expectRows(t, target.table("parents"), source.table("parents"))
	expectRows(t, target.table("children"), source.table("children"))
}
