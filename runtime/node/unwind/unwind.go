// Package unwind plans flat_unwind and embedded_unwind, which make a row from
// each element of an array.
//
// The element takes the array's place, or its fields do. The index counts from
// zero, and is the row's last top-level field.
package unwind

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// Plan makes the operator. The index joins the layout's key, if it has one.
func Plan(spec graph.Unwind, in node.Layout) (node.Op, connectors.Findings) {
	p := planner{spec: spec}
	p.checkOptions()
	p.checkArray(in)
	out := in
	out.Columns, out.Open = p.columns(in.Columns, spec.Path, in.Open)
	out = p.addIndex(out)
	return node.Op{
		Out:        out,
		NewFunc:    func(node.Env) (node.Func, error) { return (&unwinder{spec: spec, absent: p.absent}).unwind, nil },
		Drops:      true,
		Multiplies: true,
	}, p.findings
}

type planner struct {
	spec     graph.Unwind
	findings connectors.Findings
	// absent is spread in place of a missing element: a null for each certain field.
	absent connectors.Record
}

func (p *planner) checkOptions() {
	if p.spec.Objects && !p.spec.Flat {
		p.findings.Refuse(errors.New(`only flat_unwind takes array_elem="OBJECT"`))
	}
	if !p.spec.Objects && p.spec.Joiner != "" && p.spec.Joiner != "_" {
		p.findings.Refuse(connectors.WithRemedy(errors.New("joiner has no effect on elements that stay whole"),
			`add array_elem="OBJECT", or leave joiner out`))
	}
}

func (p *planner) checkArray(in node.Layout) {
	if p.spec.Path == "" {
		p.findings.Refuse(errors.New("the path of the array is empty"))
		return
	}
	array, found := in.Require(p.spec.Path, &p.findings)
	trail, certain := in.Trail(p.spec.Path)
	if len(trail) > 0 && slices.Contains(in.Key, trail[0].Name) {
		p.findings.Refuse(connectors.WithRemedy(fmt.Errorf("%q is part of the key of %s", p.spec.Path, in.Source), remedyKey))
	}
	if found {
		trail = trail[:len(trail)-1]
	}
	for _, parent := range trail {
		if parent.Kind == connectors.KindArray {
			p.findings.RefuseIfCertain(certain, errWithinArray(p.spec.Path, parent.Name))
		}
	}
	if k := array.Kind; k != connectors.KindArray && k != connectors.KindAny && k != connectors.KindNull {
		p.findings.RefuseIfCertain(certain, errNotArray(p.spec.Path, k))
	}
}

// columns puts the element in the array's place, and says whether that level is
// then a guess.
func (p *planner) columns(columns []connectors.Column, path string, open bool) ([]connectors.Column, bool) {
	name, rest := node.Cut(connectors.ColumnNames(columns), path)
	i := connectors.ColumnIndex(columns, name)
	if i < 0 {
		return columns, open
	}
	column := columns[i]
	if rest != "" {
		if column.Fields != nil {
			column.Fields, column.Open = p.columns(column.Fields, rest, open || column.Open)
		}
		return slices.Concat(columns[:i], []connectors.Column{column}, columns[i+1:]), open
	}
	guess := open || column.Fields == nil || column.Open
	element := []connectors.Column{p.whole(column)}
	if p.spec.Objects {
		element = p.spread(column, slices.Concat(columns[:i], columns[i+1:]), guess)
	}
	return slices.Concat(columns[:i], element, columns[i+1:]), guess
}

func (p *planner) whole(array connectors.Column) connectors.Column {
	if array.Fields == nil {
		return connectors.Column{Name: array.Name, Kind: connectors.KindAny, Nullable: true}
	}
	return connectors.Column{
		Name: array.Name, Kind: connectors.KindObject, Fields: array.Fields, Open: array.Open,
		Nullable: p.spec.KeepNull || array.Open,
	}
}

func (p *planner) spread(array connectors.Column, siblings []connectors.Column, guess bool) []connectors.Column {
	if !guess {
		p.absent = connectors.Record{Names: connectors.ColumnNames(array.Fields), Values: make([]connectors.Value, len(array.Fields))}
	}
	var columns []connectors.Column
	for _, field := range array.Fields {
		field.Name = array.Name + p.spec.Joiner + field.Name
		field.Nullable = field.Nullable || p.spec.KeepNull || guess
		if connectors.ColumnIndex(siblings, field.Name) >= 0 {
			p.findings.RefuseIfCertain(!guess, errSpreadClash(field.Name))
		} else {
			columns = append(columns, field)
		}
	}
	return columns
}

func (p *planner) addIndex(out node.Layout) node.Layout {
	name, keyed := p.spec.IndexName, len(out.Key) > 0
	switch {
	case name == "" && keyed:
		shared := fmt.Errorf("with no index, the rows from one array would share the key of %s", out.Source)
		p.findings.Refuse(connectors.WithRemedy(shared, remedyKey+", or set index_name"))
	case name == "":
	case connectors.ColumnIndex(out.Columns, name) >= 0 || slices.Contains(out.Key, name):
		p.findings.Refuse(errIndexClash(name))
	default:
		index := connectors.Column{Name: name, Kind: connectors.KindInt, Bits: 64, Nullable: p.spec.KeepNull && !keyed}
		out.Columns = append(slices.Clip(out.Columns), index)
		if keyed {
			out.Key = append(slices.Clip(out.Key), name)
		}
	}
	return out
}

// unwinder makes the rows, for one goroutine.
type unwinder struct {
	spec    graph.Unwind
	absent  connectors.Record
	parents node.ShapeCache[*parentShape]
	indexed node.ShapeCache[newNames]
}

// parentShape is the fields of the object that holds the array.
type parentShape struct {
	names    []string
	elements node.ShapeCache[newNames]
}

// newNames is the names of a result, unless two of them clash.
type newNames struct {
	names []string
	clash error
}

func (u *unwinder) unwind(_ context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
	elements, err := u.elements(row, u.spec.Path)
	if err != nil {
		return out, err
	}
	if len(elements) == 0 && u.spec.KeepNull {
		result, err := u.result(row, connectors.Null(), connectors.Null())
		if err != nil {
			return out, err
		}
		event.Placeholder = true
		return append(out, result), nil
	}
	start := len(out)
	for i, element := range elements {
		result, err := u.result(row, element, connectors.Int(int64(i)))
		if err != nil {
			return out[:start], fmt.Errorf("element %d of %q: %w", i, u.spec.Path, err)
		}
		out = append(out, result)
	}
	return out, nil
}

// elements reads the array. A null or missing one has none.
func (u *unwinder) elements(parent connectors.Record, path string) ([]connectors.Value, error) {
	name, rest := node.Cut(parent.Names, path)
	switch v := parent.Get(name); {
	case v.Kind() == connectors.KindArray && rest == "":
		return v.Array(), nil
	case v.Kind() == connectors.KindArray:
		return nil, errWithinArray(u.spec.Path, name)
	case !v.IsNull() && rest == "":
		return nil, errNotArray(u.spec.Path, v.Kind())
	case v.Kind() == connectors.KindObject:
		return u.elements(v.Object(), rest)
	default:
		return nil, nil
	}
}

func (u *unwinder) result(row connectors.Record, element, index connectors.Value) (connectors.Record, error) {
	row, err := u.place(row, u.spec.Path, element)
	if err != nil || u.spec.IndexName == "" {
		return row, err
	}
	indexed := u.indexed.Get(row.Names, u.withIndex)
	return connectors.Record{Names: indexed.names, Values: append(row.Values, index)}, indexed.clash
}

func (u *unwinder) withIndex(names []string) newNames {
	if slices.Contains(names, u.spec.IndexName) {
		return newNames{clash: errIndexClash(u.spec.IndexName)}
	}
	return newNames{names: slices.Clip(append(names, u.spec.IndexName))}
}

// place puts an element where its array was. The result's values may be appended to.
func (u *unwinder) place(parent connectors.Record, path string, element connectors.Value) (connectors.Record, error) {
	name, rest := node.Cut(parent.Names, path)
	at := parent.Index(name)
	switch {
	case at < 0 || rest != "" && parent.Values[at].Kind() != connectors.KindObject:
		return connectors.Record{Names: parent.Names, Values: slices.Clip(parent.Values)}, nil
	case rest != "":
		inner, err := u.place(parent.Values[at].Object(), rest, element)
		return connectors.Record{Names: parent.Names, Values: splice(parent.Values, at, connectors.Object(inner))}, err
	case u.spec.Objects:
		return u.spread(parent, at, element)
	default:
		return connectors.Record{Names: parent.Names, Values: splice(parent.Values, at, element)}, nil
	}
}

func (u *unwinder) spread(parent connectors.Record, at int, element connectors.Value) (connectors.Record, error) {
	fields := u.absent
	if element.Kind() == connectors.KindObject {
		fields = element.Object()
	} else if !element.IsNull() {
		return parent, connectors.WithRemedy(fmt.Errorf("it is of type %s, not an object", element.Kind()),
			`use array_elem="BASIC" to keep each element whole`)
	}
	shape := u.parents.Get(parent.Names, func(names []string) *parentShape { return &parentShape{names: names} })
	spread := shape.elements.Get(fields.Names, func(names []string) newNames { return u.spreadNames(shape.names, at, names) })
	return connectors.Record{Names: spread.names, Values: splice(parent.Values, at, fields.Values...)}, spread.clash
}

func (u *unwinder) spreadNames(parent []string, at int, fields []string) newNames {
	joined := make([]string, len(fields))
	for i, field := range fields {
		joined[i] = parent[at] + u.spec.Joiner + field
		if twin := slices.Index(parent, joined[i]); twin >= 0 && twin != at {
			return newNames{clash: errSpreadClash(joined[i])}
		}
	}
	return newNames{names: slices.Clip(splice(parent, at, joined...))}
}

// splice copies list with one item replaced, and leaves room for the index.
func splice[T any](list []T, at int, items ...T) []T {
	spliced := make([]T, 0, len(list)+len(items))
	return append(append(append(spliced, list[:at]...), items...), list[at+1:]...)
}

// Each of these is found when planning if the layout shows it, and else on a row.

const remedyKey = "name the fields that tell the rows apart with write_to(..., pk=[...])"

func errNotArray(path string, kind connectors.Kind) error {
	err := fmt.Errorf("%q is of type %s, not an array", path, kind)
	if kind == connectors.KindText {
		return connectors.WithRemedy(err, `if it holds JSON, put type_adjust([(%q, "Array")]) first`, path)
	}
	return err
}

func errWithinArray(path, parent string) error {
	return connectors.WithRemedy(fmt.Errorf("%q lies inside the array %q", path, parent), "unwind %q first, with embedded_unwind", parent)
}

func errSpreadClash(name string) error {
	return connectors.WithRemedy(fmt.Errorf("an element's field would be named %q, which the row already has", name),
		"choose another joiner, or rename that field first")
}

func errIndexClash(name string) error {
	return connectors.WithRemedy(fmt.Errorf("the index would be named %q, which the row already has", name), "choose another index_name")
}
