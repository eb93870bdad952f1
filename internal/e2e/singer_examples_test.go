package e2e

import (
	"strings"
	"testing"
)

func orderTotalsExample(t *testing.T, w world) {
	const since = "SELECT * FROM order_totals WHERE changed_at >= '2026-01-01'"
	w.shop.exec(`CREATE TABLE order_lines (id INT PRIMARY KEY, order_id INT, price DECIMAL(8,2), changed_at DATETIME);
		INSERT INTO order_lines VALUES (1, 1, 5, '2025-12-31'), (2, 2, 7.25, '2026-01-02 10:00'), (3, 2, 1, '2026-01-02 11:00');
		CREATE VIEW order_totals AS SELECT order_id, SUM(price) AS total, MAX(changed_at) AS changed_at FROM order_lines GROUP BY order_id`)
	if output := w.run(example("order_totals.star")); !strings.Contains(output, `"replication_key_value": "2026-01-02T11:00:00`) {
		t.Errorf("the script printed %s", output)
	}
	w.views.expect("order_totals", `[{"order_id": 2, "total": 8.25, "changed_at": "2026-01-02 11:00:00"}]`)
	w.shop.exec("INSERT INTO order_lines VALUES (4, 3, 2, '2026-01-02 10:57'), (5, 1, 4, '2026-01-03')")
	w.eval("wait totals")
	expectRows(t, w.views.table("order_totals"), w.shop.query(since))
}

func chosenFieldsExample(t *testing.T, w world) {
	createShop(w.shop, 50)
	w.run(example("chosen_fields.star"))
	w.shop.exec(`UPDATE ecom_customers SET customer_tier = 'new' WHERE customer_id = 1; DELETE FROM ecom_sellers WHERE seller_id = 1;
		INSERT INTO ecom_order_items VALUES (9000, 1, 1, 2, 3.5, 0)`)
	w.eval("wait chosen")
	expectRows(t, w.reports.table("chosen_ecom_customers"), w.shop.query("SELECT customer_id, customer_state, customer_tier FROM ecom_customers"))
	for _, table := range []string{"ecom_order_items", "ecom_sellers"} {
		expectRows(t, w.reports.table("chosen_"+table), w.shop.table(table))
	}
	if tables := w.reports.query("SHOW TABLES LIKE 'chosen%'"); len(tables) != 3 {
		t.Errorf("the target has the tables %v", tables)
	}
}
