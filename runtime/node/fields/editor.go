// Package fields plans the operators that rename, remove, add and retype
// fields. Their dotted paths reach into objects, and into each object of an array.
package fields

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/node"
)

// rule is what an operator does to the field at a path. With nothing else set,
// it only picks the field.
type rule struct {
	path    string
	newName string
	remove  bool
	change  func(connectors.Value) (connectors.Value, error)
	retype  func(connectors.Column) connectors.Column
}

// editor applies rules to one level of nesting. Rows and columns go through the
// same shape, so a layout cannot disagree with its rows.
type editor struct {
	rules []rule
	// only removes the fields that no rule reaches.
	only   bool
	shapes node.ShapeCache[*shape]
}

// shape is the result of editing one list of names.
type shape struct {
	names []string
	slots []slot
	// sameValues means that only names change.
	sameValues bool
	clash      error
}

// slot makes one field of the result.
type slot struct {
	from  int
	rule  rule
	inner *editor
}

func (e *editor) shapeOf(names []string) *shape {
	s := &shape{names: []string{}, sameValues: true}
	for i, name := range names {
		own, inner, picked := e.rulesFor(names, name)
		if own.remove || e.only && !picked && inner == nil {
			s.sameValues = false
			continue
		}
		if own.newName != "" {
			name = own.newName
		}
		if twin := slices.Index(s.names, name); twin >= 0 && names[s.slots[twin].from] != names[i] {
			clash := fmt.Errorf("%q and %q would both be named %q", names[s.slots[twin].from], names[i], name)
			s.clash = connectors.WithRemedy(clash, "choose another name, or exclude one of them first")
		}
		s.names, s.slots = append(s.names, name), append(s.slots, slot{i, own, inner})
		s.sameValues = s.sameValues && inner == nil && own.change == nil
	}
	s.names = slices.Clip(s.names)
	return s
}

// rulesFor finds the rule for a field itself, and an editor for what is in it.
func (e *editor) rulesFor(names []string, name string) (own rule, inner *editor, picked bool) {
	var nested []rule
	for _, r := range e.rules {
		if !strings.HasPrefix(r.path, name) {
			continue
		}
		switch first, rest := node.Cut(names, r.path); {
		case first != name:
		case rest == "":
			own, picked = r, true
		default:
			r.path, r.newName = rest, strings.TrimPrefix(r.newName, name+".")
			nested = append(nested, r)
		}
	}
	if wantedWhole := e.only && picked; nested != nil && !wantedWhole {
		inner = &editor{rules: nested, only: e.only}
	}
	return own, inner, picked
}

func (e *editor) record(row connectors.Record) (connectors.Record, error) {
	s := e.shapes.Get(row.Names, e.shapeOf)
	if s.clash != nil || s.sameValues {
		return connectors.Record{Names: s.names, Values: row.Values}, s.clash
	}
	values := make([]connectors.Value, len(s.slots))
	for i := range s.slots {
		slot := &s.slots[i]
		v, err := row.Values[slot.from], error(nil)
		if slot.inner != nil {
			v, err = slot.inner.value(v)
		}
		if slot.rule.change != nil && err == nil {
			v, err = slot.rule.change(v)
		}
		if err != nil {
			return row, fmt.Errorf("field %q: %w", row.Names[slot.from], err)
		}
		values[i] = v
	}
	return connectors.Record{Names: s.names, Values: values}, nil
}

// value edits the objects in v. Where only some fields are wanted, a value that
// has no fields becomes null, so that nothing unasked for gets through.
func (e *editor) value(v connectors.Value) (connectors.Value, error) {
	switch {
	case v.Kind() == connectors.KindObject:
		edited, err := e.record(v.Object())
		return connectors.Object(edited), err
	case v.Kind() == connectors.KindArray:
		elements, err := node.MapValues(v.Array(), e.value)
		return connectors.Array(elements), err
	case e.only:
		return connectors.Null(), nil
	default:
		return v, nil
	}
}

func (e *editor) columns(in []connectors.Column, open bool, findings *connectors.Findings) []connectors.Column {
	s := e.shapeOf(connectors.ColumnNames(in))
	if s.clash != nil {
		findings.RefuseIfCertain(!open, s.clash)
	}
	out := make([]connectors.Column, 0, len(s.slots))
	for i, slot := range s.slots {
		column := in[slot.from]
		column.Name = s.names[i]
		if slot.inner != nil && column.Fields != nil {
			column.Fields = slot.inner.columns(column.Fields, open || column.Open, findings)
		}
		if slot.inner != nil && e.only && column.Kind == connectors.KindAny {
			column.Nullable = true
		}
		if slot.rule.retype != nil {
			column = slot.rule.retype(column)
		}
		if connectors.ColumnIndex(out, column.Name) < 0 {
			out = append(out, column)
		}
	}
	return out
}

// plan makes the operator of an editor for top-level fields.
func (e *editor) plan(in node.Layout, findings *connectors.Findings) node.Op {
	out := in
	out.Columns = e.columns(in.Columns, in.Open, findings)
	if len(in.Key) > 0 {
		out.Key = e.shapeOf(in.Key).names
	}
	return node.Op{
		Out: out,
		NewFunc: func(node.Env) (node.Func, error) {
			own := &editor{rules: e.rules, only: e.only}
			return oneForOne(own.record), nil
		},
		ChangedFields: func(changed []string) []string {
			if changed == nil {
				return nil
			}
			return e.shapeOf(changed).names
		},
	}
}

func oneForOne(edit func(connectors.Record) (connectors.Record, error)) node.Func {
	return func(_ context.Context, _ *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		edited, err := edit(row)
		if err != nil {
			return out, err
		}
		return append(out, edited), nil
	}
}

var errNoFields = errors.New("no field is named")

// checkPath refuses a path with an empty part, unless a column has that name.
func checkPath(in node.Layout, path string) error {
	if slices.Contains(strings.Split(path, "."), "") && connectors.ColumnIndex(in.Columns, path) < 0 {
		return fmt.Errorf("the path %q lacks a field's name", path)
	}
	return nil
}

// requirePaths checks that there are paths, and that each leads to a field.
func requirePaths(in node.Layout, paths []string, findings *connectors.Findings) {
	if len(paths) == 0 {
		findings.Refuse(errNoFields)
	}
	for _, path := range paths {
		if err := checkPath(in, path); err != nil {
			findings.Refuse(err)
		} else {
			in.Require(path, findings)
		}
	}
}

// requirePairs is requirePaths for the first halves of pairs, which must differ.
func requirePairs(in node.Layout, pairs [][2]string, findings *connectors.Findings) {
	var paths []string
	for _, pair := range pairs {
		if slices.Contains(paths, pair[0]) {
			findings.Refuse(fmt.Errorf("%q is named twice", pair[0]))
		} else {
			paths = append(paths, pair[0])
		}
	}
	requirePaths(in, paths, findings)
}

// known finds the column at a path, and whether the layout is certain of it.
func known(in node.Layout, path string) (column connectors.Column, certain bool) {
	column, found := in.Require(path, new(connectors.Findings))
	_, certain = in.Trail(path)
	return column, found && certain
}

// topField is the top-level field that a path starts in.
func topField(in node.Layout, path string) string {
	name, _ := node.Cut(slices.Concat(connectors.ColumnNames(in.Columns), in.Key), path)
	return name
}

// protectKey refuses a path that is, or lies in, a field of the key.
func protectKey(in node.Layout, path string) error {
	if !slices.Contains(in.Key, topField(in, path)) {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%q is part of the key of %s", path, in.Source),
		"leave it as it is, or give the target another key with write_to(..., pk=[...])")
}
