// Package py is the operator that passes each row through a Starlark function.
package py

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/script"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// timeLimit is how long the function may take over one row.
const timeLimit = 5 * time.Second

// Script plans a py step.
func Script(spec graph.Py, in node.Layout) (node.Op, connectors.Findings) {
	return plan(spec, in, timeLimit)
}

func plan(spec graph.Py, in node.Layout, limit time.Duration) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	_, err := load(spec, limit, io.Discard)
	findings.Refuse(err)
	out := in.Widen(writtenFields(spec.Source), dateDigits)
	out.Open = true
	return node.Op{Out: out, Costly: true, Drops: true, NewFunc: func(env node.Env) (node.Func, error) {
		f, err := load(spec, limit, logWriter{env.Log})
		return f.apply, err
	}}, findings
}

// function is a loaded spec. Its globals are frozen, so no row can affect another.
type function struct {
	spec    graph.Py
	value   starlark.Value
	limit   time.Duration
	timeout error
	printed io.Writer
}

// load needs no time limit, since a captured text only defines functions and values.
func load(spec graph.Py, limit time.Duration, printed io.Writer) (*function, error) {
	f := &function{spec: spec, limit: limit, printed: printed, timeout: fmt.Errorf("%w: more than %v", node.ErrTimeout, limit)}
	scope := script.NewScope("py", nil)
	if err := scope.Exec(stdlib.NewThread(context.Background(), printed), dialect.Source{Name: "py", Text: spec.Source}, nil); err != nil {
		return f, f.explain(err)
	}
	scope.Globals.Freeze()
	fn, ok := scope.Globals[spec.Function].(*starlark.Function)
	if !ok {
		return f, fmt.Errorf("the text defines no function %q", spec.Function)
	}
	f.value = fn
	return f, CheckParameters(fn)
}

// CheckParameters refuses a function that cannot be called with just a record.
func CheckParameters(fn *starlark.Function) error {
	named := fn.NumParams()
	for _, extra := range []bool{fn.HasVarargs(), fn.HasKwargs()} {
		if extra {
			named--
		}
	}
	positional := named > fn.NumKwonlyParams()
	fits := positional || fn.HasVarargs()
	for i := range named {
		fits = fits && (i == 0 && positional || fn.ParamDefault(i) != nil)
	}
	if !fits {
		return connectors.WithRemedy(fmt.Errorf("%s must take one argument, the record", fn.Name()), "give any other parameter a default value")
	}
	return nil
}

func (f *function) apply(ctx context.Context, _ *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
	given := connectors.Object(row)
	record, err := stdlib.FromValue(given)
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, f.limit, f.timeout)
	defer cancel()
	result, err := script.Call(stdlib.NewThread(ctx, f.printed), f.value, record)
	if err != nil {
		return out, f.explain(err)
	}
	switch result.(type) {
	case starlark.NoneType:
		return out, nil
	case *starlark.Dict:
		converted, err := stdlib.ToValue(result, given)
		if err != nil {
			return out, fmt.Errorf("the result of %s: %w", f.spec.Function, err)
		}
		return append(out, converted.Object()), nil
	default:
		return out, connectors.WithRemedy(fmt.Errorf("%s returned a value of type %s", f.spec.Function, result.Type()),
			"return the record as a dict, or None to drop the row")
	}
}

// explain names the user's line in place of a position in the saved text.
func (f *function) explain(err error) error {
	failure, ok := errors.AsType[*script.Error](err)
	if !ok || !failure.Pos.IsValid() {
		return err
	}
	index := int(failure.Pos.Line) - 1
	place := fmt.Sprintf("line %d", index+1)
	if index < len(f.spec.Origins) && f.spec.Origins[index] != "" {
		place = f.spec.Origins[index]
	}
	err = fmt.Errorf("%s: %w", place, failure.Err)
	if strings.Contains(failure.Err.Error(), "frozen") {
		return connectors.WithRemedy(err, "a row's result may depend only on that row, so globals are read-only; change a copy")
	}
	return err
}

// logWriter sends what the function prints to the flow's log.
type logWriter struct{ log *slog.Logger }

func (w logWriter) Write(text []byte) (int, error) {
	if w.log != nil {
		w.log.Info(strings.TrimSuffix(string(text), "\n"), "node", "py")
	}
	return len(text), nil
}

// dateDigits is how many fractional digits a datetime has.
const dateDigits = 6

// writtenFields names the fields that a text assigns in any dict, or computes in a literal.
func writtenFields(text string) map[string]bool {
	file, err := dialect.Parse(dialect.Source{Name: "py", Text: text})
	if err != nil {
		return nil // load reports it
	}
	written := map[string]bool{}
	syntax.Walk(file.Syntax, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.AssignStmt:
			written[itemName(n.LHS)] = true
		case *syntax.BinaryExpr:
			if keyword, ok := n.X.(*syntax.Ident); ok && n.Op == syntax.EQ && keyword.Name != itemName(n.Y) { // as in dict(record, total=0)
				written[keyword.Name] = true
			}
		case *syntax.DictEntry:
			if name := literalText(n.Key); name != itemName(n.Value) {
				written[name] = true
			}
		}
		return true
	})
	return written
}

// ComputesNames reports whether a text may reach fields whose names are not in
// it: it lists a dict's keys, or takes a parameter's item by a name that it works out.
func ComputesNames(text string) bool {
	file, err := dialect.Parse(dialect.Source{Name: "py", Text: text})
	if err != nil {
		return true
	}
	parameters := map[string]bool{}
	declare := func(list []syntax.Expr) {
		for _, parameter := range list {
			parameters[variableName(parameter)] = variableName(parameter) != ""
		}
	}
	computes := false
	syntax.Walk(file.Syntax, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.DefStmt:
			declare(n.Params)
		case *syntax.LambdaExpr:
			declare(n.Params)
		case *syntax.ForStmt:
			computes = computes || parameters[variableName(n.X)]
		case *syntax.ForClause:
			computes = computes || parameters[variableName(n.X)]
		case *syntax.IndexExpr:
			computes = computes || parameters[variableName(n.X)] && isComputed(n.Y)
		case *syntax.CallExpr:
			computes = computes || callComputesName(n)
		}
		return true
	})
	return computes
}

func callComputesName(call *syntax.CallExpr) bool {
	method, ok := call.Fn.(*syntax.DotExpr)
	if !ok {
		return false
	}
	name := method.Name.Name
	return name == "keys" || name == "items" || name == "pop" && len(call.Args) > 0 && isComputed(call.Args[0])
}

func isComputed(x syntax.Expr) bool {
	_, literal := x.(*syntax.Literal)
	return !literal
}

func variableName(x syntax.Expr) string {
	if variable, ok := x.(*syntax.Ident); ok {
		return variable.Name
	}
	return ""
}

// itemName is the name in x["name"], and otherwise empty.
func itemName(x syntax.Expr) string {
	if item, ok := x.(*syntax.IndexExpr); ok {
		return literalText(item.Y)
	}
	return ""
}

func literalText(x syntax.Expr) (text string) {
	if literal, ok := x.(*syntax.Literal); ok {
		text, _ = literal.Value.(string)
	}
	return text
}
