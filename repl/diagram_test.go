package repl

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tap/internal/canvas"
	"tap/runtime/diagram"
)

// newBranchingShop has the variable f, an unsaved flow with every shape that a graph can have.
func newBranchingShop(t *testing.T) *fixture {
	f := newShop(t)
	_, err := f.database("shop.db").Exec(`
		CREATE TABLE items (order_id INTEGER, line INTEGER, sku TEXT, PRIMARY KEY (order_id, line));
		INSERT INTO items VALUES (1, 1, 'a'), (1, 2, 'b');
		CREATE TABLE products (sku TEXT PRIMARY KEY NOT NULL);
		CREATE TABLE eu (id INTEGER PRIMARY KEY);
		CREATE TABLE us (id INTEGER PRIMARY KEY);
		INSERT INTO eu VALUES (10); INSERT INTO us VALUES (20), (21);`)
	f.check(err)
	f.output(`f = Flow("all").read_from("Shop.orders").filter("total > 5")
f.lookup("Shop.items", path="items", type="array", relation=[["id", "order_id"]])
f.lookup("Shop.eu", path="itemsold", relation=[["id", "id"]])
f.lookup("Shop.products", path="items.product", relation=[["items.sku", "sku"]]).union()
f.read_from("Shop.eu").read_from("Shop.us").js("return record").union()
f.write_to("Views.wide", pk=["id"]).include("id").renameTable(prefix="x_").write_to("Views.ids", pk=["id"], on_delete="mark").full_sync()`)
	return f
}

func TestShowFlowDrawsEveryShapeWithKeysAndCounts(t *testing.T) {
	f := newBranchingShop(t)
	unsaved := f.output("show flow f")
	f.prints("f.show()", unsaved)
	if !strings.HasPrefix(unsaved, "all  unsaved") || strings.Contains(unsaved, " out\n") || f.hasFlow("all") {
		t.Errorf("before the save:\n%s", unsaved)
	}
	f.output("f.start().wait_synced()")
	f.prints("show flow all", `all  complete  sync/initial_sync
                                               rows  in  out
● read_from Shop.orders                           3   3    3
│   key id
○ filter total > 5                                    3    2
├─◀ lookup Shop.items as items[]                  2   2    2
│     on id = order_id; key order_id, line
│   └─◀ lookup Shop.products as items.product     0   2    2
│         on items.sku = sku; key sku
├─◀ lookup Shop.eu as itemsold                    1   2    2
│     on id; key id
│ ● read_from Shop.eu                             1   1    1
│ │   key id
├─┘
│ ● read_from Shop.us                             2   2    2
│ │   key id
│ ○ js return record                                  2    2
├─┘ union
├─▶ write_to Views.wide                           5   5    5
│     key id
○ include id                                          5    5
○ renameTable x_*
└─▶ write_to Views.x_ids                          5   5    5
      on delete mark; key id
`)

	var picture diagram.Diagram
	f.check(json.Unmarshal([]byte(f.output("show flow all --json")), &picture))
	nested, union, target := picture.Nodes[4], picture.Nodes[9], picture.Nodes[10]
	if got := fmt.Sprint(*nested.Within, union.Inputs, target.Inputs, target.Tables[0].Key, *target.Tables[0].Rows, *target.Passed); got != "2 [5 6 8] [9] [id] 5 {5 5}" {
		t.Errorf("got %s of %+v", got, picture)
	}
	if changed := f.output(`f.exclude("x").show()`); !strings.Contains(changed, "all  unsaved") || strings.Contains(changed, " out\n") {
		t.Errorf("a changed flow has the counts of the saved one:\n%s", changed)
	}
}

func TestShowFlowDrawsSummariesAndChains(t *testing.T) {
	f := newBranchingShop(t)
	f.output(`lines = Flow("lines").read_from("Shop.items").lookup("Shop.products", on="sku", path="p").group_by("order_id").aggregate(n="count(*)")
f = Flow("sums").read_from("Shop.orders").lookup(lines, on={"id": "order_id"}, path="l").group_by(has="l.n > 0").aggregate(n="count(*)")
f.top(1, "n desc").write_to("Views.sums").full_sync().start().wait_synced()`)
	f.prints("show flow sums", `sums  complete  sync/initial_sync
                                     rows  in  out
● read_from Shop.orders                 3   3    3
│   key id
├─◀ lookup flow lines as l                  3    3
│     on id = order_id
│     ● read_from Shop.items            2
│     │   key order_id, line
│     ├─◀ lookup Shop.products as p     0
│     │     on sku; key sku
│     ○ group_by order_id
│     ○ aggregate n = count(*)
○ group_by has = l.n > 0                    3    2
○ aggregate n = count(*)                    2    2
○ top 1 by n desc                           2    1
└─▶ write_to Views.sums                 1   1    1
      key has
`)
	if f.hasFlow("lines") || f.stderr.String() != "" {
		t.Errorf("the child is saved, or there are warnings: %s", f.stderr.String())
	}
}

func TestADiagramFitsAnyWidth(t *testing.T) {
	f := newBranchingShop(t)
	f.output(`f.filter("status = '注文注文 \x1b[2J' OR " * 40 + "id = 1")`)
	flow, _ := f.session.Unsaved("f", true)
	picture, _, err := f.control.Diagram(t.Context(), flow)
	f.check(err)
	for width := 1; width <= 120; width++ {
		lines := picture.Draw(diagram.Style{Width: width})
		text := strings.Join(lines, "\n")
		if width >= 50 && !strings.Contains(text, "key order_id, line") || strings.Contains(text, "\x1b") {
			t.Fatalf("in %d columns:\n%s", width, text)
		}
		for _, line := range lines {
			if canvas.Width(line) > width {
				t.Fatalf("%q is wider than %d", line, width)
			}
		}
	}
}

func TestShowFlowDrawsAHalfBuiltOrFaultyFlow(t *testing.T) {
	f := newShop(t)
	f.prints(`Flow("empty").show()`, "empty  unsaved  sync/initial_sync+cdc\nIt has no steps yet: begin with read_from(\"DB.table\").\n")
	f.output(`f = Flow("half").read_from("Shop.order").filter("total > 1").read_from(Source("Shop", table_re="o.*")).full_sync()`)
	f.prints("show flow f", `half  unsaved  sync/initial_sync
                                   rows
● read_from Shop.order
○ filter total > 1

● read_from Shop, tables like o.*
    Shop.old.no key; no key           3
    Shop.orders; key id               3
`)
	if warnings := f.stderr.String(); !strings.Contains(warnings, `did you mean "orders"`) {
		t.Errorf("the warnings: %s", warnings)
	}
	_ = f.fails("show flow nothing", "not found")
}
