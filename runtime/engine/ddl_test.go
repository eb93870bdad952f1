package engine_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"tap/internal/poll"
	"tap/runtime/graph"
)

const columnsOfOut = "SELECT group_concat(name) FROM pragma_table_info('out')"

func TestWithoutEnableDDLTheFlowKeepsItsColumns(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	r.change("ALTER TABLE t ADD COLUMN note TEXT DEFAULT 'n'")
	r.wait()
	r.change("ALTER TABLE t RENAME COLUMN qty TO amount; UPDATE t SET amount = 8 WHERE id = 2")
	r.expect("SELECT * FROM out", "1|a|3", "2|b|8")
	r.expect(columnsOfOut, "id,sku,qty")
	r.change("ALTER TABLE t DROP COLUMN sku")
	r.expectFailure(`lost ["sku"]`, "reset flow")
	r.expectNow("SELECT * FROM out", "1|a|3", "2|b|8")
}

func TestLosingAColumnThatIsOnlyExcludedStopsNothing(t *testing.T) {
	r := newRig(t, stock, read("t"), exclude("sku"), write("out"))
	r.wait()
	r.change("ALTER TABLE t DROP COLUMN sku; UPDATE t SET qty = 5")
	r.expect("SELECT * FROM out", "1|5", "2|5")

	r = newRig(t, stock, read("t"), filter("sku = 'a'"), exclude("sku"), write("out"))
	r.wait()
	r.change("ALTER TABLE t DROP COLUMN sku")
	r.expectFailure(`no column "sku"`)
	r.expectNow("SELECT * FROM out", "1|3")
}

func TestEnableDDLCarriesColumnsToTheTarget(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change("ALTER TABLE t ADD COLUMN note TEXT DEFAULT 'n'")
	r.expect("SELECT * FROM out", "1|a|3|n", "2|b|0|n")
	r.change("ALTER TABLE t RENAME COLUMN qty TO amount")
	r.expect(columnsOfOut, "id,sku,amount,note")
	r.change("ALTER TABLE t RENAME COLUMN id TO number")
	r.expect(columnsOfOut, "number,sku,amount,note")
	r.change("ALTER TABLE t DROP COLUMN sku; DELETE FROM t WHERE number = 2")
	r.expect("SELECT * FROM out", "1|3|n")
}

func TestAColumnCanTakeTheNameThatALaterOneGivesUp(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change("ALTER TABLE t RENAME COLUMN qty TO amount; ALTER TABLE t RENAME COLUMN sku TO qty")
	r.expect("SELECT id, qty, amount FROM out", "1|a|3", "2|b|0")
}

func TestARenamedColumnNeverSlipsPastAnExclude(t *testing.T) {
	r := newRig(t, stock, read("t"), exclude("sku"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change("ALTER TABLE t RENAME COLUMN sku TO code; UPDATE t SET qty = 1")
	r.expectFailure(`no column "sku"`)
	r.expectNow(columnsOfOut, "id,qty")
}

func TestASwappedChildTableRefreshesItsParents(t *testing.T) {
	r := newRig(t, shop, read("orders"), embedAll("items", "items", "id", "order_id", "id"), write("out"))
	r.wait()
	r.change(`CREATE TABLE shadow (id INTEGER PRIMARY KEY, order_id INTEGER, sku TEXT); INSERT INTO shadow VALUES (9, 2, 'a');
		DROP TABLE items; ALTER TABLE shadow RENAME TO items`)
	r.expect("SELECT id, items FROM out", "1|[]", `2|[{"id":9}]`)
}

func TestADroppedTableNeverEmptiesItsTarget(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	r.change("DROP TABLE t")
	r.awaitReason("Src.t has been dropped or renamed, and the flow waits for a table of that name")
	r.change("CREATE TABLE t (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER)")
	r.awaitReason("waits for the new table to be filled")
	r.expectNow("SELECT id FROM out", "1", "2")
	r.change("INSERT INTO t VALUES (5, 'e', 1)")
	r.awaitRow("SELECT 1 FROM out WHERE id = 5")
	r.expect("SELECT id FROM out", "5")

	r.must(r.stop())
	r.change("DROP TABLE t")
	r.expectFailure("Src.t has been dropped")
	r.expectNow("SELECT id FROM out", "5")
}

// awaitReason returns once the flow says why it waits.
func (r *rig) awaitReason(part string) {
	r.t.Helper()
	poll.Until(r.t, part, func() bool { return strings.Contains(r.engine.Stats().LastError, part) })
}

func TestAPatternPicksUpNewTablesAndOutlivesDroppedOnes(t *testing.T) {
	table := func(name string) string {
		return "CREATE TABLE " + name + " (id INTEGER PRIMARY KEY); INSERT INTO " + name + " VALUES (1);"
	}
	r := newRig(t, table("s_1")+table("s_1_old"), graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: `s_\d+`}}, write(""))
	r.wait()
	r.change(table("s_2") + "DROP TABLE s_1")
	r.expect("SELECT name FROM sqlite_schema WHERE name LIKE 's%'", "s_1", "s_2")
	r.change("INSERT INTO s_2 VALUES (2)")
	r.expect("SELECT (SELECT count(*) FROM s_1), count(*) FROM s_2", "1|2")
}

func TestAPatternOutlivesATableThatGoesWhileItIsTakenIn(t *testing.T) {
	const scratch = "CREATE TABLE IF NOT EXISTS s_2 (id INTEGER PRIMARY KEY); INSERT OR IGNORE INTO s_2 VALUES (%d)"
	for _, c := range []struct{ running, comesBack bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			for nth := int64(1); ; nth++ {
				r := newRig(t, "CREATE TABLE s_1 (id INTEGER PRIMARY KEY)", graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: `s_\d`}}, write(""))
				if c.running {
					r.wait()
				}
				var asked atomic.Int64
				r.spy.locked(func() {
					r.spy.aroundQuestion = func(ask func()) {
						if asked.Add(1) != nth {
							ask()
							return
						}
						r.change("DROP TABLE IF EXISTS s_2")
						if ask(); c.comesBack {
							r.change(fmt.Sprintf(scratch, 2))
						}
					}
				})
				r.change(fmt.Sprintf(scratch, 1) + "; INSERT INTO s_1 VALUES (1)")
				r.expect("SELECT id FROM s_1", "1")
				r.spy.locked(func() { r.spy.aroundQuestion = nil })
				if asked.Load() < nth {
					return
				}
				r.change(fmt.Sprintf(scratch, 2))
				r.wait()
				r.expectNow("SELECT id FROM s_2", r.rows(r.src, "SELECT id FROM s_2")...)
				r.must(r.stop())
			}
		})
	}
}

func TestExcludedTablesStayOutThoughTheyComeLater(t *testing.T) {
	table := func(name string) string {
		return "CREATE TABLE " + name + " (id INTEGER PRIMARY KEY); INSERT INTO " + name + " VALUES (1);"
	}
	tables := &graph.Read{DataSource: "Src", Pattern: "s.*", Excluded: []string{`s_\d`, "s_keyless"}}
	r := newRig(t, table("s")+table("s_1")+"CREATE TABLE s_keyless (n INTEGER)", graph.Step{Read: tables}, write(""))
	r.wait()
	r.change(table("s_2") + table("s_22"))
	r.expect("SELECT name FROM sqlite_schema WHERE name LIKE 's%'", "s", "s_22")
}

func TestALookedUpTableThatReturnsWithAnotherKeyAsksForAReset(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, code INTEGER); CREATE TABLE c (code INTEGER PRIMARY KEY, name TEXT);
		INSERT INTO t VALUES (1, 7); INSERT INTO c VALUES (7, 'old')`,
		read("t"), embed("c", "", "code", "code", "name"), write("out"))
	r.wait()
	r.change("DROP TABLE c")
	r.awaitReason("has been dropped")
	r.change("CREATE TABLE c (id INTEGER PRIMARY KEY, code INTEGER, name TEXT); INSERT INTO c VALUES (1, 7, 'new')")
	if r.tryWait() != nil {
		r.expectFailure("the key of Src.c has changed", "reset flow")
		r.reset()
	}
	r.expect("SELECT id, name FROM out", "1|new")
}

func TestADroppedTableGivesUpItsKeysInAMergedTarget(t *testing.T) {
	r := newRig(t, `CREATE TABLE s_1 (id INTEGER PRIMARY KEY, v TEXT); CREATE TABLE s_2 (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO s_1 VALUES (1, 'one')`,
		graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: `s_\d+`}}, write("out", "id"))
	r.wait()
	r.change("INSERT INTO s_2 VALUES (1, 'moved'); DROP TABLE s_1")
	r.expect("SELECT * FROM out", "1|moved")
	r.change("DELETE FROM s_2")
	r.expect("SELECT * FROM out")
}

func TestATruncationRemovesOnlyTheFlowsRowsFromASharedTable(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.exec(r.dst, foreignRows)
	r.wait()
	r.change(swapped("t", stockColumns, "VALUES (5, 'e', 1)"))
	r.expect("SELECT id FROM out", "5", "9")
}

func TestAnotherSourceKeyAsksForAReset(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out", "id"))
	r.wait()
	r.change(swapped("t", "id INTEGER, sku TEXT PRIMARY KEY, qty INTEGER", "SELECT * FROM t WHERE id = 1"))
	r.expectFailure("the key of Src.t has changed", "reset flow")
	r.reset()
	r.expect("SELECT id FROM out", "1")
}
