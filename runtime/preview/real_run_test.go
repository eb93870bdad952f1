package preview_test

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/testserver"
	"tap/runtime/engine"
	"tap/runtime/preview"
	"tap/runtime/state"
)

type noLedger struct{}

func (noLedger) Load() ([]byte, error) { return nil, nil }
func (noLedger) Save([]byte) error     { return nil }

// agreesWithARun has the engine write each target as JSON Lines, and expects a
// preview to give those lines, both whole and in part.
func (r *rig) agreesWithARun(chain string) {
	r.Helper()
	chain += ".full_sync()"
	whole, part := r.preview(chain, preview.Options{Rows: preview.MaxRows}), r.preview(chain, preview.Options{Rows: 2})
	if files, _ := os.ReadDir(r.path("out")); len(files) > 0 || !whole.Complete || whole.Error != "" {
		r.Fatalf("the preview wrote %v, or fell short: %s %s", files, whole.Warnings, whole.Error)
	}
	store, err := state.Open(r.path("state"))
	r.must(err)
	defer func() { r.must(store.Close()) }()
	log, flow := slog.New(slog.DiscardHandler), r.build(chain)
	flow.ID = "abc123"
	r.must(engine.New(engine.Config{Flow: flow, Store: store, Log: log, Connect: r.control.Home().Connector(log), Ledger: noLedger{}}).Run(r.Context()))
	for i, table := range whole.Tables {
		text, err := os.ReadFile(r.path("out/" + strings.TrimPrefix(table.Name, "Out.") + ".jsonl"))
		r.must(err)
		written := strings.Split(strings.TrimSpace(string(text)), "\n")
		slices.Sort(written)
		if !slices.Equal(lines(table), written) || !table.All {
			r.Errorf("%s (all: %t) previews as\n%s\nand runs as\n%s", table.Name, table.All, strings.Join(lines(table), "\n"), text)
		}
		some := lines(part.Tables[i])
		if len(some) != min(2, len(written)) || part.Tables[i].All && len(written) > 2 ||
			slices.ContainsFunc(some, func(row string) bool { return !slices.Contains(written, row) }) {
			r.Errorf("two rows of %s preview as\n%s\nand the run wrote\n%s", table.Name, some, text)
		}
	}
}

func lines(table *preview.Table) (rows []string) {
	for _, row := range table.Rows {
		rows = append(rows, row.String())
	}
	slices.Sort(rows)
	return rows
}

func TestAPreviewIsWhatARunWrites(t *testing.T) {
	const orders, out = `read_from("Shop.orders")`, `.write_to("Out.t")`
	const items = `.lookup("Shop.items", relation=[["id", "order_id"]], path="items", type="array")`
	for name, chain := range map[string]string{
		"fields": orders + `.rename("id", "n").add_field("cents", "Long", "Math.round(record.total * 100)").adjust_time(2)` +
			`.type_adjust([("customer_id", "String")]).exclude("tags").include("cents", "placed", "customer_id")` + out,
		"filters": orders + `.filter("total > 5").rowFilter("record.id == 3", "discard").exclude_type("DATE_TIME")` + out,
		"scripts": orders + `.js("record.at = context.op + context.tableName; return record.id == 1 ? null : [record, {id: -record.id}]")` +
			`.py(lambda r: dict(r, twice=r["id"] * 2))` + out,
		"nested lookups": orders + items + `.lookup("Shop.products", relation=[["items.sku", "sku"]], path="items.product", includes="title")` +
			`.lookup("Shop.customers", relation=[["customer_id", "id"]]).filter("status = 'paid' or name is null")` + out,
		"a filtered child":     orders + `.lookup("Shop.items", relation=[["id", "order_id"]], path="first", filter="qty > 1")` + out,
		"a keyless child":      orders + `.lookup("Shop.notes", relation=[["id", "order_id"]], type="array")` + out,
		"two fields":           `read_from("Shop.items").lookup("Shop.items", relation=[["sku", "sku"], ["order_id", "order_id"]], path="same")` + out,
		"a child in a file":    orders + `.lookup(Source("Files.rates", key_properties=["n"]), relation=[["status", "status"]], type="array")` + out,
		"a root in a file":     `read_from(Source("Files.rates", key_properties=["n"])).lookup("Shop.orders", relation=[["status", "status"]], type="array")` + out,
		"an unwind":            orders + `.flat_unwind("tags")` + out,
		"an unwind with a key": orders + items + `.embedded_unwind("items").filter("id <> 2").write_to("Out.t", pk=["id"])`,
		"a union":              orders + `.union().read_from("Shop.customers").js("record.id += 10; return record").union().write_to("Out.t", pk=["id"])`,
		"two targets":          orders + out + `.filter("total > 10").renameTable(suffix="_big").write_to("Out.t", on_delete="mark")`,
		"several tables":       `read_from(Source("Shop", table_re="orders|notes|products")).write_to("Out")`,
		"a query":              `read_from("Shop.sums", query="SELECT order_id, sum(qty) AS n FROM items GROUP BY 1")` + out,
		"start dates": `read_from(Source("Shop.orders", replication_key="placed", start_date="2026-03-02"))` +
			`.lookup(Source("Shop.orders", replication_key="placed", start_date="2026-03-02"), relation=[["customer_id", "customer_id"]], type="array")` + out,
		"a catalog": `read_from(Source("Shop", catalog={"streams": [{"stream": "orders", "metadata": [{"breadcrumb": [], "metadata": {"selected": True}},` +
			`{"breadcrumb": ["properties", "total"], "metadata": {"selected": False}}]}]}))` + out,
		"rows set aside": orders + `.js("if (record.id == 2) throw 'no'; return record").skip_error_event_by_limit(1)` + out,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.writeRates()
			r.agreesWithARun(chain)
		})
	}
}

func TestMoreChildrenThanOneSearchTakesAreAllEmbedded(t *testing.T) {
	r := newRig(t)
	r.addOrders(700)
	r.exec(`INSERT INTO items SELECT 's' || id, 2, 1 FROM orders WHERE id > 4; INSERT INTO products SELECT 's' || id, 't' || id FROM orders`)
	r.agreesWithARun(`read_from("Shop.orders").lookup("Shop.items", relation=[["id", "order_id"]], type="array")` +
		`.lookup("Shop.products", relation=[["items.sku", "sku"]], path="items.product").write_to("Out.t")`)
}

func TestLookupsAcrossServersPreviewAsTheyRun(t *testing.T) {
	r := newRig(t)
	my, mongo := testserver.MySQL(t), testserver.MongoDB(t)
	id := bson.NewObjectID()
	my.Exec(t, fmt.Sprintf(`CREATE TABLE lines_ (n INT PRIMARY KEY, order_id DECIMAL(6,2), sku VARCHAR(9) COLLATE utf8mb4_general_ci, maker CHAR(24));
		INSERT INTO lines_ VALUES (3, 2, 'pen', '%s'), (1, 2, 'PEN', NULL), (2, 2.5, 'ink', NULL), (4, 4, 'pen ', 'x')`, id.Hex()))
	_, err := mongo.DB.Collection("makers").InsertMany(t.Context(), []bson.D{
		{{Key: "_id", Value: id}, {Key: "of", Value: bson.M{"order": 2.0}}},
		{{Key: "_id", Value: "x"}, {Key: "of.order", Value: int64(4)}},
	})
	r.must(err)
	r.save("mysql", "My", my.Options)
	r.save("mongodb", "Mongo", mongo.Options)
	r.agreesWithARun(`read_from("Shop.orders").lookup("My.lines_", relation=[["id", "order_id"]], path="lines", type="array")
		.lookup("Mongo.makers", relation=[["lines.maker", "_id"]], path="lines.made_by")
		.lookup("Mongo.makers", relation=[["id", "of.order"]], type="array")
		.lookup("My.lines_", relation=[["lines.sku", "sku"]], path="lines.alike", type="array", includes="n").write_to("Out.t")`)
}

func (r *rig) writeRates() {
	r.must(os.WriteFile(r.path("files/rates.jsonl"), []byte(`{"n":3,"status":"paid"}`+"\n"+`{"n":1,"status":"paid"}`+"\n"+`{"n":2,"status":"Open"}`+"\n"), 0o600))
}

// addOrders gives the shop orders up to an id, each with a customer and an item of its own.
func (r *rig) addOrders(last int) {
	r.exec(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO orders (id, customer_id, status) SELECT i, i, 'new' FROM n;
		INSERT INTO customers SELECT id, 'c' || id FROM orders WHERE id >= 10; INSERT INTO items SELECT 'pen', id, 1 FROM orders WHERE id >= 10`, last))
}
