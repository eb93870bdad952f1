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
	// parallelTargets bounds the tables that one batch writes at once.
	parallelTargets = 4
	// autoThreads share a batch, but each takes at least minRowsPerThread.
	autoThreads      = 2
	minRowsPerThread = 250
)

// writer delivers batches in order, on its own goroutine.
type writer struct {
	session *session
	// batches is unbuffered, so a send also shows that the batch before is done. Nil is no work.
	batches chan *batch
	// stopped is closed once err is set.
	stopped chan struct{}
	err     error
}

// startWriter calls onFailure if a batch cannot be delivered.
func startWriter(working context.Context, s *session, onFailure func()) *writer {
	w := &writer{session: s, batches: make(chan *batch), stopped: make(chan struct{})}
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
		for b := range w.batches {
			if w.err = w.deliver(ctx, b); w.err != nil {
				if ctx.Err() != nil {
					w.err = connectors.Transient(fmt.Errorf("a write did not finish in time: %w", w.err))
				}
				onFailure()
				return
			}
		}
	}()
	return w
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
func (w *writer) flush(ctx context.Context) error { return w.accept(ctx, nil) }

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
	if b == nil {
		return nil
	}
	w.session.meter.writing(b.committed)
	if err := b.txn.Prepare(); err != nil {
		return err
	}
	if err := w.writeTargets(ctx, b); err != nil {
		return err
	}
	if err := b.txn.Commit(); err != nil {
		return err
	}
	w.session.meter.delivered(b.rows(), b.committed)
	if b.afterCommit != nil {
		return b.afterCommit(ctx)
	}
	return nil
}

func (w *writer) writeTargets(ctx context.Context, b *batch) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTargets)
	rejections := make([][]error, len(b.targets))
	for i, t := range b.targets {
		rejections[i] = make([]error, len(t.writes))
		group.Go(func() error { return t.fault(t.send(ctx, b.isLoad, rejections[i])) })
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
	strikes, err := from.input.judge(from.key, from.strikes, t.fault(cause))
	if err == nil {
		row := sourceRow{from.input.ID, from.key}
		txn.SetLate(state.Named(rechecksSpace), errorGroup, row.name(), row.pack(strikes))
		w.session.recheckDue.Store(true)
		w.session.notify()
	}
	return err
}

// send writes the batch in pieces, on several threads. A batch has each key
// once, and the next batch waits for all of it, so writes to a key stay in order.
func (w *targetWrites) send(ctx context.Context, isLoad bool, rejections []error) error {
	threads, size := w.pieces(isLoad)
	if len(w.writes) <= size {
		return w.sendRange(ctx, 0, len(w.writes), 1, size, rejections)
	}
	// Deletes go first: a row may take over a unique value from one that is deleted.
	deletes := 0
	for i := range w.writes {
		if w.writes[i].Delete {
			w.writes[i], w.writes[deletes] = w.writes[deletes], w.writes[i]
			w.origins[i], w.origins[deletes] = w.origins[deletes], w.origins[i]
			deletes++
		}
	}
	if err := w.sendRange(ctx, 0, deletes, threads, size, rejections); err != nil {
		return err
	}
	return w.sendRange(ctx, deletes, len(w.writes), threads, size, rejections)
}

func (w *targetWrites) pieces(isLoad bool) (threads, size int) {
	tuning := w.Write.Tuning
	threads, size = tuning.CDCThreads, tuning.Batch
	if isLoad {
		threads = tuning.LoadThreads
	}
	if threads == 0 {
		threads = max(1, min(autoThreads, len(w.writes)/minRowsPerThread))
	}
	if size == 0 {
		size = max(1, (len(w.writes)+threads-1)/threads)
	}
	return threads, size
}

func (w *targetWrites) sendRange(ctx context.Context, from, to, threads, size int, rejections []error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(threads)
	for start := from; start < to; start += size {
		group.Go(func() error {
			if err := w.pace.Wait(ctx); err != nil {
				return err
			}
			rejected, err := w.handle.Write(ctx, slices.Clip(w.writes[start:min(start+size, to)]))
			for _, r := range rejected {
				rejections[start+r.Index] = r.Cause
			}
			return err
		})
	}
	return group.Wait()
}
