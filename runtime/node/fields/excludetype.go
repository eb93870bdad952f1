package fields

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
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

// valueType is a kind, split as finely as exclude_type tells values apart.
type valueType struct {
	kind   connectors.Kind
	narrow bool
	bson   byte
}

func typeOfValue(v connectors.Value) valueType {
	switch v.Kind() {
	case connectors.KindInt, connectors.KindUint:
		return valueType{kind: connectors.KindInt, narrow: v.IsInt32()}
	case connectors.KindBSON:
		return valueType{kind: connectors.KindBSON, bson: v.BSONType()}
	default:
		return valueType{kind: v.Kind()}
	}
}

func typeOfColumn(c connectors.Column) valueType {
	fits32 := c.Bits > 0 && c.Bits < 32 || c.Bits == 32 && !c.Unsigned
	return valueType{kind: c.Kind, narrow: c.Kind == connectors.KindInt && fits32}
}

// typesByName has TapFlow's own names, and those that it shows for MongoDB.
func typesByName() map[string][]valueType {
	of := func(kind connectors.Kind) []valueType { return []valueType{{kind: kind}} }
	bson := func(code byte) []valueType { return []valueType{{kind: connectors.KindBSON, bson: code}} }
	narrow := []valueType{{kind: connectors.KindInt, narrow: true}}
	wide, float, decimal := of(connectors.KindInt), of(connectors.KindFloat), of(connectors.KindDecimal)
	return map[string][]valueType{
		"STRING": of(connectors.KindText), "BOOLEAN": of(connectors.KindBool), "NULL": of(connectors.KindNull),
		"INTEGER": narrow, "INT32": narrow, "LONG": wide, "INT64": wide, "DOUBLE": float, "FLOAT": float,
		"BIG_DECIMAL": decimal, "DECIMAL": decimal, "DECIMAL128": decimal,
		"NUMBER": slices.Concat(narrow, wide, float, decimal),
		"DATE":   of(connectors.KindDate), "TIME": of(connectors.KindTime),
		"DATE_TIME": slices.Concat(of(connectors.KindDateTime), of(connectors.KindInstant)),
		"BINARY":    slices.Concat(of(connectors.KindBytes), bson(0x05)), "OBJECT_ID": of(connectors.KindObjectID),
		"MAP": of(connectors.KindObject), "DOCUMENT": of(connectors.KindObject), "ARRAY": of(connectors.KindArray),
		"REGULAR_EXPRESSION": bson(0x0B), "JAVASCRIPT": bson(0x0D), "SYMBOL": bson(0x0E),
		"BSON_TIMESTAMP": bson(0x11), "MIN_KEY": bson(0xFF), "MAX_KEY": bson(0x7F),
	}
}

// ExcludableTypes lists the names that [ExcludeType] knows.
func ExcludableTypes() []string { return slices.Sorted(maps.Keys(typesByName())) }

// lookupTypes ignores letter case and underscores.
func lookupTypes(name string) ([]valueType, error) {
	for known, types := range typesByName() {
		if strings.EqualFold(strings.ReplaceAll(known, "_", ""), strings.ReplaceAll(name, "_", "")) {
			return types, nil
		}
	}
	unknown := fmt.Errorf("unknown type %q%s", name, spell.Hint(name, ExcludableTypes()))
	return nil, connectors.WithRemedy(unknown, "the types are %s", strings.Join(ExcludableTypes(), ", "))
}
