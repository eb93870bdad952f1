package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/aggregate"
	"tap/runtime/node/mask"
)

// A summarising step needs all of its rows in one operator. Where several tables lead to
// one, each has a route up to it, and the last of those goes on with the others merged in.

// meeting is the routes that come to one summarising step.
type meeting struct {
	// expected counts those that have yet to come.
	expected int
	arrived  []*routeBuilder
}

// expectMeetings counts the routes that will come to each summarising step together.
func expectMeetings(branches []graph.Branch, roots [][]Input) map[int]*meeting {
	meetings := map[int]*meeting{}
	// A route ends at a meeting unless it is the last to come, so only that one goes on to the next.
	last := map[int]int{}
	for i, branch := range branches {
		for _, step := range branch.Steps {
			if step.Summarises() && len(roots[i]) > 0 {
				last[step.Index] = i
			}
		}
	}
	for i, branch := range branches {
		routes := len(roots[i])
		for place, step := range branch.Steps {
			isSecond := place > 0 && isPair(branch.Steps[place-1:])
			if !step.Summarises() || isSecond || routes == 0 || !isMerging(branches, step, branch.Steps[place:]) {
				continue
			}
			if meetings[step.Index] == nil {
				meetings[step.Index] = new(meeting)
			}
			meetings[step.Index].expected += routes
			routes = 0
			if last[step.Index] == i {
				routes = 1
			}
		}
	}
	return meetings
}

// isPair reports whether steps begin with a group_by and its aggregate.
func isPair(steps []graph.Step) bool {
	return len(steps) > 1 && steps[0].GroupBy != nil && steps[1].Aggregate != nil && steps[1].Index == steps[0].Index+1
}

// isMerging reports whether a step takes the rows of several tables as one. Those of one
// read_from are summarised each by itself, if each has a target of its own.
func isMerging(branches []graph.Branch, step graph.Step, rest []graph.Step) bool {
	var through []graph.Read
	for _, branch := range branches {
		if slices.ContainsFunc(branch.Steps, func(other graph.Step) bool { return other.Index == step.Index }) {
			through = append(through, *branch.Source.Read)
		}
	}
	if len(through) > 1 {
		return true
	}
	write := slices.IndexFunc(rest, func(s graph.Step) bool { return s.Write != nil })
	return (through[0].Pattern != "" || len(through[0].Tables) > 1) && (write < 0 || len(rest[write].Write.Tables) == 1)
}

// meet reports whether the route goes on through a step. If so, merged has the others that come to it.
func (r *routeBuilder) meet(step graph.Step) (merged []*routeBuilder, goesOn bool) {
	m := r.meetings[step.Index]
	if m == nil {
		return nil, true
	}
	m.expected--
	if m.expected > 0 {
		m.arrived = append(m.arrived, r)
		return nil, false
	}
	r.merges = true
	return m.arrived, true
}

// PlaceholderCheck is the Method of the stage that keeps out of a top the
// stand-in for an empty array, where that has no key and would not be written.
const PlaceholderCheck = "keep_null"

// prepareTop fits the rows that come to a top to the writes that follow it.
func (r *routeBuilder) prepareTop(top graph.Step, rest []graph.Step) {
	if len(r.key) == 0 && r.flow.FollowsChanges() && writesByOwnKey(rest) {
		r.refuse(top.Label(), connectors.WithRemedy(fmt.Errorf("the rows of %s have no key, so one that leaves the top could not be removed", r.Root.Name),
			"name the table's key with Source(..., key_properties=[...]), or the top's with write_to(..., pk=[...])"))
	}
	rest = untilRegrouping(rest)
	write := slices.IndexFunc(rest, func(s graph.Step) bool { return s.Write != nil })
	if write < 0 || !r.multiplied {
		return
	}
	key := r.layout.Key
	if pk := rest[write].Write.Key; len(pk) > 0 {
		key = nil
		for _, field := range pk {
			key = append(key, sourceName(field, rest[:write]))
		}
	}
	dropKeyless := func(_ context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		if event.Placeholder && row.Key(key).HasNull() {
			return out, nil
		}
		return append(out, row), nil
	}
	r.signature = sign(r.signature, key)
	r.Stages = append(r.Stages, rowWise(PlaceholderCheck, &node.Op{Out: r.layout, NewFunc: node.Stateless(dropKeyless), Drops: true}))
}

// addSummary takes a top, or a group_by, an aggregate or the two together.
func (r *routeBuilder) addSummary(steps []graph.Step, merged []*routeBuilder) {
	first := steps[0]
	stage, in := Stage{Method: steps[len(steps)-1].Method()}, r.layout
	var inputs, names []string
	for _, from := range slices.Concat([]*routeBuilder{r}, merged) {
		from.needWholeRows(first)
		inputs, names = append(inputs, from.relationID()), append(names, from.layout.Source)
	}
	for _, other := range merged {
		in.Columns, in.Open = mergeColumns(in.Columns, other.layout.Columns), in.Open || other.layout.Open
		in = in.WithScripted(slices.Collect(maps.Keys(other.layout.Scripted))...)
		r.scripted, r.multiplied = r.scripted || other.scripted, r.multiplied || other.multiplied
		r.hasMaskedKey = r.hasMaskedKey || other.hasMaskedKey
		r.roots, r.signature = append(r.roots, other.roots...), sign(r.signature, other.signature)
		other.Into, other.IntoStage = &r.Route, len(r.Stages)
		stage.Merged = append(stage.Merged, &other.Route)
	}
	if merged != nil {
		in.Source = "the union"
	}
	planned := r.planSummary(steps, in)
	for _, from := range slices.Concat([]*routeBuilder{r}, merged) {
		from.Root.Matching.Unpads = from.Root.Matching.Unpads || planned.Unpads
	}
	for _, step := range steps {
		stage.Steps, r.signature = append(stage.Steps, step.Index), sign(r.signature, step.Logic())
	}
	options := aggregate.Options{Inputs: inputs, ChangesOnly: r.flow.Sync == graph.SyncCDC}
	stage.New = func(_ dataflow.Env, state string) dataflow.Operator { return planned.New(state, options) }
	stage.Relation = &dataflow.Relation{
		Name: "the groups of " + strings.Join(names, " and "), DataSource: r.Root.Name.DataSource, Table: r.Root.Name.Table,
		Key: planned.Out.Key, Retries: deadletter.MaxRetries,
	}
	if first.Top == nil {
		r.multiplied, r.scripted = false, r.scripted && planned.Out.Open
		r.grouped, r.hasMaskedKey = planned.Out.Key, false
	} else {
		r.grouped = slices.Concat(r.grouped, first.Top.Per)
		stage.Relation.Name, stage.Relation.Key = "the top of "+strings.Join(names, " and "), r.key
		if r.hasMaskedKey {
			stage.Relation.Hide = mask.Withhold
		}
		if merged != nil {
			stage.Relation.Key, r.multiplied = slices.Concat([]string{"input"}, r.key), true
		}
	}
	last := r.addStage("summary", stage)
	if r.merges {
		// The last of a table_re's routes may be another one tomorrow.
		r.statePrefix = fmt.Sprintf("%ssummary %d", r.idPrefix, r.summaryNumber(first))
		last.State, last.Relation.ID = r.statePrefix, r.statePrefix
		clear(r.stateful)
		r.lookups = 0
	}
	last.Spaces = aggregate.Spaces(last.State, inputs)
	r.layout, r.selective, r.summary = planned.Out, true, stage.Relation.ID
}

func (r *routeBuilder) planSummary(steps []graph.Step, in node.Layout) aggregate.Planned {
	first, last := steps[0], steps[len(steps)-1]
	if first.Top != nil {
		planned, findings := aggregate.PlanTop(*first.Top, in)
		r.findings.Add(first.Label(), findings)
		return planned
	}
	planned, ofGroups, ofAggregate := aggregate.PlanGroups(first.GroupBy, last.Aggregate, in)
	r.findings.Add(first.Label(), ofGroups)
	r.findings.Add(last.Label(), ofAggregate)
	return planned
}

// summaryNumber counts the summarising steps before one. No change to a flow but one of its shape moves it.
func (r *routeBuilder) summaryNumber(step graph.Step) (number int) {
	for _, earlier := range r.steps[:step.Index] {
		if earlier.Summarises() {
			number++
		}
	}
	return number
}

// relationID is that of the route's last stage so far.
func (r *routeBuilder) relationID() string {
	if r.summary != "" {
		return r.summary
	}
	return r.Root.ID
}

// checkMergedName refuses a write that would name its table after one of several that were summarised together.
func (r *routeBuilder) checkMergedName(write *graph.Write) error {
	if !r.merges || len(write.Tables) == 1 {
		return nil
	}
	return connectors.WithRemedy(errors.New("the rows of several tables have been summarised as one"), "name one table to write, as in %q", write.DataSource+".totals")
}

// regroups reports whether a step gives rows new keys, so that the earlier ones need not reach a target.
func regroups(step graph.Step) bool { return step.GroupBy != nil || step.Aggregate != nil }

// untilRegrouping is the steps before the first that does.
func untilRegrouping(steps []graph.Step) []graph.Step {
	if i := slices.IndexFunc(steps, regroups); i >= 0 {
		return steps[:i]
	}
	return steps
}

// writesByOwnKey reports whether the key that rows have before steps is that of a target.
func writesByOwnKey(steps []graph.Step) bool {
	return slices.ContainsFunc(untilRegrouping(steps), func(s graph.Step) bool { return s.Write != nil && len(s.Write.Key) == 0 })
}
