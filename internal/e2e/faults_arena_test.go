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

// arena is two private servers behind proxies, a shop that keeps changing, and two flows.
// Its flows are the nested view, and then the flow that reads it.
type arena struct {
	*harness
	server      shopServer
	mongo       *testserver.MongoDatabase
	shop, views *database
	traffic     *demo.Traffic
	checks      int
}

func newArena(t *testing.T, kind string, seed uint64) *arena {
	a := &arena{server: newShopServer(t, kind), mongo: testserver.PrivateMongoDB(t, true)}
	a.shop, a.views = a.server.database, &database{t: t, kind: "mongodb", options: a.mongo.Options, mongo: a.mongo.DB}
	toShop, shopOptions := a.shop.behindLink("the shop")
	toMongo, mongoOptions := a.views.behindLink("MongoDB")

	createShop(a.shop, arenaOrders)
	a.shop.exec(linesTable)
	a.traffic, a.harness = demo.NewTraffic(a.shop.sql, demo.MySQL, int64(seed)), newHarness(t, seed)
	a.eval(declare(a.shop.driver(), "Shop", shopOptions) + "\n" + declare("mongodb", "Views", mongoOptions))
	a.eval(orderViewFlow(t, `Source("Shop.ecom_orders").initial_read_size(20)`) + "start order_view\nwait order_view\n" + linesFlow)
	a.flows = []*victim{
		{"order_view", "Shop.ecom_orders", `(?s)update\x00.{4}order_view`, toShop, toMongo, map[string]int{}},
		{"order_lines", "Views.order_view", `(INSERT INTO|UPDATE|COPY) \S*order_lines`, toMongo, toShop, map[string]int{}},
	}
	a.keepWriting(trafficPace, a.traffic.Step)
	return a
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

// check compares both targets with what the shop's own SQL gives. The traffic must be held back.
func (a *arena) check() {
	a.t.Helper()
	for _, v := range a.flows {
		a.catchUp(v)
	}
	a.compare()
}

func (a *arena) compare() {
	a.t.Helper()
	expectRows(a.t, a.views.table("order_view"), orderView(a.shop))
	expectRows(a.t, a.shop.table("order_lines"), a.shop.query(linesQuery))
	a.checks++
}
