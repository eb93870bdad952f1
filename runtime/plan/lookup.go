package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node/lookup"
	"tap/runtime/node/sqlexpr"
)

func (r *routeBuilder) addLookup(ctx context.Context, step graph.Step, adjacent bool) {
	r.needWholeRows(step)
	spec := *step.Lookup
	input := Input{
		ID: fmt.Sprintf("%s lookup %d", r.statePrefix, r.lookups), Parent: r.Root.ID, Label: step.Label(), Step: step.Index, Name: TableName{spec.DataSource, spec.Table},
		Read: graph.Read{DataSource: spec.DataSource, DDL: r.Root.Read.DDL, Tuning: spec.Tuning}, Stream: spec.Stream,
	}
	r.lookups++
	if spec.DataSource == r.Root.Name.DataSource && spec.Tuning == (graph.ReadTuning{}) {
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
	var stages []Stage
	layout := layoutOf(input)
	if op := selection(&input); op != nil {
		stages, layout = append(stages, rowWise(step.Method(), op)), op.Out
	}
	stages = append(stages, rowWise(step.Method(), readCheck(layout, neededBy(spec), true)))
	if spec.Filter != "" {
		filter, findings := sqlexpr.Filter(graph.Filter{Condition: spec.Filter}, layout)
		r.findings.Add(step.Label()+": filter", findings)
		stages, input.Matching.Unpads = append(stages, rowWise(step.Method(), &filter)), filter.Unpads
	}
	planned, findings := lookup.Plan(spec, r.layout, layout, func(left, right connectors.Column) (connectors.Comparison, error) {
		return r.comparison(ctx, left, right)
	})
	r.findings.Add(step.Label(), findings)
	r.layout, input.Matching.Rule = planned.Out, planned.Rule
	input.Matching.Unpads = input.Matching.Unpads || planned.Unpads
	r.selective = r.selective || spec.Required
	if !adjacent || len(r.Stages) == 0 || r.Stages[len(r.Stages)-1].Lookups == nil {
		r.addStage("join", Stage{Method: step.Method(), New: r.joinAt(len(r.Stages))})
	}
	join := &r.Stages[len(r.Stages)-1]
	join.Steps = append(join.Steps, step.Index)
	join.Sides = append(join.Sides, &Route{Root: input, Stages: stages})
	join.Lookups = append(join.Lookups, planned)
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
