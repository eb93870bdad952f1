package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/repl/demo"
)

const (
	arenaOrders = 400
	trafficPace = 10 * time.Millisecond
	// ordersInSmallChunks makes a load long enough for kills to fall into it.
	ordersInSmallChunks = `Source("Shop.ecom_orders").initial_read_size(20)`
	// linesFlow reads the nested view back, so each server is a source and a target. Its keys must be remembered.
	linesFlow = `Flow("order_lines").read_from(Source("Views.order_view").initial_read_size(20))
	.flat_unwind("items", index_name="", array_elem="OBJECT", keep_null=False)
	.include("order_id", "items_order_item_id", "items_product_id", "items_price")
	.write_to("Shop.order_lines", pk=["order_id", "items_order_item_id"]).save()`
	linesTable = `CREATE TABLE order_lines (order_id BIGINT, items_order_item_id INT, items_product_id BIGINT, items_price DECIMAL(10,2),
	PRIMARY KEY (order_id, items_order_item_id))`
	linesQuery = `SELECT order_id, order_item_id AS items_order_item_id, product_id AS items_product_id, price AS items_price
	FROM ecom_orders JOIN ecom_order_items USING (order_id) WHERE order_status <> 'canceled'`
)

// arena is a shop that keeps changing, and flows that reach their servers through proxies. The first
// flow is the nested view. With a view in MongoDB, both servers are private, and a second flow reads the view.
type arena struct {
	*harness
	server      shopServer
	mongo       *testserver.MongoDatabase
	shop, views *database
	traffic     *demo.Traffic
	checks      int
	// caused counts each fault by its name.
	caused map[string]int
}

func newArena(t *testing.T, kind string, seed uint64) *arena {
	a := &arena{server: newShopServer(t, kind), mongo: testserver.PrivateMongoDB(t, true)}
	a.shop, a.views = a.server.database, &database{t: t, kind: "mongodb", options: a.mongo.Options, mongo: a.mongo.DB}
	toMongo, mongoOptions := a.views.behindLink("MongoDB")
	view := a.startView(t, seed, declare("mongodb", "Views", mongoOptions), toMongo)
	view.write = `(?s)update\x00.{4}order_view`
	view.compare = func() { expectRows(t, a.views.table("order_view"), orderView(a.shop)) }

	a.shop.exec(linesTable)
	a.eval(linesFlow)
	a.flows = append(a.flows, &victim{
		name: "order_lines", root: "Views.order_view", write: `(INSERT INTO|UPDATE|COPY) \S*order_lines`,
		source: toMongo, target: view.source, kills: map[string]int{},
		compare: func() { expectRows(t, a.shop.table("order_lines"), a.shop.query(linesQuery)) },
	})
	a.keepWriting(trafficPace, a.traffic.Step)
	return a
}

// startView fills the shop, and loads its nested view. declareViews saves the data source behind toViews.
func (a *arena) startView(t *testing.T, seed uint64, declareViews string, toViews link) *victim {
	toShop, shopOptions := a.shop.behindLink("the shop")
	a.caused = map[string]int{}
	createShop(a.shop, arenaOrders)
	a.traffic, a.harness = demo.NewTraffic(a.shop.sql, demo.MySQL, int64(seed)), newHarness(t, seed)
	a.eval(declare(a.shop.driver(), "Shop", shopOptions) + "\n" + declareViews)
	a.eval(orderViewFlow(t, ordersInSmallChunks) + "start order_view\nwait order_view")
	a.flows = []*victim{{name: "order_view", root: "Shop.ecom_orders", source: toShop, target: toViews, kills: map[string]int{}}}
	return a.flows[0]
}

func (a *arena) logPath(v *victim) string {
	return filepath.Join(a.home, "flows", a.statusOf(v).ID, "flow.log")
}

// reset makes the flow's next start a load, and starts its log afresh.
func (a *arena) reset(v *victim) {
	a.eval("stop " + v.name + "\nreset " + v.name)
	expect.NoError(a.t, os.Remove(a.logPath(v)))
}

// trim deletes the older orders, so that loads stay short and have rows to sweep away.
func (a *arena) trim() {
	a.quietly(func() {
		for _, oldest := range a.shop.query("SELECT order_id FROM ecom_orders ORDER BY order_id DESC LIMIT 1 OFFSET 300") {
			for _, table := range []string{"ecom_orders", "ecom_order_items", "ecom_order_payments"} {
				a.shop.exec(fmt.Sprintf("DELETE FROM %s WHERE order_id < %s", table, oldest["order_id"]))
			}
		}
	})
}

// check compares the targets with what the shop's own SQL gives. The traffic must be held back.
func (a *arena) check() {
	a.t.Helper()
	for _, v := range a.flows {
		a.catchUp(v)
	}
	a.compare()
}

func (a *arena) compare() {
	a.t.Helper()
	for _, v := range a.flows {
		v.compare()
	}
	a.checks++
}
