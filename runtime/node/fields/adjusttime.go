package fields

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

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
		elements, err := mapValues(v.Array(), s.named)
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
		elements, err := mapValues(v.Array(), s.value)
		return connectors.Array(elements), err
	default:
		return v, nil
	}
}

func (s shift) record(row connectors.Record) (connectors.Record, error) {
	values, err := mapValues(row.Values, s.value)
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
