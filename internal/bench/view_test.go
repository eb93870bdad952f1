package bench

import (
	"fmt"
	"iter"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const joinOrders = `read_from("From.ecom_orders")
	.lookup("From.ecom_customers", path="customer", relation=[["customer_id", "customer_id"]])
	.lookup("From.ecom_order_payments", path="payments", type="array", relation=[["order_id", "order_id"]])
	.lookup("From.ecom_order_items", path="items", type="array", relation=[["order_id", "order_id"]])
	.lookup("From.ecom_products", path="items.product", relation=[["items.product_id", "product_id"]])
	.lookup("From.ecom_sellers", path="items.seller", relation=[["items.seller_id", "seller_id"]])
	.write_to("To.orders")`

func buildView(l *lab) {
	source, target := l.shop(), l.collection("orders")
	tap := target.loadedBy("`tap`", l.saveFlow("view", source.endpoint, l.views(), joinOrders), l.viewDigest(source))
	query := []string{"--raw", "--skip-column-names", "--database", source.database, "--execute", l.viewQuery()}
	piped := target.pipedFrom("`JSON_ARRAYAGG` into `mongoimport`", query, []string{"--type=json"}, digestOf(l.orderView(source), untyped))
	race(nil, []*contender{tap}, piped)
	l.report.compare("Build the six-table view of "+grouped(source.orders)+" orders", source.orders, tap, piped, 2.5)
}

// viewQuery streams the view as JSON. Each of its subqueries reads by primary key.
func (l *lab) viewQuery() string {
	fields := func(table string) (pairs string) {
		l.must(l.mysql().DB.QueryRow(`SELECT GROUP_CONCAT(QUOTE(column_name), ',', table_name, '.', column_name)
			FROM information_schema.columns WHERE table_schema = ? AND table_name = ?`, l.shop().database, table).Scan(&pairs))
		return pairs
	}
	object := func(table, key, parent string) string {
		return fmt.Sprintf("(SELECT JSON_OBJECT(%s) FROM %s WHERE %[2]s.%[3]s = %[4]s.%[3]s)", fields(table), table, key, parent)
	}
	array := func(table, more string) string {
		return fmt.Sprintf("COALESCE((SELECT JSON_ARRAYAGG(JSON_OBJECT(%s%s)) FROM %s WHERE %[3]s.order_id = ecom_orders.order_id), JSON_ARRAY())", fields(table), more, table)
	}
	return fmt.Sprintf("SELECT JSON_OBJECT(%s, 'customer', %s, 'payments', %s, 'items', %s) FROM ecom_orders",
		fields(ordersTable), object(customersTable, "customer_id", ordersTable), array("ecom_order_payments", ""),
		array(itemsTable, ", 'product', "+object("ecom_products", "product_id", itemsTable)+", 'seller', "+object("ecom_sellers", "seller_id", itemsTable)))
}

func (l *lab) viewDigest(s shop) digest { return digestOf(l.orderView(s), exact) }

// orderView joins the shop with nothing of tap's, some orders at a time. It
// counts on each reference having a match, as it has before any traffic.
func (l *lab) orderView(s shop) iter.Seq[bson.Raw] {
	const ordersAtOnce = 20_000
	byID := func(table, rest string) map[int64][]bson.D {
		groups := map[int64][]bson.D{}
		for row := range l.rows(l.mysql().DB, "SELECT * FROM "+s.table(table)+rest) {
			groups[idOf(row)] = append(groups[idOf(row)], row)
		}
		return groups
	}
	embed := func(name string, table map[int64][]bson.D, reference bson.E) bson.E {
		return bson.E{Key: name, Value: table[reference.Value.(int64)][0]}
	}
	return l.documents(func(yield func(bson.D) bool) {
		customers, products, sellers := byID(customersTable, ""), byID("ecom_products", ""), byID("ecom_sellers", "")
		for after := 0; after < s.orders; after += ordersAtOnce {
			some := fmt.Sprintf(" WHERE order_id > %d AND order_id <= %d ORDER BY 1, 2", after, after+ordersAtOnce)
			payments, items := byID("ecom_order_payments", some), byID(itemsTable, some)
			for id, order := range byID(ordersTable, some) {
				for i, item := range items[id] {
					items[id][i] = append(item, embed("product", products, item[2]), embed("seller", sellers, item[3]))
				}
				paid := append([]bson.D{}, payments[id]...) // nil would be null
				if !yield(append(order[0], embed("customer", customers, order[0][1]), bson.E{Key: "payments", Value: paid}, bson.E{Key: "items", Value: items[id]})) {
					return
				}
			}
		}
	})
}
