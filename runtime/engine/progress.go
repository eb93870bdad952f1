package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/state"
)

var flowSpace = state.Named("flow")

// flowProgress outlasts the passes of a full_sync flow.
type flowProgress struct {
	// Started means that a first session has committed its plan.
	Started bool `json:"started,omitempty"`
	// Incremental means that a pass goes on from the last one. Unbroken means
	// that one which is interrupted starts over, as its target only appends.
	Incremental bool  `json:"incremental,omitempty"`
	Unbroken    bool  `json:"unbroken,omitempty"`
	Complete    bool  `json:"complete,omitempty"`
	Repeat      bool  `json:"repeat,omitempty"`
	TotalRows   int64 `json:"total_rows,omitempty"`
	// Checkpoints counts those since the flow's first start or reset.
	Checkpoints int64 `json:"checkpoints,omitempty"`
	// Loading means that a table is being loaded, or that the logs have yet to catch up with its last rows.
	Loading bool `json:"loading,omitempty"`
	// Settled means that the last session has committed every write that it made.
	Settled bool `json:"settled,omitempty"`
	// Revision is the number of the last one that a session has committed its plan for.
	Revision int `json:"revision,omitempty"`
}

// precedes reports whether the flow has run since its last reset, but not yet under a revision.
func (p flowProgress) precedes(revision int) bool {
	return (p.Started || p.Repeat) && p.Revision < revision
}

// editProgress is for a flow that has no batch under way.
func editProgress(store *state.Store, edit func(*flowProgress)) error {
	return store.Update(func(txn *state.Txn) error {
		progress, _ := state.Load[flowProgress](txn, flowSpace, "")
		edit(&progress)
		state.Save(txn, flowSpace, "", progress)
		return nil
	})
}

// checkStateIsCurrent refuses a store that has fewer checkpoints than the flow is known to have committed.
func checkStateIsCurrent(store *state.Store, flow graph.Flow, known int64) error {
	return store.Update(func(txn *state.Txn) error {
		progress, found := state.Load[flowProgress](txn, flowSpace, "")
		if known == 0 || found && max(progress.Checkpoints, 1) >= known {
			return nil
		}
		cause := "the flow's state is behind what it is known to have committed, so files in its state folder have been removed or replaced"
		if !found {
			cause = "the flow has run before, but its state is missing"
		}
		return connectors.WithRemedy(errors.New(cause), "put the flow's state folder back as it was; or run: reset %s, and start it to load everything again", flow.Name)
	})
}

// beginPass forgets a full_sync flow's last pass, unless that can be resumed. A
// pass with lookups or groups that stopped on a row cannot, nor one that stopped on a
// conflict: the mended row may be in a table that is already loaded.
func beginPass(store *state.Store, flow graph.Flow) error {
	if flow.FollowsChanges() {
		return nil
	}
	over := false
	err := store.Update(func(txn *state.Txn) error {
		progress, _ := state.Load[flowProgress](txn, flowSpace, "")
		stuck := (flow.HasLookup() || slices.ContainsFunc(flow.Steps, graph.Step.Summarises)) && deadletter.HasRetries(txn, deadletter.Rejected) || deadletter.HasRetries(txn, deadletter.Conflict)
		over = !progress.Incremental && (progress.Complete || progress.Unbroken || stuck)
		if over {
			// Marked complete, so that a crash before the wipe leads here again.
			state.Save(txn, flowSpace, "", flowProgress{Complete: true, Checkpoints: progress.Checkpoints, Revision: progress.Revision})
		}
		return nil
	})
	if err != nil || !over {
		return err
	}
	if err := store.Wipe(flowSpace); err != nil {
		return fmt.Errorf("write state: %w", err)
	}
	return editProgress(store, func(progress *flowProgress) { progress.Complete, progress.Repeat = false, true })
}

// SetBookmarks is [ingest.Seed] on a store. A state that cannot be used changes nothing.
func SetBookmarks(ctx context.Context, store *state.Store, flow graph.Flow, connect plan.Connect, singerState json.RawMessage) (warnings []string, err error) {
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }() // nothing was written
	err = store.Update(func(txn *state.Txn) (err error) {
		// So that the next pass of a full_sync does not begin by forgetting them.
		progress, _ := state.Load[flowProgress](txn, flowSpace, "")
		progress.Incremental = true
		state.Save(txn, flowSpace, "", progress)
		warnings, err = ingest.Seed(ctx, txn, flow, conns, singerState)
		return err
	})
	return warnings, err
}
