package flowdsl

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
	"tap/runtime/node/fields"
	"tap/runtime/node/js"
)

// fieldMethods are the nodes that add, remove or change single fields.
func fieldMethods() []declaration {
	types := strings.Join(convert.Names(), ", ")
	return []declaration{
		{
			name: "include", summary: "Keeps only some fields. Without pk=, the key is kept too.",
			params:  []param{variadic("fields", "Names or dotted paths, or a list of them")},
			example: `flow.include("status", "total")`,
			run:     addNode("fields included", func(c *call) graph.Step { return graph.Step{Include: &graph.Paths{Paths: c.words("fields")}} }),
		},
		{
			name: "exclude", summary: "Removes some fields.",
			params:  []param{variadic("fields", "Names or dotted paths, or a list of them")},
			example: `flow.exclude("customer_id")`,
			run:     addNode("fields excluded", func(c *call) graph.Step { return graph.Step{Exclude: &graph.Paths{Paths: c.words("fields")}} }),
		},
		{
			name: "exclude_type", summary: "Removes the fields of some types at any depth, except the key. " +
				"DATE is a date with no time of day, as in a SQL DATE column. DATE_TIME is a DATETIME, a TIMESTAMP or any MongoDB date.",
			params:  []param{variadic("types", "Any of "+strings.Join(fields.ExcludableTypes(), ", "))},
			example: `flow.exclude_type("DATE_TIME")`,
			run: addNode("field types excluded", func(c *call) graph.Step {
				spec := graph.ExcludeType{Types: c.words("types")}
				_, findings := fields.ExcludeType(spec, node.Layout{Open: true})
				c.check(findings.Err())
				return graph.Step{ExcludeType: &spec}
			}),
		},
		maskMethod(),
		{
			name: "rename_fields", summary: "Renames fields, all at once. The key follows. A nested field stays in its object, " +
				`unless its new name starts with "$.", as in {"customer.name": "$.buyer"}. That makes it the last field of the top level, and null where it is missing.`,
			params:  []param{required("names", "A dict from each name or dotted path to its new name")},
			example: `flow.rename_fields({"total": "amount", "placed_at": "created"})`,
			run: func(c *call) starlark.Value {
				return c.rename("fields renamed", c.pairs("names", "old name", "new name"))
			},
		},
		{
			name: "rename", summary: "Renames one field.",
			params:  []param{required("old", "Its name or dotted path", "old_key"), required("new", "Its new name, as for rename_fields", "new_key")},
			example: `flow.rename("total", "amount")`,
			run: func(c *call) starlark.Value {
				return c.rename("field renamed", [][2]string{{c.word("old"), c.word("new")}})
			},
		},
		{
			name: "add_fields", summary: "Sets fields from JavaScript expressions, in order.",
			params:  []param{required("fields", "A list of [name, type, expression], each as for add_field")},
			example: `flow.add_fields([["currency", "String", "'EUR'"], ["cents", "Long", "Math.round(record.total * 100)"]])`,
			run: addNode("fields added", func(c *call) graph.Step {
				spec := &graph.AddFields{}
				for _, row := range c.rows("fields", "name", "type", "expression") {
					spec.Fields = append(spec.Fields, c.addedField(row[0], row[1], row[2]))
				}
				return graph.Step{AddFields: spec}
			}),
		},
		{
			name: "add_field", summary: "Sets one field from a JavaScript expression.",
			params: []param{
				required("name", "Its name or dotted path", "field"), required("type", "One of "+types+". The value converts as in type_adjust"),
				required("expression", "An expression over record", "js"),
			},
			example: `flow.add_field("open", "Boolean", "record.status !== 'paid'")`,
			run: addNode("field added", func(c *call) graph.Step {
				field := c.addedField(c.word("name"), c.word("type"), c.word("expression"))
				return graph.Step{AddFields: &graph.AddFields{Fields: []graph.AddedField{field}}}
			}),
		},
		{
			name: "add_date_field", summary: "Sets a field to the time at which the row is processed.",
			params:  []param{required("name", "Its name or dotted path", "field")},
			example: `flow.add_date_field("synced_at")`,
			run:     addNode("date field added", func(c *call) graph.Step { return graph.Step{AddDate: &graph.AddDate{Path: c.word("name")}} }),
		},
		{
			name: "adjust_time", summary: "Shifts date-times by some hours.",
			params: []param{
				required("addHours", "Hours, which may be negative or have a fraction", "add_hours"),
				optional("t", starlark.None, "The fields to shift; by default every date-time", "fields"),
			},
			example: `flow.adjust_time(addHours=-5, t=["placed_at"])`,
			run: addNode("time adjusted", func(c *call) graph.Step {
				return graph.Step{AdjustTime: &graph.AdjustTime{Hours: c.number("addHours"), Paths: c.optionalWords("t")}}
			}),
		},
		{
			name: "type_adjust", summary: "Converts fields to other types. A value that does not convert exactly is an error. " +
				"Date and DateTime take a date, whole milliseconds since 1970, or text with the year first: 2024-01-31 or 2024/1/31, " +
				"then optionally a time and a zone, by default UTC. Date refuses any time but midnight.",
			params:  []param{required("fields", "A list of (field, type), where type is one of "+types, "converts")},
			example: `flow.type_adjust([("customer_id", "String")])`,
			run: addNode("types adjusted", func(c *call) graph.Step {
				pairs := c.pairs("fields", "field", "type")
				for i, pair := range pairs {
					pairs[i][1] = c.typeName(pair[1])
				}
				return graph.Step{TypeAdjust: &graph.TypeAdjust{Pairs: pairs}}
			}),
		},
	}
}

// rename adds the step. At the prompt it says where a nested field ends up, which its new name may not show.
func (c *call) rename(what string, pairs [][2]string) starlark.Value {
	spec := &graph.Rename{Pairs: pairs}
	for i, pair := range pairs {
		if !strings.Contains(pair[0], ".") {
			pairs[i][1], _ = graph.TopLevelName(pair)
		}
	}
	if i := slices.IndexFunc(pairs, func(pair [2]string) bool { return strings.Contains(pair[0], ".") && !strings.Contains(pair[1], ".") }); i >= 0 {
		what += fmt.Sprintf("; %q is now %q, and the name %q would move it to the top level", pairs[i][0], spec.PathAfter(pairs[i][0]), graph.TopLevel+pairs[i][1])
	}
	return c.add(what, step{Step: graph.Step{Rename: spec}})
}

func (c *call) addedField(path, typeName, expression string) graph.AddedField {
	typeName = c.typeName(typeName)
	if err := js.CheckExpression(expression); err != nil {
		c.check(fmt.Errorf("field %q: %w", path, err))
	}
	return graph.AddedField{Path: path, Type: typeName, Expression: expression}
}

// typeName gives a type's usual spelling.
func (c *call) typeName(name string) string {
	if found, err := convert.Lookup(name); c.check(err) {
		return found.String()
	}
	return name
}
