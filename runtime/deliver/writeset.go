package deliver

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

// Unless the user says otherwise, autoThreads share a batch, but each takes at least minRowsPerThread.
const (
	autoThreads      = 2
	minRowsPerThread = 250
)

// writeSet is a batch's writes to one target, at most one for each key.
type writeSet struct {
	target  *Target
	writes  []connectors.Write
	origins []origin
	// rejections has the cause for each write that the table refused, once they are sent.
	rejections []error
	// byKey finds a key's write. Only a tracked target can get a key twice.
	byKey map[string]int
	// kept has keys that are not written, but that a sweep must leave alone.
	kept []connectors.Key
	// earlier has, for a journal of changes, rows as they were before the changes to come.
	earlier []connectors.Write
}

// origin is the source row behind a write.
type origin struct {
	relation *dataflow.Relation
	key      connectors.Key
	attempts int
}

func originOf(c *dataflow.Change) origin { return origin{c.From, c.Key, c.Attempts} }

// writeSet gives the pending one, which it starts if there is none.
func (t *Target) writeSet() *writeSet {
	if t.pending == nil {
		t.pending = &writeSet{target: t, byKey: map[string]int{}}
	}
	return t.pending
}

func (s *writeSet) grow(writes int) {
	s.writes, s.origins = slices.Grow(s.writes, writes), slices.Grow(s.origins, writes)
}

// add replaces any earlier write to the same key.
func (s *writeSet) add(write connectors.Write, from origin) {
	if s.target.Tracked {
		id := s.rowID(write.Key)
		if i, again := s.byKey[id]; again {
			write.New, write.Only = false, nil
			joinEvents(s.writes[i], &write)
			s.writes[i], s.origins[i] = write, from
			return
		}
		s.byKey[id] = len(s.writes)
	}
	s.writes, s.origins = append(s.writes, write), append(s.origins, from)
}

// rowID is equal for two keys if both the flow and the table take them for one.
func (s *writeSet) rowID(key connectors.Key) string {
	if s.target.handle == nil || s.target.journal != nil {
		return key.ID()
	}
	return key.ID() + connectors.StoredKey(s.target.handle, key).ID()
}

// mayOverlap is true of rows that a snapshot has just read under their own keys,
// which no other batch of it has. The user's count of threads is a limit.
func (s *writeSet) mayOverlap() bool {
	t := s.target
	return !t.Tracked && !t.needsOrder() && t.Write.Tuning.LoadThreads == 0 &&
		!slices.ContainsFunc(s.writes, func(write connectors.Write) bool { return write.Op != connectors.OpRead })
}

// prepare makes the table fit the writes, and notes their keys in txn. It gives the set that the table is to get.
func (s *writeSet) prepare(ctx context.Context, txn *state.Txn, standing Standing) (*writeSet, error) {
	t := s.target
	if t.journal != nil {
		s.markSeen(txn, connectors.Key.ID)
		s = t.journal.record(txn, s, standing)
	}
	if err := s.addColumns(ctx, txn); err != nil {
		return nil, err
	}
	if t.handle == nil {
		s.writes = nil // only deletes, and nothing to delete from
		return s, nil
	}
	if err := s.listFields(ctx); err != nil {
		return nil, err
	}
	if _, err := s.widenColumns(ctx); err != nil {
		return nil, err
	}
	if t.journal == nil {
		s.markSeen(txn, func(key connectors.Key) string { return connectors.StoredKey(t.handle, key).ID() })
	}
	t.footprint.List(txn, t.handle, s.writes, s.kept)
	return s, nil
}

func (s *writeSet) markSeen(txn *state.Txn, idOf func(connectors.Key) string) {
	if !s.target.Sweep {
		return
	}
	for _, key := range s.kept {
		txn.Set(s.target.seen, "", idOf(key), nil)
	}
	for i := range s.writes {
		if !s.writes[i].Delete {
			txn.Set(s.target.seen, "", idOf(s.writes[i].Key), nil)
		}
	}
}

// send makes the writes, and lets the target's probe see the rows before and after.
func (s *writeSet) send(ctx context.Context, isLoad, overlaps bool) error {
	t, probe := s.target, s.target.footprint.Probe
	s.rejections = make([]error, len(s.writes))
	threads, size := s.pieces(isLoad, overlaps)
	deletes := 0
	if len(s.writes) > size {
		deletes = s.putDeletesFirst()
	}
	sendAll := func() error {
		if err := s.sendRange(ctx, 0, deletes, threads, size); err != nil {
			return err
		}
		return s.sendRange(ctx, deletes, len(s.writes), threads, size)
	}
	if probe == nil || len(s.writes) == 0 {
		return sendAll()
	}
	reading, call := t.config.Watchdog.Begin(ctx, "write "+t.Name.String(), true)
	defer call.End()
	watch, err := probe.Before(reading, t.handle, s.writes)
	if err != nil {
		return err
	}
	resume := call.Pause()
	if err := sendAll(); err != nil {
		return err
	}
	resume()
	return watch.After(reading, s.writes, s.rejections)
}

// pieces says how many threads share the writes, and how many each takes at a time.
func (s *writeSet) pieces(isLoad, overlaps bool) (threads, size int) {
	tuning := s.target.Write.Tuning
	threads, size = tuning.CDCThreads, tuning.Batch
	if isLoad {
		threads = tuning.LoadThreads
	}
	if threads == 0 && (s.target.appends != nil || overlaps || s.target.journal != nil && connectors.HasTopics(s.target.sink)) {
		threads = 1 // a reader of the output expects the source's order, or the next batches are the other threads
	} else if threads == 0 {
		threads = max(1, min(autoThreads, len(s.writes)/minRowsPerThread))
	}
	if size == 0 {
		size = max(1, (len(s.writes)+threads-1)/threads)
	}
	return threads, size
}

// putDeletesFirst lets a row take over a unique value from one that is deleted. It counts the deletes.
func (s *writeSet) putDeletesFirst() (deletes int) {
	for i := range s.writes {
		if s.writes[i].Delete {
			s.writes[i], s.writes[deletes] = s.writes[deletes], s.writes[i]
			s.origins[i], s.origins[deletes] = s.origins[deletes], s.origins[i]
			deletes++
		}
	}
	return deletes
}

// sendRange writes in pieces, on several threads. A batch has each key once, and
// a later batch with one of them waits for all of it, so writes to a key stay in order.
func (s *writeSet) sendRange(ctx context.Context, from, to, threads, size int) error {
	t := s.target
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(threads)
	for start := from; start < to; start += size {
		group.Go(func() error {
			if err := t.pace.Wait(ctx); err != nil {
				return err
			}
			// An append-only sink is never given up, since it would repeat rows.
			writing, call := t.config.Watchdog.Begin(ctx, "write "+t.Name.String(), t.appends == nil)
			defer call.End()
			rejected, err := t.handle.Write(writing, slices.Clip(s.writes[start:min(start+size, to)]))
			for _, r := range rejected {
				s.rejections[start+r.Index] = r.Cause
			}
			return err
		})
	}
	return group.Wait()
}

// noteRejections notes the source row of each rejected write, to be read again.
func (s *writeSet) noteRejections(d *delivery) error {
	t, txn := s.target, d.Txn
	for i, cause := range s.rejections {
		switch {
		case cause == nil:
			continue
		case d.loading && t.group.sink != nil && errors.Is(cause, connectors.ErrConflict):
			return t.group.refused(d, t.fault(cause))
		case s.writes[i].Delete:
			return t.errLasting(s.writes[i], cause)
		}
		from := s.origins[i]
		if err := t.config.DeadLetters.RejectWritten(txn, from.relation, from.key, from.attempts, t.fault(cause)); err != nil {
			return err
		}
		t.config.Wake.Notify()
	}
	return nil
}
