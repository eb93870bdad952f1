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

// overlap is the kind of deliveries that may be written while the last one still is.
type overlap int

const (
	overlapsNone overlap = iota
	// overlapsLoads share no key, and have no early state.
	overlapsLoads
	// overlapsTransactions have nothing but transactions on tables that are not interlocked.
	overlapsTransactions
)

// delivery is a batch's writes, and the state that becomes true once they are durable.
type delivery struct {
	*dataflow.Batch
	// sets has them all. Some are also in transactions, and the others in plain.
	sets, plain  []*writeSet
	transactions []*transaction
	writesTo     map[*Target][]connectors.Write
	rows         int
	checkpoint   int64
	// loading is [Standing.Loading].
	loading  bool
	overlaps overlap
	// previous is the delivery whose transactions must commit first, if it was still under way when this one began.
	previous *delivery
	// sent is closed once err is set.
	sent chan struct{}
	err  error
}

func (d *delivery) send(ctx context.Context) {
	defer close(d.sent)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTargets)
	for _, x := range d.transactions {
		group.Go(func() error { return x.send(ctx, d) })
	}
	for _, set := range d.plain {
		set.describeEvents(d.Committed)
		group.Go(func() error { return set.target.fault(set.send(ctx, d.Load, d.overlaps == overlapsLoads)) })
	}
	d.err = group.Wait()
	d.previous = nil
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
	mustWait := func(earlier *delivery) bool { return earlier.overlaps != d.overlaps || d.Txn.Overtakes(earlier.Txn) }
	if d.overlaps == overlapsNone || slices.ContainsFunc(w.inFlight, mustWait) {
		if err := w.awaitWrites(ctx, 0); err != nil {
			return err
		}
	}
	if d.overlaps == overlapsTransactions && len(w.inFlight) > 0 {
		d.previous = w.inFlight[len(w.inFlight)-1]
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
	case d.overlaps == overlapsNone:
		return w.awaitWrites(ctx, 0)
	case d.overlaps == overlapsTransactions:
		return w.awaitWrites(ctx, 1)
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
		if err := set.noteRejections(d); err != nil {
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
	d.sets, d.plain, d.transactions = nil, nil, nil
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
		if err := w.flushSink(ctx, name, sink); err != nil {
			return err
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

func (w *writer) flushSink(ctx context.Context, name string, sink connectors.AppendOnlySink) error {
	_, call := w.config.Watchdog.Begin(ctx, "flush "+name, false)
	defer call.End()
	if err := sink.Flush(ctx); err != nil {
		return fmt.Errorf("write to %s: %w", name, err)
	}
	return nil
}
