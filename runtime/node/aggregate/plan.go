// Package aggregate has the operators in which a row of the result depends on many rows:
// groups, for group_by and aggregate, and top. docs/reference/aggregates.md describes them.
//
// Both keep what each key of an input last contributed. A change takes that out and puts
// the new rows in, so it needs no before-image, and a replay changes nothing. The state is a
// function of the inputs' rows, whatever the order or the batches in which they came.
package aggregate

import (
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/state"
)

// TotalKey names the key of the one row of an aggregate with no group_by. Its value is 1.
const TotalKey = "_id"

// Planned is a planned operator, which makes a relation of its own.
type Planned struct {
	// Out is set even when planning found problems.
	Out node.Layout
	// Unpads means that it reads a padded column without its padding.
	Unpads bool

	newSummary func(spaces, Options) summary
}

// Options are what a flow tells its operator.
type Options struct {
	// Inputs has the ID of each input's relation. They are the branches of a union.
	// The rows of one that an earlier session had, and this one lacks, are taken out.
	Inputs []string
	// ChangesOnly means that what only Silent changes have brought about is given as
	// Silent, and so is the first pass. A logged change gives its keys even if they seem unchanged.
	ChangesOnly bool
}

// New makes the operator, which is also a [dataflow.Rereader] and has the method Refresh(*state.Txn).
func (p Planned) New(state string, options Options) dataflow.Operator {
	return newOperator(spaces(state), p.newSummary(spaces(state), options), options)
}

// Spaces lists all that an operator with these inputs may keep its state in.
func Spaces(name string, inputs []string) (all []state.Space) {
	for _, space := range []string{"progress", "marks", "groups", "members", "seen", "partitions", "ranks", "kept"} {
		all = append(all, spaces(name).named(space))
	}
	for _, id := range inputs {
		all = append(all, spaces(name).input(id).index)
	}
	return all
}

// spaces is the name of one operator's state.
type spaces string

// named has the version of the stored formats.
func (s spaces) named(name string) state.Space { return state.Named(string(s) + "/v1/" + name) }

// PlanGroups plans a group_by, an aggregate, or one after the other. The other may be nil.
func PlanGroups(groupBy, aggregate *graph.Expressions, in node.Layout) (planned Planned, groupFindings, aggregateFindings connectors.Findings) {
	grouping, groupFindings, aggregateFindings := sqlexpr.Group(groupBy, aggregate, in)
	out := node.Layout{Source: "the result of aggregate"}
	if aggregate == nil {
		out.Source = "the result of group_by"
	}
	if len(grouping.Keys) == 0 {
		out.Columns = []connectors.Column{{Name: TotalKey, Kind: connectors.KindInt}}
		if slices.ContainsFunc(grouping.Results, func(f sqlexpr.Field) bool { return f.Column.Name == TotalKey }) {
			aggregateFindings.Refuse(connectors.WithRemedy(fmt.Errorf("%q is the key of the one row that there is with no group_by", TotalKey), "give the result another name"))
		}
	}
	for _, field := range slices.Concat(grouping.Keys, grouping.Results) {
		out.Columns = append(out.Columns, field.Column)
		out.Open = out.Open || field.Guessed
	}
	names := connectors.ColumnNames(out.Columns)
	out.Key = slices.Clip(names[:max(1, len(grouping.Keys))])
	planned = Planned{Out: out, Unpads: grouping.Unpads}
	planned.newSummary = func(s spaces, _ Options) summary { return newGroups(s, grouping, names) }
	return planned, groupFindings, aggregateFindings
}

// PlanTop plans a top. With one input a row keeps its key, and with several the key
// is the ID of the input's relation and then that key.
func PlanTop(spec graph.Top, in node.Layout) (Planned, connectors.Findings) {
	var findings connectors.Findings
	if spec.Rows < 1 {
		findings.Refuse(errors.New("n must be at least 1"))
	}
	order, orderFindings := sqlexpr.OrderBy(spec.OrderBy, in)
	findings.Add("order_by", orderFindings)
	per, perFindings := sqlexpr.OrderByPaths(spec.Per, in)
	findings.Add("per", perFindings)
	planned := Planned{Out: in, Unpads: order.Unpads || per.Unpads}
	planned.newSummary = func(s spaces, options Options) summary { return newTop(s, spec.Rows, per, order, options.Inputs) }
	return planned, findings
}
