// Package demo generates a small online shop, and traffic on it, from seeds.
// The same arguments always give the same rows.
package demo

import (
	"fmt"
	"strings"
)

// Dialect is the kind of database that holds the shop.
type Dialect int

// The dialects.
const (
	SQLite Dialect = iota
	MySQL
)

// The names that a demo uses.
const (
	// Shop and Views are its data sources.
	Shop  = "Shop"
	Views = "Views"
	// View and Summary are the flows that run from the start, and LearnersView the one that
	// the tutorial builds. Each writes the table of its own name.
	View         = "order_view"
	Summary      = "category_sales"
	LearnersView = "my_orders"
)

// Mark is the comment on each MySQL table that [Create] makes.
const Mark = "made by tap demo"

// table is one of the shop's tables. Its first column is the id that it is numbered by.
type table struct {
	name    string
	columns []string
	key     string
}

func orderTable() table {
	return table{name: "ecom_orders", key: "order_id", columns: []string{
		"order_id BIGINT NOT NULL",
		"customer_id BIGINT NOT NULL",
		"order_status VARCHAR(16) NOT NULL",
		"order_purchase_timestamp DATETIME NOT NULL",
		"order_approved_at DATETIME",
		"order_delivered_carrier_date DATETIME",
		"order_delivered_customer_date DATETIME",
		"order_estimated_delivery_date DATETIME NOT NULL",
		"order_channel VARCHAR(16) NOT NULL",
		"order_note VARCHAR(200)",
	}}
}

func customerTable() table {
	return table{name: "ecom_customers", key: "customer_id", columns: []string{
		"customer_id BIGINT NOT NULL",
		"customer_zip_code_prefix VARCHAR(5) NOT NULL",
		"customer_city VARCHAR(40) NOT NULL",
		"customer_state VARCHAR(2) NOT NULL",
		"customer_tier VARCHAR(10) NOT NULL",
	}}
}

func itemTable() table {
	return table{name: "ecom_order_items", key: "order_id, order_item_id", columns: []string{
		"order_id BIGINT NOT NULL",
		"order_item_id INT NOT NULL",
		"product_id BIGINT NOT NULL",
		"seller_id BIGINT NOT NULL",
		"price DECIMAL(10,2) NOT NULL",
		"freight_value DECIMAL(10,2) NOT NULL",
	}}
}

func paymentTable() table {
	return table{name: "ecom_order_payments", key: "order_id, payment_sequential", columns: []string{
		"order_id BIGINT NOT NULL",
		"payment_sequential INT NOT NULL",
		"payment_type VARCHAR(16) NOT NULL",
		"payment_installments INT NOT NULL",
		"payment_value DECIMAL(10,2) NOT NULL",
	}}
}

func productTable() table {
	return table{name: "ecom_products", key: "product_id", columns: []string{
		"product_id BIGINT NOT NULL",
		"product_name VARCHAR(60) NOT NULL",
		"product_category_name VARCHAR(30) NOT NULL",
		"product_weight_g INT NOT NULL",
	}}
}

func sellerTable() table {
	return table{name: "ecom_sellers", key: "seller_id", columns: []string{
		"seller_id BIGINT NOT NULL",
		"seller_zip_code_prefix VARCHAR(5) NOT NULL",
		"seller_city VARCHAR(40) NOT NULL",
		"seller_state VARCHAR(2) NOT NULL",
	}}
}

func tables() []table {
	return []table{orderTable(), customerTable(), itemTable(), paymentTable(), productTable(), sellerTable()}
}

// Tables names the shop's tables.
func Tables() []string {
	var names []string
	for _, t := range tables() {
		names = append(names, t.name)
	}
	return names
}

func (t table) id() string {
	name, _, _ := strings.Cut(t.columns[0], " ")
	return name
}

// row holds the arguments of database/sql, in the order of a table's columns.
type row = []any

type statement struct {
	sql  string
	args []any
}

func sqlWith(text string, args ...any) statement { return statement{text, args} }

func (t table) create(dialect Dialect) statement {
	text := fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", t.name, strings.Join(t.columns, ", "), t.key)
	if dialect == MySQL {
		text += " CHARACTER SET utf8mb4 COMMENT '" + Mark + "'"
	}
	return sqlWith(text)
}

// insert needs at least one row.
func (t table) insert(rows ...row) statement {
	tuple := "(?" + strings.Repeat(",?", len(t.columns)-1) + ")"
	insert := sqlWith("INSERT INTO " + t.name + " VALUES " + tuple + strings.Repeat(","+tuple, len(rows)-1))
	for _, values := range rows {
		insert.args = append(insert.args, values...)
	}
	return insert
}

func (t table) remove(id int64) statement {
	return sqlWith("DELETE FROM "+t.name+" WHERE "+t.id()+" = ?", id)
}

// update sets columns, given as "a = ?, b = ?", in the rows with this id.
func (t table) update(id int64, assignments string, values ...any) statement {
	return sqlWith("UPDATE "+t.name+" SET "+assignments+" WHERE "+t.id()+" = ?", append(values, id)...)
}
