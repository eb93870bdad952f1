package e2e

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/repl/demo"
)

func createShop(d *database, orders int) *demo.Traffic {
	dialect := demo.SQLite
	if d.kind == "mysql" {
		dialect = demo.MySQL
	}
	expect.NoError(d.t, demo.Create(d.t.Context(), d.sql, dialect, orders))
	return demo.NewTraffic(d.sql, dialect, 1)
}

func runTraffic(t testing.TB, traffic *demo.Traffic, steps int) {
	for range steps {
		expect.NoError(t, traffic.Step(t.Context()))
	}
}

// orderView joins the shop as examples/order_view.star does, with nothing of tap's.
func orderView(shop *database) []row {
	by := func(query, column string) map[any][]any {
		groups := map[any][]any{}
		for _, r := range shop.query(query) {
			groups[r[column]] = append(groups[r[column]], r)
		}
		return groups
	}
	first := func(matches []any) any { return append(matches, nil)[0] }
	customers, products := by("SELECT * FROM ecom_customers", "customer_id"), by("SELECT * FROM ecom_products", "product_id")
	sellers := by("SELECT * FROM ecom_sellers", "seller_id")
	items := by("SELECT * FROM ecom_order_items ORDER BY order_item_id", "order_id")
	payments := by("SELECT * FROM ecom_order_payments ORDER BY payment_sequential", "order_id")

	orders := shop.query("SELECT * FROM ecom_orders WHERE order_status <> 'canceled'")
	for _, order := range orders {
		id := order["order_id"]
		for _, item := range items[id] {
			item := item.(row)
			item["product"], item["seller"] = first(products[item["product_id"]]), first(sellers[item["seller_id"]])
		}
		order["customer"], order["item_count"] = first(customers[order["customer_id"]]), strconv.Itoa(len(items[id]))
		order["items"], order["order_payments"] = append([]any{}, items[id]...), append([]any{}, payments[id]...)
	}
	return orders
}

func TestANestedViewEqualsItsJoinAfterStopsAndKills(t *testing.T) {
	for _, kinds := range [][2]string{{"mysql", "mongodb"}, {"sqlite", "sqlite"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			t.Parallel()
			s, shop, views := pair(t, kinds[0], kinds[1])
			traffic := createShop(shop, 1500)
			// Small chunks, so that the first interruptions fall into the load.
			s.eval(orderViewFlow(t, `Source("Shop.ecom_orders").initial_read_size(40)`))

			ctx, stopTraffic := context.WithCancel(t.Context())
			defer stopTraffic()
			var steps atomic.Int64
			var group errgroup.Group
			group.Go(func() (err error) {
				for ; err == nil && ctx.Err() == nil && steps.Load() < 20_000; steps.Add(1) {
					err = traffic.Step(t.Context())
				}
				return err
			})
			random := rand.New(rand.NewPCG(2, 0))
			var phases []string
			for round := range 10 {
				s.eval("start order_view")
				if round == 6 {
					s.eval("wait order_view")
				}
				goal := min(steps.Load()+int64(random.IntN(60)), 20_000)
				poll.Until(t, "more traffic", func() bool { return steps.Load() >= goal })
				phases = append(phases, s.status("order_view").Phase)
				if round%2 == 0 {
					s.kill("order_view")
				} else {
					s.eval("stop order_view")
				}
			}
			s.eval("start order_view")
			stopTraffic()
			expect.NoError(t, group.Wait())
			runTraffic(t, traffic, 200)
			s.eval("wait order_view")
			expectRows(t, views.table("order_view"), orderView(shop))
			t.Logf("%d transactions; interrupted in %q", steps.Load(), phases)
			if !slices.Contains(phases, "cdc") {
				t.Errorf("no interruption fell into CDC: %q", phases)
			}
		})
	}
}

// orderViewFlow is the example that saves order_view, with another source and without its start.
func orderViewFlow(t testing.TB, source string) string {
	text, err := os.ReadFile(example("order_view.star"))
	expect.NoError(t, err)
	flow, _, _ := strings.Cut(string(text), "start order_view")
	return strings.Replace(flow, `"Shop.ecom_orders"`, source, 1)
}
