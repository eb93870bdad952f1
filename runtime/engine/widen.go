package engine

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// widenColumns makes the columns that were made for rows with no schema hold a
// batch's values. Those of a shared table stay, as its other writers go by their types.
func (s *session) widenColumns(ctx context.Context, w *targetWrites) error {
	table, widens := w.handle.(connectors.WideningTarget)
	if !widens || w.shared {
		return nil
	}
	wider, err := table.Widenings(ctx, w.writes)
	if len(wider) == 0 || err != nil {
		return err
	}
	// The values that are still on their way have a say too.
	if err := s.writer.flush(ctx); err != nil {
		return err
	}
	if wider, err = table.Widenings(ctx, w.writes); err != nil {
		return err
	}
	// A key of mixed types is stored in another form, so what is noted by stored key is void.
	rekeys := slices.ContainsFunc(wider, func(c connectors.Column) bool {
		return c.Kind == connectors.KindAny && slices.Contains(w.Table.Key, c.Name)
	})
	reloads := rekeys && w.Sweep
	if reloads && s.Flow.Sync == graph.SyncCDC {
		return nil // the rows are rejected, and read again
	}
	// This is durable first, so that no crash leaves notes of the table as it was.
	err = s.Store.Update(func(txn *state.Txn) error {
		if probe := w.custody.Probe; probe != nil {
			probe.Reopen(true)
			if rekeys {
				probe.Forget()
			}
			probe.Save(txn.Set)
		}
		if reloads {
			for _, root := range w.rootsIn(s.plan) {
				save(txn, reloadsSpace, entryName(root.Name), root.Name)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.keep(ctx); err != nil {
		return err
	}
	for _, column := range wider {
		s.Log.Info("widening a column for new values", "table", w.Name, "column", column.Name, "to", column.Kind)
		if err := table.Widen(ctx, column); err != nil {
			return err
		}
	}
	if reloads {
		return errRestart
	}
	return nil
}
