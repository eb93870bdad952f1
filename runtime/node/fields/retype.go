package fields

import (
	"fmt"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
)

// TypeAdjust converts fields. A value that its new type cannot hold rejects the row.
func TypeAdjust(spec graph.TypeAdjust, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePairs(in, spec.Pairs, &findings)
	var e editor
	for _, pair := range spec.Pairs {
		path := pair[0]
		to, err := convert.Lookup(pair[1])
		if err != nil {
			findings.Refuse(err)
			continue
		}
		if column, certain := known(in, path); !to.Accepts(column.Kind) {
			findings.RefuseIfCertain(certain, fmt.Errorf("%q is of type %s, which does not convert to %s", path, column.Kind, to))
		}
		// A field that a guess has missed still gets its declared type.
		if in.Open && !strings.Contains(path, ".") && connectors.ColumnIndex(in.Columns, path) < 0 {
			in = SetColumn(in, path, to.Column(path))
		}
		e.rules = append(e.rules, rule{path: path, change: to.Convert, retype: func(c connectors.Column) connectors.Column { return retyped(c, to) }})
	}
	op := e.plan(in, &findings)
	return op, findings
}

// retyped keeps the sizes and fields of a column whose values stay as they are.
func retyped(from connectors.Column, to convert.Type) connectors.Column {
	column := to.Column(from.Name)
	switch column.Kind {
	case connectors.KindObject, connectors.KindArray:
		if from.Kind == column.Kind {
			return from
		}
		return column // the JSON text may be "null"
	case connectors.KindText, connectors.KindDecimal:
		if from.Kind == column.Kind {
			column.Length, column.Precision, column.Scale = from.Length, from.Precision, from.Scale
		}
	default:
	}
	column.Nullable = from.Nullable || from.Kind == connectors.KindAny
	return column
}
