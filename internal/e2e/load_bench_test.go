package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const benchmarkOrders = 1_000_000

// tool finds a server's client on PATH, or where `make servers` installs it.
func tool(b *testing.B, folder, name string) string {
	cache, _ := os.UserCacheDir()
	for _, candidate := range []string{name, filepath.Join(cache, "tap", folder, "bin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	b.Skipf("%s is not installed; run make servers", name)
	return ""
}

// BenchmarkFullLoad copies the shop's orders from MySQL to MongoDB, with an
// index on the key, by tap and by a pipe in turn. It reports their medians.
func BenchmarkFullLoad(b *testing.B) {
	client, importer := tool(b, "mysql", "mysql"), tool(b, "mongodb", "mongoimport")
	s, shop, views := pair(b, "mysql", "mongodb")
	createShop(shop, 10_000)
	const columns = `customer_id, order_status, order_purchase_timestamp, order_approved_at, order_delivered_carrier_date,
		order_delivered_customer_date, order_estimated_delivery_date, order_channel, order_note`
	for rows := 10_000; rows < benchmarkOrders; rows *= 2 {
		shop.exec(fmt.Sprintf("INSERT INTO ecom_orders SELECT order_id + %d, %s FROM ecom_orders WHERE order_id <= %d", rows, columns, benchmarkOrders-rows))
	}
	s.eval(`Flow("load").read_from("Shop.ecom_orders").write_to("Views.orders").save()`)

	timed := func(load func()) float64 {
		started := time.Now()
		load()
		rate := benchmarkOrders / time.Since(started).Seconds()
		count, err := views.mongo.Collection("orders").CountDocuments(b.Context(), bson.D{})
		if must(b, err); count != benchmarkOrders {
			b.Fatalf("%d documents arrived", count)
		}
		return rate
	}
	var tapRates, pipeRates []float64
	for b.Loop() {
		tapRates = append(tapRates, timed(func() { s.eval("start load\nwait load") }))
		s.eval("stop load\nreset load")
		views.command(`{"drop": "orders"}`)
		pipeRates = append(pipeRates, timed(func() {
			export := exec.Command(client, "--batch", "--quick", "--host", shop.options["host"], "--port", shop.options["port"],
				"--user", shop.options["username"], "--execute", "SELECT * FROM ecom_orders", shop.options["database"])
			export.Env = append(os.Environ(), "MYSQL_PWD="+shop.options["password"])
			load := exec.Command(importer, slices.Concat([]string{"--uri", views.options["uri"]},
				strings.Fields("--collection orders --type tsv --headerline --numInsertionWorkers 2 --writeConcern majority --quiet"))...)
			var err error
			load.Stdin, err = export.StdoutPipe()
			must(b, err)
			must(b, export.Start())
			must(b, load.Run())
			must(b, export.Wait())
			views.command(`{"createIndexes": "orders", "indexes": [{"key": {"order_id": 1}, "name": "order_id"}]}`)
		}))
		views.command(`{"drop": "orders"}`)
	}
	median := func(rates []float64) float64 { return slices.Sorted(slices.Values(rates))[len(rates)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(tapRates), "tap-rows/s")
	b.ReportMetric(median(pipeRates), "pipe-rows/s")
	b.ReportMetric(median(tapRates)/median(pipeRates), "ratio")
}
