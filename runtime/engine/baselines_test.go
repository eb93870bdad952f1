package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

const (
	people = `CREATE TABLE t (id INTEGER PRIMARY KEY, email TEXT, name TEXT); INSERT INTO t VALUES (1, 'secret', 'ann');`
	// tradeNames leaves the table with the names that it had.
	tradeNames = `ALTER TABLE t RENAME COLUMN email TO x; ALTER TABLE t RENAME COLUMN name TO email; ALTER TABLE t RENAME COLUMN x TO name;`
)

func withoutEmail() graph.Step { return script("delete record.email; return record") }

func unselectEmail(step graph.Step) graph.Step {
	step.Read.Stream.Unselected = [][]string{{"email"}}
	return step
}

func TestAHiddenColumnStaysHiddenThroughEveryRenameAndReset(t *testing.T) {
	flows := map[string]func() []graph.Step{
		"script":  func() []graph.Step { return []graph.Step{read("t"), withoutEmail(), write("out")} },
		"catalog": func() []graph.Step { return []graph.Step{unselectEmail(read("t")), write("out")} },
		"polled":  func() []graph.Step { return []graph.Step{reread(read("t")), withoutEmail(), write("out")} },
	}
	changes := map[string]string{
		"rename":  "ALTER TABLE t RENAME COLUMN email TO mail",
		"trade":   tradeNames,
		"rebuild": swapped("t", "id INTEGER PRIMARY KEY, mail TEXT, name TEXT", "SELECT * FROM t"),
	}
	for flow, steps := range flows {
		for change, ddl := range changes {
			for mode, carried := range map[string]bool{"carried": true, "kept": false} {
				t.Run(flow+"/"+change+"/"+mode, func(t *testing.T) {
					r := newRig(t, people, steps()...)
					r.flow.Steps[0].Read.DDL = carried
					r.wait()
					r.change(ddl)
					if carried {
						r.expectFailure(`the column "email" of Src.t`, "save(reset=True)")
					} else {
						_ = r.tryWait() // it may go on under the names that it knew
					}
					r.reset()
					r.expectFailure(`the column "email" of Src.t`, "save(reset=True)")
					r.expectNow("SELECT * FROM out", "1|ann")
				})
			}
		}
	}
}

func TestAFlowThatHidesTheNewNameGoesOn(t *testing.T) {
	r := newRig(t, people, read("t"), withoutEmail(), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change("ALTER TABLE t RENAME COLUMN name TO title; ALTER TABLE t ADD COLUMN city TEXT DEFAULT 'Oslo'")
	r.expect("SELECT * FROM out", "1|ann|Oslo")
	r.change("ALTER TABLE t RENAME COLUMN email TO mail")
	r.expectFailure(`renamed to "mail"`)
	r.reset()
	r.flow.Steps[1] = script("delete record.mail; return record")
	r.expect("SELECT * FROM out", "1|ann|Oslo")
	r.change("ALTER TABLE t DROP COLUMN mail")
	r.wait()
	r.change("ALTER TABLE t ADD COLUMN size INTEGER DEFAULT 5")
	r.expect("SELECT * FROM out", "1|ann|Oslo|5")
}

func TestEachPassOfAFullSyncLooksForRenames(t *testing.T) {
	r := newRig(t, people, read("t"), withoutEmail(), write("out"))
	r.flow.Sync = graph.SyncFull
	r.wait()
	r.change("ALTER TABLE t RENAME COLUMN email TO mail")
	r.expectFailure(`renamed to "mail"`)
	r.expectNow("SELECT * FROM out", "1|ann")
}

func TestALookedUpColumnCannotTakeAnIncludedName(t *testing.T) {
	r := newRig(t, people+"CREATE TABLE o (id INTEGER PRIMARY KEY); INSERT INTO o VALUES (1)", read("o"), embed("t", "", "id", "id", "name"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change(tradeNames)
	r.expectFailure(`"email" of Src.t has been renamed to "name"`, "lookup")
	r.expectNow("SELECT * FROM out", "1|ann")
}

func TestATableOfAPatternIsRememberedAfterItIsDropped(t *testing.T) {
	r := newRig(t, people, graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: "t"}}, withoutEmail(), write(""))
	r.wait()
	r.change("ALTER TABLE t RENAME TO away")
	r.wait()
	r.change("ALTER TABLE away RENAME COLUMN email TO mail; ALTER TABLE away RENAME TO t")
	r.expectFailure(`renamed to "mail"`)
	r.expectNow("SELECT * FROM t", "1|ann")
}
