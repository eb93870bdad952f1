package stage

import (
	"fmt"

	"tap/repl/demo"
	"tap/runtime/graph"
)

// exerciseName is the flow that the greeting suggests, and the table that it writes.
const exerciseName = "delivered_orders"

// orderView is one document per order, from all six tables.
func orderView() graph.Flow {
	lookup := func(table, path string, array bool, parentField, childField string) graph.Step {
		return graph.Step{Lookup: &graph.Lookup{
			DataSource: demo.Shop, Table: table, Path: path, Array: array, Relation: [][2]string{{parentField, childField}},
		}}
	}
	flow := graph.New(demo.View)
	flow.Steps = []graph.Step{
		{Read: &graph.Read{DataSource: demo.Shop, Tables: []string{"ecom_orders"}}},
		lookup("ecom_customers", "customer", false, "customer_id", "customer_id"),
		lookup("ecom_order_payments", "payments", true, "order_id", "order_id"),
		lookup("ecom_order_items", "items", true, "order_id", "order_id"),
		lookup("ecom_products", "items.product", false, "items.product_id", "product_id"),
		lookup("ecom_sellers", "items.seller", false, "items.seller_id", "seller_id"),
		{Write: &graph.Write{DataSource: demo.Views, Tables: []string{demo.View}}},
	}
	return flow
}

// categorySales is one row of totals for each category of products.
func categorySales() graph.Flow {
	flow := graph.New(demo.Summary)
	flow.Steps = []graph.Step{
		{Read: &graph.Read{DataSource: demo.Shop, Tables: []string{"ecom_order_items"}}},
		{Lookup: &graph.Lookup{DataSource: demo.Shop, Table: "ecom_products", Path: "product", Relation: [][2]string{{"product_id", "product_id"}}}},
		{GroupBy: &graph.Expressions{Fields: []graph.Expression{{Name: "category", SQL: "product.product_category_name"}}}},
		{Aggregate: &graph.Expressions{Fields: []graph.Expression{{Name: "orders", SQL: "count(distinct order_id)"}, {Name: "revenue", SQL: "sum(price)"}}}},
		{Write: &graph.Write{DataSource: demo.Views, Tables: []string{demo.Summary}}},
	}
	return flow
}

// Welcome says what is running, and suggests lines to type, each indented.
func (s *Stage) Welcome() string {
	return fmt.Sprintf(`The data source Shop (%[1]s) is taking orders. The flow %[3]s joins its
six tables into one row per order in Views (%[2]s), and keeps them up to date.
The flow %[6]s keeps the revenue of each category.

Look around:
  show flow %[3]s
  monitor %[3]s
  peek Shop.ecom_orders -n 2
  peek Views.%[3]s -n 1
  peek Views.%[6]s

Build a flow of your own:
  Flow("%[4]s").read_from("Shop.ecom_orders") \
    .filter("order_status = 'delivered'") \
    .write_to("Views.%[4]s").save()
  start %[4]s
  wait %[4]s
  count Views.%[4]s

Or take the guided course of nine short steps, by typing: tutorial
Leaving stops every flow, and removes the home %[5]s

`, s.shop.source.Driver, s.views.Driver, demo.View, exerciseName, s.controller.Home().Dir(), demo.Summary)
}
