package engine

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Unless the user says otherwise, autoThreads share a batch, but each takes at least minRowsPerThread.
const (
	autoThreads      = 2
	minRowsPerThread = 250
)

// parallelTargets bounds the tables that one batch writes at once.
const parallelTargets = 4

// flight is a batch on its way to its targets. The results are set once done is closed.
type flight struct {
	*batch
	done chan struct{}
	err  error
	// rejections has, for each target, the cause for each write that it refused.
	rejections [][]error
}

func launch(ctx context.Context, dog *watchdog, b *batch) *flight {
	f := &flight{batch: b, done: make(chan struct{}), rejections: make([][]error, len(b.targets))}
	go func() {
		defer close(f.done)
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelTargets)
		for i, t := range b.targets {
			f.rejections[i] = make([]error, len(t.writes))
			group.Go(func() error { return t.fault(t.sendWatched(ctx, dog, b, f.rejections[i])) })
		}
		f.err = group.Wait()
	}()
	return f
}

// sendWatched lets the target's probe see the rows before and after.
func (w *targetWrites) sendWatched(ctx context.Context, dog *watchdog, b *batch, rejections []error) error {
	probe := w.custody.Probe
	if _, size := w.pieces(b); len(w.writes) > size {
		w.putDeletesFirst()
	}
	if probe == nil || len(w.writes) == 0 {
		return w.send(ctx, dog, b, rejections)
	}
	reading, call := dog.begin(ctx, "write "+w.Name.String(), true)
	defer call.end()
	watch, err := probe.Before(reading, w.handle, w.writes)
	if err != nil {
		return err
	}
	resume := call.pause()
	if err := w.send(ctx, dog, b, rejections); err != nil {
		return err
	}
	resume()
	return watch.After(reading, w.writes, rejections)
}

// putDeletesFirst lets a row take over a unique value from one that is deleted.
func (w *targetWrites) putDeletesFirst() {
	for i := range w.writes {
		if w.writes[i].Delete {
			w.writes[i], w.writes[w.deletes] = w.writes[w.deletes], w.writes[i]
			w.origins[i], w.origins[w.deletes] = w.origins[w.deletes], w.origins[i]
			w.deletes++
		}
	}
}

// send writes the batch in pieces, on several threads. A batch has each key
// once, and a later batch with one of them waits for all of it, so writes to a key stay in order.
func (w *targetWrites) send(ctx context.Context, dog *watchdog, b *batch, rejections []error) error {
	threads, size := w.pieces(b)
	if err := w.sendRange(ctx, dog, 0, w.deletes, threads, size, rejections); err != nil {
		return err
	}
	return w.sendRange(ctx, dog, w.deletes, len(w.writes), threads, size, rejections)
}

func (w *targetWrites) pieces(b *batch) (threads, size int) {
	tuning := w.Write.Tuning
	threads, size = tuning.CDCThreads, tuning.Batch
	if b.isLoad {
		threads = tuning.LoadThreads
	}
	if threads == 0 && (w.appends != nil || b.overlaps) {
		threads = 1 // a reader of the output expects the source's order, or the next batches are the other threads
	} else if threads == 0 {
		threads = max(1, min(autoThreads, len(w.writes)/minRowsPerThread))
	}
	if size == 0 {
		size = max(1, (len(w.writes)+threads-1)/threads)
	}
	return threads, size
}

func (w *targetWrites) sendRange(ctx context.Context, dog *watchdog, from, to, threads, size int, rejections []error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(threads)
	for start := from; start < to; start += size {
		group.Go(func() error {
			if err := w.pace.Wait(ctx); err != nil {
				return err
			}
			rejected, err := w.write(ctx, dog, slices.Clip(w.writes[start:min(start+size, to)]))
			for _, r := range rejected {
				rejections[start+r.Index] = r.Cause
			}
			return err
		})
	}
	return group.Wait()
}
