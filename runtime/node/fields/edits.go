package fields

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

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
// field stays in its object, whose path the new name may repeat, unless it is lifted.
func Rename(spec graph.Rename, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePairs(in, spec.Pairs, &findings)
	var e editor
	var lifts []lift
	for _, pair := range spec.Pairs {
		name, isLifted := graph.TopLevelName(pair)
		isLifted = isLifted && topField(in, pair[0]) != pair[0]
		switch err := checkNewName(pair[0], name, isLifted); {
		case err != nil:
			findings.Refuse(err)
		case isLifted:
			lifts = append(lifts, planLift(in, spec, pair[0], name, &findings))
			e.rules = append(e.rules, rule{path: pair[0], remove: true})
		default:
			e.rules = append(e.rules, rule{path: pair[0], newName: name})
		}
	}
	op := e.plan(in, &findings)
	if lifts != nil {
		op = withLifts(op, e.rules, lifts, &findings)
	}
	for _, pair := range spec.Pairs {
		if in.Open { // the old name may be that of a field that only the rows have
			op.Out = op.Out.WithScripted(pair[1][strings.LastIndexByte(pair[1], '.')+1:])
		}
	}
	return op, findings
}

func checkNewName(path, newName string, isLifted bool) error {
	parent := path[:strings.LastIndexByte(path, '.')+1]
	if isLifted {
		parent = ""
	}
	switch name := strings.TrimPrefix(newName, parent); {
	case name == "":
		return fmt.Errorf("the new name of %q is empty", path)
	case strings.Contains(name, "."):
		return connectors.WithRemedy(fmt.Errorf("renaming %q to %q would move it to another object", path, newName),
			`give a name with no dot, or "$.NAME" for the top level; js() can move the field anywhere`)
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

// maxHours is over a century, and well within a time.Duration.
const maxHours = 1_000_000

// shift is how far date-times move.
type shift time.Duration

// AdjustTime shifts the named fields, or every date-time at any depth. A date
// with no time of day moves only when it is named, and only by whole days.
func AdjustTime(spec graph.AdjustTime, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	if math.IsNaN(spec.Hours) || math.Abs(spec.Hours) > maxHours {
		findings.Refuse(fmt.Errorf("addHours is %v; want at most %d either way", spec.Hours, maxHours))
		spec.Hours = 0
	}
	by := shift(math.Round(spec.Hours*3600e6)) * shift(time.Microsecond)
	if len(spec.Paths) == 0 {
		if !in.Open && !mayHoldDateTime(in.Columns) {
			findings.Warn("%s has no date-time to shift", in.Source)
		}
		out := in
		out.Columns = by.columns(in.Columns)
		return node.Op{Out: out, NewFunc: node.Stateless(oneForOne(by.record)), ChangedFields: slices.Clone[[]string]}, findings
	}
	requirePaths(in, spec.Paths, &findings)
	var e editor
	for _, path := range spec.Paths {
		column, certain := known(in, path)
		if err := by.check(column.Kind); err != nil {
			findings.RefuseIfCertain(certain, fmt.Errorf("field %q: %w", path, err))
		}
		e.rules = append(e.rules, rule{path: path, change: by.named, retype: by.column})
	}
	op := e.plan(in, &findings)
	return op, findings
}

func hasClock(k connectors.Kind) bool {
	return k == connectors.KindDateTime || k == connectors.KindInstant
}

func mayHoldDateTime(columns []connectors.Column) bool {
	return hasUnknownParts(columns) || slices.ContainsFunc(columns, func(c connectors.Column) bool {
		return hasClock(c.Kind) || mayHoldDateTime(c.Fields)
	})
}

// check says why a named field of some kind cannot be shifted.
func (s shift) check(k connectors.Kind) error {
	switch {
	case k == connectors.KindDate && time.Duration(s)%(24*time.Hour) != 0:
		return connectors.WithRemedy(errors.New("a date with no time of day moves only by whole days"),
			"make it a DateTime with type_adjust first")
	case k.IsDate(), k == connectors.KindNull, k == connectors.KindAny, k == connectors.KindArray:
		return nil
	default:
		return connectors.WithRemedy(fmt.Errorf("it is of type %s, not a date-time", k), "make it a DateTime with type_adjust first")
	}
}

// named shifts a field that must be a date-time, or an array of them.
func (s shift) named(v connectors.Value) (connectors.Value, error) {
	if err := s.check(v.Kind()); err != nil {
		return v, err
	}
	switch v.Kind() {
	case connectors.KindArray:
		elements, err := node.MapValues(v.Array(), s.named)
		return connectors.Array(elements), err
	case connectors.KindDate:
		return connectors.Date(v.Time().Add(time.Duration(s))), nil
	default:
		return s.value(v)
	}
}

// value shifts every date-time in v. One with no zone keeps its offset, so that
// its clock reading and its instant move alike.
func (s shift) value(v connectors.Value) (connectors.Value, error) {
	switch v.Kind() {
	case connectors.KindInstant:
		return connectors.Instant(v.Time().Add(time.Duration(s))), nil
	case connectors.KindDateTime:
		moved := v.Time().Add(time.Duration(s))
		return connectors.DateTime(moved, moved.Location()), nil
	case connectors.KindObject:
		return node.MapObjects(v, s.record)
	case connectors.KindArray:
		elements, err := node.MapValues(v.Array(), s.value)
		return connectors.Array(elements), err
	default:
		return v, nil
	}
}

func (s shift) record(row connectors.Record) (connectors.Record, error) {
	values, err := node.MapValues(row.Values, s.value)
	return connectors.Record{Names: row.Names, Values: values}, err
}

// column makes room for a shift by part of a second.
func (s shift) column(c connectors.Column) connectors.Column {
	if hasClock(c.Kind) && time.Duration(s)%time.Second != 0 {
		c.Scale, c.Native, c.Driver = 6, "", ""
	}
	c.Fields = s.columns(c.Fields)
	return c
}

func (s shift) columns(columns []connectors.Column) []connectors.Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i] = s.column(columns[i])
	}
	return columns
}
