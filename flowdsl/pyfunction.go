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
	"tap/runtime/node/py"
	"tap/runtime/script"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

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
