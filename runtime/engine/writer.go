package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/runtime/state"
)

const (
	// stopGrace is how long a batch in flight gets to finish when the session ends.
	stopGrace = 10 * time.Second
	// maxUnsettled bounds the state that waits in memory for a flush.
	maxUnsettled = 32
	// parallelTargets bounds the tables that one batch writes at once.
	parallelTargets = 4
)

// writer delivers batches in order, on its own goroutine.
type writer struct {
	session *session
	// batches is unbuffered, so a send also shows that the one before is dealt with. Nil
	// asks for every batch so far to be settled.
	batches chan *batch
	// stopped is closed once err is set.
	stopped chan struct{}
	err     error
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
	}()
	return w
}

func (w *writer) run(ctx context.Context) (err error) {
	for open := true; open && err == nil; {
		var b *batch
		select {
		case b, open = <-w.batches:
		case <-w.flushDue:
		}
		if b == nil {
			err = w.settle(ctx)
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
func (w *writer) deliver(ctx context.Context, b *batch) error {
	w.session.meter.writing(b.committed)
	if slices.ContainsFunc(w.unsettled, func(earlier *batch) bool { return b.txn.Overtakes(earlier.txn) }) {
		if err := w.settle(ctx); err != nil {
			return err
		}
	}
	if err := b.txn.Prepare(); err != nil {
		return err
	}
	if err := w.writeTargets(ctx, b); err != nil {
		return err
	}
	for _, t := range b.targets {
		if t.appends != nil && len(t.writes) > 0 {
			if w.unflushed[t.Name.DataSource] = t.appends; w.flushDue == nil {
				w.flushDue = time.After(t.appends.FlushInterval())
			}
		}
	}
	b.written, b.targets = b.rows(), nil
	if w.unsettled = append(w.unsettled, b); len(w.unflushed) > 0 && len(w.unsettled) < maxUnsettled {
		return nil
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
		if w.session.meter.delivered(b.written, b.committed); b.afterCommit != nil {
			if err := b.afterCommit(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) writeTargets(ctx context.Context, b *batch) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTargets)
	rejections := make([][]error, len(b.targets))
	for i, t := range b.targets {
		rejections[i] = make([]error, len(t.writes))
		group.Go(func() error { return t.fault(t.send(ctx, w.session.dog, b.isLoad, rejections[i])) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, t := range b.targets {
		for j, cause := range rejections[i] {
			if cause == nil {
				continue
			}
			if err := w.reject(b.txn, t, j, cause); err != nil {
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
