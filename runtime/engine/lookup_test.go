package engine_test

import (
	"sync"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
)

const shop = `CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER);
	CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, boss INTEGER);
	CREATE TABLE items (id INTEGER PRIMARY KEY, order_id INTEGER, sku TEXT);
	CREATE TABLE products (sku TEXT PRIMARY KEY, price INTEGER);
	INSERT INTO orders VALUES (1, 1), (2, NULL);
	INSERT INTO customers VALUES (1, 'north', NULL), (2, 'south', 1);
	INSERT INTO items VALUES (10, 1, 'a'), (9, 1, NULL);
	INSERT INTO products VALUES ('a', 5);`

func itemsWithProducts() []graph.Step {
	return []graph.Step{read("orders"), embedAll("items", "items", "id", "order_id", "id", "sku"), embed("products", "items.product", "items.sku", "sku", "price"), write("out")}
}

func TestAChangeAtAnyDepthRewritesItsDocuments(t *testing.T) {
	r := newRig(t, shop, itemsWithProducts()...)
	const query = "SELECT id, items FROM out"
	r.expect(query, `1|[{"id":9,"sku":null,"product":null},{"id":10,"sku":"a","product":{"price":5}}]`, "2|[]")
	r.change("UPDATE items SET order_id = 2, sku = 'b' WHERE id = 9; UPDATE products SET price = 6")
	r.expect(query, `1|[{"id":10,"sku":"a","product":{"price":6}}]`, `2|[{"id":9,"sku":"b","product":null}]`)
	r.change("INSERT INTO products VALUES ('b', 7); DELETE FROM products WHERE sku = 'a'")
	r.expect(query, `1|[{"id":10,"sku":"a","product":null}]`, `2|[{"id":9,"sku":"b","product":{"price":7}}]`)
	r.change("UPDATE items SET sku = NULL WHERE id = 9; UPDATE items SET order_id = 3 WHERE id = 10; DELETE FROM orders WHERE id = 1")
	r.expect(query, `2|[{"id":9,"sku":null,"product":null}]`)
	r.change("INSERT INTO orders VALUES (3, NULL)")
	r.expect(query, `2|[{"id":9,"sku":null,"product":null}]`, `3|[{"id":10,"sku":"a","product":null}]`)
}

func TestAReplayMendsADocumentThatOnlyTheFirstTryWrote(t *testing.T) {
	r := newRig(t, shop+"INSERT INTO orders VALUES (3, NULL)", read("orders"), embedAll("items", "items", "id", "order_id", "id"), write("out"))
	r.wait()
	r.spy.failWrite(1, errCrash)
	r.change("UPDATE items SET order_id = 2 WHERE id = 9")
	r.expectFailure(errCrash.Error())
	r.change("UPDATE items SET order_id = 3 WHERE id = 9")
	r.expect("SELECT id, items FROM out", `1|[{"id":10}]`, "2|[]", `3|[{"id":9}]`)
}

func TestAFlattenedLookupKeepsTheParentsFields(t *testing.T) {
	r := newRig(t, shop+"UPDATE orders SET customer = 2 WHERE id = 1", read("orders"),
		embed("customers", "", "customer", "id"), embed("customers", "chief", "boss", "id", "name"), write("out"))
	r.expect("SELECT * FROM out", `1|2|south|1|{"name":"north"}`, "2|null|null|null|null")
}

func TestAnObjectTakesTheFirstMatchThatPassesItsFilter(t *testing.T) {
	first := embed("items", "item", "id", "order_id", "id")
	first.Lookup.Filter = "sku IS NOT NULL"
	r := newRig(t, shop, read("orders"), filter("id = 1"), first, write("out"))
	r.expect("SELECT item FROM out", `{"id":10}`)
	r.change("UPDATE items SET sku = 'z' WHERE id = 9")
	r.expect("SELECT item FROM out", `{"id":9}`)
	r.change("UPDATE items SET sku = NULL")
	r.expect("SELECT item FROM out", "null")
}

func TestALookupJoinsAcrossDataSourcesByValue(t *testing.T) {
	other := embed("rates", "rate", "customer", "customer", "percent")
	other.Lookup.DataSource = "Other"
	r := newRig(t, shop, read("orders"), other, write("out"))
	db := r.openDB("Other")
	r.exec(db, "CREATE TABLE rates (id INTEGER PRIMARY KEY, customer REAL, percent INTEGER); INSERT INTO rates VALUES (1, 1.0, 19), (2, NULL, 7)")
	r.expect("SELECT id, rate FROM out", `1|{"percent":19}`, "2|null")
	r.exec(db, "UPDATE rates SET percent = 20")
	r.expect("SELECT id, rate FROM out", `1|{"percent":20}`, "2|null")
}

func TestNoDocumentIsWrittenBeforeItsChildrenAreLoaded(t *testing.T) {
	steps := []graph.Step{read("orders"), embedAll("items", "items", "id", "order_id", "id"), write("out")}
	steps[0].Read.Tuning.LoadBatch = 1
	r := newRig(t, shop+numbered("items", 60, "100+i, 5, 'a'"), steps...)
	r.start()
	r.change("INSERT INTO orders VALUES (5, NULL)")
	r.expect("SELECT id, json_array_length(items) FROM out", "1|2", "2|0", "5|60")
	batches, _, _ := r.spy.take()
	for _, writes := range batches {
		for _, w := range writes {
			if items := w.Row.Get("items").Array(); w.Key[0].Int() == 5 && len(items) != 60 {
				t.Fatalf("order 5 was written with %d of its 60 items", len(items))
			}
		}
	}
}

func TestAChangeWithManyParentsIsSpreadOverBatchesAndSurvivesACrash(t *testing.T) {
	r := newRig(t, shop+numbered("orders", 4500, "i+2, 1"), read("orders"), embed("customers", "who", "customer", "id", "name"), write("out"))
	r.noTransactions = true
	r.wait()
	r.spy.failWrite(3, errCrash)
	r.change("UPDATE customers SET name = 'east' WHERE id = 1")
	r.expectFailure(errCrash.Error())
	if stale := r.rows(r.dst, `SELECT count(*) FROM out WHERE who = '{"name":"north"}'`); stale[0] == "0" {
		t.Fatal("every parent was written in one batch")
	}
	r.expect("SELECT who, count(*) FROM out GROUP BY who", `{"name":"east"}|4501`, "null|1")
}

func TestAChangeToNoEmbeddedFieldWritesNothing(t *testing.T) {
	r := newRig(t, shop, read("orders"), embed("customers", "who", "customer", "id", "name"), write("out"))
	r.wait()
	r.spy.onWrite(func([]connectors.Write) error { return errCrash })
	r.change("UPDATE customers SET boss = 9")
	r.expect("SELECT who FROM out", `{"name":"north"}`, "null")
}

func TestMendingAChildMendsItsRejectedParent(t *testing.T) {
	for _, sync := range []graph.Sync{graph.SyncFullAndCDC, graph.SyncFull} {
		r := newRig(t, shop, read("orders"), filter("id = 1"), embed("customers", "who", "customer", "id"),
			script("if (record.who.boss === null) throw 'no boss'; return {id: record.id, boss: record.who.boss}"), write("out"))
		r.flow.Sync = sync
		r.expectFailure("Src.orders id=1", "no boss")
		r.change("UPDATE customers SET boss = 2")
		r.expect("SELECT * FROM out", "1|2")
	}
}

func TestOnlyCDCJoinsChangesToRowsThatItNeverWrote(t *testing.T) {
	r := newRig(t, shop, itemsWithProducts()...)
	r.flow.Sync = graph.SyncCDC
	r.start()
	r.change("UPDATE products SET price = 6")
	r.expect("SELECT id, items FROM out", `1|[{"id":9,"sku":null,"product":null},{"id":10,"sku":"a","product":{"price":6}}]`)
}

func TestWaitReturnsWhileAChildWithManyParentsKeepsChanging(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, c INTEGER); CREATE TABLE c (id INTEGER PRIMARY KEY, n INTEGER);
		INSERT INTO c VALUES (1, 0);`+numbered("t", 9000, "i, 1"),
		read("t"), embed("c", "", "c", "id", "n"), write("out"))
	r.wait()
	changed := make(chan struct{}, 3)
	r.spy.onWrite(func([]connectors.Write) error {
		_, err := r.src.Exec("UPDATE c SET n = n + 1")
		select {
		case changed <- struct{}{}:
		default:
		}
		return err
	})
	r.change("UPDATE c SET n = 1")
	for range cap(changed) {
		<-changed
	}
	r.expect("SELECT count(*) FROM out WHERE n = 0", "0")
}

func TestMendingAChildMendsAKeylessParentOfAFullSync(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (c INTEGER); CREATE TABLE c (id INTEGER PRIMARY KEY, ok INTEGER); INSERT INTO t VALUES (1); INSERT INTO c VALUES (1, 0)`,
		read("t"), embed("c", "", "c", "id", "ok"), script("if (!record.ok) throw new Error('bad'); return record"), write("out"))
	r.flow.Sync = graph.SyncFull
	r.expectFailure("bad")
	r.change("UPDATE c SET ok = 1")
	r.expect("SELECT c, ok FROM out", "1|1")
}

func TestATableThatReturnsToTheFlowReloadsItsLookups(t *testing.T) {
	r := newRig(t, `CREATE TABLE a (id INTEGER PRIMARY KEY, c INTEGER); CREATE TABLE b (id INTEGER PRIMARY KEY, c INTEGER);
		CREATE TABLE c (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO a VALUES (1, 1); INSERT INTO c VALUES (1, 'old')`,
		read("a", "b"), embed("c", "", "c", "id", "name"), write(""))
	r.wait()
	r.must(r.stop())
	r.flow.Steps[0] = read("b")
	r.change("UPDATE c SET name = 'new'")
	r.wait()
	r.must(r.stop())
	r.flow.Steps[0] = read("a", "b")
	r.expect("SELECT id, name FROM a", "1|new")
}

func TestOnlyCDCPassesOnAChildsChangeThatItsLoadHasAlreadySeen(t *testing.T) {
	r := newRig(t, shop, read("orders"), embed("customers", "", "customer", "id", "name"), write("out"))
	r.flow.Sync = graph.SyncCDC
	r.changeBeforeScan("UPDATE customers SET name = 'east' WHERE id = 1")
	r.expect("SELECT id, name FROM out", "1|east")
}

func TestManyParentsAreMendedWhenTheirChildChangesBackAfterACrash(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 2100, "i, 1, 0"), read("t"), embed("c", "", "c", "id", "ok"), filter("id % 700 = 1"), write("out"))
	r.flow.Steps[3].Write.Tuning.CDCThreads = 1
	r.wait()
	r.spy.onWrite(func([]connectors.Write) error { return errCrash })
	r.change("UPDATE c SET ok = 2")
	r.expectFailure(errCrash.Error())
	r.expectNow("SELECT max(ok) FROM out", "2")
	r.spy.onWrite(nil)
	r.change("UPDATE c SET ok = 1")
	r.expect("SELECT ok FROM out", "1", "1", "1")
}

func TestAChildMayChangeAgainWhileItsParentsAreRewritten(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 4100, "i, 1, 0"), read("t"), embed("c", "", "c", "id", "ok"), filter("id % 2000 = 1"), write("out"))
	r.wait()
	// The first write lasts until the second change has been read from the log.
	readAgain := make(chan struct{})
	changeAgain := sync.OnceValue(func() error {
		done := sync.OnceFunc(func() { close(readAgain) })
		r.spy.locked(func() { r.spy.afterRead = func(*connectors.LogBatch) { done() } })
		_, err := r.src.Exec("UPDATE c SET ok = 3")
		if err == nil {
			<-readAgain
		}
		return err
	})
	r.spy.onWrite(func([]connectors.Write) error { return changeAgain() })
	r.change("UPDATE c SET ok = 2")
	r.awaitRow("SELECT 1 FROM out WHERE ok = 3")
	r.expect("SELECT ok FROM out", "3", "3", "3")
}
