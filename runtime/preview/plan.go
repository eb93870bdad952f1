package preview

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// leastPlanningTime allows for a source that learns its tables by reading them, as a Singer tap may.
const leastPlanningTime = 30 * time.Second

func (r *run) planInTime(ctx context.Context) ([]*plan.Route, error) {
	limit := max(r.Timeout, leastPlanningTime)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	routes, err := r.plan(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, connectors.WithRemedy(fmt.Errorf("the flow's tables were not described within %v", limit), "check its sources with desc, or allow longer with -t SECONDS")
	}
	return routes, err
}

// plan plans the flow as the engine would.
func (r *run) plan(ctx context.Context) ([]*plan.Route, error) {
	flow := r.flow
	finished := len(flow.Steps) == 0 || flow.Steps[len(flow.Steps)-1].Write != nil
	if flow.Sync == graph.SyncCDC {
		r.warn("the flow is only_cdc(), so it writes each of these rows only once that changes")
	}
	if finished {
		if err := flow.Validate(); err != nil {
			return nil, err
		}
		return r.routes(plan.Build(ctx, flow, r.conns))
	}
	// The keys and logs that following changes needs can still be given by later calls.
	flow.Sync, flow.CDCStart, flow.Schedule = graph.SyncFull, time.Time{}, ""
	if err := extended(flow, graph.Step{Union: &graph.Union{}}, graph.Step{Write: &graph.Write{Key: []string{"key"}}}).Validate(); err != nil {
		return nil, err
	}
	return r.planUnfinished(ctx, flow)
}

// planUnfinished assumes a plain write_to, under which include keeps the key.
// A flow that such a write would not suit is taken to be getting a pk=.
func (r *run) planUnfinished(ctx context.Context, flow graph.Flow) ([]*plan.Route, error) {
	if !slices.ContainsFunc(flow.Steps[1:], func(s graph.Step) bool { return s.Union != nil || s.Read != nil }) {
		write := &graph.Write{}
		if built, findings := plan.Build(ctx, extended(flow, graph.Step{Write: write}), r.conns); findings.Err() == nil {
			r.standIn = write
			return r.routes(built, findings)
		}
	}
	return r.routes(plan.Build(ctx, flow, r.conns))
}

func extended(flow graph.Flow, steps ...graph.Step) graph.Flow {
	flow.Steps = slices.Concat(flow.Steps, steps)
	return flow
}

func (r *run) routes(built *plan.Plan, findings connectors.Findings) ([]*plan.Route, error) {
	r.result.Warnings = append(r.result.Warnings, findings.Warnings...)
	for _, problem := range built.CheckKeyless().Problems {
		r.warn("save() refuses this: %v", problem)
	}
	return built.Routes, findings.Err()
}
