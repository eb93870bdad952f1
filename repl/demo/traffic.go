package demo

import (
	"context"
	"database/sql"
	"fmt"
)

// recentOrders is how far back most changes to orders reach.
const recentOrders = 40

// Traffic changes a shop that [Create] made. It keeps nothing but its random
// numbers, so a new one can carry on from another, but only one may run at a time.
type Traffic struct {
	db *sql.DB
	generator
	orders int64
}

// NewTraffic makes traffic that is the same for one seed and shop. Its SQL suits every dialect.
func NewTraffic(db *sql.DB, _ Dialect, seed int64) *Traffic {
	return &Traffic{db: db, generator: generator{Rand: newRand(uint64(seed))}}
}

// Step commits one random transaction. Over time, steps insert, update and
// delete in all six tables, move children between parents, and leave some
// references with nothing to match.
func (t *Traffic) Step(ctx context.Context) error {
	// Reading comes before the transaction, because SQLite does not wait for a
	// write lock on behalf of one that has already read.
	var lastOfItems, lastOfPayments int64
	err := t.db.QueryRowContext(ctx, `SELECT
		(SELECT COALESCE(MAX(order_id), 0) FROM ecom_orders), (SELECT COALESCE(MAX(customer_id), 0) FROM ecom_customers),
		(SELECT COALESCE(MAX(product_id), 0) FROM ecom_products), (SELECT COALESCE(MAX(seller_id), 0) FROM ecom_sellers),
		(SELECT COALESCE(MAX(order_id), 0) FROM ecom_order_items), (SELECT COALESCE(MAX(order_id), 0) FROM ecom_order_payments)`,
	).Scan(&t.orders, &t.customers, &t.products, &t.sellers, &lastOfItems, &lastOfPayments)
	if err == nil {
		t.orders = max(t.orders, lastOfItems, lastOfPayments) // an [Edit] may have left children with no order
		err = commit(ctx, t.db, t.event())
	}
	if err != nil {
		return fmt.Errorf("shop traffic: %w", err)
	}
	return nil
}

func (t *Traffic) event() []statement {
	switch chance := t.IntN(100); {
	case chance < 25:
		return t.placeOrder()
	case chance < 50:
		return t.advanceOrder(t.someOrder())
	case chance < 75:
		return t.amendOrder(t.someOrder())
	}
	return []statement{t.changeCatalog()}
}

func (t *Traffic) someOrder() int64 {
	if t.IntN(4) == 0 {
		return t.idUpTo(t.orders)
	}
	return t.orders + 1 - t.idUpTo(min(t.orders, recentOrders))
}

func (t *Traffic) placeOrder() []statement {
	order, items, payments := t.order(t.orders+1, t.oneOf("created", "approved", "approved"))
	statements := []statement{orderTable().insert(order), itemTable().insert(items...)}
	if payments != nil {
		statements = append(statements, paymentTable().insert(payments...))
	}
	return statements
}

func (t *Traffic) advanceOrder(id int64) []statement {
	orders := orderTable()
	switch t.IntN(7) {
	case 0:
		return []statement{orders.update(id, "order_status = 'canceled'")}
	case 1:
		return []statement{orders.update(id, "order_status = 'approved', order_approved_at = ?", timeAfter(id, 2))}
	case 2, 3:
		return []statement{orders.update(id, "order_status = 'shipped', order_delivered_carrier_date = ?", timeAfter(id, 30))}
	case 4:
		return []statement{itemTable().remove(id), paymentTable().remove(id), orders.remove(id)}
	}
	return []statement{orders.update(id, "order_status = 'delivered', order_delivered_customer_date = ?", timeAfter(id, 96))}
}

// amendOrder adds children only to an order that exists, since the id of a
// deleted order can be given out again.
func (t *Traffic) amendOrder(id int64) []statement {
	const nextItem = "(SELECT number FROM (SELECT COALESCE(MAX(order_item_id), 0) + 1 AS number FROM ecom_order_items WHERE order_id = ? LIMIT 1) AS upcoming)"
	const nextPayment = "(SELECT COALESCE(MAX(payment_sequential), 0) + 1 FROM ecom_order_payments WHERE order_id = ?)"
	number := t.idUpTo(2)
	var change statement
	switch t.IntN(9) {
	case 0:
		item, _ := t.item(id, 0)
		change = sqlWith("INSERT INTO ecom_order_items SELECT order_id, "+nextItem+", ?, ?, ?, ? FROM ecom_orders WHERE order_id = ?", id, item[2], item[3], item[4], item[5], id)
	case 1:
		change = sqlWith("UPDATE ecom_order_items SET price = ? WHERE order_id = ? AND order_item_id = ?", money(t.price()), id, number)
	case 2:
		change = sqlWith("UPDATE ecom_order_items SET product_id = ?, seller_id = ? WHERE order_id = ? AND order_item_id = ?", t.idUpTo(t.products), t.idUpTo(t.sellers), id, number)
	case 3:
		change = sqlWith("DELETE FROM ecom_order_items WHERE order_id = ? AND order_item_id = ?", id, number)
	case 4:
		change = sqlWith("UPDATE ecom_order_items SET order_id = ?, order_item_id = "+nextItem+" WHERE order_id = ? AND order_item_id = ?", t.orders, t.orders, id, number)
	case 5:
		payment := t.payment(id, 0, t.price())
		change = sqlWith("INSERT INTO ecom_order_payments SELECT order_id, "+nextPayment+", ?, ?, ? FROM ecom_orders WHERE order_id = ?", id, payment[2], payment[3], payment[4], id)
	case 6:
		change = paymentTable().update(id, "payment_type = 'credit_card', payment_installments = ?", t.idUpTo(12))
	case 7:
		change = sqlWith("DELETE FROM ecom_order_payments WHERE order_id = ? AND payment_sequential = ?", id, number)
	default:
		change = orderTable().update(id, "customer_id = ?", t.idUpTo(t.customers))
	}
	return []statement{change}
}

func (t *Traffic) changeCatalog() statement {
	switch t.IntN(13) {
	case 0, 1:
		return customerTable().insert(t.customer(t.customers + 1))
	case 2:
		return customerTable().update(t.idUpTo(t.customers), "customer_tier = ?", t.tier())
	case 3:
		return customerTable().update(t.idUpTo(t.customers), "customer_zip_code_prefix = ?, customer_city = ?, customer_state = ?", t.address()...)
	case 4:
		return customerTable().remove(t.idUpTo(t.customers))
	case 5:
		return productTable().insert(t.product(t.products + 1))
	case 6, 7:
		return productTable().update(t.idUpTo(t.products), "product_weight_g = ?", t.weight())
	case 8:
		return productTable().remove(t.idUpTo(t.products))
	case 9:
		return sellerTable().insert(t.seller(t.sellers + 1))
	case 10:
		return sellerTable().remove(t.idUpTo(t.sellers))
	}
	return sellerTable().update(t.idUpTo(t.sellers), "seller_zip_code_prefix = ?, seller_city = ?, seller_state = ?", t.address()...)
}
