package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"tap/connectors"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/ingest"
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
var movedSpace = state.Named("moved")

// beforeHoldSpace has the last checkpoint from before the outboxes got writes, for as long as they have any. No checkpoint has an outbox.
var beforeHoldSpace = state.Named("checkpoint before the hold")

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

	hasState atomic.Bool
}

// HasState reports whether a session has found a route that would be loaded again in another store.
func (p *Portable) HasState() bool { return p.hasState.Load() }

// Checkpoint copies a flow's progress, and may be called while the flow runs.
// Its cursors, bookmarks, positions and rejected rows may hold values from rows.
func Checkpoint(store *state.Store) (state.Excerpt, error) {
	spaces := slices.Concat([]state.Space{flowSpace, stampsSpace, deliver.ProgressSpace, deliver.LeaseSpace}, ingest.Spaces(), deadletter.Spaces())
	if probes, err := store.Excerpt(deliver.ProbeSpace); err == nil && probes.Size() <= maxProbeBytes {
		spaces = append(spaces, deliver.ProbeSpace)
	}
	excerpt, err := store.Excerpt(append(spaces, beforeHoldSpace)...)
	if earlier, holding := excerpt.Find(beforeHoldSpace); holding && err == nil {
		excerpt = state.Excerpt{}
		err = json.Unmarshal(earlier, &excerpt)
	}
	return excerpt, err
}

// CheckContinues refuses a store that is behind a [Checkpoint] which was taken from it, as one from a backup is.
func CheckContinues(store *state.Store, checkpoint state.Excerpt) error {
	var taken flowProgress
	if stored, found := checkpoint.Find(flowSpace); found {
		if err := json.Unmarshal(stored, &taken); err != nil {
			return err
		}
	}
	return store.Update(func(txn *state.Txn) error {
		if has, _ := state.Load[flowProgress](txn, flowSpace, ""); has.Checkpoints < taken.Checkpoints {
			return errors.New("it is older than the last checkpoint")
		}
		return nil
	})
}

// Restore fills an empty store from a [Checkpoint], unless that is empty too.
func Restore(store *state.Store, checkpoint state.Excerpt) error {
	if checkpoint.Entries == nil {
		return nil
	}
	if err := store.Insert(checkpoint); err != nil {
		return err
	}
	return store.Update(func(txn *state.Txn) error {
		state.Save(txn, movedSpace, "", true)
		return nil
	})
}

func takeMoved(txn *state.Txn) bool {
	moved := txn.Has(movedSpace, "", "")
	if moved {
		txn.Delete(movedSpace, "", "")
	}
	return moved
}

// The methods below do nothing for a flow that is not portable, whose Portable is nil.

func (p *Portable) keep(ctx context.Context) error {
	if p == nil {
		return nil
	}
	return p.Keep(ctx)
}

func (p *Portable) mayAcknowledge(ctx context.Context) (bool, error) {
	err := p.keep(ctx)
	if errors.Is(err, ErrTooLarge) {
		return false, nil // a flood of rejected rows, which is soon worked off or stops the flow
	}
	return err == nil, err
}

// beginHold is called with the first batch that puts writes into an outbox, before that is submitted.
func (p *Portable) beginHold(ctx context.Context, pipeline *pipeline, txn *state.Txn) error {
	if p == nil {
		return nil
	}
	if err := pipeline.Flush(ctx); err != nil {
		return err
	}
	checkpoint, err := Checkpoint(pipeline.store)
	state.Save(txn, beforeHoldSpace, "", checkpoint)
	return err
}

func (p *Portable) endHold(txn *state.Txn) {
	if p != nil {
		txn.Delete(beforeHoldSpace, "", "")
	}
}

// takeShare leaves in the plan only the routes that this engine is to run.
func (p *Portable) takeShare(built *plan.Plan) error {
	if p == nil || p.Writes == nil {
		return nil
	}
	mine := map[*plan.Target]bool{}
	var routes []*plan.Route
	for _, route := range built.Routes {
		targets := route.Targets()
		taken := p.Writes(targets[0].Name.Table)
		for _, t := range targets {
			if was, seen := mine[t]; seen && was != taken {
				return connectors.WithRemedy(fmt.Errorf("tables of different groups write to %s", t.Name), "leave out split(), or write that table in a flow of its own")
			}
			mine[t] = taken
		}
		if taken {
			routes = append(routes, route)
		}
	}
	built.Routes = routes
	built.Targets = slices.DeleteFunc(built.Targets, func(t *plan.Target) bool { return !mine[t] })
	return nil
}

// resume refuses a route whose state a load and a sweep could not make up for. If
// the flow has moved, it schedules the reads that stand in for that state.
func (p *Portable) resume(txn *state.Txn, flow graph.Flow, root *ingest.Input, targets deliver.Group, moved bool) error {
	const reloads = "the flow keeps lookups, keys or foreign keys on its worker's disk, so a new worker must reload"
	switch {
	case p == nil:
		return nil
	case !root.HasState():
		if moved && targets.IsSweeping() {
			root.RestartSnapshot(txn) // the marks of the rows that the sweep must leave are gone
		}
		return nil
	case flow.Sync == graph.SyncCDC:
		return connectors.WithRemedy(fmt.Errorf("%s %s, which only_cdc() rules out", reloads, root.Name), "leave out only_cdc(), or run the flow on one machine")
	}
	p.hasState.Store(true)
	if err := targets.CheckReloadInPlace(reloads); err != nil || !moved {
		return err
	}
	root.LoadAfresh(txn)
	for _, t := range targets {
		t.BeginReload(txn, false)
	}
	return nil
}
