package ingest

import (
	"context"
	"slices"
	"sync"

	"tap/connectors"
	"tap/internal/await"
)

// maxPendingBytes holds several of a log's batches, as more changes compact better.
const maxPendingBytes = 8 << 20

// logReader reads a log ahead. Its pending batches grow for as long as the session
// is busy, so they come to much only under load.
//
// It stops at the end of a transaction once it has limit changes, and inside one
// only at twice as many. So a transaction that fits is never handed over in parts.
// Once one has been, its other parts are small, as they only go to wait on disk.
type logReader struct {
	log   connectors.Log
	limit int
	// taken wakes the reading goroutine, read wakes a wait for it, and stopped is closed when it has ended.
	taken, read await.Signal
	stopped     chan struct{}
	stop        context.CancelFunc

	mu             sync.Mutex
	pending        []sizedBatch
	changes, bytes int
	// split means that the last batch taken was partial.
	split bool
	// ended means that nothing follows the pending batches, but for err.
	ended bool
	err   error
}

type sizedBatch struct {
	connectors.LogBatch
	bytes int
}

// startLogReader reads until ctx ends, and calls notify whenever there is news.
func startLogReader(ctx context.Context, log connectors.Log, limit int, notify func()) *logReader {
	r := &logReader{log: log, limit: limit, taken: await.NewSignal(), read: await.NewSignal(), stopped: make(chan struct{})}
	ctx, r.stop = context.WithCancel(ctx)
	go func() {
		defer close(r.stopped)
		for room := r.awaitRoom(ctx); room > 0; room = r.awaitRoom(ctx) {
			ended := r.add(log.Read(ctx, room))
			r.read.Notify()
			notify()
			if ended {
				return
			}
		}
	}()
	return r
}

// awaitRoom gives zero once ctx has ended.
func (r *logReader) awaitRoom(ctx context.Context) int {
	for {
		r.mu.Lock()
		room := r.room()
		r.mu.Unlock()
		if room > 0 {
			return room
		}
		select {
		case <-r.taken:
		case <-ctx.Done():
			return 0
		}
	}
}

// room says how many more changes may be read.
func (r *logReader) room() int {
	limit, maxBytes := r.limit, maxPendingBytes
	if r.split {
		maxBytes = connectors.MaxBatchBytes
	} else if last := len(r.pending) - 1; last >= 0 && r.pending[last].Partial {
		limit, maxBytes = 2*limit, 2*maxBytes
	}
	if r.ended || r.bytes >= maxBytes {
		return 0
	}
	return max(0, limit-r.changes)
}

func (r *logReader) add(batch connectors.LogBatch, err error) (ended bool) {
	bytes := 0
	for i := range batch.Changes {
		bytes += batch.Changes[i].Row.Size() + batch.Changes[i].Before.Size()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// After DDL, the session decides how to go on.
	r.ended, r.err = err != nil || len(batch.Altered) > 0, err
	switch last := len(r.pending) - 1; {
	case err != nil:
	case last >= 0 && isEmpty(batch) && batch.ReadAt == nil:
		r.pending[last].Position, r.pending[last].Partial = batch.Position, batch.Partial
	default:
		r.pending = append(r.pending, sizedBatch{batch, bytes})
		r.changes += len(batch.Changes)
		r.bytes += bytes
	}
	return r.ended
}

func isEmpty(batch connectors.LogBatch) bool {
	return len(batch.Changes) == 0 && len(batch.Edits) == 0 && len(batch.Altered) == 0
}

// take gives the pending batches up to the last end of a transaction, or up to the
// nth such end if that is not zero. It gives a part of a transaction only if no more
// can be read. An error comes after all that was read before it.
func (r *logReader) take(n int) ([]connectors.LogBatch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pending) == 0 {
		return nil, r.err
	}
	count, ends := 0, 0
	for i := 0; i < len(r.pending) && (n == 0 || ends < n); i++ {
		if !r.pending[i].Partial {
			count, ends = i+1, ends+1
		}
	}
	if count == 0 && r.room() == 0 {
		count = len(r.pending)
	}
	batches := make([]connectors.LogBatch, count)
	for i, batch := range r.pending[:count] {
		batches[i] = batch.LogBatch
		r.changes -= len(batch.Changes)
		r.bytes -= batch.bytes
		r.split = batch.Partial
	}
	r.pending = slices.Delete(r.pending, 0, count)
	r.taken.Notify()
	return batches, nil
}

// lookAhead gives the pending batches up to the first that covers a mark. It
// reports false if the reader cannot hold as many.
func (r *logReader) lookAhead(ctx context.Context, mark connectors.Position) (batches []connectors.LogBatch, covered bool) {
	covers := func(batch sizedBatch) bool { return r.log.Covers(batch.Position, mark) }
	for {
		r.mu.Lock()
		covered = len(r.pending) > 0 && covers(r.pending[len(r.pending)-1])
		if covered {
			for _, batch := range r.pending[:slices.IndexFunc(r.pending, covers)+1] {
				batches = append(batches, batch.LogBatch)
			}
		}
		full := r.room() == 0
		r.mu.Unlock()
		if covered || full {
			return batches, covered
		}
		if r.await(ctx) != nil {
			return nil, false
		}
	}
}

// await returns once more may have been read.
func (r *logReader) await(ctx context.Context) error {
	select {
	case <-r.read:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *logReader) isBackedUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changes > r.limit/10 || r.bytes > maxPendingBytes/10
}

func (r *logReader) close() error {
	r.stop()
	<-r.stopped
	return r.log.Close()
}

// joined is one batch with the effect of several.
func joined(batches []connectors.LogBatch) connectors.LogBatch {
	all := batches[len(batches)-1]
	if len(batches) == 1 {
		return all
	}
	changes, edits := make([][]connectors.Change, len(batches)), make([][]connectors.Edit, len(batches))
	for i, batch := range slices.Backward(batches) {
		changes[i], edits[i] = batch.Changes, batch.Edits
		if len(batch.Changes) > 0 {
			all.Committed = batch.Committed // the oldest change is the one that has waited longest
		}
	}
	all.Changes, all.Edits = slices.Concat(changes...), slices.Concat(edits...)
	return all
}
