// Package js plans the nodes that run JavaScript: js, rowFilter and add_fields.
//
// Each goroutine has a runtime of its own. A script sees the row as a lazy
// view, starts every row with fresh globals, and is stopped when it runs too
// long. docs/reference/javascript.md describes what a script can do.
package js

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
	"tap/runtime/node/fields"
	"tap/runtime/node/js/internal/helpers"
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

type addedField struct {
	path     string
	declared convert.Type
	code     *source.Code
}

// AddFields plans add_fields. Each expression sees the fields added before it.
func AddFields(spec graph.AddFields, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	if len(spec.Fields) == 0 {
		findings.Refuse(errors.New("no field is given"))
	}
	op := node.Op{Out: in, Costly: true}
	added := make([]addedField, len(spec.Fields))
	for i, field := range spec.Fields {
		var own connectors.Findings
		added[i], op.Out = planField(field, op.Out, &own)
		findings.Add(fmt.Sprintf("field %q", field.Path), own)
	}
	op.NewFunc = func(env node.Env) (node.Func, error) { return newAddFields(env, added), nil }
	return op, findings
}

func planField(spec graph.AddedField, in node.Layout, findings *connectors.Findings) (addedField, node.Layout) {
	code, err := source.Expression(spec.Expression)
	findings.Refuse(err)
	if err == nil {
		checkReferences(code, in, false, findings)
	}
	if spec.Path == "" {
		findings.Refuse(errors.New("the name is empty"))
		return addedField{}, in
	}
	column := connectors.Column{Name: spec.Path, Kind: connectors.KindAny}
	declared, err := convert.Lookup(spec.Type)
	findings.Refuse(err)
	if err == nil {
		column = declared.Column(spec.Path)
	}
	column.Nullable = true
	return addedField{spec.Path, declared, code}, fields.SetColumn(in, spec.Path, column)
}

func newAddFields(env node.Env, added []addedField) node.Func {
	runners := make([]*runner, len(added))
	for i, field := range added {
		runners[i] = newRunner(env, DefaultLimits(), false, field.code)
	}
	return func(ctx context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		for i, field := range added {
			v, err := field.evaluate(ctx, runners[i], event, row)
			if err != nil {
				return out, fmt.Errorf("field %q: %w", field.path, err)
			}
			row = fields.Set(row, field.path, v)
		}
		return append(out, row), nil
	}
}

func (f addedField) evaluate(ctx context.Context, r *runner, event *node.Event, row connectors.Record) (connectors.Value, error) {
	var v connectors.Value
	if err := fields.CheckSet(row, f.path); err != nil {
		return v, err
	}
	err := r.run(ctx, event, row, nil, func(result goja.Value) (err error) {
		v, err = r.bridge.Export(result)
		return err
	})
	if err != nil {
		return v, err
	}
	return f.declared.Convert(v)
}

// ComputesNames reports whether a body or an expression may reach fields whose
// names are not in its text.
func ComputesNames(text string) bool {
	code, err := source.Body(text)
	if err != nil {
		code, err = source.Expression(text)
	}
	return err != nil || code.ComputesNames
}

// checkReferences checks the helpers that code uses, and the fields that it
// reads as record.name.
func checkReferences(code *source.Code, in node.Layout, enhanced bool, findings *connectors.Findings) {
	seen := map[string]bool{}
	for _, member := range code.Members {
		if member.Use == source.Assign {
			seen[member.Name] = true
		}
	}
	for _, member := range code.Members {
		if err := helpers.Check(code.Usage, member, enhanced); err != nil {
			findings.Refuse(fmt.Errorf("line %d: %w", member.Line, err))
		}
		if member.Owner == "record" && member.Use == source.Read && !code.Binds["record"] && !seen[member.Name] {
			seen[member.Name] = true
			in.Require(member.Name, findings)
		}
	}
}
