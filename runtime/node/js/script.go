// Package js plans the nodes that run JavaScript: js, rowFilter and add_fields.
//
// Each goroutine has a runtime of its own. A script sees the row as a lazy
// view, starts every row with fresh globals, and is stopped when it runs too
// long. docs/reference/javascript.md describes what a script can do.
package js

import (
	"context"
	"time"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js/internal/source"
)

// dateDigits is how many fractional digits a Date has.
const dateDigits = 3

// Limits bounds what a script may spend on one row.
type Limits struct {
	// Run is the time for computing.
	Run time.Duration
	// Wait is the total time in sleep, requests and queries.
	Wait time.Duration
	// ResponseBytes is the size of one HTTP response or query result.
	ResponseBytes int
}

// DefaultLimits are the limits of [Script], [RowFilter] and [AddFields].
func DefaultLimits() Limits {
	return Limits{Run: 5 * time.Second, Wait: time.Minute, ResponseBytes: 64 << 20}
}

// CheckBody says what is wrong with the syntax of a js node's code.
func CheckBody(code string) error {
	_, err := source.Body(code)
	return err
}

// CheckExpression says what is wrong with the syntax of an expression.
func CheckExpression(code string) error {
	_, err := source.Expression(code)
	return err
}

// Script plans js.
func Script(spec graph.JS, in node.Layout) (node.Op, connectors.Findings) {
	return DefaultLimits().Script(spec, in)
}

// Script plans js under these limits.
func (l Limits) Script(spec graph.JS, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	op := node.Op{Out: in, Costly: true, Drops: true}
	op.Out.Open = true
	code, err := source.Body(spec.Code)
	if err != nil {
		findings.Refuse(err)
		return op, findings
	}
	// A script can make fields in ways that no reading of it finds, so an unknown one only warns.
	checkReferences(code, op.Out, spec.Enhanced, &findings)
	op.Out = op.Out.Widen(code.Writes, dateDigits)
	columns := certainColumns(in)
	op.NewFunc = func(env node.Env) (node.Func, error) {
		r := newRunner(env, l, spec.Enhanced, code)
		var results []connectors.Record
		take := func(result goja.Value) (err error) {
			results, err = r.bridge.ExportRows(results, result, r.current.row, columns)
			return err
		}
		return func(ctx context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
			results = out
			if err := r.run(ctx, event, row, columns, take); err != nil {
				return out, err
			}
			return results, nil
		}, nil
	}
	return op, findings
}

// certainColumns leaves out guessed columns, on which no value may depend.
func certainColumns(in node.Layout) []connectors.Column {
	if in.Open {
		return nil
	}
	return in.Columns
}
