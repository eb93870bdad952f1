package deliver

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

const (
	// stopGrace is how long a batch in flight gets to finish when the session ends.
	stopGrace = 10 * time.Second
	// maxUncommitted bounds the state that waits in memory for a flush.
	maxUncommitted = 32
	// overlappingBatches keeps a target busy while one batch of a load waits for its disk.
	overlappingBatches = 3
	// parallelTargets bounds the tables that one batch writes at once.
	parallelTargets = 4
)

// delivery is a batch's writes, and the state that becomes true once they are durable.
type delivery struct {
	*dataflow.Batch
	sets       []*writeSet
	rows       int
	checkpoint int64
	// overlaps means that the delivery shares no key with the others that overlap,
	// back to the last that does not, and has no early state.
	overlaps bool
	// sent is closed once err is set.
	sent chan struct{}
	err  error
}

func (d *delivery) send(ctx context.Context) {
	defer close(d.sent)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTargets)
	for _, set := range d.sets {
		group.Go(func() error { return set.target.fault(set.send(ctx, d)) })
	}
	d.err = group.Wait()
}

// writer makes deliveries in order, on its own goroutine.
type writer struct {
	config *Config
	// deliveries is unbuffered, so the session is at most one batch ahead. Nil asks for
	// every one so far to be committed, and the next send shows that it is done.
	deliveries chan *delivery
	// logged counts the batches from logs that are not written yet.
	logged atomic.Int32
	// stopped is closed once err is set.
	stopped chan struct{}
	err     error
	// inFlight has the deliveries that are being written, oldest first.
	inFlight []*delivery
	// uncommitted has the written ones that wait for an append-only sink to be
	// flushed, which is due at flushDue.
	uncommitted []*delivery
	unflushed   map[string]connectors.AppendOnlySink
	flushDue    <-chan time.Time
}

func startWriter(working context.Context, config *Config, onFailure func()) *writer {
	w := &writer{config: config, deliveries: make(chan *delivery), stopped: make(chan struct{}), unflushed: map[string]connectors.AppendOnlySink{}}
	ctx, abort := context.WithCancel(context.WithoutCancel(working))
	context.AfterFunc(working, func() {
		select {
		case <-w.stopped:
		case <-time.After(stopGrace):
		}
		abort()
	})
	go func() {
		defer close(w.stopped)
		w.err = w.run(ctx)
		if w.err != nil {
			if ctx.Err() != nil {
				w.err = connectors.Transient(fmt.Errorf("a write did not finish in time: %w", w.err))
			}
			onFailure()
		}
		for _, abandoned := range w.inFlight {
			<-abandoned.sent // no write outlives its session
		}
	}()
	return w
}

func (w *writer) run(ctx context.Context) (err error) {
	for open := true; open && err == nil; {
		var oldestSent <-chan struct{}
		if len(w.inFlight) > 0 {
			oldestSent = w.inFlight[0].sent
		}
		var d *delivery
		select {
		case d, open = <-w.deliveries:
		case <-w.flushDue:
		case <-oldestSent:
			err = w.awaitWrites(ctx, len(w.inFlight)-1)
			continue
		}
		if d == nil {
			err = w.commitAll(ctx)
		} else {
			err = w.deliver(ctx, d)
		}
	}
	return err
}

func (w *writer) accept(ctx context.Context, d *delivery) error {
	if d != nil && d.Logged {
		w.logged.Add(1)
	}
	select {
	case w.deliveries <- d:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flush waits until every accepted delivery has committed.
func (w *writer) flush(ctx context.Context) error {
	if err := w.accept(ctx, nil); err != nil {
		return err
	}
	return w.accept(ctx, nil)
}

func (w *writer) close() error {
	close(w.deliveries)
	<-w.stopped
	return w.err
}

// deliver keeps the order that makes a crash at any point safe:
//
//  1. what a replay needs to find this batch's writes is recorded;
//  2. the targets have the writes durably;
//  3. operator state and source position commit together;
//  4. the source is told that it may discard its log.
//
// Only deliveries that overlap may be in step 2 together, and they commit in order.
func (w *writer) deliver(ctx context.Context, d *delivery) error {
	w.config.Meter.Writing(d.Committed)
	if !d.overlaps {
		if err := w.awaitWrites(ctx, 0); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(w.uncommitted, func(earlier *delivery) bool { return d.Txn.Overtakes(earlier.Txn) }) {
		if err := w.commit(ctx); err != nil {
			return err
		}
	}
	if err := d.Txn.Prepare(); err != nil {
		return err
	}
	d.sent = make(chan struct{})
	w.inFlight = append(w.inFlight, d)
	go d.send(ctx)
	switch {
	case !d.overlaps:
		return w.awaitWrites(ctx, 0)
	case len(d.sets) > 0:
		return w.awaitWrites(ctx, overlappingBatches-1)
	default:
		return nil
	}
}

// awaitWrites waits for the oldest deliveries in flight, until that many are left.
func (w *writer) awaitWrites(ctx context.Context, left int) error {
	for len(w.inFlight) > left {
		oldest := w.inFlight[0]
		w.inFlight = slices.Delete(w.inFlight, 0, 1)
		<-oldest.sent
		if oldest.err != nil {
			return oldest.err
		}
		if err := w.written(ctx, oldest); err != nil {
			return err
		}
	}
	return nil
}

// written commits a delivery, unless an append-only sink has yet to be flushed.
func (w *writer) written(ctx context.Context, d *delivery) error {
	for _, set := range d.sets {
		if err := set.noteRejections(d.Txn); err != nil {
			return err
		}
		t := set.target
		if probe := t.footprint.Probe; probe != nil {
			probe.Save(d.Txn.SetLate)
		}
		if t.appends != nil && len(set.writes) > 0 {
			w.unflushed[t.Name.DataSource] = t.appends
			if w.flushDue == nil {
				w.flushDue = time.After(t.appends.FlushInterval())
			}
		}
	}
	if d.Logged {
		w.logged.Add(-1)
		w.config.Wake.Notify()
	}
	d.sets = nil
	w.uncommitted = append(w.uncommitted, d)
	if len(w.unflushed) > 0 && len(w.uncommitted) < maxUncommitted {
		return nil
	}
	return w.commit(ctx)
}

func (w *writer) commitAll(ctx context.Context) error {
	if err := w.awaitWrites(ctx, 0); err != nil {
		return err
	}
	return w.commit(ctx)
}

// commit ends step 2 for the sinks that must be flushed, and takes steps 3 and 4.
func (w *writer) commit(ctx context.Context) error {
	for name, sink := range w.unflushed {
		_, call := w.config.Watchdog.Begin(ctx, "flush "+name, false)
		err := sink.Flush(ctx)
		call.End()
		if err != nil {
			return fmt.Errorf("write to %s: %w", name, err)
		}
	}
	written := w.uncommitted
	clear(w.unflushed)
	w.uncommitted, w.flushDue = nil, nil
	for _, d := range written {
		if err := d.Txn.Commit(); err != nil {
			return err
		}
		w.config.Meter.Delivered(d.rows, d.Committed, d.checkpoint)
		if d.AfterCommit != nil {
			if err := d.AfterCommit(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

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
			s.writes[i], s.origins[i] = write, from
			return
		}
		s.byKey[id] = len(s.writes)
	}
	s.writes, s.origins = append(s.writes, write), append(s.origins, from)
}

// rowID is equal for two keys if both the flow and the table take them for one.
func (s *writeSet) rowID(key connectors.Key) string {
	if s.target.handle == nil {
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

// prepare makes the table fit the writes, and notes their keys in txn.
func (s *writeSet) prepare(ctx context.Context, txn *state.Txn) error {
	t := s.target
	if err := s.addColumns(ctx, txn); err != nil {
		return err
	}
	if t.handle == nil {
		s.writes = nil // only deletes, and nothing to delete from
		return nil
	}
	if err := s.listFields(ctx); err != nil {
		return err
	}
	if err := s.widenColumns(ctx); err != nil {
		return err
	}
	if t.Sweep {
		s.markSeen(txn)
	}
	t.footprint.List(txn, t.handle, s.writes, s.kept)
	return nil
}

func (s *writeSet) markSeen(txn *state.Txn) {
	mark := func(key connectors.Key) {
		txn.Set(s.target.seen, "", connectors.StoredKey(s.target.handle, key).ID(), nil)
	}
	for _, key := range s.kept {
		mark(key)
	}
	for i := range s.writes {
		if !s.writes[i].Delete {
			mark(s.writes[i].Key)
		}
	}
}

// send makes the writes, and lets the target's probe see the rows before and after.
func (s *writeSet) send(ctx context.Context, d *delivery) error {
	t, probe := s.target, s.target.footprint.Probe
	s.rejections = make([]error, len(s.writes))
	threads, size := s.pieces(d)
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
func (s *writeSet) pieces(d *delivery) (threads, size int) {
	tuning := s.target.Write.Tuning
	threads, size = tuning.CDCThreads, tuning.Batch
	if d.Load {
		threads = tuning.LoadThreads
	}
	if threads == 0 && (s.target.appends != nil || d.overlaps) {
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
func (s *writeSet) noteRejections(txn *state.Txn) error {
	t := s.target
	for i, cause := range s.rejections {
		if cause == nil {
			continue
		}
		if write := s.writes[i]; write.Delete {
			// Reading the source again cannot help, so the batch waits for the target to be mended.
			return connectors.WithRemedy(t.fault(fmt.Errorf("delete %s: %w", write.Key.Describe(t.Table.Key), cause)),
				"remove what keeps the row from being deleted, and start the flow again")
		}
		from := s.origins[i]
		if err := t.config.DeadLetters.RejectWritten(txn, from.relation, from.key, from.attempts, t.fault(cause)); err != nil {
			return err
		}
		t.config.Wake.Notify()
	}
	return nil
}
