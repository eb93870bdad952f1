package flowdsl_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"tap/flowdsl"
	"tap/runtime/graph"
)

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestReplicationSettingsReachTheGraph(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`child = Source(Shop.items, replication_key="item_id", poll_interval=1.5, detect_deletes=True)
f = Flow("f").read_from(Source(Shop.orders, replication_key="placed_at", is_sorted=False, start_date=date(2026, 1, 2),
    lookback="1.5d", poll_interval=timedelta(minutes=2), key_properties="order_id"))
f.lookup(child, relation=[["order_id", "order_id"]])
child.initial_read_size(7)`)
	steps := s.Built("f").Steps
	expectEqual(t, steps[0].Read.Stream, graph.Stream{
		ReplicationKey: "placed_at", Sorted: new(false), StartDate: "2026-01-02", Lookback: 36 * time.Hour, KeyProperties: []string{"order_id"},
	})
	expectEqual(t, steps[0].Read.Tuning.PollInterval, 2*time.Minute)
	expectEqual(t, steps[1].Lookup.Stream, graph.Stream{ReplicationKey: "item_id", DetectDeletes: true})
	expectEqual(t, steps[1].Lookup.Tuning, graph.ReadTuning{LoadBatch: 7, MaxConnections: 4, PollInterval: 1500 * time.Millisecond})

	for text, want := range map[string]string{
		`Source(Shop.orders, lookback="soon")`:                            `in:1:1: Source: lookback is "soon"; want a length of time`,
		`Source(Shop.orders, lookback="-1m")`:                             `in:1:1: Source: lookback is "-1m"; want from 0s`,
		`Source(Shop.orders, poll_interval=0)`:                            `in:1:1: Source: poll_interval is 0; want from 1ms`,
		`Source(Shop.orders, poll_interval="NaNd")`:                       `in:1:1: Source: poll_interval is "NaNd"; want from 1ms`,
		`Source(Shop.orders, start_date="1/2/2026")`:                      `in:1:1: Source: start_date: "1/2/2026" is not a time`,
		`f.lookup(Source(Shop, table_re=".*"), relation=[["a", "b"]])`:    `in:1:3: lookup: a lookup reads exactly one table`,
		`f.lookup(Source(Shop.items).enableDDL(), relation=[["a", "b"]])`: `in:1:3: lookup: a lookup's table cannot have enableDDL`,
		`child.enablePreImage()`:                                          `in:1:7: enablePreImage: a lookup's table cannot have`,
	} {
		s.refuses(text, want)
	}
}

const shopCatalog = `{"streams": [
  {"tap_stream_id": "shop-orders", "metadata": [
    {"breadcrumb": [], "metadata": {"selected": true, "replication-key": "placed_at", "table-key-properties": ["order_id"]}},
    {"breadcrumb": ["properties", "notes"], "metadata": {"selected": false}}]},
  {"tap_stream_id": "items", "metadata": [
    {"breadcrumb": [], "metadata": {"selected": true, "replication-key": "item_id", "table-key-properties": ["sku"]}}]},
  {"tap_stream_id": "products", "metadata": []}]}`

func TestACatalogBesideTheScriptBecomesPartOfTheFlow(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.writeFile("flows/catalog.json", shopCatalog)
	s.must(s.ExecFile(t.Context(), s.writeFile("flows/chosen.star", `f = Flow("f").read_from(Source("Shop", catalog="catalog.json", start_date="2026-01-01"))`)))
	read := s.Built("f").Steps[0].Read
	expectEqual(t, read.Tables, []string{"orders", "items"})
	expectEqual(t, read.Streams, map[string]graph.Stream{
		"orders": {Method: graph.MethodIncremental, ReplicationKey: "placed_at", StartDate: "2026-01-01", Unselected: [][]string{{"notes"}}},
		"items":  {Method: graph.MethodIncremental, ReplicationKey: "item_id", KeyProperties: []string{"sku"}},
	})

	s.eval("catalog = " + strings.NewReplacer("true", "True", "false", "False").Replace(shopCatalog))
	s.eval(`f.lookup(Source(Shop.items, catalog=catalog), relation=[["order_id", "order_id"]])`)
	expectEqual(t, s.Built("f").Steps[1].Lookup.Stream, read.Streams["items"])
	for text, want := range map[string]string{
		`Source(Shop.products, catalog=catalog)`:                   `the catalog does not select the table "products"`,
		`Source(Shop.items, catalog=catalog, lookback="5m")`:       `lookback needs a stream whose replication key is a date`,
		`Source(Shop, catalog=catalog, replication_key="item_id")`: `give a catalog or replication_key, not both`,
		`Source(Shop, catalog={"streams": []})`:                    `the catalog selects no stream`,
		`Source(Views, catalog=catalog)`:                           `catalog: stream "shop-orders": the source has no such table`,
		`Source(Shop, catalog={"streams": [{"stream": "items", "metadata": {"selected": True}}]}, detect_deletes=True)`: `detect_deletes needs a stream that tap reads by a replication key`,
		`Source(Shop, catalog=7)`: `catalog: got int, want a file's path or a dict`,
	} {
		s.refuses(text, "in:1:1: Source: "+want)
	}
}
