package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"tap/internal/await"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/preflight"
)

// A waiting flow looks at the others again after a pause that grows between these.
const (
	firstEventPause   = 50 * time.Millisecond
	longestEventPause = time.Second
)

// The statuses that only an [Awaited] has.
const (
	// StatusMissing means that no flow of the name is saved.
	StatusMissing = "missing"
	// StatusNotOnCluster means that the other flow has not been started on the waiting one's cluster.
	StatusNotOnCluster = "not_on_cluster"
	statusUnknown      = "unknown"
)

// Milestones are what a flow has been through since its last reset. They outlast its runs.
type Milestones struct {
	// HasLoaded means that it has finished a load or, with none to make, has followed changes.
	HasLoaded bool `json:"has_loaded,omitempty"`
	// HasEnded means that the stop command has ended its following of changes.
	HasEnded bool `json:"has_ended,omitempty"`
}

// Reached reports whether the flow has had an event since its last reset.
func (o Observation) Reached(event graph.Event) bool {
	switch {
	case !slices.Contains(o.Sync.Events(), event):
		return false
	case event == graph.EventLoadStart:
		return o.HasProgress
	case event == graph.EventCDCEnd, event == graph.EventEnd && o.Sync != graph.SyncFull:
		return o.HasEnded
	}
	return o.HasLoaded || o.Loaded
}

// EndsByStop reports whether the stop command, having left the flow as observed, is to set HasEnded.
func (o Observation) EndsByStop() bool {
	return o.Status.Status == StatusStop && !o.HasEnded && o.Reached(graph.EventCDCStart)
}

// Awaited is an event that has not come.
type Awaited struct {
	graph.Dependency
	// Status is that of the other flow.
	Status string `json:"status"`
}

// String also says what keeps the other flow from getting there.
func (a Awaited) String() string {
	hindrance := map[string]string{
		StatusEdit: "has not been started", StatusStop: "is stopped", StatusError: "has failed", StatusMissing: "does not exist",
		StatusOnCluster: "is on a cluster, and this flow is not", StatusNotOnCluster: "has not been started on this cluster",
		statusUnknown: "cannot be read",
	}[a.Status]
	if hindrance == "" {
		return a.Dependency.String()
	}
	return fmt.Sprintf("%s (%s %s)", a.Dependency, a.Flow, hindrance)
}

// Waiting reports whether the flow has been started, and waits for other flows.
func (s Status) Waiting() bool { return len(s.WaitingFor) > 0 }

// Awaits spells WaitingFor.
func (s Status) Awaits() string {
	events := make([]string, len(s.WaitingFor))
	for i, awaited := range s.WaitingFor {
		events[i] = awaited.String()
	}
	return strings.Join(events, ", ")
}

// Gate holds back a flow that has no progress, in its own process, until the events that it depends on have come.
type Gate struct {
	Flow    graph.Flow
	Connect plan.Connect
	Log     *slog.Logger
	// Observe looks at another flow. For one that it cannot see, it gives only a status that says why.
	Observe func(ctx context.Context, name string) (Observation, error)
	// Report is told what the flow waits for whenever that changes, and nil at the end of a wait.
	Report func([]Awaited)
}

// Pass waits, and then makes the checks that a save may have put off. It is not open if ctx ends first.
func (g Gate) Pass(ctx context.Context) (open bool, err error) {
	if len(g.Flow.Depends) == 0 {
		return true, nil
	}
	var reported []Awaited
	err = await.Doubling(ctx, firstEventPause, longestEventPause, func() (bool, error) {
		awaited, unreadable, err := g.look(ctx)
		if err != nil || ctx.Err() != nil || slices.Equal(awaited, reported) {
			return len(awaited) == 0, err
		}
		reported = awaited
		g.Report(awaited)
		if unreadable != nil {
			g.Log.Warn("cannot read a flow that this one depends on", "error", unreadable)
		} else if awaited != nil {
			g.Log.Info("waiting", "for", Status{WaitingFor: awaited}.Awaits())
		}
		return len(awaited) == 0, nil
	})
	if err == nil {
		g.Log.Info("the events that the flow depends on have come")
		found := preflight.Check(ctx, g.Flow, g.Connect)
		for _, warning := range found.Warnings {
			g.Log.Warn(warning)
		}
		err = found.Err()
	}
	if ctx.Err() != nil {
		return false, nil //nolint:nilerr // a stop is no failure
	}
	return err == nil, err
}

// look lists the events that have not come. It fails for one that never can.
func (g Gate) look(ctx context.Context) (awaited []Awaited, unreadable, err error) {
	for _, dependency := range g.Flow.Depends {
		other, err := g.Observe(ctx, dependency.Flow)
		if err != nil {
			other, unreadable = Observation{Status: Status{Status: statusUnknown}}, err
		}
		if err := dependency.CheckSync(other.Sync); err != nil {
			return nil, nil, err
		}
		if !other.Reached(dependency.Event) {
			awaited = append(awaited, Awaited{dependency, other.Status.Status})
		}
	}
	return awaited, unreadable, nil
}

// checkDepends also tells which tables may be missing until the flow begins. expected is nil for one that will not wait.
func (c *Controller) checkDepends(ctx context.Context, flow graph.Flow, options SaveOptions) (expected func(graph.TableRef) bool, warnings []string, err error) {
	others, err := c.othersOf(ctx, flow)
	if err != nil {
		return nil, nil, err
	}
	warnings, err = others.check(flow)
	if len(flow.Depends) == 0 {
		return nil, warnings, err
	}
	stored, _ := c.stored(ctx, flow.Name) // the save itself meets any fault
	if !stored.Observed.HasProgress || options.Reset {
		expected = others.expectedBy(flow)
	}
	return expected, warnings, err
}

// otherFlows are the flows of a home and its back end, by name.
type otherFlows map[string]home.SavedFlow

// othersOf asks the back end only for a flow that depends on some.
func (c *Controller) othersOf(ctx context.Context, flow graph.Flow) (others otherFlows, err error) {
	var remote []Placed
	if len(flow.Depends) > 0 {
		remote, err = c.backend.Remote(ctx)
	}
	others = otherFlows{}
	for _, other := range remote {
		others[other.Name] = other.SavedFlow
	}
	saved, _ := c.home.SavedFlows() // an unreadable flow counts as one that is not saved
	for _, other := range saved {
		others[other.Name] = other
	}
	delete(others, flow.Name)
	return others, err
}

// check only warns of what a later save of another flow may mend.
func (o otherFlows) check(flow graph.Flow) (warnings []string, err error) {
	names, graphs := slices.Sorted(maps.Keys(o)), map[string]graph.Flow{}
	for _, name := range names {
		graphs[name] = o[name].Flow
		for _, dependency := range o[name].Depends {
			if dependency.Flow == flow.Name && dependency.CheckSync(flow.Sync) != nil {
				warnings = append(warnings, fmt.Sprintf("the flow %q depends on %s, which never comes under the sync type %s", name, dependency, flow.Sync))
			}
		}
	}
	for _, dependency := range flow.Depends {
		if _, saved := o[dependency.Flow]; !saved && dependency.Flow != flow.Name {
			warnings = append(warnings, fmt.Sprintf("depend: %s waits for %s, and no flow %q is saved yet%s",
				flow.Name, dependency, dependency.Flow, dependency.Hint(names)))
		}
	}
	return warnings, flow.CheckDepends(graphs)
}

// expectedBy tells the tables that may be made by the flows which one waits for, directly or not.
// One that is not saved yet may make any.
func (o otherFlows) expectedBy(flow graph.Flow) func(graph.TableRef) bool {
	return func(table graph.TableRef) bool {
		visited := map[string]bool{flow.Name: true}
		for queue := slices.Clone(flow.Depends); len(queue) > 0; queue = queue[1:] {
			name := queue[0].Flow
			if visited[name] {
				continue
			}
			visited[name] = true
			other, saved := o[name]
			if !saved || mayWrite(other, table) {
				return true
			}
			queue = append(queue, other.Depends...)
		}
		return false
	}
}

// mayWrite errs towards yes for a flow whose own checks are put off, as its table_re may find more.
func mayWrite(flow home.SavedFlow, table graph.TableRef) bool {
	return len(flow.Targets) == 0 || slices.ContainsFunc(flow.Targets, func(target graph.TableRef) bool {
		return target.Database == table.Database && (strings.EqualFold(target.Table, table.Table) || flow.HasPattern() && len(flow.Depends) > 0)
	})
}

// ObserveSaved is a [Gate.Observe] for the flows of a back end.
func ObserveSaved(ctx context.Context, backend Backend, name string) (Observation, error) {
	seen, err := ask(ctx, backend, "status", name, Job.Status)
	if elsewhere, found := errors.AsType[ElsewhereError](err); found {
		return Observation{Status: Status{Status: elsewhere.Status}}, nil
	} else if errors.Is(err, home.ErrNotFound) || err == nil && seen.Name != name { // an id is no name
		return Observation{Status: Status{Status: StatusMissing}}, nil
	}
	return seen, err
}
