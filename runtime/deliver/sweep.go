package deliver

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// A load into a table that has rows marks each key that it writes. A sweep then
// deletes the flow's other rows, which its sources no longer produce.

// canSweep reports whether the flow may remove those of its rows that it did not just write.
func (t *Target) canSweep() bool {
	return t.appends == nil && len(t.Table.Key) > 0 && t.Write.OnDelete != graph.OnDeleteIgnore
}

// BeginReload is called when every row is about to be written again. With
// keepsDeleted, no sweep follows unless one is due anyway.
func (t *Target) BeginReload(txn *state.Txn, keepsDeleted bool) {
	t.FoundEmpty, t.MarksVoid = false, false
	t.Sweep = t.canSweep() && (t.Sweep || !keepsDeleted)
	txn.Clear(t.seen)
	t.save(txn)
}

// IsUnfinished reports whether the table has yet to be swept or finished after a load.
func (t *Target) IsUnfinished() bool { return t.handle != nil && (!t.finished || t.Sweep) }

// Keys lists the flow's rows in batches, for DeleteUnmarked. Every batch so far must have committed.
func (t *Target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	if err := t.footprint.Keys(ctx, t.handle, emit); err != nil {
		return fmt.Errorf("sweep %s: %w", t.Name, err)
	}
	return nil
}

// DeleteUnmarked adds a pending delete for each of the keys that the load has not written, and counts them.
func (t *Target) DeleteUnmarked(txn *state.Txn, keys []connectors.Key) (deletes int) {
	for _, key := range keys {
		if _, seen := txn.Get(t.seen, "", key.ID()); !seen {
			t.writeSet().add(connectors.Write{Key: key, Delete: true, Stored: true}, origin{})
			deletes++
		}
	}
	return deletes
}

// EndSweep is called once those deletes have committed.
func (t *Target) EndSweep(txn *state.Txn) error {
	t.Sweep = false
	txn.Clear(t.seen)
	t.save(txn)
	if t.config.Flow.Sync == graph.SyncCDC || t.Write.OnDelete != graph.OnDeleteRemove {
		return nil
	}
	t.footprint.Rewritten()
	return t.ownership.Save()
}

// Finish lets the table build its indexes.
func (t *Target) Finish(ctx context.Context) error {
	if err := connectors.Finish(ctx, t.handle); err != nil {
		return t.fault(err)
	}
	t.finished = true
	t.config.Log.Info("the target is ready for changes", "table", t.Name)
	return nil
}

// ErrMarksVoid says that a key column has been widened during a load, which the next session must start over.
var ErrMarksVoid = errors.New("the keys are now stored in another form")
