package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

// What a flow has taken from a source is whole if it is a state that the source had,
// and no earlier than any that the targets have shown. It is torn inside a transaction,
// and also wherever something has got ahead of the log: a row that was read from its
// table, or a write that a crash kept from being committed. The place at which the
// log will have caught up with that is the horizon.

// horizon is stored with the source's position.
type horizon struct {
	// Ahead means that a row may be ahead of the position. A later session goes on to the end of the log.
	Ahead bool `json:"ahead,omitempty"`
	// Reach is the end of a batch that the targets may have, though it was not committed.
	Reach connectors.Position `json:"reach,omitempty"`
	// InTransaction means that more is to come of the last transaction.
	InTransaction bool `json:"in_transaction,omitempty"`

	// readAt and end are the marks that end Ahead. reachEnd will do for Reach, as the log may be another server's by now.
	readAt, end, reachEnd connectors.Position
	// outrunSince is when reads began to stay ahead of a log that the flow keeps up with.
	outrunSince time.Time
}

func (s *source) isInTransaction() bool {
	return s.InTransaction || s.cascades != nil && s.cascades.IsPending()
}

func (s *source) isTorn() bool { return s.isInTransaction() || s.Ahead || s.Reach != nil }

// passHorizon drops the marks that the position covers.
func (s *source) passHorizon() {
	covers := func(mark connectors.Position) bool { return mark == nil || s.reader.log.Covers(s.Position, mark) }
	if s.Reach != nil && (covers(s.Reach) || covers(s.reachEnd)) {
		s.Reach = nil
	}
	if s.Ahead && !s.InTransaction && covers(s.readAt) && covers(s.end) {
		s.Ahead, s.readAt, s.end = false, nil, nil
	}
	s.warnIfOutrun()
}

// outrunWarning is how long the targets may wait for a whole moment before the log says why.
const outrunWarning = 30 * time.Second

func (s *source) warnIfOutrun() {
	switch {
	case !s.Ahead || s.reader.isBackedUp():
		s.outrunSince = time.Time{}
	case s.outrunSince.IsZero():
		s.outrunSince = time.Now()
	case time.Since(s.outrunSince) > outrunWarning && !s.InTransaction:
		s.outrunSince = time.Now()
		s.config.Log.Warn("the targets are held back, because rows that the log does not hold whole keep changing before they are read; "+
			"have the source log whole rows, with REPLICA IDENTITY FULL or binlog_row_image = FULL", "data_source", s.name)
	}
}

// head marks the present end of the log.
func (s *source) head(ctx context.Context) (connectors.Position, error) {
	asking, call := s.config.Watchdog.Begin(ctx, "find the end of the log of "+s.name, true)
	defer call.End()
	head, err := s.reader.log.Head(asking)
	return head, s.fault(err)
}

// awaitEnd is called after a read that is ahead of the log, and before its batch is submitted.
func (s *source) awaitEnd(ctx context.Context) (err error) {
	s.Ahead = true
	if s.end, err = s.head(ctx); err == nil {
		s.passHorizon()
	}
	return err
}

// resumeHorizon is called once the log is open.
func (s *source) resumeHorizon(ctx context.Context) (err error) {
	if !s.Ahead && s.Reach == nil {
		return nil
	}
	if s.reachEnd, err = s.head(ctx); err != nil {
		return err
	}
	if s.Ahead {
		s.end = s.reachEnd
	}
	s.InTransaction = s.InTransaction && !s.reader.log.Covers(s.Position, s.reachEnd) // or its end would be awaited for ever
	s.passHorizon()
	return nil
}

// reachSpace has the end of each batch that is being written, in order.
func (s *source) reachSpace() state.Space { return state.Named(fmt.Sprintf("reach %q", s.name)) }

// noteReach makes the position durable before the batch of txn is written. The note goes with the commit, if that stores the position.
func (s *source) noteReach(txn *state.Txn, storesPosition bool) {
	s.batches++
	member := connectors.Key{connectors.Int(s.batches)}.ID()
	txn.SetEarly(s.reachSpace(), "", member, s.Position)
	if storesPosition {
		txn.Delete(s.reachSpace(), "", member)
	}
}

// takeReach takes up the notes that the last session has left, unless their batches were surely not written.
func (s *source) takeReach(txn *state.Txn, unwritten bool) {
	for member, position := range txn.Scan(s.reachSpace(), "", "") {
		if !unwritten {
			s.Reach = slices.Clone(position)
		}
		txn.Delete(s.reachSpace(), "", member)
	}
}

// rereads has the rows that were read from their tables, with [connectors.Change.Unchanged].
type rereads map[rowID][]string

func (r rereads) add(changes []connectors.Change) {
	for i := range changes {
		if change := &changes[i]; change.Reread {
			id := rowID{change.Table, change.Key.ID()}
			read := change.Unchanged
			if other, again := r[id]; again {
				read = connectors.UniteFields(other, read)
			}
			r[id] = read
		}
	}
}

// isOutdatedBy reports whether a later change may be what one of the reads has seen.
func (r rereads) isOutdatedBy(later connectors.Change) bool {
	read, found := r[rowID{later.Table, later.Key.ID()}]
	return found && (read == nil || slices.ContainsFunc(read, func(field string) bool { return !slices.Contains(later.Unchanged, field) }))
}

// checkRereads is called once the position has passed the batches.
func (s *source) checkRereads(ctx context.Context, batches []connectors.LogBatch) {
	var mark connectors.Position
	rows := rereads{}
	for _, batch := range slices.Backward(batches) {
		if batch.ReadAt == nil {
			continue
		}
		if s.reader.log.Covers(s.Position, batch.ReadAt) {
			break
		}
		if mark == nil {
			mark = batch.ReadAt
		}
		rows.add(batch.Changes)
	}
	if mark != nil && (s.InTransaction || !s.areUnchanged(ctx, rows, mark)) {
		s.Ahead, s.readAt = true, mark
	}
}

// areUnchanged looks ahead in the log, and reports whether rows that were read before a mark are
// just as they were at the position. To wait for the mark instead would never end under a steady load of such rows.
func (s *source) areUnchanged(ctx context.Context, rows rereads, mark connectors.Position) bool {
	if s.reader.log.Covers(s.Position, mark) {
		return true
	}
	defer s.config.Watchdog.Explain("waiting for the log of " + s.name + " to reach the rows that were read again")()
	later, covered := s.reader.lookAhead(ctx, mark)
	return covered && !slices.ContainsFunc(later, func(batch connectors.LogBatch) bool {
		return len(batch.Altered) > 0 || slices.ContainsFunc(batch.Changes, rows.isOutdatedBy)
	})
}
