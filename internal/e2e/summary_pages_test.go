package e2e

import "testing"

func summaryTablesHowTo(t *testing.T, w world, page string) {
	w.follow(t, page)
	expectRows(t, w.shop.table("daily_sales"),
		w.shop.query("SELECT DATE(placed_at) AS day, COUNT(*) AS orders, SUM(total) AS revenue FROM orders WHERE status = 'paid' GROUP BY day"))
	w.shop.expect("best_customers", `[{"id": 2, "name": "Ben", "spent": 40.10}, {"id": 3, "name": "Cy", "spent": 25.05}]`)
}

func bestSellersExample(t *testing.T, w world) {
	const best = `SELECT product_id, product_name, product_category_name, revenue, orders FROM (
		SELECT *, ROW_NUMBER() OVER (PARTITION BY product_category_name ORDER BY revenue DESC, product_id) AS place
		FROM ecom_products JOIN (
			SELECT product_id, SUM(price) AS revenue, COUNT(DISTINCT order_id) AS orders FROM ecom_order_items GROUP BY product_id
		) sold USING (product_id)) ranked WHERE place <= 3`
	traffic := createShop(w.shop, 200)
	w.run(example("best_sellers.star"))
	expectRows(t, w.reports.table("best_sellers"), w.shop.query(best))
	runTraffic(t, traffic, 100)
	w.eval("wait best_sellers")
	expectRows(t, w.reports.table("best_sellers"), w.shop.query(best))
}
