package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/node/mask"
	"tap/runtime/node/sqlexpr"
)

// addLookup plans the lookup at the route's step i.
func (r *routeBuilder) addLookup(ctx context.Context, i int) {
	step, adjacent := r.way[i].Step, i > 0 && r.way[i-1].Lookup != nil
	r.needWholeRows(step)
	spec, id := *step.Lookup, fmt.Sprintf("%s lookup %d", r.statePrefix, r.lookups)
	r.lookups++
	planSide := r.tableSide
	if spec.Chain != nil {
		planSide = r.chainSide
	}
	side, layout := planSide(ctx, id, step, mask.Embedding(r.way, i))
	if side == nil {
		r.layout.Open = true // later steps should not stumble over the missing fields
		return
	}
	r.adopt(side, step)
	matching := &side.Root.Matching
	// A chain has masked its own rows. A table's are masked at once, unless the filter needs them as they are.
	isUnmasked := spec.Chain == nil && side.Root.Mask != nil
	if isUnmasked && !side.Root.Mask.AreNamedBy(spec.Filter, layout) {
		layout, isUnmasked = r.maskSide(side, layout), false
	}
	side.Stages = append(side.Stages, rowWise(step.Method(), readCheck(layout, neededBy(spec), true)))
	if spec.Filter != "" {
		filter, findings := sqlexpr.Filter(graph.Filter{Condition: spec.Filter}, layout)
		r.findings.Add(step.Label()+": filter", findings)
		if isUnmasked {
			filter = mask.Quieten(filter)
		}
		side.Stages = append(side.Stages, rowWise(step.Method(), &filter))
		matching.Unpads = matching.Unpads || filter.Unpads
	}
	if isUnmasked {
		layout = r.maskSide(side, layout)
	}
	r.checkMaskedJoin(i, layout)
	planned, findings := lookup.Plan(spec, r.layout, layout, func(left, right connectors.Column) (connectors.Comparison, error) {
		return r.comparison(ctx, left, right)
	})
	r.findings.Add(step.Label(), findings)
	matching.Rule, matching.Unpads = planned.Rule, matching.Unpads || planned.Unpads
	r.layout = planned.Out
	if side.Root.Name == r.Root.Name { // the child's columns cannot be told from the root's by their origins
		r.noteRewrites(step, layout)
	}
	r.selective = r.selective || spec.Required
	// A summary does not give its rows again when its table is read again, so the join must keep them.
	r.Live = r.Live || side.Live || r.summary != ""
	if !adjacent || len(r.Stages) == 0 || r.Stages[len(r.Stages)-1].Lookups == nil {
		r.addStage("join", Stage{Method: step.Method(), New: r.joinAt(len(r.Stages))})
	}
	join := &r.Stages[len(r.Stages)-1]
	side.signature = sign(side.signature, step.Logic())
	r.signature = sign(r.signature, side.signature)
	join.signature, join.Spaces = r.signature, lookup.Spaces(join.State)
	join.Steps = append(join.Steps, step.Index)
	join.Sides = append(join.Sides, side)
	join.Lookups = append(join.Lookups, planned)
}

// tableSide plans the way from a lookup's table. It gives nil if that cannot be described.
func (r *routeBuilder) tableSide(ctx context.Context, id string, step graph.Step, beyond []mask.Hop) (*Route, node.Layout) {
	spec := step.Lookup
	input := Input{
		ID: id, Label: step.Label(), Name: TableName{spec.DataSource, spec.Table},
		Read: r.inherited(graph.Read{DataSource: spec.DataSource, Tuning: spec.Tuning}), Stream: spec.Stream,
	}
	var err error
	if input.Table, err = r.catalog.Describe(ctx, input.Name, ""); err != nil {
		r.refuse(step.Label(), err)
		return nil, node.Layout{}
	}
	r.chooseMode(ctx, &input)
	r.planInputMask(&input, beyond)
	r.noteTexts(input)
	r.refuse(step.Label(), checkChildKey(input))
	side := &Route{Root: input, signature: readSignature(input)}
	if op := selection(&side.Root); op != nil {
		side.Stages = []Stage{rowWise(step.Method(), op)}
		return side, op.Out
	}
	return side, layoutOf(side.Root)
}

// chainSide is tableSide for a chain.
func (r *routeBuilder) chainSide(ctx context.Context, id string, step graph.Step, beyond []mask.Hop) (*Route, node.Layout) {
	steps := slices.Clone(step.Lookup.Chain.Steps)
	for i, inner := range steps {
		if inner.Read != nil {
			steps[i].Read = new(r.inherited(*inner.Read))
		}
	}
	isScript := func(s graph.Step) bool { return s.JS != nil || s.Py != nil }
	r.scripted = r.scripted || slices.ContainsFunc(step.Lookup.Chain.Flow().AllSteps(), isScript)
	return r.chain(ctx, id, steps, beyond)
}

// inherited gives a child's read the root's DDL and, on the same data source, its pace.
func (r *routeBuilder) inherited(read graph.Read) graph.Read {
	root := r.Root.Read
	read.DDL = read.DDL || root.DDL
	if read.DataSource == root.DataSource && read.Tuning == (graph.ReadTuning{}) {
		read.Tuning = graph.ReadTuning{LoadBatch: root.Tuning.LoadBatch, MaxRowsPerSecond: root.Tuning.MaxRowsPerSecond}
	}
	return read
}

// checkChildKey refuses a table with no key, unless it is read whole each time.
func checkChildKey(in Input) error {
	if len(in.Table.Key) > 0 || in.Mode == ByRereading || in.Mode == ByLog && in.Table.View {
		return nil
	}
	return errNoKey(in, "look up a Source(..., key_properties=[...])")
}

// adopt gives a side's inputs the place of their lookup, and a parent if they have none within it.
func (r *routeBuilder) adopt(side *Route, step graph.Step) {
	side.Root.Step, side.Root.Parent = step.Index, cmp.Or(side.Root.Parent, r.Root.ID)
	for _, stage := range side.Stages {
		for _, inner := range slices.Concat(stage.Sides, stage.Merged) {
			r.adopt(inner, step)
		}
	}
}

// joinAt makes the join of a stage, with the lookups that it has once the route is complete.
func (r *routeBuilder) joinAt(stage int) func(dataflow.Env, string) dataflow.Operator {
	return func(env dataflow.Env, state string) dataflow.Operator {
		options := lookup.Options{Live: r.Live, ChangesOnly: r.flow.Sync == graph.SyncCDC, Cache: &r.lookedUp}
		return lookup.NewJoin(env, state, r.Stages[stage].Lookups, options)
	}
}

// neededBy picks the child's fields that a lookup may use.
func neededBy(spec graph.Lookup) func(field string) bool {
	if len(spec.Includes) == 0 {
		return nil
	}
	return func(field string) bool {
		isJoined := slices.ContainsFunc(spec.Relation, func(pair [2]string) bool { return pair[1] == field || strings.HasPrefix(pair[1], field+".") })
		return isJoined || slices.Contains(spec.Includes, field) || strings.Contains(strings.ToLower(spec.Filter+" "+spec.OrderBy), strings.ToLower(field))
	}
}
