package js

import (
	"context"
	"errors"
	"fmt"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
	"tap/runtime/node/fields"
	"tap/runtime/node/js/internal/source"
)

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
