package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"io"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node/js"
	"tap/runtime/node/py"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/script"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// The members of FilterType and RowFilterType.
const (
	keepRows    = "keep"
	deleteRows  = "delete"
	retainRows  = "retain"
	discardRows = "discard"
)

// rowMethods are the nodes that judge or rewrite a whole row.
func rowMethods() []declaration {
	return []declaration{
		{
			name: "filter", summary: "Keeps, or drops, the rows for which a SQL condition is true. A row that stops passing is deleted from the target.",
			params: []param{
				required("condition", "What would follow WHERE; dotted paths reach into objects", "query"),
				optional("filterType", starlark.String(keepRows), "FilterType.keep or FilterType.delete", "filter_type"),
			},
			example: `flow.filter("total < 5 or status in ('test', 'void')", filterType=FilterType.delete)`,
			run: addNode("filter added", func(c *call) graph.Step {
				discard := c.choice("filterType", keepRows, deleteRows) == deleteRows
				return graph.Step{Filter: &graph.Filter{Condition: c.condition("condition"), Discard: discard}}
			}),
		},
		{
			name: "rowFilter", aliases: []string{"row_filter"},
			summary: "Keeps, or drops, the rows for which a JavaScript expression is true.",
			params: []param{
				required("expression", "An expression over record"),
				optional("rowFilterType", starlark.String(retainRows), "RowFilterType.retain or RowFilterType.discard", "row_filter_type"),
			},
			example: `flow.rowFilter("record.status.startsWith('tmp')", rowFilterType=RowFilterType.discard)`,
			run: addNode("row filter added", func(c *call) graph.Step {
				expression := c.word("expression")
				c.check(js.CheckExpression(expression))
				discard := c.choice("rowFilterType", retainRows, discardRows) == discardRows
				return graph.Step{RowFilter: &graph.Filter{Condition: expression, Discard: discard}}
			}),
		},
		{
			name: "js", summary: "Passes each row through JavaScript. Returning null drops the row, and an array gives several. " +
				"Its operators work on floats, so add money with Decimal.sum(array), or Decimal(x) and its add, subtract, multiply, divide and round.",
			params: []param{
				required("code", "A function body over record and context, with a return", "script"),
				optional("enhanced", starlark.False, "Allows the helpers that read from a URL or a data source"),
			},
			example: "flow.js('''\n    record.gross = Decimal(record.total).multiply(1.19).round(2)\n    return record\n''')",
			run: addNode("custom function added", func(c *call) graph.Step {
				code := c.word("code")
				c.check(js.CheckBody(code))
				return graph.Step{JS: &graph.JS{Code: code, Enhanced: c.flag("enhanced")}}
			}),
		},
		{
			name: "py", summary: "Passes each row through a function that takes a dict and returns a dict, or None to drop the row. " +
				"The functions and plain values that it refers to are saved with it, as they are at this call.",
			params: []param{required("func", "A def or a lambda, or the text of one", "script")},
			example: "def with_tax(record):\n    record[\"gross\"] = round(record[\"total\"] * 1.19, 2)\n    return record\n\n" +
				"flow.py(with_tax)",
			run: addNode("custom function added", func(c *call) graph.Step { return graph.Step{Py: c.pyFunction("func")} }),
		},
	}
}

// condition reads a SQL condition, and checks its syntax.
func (c *call) condition(name string) string {
	condition := c.word(name)
	c.check(sqlexpr.CheckSyntax(condition))
	return condition
}

// pyTextName stands for the file in the positions of a function given as text.
const pyTextName = "<py text>"

// pyFunction reads a function or its text, as source that needs nothing else.
func (c *call) pyFunction(name string) *graph.Py {
	var fn *starlark.Function
	var err error
	switch v := c.values[name].(type) {
	case *starlark.Function:
		fn = v
	case starlark.String:
		fn, err = functionIn(c.ctx(), string(v))
	default:
		c.want(name, "a def, a lambda or the text of one", v)
	}
	if !c.check(flattenPosition(err)) || !c.check(py.CheckParameters(fn)) {
		return nil
	}
	captured, err := script.Capture(fn)
	c.check(flattenPosition(err))
	return &graph.Py{Source: captured.Source, Function: captured.Function, Origins: captured.Origins}
}

// flattenPosition makes an error's position a part of its text, so that the
// position of the call to py is given too.
func flattenPosition(err error) error {
	if located, ok := errors.AsType[*script.Error](err); ok {
		return fmt.Errorf("%s: %w", located.Pos, located.Err)
	}
	return err
}

// functionIn runs text on its own, and gives the function that it ends with.
func functionIn(ctx context.Context, text string) (*starlark.Function, error) {
	source := dialect.Source{Name: pyTextName, Text: text}
	file, err := dialect.Parse(source)
	if err != nil {
		return nil, err
	}
	scope := script.NewScope("py", nil)
	var last starlark.Value
	if err := scope.Exec(stdlib.NewThread(ctx, io.Discard), source, func(r script.Result) { last = r.Value }); err != nil {
		return nil, err
	}
	if statements := file.Syntax.Stmts; len(statements) > 0 {
		if def, ok := statements[len(statements)-1].(*syntax.DefStmt); ok {
			last = scope.Globals[def.Name.Name]
		}
	}
	if fn, ok := last.(*starlark.Function); ok {
		return fn, nil
	}
	return nil, connectors.WithRemedy(errors.New("the text does not end with a function"), "end it with def name(record): and its body, or with a lambda")
}
