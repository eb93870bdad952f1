package flowdsl

import (
	"fmt"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
)

func endpointMethods() []declaration {
	return []declaration{
		{
			name: "read_from", summary: "Starts the flow, or another branch of it, from a table or a Source.",
			params: []param{
				required("source", `A table, as "DB.table" or DB.table, or a Source`),
				optional("filter", starlark.None, "A condition, as for the filter method; it is never passed to the server"),
				optional("query", starlark.None, "SQL whose result stands in for the table; it needs full_sync() or a replication_key"),
			},
			example: `Flow("paid").read_from(Shop.orders, filter="status = 'paid'").write_to(Views.paid).save()`,
			run:     readFrom,
		},
		{
			name: "write_to", summary: "Writes the rows to a target. A second call adds another target.",
			params: []param{
				required("target", "A table; a data source, where tables keep their names; or a Sink", "sink"),
				optional("pk", starlark.None, "The fields of the target's key; by default the source's key, followed through renames"),
				optional("on_delete", starlark.String("delete"), "What becomes of a row that is gone: delete, ignore, or mark, which sets _deleted_at"),
				optional("shared", starlark.False, "Others write this table too, so remove only the rows that this flow wrote, and let others remove any"),
			},
			example: `flow.write_to("Views.order_history", pk=["order_id"], on_delete="mark")`,
			run:     writeTo,
		},
	}
}

func readFrom(c *call) starlark.Value {
	from, ok := c.values["source"].(*source)
	if !ok {
		dataSource, table := c.place("source", true)
		if table == "" {
			c.check(connectors.WithRemedy(fmt.Errorf("%q names no table", dataSource), `write "DB.table", or Source("DB", table_re=".*") for every table`))
		}
		from = &source{read: graph.Read{DataSource: dataSource, Tables: []string{table}}}
	}
	steps := []step{{Step: graph.Step{Read: &graph.Read{Query: c.optionalWord("query")}}, source: from}}
	if c.given("filter") {
		steps = append(steps, step{Step: graph.Step{Filter: &graph.Filter{Condition: c.condition("filter")}}})
	}
	return c.add("source added", steps...)
}

func writeTo(c *call) starlark.Value {
	to, ok := c.values["target"].(*sink)
	if !ok {
		dataSource, table := c.place("target", true)
		to = &sink{write: graph.Write{DataSource: dataSource, Tables: listOf(table)}}
	}
	write := &graph.Write{Key: c.optionalWords("pk"), Shared: c.flag("shared")}
	if choice := c.choice("on_delete", "delete", string(graph.OnDeleteIgnore), string(graph.OnDeleteMark)); choice != "delete" {
		write.OnDelete = graph.OnDelete(choice)
	}
	return c.add("sink added", step{Step: graph.Step{Write: write}, sink: to})
}
