package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

const (
	// stopGrace is how long a batch in flight gets to finish when the session ends.
	stopGrace = 10 * time.Second
	// maxUnsettled bounds the state that waits in memory for a flush.
	maxUnsettled = 32
	// overlappingBatches keeps a target busy while one batch of a load waits for its disk.
	overlappingBatches = 3
)

// writer delivers batches in order, on its own goroutine.
type writer struct {
	session *session
	// batches is unbuffered, so the session is at most one batch ahead. Nil asks for
	// every batch so far to be settled, and the next send shows that it is done.
	batches chan *batch
	// stopped is closed once err is set.
	stopped chan struct{}
	err     error
	// flights has the batches that are being written, oldest first.
	flights []*flight
	// unsettled has the written batches that wait for an append-only sink to be
	// flushed, which is due at flushDue.
	unsettled []*batch
	unflushed map[string]connectors.AppendOnlySink
	flushDue  <-chan time.Time
}

// startWriter calls onFailure if a batch cannot be delivered.
func startWriter(working context.Context, s *session, onFailure func()) *writer {
	w := &writer{session: s, batches: make(chan *batch), stopped: make(chan struct{}), unflushed: map[string]connectors.AppendOnlySink{}}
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
		if w.err = w.run(ctx); w.err != nil {
			if ctx.Err() != nil {
				w.err = connectors.Transient(fmt.Errorf("a write did not finish in time: %w", w.err))
			}
			onFailure()
		}
		for _, abandoned := range w.flights {
			<-abandoned.done // no write outlives its session
		}
	}()
	return w
}

func (w *writer) run(ctx context.Context) (err error) {
	for open := true; open && err == nil; {
		var oldestDone <-chan struct{}
		if len(w.flights) > 0 {
			oldestDone = w.flights[0].done
		}
		var b *batch
		select {
		case b, open = <-w.batches:
		case <-w.flushDue:
		case <-oldestDone:
			err = w.land(ctx, len(w.flights)-1)
			continue
		}
		if b == nil {
			err = w.settleAll(ctx)
		} else {
			err = w.deliver(ctx, b)
		}
	}
	return err
}

func (w *writer) accept(ctx context.Context, b *batch) error {
	select {
	case w.batches <- b:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flush waits until every accepted batch is delivered.
func (w *writer) flush(ctx context.Context) error {
	if err := w.accept(ctx, nil); err != nil {
		return err
	}
	return w.accept(ctx, nil)
}

func (w *writer) close() error {
	close(w.batches)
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
// Only batches that overlap may be in step 2 together, and they commit in order.
func (w *writer) deliver(ctx context.Context, b *batch) error {
	w.session.meter.writing(b.committed)
	if !b.overlaps {
		if err := w.land(ctx, 0); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(w.unsettled, func(earlier *batch) bool { return b.txn.Overtakes(earlier.txn) }) {
		if err := w.settle(ctx); err != nil {
			return err
		}
	}
	if err := b.txn.Prepare(); err != nil {
		return err
	}
	writes := len(b.targets) > 0
	w.flights = append(w.flights, launch(ctx, w.session.dog, b))
	switch {
	case !b.overlaps:
		return w.land(ctx, 0)
	case writes:
		return w.land(ctx, overlappingBatches-1)
	default:
		return nil
	}
}

// land waits for the oldest flights, until that many are left.
func (w *writer) land(ctx context.Context, left int) error {
	for len(w.flights) > left {
		oldest := w.flights[0]
		w.flights = slices.Delete(w.flights, 0, 1)
		if <-oldest.done; oldest.err != nil {
			return oldest.err
		}
		if err := w.noteRejections(oldest); err != nil {
			return err
		}
		if err := w.written(ctx, oldest.batch); err != nil {
			return err
		}
	}
	return nil
}

// written settles a batch, unless an append-only sink has yet to be flushed.
func (w *writer) written(ctx context.Context, b *batch) error {
	for _, t := range b.targets {
		if probe := t.custody.Probe; probe != nil {
			probe.Save(b.txn.SetLate)
		}
		if t.appends != nil && len(t.writes) > 0 {
			if w.unflushed[t.Name.DataSource] = t.appends; w.flushDue == nil {
				w.flushDue = time.After(t.appends.FlushInterval())
			}
		}
	}
	if b.inFlight {
		w.session.changesInFlight.Add(-1)
		w.session.notify()
	}
	b.written, b.targets = b.rows(), nil
	if w.unsettled = append(w.unsettled, b); len(w.unflushed) > 0 && len(w.unsettled) < maxUnsettled {
		return nil
	}
	return w.settle(ctx)
}

func (w *writer) settleAll(ctx context.Context) error {
	if err := w.land(ctx, 0); err != nil {
		return err
	}
	return w.settle(ctx)
}

// settle ends step 2 for the sinks that must be flushed, and takes steps 3 and 4.
func (w *writer) settle(ctx context.Context) error {
	for name, sink := range w.unflushed {
		_, call := w.session.dog.begin(ctx, "flush "+name, false)
		err := sink.Flush(ctx)
		if call.end(); err != nil {
			return fmt.Errorf("write to %s: %w", name, err)
		}
	}
	batches := w.unsettled
	clear(w.unflushed)
	w.unsettled, w.flushDue = nil, nil
	for _, b := range batches {
		if err := b.txn.Commit(); err != nil {
			return err
		}
		w.session.meter.committed(b.checkpoint)
		w.session.meter.delivered(b.written, b.committed)
		if b.afterCommit != nil {
			if err := b.afterCommit(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) noteRejections(f *flight) error {
	for i, t := range f.targets {
		for j, cause := range f.rejections[i] {
			if cause == nil {
				continue
			}
			if err := w.reject(f.txn, t, j, cause); err != nil {
				return err
			}
		}
	}
	return nil
}

// reject notes the source row of a rejected write, to be read again.
func (w *writer) reject(txn *state.Txn, t *targetWrites, index int, cause error) error {
	write, from := t.writes[index], t.origins[index]
	if write.Delete {
		// Reading the source again cannot help, so the batch waits for the target to be mended.
		return connectors.WithRemedy(t.fault(fmt.Errorf("delete %s: %w", write.Key.Describe(t.Table.Key), cause)),
			"remove what keeps the row from being deleted, and start the flow again")
	}
	strikes, final := from.input.judge(from.strikes, cause)
	if final {
		return from.input.giveUp(txn.SetLate, from.key, t.fault(cause), mendTheRow)
	}
	row := sourceRow{from.input.ID, from.key}
	txn.SetLate(state.Named(rechecksSpace), errorGroup, row.name(), row.pack(strikes))
	w.session.recheckDue.Store(true)
	w.session.notify()
	return nil
}
