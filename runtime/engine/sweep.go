package engine

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// sweepBatch is the most stored rows that one transaction looks at.
const sweepBatch = 5_000

// marksRows reports whether the refresh under way may end in a sweep of the
// state. A stream says only at its end whether it has sent every row.
func (in *input) marksRows() bool {
	isPurged := in.isKeyless() && in.isRoot()
	return in.Refresh != nil && (in.Refresh.Again || in.Mode == plan.ByStream) && len(in.indexes) > 0 && !isPurged
}

// markSeen notes the rows that such a sweep must leave.
func (in *input) markSeen(txn *state.Txn, units []unit) {
	if !in.marksRows() {
		return
	}
	for i := range units {
		txn.Set(in.seen, "", units[i].id, nil)
	}
}

// sweepState deletes each row that the flow holds state for, but has not seen
// since the refresh began.
func (s *session) sweepState(ctx context.Context, in *input) error {
	for _, index := range in.indexes {
		for from, more := "", true; more; {
			b := s.begin()
			var gone []unit
			gone, from, more = in.unseen(b.txn, index, from)
			if err := in.process(ctx, b, gone); err != nil {
				return err
			}
			if err := s.submit(ctx, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *input) unseen(txn *state.Txn, index state.Space, from string) (gone []unit, next string, more bool) {
	looked := 0
	for id, entry := range txn.Scan(index, "", from) {
		if looked++; looked > sweepBatch {
			return gone, id, true
		}
		if _, seen := txn.Get(in.seen, "", id); seen {
			continue
		}
		u := unit{id: id, event: node.Event{Op: connectors.OpDelete, Table: in.Name.Table}}
		if in.isRoot() {
			values, ok := txn.Unpack(entry, connectors.KindArray)
			if !ok {
				break
			}
			u.key = values[0].Array()
		}
		gone = append(gone, u)
	}
	return gone, "", false
}

// makeRoom is called before each chunk. When a root is about to be read from its
// beginning, it removes the rows that the read can neither overwrite nor sweep.
func (s *session) makeRoom(ctx context.Context, in *input) error {
	switch {
	case !in.isRoot() || in.Bookmark != nil:
		return nil
	case in.isKeyless():
		return s.purge(ctx, in)
	case in.Refresh.Again && in.Refresh.Cursor == nil && in.Refresh.Ranges == nil && in.pass == nil:
		return s.clearTargets(ctx, in, func(t *target) bool { return t.appends != nil && t.Plain && !t.shared && len(t.Modes) == 1 })
	default:
		return nil
	}
}

// purge removes all that an earlier read of a keyless root left behind, since
// its rows cannot be matched with those of the next read.
func (s *session) purge(ctx context.Context, in *input) error {
	if err := s.sweepState(ctx, in); err != nil {
		return err
	}
	return s.clearTargets(ctx, in, func(t *target) bool { return len(t.Table.Key) == 0 })
}

func (s *session) clearTargets(ctx context.Context, in *input, wanted func(*target) bool) error {
	for _, t := range in.route.targets {
		if !wanted(t) {
			continue
		}
		if err := s.writer.flush(ctx); err != nil {
			return err
		}
		if err := t.custody.Clear(ctx); err != nil {
			return t.fault(err)
		}
	}
	return nil
}

// canSweep reports whether the flow may remove those of its rows that it did not just write.
func (t *target) canSweep() bool {
	return t.appends == nil && len(t.Table.Key) > 0 && t.Write.OnDelete != graph.OnDeleteIgnore
}

// scheduleSweep is called when a route to the target starts a refresh over. If
// other routes write there too, the remembered keys say what to remove.
func (t *target) scheduleSweep(txn *state.Txn) {
	if t.canSweep() && len(t.Modes) == 1 {
		t.Sweep = true
		txn.Clear(t.seen)
		t.save(txn)
	}
}

func (s *session) hasSweep() bool {
	return slices.ContainsFunc(s.targets, func(t *target) bool { return t.Sweep })
}

// finishTargets ends the loads: it sweeps the targets, and lets them build their indexes.
func (s *session) finishTargets(ctx context.Context) error {
	for _, t := range s.targets {
		if err := s.createEmpty(ctx, t); err != nil {
			return t.fault(err)
		}
		if t.handle == nil || t.finished && !t.Sweep {
			continue
		}
		if err := s.writer.flush(ctx); err != nil {
			return err
		}
		if t.Sweep {
			if err := s.sweepTarget(ctx, t); err != nil {
				return err
			}
		}
		if err := t.handle.Finish(ctx); err != nil {
			return t.fault(err)
		}
		t.finished = true
		s.Log.Info("the target is ready for changes", "table", t.Name)
	}
	if s.Flow.FollowsChanges() {
		s.meter.setPhase(PhaseCDC)
	}
	return nil
}

// sweepTarget deletes the rows that nothing has written since the refresh began.
func (s *session) sweepTarget(ctx context.Context, t *target) error {
	removed := 0
	err := t.custody.Keys(ctx, t.handle, func(keys []connectors.Key) error {
		b := s.begin()
		for _, key := range keys {
			if _, seen := b.txn.Get(t.seen, "", key.ID()); !seen {
				b.to(t).add(connectors.Write{Key: key, Delete: true, Stored: true}, origin{})
				removed++
			}
		}
		return s.submitAndFlush(ctx, b)
	})
	if err != nil {
		return fmt.Errorf("sweep %s: %w", t.Name, err)
	}
	if removed > 0 {
		s.Log.Info("removed the rows that are no longer produced", "table", t.Name, "rows", removed)
	}
	if s.Flow.Sync != graph.SyncCDC && t.Write.OnDelete == graph.OnDeleteRemove {
		t.custody.Rewritten()
		if err := s.owned.Save(); err != nil {
			return err
		}
	}
	b := s.begin()
	t.Sweep = false
	b.txn.Clear(t.seen)
	t.save(b.txn)
	s.checkpoint(b)
	return s.submitAndFlush(ctx, b)
}
