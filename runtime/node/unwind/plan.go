// Package unwind plans flat_unwind and embedded_unwind, which make a row from
// each element of an array.
//
// The element takes the array's place, or its fields do. The index counts from
// zero, and is the row's last top-level field.
package unwind

import (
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
