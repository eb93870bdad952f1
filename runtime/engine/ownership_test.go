package engine_test

import (
	"testing"

	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/meter"
)

const foreignRows = `CREATE TABLE out (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER, note TEXT);
	INSERT INTO out VALUES (1, 'old', 0, 'mine'), (2, 'old', 0, 'mine'), (9, 'old', 0, 'mine');`

func TestAReloadOfAnOwnedTableRemovesWhatIsNoLongerProduced(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	r.reset()
	r.change("DELETE FROM t WHERE id = 1")
	r.exec(r.dst, "INSERT INTO out VALUES (9, 'stray', 1)")
	r.expect("SELECT * FROM out", "2|b|0")
}

func TestEachPassOfAFullSyncIsFresh(t *testing.T) {
	r := newRig(t, shop, itemsWithProducts()...)
	r.flow.Sync = graph.SyncFull
	r.expect("SELECT id, json_array_length(items) FROM out", "1|2", "2|0")
	r.change("DELETE FROM orders WHERE id = 2; DELETE FROM items WHERE id = 9")
	r.expect("SELECT id, json_array_length(items) FROM out", "1|1")
	if stats := r.engine.Stats(); stats.Phase != meter.PhaseComplete {
		t.Errorf("the phase is %s, want complete", stats.Phase)
	}
}

func TestASharedTableKeepsOthersRowsAndFields(t *testing.T) {
	r := newRig(t, stock, read("t"), filter("qty > 0"), write("out"))
	r.exec(r.dst, foreignRows)
	r.expect("SELECT * FROM out", "1|a|3|mine", "2|old|0|mine", "9|old|0|mine")
	r.change("DELETE FROM t")
	r.expect("SELECT id FROM out", "2", "9")
	r.reset()
	r.expect("SELECT id FROM out", "2", "9")
}

func TestATableIsSharedOnRequestOrOnceAnotherFlowWritesIt(t *testing.T) {
	for name, share := range map[string]func(*rig){
		"shared=True": func(r *rig) { r.flow.Steps[1].Write.Shared = true },
		"second flow": func(r *rig) { r.othersWrite = true },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stock, read("t"), write("out"))
			r.wait()
			r.must(r.stop())
			share(r)
			r.wait()
			r.exec(r.dst, "INSERT INTO out VALUES (9, 'theirs', 1)")
			r.reset()
			r.change("DELETE FROM t WHERE id = 1")
			r.expect("SELECT id FROM out", "2", "9")
		})
	}
}

func TestCleaningActsOnAFirstStartAndAfterAResetOnly(t *testing.T) {
	for existing, first := range map[graph.Existing]string{graph.CleanData: "1|a|3|null", graph.CleanTable: "1|a|3"} {
		r := newRig(t, stock, read("t"), filter("id = 1"), write("out"))
		r.flow.Steps[2].Write.Existing = existing
		r.exec(r.dst, foreignRows)
		r.expect("SELECT * FROM out", first)
		r.must(r.stop())
		r.exec(r.dst, "INSERT INTO out (id) VALUES (9)")
		r.expect("SELECT id FROM out", "1", "9")
		r.reset()
		r.flow.Sync = graph.SyncCDC
		r.expect("SELECT id FROM out")
	}
}

func TestOnDeleteKeepsOrMarksRows(t *testing.T) {
	for onDelete, want := range map[graph.OnDelete][]string{
		graph.OnDeleteIgnore: {"SELECT id FROM out", "1", "2"},
		graph.OnDeleteMark:   {"SELECT id, _deleted_at IS NULL FROM out", "1|0", "2|1"},
	} {
		r := newRig(t, stock, read("t"), write("out"))
		r.flow.Steps[1].Write.OnDelete = onDelete
		r.wait()
		r.change("DELETE FROM t")
		r.wait()
		r.change("INSERT INTO t VALUES (2, 'back', 1)")
		r.expect(want[0], want[1:]...)
		r.reset()
		r.expect(want[0], want[1:]...)
	}
}

func TestAFlowNeverResumesElsewhere(t *testing.T) {
	for name, c := range map[string]struct {
		move func(*rig)
		want string
	}{
		"vanished target": {func(r *rig) { r.exec(r.dst, "DROP TABLE out") }, "dropped or replaced"},
		"another target":  {func(r *rig) { r.spy.files = map[string]string{"Dst": "Elsewhere"} }, "another database"},
		"another source": {func(r *rig) {
			r.exec(r.openDB("Elsewhere"), stock)
			r.spy.files = map[string]string{"Src": "Elsewhere"}
		}, "not the database"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stock, read("t"), write("out"))
			r.wait()
			r.must(r.stop())
			c.move(r)
			r.expectFailure(c.want, "reset flow")
			r.reset()
			r.wait()
		})
	}
}

func TestReloadingOneTableLeavesTheOthersAlone(t *testing.T) {
	r := newRig(t, shop, read("orders", "items"), write(""))
	r.wait()
	r.exec(r.dst, "DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (8, 8); INSERT INTO items (id) VALUES (77)")
	r.must(ingest.RequestReload(r.store, "Src.orders"))
	r.engine.Restart()
	r.expect("SELECT id FROM orders", "1", "2")
	r.expect("SELECT id FROM items", "10", "77", "9")
	if err := ingest.RequestReload(r.store, "order"); err == nil {
		t.Error("a table that the flow does not read was accepted")
	}
}

func TestAnAddedTableIsLoadedWithoutTheRest(t *testing.T) {
	r := newRig(t, shop, read("orders"), write(""))
	r.wait()
	r.must(r.stop())
	r.spy.take()
	r.change("INSERT INTO orders VALUES (3, 1); INSERT INTO products VALUES ('b', 1)")
	r.flow.Steps[0] = read("orders", "products")
	r.expect("SELECT (SELECT count(*) FROM orders), count(*) FROM products", "3|2")
	if _, _, scanned := r.spy.take(); scanned != 2 {
		t.Errorf("%d rows were scanned, want only the 2 products", scanned)
	}

	r.must(r.stop())
	r.flow.Steps[0] = read("orders")
	r.change("DELETE FROM products WHERE sku = 'a'")
	r.expect("SELECT count(*) FROM products", "2")
	r.must(r.stop())
	r.flow.Steps[0] = read("orders", "products")
	r.expect("SELECT sku FROM products", "b")
}

func TestATableAddedAfterTwoPassesIsCleaned(t *testing.T) {
	r := newRig(t, twoRegions, read("west"), write(""))
	r.flow.Sync, r.flow.Steps[1].Write.Existing = graph.SyncFull, graph.CleanData
	r.wait()
	r.exec(r.dst, "CREATE TABLE east (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO east VALUES (1, 'junk')")
	r.flow.Steps[0] = read("west", "east")
	r.expect("SELECT id FROM east", "7")
}

func TestARecreatedSourceTableDoesNotCleanItsTargetAgain(t *testing.T) {
	r := newRig(t, stock, graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: "t"}}, write(""))
	r.flow.Steps[1].Write.Existing, r.flow.Steps[1].Write.OnDelete = graph.CleanData, graph.OnDeleteIgnore
	r.wait()
	r.change("DROP TABLE t")
	r.wait()
	r.change("CREATE TABLE t (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER); INSERT INTO t VALUES (5, 'e', 1)")
	r.expect("SELECT id FROM t", "1", "2", "5")
}

func TestATableStaysSharedAfterTheOtherWriterHasGone(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.othersWrite = true
	r.wait()
	r.exec(r.dst, "INSERT INTO out VALUES (9, 'theirs', 1)")
	r.reset()
	r.othersWrite = false
	r.expect("SELECT id FROM out", "1", "2", "9")
}
