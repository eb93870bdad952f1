package flowdsl

import (
	"go.starlark.net/starlark"

	"tap/runtime/graph"
)

// reshapeMethods are the nodes that join, split, merge or redirect rows.
func reshapeMethods() []declaration {
	path := required("path", "The array's name or dotted path")
	indexName := optional("index_name", starlark.String("_index"), "The field for the element's position, counted from 0; empty adds none")
	keepNull := optional("keep_null", starlark.True, "Give one row, with a null element and index, for an empty, null or missing array. "+
		"That needs a pk= with no field from the element or the index; under any other key there is no row")
	return []declaration{
		lookupMethod(),
		{
			name: "flat_unwind", summary: "Makes a row from each element of an array. Without pk=, the key is the parent's key and the index.",
			params: []param{
				path, indexName,
				optional("array_elem", starlark.String("BASIC"), "BASIC puts the element in the array's place; OBJECT spreads its fields as path + joiner + name"),
				optional("joiner", starlark.String("_"), "What joins those names"),
				keepNull,
			},
			example: `flow.flat_unwind("notes", array_elem="OBJECT")`,
			run: addNode("unwind added", func(c *call) graph.Step {
				spec := c.unwind()
				spec.Flat, spec.Objects, spec.Joiner = true, c.choice("array_elem", "BASIC", "OBJECT") == "OBJECT", c.text("joiner")
				return graph.Step{Unwind: spec}
			}),
		},
		{
			name: "embedded_unwind", summary: "Makes a row from each element of an array, with the element in the array's place.",
			params:  []param{path, indexName, keepNull},
			example: `flow.embedded_unwind("notes", index_name="position", keep_null=False)`,
			run:     addNode("unwind added", func(c *call) graph.Step { return graph.Step{Unwind: c.unwind()} }),
		},
		{
			name: "union", summary: "Ends a branch, and merges it with those before. The write_to after it needs pk=.",
			example: "Flow(\"all_orders\")\n" +
				"    .read_from(\"Shop.orders\").add_field(\"origin\", \"String\", \"'live'\").union()\n" +
				"    .read_from(\"Shop.old_orders\").add_field(\"origin\", \"String\", \"'old'\").union()\n" +
				"    .write_to(\"Views.all_orders\", pk=[\"origin\", \"order_id\"]).save()",
			run: addNode("union added", func(*call) graph.Step { return graph.Step{Union: &graph.Union{}} }),
		},
		{
			name: "renameTable", aliases: []string{"rename_table"},
			summary: "Changes the table name of each write_to after it.",
			params: []param{
				optional("prefix", starlark.String(""), "Goes before the name"),
				optional("suffix", starlark.String(""), "Goes after the name"),
			},
			example: `flow.renameTable(prefix="shop_")`,
			run: addNode("table renamed", func(c *call) graph.Step {
				spec := graph.RenameTable{Prefix: c.text("prefix"), Suffix: c.text("suffix")}
				if spec == (graph.RenameTable{}) {
					c.fail("give a prefix or a suffix")
				}
				return graph.Step{RenameTable: &spec}
			}),
		},
	}
}

func (c *call) unwind() *graph.Unwind {
	return &graph.Unwind{Path: c.word("path"), IndexName: c.text("index_name"), KeepNull: c.flag("keep_null")}
}
