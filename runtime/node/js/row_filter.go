package js

import (
	"context"
	"errors"
	"reflect"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js/internal/source"
)

// RowFilter plans rowFilter. A row matches when the expression is truthy, and
// passes on as it came, whatever the expression did to its view of it.
func RowFilter(spec graph.Filter, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	op := node.Op{Out: in, Costly: true, Drops: true}
	code, err := source.Expression(spec.Condition)
	if err != nil {
		findings.Refuse(err)
		return op, findings
	}
	checkReferences(code, in, false, &findings)
	op.NewFunc = func(env node.Env) (node.Func, error) {
		r := newRunner(env, DefaultLimits(), false, code)
		return func(ctx context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
			var matches bool
			err := r.run(ctx, event, row, nil, func(result goja.Value) error {
				matches = result.ToBoolean()
				return checkCondition(result)
			})
			if err != nil || matches == spec.Discard {
				return out, err
			}
			return append(out, row), nil
		}, nil
	}
	return op, findings
}

// checkCondition refuses the results that are truthy only by mistake.
func checkCondition(result goja.Value) error {
	_, isFunction := goja.AssertFunction(result)
	if isFunction || result.ExportType() == reflect.TypeFor[*goja.Promise]() {
		return connectors.WithRemedy(errors.New("the expression gives a function or a promise, which would match every row"),
			"write the condition itself, such as record.price > 100")
	}
	return nil
}
