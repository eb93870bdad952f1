package preview_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tap/runtime/preview"
)

func (r *rig) fallsShort(chain string, options preview.Options, rows int, warning string) {
	r.Helper()
	result := r.preview(chain, options)
	if got := result.Tables[0]; result.Complete || len(got.Rows) != rows || !strings.Contains(fmt.Sprint(result.Warnings), warning) {
		r.Errorf("%s\ngave %d rows, complete: %t, warnings: %q", chain, len(got.Rows), result.Complete, result.Warnings)
	}
}

func TestOnlyTheChildrenOfTheShownRowsAreRead(t *testing.T) {
	r := newRig(t)
	r.addOrders(5000)
	result := r.preview(`read_from("Shop.orders").lookup("Shop.customers", relation=[["customer_id", "id"]], path="customer")
		.lookup("Shop.items", relation=[["id", "order_id"]], type="array")
		.lookup("Shop.products", relation=[["items.sku", "sku"]], path="items.product")`, preview.Options{Rows: 2})
	const oneBatch, children = 500, 1 + 3 + 2
	if read := r.rowsRead.Load(); read != oneBatch+children || !strings.Contains(result.Tables[0].Rows[1].String(), `"title":"Ink"`) {
		t.Errorf("read %d rows, and gave %s", read, result.Tables[0].Rows)
	}
	r.rowsRead.Store(0)
	if result := r.preview(`read_from("Shop.orders")`, preview.Options{Key: "4999"}); r.rowsRead.Load() != 1 || len(result.Tables[0].Rows) != 1 {
		t.Errorf("read %d rows to find one by its key", r.rowsRead.Load())
	}
}

func TestEveryBoundThatIsReachedIsStated(t *testing.T) {
	r := newRig(t)
	r.addOrders(2000)
	r.writeRates()
	const rare = `read_from("Shop.orders").filter("id in (2, 1999)")`
	r.fallsShort(rare, preview.Options{Scan: 600}, 1, "only the first 600 rows of Shop.orders were searched")
	if read := r.rowsRead.Load(); read > 1000 {
		t.Errorf("read %d rows", read)
	}
	if result := r.preview(rare, preview.Options{}); !result.Complete || !result.Tables[0].All || len(result.Tables[0].Rows) != 2 {
		t.Errorf("within the bound: %+v", result)
	}
	if result := r.preview(`read_from("Shop.orders")`, preview.Options{Rows: 3, Scan: 3}); !result.Complete {
		t.Errorf("with all the rows that were asked for: %q", result.Warnings)
	}
	r.fallsShort(`read_from("Shop.products").lookup("Shop.items", relation=[["sku", "sku"]], type="array")`,
		preview.Options{Scan: 10}, 2, "only 10 rows of Shop.items were searched")
	r.fallsShort(`read_from("Shop.orders").lookup("Files.rates", relation=[["status", "status"]], type="array")`,
		preview.Options{Rows: 1, Scan: 2}, 1, "only 2 rows of Files.rates were searched")
	r.fallsShort(`read_from("Shop.orders").js("sleep(50000); return record")`, preview.Options{Timeout: time.Millisecond}, 0, "stopped after 1ms")
}
