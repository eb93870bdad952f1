package tutorial

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/repl/demo"
	"tap/runtime/graph"
)

const counting = `s = Flow("statuses").read_from("` + ordersTable + `")
s.group_by("order_status").aggregate(orders="count(*)")
preview s`

func summingLesson() lesson {
	return lesson{
		title: "Sum it up",
		text: "group_by and aggregate make one row of many, and a running flow keeps such totals exact as their rows change. " +
			"Count the orders of each status in a new flow, and preview it.",
		lines: func(context.Context, *Course) string { return counting },
		hint:  hint("Each result has a name, and its SQL in quotes. Begin again:").typing(counting),
		judge: judgeCounts,
	}
}

func judgeCounts(ctx context.Context, c *Course, action Action) (verdict, error) {
	switch {
	case action.Name != "preview":
		return verdict{}, nil
	case !readsOrders(action.Flow):
		return hint("The flow is to read the orders:").typing(counting), nil
	case !slices.ContainsFunc(action.Flow.Steps, func(step graph.Step) bool { return step.Aggregate != nil }):
		return hint(`Nothing is counted yet. After the group_by, add aggregate(orders="count(*)").`), nil
	}
	rows, err := c.shell.Preview(ctx, action.Flow, sampledRows)
	if err != nil {
		return verdict{}, err
	}
	if !countsEachStatus(rows) {
		return hint("There is to be one row for each order_status, with its count. Begin again:").typing(counting), nil
	}
	return pass("With a write_to, that is a live summary table. The demo runs one: peek %s.%s follows the traffic.", demo.Views, demo.Summary), nil
}

func countsEachStatus(rows []connectors.Record) bool {
	statuses := map[string]bool{}
	for _, row := range rows {
		status := row.Get("order_status")
		if status.Kind() == connectors.KindText && slices.ContainsFunc(row.Values, func(v connectors.Value) bool { return v.Kind() == connectors.KindInt }) {
			statuses[status.Text()] = true
		}
	}
	return len(rows) > 0 && len(statuses) == len(rows)
}
