package fields

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
)

// Include keeps only the named fields and the key, in the order that they had.
func Include(spec graph.Paths, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePaths(in, spec.Paths, &findings)
	e := editor{only: true}
	for _, path := range slices.Concat(spec.Paths, in.Key) {
		e.rules = append(e.rules, rule{path: path})
	}
	op := e.plan(in, &findings)
	return op, findings
}

// Exclude removes the named fields, none of which may be part of the key.
func Exclude(spec graph.Paths, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePaths(in, spec.Paths, &findings)
	var e editor
	for _, path := range spec.Paths {
		if err := protectKey(in, path); err != nil {
			findings.Refuse(err)
		} else {
			e.rules = append(e.rules, rule{path: path, remove: true})
		}
	}
	op := e.plan(in, &findings)
	findings.Refuse(requireColumns(op.Out))
	return op, findings
}

func requireColumns(out node.Layout) error {
	if len(out.Columns) == 0 && !out.Open {
		return errors.New("no field would be left")
	}
	return nil
}

// Rename gives fields new names, all at once, and the key follows. A nested
// field stays in its object, whose path the new name may repeat.
func Rename(spec graph.Rename, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePairs(in, spec.Pairs, &findings)
	var e editor
	for _, pair := range spec.Pairs {
		if err := checkNewName(pair[0], pair[1]); err != nil {
			findings.Refuse(err)
		} else {
			e.rules = append(e.rules, rule{path: pair[0], newName: pair[1]})
		}
	}
	op := e.plan(in, &findings)
	for _, pair := range spec.Pairs {
		if in.Open { // the old name may be that of a field that only the rows have
			op.Out = op.Out.WithScripted(pair[1][strings.LastIndexByte(pair[1], '.')+1:])
		}
	}
	return op, findings
}

func checkNewName(path, newName string) error {
	parent := path[:strings.LastIndexByte(path, '.')+1]
	switch name := strings.TrimPrefix(newName, parent); {
	case name == "":
		return fmt.Errorf("the new name of %q is empty", path)
	case strings.Contains(name, "."):
		return connectors.WithRemedy(fmt.Errorf("renaming %q to %q would move it to another object", path, newName),
			"give a name with no dot, or move the field with js()")
	default:
		return nil
	}
}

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
