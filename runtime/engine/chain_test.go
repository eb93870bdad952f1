package engine_test

import (
	"slices"
	"testing"

	"tap/runtime/graph"
)

func everySync() []graph.Sync {
	return []graph.Sync{graph.SyncFullAndCDC, graph.SyncFull, graph.SyncCDC}
}

func TestALookupFollowsAChainWithALookupOfItsOwn(t *testing.T) {
	t.Parallel()
	renamed := graph.Step{Rename: &graph.Rename{Pairs: [][2]string{{"order_id", "id"}, {"id", "line"}}}}
	priced := through(embedAll("items", "items", "id", "id", "line", "price"), required(embed("products", "", "sku", "sku")), renamed)
	r := newRig(t, shop, read("orders"), priced, write("out"))
	const query = "SELECT id, items FROM out"
	r.expect(query, `1|[{"line":10,"price":5}]`, "2|[]")
	r.change("UPDATE items SET order_id = 2, sku = 'b' WHERE id = 9; INSERT INTO products VALUES ('b', 7); DELETE FROM products WHERE sku = 'a'")
	r.expect(query, "1|[]", `2|[{"line":9,"price":7}]`)
	r.change(swapped("items", "id INTEGER PRIMARY KEY, order_id INTEGER, sku TEXT", "VALUES (11, 1, 'b')"))
	r.expect(query, `1|[{"line":11,"price":7}]`, "2|[]")
}

func TestNoDocumentIsWrittenBeforeItsChainIsWhole(t *testing.T) {
	t.Parallel()
	for _, sync := range everySync() {
		t.Run(string(sync), func(t *testing.T) {
			t.Parallel()
			// There are more groups than one batch gives, and one of them is null.
			r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, g INTEGER);"+numbered("t", 3000, "i, nullif(3001 - i, 7)"),
				read("t"), filter("id = 1 OR id = 3000"), through(embed("t", "", "id", "g", "rows"), countedBy("g")...), write("out"))
			r.flow.Sync = sync
			r.wait()
			writes, _, scanned := r.spy.take()
			want := []string{"1|1", "3000|1"}
			if sync == graph.SyncCDC {
				want = nil
			}
			r.expectNow("SELECT id, rows FROM out", want...)
			if got := len(slices.Concat(writes...)); got != len(want) || scanned != 3000 {
				t.Errorf("%d rows were read, and %d written", scanned, got)
			}
			r.change("UPDATE t SET g = 1 WHERE id = 1")
			r.expect("SELECT id, rows FROM out", "1|2", "3000|null")
		})
	}
}

func TestAChainIsJoinedAgainWhenACollationChanges(t *testing.T) {
	t.Parallel()
	named := embed("currencies", "", "currency", "code", "name")
	for name, c := range map[string]struct {
		step          graph.Step
		before, after string
	}{
		"renamed": {through(embed("currencies", "m", "currency", "iso", "name"), graph.Step{Rename: &graph.Rename{Pairs: [][2]string{{"code", "iso"}}}}), "null", `{"name":"euro"}`},
		"grouped": {through(embed("currencies", "m", "currency", "code", "rows"), countedBy("code")...), "null", `{"rows":1}`},
		"inner":   {through(embed("prices", "m", "id", "id", "name"), named), `{"name":null}`, `{"name":"euro"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, pricesInCurrencies, read("prices"), c.step, write("out"))
			r.spy.compare = byBytes
			r.expect("SELECT m FROM out WHERE id = 3", c.before)
			r.learnCollations()
			r.expect("SELECT m FROM out WHERE id = 3", c.after)
			r.expectNow("SELECT count(*) FROM out WHERE m IS NULL", "0")
		})
	}
}

func TestMendingAChainsChildMendsItsRejectedRow(t *testing.T) {
	t.Parallel()
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		priced := through(embed("items", "", "id", "order_id", "price"), filter("id = 10"), embed("products", "", "sku", "sku"),
			script("if (record.price < 6) throw 'too cheap'; return record"))
		r := newRig(t, shop, read("orders"), priced, write("out"))
		r.flow.Sync = sync
		r.expectFailure("Src.items id=10", "too cheap")
		r.change("UPDATE products SET price = 6")
		r.expect("SELECT id, price FROM out", "1|6", "2|null")
	})
}

func TestAChainOutlastsAColumnThatItOnlyExcludes(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop, read("orders"), through(embed("customers", "who", "customer", "id"), exclude("boss")), write("out"))
	r.wait()
	r.change(swapped("customers", "id INTEGER PRIMARY KEY, name TEXT", "VALUES (1, 'east')"))
	r.expect("SELECT who FROM out", `{"id":1,"name":"east"}`, "null")
}

func TestAJSONArrayOfIDsIsLookedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop+`CREATE TABLE lists (id INTEGER PRIMARY KEY, skus JSON); INSERT INTO lists VALUES (1, '["b", "a"]'), (2, '[]'), (3, NULL)`,
		read("lists"), embedAll("products", "products", "skus", "sku", "price"), write("out"))
	r.expect("SELECT products FROM out", `[{"price":5}]`, "[]", "[]")
	r.change("INSERT INTO products VALUES ('b', 7)")
	r.expect("SELECT products FROM out", `[{"price":7},{"price":5}]`, "[]", "[]")
}

func TestAChainTakesInANewTableOfItsPattern(t *testing.T) {
	t.Parallel()
	table := func(name string) string {
		return "CREATE TABLE " + name + " (id INTEGER PRIMARY KEY, g INTEGER); INSERT INTO " + name + " VALUES (1, 1);"
	}
	counted := through(embed("s_1", "", "id", "g", "rows"), countedBy("g")...)
	counted.Lookup.Chain.Steps[0] = graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: `s_\d+`}}
	r := newRig(t, table("t")+table("s_1"), read("t"), counted, write("out"))
	r.expect("SELECT id, rows FROM out", "1|1")
	r.change(table("s_2"))
	r.expect("SELECT id, rows FROM out", "1|2")
}
