package engine

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// checkStateIsCurrent refuses a store that has lost what the flow is known to have committed.
func (e *Engine) checkStateIsCurrent() error {
	return update(e.Store, func(txn *state.Txn) error {
		progress, found := load[flowProgress](txn, flowSpace, "")
		committed := progress.Checkpoints
		if found {
			committed = max(committed, 1)
		}
		if committed >= e.Checkpoints {
			return nil
		}
		cause := "the flow's state is behind what it is known to have committed, so files in its state folder have been removed or replaced"
		if !found {
			cause = "the flow has run before, but its state is missing"
		}
		return connectors.WithRemedy(errors.New(cause), "put the flow's state folder back as it was; or run: reset %s, and start it to load everything again", e.Flow.Name)
	})
}

// beginPass forgets a full_sync flow's last pass, unless that can be resumed. A
// pass with lookups that stopped on a row cannot, nor one that stopped on a
// clash: the mended row may be in a table that is already loaded.
func beginPass(store *state.Store, flow graph.Flow) error {
	if flow.FollowsChanges() {
		return nil
	}
	over, checkpoints := false, int64(0)
	err := update(store, func(txn *state.Txn) error {
		progress, _ := load[flowProgress](txn, flowSpace, "")
		stuck := flow.HasLookup() && hasRechecks(txn) || !txn.IsEmpty(state.Named(rechecksSpace), clashGroup)
		over = !progress.Incremental && (progress.Complete || progress.Unbroken || stuck)
		checkpoints = progress.Checkpoints
		if over {
			// Marked complete, so that a crash before the wipe leads here again.
			save(txn, flowSpace, "", flowProgress{Complete: true, Checkpoints: checkpoints})
		}
		return nil
	})
	if err != nil || !over {
		return err
	}
	if err := store.Wipe(state.Named(flowSpace)); err != nil {
		return fmt.Errorf("write state: %w", err)
	}
	return update(store, func(txn *state.Txn) error {
		save(txn, flowSpace, "", flowProgress{Repeat: true, Checkpoints: checkpoints})
		return nil
	})
}

// RequestReload asks for a source table, named "table" or "DB.table", to be read
// again at the flow's next start or [Engine.Restart].
func RequestReload(store *state.Store, table string) error {
	return update(store, func(txn *state.Txn) error {
		var known []string
		found := false
		for _, stored := range loadAll[tableProgress](txn, tablesSpace) {
			known = append(known, stored.Name.Table)
			if stored.Name.Table == table || stored.Name.String() == table {
				save(txn, reloadsSpace, entryName(stored.Name), stored.Name)
				found = true
			}
		}
		switch {
		case found:
			return nil
		case known == nil:
			return errors.New("the flow has loaded nothing yet\n  start it, and it loads every table")
		default:
			return fmt.Errorf("the flow reads no table %q%s", table, spell.Hint(table, known))
		}
	})
}

// Release removes what a flow made at its sources to capture changes, whether it
// ran whole or in groups. It needs no progress, so it can be tried again after a reset.
func Release(ctx context.Context, flow graph.Flow, connect plan.Connect) error {
	if !flow.FollowsChanges() {
		return nil
	}
	conns := plan.NewConnections(flow, connect)
	var findings connectors.Findings
	for _, dataSource := range flow.Reads() {
		conn, err := conns.Conn(ctx, dataSource)
		findings.Refuse(err)
		if source, hasLog := conn.(connectors.LogSource); hasLog {
			for _, consumer := range consumersOf(flow) {
				findings.Add(dataSource, connectors.Problem(source.Release(ctx, consumer)))
			}
		}
	}
	return errors.Join(findings.Err(), conns.Close())
}

// ReleaseLeases removes a flow's leases from its targets, once it is never to run again.
func ReleaseLeases(ctx context.Context, flow graph.Flow, connect plan.Connect) error {
	conns := plan.NewConnections(flow, connect)
	var errs []error
	for _, dataSource := range flow.Writes() {
		conn, err := conns.Conn(ctx, dataSource)
		errs = append(errs, err)
		if sink, leases := conn.(connectors.Leaser); leases {
			for _, id := range consumersOf(flow) {
				errs = append(errs, deliver.ReleaseLease(ctx, sink, id, dataSource))
			}
		}
	}
	return errors.Join(append(errs, conns.Close())...)
}

// consumersOf lists the ids that a flow may have run under, whole or in groups.
func consumersOf(flow graph.Flow) []string {
	consumers := []string{flow.ID}
	for group := range flow.Groups {
		consumers = append(consumers, flow.GroupID(group))
	}
	return consumers
}

// needsReset explains why a flow cannot go on from its progress.
func (e *Engine) needsReset(format string, args ...any) error {
	return connectors.WithRemedy(fmt.Errorf(format, args...), "run: reset %s, and start it to load everything again", e.Flow.Name)
}
