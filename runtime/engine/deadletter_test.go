package engine_test

import (
	"slices"
	"strings"
	"testing"

	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

// expectAside waits, and wants a set-aside row for each text, which its table, key and cause contain.
func (r *rig) expectAside(want ...string) {
	r.t.Helper()
	r.wait()
	rows, err := deadletter.List(r.store)
	r.must(err)
	matches := slices.EqualFunc(rows, want, func(row deadletter.Letter, text string) bool {
		return strings.Contains(row.Table+" "+row.Key+": "+row.Cause, text)
	})
	if counted := r.engine.Stats().SetAside; !matches || counted != len(want) {
		r.t.Fatalf("set aside are %+v, counted as %d; want %q", rows, counted, want)
	}
}

func (r *rig) retry() {
	r.t.Helper()
	r.must(deadletter.RequestRetry(r.store))
	r.engine.Restart()
}

func TestRejectedRowsAreSetAsideUpToTheLimit(t *testing.T) {
	r := newRig(t, stock, read("t"), script("if (record.qty < 0) throw 'negative'; return record"), write("out"))
	r.flow.SkipErrors = 2
	r.wait()
	r.change("INSERT INTO t VALUES (3, 'c', -1), (4, 'd', 4), (5, 'e', -1)")
	r.expectAside("Src.t id=3: js", "Src.t id=5: js")
	r.must(r.stop())
	r.expectAside("id=3", "id=5")
	r.expectNow("SELECT id FROM out", "1", "2", "4")

	r.change("INSERT INTO t VALUES (6, 'f', -1)")
	r.expectFailure("Src.t id=6", "limit of 2 rows", "errors flow")
	r.change("UPDATE t SET qty = 3 WHERE id = 3; DELETE FROM t WHERE id = 5")
	r.expectAside("id=6")
	r.expectNow("SELECT id FROM out", "1", "2", "3", "4")
}

func TestARetryAppliesTheRowAsItIsNow(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.flow.SkipErrors = 5
	r.exec(r.dst, `CREATE TABLE out (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER);
		CREATE TRIGGER picky BEFORE INSERT ON out WHEN NEW.qty > 5 BEGIN SELECT RAISE(ABORT, 'too many'); END`)
	r.change("INSERT INTO t VALUES (3, 'c', 6), (4, 'd', 7)")
	r.expectAside("id=3: write to Dst.out", "id=4: write to Dst.out")
	r.retry()
	r.expectAside("id=3", "id=4")

	r.must(r.stop())
	r.exec(r.dst, "DROP TRIGGER picky")
	r.change("UPDATE t SET qty = 8 WHERE id = 4")
	r.retry()
	r.expectAside()
	r.expectNow("SELECT id, qty FROM out WHERE id > 2", "3|6", "4|8")
}

func TestAConflictIsSetAsideUntilOneRowLeaves(t *testing.T) {
	r := newRig(t, twoRegions, read("east"), union(), read("west"), union(), write("out", "id"))
	r.flow.SkipErrors = 5
	r.wait()
	r.change("INSERT INTO west VALUES (7, 'west'), (8, 'west')")
	r.expectAside("Src.east id=7", "Src.west id=7")
	r.change("DELETE FROM east")
	r.expectAside()
	r.expectNow("SELECT * FROM out", "7|west", "8|west")
}

func TestMendingAChildTakesItsParentBack(t *testing.T) {
	r := newRig(t, shop, read("orders"), filter("id = 1"), embed("customers", "who", "customer", "id"),
		script("if (record.who.boss === null) throw 'no boss'; return {id: record.id}"), write("out"))
	r.flow.SkipErrors = 1
	r.expectAside("no boss")
	r.change("UPDATE customers SET boss = 2")
	r.expectAside()
	r.expectNow("SELECT * FROM out", "1")
}

func TestAKeylessRowIsSetAsideForItsPass(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (v INTEGER); INSERT INTO t VALUES (1), (-2), (3)", read("t"), script("if (record.v < 0) throw 'negative'; return record"), write("out"))
	r.flow.Sync, r.flow.SkipErrors = graph.SyncFull, 1
	r.expectAside("Src.t row 2: js")
	r.expectNow("SELECT * FROM out", "1", "3")
	r.change("UPDATE t SET v = abs(v)")
	r.expectAside()
	r.expectNow("SELECT * FROM out", "1", "2", "3")
}

func TestSetAsideRowsStayListedThroughAReloadThatFails(t *testing.T) {
	r := newRig(t, stock, read("t"), script("if (record.qty < 0) throw 'negative'; return record"), write("out"))
	r.flow.SkipErrors = 2
	r.change("UPDATE t SET qty = -1")
	r.expectAside("id=1", "id=2")
	r.must(r.stop())
	r.change("INSERT INTO t VALUES (3, 'c', -1)")
	r.must(ingest.RequestReload(r.store, "t"))
	r.must(deadletter.RequestRetry(r.store))
	r.expectFailure("Src.t id=3")
	if rows, err := deadletter.List(r.store); err != nil || len(rows) != 2 {
		t.Errorf("set aside are %+v, %v; want the first two rows", rows, err)
	}
}
