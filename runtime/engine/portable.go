package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// A portable flow may go on in another store, from a checkpoint that has its
// progress but no operator state, and that is older than its last writes.
//
// To replay those writes is harmless, as after any crash, unless the plan has
// changed in between. So a checkpoint is kept on both sides of a session's
// opening, which is where plans change and targets are altered. A route that
// needs operator state is loaded again over its targets, which are then swept.

// movedSpace marks a store that was filled from a checkpoint, until a session has allowed for that.
const movedSpace = "moved"

// maxProbeBytes is the room in a checkpoint for what probes remember. Without it, they begin afresh.
const maxProbeBytes = 12 << 10

// ErrTooLarge is wrapped by a [Portable.Keep] that has no room for the checkpoint.
var ErrTooLarge = errors.New("the flow's progress is too large to store")

// Portable is what a flow needs in order to go on elsewhere.
type Portable struct {
	// Keep returns once a [Checkpoint] that is no older than the call is durable.
	Keep func(context.Context) error
	// Writes, unless nil, limits the flow to the routes whose first target table it accepts.
	Writes func(table string) bool
}

// Checkpoint copies a flow's progress, and may be called while the flow runs.
// Its cursors, bookmarks, positions and rejected rows may hold values from rows.
func Checkpoint(store *state.Store) (state.Excerpt, error) {
	var spaces []state.Space
	for _, name := range []string{flowSpace, sourcesSpace, tablesSpace, inputsSpace, targetsSpace, reloadsSpace, rechecksSpace, asideSpace, retriesSpace} {
		spaces = append(spaces, state.Named(name))
	}
	spaces = append(spaces, deliver.LeaseSpace)
	if probes, err := store.Excerpt(deliver.ProbeSpace); err == nil && probes.Size() <= maxProbeBytes {
		spaces = append(spaces, deliver.ProbeSpace)
	}
	return store.Excerpt(spaces...)
}

// Restore fills an empty store from a [Checkpoint].
func Restore(store *state.Store, checkpoint state.Excerpt) error {
	if err := store.Insert(checkpoint); err != nil {
		return err
	}
	return update(store, func(txn *state.Txn) error {
		save(txn, movedSpace, "", true)
		return nil
	})
}

// keep makes what is committed outlast this machine, if the flow is portable.
func (e *Engine) keep(ctx context.Context) error {
	if e.Portable == nil {
		return nil
	}
	return e.Portable.Keep(ctx)
}

// releaseLog tells a source of a committed position, once no other machine can resume from before it.
func (e *Engine) releaseLog(ctx context.Context, source *source, position connectors.Position) error {
	if err := e.keep(ctx); errors.Is(err, ErrTooLarge) {
		return nil // a flood of rejected rows, which is soon worked off or stops the flow
	} else if err != nil {
		return err
	}
	return source.fault(source.reader.log.Ack(ctx, position))
}

// takeShare leaves in the plan only the routes that this engine is to run.
func (s *session) takeShare() error {
	if s.Portable == nil || s.Portable.Writes == nil {
		return nil
	}
	mine := map[*plan.Target]bool{}
	var routes []*plan.Route
	for _, route := range s.plan.Routes {
		writes := slices.DeleteFunc(slices.Clone(route.Stages), func(stage plan.Stage) bool { return stage.Target == nil })
		taken := s.Portable.Writes(writes[0].Target.Name.Table)
		for _, write := range writes {
			if was, seen := mine[write.Target]; seen && was != taken {
				return connectors.WithRemedy(fmt.Errorf("tables of different groups write to %s", write.Target.Name), "leave out split(), or write that table in a flow of its own")
			}
			mine[write.Target] = taken
		}
		if taken {
			routes = append(routes, route)
		}
	}
	s.plan.Routes = routes
	s.plan.Targets = slices.DeleteFunc(s.plan.Targets, func(t *plan.Target) bool { return !mine[t] })
	return nil
}

// makeUpForMove schedules the reads that stand in for the state which a checkpoint leaves behind.
func (s *session) makeUpForMove(_ context.Context, txn *state.Txn) error {
	if s.Portable == nil {
		return nil
	}
	_, moved := load[bool](txn, movedSpace, "")
	forget(txn, movedSpace, "")
	for _, r := range s.routes {
		if err := r.checkPortable(); err != nil {
			return err
		}
		switch {
		case !moved || !s.progress.Started:
		case r.hasState():
			r.loadInPlace(txn)
		case slices.ContainsFunc(r.targets, func(t *target) bool { return t.Sweep }):
			// The marks of the rows that the sweep must leave are gone.
			r.root.scheduleRefresh(txn, refresh{Again: true, Silent: s.Flow.Sync == graph.SyncCDC, Poll: r.root.Refresh != nil})
		}
	}
	return nil
}

func (r *route) hasState() bool {
	return len(r.root.indexes) > 0 || r.root.Stream.DetectDeletes || r.root.isCascadedInto()
}

// checkPortable refuses operator state that a load and a sweep cannot make up for.
func (r *route) checkPortable() error {
	if !r.hasState() {
		return nil
	}
	const reloads = "the flow keeps lookups, keys or foreign keys on its worker's disk, so a new worker must reload"
	if r.Flow.Sync == graph.SyncCDC {
		return connectors.WithRemedy(fmt.Errorf("%s %s, which only_cdc() rules out", reloads, r.root.Name), "leave out only_cdc(), or run the flow on one machine")
	}
	for _, t := range r.targets {
		if t.appends != nil {
			return connectors.WithRemedy(fmt.Errorf("%s %s, which can only be appended to", reloads, t.Name), "run the flow on one machine")
		} else if t.shared {
			return connectors.WithRemedy(fmt.Errorf("%s %s, which it does not own", reloads, t.Name),
				"write to a new table, or to one that no other flow writes with clean_data(); or run the flow on one machine")
		}
	}
	return nil
}

// loadInPlace makes a first load over full targets, as after a reset, but keeps the place in the logs.
func (r *route) loadInPlace(txn *state.Txn) {
	for _, in := range r.inputs {
		if in.route == r {
			in.inputProgress = inputProgress{Key: in.Key}
			in.scheduleRefresh(txn, refresh{})
		}
	}
	for _, t := range r.targets {
		t.FoundEmpty, t.Sweep = false, t.canSweep()
		t.save(txn)
	}
}
