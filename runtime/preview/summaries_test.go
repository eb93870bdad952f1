package preview_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tap/runtime/preview"
)

const (
	fromOrders = `read_from("Shop.orders")`
	byStatus   = fromOrders + `.group_by("status").aggregate(n="count(*)", sum="sum(total)")`
	spend      = `Flow("spend").` + fromOrders + `.group_by("customer_id").aggregate(spent="sum(total)")`
	bothTables = fromOrders + `.include("id").union().read_from("Shop.customers").include("id").union()`
)

func TestSummariesAndChainsPreviewAsTheyRun(t *testing.T) {
	const out, items = `.write_to("Out.t")`, `Flow("c").read_from("Shop.items")`
	customers := func(child, options string) string {
		return `read_from("Shop.customers").lookup(` + child + `, on={"id": "customer_id"}, path="c"` + options + `)` + out
	}
	for name, chain := range map[string]string{
		"groups":          byStatus + `.filter("n < 9")` + out,
		"no rows":         fromOrders + `.filter("id < 0").aggregate(n="count(*)")` + out,
		"one on another":  byStatus + `.group_by("n").aggregate(most="max(sum)").top(1, "most")` + out,
		"between writes":  fromOrders + `.write_to("Out.all").top(1, "total desc", per="status").lookup("Shop.customers", on={"customer_id": "id"}, path="c")` + out,
		"after a lookup":  fromOrders + `.lookup("Shop.items", on={"id": "order_id"}, type="array").embedded_unwind("items").group_by("items.sku")` + out,
		"a union":         bothTables + `.group_by("id").aggregate(n="count(*)")` + out,
		"child of groups": customers(spend, `, required=True`),
		"child of a top":  customers(`Flow("c").`+fromOrders+`.top(1, "total desc")`, ``),
		"child of tops":   customers(`Flow("c").`+fromOrders+`.top(1, "total desc", per="customer_id")`, ``),
		"computed groups": customers(`Flow("c").`+fromOrders+`.group_by(customer_id="id % 2 + 1").aggregate(n="count(*)")`, ``),
		"joined on a sum": customers(`Flow("c").`+fromOrders+`.group_by("status").aggregate(customer_id="count(*)")`, `, type="array"`),
		"scripted child":  customers(`Flow("c").`+fromOrders+`.js("record.customer_id = 2; return record")`, `, type="array", order_by="total desc", limit=2`),
		"renamed child":   customers(items+`.rename("order_id", "customer_id").lookup("Shop.products", on="sku", path="p")`, `, type="array"`),
		"nested required": fromOrders + `.lookup("Shop.items", on={"id": "order_id"}, type="array", required=True)` +
			`.lookup("Shop.products", on={"items.sku": "sku"}, path="items.p", required=True)` + out,
	} {
		t.Run(name, func(t *testing.T) { newRig(t).agreesWithARun(chain) })
	}
}

func TestATotalOfASampleSaysSo(t *testing.T) {
	r := newRig(t)
	r.addOrders(2000)
	const total = fromOrders + `.aggregate(n="count(*)").exclude("_id")`
	r.fallsShort(total, preview.Options{Scan: 600}, 1, "aggregate covers only a sample, 600 rows of Shop.orders")
	r.shows(total, preview.Options{Scan: 600}, "1 row from Shop.orders, with no write_to yet\nthese sum up only a sample of the source\n  n\n---\n600\n")
	slow := fromOrders + `.js("if (record.id > 1200) sleep(50000); return record").aggregate(n="count(*)")`
	r.fallsShort(slow, preview.Options{Timeout: 3 * time.Second}, 1, "of Shop.orders, so the flow's results may differ; -t SECONDS")

	r.exec("UPDATE orders SET customer_id = 1")
	for _, child := range []string{spend, spend + `.top(1, "spent")`} {
		people := `read_from("Shop.customers").lookup(` + child + `, on={"id": "customer_id"})`
		r.fallsShort(people, preview.Options{Scan: 600}, 5, "aggregate covers only a sample")
		if table := r.preview(people, preview.Options{Scan: 600}).Tables[0]; !table.FromSample || table.All {
			t.Errorf("%s gave %+v", people, table)
		}
	}
}

func TestOnlyTheGroupsOfTheShownRowsAreRead(t *testing.T) {
	r := newRig(t)
	r.addOrders(2000)
	r.exec("UPDATE orders SET customer_id = 7 WHERE id > 2; DELETE FROM customers WHERE id > 2")
	result := r.preview(`read_from("Shop.customers").lookup(`+spend+`, on={"id": "customer_id"})`, preview.Options{Scan: 10})
	if read := r.rowsRead.Load(); read != 2+2 || !result.Complete || !strings.Contains(result.Tables[0].Rows[0].String(), `"spent":24.99`) {
		t.Errorf("read %d rows, and gave %s, %q", read, result.Tables[0].Rows, result.Warnings)
	}
}

func TestASummaryOutgrowsMemory(t *testing.T) {
	r := newRig(t)
	r.addOrders(25_000)
	var want string
	r.must(r.shop.QueryRow("SELECT count(DISTINCT id % 21000) FROM orders").Scan(&want))
	result := r.preview(fromOrders+`.group_by(g="id % 21000").aggregate(n="count(*)").aggregate(groups="count(*)")`, preview.Options{})
	if got := result.Tables[0].Rows[0].Object().Get("groups").String(); got != want || !result.Complete {
		t.Errorf("counted %s groups, want %s", got, want)
	}
}

func TestATraceFollowsARowIntoItsGroup(t *testing.T) {
	r := newRig(t)
	const best = byStatus + `.top(1, "sum desc").write_to("Out.t")`
	traces := func(chain string, options preview.Options, want string) {
		t.Helper()
		options.Steps = true
		if got := r.preview(chain, options).Text(80); !strings.HasSuffix(got, want+"\n") {
			t.Errorf("%s\nshowed:\n%s\nwant at its end:\n%s", chain, got, want)
		}
	}
	traces(best, preview.Options{Key: "3"}, `
2. group_by
   goes into the group status="paid"
3. aggregate
   counts toward these totals
   + n: 2
   + sum: 26.99
4. top 1 by sum desc
   dropped: it is not in the top 1, with sum=26.99`)
	traces(best, preview.Options{}, "sum: 120.00\n4. top 1 by sum desc\n   kept\n5. write_to Out.t\n   written with the key status=null")
	traces(byStatus, preview.Options{Key: "3", Scan: 2}, "+ n: 2\n   + sum: 26.99")
	traces(fromOrders+`.top(1, "total", per="status")`, preview.Options{Key: "2"}, `not in the top 1 of status="paid", with total=19.99`)
	traces(fromOrders+`.filter("id > 1").aggregate(n="count(*)")`, preview.Options{Key: "1"}, "not true, with id=1")
	traces(bothTables+`.group_by("id").aggregate(n="count(*)")`, preview.Options{Key: "2", Table: "orders"}, "+ n: 2")
	traces(fromOrders+`.lookup(`+spend+`, on="customer_id", path="s", required=True)`, preview.Options{Key: "3"},
		"2. lookup flow spend\n   dropped: no row of flow spend matches, and the lookup is required")

	if rows := r.preview(byStatus, preview.Options{Key: "2"}).Tables[0].Rows; fmt.Sprint(rows) != `[{"status":"paid","n":2,"sum":26.99}]` {
		t.Errorf("the row with the key 2 gives %s", rows)
	}
	if _, err := r.try(byStatus, preview.Options{Key: "9"}); err == nil || !strings.Contains(err.Error(), "no source row has the key") {
		t.Errorf("a missing key gives %v", err)
	}
}

func TestARowThatStopsTheFlowLeavesNoTotal(t *testing.T) {
	r := newRig(t)
	const chain = fromOrders + `.js("if (record.id == 3) throw 'no'; return record").aggregate(n="count(*)")`
	if result := r.preview(chain, preview.Options{}); !strings.Contains(result.Error, "Shop.orders id=3") || len(result.Tables[0].Rows) > 0 {
		t.Errorf("got %s and %q", result.Tables[0].Rows, result.Error)
	}
	result := r.preview(chain+".skip_error_event_by_limit(1)", preview.Options{Steps: true})
	if result.Error != "" || !strings.Contains(result.Text(80), "+ n: 3") {
		t.Errorf("got %s and %q", result.Text(80), result.Error)
	}
}

func TestAChainIsPreviewedOnOneConnection(t *testing.T) {
	r := newRig(t)
	const child = `Flow("c").read_from("Shop.items").lookup("Shop.products", on="sku", path="p").group_by(id="order_id + 0").aggregate(n="count(p)")`
	result := r.preview(`read_from(Source("Shop.orders", max_connections=1)).lookup(`+child+`, on="id", path="c")`, preview.Options{Timeout: 5 * time.Second})
	if !result.Complete || !strings.Contains(result.Tables[0].Rows[1].String(), `"n":2`) {
		t.Errorf("got %s and %q", result.Tables[0].Rows, result.Warnings)
	}
}
