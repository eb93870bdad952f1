package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
	"tap/repl/demo"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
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
type arena struct {
	*shell
	random      *rand.Rand
	control     *control.Controller
	server      shopServer
	mongo       *testserver.MongoDatabase
	shop, views *database
	// flows has the nested view, and then the flow that reads it.
	flows []*victim

	// writing is held for each transaction of the traffic, and to hold the traffic back.
	writing sync.Mutex
	traffic *demo.Traffic
	steps   atomic.Int64
	checks  int
}

// victim is a flow that faults happen to.
type victim struct {
	name, root string
	// write matches a message that writes rows of the flow's.
	write          string
	source, target link
	kills          map[string]int
}

func newArena(t *testing.T, kind string, seed uint64) *arena {
	a := &arena{random: rand.New(rand.NewPCG(seed, 0)), server: newShopServer(t, kind), mongo: testserver.PrivateMongoDB(t, true)}
	a.shop, a.views = a.server.database, &database{t: t, kind: "mongodb", options: a.mongo.Options, mongo: a.mongo.DB}
	uri, err := url.Parse(a.mongo.URI)
	expect.NoError(t, err)
	toShop, toMongo := newLink(t, "the shop", net.JoinHostPort(a.shop.options["host"], a.shop.options["port"])), newLink(t, "MongoDB", uri.Host)
	uri.Host, uri.RawQuery = toMongo.Listen, "directConnection=true"
	options := maps.Clone(a.shop.options)
	options["tls"] = "False" // so that a relay can tell a write
	_, options["port"], err = net.SplitHostPort(toShop.Listen)
	expect.NoError(t, err)

	createShop(a.shop, arenaOrders)
	a.shop.exec(linesTable)
	a.traffic, a.shell = demo.NewTraffic(a.shop.sql, demo.MySQL, int64(seed)), newShell(t)
	a.eval(declare(a.shop.driver(), "Shop", options) + "\n" + declare("mongodb", "Views", connectors.Options{"uri": uri.String()}))
	a.eval(orderViewFlow(t, `Source("Shop.ecom_orders").initial_read_size(20)`) + "start order_view\nwait order_view\n" + linesFlow)
	a.flows = []*victim{
		{"order_view", "Shop.ecom_orders", `(?s)update\x00.{4}order_view`, toShop, toMongo, map[string]int{}},
		{"order_lines", "Views.order_view", `(INSERT INTO|UPDATE|COPY) \S*order_lines`, toMongo, toShop, map[string]int{}},
	}
	opened, err := home.Open(a.home, nil)
	expect.NoError(t, err)
	a.control = control.New(opened, local.New(opened, binary))

	var writer sync.WaitGroup
	writer.Go(func() { a.write(t.Context()) })
	t.Cleanup(writer.Wait)
	t.Cleanup(a.showLogsOnFailure)
	return a
}

func (a *arena) write(ctx context.Context) {
	for range time.Tick(trafficPace) {
		var err error
		a.quietly(func() { err = a.traffic.Step(ctx) })
		if ctx.Err() != nil {
			return
		} else if err != nil {
			a.t.Error(err)
			return
		}
		a.steps.Add(1)
	}
}

// quietly holds the traffic back while work runs.
func (a *arena) quietly(work func()) {
	a.writing.Lock()
	defer a.writing.Unlock()
	work()
}

// pass lets a random number of transactions go by.
func (a *arena) pass(most int) {
	goal := a.steps.Load() + int64(a.random.IntN(most+1))
	a.watchFor("more traffic", func() bool { return a.steps.Load() >= goal })
}

// watchFor is poll.Until for a moment that is soon over.
func (a *arena) watchFor(what string, done func() bool) {
	a.t.Helper()
	deadline := time.Now().Add(poll.Deadline)
	for ticks := time.Tick(time.Millisecond); !done(); {
		if (<-ticks).After(deadline) {
			a.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (a *arena) statusOf(v *victim) control.Status {
	status, err := a.control.Status(a.t.Context(), v.name)
	expect.NoError(a.t, err)
	return status
}

func (a *arena) start(v *victim) {
	a.t.Helper()
	expect.NoError(a.t, a.control.Start(a.t.Context(), v.name))
}

func (a *arena) catchUp(v *victim) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), poll.Deadline)
	defer cancel()
	expect.NoError(a.t, a.control.Wait(ctx, v.name))
}

func (a *arena) logPath(v *victim) string {
	return filepath.Join(a.home, "flows", a.statusOf(v).ID, "flow.log")
}

func (a *arena) showLogsOnFailure() {
	for _, v := range a.flows {
		if a.t.Failed() {
			a.t.Logf("%s: %+v\n%s", v.name, a.status(v.name), a.eval("logs "+v.name+" -n 15"))
		}
	}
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
