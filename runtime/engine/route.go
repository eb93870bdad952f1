package engine

import (
	"context"
	"fmt"
	"slices"

	"tap/runtime/plan"
	"tap/runtime/state"
)

// stage is one step of a route. It may change the units in place.
type stage interface {
	process(ctx context.Context, b *batch, units []unit) ([]unit, error)
}

// route carries one table's rows to its targets.
type route struct {
	*session
	root   *input
	stages []stage
	// steps is [plan.Stage.Steps] for each stage.
	steps   [][]int
	joins   []*joinStage
	targets []*target
	// live is [plan.Route.Live].
	live bool
}

func (s *session) makeRoutes(_ context.Context, txn *state.Txn) error {
	for _, spec := range s.plan.Routes {
		s.routes = append(s.routes, s.newRoute(spec))
	}
	defer s.tally.follow(s.inputs)
	return s.resumeInputs(txn)
}

func (s *session) newRoute(spec *plan.Route) *route {
	r := &route{session: s, live: spec.Live}
	var indexes []state.Space
	for _, step := range spec.Stages {
		switch r.steps = append(r.steps, step.Steps); {
		case step.Op != nil:
			r.stages = append(r.stages, &opStage{route: r, method: step.Method, op: step.Op})
		case step.Join != nil:
			join := r.newJoinStage(fmt.Sprintf("%s/join %d", spec.Root.ID, len(r.joins)), step.Join)
			r.stages, r.joins = append(r.stages, join), append(r.joins, join)
			indexes = append(indexes, join.RootIndex())
		default:
			t := s.targets[slices.Index(s.plan.Targets, step.Target)]
			out := &outlet{route: r, target: t, keys: state.Named(fmt.Sprintf("%s/write %d/keys", spec.Root.ID, len(r.targets)))}
			r.stages, r.targets = append(r.stages, out), append(r.targets, t)
			if t.Tracked {
				indexes = append(indexes, out.keys)
			}
		}
	}
	r.root = s.newInput(r, spec.Root)
	r.root.indexes = indexes
	return r
}

// feed runs each input's units through the route: the children's into the
// joins, and then the root's down the stages.
func (r *route) feed(ctx context.Context, b *batch, unitsOf func(*input) []unit) error {
	touched := false
	for _, join := range r.joins {
		for i, child := range join.children {
			if units := unitsOf(child.input); len(units) > 0 {
				touched = true
				child.markSeen(b.txn, units)
				child.takeBack(b.txn, units)
				if err := join.putChildren(ctx, b, i, units); err != nil {
					return err
				}
			}
		}
	}
	units := unitsOf(r.root)
	if len(units) == 0 && !touched {
		return nil
	}
	r.root.markSeen(b.txn, units)
	r.root.takeBack(b.txn, units)
	r.root.forgetNullKeys(b.txn, units)
	r.tally.passed([]int{r.root.Step}, len(units), len(units))
	return r.process(ctx, b, units)
}

func (r *route) process(ctx context.Context, b *batch, units []unit) error {
	rows := countRows(units)
	for i, stage := range r.stages {
		var err error
		if units, err = stage.process(ctx, b, units); err != nil {
			return err
		}
		units = withoutFailed(units)
		entered := rows
		rows = countRows(units)
		r.tally.passed(r.steps[i], entered, rows)
	}
	return nil
}

func countRows(units []unit) (rows int) {
	for i := range units {
		rows += len(units[i].rows)
	}
	return rows
}

func withoutFailed(units []unit) []unit {
	return slices.DeleteFunc(units, func(u unit) bool { return u.failed })
}

func (r *route) hasJoin() bool { return len(r.joins) > 0 }

func (r *route) hasBacklog() bool {
	return slices.ContainsFunc(r.joins, func(j *joinStage) bool { return j.HasBacklog() && j.isLoaded() })
}
