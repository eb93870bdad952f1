package demo_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/repl/demo"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func openSQLite(t *testing.T) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=synchronous(off)")
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, db.Close()) })
	return db
}

func trade(t *testing.T, db *sql.DB, dialect demo.Dialect, steps int) {
	t.Helper()
	traffic := demo.NewTraffic(db, dialect, 7)
	for range steps {
		expect.NoError(t, traffic.Step(t.Context()))
	}
}

func number(t *testing.T, db *sql.DB, query string) (n int64) {
	t.Helper()
	expect.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

func TestOrdersArePaidInFullAndEveryReferenceMatches(t *testing.T) {
	db := openSQLite(t)
	expect.NoError(t, demo.Create(t.Context(), db, demo.SQLite, 300))
	for query, want := range map[string]int64{
		"SELECT COUNT(*) FROM ecom_orders JOIN ecom_customers USING (customer_id)":                             300,
		"SELECT COUNT(DISTINCT order_status) FROM ecom_orders":                                                 5,
		"SELECT COUNT(*) FROM ecom_order_items WHERE product_id NOT IN (SELECT product_id FROM ecom_products)": 0,
		"SELECT COUNT(*) FROM ecom_order_items WHERE seller_id NOT IN (SELECT seller_id FROM ecom_sellers)":    0,
		`SELECT COUNT(*) FROM ecom_orders o WHERE order_status <> 'created' AND
			(SELECT ROUND(SUM(price + freight_value), 2) FROM ecom_order_items WHERE order_id = o.order_id) IS NOT
			(SELECT ROUND(SUM(payment_value), 2) FROM ecom_order_payments WHERE order_id = o.order_id)`: 0,
	} {
		if got := number(t, db, query); got != want {
			t.Errorf("%s = %d, want %d", query, got, want)
		}
	}
}

func TestTrafficInsertsUpdatesAndDeletesInEveryTable(t *testing.T) {
	db := openSQLite(t)
	expect.NoError(t, demo.Create(t.Context(), db, demo.SQLite, 20))
	script := "CREATE TABLE seen (what TEXT PRIMARY KEY);"
	for _, table := range demo.Tables() {
		for _, op := range []string{"INSERT", "UPDATE", "DELETE"} {
			script += fmt.Sprintf("CREATE TRIGGER %s_%s AFTER %[1]s ON %[2]s BEGIN INSERT OR IGNORE INTO seen VALUES ('%[1]s %[2]s'); END;", op, table)
		}
	}
	_, err := db.ExecContext(t.Context(), script)
	expect.NoError(t, err)
	trade(t, db, demo.SQLite, 400)
	if got := number(t, db, "SELECT COUNT(*) FROM seen"); got != 18 {
		t.Errorf("saw %d of the 18 pairs of table and operation", got)
	}
}

func TestOneSeedGivesTheSameShopInBothDialects(t *testing.T) {
	shops := map[demo.Dialect]*sql.DB{demo.MySQL: testserver.MySQL(t).DB, demo.SQLite: openSQLite(t)}
	for dialect, db := range shops {
		expect.NoError(t, demo.Create(t.Context(), db, dialect, 50))
		trade(t, db, dialect, 300)
	}
	for _, query := range []string{
		"SELECT SUM(order_id * customer_id * LENGTH(order_status)) FROM ecom_orders",
		"SELECT SUM(order_id * order_item_id * product_id + seller_id) FROM ecom_order_items",
		"SELECT SUM(order_id * payment_sequential * payment_installments) FROM ecom_order_payments",
		"SELECT SUM(product_id * product_weight_g) FROM ecom_products",
	} {
		if a, b := number(t, shops[demo.MySQL], query), number(t, shops[demo.SQLite], query); a != b {
			t.Errorf("%s is %d in MySQL and %d in SQLite", query, a, b)
		}
	}
}
