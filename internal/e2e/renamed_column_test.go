package e2e

import (
	"strings"
	"testing"
)

const startedCopy = `Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`

func TestAResetRenamesTheColumnThatTheSourceRenamed(t *testing.T) {
	t.Parallel()
	for _, kinds := range []string{"mysql postgres", "postgres mysql", "sqlite sqlite", "mariadb mongodb"} {
		t.Run(kinds, func(t *testing.T) {
			t.Parallel()
			from, to, _ := strings.Cut(kinds, " ")
			s, source, target := pair(t, from, to)
			source.exec("CREATE TABLE t (id INT PRIMARY KEY, qty INT); INSERT INTO t VALUES (1, 1)")
			s.eval(startedCopy)
			source.exec("ALTER TABLE t RENAME COLUMN qty TO amount; UPDATE t SET amount = 2")
			s.eval("wait f\nstop f")
			if to != "postgres" { // its driver would keep the query's plan, with these columns
				target.expect("t", `[{"id": 1, "qty": 2}]`)
			}
			source.exec("UPDATE t SET amount = 3")
			s.eval("reset f\nstart f\nwait f")
			target.expect("t", `[{"id": 1, "amount": 3}]`)
		})
	}
}

func TestAResetRenamesAKeyColumn(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "mysql")
	source.exec("CREATE TABLE t (code INT PRIMARY KEY, qty INT); INSERT INTO t VALUES (1, 1)")
	s.eval(startedCopy)
	source.exec("ALTER TABLE t RENAME COLUMN code TO id")
	s.eval("wait f\nstop f\nreset f\nstart f\nwait f")
	target.expect("t", `[{"id": 1, "qty": 1}]`)
}

func TestAResetAfterARenameStopsAtATableOfSomebodyElses(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "mysql")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY, qty INT); INSERT INTO t VALUES (1, 1)")
	target.exec("CREATE TABLE t (id INT PRIMARY KEY, qty INT)")
	s.eval(startedCopy)
	source.exec("ALTER TABLE t RENAME COLUMN qty TO amount")
	s.fails("wait f\nstop f\nreset f\nstart f\nwait f", `no column "amount"`)
	target.expect("t", `[{"id": 1, "qty": 1}]`)
}

func TestARenameThatNoLogTellsOfStopsWithTheStatementToRun(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "mysql")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY, qty INT); INSERT INTO t VALUES (1, 1)")
	s.eval(startedCopy)
	source.exec("CREATE TABLE shadow (id INT PRIMARY KEY, amount INT); INSERT INTO shadow VALUES (1, 2); RENAME TABLE t TO old, shadow TO t")
	s.fails("wait f", `lost ["qty"]`, "ALTER TABLE t RENAME COLUMN qty TO NEW_NAME")
	target.exec("ALTER TABLE t RENAME COLUMN qty TO amount")
	s.eval("reset f\nstart f\nwait f")
	target.expect("t", `[{"id": 1, "amount": 2}]`)
}
