package flowdsl

import "strings"

// Habit says what to write in place of a word of pandas, Spark or SQL, and is empty for any other word.
func Habit(word string) string {
	switch strings.ToLower(strings.ReplaceAll(word, "_", "")) {
	case "join", "leftjoin", "leftouterjoin", "merge":
		return `a left join is lookup("DB.customers", on="customer_id"); required=True makes it an inner join`
	case "innerjoin":
		return `an inner join is lookup("DB.customers", on="customer_id", required=True)`
	case "groupby", "group", "agg", "summarize", "summarise":
		return `write group_by("status").aggregate(orders="count(*)", revenue="sum(total)")`
	case "count", "size", "valuecounts":
		return `write aggregate(rows="count(*)"), after a group_by("status") for a count of each`
	case "nunique", "countdistinct":
		return `write aggregate(buyers="count(distinct customer_id)")`
	case "sum", "avg", "mean", "min", "max":
		return `write aggregate(revenue="sum(total)"), after a group_by("status") for a total of each; there are avg, min and max too`
	case "having":
		return `put a filter after the aggregate: aggregate(revenue="sum(total)").filter("revenue > 100")`
	case "where":
		return `write filter("total > 100")`
	case "select":
		return `choose fields with include("order_id", "total")`
	case "orderby", "sort", "sortby", "sortvalues", "nlargest", "nsmallest":
		return `a target's rows have no order; top(10, order_by="total desc") keeps the first ones, and a lookup's order_by= sorts its array`
	case "limit", "head", "take":
		return `top(10, order_by="total desc") keeps the first rows, and preview(n=10) shows a few`
	case "distinct", "unique", "dropduplicates":
		return `group_by("status") gives the distinct values, and top(1, order_by="placed_at desc", per="status") one whole row for each`
	}
	return ""
}
