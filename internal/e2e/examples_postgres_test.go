package e2e

import "testing"

// addPostgres makes a database, and puts its name in the given variable.
func (w world) addPostgres(t *testing.T, variable string) *database {
	d := newDatabase(t, "postgres")
	w.env = append(w.env, "POSTGRES_HOST="+d.options["host"], "POSTGRES_PORT="+d.options["port"], "POSTGRES_USER="+d.options["username"],
		"POSTGRES_PASSWORD="+d.options["password"], variable+"="+d.options["database"])
	return d
}

func threeDatabasesExample(t *testing.T, w world) {
	sales := w.addPostgres(t, "SALES_DATABASE")
	sales.exec(`CREATE TABLE orders (order_id bigint PRIMARY KEY, customer_id int, total numeric(10,2), tags text[]);
		INSERT INTO orders VALUES (1, 7, 19.90, '{gift}'), (2, 8, 5, '{}'), (3, 7, 1, NULL)`)
	w.shop.exec("CREATE TABLE customers (customer_id BIGINT UNSIGNED PRIMARY KEY, city VARCHAR(20)); INSERT INTO customers VALUES (7, 'Graz'), (8, 'Lyon')")
	w.views.command(`{"insert": "reviews", "documents": [{"_id": 1, "order_id": 1, "stars": 5, "text": "quick"}, {"_id": 2, "order_id": 1, "stars": 2, "text": "dented"}]}`)
	w.run(example("three_databases.star"))
	w.views.expect("order_page", `[
		{"order_id": 1, "customer_id": 7, "total": 19.9, "tags": ["gift"], "customer": {"customer_id": 7, "city": "Graz"},
			"reviews": [{"stars": 5, "text": "quick"}, {"stars": 2, "text": "dented"}]},
		{"order_id": 2, "customer_id": 8, "total": 5, "tags": [], "customer": {"customer_id": 8, "city": "Lyon"}, "reviews": []},
		{"order_id": 3, "customer_id": 7, "total": 1, "tags": null, "customer": {"customer_id": 7, "city": "Graz"}, "reviews": []}]`)

	sales.exec("UPDATE orders SET total = 21 WHERE order_id = 1; DELETE FROM orders WHERE order_id = 3")
	w.shop.exec("UPDATE customers SET city = 'Linz' WHERE customer_id = 7")
	w.eval("wait order_page")
	w.kill("order_page")
	sales.exec("INSERT INTO orders VALUES (4, 7, 8, NULL)")
	w.shop.exec("DELETE FROM customers WHERE customer_id = 8")
	w.views.command(`{"update": "reviews", "updates": [{"q": {"_id": 2}, "u": {"$set": {"order_id": 2}}}]}`)
	w.eval("start order_page\nwait order_page")
	w.views.expect("order_page", `[
		{"order_id": 1, "customer_id": 7, "total": 21, "tags": ["gift"], "customer": {"customer_id": 7, "city": "Linz"}, "reviews": [{"stars": 5, "text": "quick"}]},
		{"order_id": 2, "customer_id": 8, "total": 5, "tags": [], "customer": null, "reviews": [{"stars": 2, "text": "dented"}]},
		{"order_id": 4, "customer_id": 7, "total": 8, "tags": null, "customer": {"customer_id": 7, "city": "Linz"}, "reviews": []}]`)
	w.verify("order_page")
}
