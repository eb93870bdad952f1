package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/js"
	"tap/runtime/node/lookup"
	"tap/runtime/node/py"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/node/unwind"
)

// routeBuilder is a route so far, and what its steps have done to the rows.
type routeBuilder struct {
	*builder
	Route
	layout         node.Layout
	prefix, suffix string
	lookups        int

	selective, multiplied, scripted bool
}

func (b *builder) route(ctx context.Context, root Input, steps []graph.Step) *Route {
	b.refuseIgnoredDeletes(root, steps)
	r := &routeBuilder{builder: b, Route: Route{Root: root}, layout: layoutOf(root)}
	if op := selection(&r.Root); op != nil {
		r.layout, r.Stages = op.Out, []Stage{{Method: "catalog", Op: op}}
	}
	isJoined := slices.ContainsFunc(steps, func(step graph.Step) bool { return step.Lookup != nil })
	firstUse := slices.IndexFunc(steps, func(step graph.Step) bool { return !onlyChoosesFields(step) })
	for i, step := range steps {
		if i == firstUse {
			r.Stages = append(r.Stages, Stage{Method: ReadCheck, Op: readCheck(r.layout, nil, isJoined)})
		}
		// With pk= on every write to come, the source's key needs no protection.
		if !slices.ContainsFunc(steps[i:], func(s graph.Step) bool { return s.Write != nil && len(s.Write.Key) == 0 }) {
			r.layout.Key = nil
		}
		switch {
		case step.RenameTable != nil:
			r.prefix, r.suffix = step.RenameTable.Prefix+r.prefix, r.suffix+step.RenameTable.Suffix
		case step.Lookup != nil:
			r.addLookup(ctx, step, i > 0 && steps[i-1].Lookup != nil)
		case step.Write != nil:
			r.addWrite(step)
		default:
			r.addOp(step)
		}
	}
	r.Live = b.flow.FollowsChanges() || slices.ContainsFunc(r.Inputs(), func(in Input) bool { return in.Mode.IsIncremental() })
	return &r.Route
}

func layoutOf(input Input) node.Layout {
	return node.Layout{Source: input.Name.String(), Columns: withOrigins(input), Key: input.Table.Key, Open: input.Table.Open}
}

func (r *routeBuilder) addOp(step graph.Step) {
	op, findings := planOp(step, r.layout)
	r.findings.Add(step.Label(), findings)
	if op.ChangedFields == nil {
		r.needWholeRows(step)
	}
	r.layout = op.Out
	r.Root.Matching.Unpads = r.Root.Matching.Unpads || op.Unpads
	r.selective = r.selective || op.Drops
	r.multiplied = r.multiplied || op.Multiplies
	r.scripted = r.scripted || step.JS != nil || step.Py != nil
	r.Stages = append(r.Stages, Stage{Method: step.Method(), Steps: []int{step.Index}, Op: &op})
}

func planOp(step graph.Step, in node.Layout) (node.Op, connectors.Findings) {
	switch {
	case step.Filter != nil:
		return sqlexpr.Filter(*step.Filter, in)
	case step.RowFilter != nil:
		return js.RowFilter(*step.RowFilter, in)
	case step.JS != nil:
		return js.Script(*step.JS, in)
	case step.AddFields != nil:
		return js.AddFields(*step.AddFields, in)
	case step.Py != nil:
		return py.Script(*step.Py, in)
	case step.Rename != nil:
		return fields.Rename(*step.Rename, in)
	case step.Include != nil:
		return fields.Include(*step.Include, in)
	case step.Exclude != nil:
		return fields.Exclude(*step.Exclude, in)
	case step.ExcludeType != nil:
		return fields.ExcludeType(*step.ExcludeType, in)
	case step.AdjustTime != nil:
		return fields.AdjustTime(*step.AdjustTime, in)
	case step.AddDate != nil:
		return fields.AddDate(*step.AddDate, in)
	case step.TypeAdjust != nil:
		return fields.TypeAdjust(*step.TypeAdjust, in)
	case step.Unwind != nil:
		return unwind.Plan(*step.Unwind, in)
	default:
		return node.Op{Out: in}, connectors.Problem(errors.New("the step is of no known kind"))
	}
}

func (r *routeBuilder) needWholeRows(step graph.Step) {
	if r.Root.Read.ChangedOnly {
		r.refuse(step.Label(), connectors.WithRemedy(errors.New("this node needs whole rows"), "leave out disable_filling_modified_data()"))
	}
}

func (r *routeBuilder) addLookup(ctx context.Context, step graph.Step, adjacent bool) {
	r.needWholeRows(step)
	spec := *step.Lookup
	input := Input{
		ID: fmt.Sprintf("%s lookup %d", r.Root.ID, r.lookups), Label: step.Label(), Step: step.Index, Name: TableName{spec.DataSource, spec.Table},
		Read: graph.Read{DataSource: spec.DataSource, DDL: r.Root.Read.DDL, Tuning: spec.Tuning}, Stream: spec.Stream,
	}
	if r.lookups++; spec.DataSource == r.Root.Name.DataSource && spec.Tuning == (graph.ReadTuning{}) {
		root := r.Root.Read.Tuning
		input.Read.Tuning = graph.ReadTuning{LoadBatch: root.LoadBatch, MaxRowsPerSecond: root.MaxRowsPerSecond}
	}
	var err error
	if input.Table, err = r.catalog.Describe(ctx, input.Name, ""); err != nil {
		r.refuse(step.Label(), err)
		r.layout.Open = true // later steps should not stumble over the missing fields
		return
	}
	r.chooseMode(ctx, &input)
	if len(input.Table.Key) == 0 && input.Mode != ByRereading && (input.Mode != ByLog || !input.Table.View) {
		r.refuse(step.Label(), errNoKey(input, "look up a Source(..., key_properties=[...])"))
	}
	var ops []*node.Op
	layout := layoutOf(input)
	if op := selection(&input); op != nil {
		ops, layout = append(ops, op), op.Out
	}
	ops = append(ops, readCheck(layout, neededBy(spec), true))
	if spec.Filter != "" {
		filter, findings := sqlexpr.Filter(graph.Filter{Condition: spec.Filter}, layout)
		r.findings.Add(step.Label()+": filter", findings)
		ops, input.Matching.Unpads = append(ops, &filter), filter.Unpads
	}
	child := Child{Input: input, Ops: ops}
	var findings connectors.Findings
	child.Lookup, findings = lookup.Plan(spec, r.layout, layout, func(left, right connectors.Column) (connectors.Comparison, error) {
		return r.comparison(ctx, left, right)
	})
	child.Input.Matching.Rule = child.Lookup.Rule
	r.findings.Add(step.Label(), findings)
	r.layout = child.Lookup.Out
	if !adjacent || len(r.Stages) == 0 || r.Stages[len(r.Stages)-1].Join == nil {
		r.Stages = append(r.Stages, Stage{Method: step.Method()})
	}
	stage := &r.Stages[len(r.Stages)-1]
	stage.Join, stage.Steps = append(stage.Join, child), append(stage.Steps, step.Index)
}
