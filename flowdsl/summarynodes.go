package flowdsl

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/sqlexpr"
)

// summaryMethods are the nodes that make each row from many.
func summaryMethods() []declaration {
	return []declaration{
		{
			name: "group_by", summary: "Gives one row for each group, whose fields become the key. Null is a group like any other. " +
				"An aggregate straight after it adds the totals; with none, it gives the distinct values.",
			params: []param{
				{name: "fields", variadic: true, fallback: starlark.None, help: "Names or dotted paths, whose last parts name the fields"},
				keywords("expressions", "Each is a name and a SQL expression; a dict takes any name"),
			},
			example: `flow.group_by("status", day="date(placed_at)").aggregate(revenue="sum(total)")`,
			run:     addNode("groups added", groupBy),
		},
		{
			name: "aggregate", summary: "Keeps totals up to date: one row for each group of the group_by before it, or else one row in all. " +
				"Integers and decimals stay exact.",
			params: []param{
				keywords("expressions", "Each is a name and SQL with count, sum, avg, min, max, group_concat or json_arrayagg; a dict takes any name"),
			},
			example: `flow.aggregate(orders="count(*)", buyers="count(distinct customer_id)", average="round(avg(total), 2)")`,
			run:     addNode("aggregate added", aggregate),
		},
		{
			name: "top", summary: "Keeps the first rows in an order, and lets the next one in when one of them goes. Ties go by key.",
			params: []param{
				required("n", "How many rows to keep"),
				required("order_by", `What would follow ORDER BY, as in "total desc, name"`),
				optional("per", starlark.None, "A field or a list of them; each of their values then keeps n rows"),
			},
			example: `flow.top(1, order_by="placed_at desc", per="customer_id")`,
			run: addNode("top added", func(c *call) graph.Step {
				return graph.Step{Top: &graph.Top{Rows: c.count("n", math.MaxInt32), OrderBy: c.order("order_by"), Per: c.optionalWords("per")}}
			}),
		},
	}
}

func groupBy(c *call) graph.Step {
	var fields []graph.Expression
	for _, path := range c.optionalWords("fields") {
		fields = append(fields, graph.Expression{Name: path[strings.LastIndexByte(path, '.')+1:], Path: path})
	}
	fields = append(fields, c.expressions("expressions")...)
	if len(fields) == 0 {
		c.check(connectors.WithRemedy(errors.New("no field is named"), "name the fields to group by, or call aggregate alone for one row in all"))
	}
	return graph.Step{GroupBy: &graph.Expressions{Fields: fields}}
}

func aggregate(c *call) graph.Step {
	fields := c.expressions("expressions")
	if len(fields) == 0 {
		c.check(connectors.WithRemedy(errors.New("there is nothing to compute"), `name each result, as in aggregate(orders="count(*)")`))
	}
	for _, field := range fields {
		// This is how pandas pairs a column with a function.
		if slices.Contains([]string{"count", "sum", "avg", "mean", "min", "max"}, field.SQL) {
			function := strings.Replace(field.SQL, "mean", "avg", 1)
			c.check(connectors.WithRemedy(fmt.Errorf("%s: %q is only the name of a function", field.Name, field.SQL),
				"write the whole call, as in %q", function+"("+field.Name+")"))
		}
	}
	return graph.Step{Aggregate: &graph.Expressions{Fields: fields}}
}

// expressions reads the names and the SQL that a keywords parameter has gathered.
func (c *call) expressions(name string) (fields []graph.Expression) {
	for key, sql := range c.values[name].(*starlark.Dict).Entries() {
		field := c.asWord("a name", key)
		fields = append(fields, graph.Expression{Name: field, SQL: c.asWord(field, sql)})
	}
	return fields
}

// order reads an ORDER BY list, and checks its syntax.
func (c *call) order(name string) string {
	order := c.word(name)
	_, findings := sqlexpr.OrderBy(order, node.Layout{Open: true})
	c.check(findings.Err())
	return order
}
