package engine

import (
	"context"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

// batch is target writes, and the state that becomes true once they are durable.
type batch struct {
	txn     *state.Txn
	targets []*targetWrites
	isLoad  bool
	// inFlight means that the batch is among the session's changesInFlight.
	inFlight bool
	// overlaps means that the batch shares no key with the others that overlap,
	// back to the last that does not, and has no early state.
	overlaps bool
	// committed is when the source committed the oldest change, if that is known.
	committed   time.Time
	afterCommit func(context.Context) error
	// checkpoint is the number of the flow's checkpoint that the batch stores, or zero.
	checkpoint int64
	// counted means that the batch's rows are in the flow's total.
	counted bool
	// written is the number of rows, once the writer has let them go.
	written int
}

// targetWrites is a batch's writes to one target, at most one for each key.
type targetWrites struct {
	*target
	writes  []connectors.Write
	origins []origin
	// deletes counts the writes at the front that must be done before the others begin.
	deletes int
	// byKey finds a key's write. Only a tracked target can get a key twice.
	byKey map[string]int
	// kept has keys that are not written, but that a sweep must leave alone.
	kept []connectors.Key
}

// origin is the source row behind a write.
type origin struct {
	input   *input
	key     connectors.Key
	strikes int
}

// begin starts a batch. One that is not submitted must be left empty, or end the session.
func (s *session) begin() *batch { return &batch{txn: s.chain.Begin()} }

func (b *batch) to(t *target) *targetWrites {
	for _, writes := range b.targets {
		if writes.target == t {
			return writes
		}
	}
	writes := &targetWrites{target: t, byKey: map[string]int{}}
	b.targets = append(b.targets, writes)
	return writes
}

func (b *batch) rows() (rows int) {
	for _, t := range b.targets {
		rows += len(t.writes)
	}
	return rows
}

// add replaces any earlier write to the same key.
func (w *targetWrites) add(write connectors.Write, from origin) {
	if w.Tracked {
		id := w.rowID(write.Key)
		if i, again := w.byKey[id]; again {
			write.New, write.Only = false, nil
			w.writes[i], w.origins[i] = write, from
			return
		}
		w.byKey[id] = len(w.writes)
	}
	w.writes, w.origins = append(w.writes, write), append(w.origins, from)
}

// checkpoint stores the flow's row count with a batch that moves its progress on.
func (s *session) checkpoint(b *batch) {
	s.count(b)
	s.progress.Checkpoints++
	b.checkpoint = s.progress.Checkpoints
	save(b.txn, flowSpace, "", s.progress)
}

func (s *session) count(b *batch) {
	if !b.counted {
		s.progress.TotalRows += int64(b.rows())
		b.counted = true
	}
}

// submit hands a batch to the writer, once that has finished the one before.
func (s *session) submit(ctx context.Context, b *batch) error {
	s.count(b)
	for _, writes := range b.targets {
		if err := s.fitColumns(ctx, b.txn, writes); err != nil {
			return writes.fault(err)
		}
		if err := s.fitFields(ctx, writes); err != nil {
			return writes.fault(err)
		}
		if err := s.widenColumns(ctx, writes); err != nil {
			return writes.fault(err)
		}
		writes.markSeen(b.txn)
		if writes.handle != nil {
			writes.custody.List(b.txn, writes.handle, writes.writes, writes.kept)
		}
	}
	s.auditor.unrenewed = s.auditor.unrenewed || b.rows() > 0
	if err := b.txn.Seal(); err != nil {
		return err
	}
	return s.writer.accept(ctx, b)
}

// submitAndFlush also waits until the batch, and so every earlier one, is delivered.
func (s *session) submitAndFlush(ctx context.Context, b *batch) error {
	if err := s.submit(ctx, b); err != nil {
		return err
	}
	return s.writer.flush(ctx)
}

func (w *targetWrites) markSeen(txn *state.Txn) {
	if !w.Sweep || w.handle == nil {
		return
	}
	for _, key := range w.kept {
		txn.Set(w.seen, "", w.handle.StoredKey(key).ID(), nil)
	}
	for _, write := range w.writes {
		if !write.Delete {
			txn.Set(w.seen, "", w.handle.StoredKey(write.Key).ID(), nil)
		}
	}
}
