package engine_test

import (
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

const parentsOfOne = `CREATE TABLE t (id INTEGER PRIMARY KEY, c INTEGER, qty INTEGER);
	CREATE TABLE c (id INTEGER PRIMARY KEY, ok INTEGER); INSERT INTO c VALUES (1, 1);`

func TestARefreshRemovesARowThatItsOldVersionRewroteMeanwhile(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 3, "i, 1, 5"), read("t"), filter("qty > 0"), embed("c", "", "c", "id", "ok"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 1
	r.wait()
	r.spy.scansHeld.Store(true)
	r.change(`CREATE TABLE shadow (id INTEGER PRIMARY KEY, c INTEGER, qty INTEGER); INSERT INTO shadow SELECT id, c, 3 - id FROM t;
		DROP TABLE t; ALTER TABLE shadow RENAME TO t; UPDATE c SET ok = 2`)
	r.awaitRow("SELECT 1 FROM out WHERE id = 3 AND ok = 2")
	r.spy.scansHeld.Store(false)
	r.expect("SELECT id FROM out", "1", "2")
}

func TestAScanDoesNotSwallowTheDeleteThatAChildCaused(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 13000, "i, 1, 0"), read("t"), embed("c", "", "c", "id", "ok"), filter("ok = 1"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 4500
	r.spy.scansHeld.Store(true)
	r.start()
	r.awaitRow("SELECT 1 FROM out WHERE id = 1")
	r.change("UPDATE t SET qty = 1 WHERE id > 4500")
	r.awaitRow("SELECT count(*) FROM out HAVING count(*) = 13000")
	r.spy.onWrite(func(writes []connectors.Write) error {
		if writes[0].Delete {
			r.spy.scansHeld.Store(false)
		}
		return nil
	})
	r.change("UPDATE c SET ok = 0")
	r.expect("SELECT count(*) FROM out", "0")
}

const regionColumns = "id INTEGER PRIMARY KEY, name TEXT"

func newUnionRig(t *testing.T) *rig {
	return newRig(t, twoRegions+"INSERT INTO west VALUES (1, 'west'), (2, 'west')", read("west"), union(), read("east"), union(), write("out", "id"))
}

func TestRefreshingOneBranchOfAUnionRemovesOnlyItsOwnRows(t *testing.T) {
	r := newUnionRig(t)
	r.wait()
	r.must(ingest.RequestReload(r.store, "west"))
	r.engine.Restart()
	r.expect("SELECT id FROM out", "1", "2", "7")
	r.change(swapped("west", regionColumns, "VALUES (2, 'west')"))
	r.expect("SELECT id FROM out", "2", "7")
}

func TestARefreshThatStartsOverForgetsWhatItHadSeen(t *testing.T) {
	r := newUnionRig(t)
	r.flow.Steps[0].Read.Tuning.LoadBatch = 1
	r.wait()
	r.spy.scansHeld.Store(true)
	r.change(swapped("west", regionColumns, "VALUES (1, 'first'), (2, 'first')"))
	r.awaitRow("SELECT 1 FROM out WHERE name = 'first'")
	r.change(swapped("west", regionColumns, "VALUES (2, 'second'), (3, 'second')"))
	r.awaitRow("SELECT 1 FROM out WHERE name = 'second'")
	r.spy.scansHeld.Store(false)
	r.expect("SELECT id FROM out", "2", "3", "7")
}

func TestAChildDoesNotBringBackAParentThatARefreshRemoved(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 2, "i, 1, 5"), read("t"), embed("c", "", "c", "id", "ok"), write("out"))
	r.wait()
	r.change(swapped("t", "id INTEGER PRIMARY KEY, c INTEGER, qty INTEGER", "VALUES (2, 1, 5)"))
	r.wait()
	r.change("UPDATE c SET ok = 2")
	r.expect("SELECT id, ok FROM out", "2|2")
}

func TestASilentRefreshKeepsTheRowsThatStillExist(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.flow.Sync = graph.SyncCDC
	r.wait()
	r.change("INSERT INTO t VALUES (3, 'c', 1), (4, 'd', 1)")
	r.wait()
	r.change(swapped("t", stockColumns, "SELECT * FROM t WHERE id < 4"))
	r.expect("SELECT id FROM out", "3")
}

func TestASilentRefreshLeavesAChangeOfKeyToTheLog(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out", "sku"))
	r.flow.Sync = graph.SyncCDC
	j := r.tape()
	r.wait()
	r.changeBeforeScan("UPDATE t SET sku = 'c' WHERE id = 1")
	r.change(swapped("t", stockColumns, "SELECT * FROM t"))
	r.expectLines(j, "out delete a", "out insert 1|c|3")
}

func TestADeleteFromBeforeASwapSparesTheNewTablesRow(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	r.must(r.stop())
	r.change("DELETE FROM t WHERE id = 1;" + swapped("t", stockColumns, "VALUES (1, 'new', 1)"))
	r.expect("SELECT * FROM out", "1|new|1")
}
