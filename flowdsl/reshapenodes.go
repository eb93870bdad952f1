package flowdsl

import (
	"fmt"
	"slices"
	"strings"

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
		{
			name: "lookup", summary: "Embeds the matching rows of another table, as a left join that stays live. " +
				"With no match an object is null and an array is empty. Lookups nest by path.",
			params: []param{
				required("from_table_name", `The table, as "DB.table", DB.table or a Source of one table; it may be in another data source`, "table", "source"),
				required("relation", "A list of [parent path, child field] that must be equal; two columns of one database are compared as it compares them"),
				optional("embed_path", starlark.String(""), "Where the match goes; empty flattens an object into its parent, where no two fields may share a name, and puts an array under its table's name", "path"),
				optional("embed_type", starlark.String("object"), "object for the first match, or array for all in the order of their key", "type"),
				optional("includes", starlark.None, "The child's fields to embed, as a list or separated by commas; by default all"),
				optional("filter", starlark.None, "A SQL condition on the child"),
			},
			example: "flow.lookup(\"Shop.items\", relation=[[\"order_id\", \"order_id\"]], path=\"items\", type=\"array\")\n" +
				`    .lookup("Shop.products", relation=[["items.sku", "sku"]], path="items.product", includes="title")`,
			run: lookup,
		},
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

func lookup(c *call) starlark.Value {
	spec := c.child("from_table_name")
	from, _ := c.values["from_table_name"].(*source)
	spec.Relation, spec.Path = c.pairs("relation", "parent path", "child field"), c.text("embed_path")
	spec.Array = c.choice("embed_type", "object", "array") == "array"
	spec.Includes = c.optionalWords("includes")
	if text, ok := c.values["includes"].(starlark.String); ok {
		spec.Includes = strings.Split(string(text), ",")
		for i, name := range spec.Includes {
			spec.Includes[i] = strings.TrimSpace(name)
		}
		if slices.Contains(spec.Includes, "") {
			c.fail("includes: a name between the commas is empty")
		}
	}
	if c.given("filter") {
		spec.Filter = c.condition("filter")
	}
	return c.add(fmt.Sprintf("new table %s added as child table", spec.Table), step{Step: graph.Step{Lookup: spec}, source: from})
}
