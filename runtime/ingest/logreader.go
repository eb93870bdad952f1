package ingest

import (
	"context"
	"sync"

	"tap/connectors"
	"tap/internal/await"
)

// maxPendingBytes holds several of a log's batches, as more changes compact better.
const maxPendingBytes = 8 << 20

// logReader reads a log ahead into one pending batch. That batch grows for as
// long as the session is busy, so batches are large only under load.
type logReader struct {
	log   connectors.Log
	limit int
	// taken wakes the reading goroutine, and stopped is closed when it has ended.
	taken   await.Signal
	stopped chan struct{}

	mu      sync.Mutex
	pending connectors.LogBatch
	bytes   int
	err     error
}

// startLogReader reads until ctx ends, and calls notify whenever there is news.
func startLogReader(ctx context.Context, log connectors.Log, limit int, notify func()) *logReader {
	r := &logReader{log: log, limit: limit, taken: await.NewSignal(), stopped: make(chan struct{})}
	go func() {
		defer close(r.stopped)
		for room := r.awaitRoom(ctx); room > 0; room = r.awaitRoom(ctx) {
			batch, err := log.Read(ctx, room)
			r.add(batch, err)
			notify()
			// After DDL, the session plans again and opens a new log.
			if err != nil || len(batch.Altered) > 0 {
				return
			}
		}
	}()
	return r
}

// awaitRoom says how many changes the pending batch can take, or zero once ctx has ended.
func (r *logReader) awaitRoom(ctx context.Context) int {
	for {
		r.mu.Lock()
		room, full := r.limit-len(r.pending.Changes), r.bytes >= maxPendingBytes
		r.mu.Unlock()
		if room > 0 && !full {
			return room
		}
		select {
		case <-r.taken:
		case <-ctx.Done():
			return 0
		}
	}
}

func (r *logReader) add(batch connectors.LogBatch, err error) {
	bytes := 0
	for i := range batch.Changes {
		bytes += batch.Changes[i].Row.Size() + batch.Changes[i].Before.Size()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	if err != nil {
		return
	}
	batch.Edits = append(r.pending.Edits, batch.Edits...)
	// The oldest change is the one that has waited longest.
	if len(r.pending.Changes) > 0 {
		batch.Changes, batch.Committed = append(r.pending.Changes, batch.Changes...), r.pending.Committed
	}
	r.pending, r.bytes = batch, r.bytes+bytes
}

// take gives the pending batch, whose position is nil if there is none. An
// error comes only after all that was read before it.
func (r *logReader) take() (connectors.LogBatch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch := r.pending
	if batch.Position == nil {
		return batch, r.err
	}
	r.pending, r.bytes = connectors.LogBatch{}, 0
	r.taken.Notify()
	return batch, nil
}

func (r *logReader) isBackedUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pending.Changes) > r.limit/10 || r.bytes > maxPendingBytes/10
}

// close is called once the reader's context has ended.
func (r *logReader) close() error {
	<-r.stopped
	return r.log.Close()
}
