package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/internal/expect"
)

func example(name string) string { return filepath.Join("..", "..", "examples", name) }

// world is the data sources of examples/data_sources.star.
type world struct {
	*shell
	shop, reports, views *database
}

// newWorld makes the databases, and names them in the shell's environment.
func newWorld(t *testing.T) world {
	w := world{shop: newDatabase(t, "mysql"), reports: newDatabase(t, "mysql"), views: newDatabase(t, "mongodb"), shell: newShell(t)}
	mysql := w.shop.options
	w.env = append(w.env, "MYSQL_HOST="+mysql["host"], "MYSQL_PORT="+mysql["port"], "MYSQL_USER="+mysql["username"], "MYSQL_PASSWORD="+mysql["password"],
		"SHOP_DATABASE="+mysql["database"], "REPORTS_DATABASE="+w.reports.options["database"], "MONGODB_URI="+w.views.options["uri"])
	return w
}

var examples = map[string]func(*testing.T, world){
	"data_sources.star":      dataSourcesExample,
	"order_view.star":        orderViewExample,
	"payments_to_mysql.star": paymentsExample,
	"best_sellers.star":      bestSellersExample,
	"regional_stock.star":    regionalStockExample,
	"copy_database.star":     copyDatabaseExample,
	"order_totals.star":      orderTotalsExample,
	"chosen_fields.star":     chosenFieldsExample,
	"export_once.py":         exportOnceExample,
	"help_desk.star":         helpDeskExample,
	"price_sheet.star":       priceSheetExample,
	"three_databases.star":   threeDatabasesExample,
}

func TestEveryExample(t *testing.T) {
	files, err := filepath.Glob(example("*.*"))
	expect.NoError(t, err)
	for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, ".md") }) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			check := examples[filepath.Base(file)]
			if check == nil {
				t.Fatal("the example has no test")
			}
			w := newWorld(t)
			w.run(example("data_sources.star"))
			check(t, w)
			expectExportsToRebuild(t, w.shell)
		})
	}
}

func dataSourcesExample(t *testing.T, w world) {
	if listed := w.eval("show dbs"); strings.Count(listed, "ready") != 3 {
		t.Errorf("want three data sources that are ready, got\n%s", listed)
	}
}

func orderViewExample(t *testing.T, w world) {
	traffic := createShop(w.shop, 200)
	w.run(example("order_view.star"))
	expectRows(t, w.views.table("order_view"), orderView(w.shop))
	runTraffic(t, traffic, 100)
	w.run(example("order_view.star"))
	expectRows(t, w.views.table("order_view"), orderView(w.shop))
}

func paymentsExample(t *testing.T, w world) {
	const paid = "SELECT p.* FROM ecom_order_payments p JOIN ecom_orders USING (order_id) WHERE order_status <> 'canceled'"
	traffic := createShop(w.shop, 200)
	w.shop.exec("UPDATE ecom_orders SET order_status = 'created' WHERE order_id = 1; DELETE FROM ecom_order_payments WHERE order_id = 1")
	w.run(example("order_view.star"))
	w.run(example("payments_to_mysql.star"))
	expectRows(t, w.reports.table("payments"), w.shop.query(paid))
	runTraffic(t, traffic, 200)
	w.eval("wait order_view\nwait payments")
	expectRows(t, w.reports.table("payments"), w.shop.query(paid))
}

func regionalStockExample(t *testing.T, w world) {
	var selects []string
	for _, region := range []string{"north", "south", "west"} {
		w.shop.exec("CREATE TABLE stock_" + region + " (product_id INT PRIMARY KEY, qty INT); INSERT INTO stock_" + region + " VALUES (1, 10), (2, 20)")
		selects = append(selects, "SELECT *, '"+region+"' AS region FROM stock_"+region)
	}
	w.run(example("regional_stock.star"))
	w.shop.exec("DELETE FROM stock_north WHERE product_id = 1; UPDATE stock_south SET product_id = 3 WHERE product_id = 2; TRUNCATE stock_west; INSERT INTO stock_west VALUES (2, 5)")
	w.eval("wait stock")
	expectRows(t, w.reports.table("stock"), w.shop.query(strings.Join(selects, " UNION ALL ")))
}

func copyDatabaseExample(t *testing.T, w world) {
	const columns = `SELECT table_name AS t, column_name AS c, column_type AS type FROM information_schema.columns
		WHERE table_schema = DATABASE() AND table_name <> '_tap_leases'`
	same := func() {
		t.Helper()
		w.eval("wait copy")
		expectRows(t, w.reports.query(columns), w.shop.query(columns))
		for _, table := range w.shop.query("SELECT table_name AS t FROM information_schema.tables WHERE table_schema = DATABASE()") {
			expectRows(t, w.reports.table(table["t"].(string)), w.shop.table(table["t"].(string)))
		}
	}
	traffic := createShop(w.shop, 100)
	w.run(example("copy_database.star"))
	runTraffic(t, traffic, 50)
	same()
	w.shop.exec(`CREATE TABLE coupons (code VARCHAR(12) PRIMARY KEY, percent TINYINT UNSIGNED); INSERT INTO coupons VALUES ('TEN', 10);
		ALTER TABLE ecom_sellers ADD COLUMN rating DECIMAL(2,1) NOT NULL DEFAULT 4.5; UPDATE ecom_sellers SET rating = 1 WHERE seller_id = 1;
		ALTER TABLE ecom_products RENAME COLUMN product_name TO title, MODIFY product_weight_g DECIMAL(12,1);
		UPDATE ecom_products SET product_weight_g = 0.5 WHERE product_id = 1;
		ALTER TABLE ecom_customers DROP COLUMN customer_tier; TRUNCATE ecom_order_payments`)
	same()
}

func exportOnceExample(t *testing.T, w world) {
	createShop(w.shop, 200)
	if output := w.run(example("export_once.py")); !strings.Contains(output, "the flow ended as complete") {
		t.Errorf("the script printed %q", output)
	}
	want := w.shop.query("SELECT product_id, product_name, product_category_name, product_weight_g / 1000 AS weight_kg FROM ecom_products WHERE product_weight_g >= 1000")
	expectRows(t, w.views.table("heavy_products"), want)
	if len(want) == 0 {
		t.Error("the shop has no heavy product")
	}
}
