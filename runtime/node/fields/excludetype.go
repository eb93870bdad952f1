package fields

import (
	"errors"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// ExcludeType removes the fields of some types at any depth, except the key. A
// column of a certain type goes from every row, even where it is null; any other
// field goes by its value. An array's elements are not fields, so they stay.
func ExcludeType(spec graph.ExcludeType, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	if len(spec.Types) == 0 {
		findings.Refuse(errors.New("no type is named"))
	}
	var types []valueType
	for _, name := range spec.Types {
		named, err := lookupTypes(name)
		findings.Refuse(err)
		if err == nil && !in.Open && !mayPrune(named, in) {
			findings.Warn("%s has no field of type %s outside its key", in.Source, name)
		}
		types = append(types, named...)
	}
	out := in
	out.Columns = pruneColumns(types, in.Columns, in.Key)
	findings.Refuse(requireColumns(out))
	return node.Op{
		Out: out,
		NewFunc: func(node.Env) (node.Func, error) {
			p := newPruner(types, in.Columns, in.Open, in.Key)
			return oneForOne(p.record), nil
		},
		ChangedFields: func(changed []string) []string {
			return slices.DeleteFunc(slices.Clone(changed), func(name string) bool {
				return !in.Open && connectors.ColumnIndex(out.Columns, name) < 0
			})
		},
	}, findings
}

func mayPrune(types []valueType, in node.Layout) bool {
	return slices.Contains(types, valueType{kind: connectors.KindNull}) || hasUnknownParts(in.Columns) ||
		!reflect.DeepEqual(pruneColumns(types, in.Columns, in.Key), in.Columns)
}

// hasUnknownParts reports whether values can hold more than columns describe.
func hasUnknownParts(columns []connectors.Column) bool {
	return slices.ContainsFunc(columns, func(c connectors.Column) bool {
		return c.Kind == connectors.KindAny || nests(c.Kind) && (c.Fields == nil || c.Open) || hasUnknownParts(c.Fields)
	})
}

func pruneColumns(types []valueType, columns []connectors.Column, key []string) []connectors.Column {
	if columns == nil {
		return nil
	}
	kept := []connectors.Column{}
	for _, column := range columns {
		if !slices.Contains(key, column.Name) {
			if slices.Contains(types, typeOfColumn(column)) {
				continue
			}
			column.Fields = pruneColumns(types, column.Fields, nil)
			column.Nullable = column.Nullable || column.Kind == connectors.KindAny
		}
		kept = append(kept, column)
	}
	return kept
}

// pruner removes fields at one level of nesting, for one goroutine.
type pruner struct {
	types []valueType
	key   []string
	// declared has the columns of a certain type, and inner their pruners.
	declared map[string]valueType
	inner    map[string]*pruner
	// unknown prunes values that no column describes.
	unknown *pruner
	shared  node.ShapeCache[[]string]
}

func newPruner(types []valueType, columns []connectors.Column, open bool, key []string) *pruner {
	p := &pruner{types: types, key: key, declared: map[string]valueType{}, inner: map[string]*pruner{}, unknown: &pruner{types: types}}
	p.unknown.unknown = p.unknown
	for _, column := range columns {
		if !open && column.Kind != connectors.KindAny && column.Kind != connectors.KindBSON {
			p.declared[column.Name] = typeOfColumn(column)
			if column.Fields != nil {
				p.inner[column.Name] = newPruner(types, column.Fields, column.Open, nil)
			}
		}
	}
	return p
}

func (p *pruner) record(row connectors.Record) (connectors.Record, error) {
	names, values := make([]string, 0, 32), make([]connectors.Value, 0, len(row.Values))
	for i, name := range row.Names {
		v := row.Values[i]
		if !slices.Contains(p.key, name) {
			if p.removes(name, v) {
				continue
			}
			v = p.within(name, v)
		}
		names, values = append(names, name), append(values, v)
	}
	return connectors.Record{Names: p.shared.Get(names, slices.Clip[[]string]), Values: values}, nil
}

func (p *pruner) removes(name string, v connectors.Value) bool {
	declared, isDeclared := p.declared[name]
	if isDeclared && slices.Contains(p.types, declared) {
		return true
	}
	return (!isDeclared || v.IsNull()) && slices.Contains(p.types, typeOfValue(v))
}

func (p *pruner) within(name string, v connectors.Value) connectors.Value {
	if !nests(v.Kind()) {
		return v
	}
	inner := p.inner[name]
	if inner == nil {
		inner = p.unknown
	}
	v, _ = node.MapObjects(v, inner.record) // record never fails
	return v
}
