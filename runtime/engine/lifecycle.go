package engine

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// beginPass forgets a full_sync flow's last pass, unless that can be resumed. A
// pass with lookups that stopped on a row cannot, nor one that stopped on a
// clash: the mended row may be in a table that is already loaded.
func beginPass(store *state.Store, flow graph.Flow) error {
	if flow.FollowsChanges() {
		return nil
	}
	over := false
	err := update(store, func(txn *state.Txn) error {
		progress, _ := load[flowProgress](txn, flowSpace, "")
		stuck := flow.HasLookup() && hasRechecks(txn) || !txn.IsEmpty(state.Named(rechecksSpace), clashGroup)
		over = !progress.Incremental && (progress.Complete || progress.Unbroken || stuck)
		if over {
			// Marked complete, so that a crash before the wipe leads here again.
			save(txn, flowSpace, "", flowProgress{Complete: true})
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
		save(txn, flowSpace, "", flowProgress{Repeat: true})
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
	consumers := []string{flow.ID}
	for group := range flow.Groups {
		consumers = append(consumers, flow.GroupID(group))
	}
	conns := plan.NewConnections(flow, connect)
	var findings connectors.Findings
	for _, dataSource := range flow.Reads() {
		conn, err := conns.Conn(ctx, dataSource)
		findings.Refuse(err)
		if source, hasLog := conn.(connectors.LogSource); hasLog {
			for _, consumer := range consumers {
				findings.Add(dataSource, connectors.Problem(source.Release(ctx, consumer)))
			}
		}
	}
	return errors.Join(findings.Err(), conns.Close())
}

// needsReset explains why a flow cannot go on from its progress.
func (e *Engine) needsReset(format string, args ...any) error {
	return connectors.WithRemedy(fmt.Errorf(format, args...), "run: reset %s, and start it to load everything again", e.Flow.Name)
}
