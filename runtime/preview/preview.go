// Package preview works out the first rows that a flow would write. It only
// reads, never connects to a target, and keeps no state.
//
// It runs the flow's own dataflow on a few source rows at a time.
// Where the engine loads a lookup's whole table, it asks the source for just
// the children of those rows. A group_by, an aggregate or a top needs all of
// its input, which is read within the bounds into a temporary store.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// The defaults and limits of [Options].
const (
	DefaultRows    = 5
	MaxRows        = 10_000
	DefaultScan    = 100_000
	MaxScan        = 1_000_000_000
	DefaultTimeout = 10 * time.Second
)

// WouldStop starts a [Result.Error].
const WouldStop = "the flow would stop at "

var errOutOfTime = errors.New("out of time")

// Options choose the rows, and bound the work. Zero takes the default.
type Options struct {
	// Rows is how many rows to give for each target.
	Rows int
	// Steps asks for one row of each source table to be traced instead.
	Steps bool
	// Key picks one source row, as in "7", "7,eu" or "id=7,region=eu".
	Key string
	// Table picks one of the flow's source tables.
	Table string
	// Scan is the most rows to read in one search of a table.
	Scan int
	// Timeout bounds the reading of rows. Describing the tables may take as long again, or [leastPlanningTime].
	Timeout time.Duration
}

// Result is what a preview found.
type Result struct {
	Flow   string   `json:"flow"`
	Tables []*Table `json:"tables"`
	// Traces is set only for [Options.Steps].
	Traces []Trace `json:"traces,omitempty"`
	// Complete is false if a bound was reached, so that rows or children may be missing.
	Complete bool     `json:"complete"`
	Warnings []string `json:"warnings,omitempty"`
	// Error says which row would stop the flow. The rows before it are given.
	Error string `json:"error,omitempty"`
}

// run is one preview.
type run struct {
	Options
	flow   graph.Flow
	conns  *plan.Connections
	log    *slog.Logger
	env    dataflow.Env
	result Result
	// routes has all but those of lookups.
	routes []*route
	// busy says what is being done, for when time runs out.
	busy string
	// store is nil until a summary needs it, and folds numbers the summaries' states.
	store    *state.Store
	folds    int
	cleanups []func()
	// standIn is the write that ends a half-built flow, if it was given one.
	standIn *graph.Write
	// rejected has each rejected row's message once.
	rejected []string
}

// Run previews a flow, which need not be saved or have a write_to yet. log takes
// what scripts write. With an error, the result still has the warnings.
func Run(ctx context.Context, flow graph.Flow, connect plan.Connect, log *slog.Logger, options Options) (Result, error) {
	options.Rows, options.Scan = cmp.Or(options.Rows, DefaultRows), cmp.Or(options.Scan, DefaultScan)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	r := &run{Options: options, flow: flow, conns: plan.NewConnections(flow, connect), log: log}
	r.result = Result{Flow: flow.Name, Tables: []*Table{}, Complete: true}
	r.env = dataflow.Env{
		Env: node.Env{Log: log, Connect: r.conns.Conn}, Scripts: new(dataflow.Scripts), SkipsErrors: flow.SkipErrors > 0,
		Call: func(ctx context.Context, _ string, do func(context.Context) error) error { return do(ctx) },
	}
	r.atEnd(func() { _ = r.conns.Close() }) // nothing was written
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
	}()
	routes, err := r.planInTime(ctx)
	if err == nil {
		routes, err = r.chooseTable(routes)
	}
	if err == nil {
		err = r.follow(ctx, routes)
	}
	return r.result, cmp.Or(ctx.Err(), flow.Redact(err))
}

func (r *run) atEnd(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

// follows reports whether only what comes of one source row is shown.
func (r *run) follows() bool { return r.Key != "" || r.Steps }

func (r *run) chooses(name plan.TableName) bool {
	return r.Table == "" || r.Table == name.Table || r.Table == name.String()
}

// chooseTable gives, for a table that is summed up with others, the route that takes them all.
func (r *run) chooseTable(routes []*plan.Route) ([]*plan.Route, error) {
	var chosen []*plan.Route
	var names []string
	for _, route := range routes {
		name := route.Root.Name
		names = append(names, name.String())
		for route.Into != nil {
			route = route.Into
		}
		if r.chooses(name) && !slices.Contains(chosen, route) {
			chosen = append(chosen, route)
		}
	}
	if chosen == nil && r.Table != "" {
		return nil, connectors.WithRemedy(fmt.Errorf("the flow has no read_from of the table %q", r.Table), "it reads %q", names)
	}
	return chosen, nil
}

func (r *run) follow(ctx context.Context, planned []*plan.Route) error {
	limited, cancel := context.WithTimeoutCause(ctx, r.Timeout, errOutOfTime)
	defer cancel()
	for _, spec := range planned {
		route := r.newRoute(spec, r.flow.Steps, false)
		if len(spec.Stages) == 0 || spec.Stages[len(spec.Stages)-1].Target == nil {
			route.addStage(plan.Stage{})
		}
		if r.result.Error != "" || limited.Err() != nil {
			continue
		}
		if err := route.gather(limited); err != nil && !errors.Is(context.Cause(limited), errOutOfTime) {
			return err
		} else if err != nil {
			r.fallShort("stopped after %v at %s, so rows may be missing; -t SECONDS allows longer", r.Timeout, r.busy)
		}
		if trace := route.trace(); trace != nil {
			r.result.Traces = append(r.result.Traces, *trace)
		}
	}
	if r.Key != "" && r.result.Complete && !slices.ContainsFunc(r.routes, func(route *route) bool { return route.first != nil }) {
		return errNoSuchKey(r.Key, planned)
	}
	r.collect()
	return nil
}

func (r *run) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.result.Warnings, warning) {
		r.result.Warnings = append(r.result.Warnings, warning)
	}
}

// fallShort says that a bound was reached.
func (r *run) fallShort(format string, args ...any) {
	r.result.Complete = false
	r.warn(format, args...)
}

// reject does with a rejected row what the flow would: it sets it aside, or stops.
func (r *run) reject(row string, cause error) {
	message := row + ": " + cause.Error()
	if slices.Contains(r.rejected, message) || r.result.Error != "" {
		return
	}
	r.rejected = append(r.rejected, message)
	if len(r.rejected) > r.flow.SkipErrors {
		r.result.Error = WouldStop + message
	} else if len(r.rejected) <= r.Rows {
		r.warn("the flow would set aside %s", message)
	} else {
		r.warn("the flow would set aside more rows too")
	}
}

func (r *run) rejectChange(change *dataflow.Change) {
	r.reject(change.From.Describe(change.Key), errors.Unwrap(change.Err))
}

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
		return r.routesOf(plan.Build(ctx, flow, r.conns))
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
			return r.routesOf(built, findings)
		}
	}
	return r.routesOf(plan.Build(ctx, flow, r.conns))
}

func extended(flow graph.Flow, steps ...graph.Step) graph.Flow {
	flow.Steps = slices.Concat(flow.Steps, steps)
	return flow
}

func (r *run) routesOf(built *plan.Plan, findings connectors.Findings) ([]*plan.Route, error) {
	if len(findings.Problems) == 0 {
		masks := built.CheckMasks()
		findings.Problems, findings.Warnings = masks.Problems, append(findings.Warnings, masks.Warnings...)
	}
	r.result.Warnings = append(r.result.Warnings, findings.Warnings...)
	for _, problem := range built.CheckKeyless().Problems {
		r.warn("save() refuses this: %v", problem)
	}
	return built.Routes, findings.Err()
}
