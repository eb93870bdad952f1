package pipe

import (
	"context"
	"time"

	"tap/internal/singer"
)

// A batch ends at these sizes, or this long after its first message, so that
// nothing waits on a quiet tap.
const (
	maxBatchMessages = 5_000
	maxBatchBytes    = 8 << 20
	maxBatchWait     = 200 * time.Millisecond
)

// batch is a run of messages. The last has the error that ended the input, which may be io.EOF.
type batch struct {
	messages []singer.Message
	bytes    int
	err      error
}

type arrival struct {
	message singer.Message
	err     error
}

// readBatches gathers one batch while the one before is written, and no more.
func readBatches(ctx context.Context, reader *singer.Reader) <-chan batch {
	arrivals, batches := make(chan arrival), make(chan batch)
	go func() {
		for {
			message, err := reader.Next()
			if !send(ctx, arrivals, arrival{message, err}) || err != nil {
				return
			}
		}
	}()
	go func() {
		for {
			if b := gather(ctx, arrivals); !send(ctx, batches, b) || b.err != nil {
				return
			}
		}
	}()
	return batches
}

func gather(ctx context.Context, arrivals <-chan arrival) (b batch) {
	var due <-chan time.Time
	for len(b.messages) < maxBatchMessages && b.bytes < maxBatchBytes {
		select {
		case next := <-arrivals:
			b.err = next.err
			if b.err != nil {
				return b
			}
			b.messages, b.bytes = append(b.messages, next.message), b.bytes+sizeOf(next.message)
			if due == nil {
				due = time.After(maxBatchWait)
			}
		case <-due:
			return b
		case <-ctx.Done():
			return batch{err: ctx.Err()}
		}
	}
	return b
}

func sizeOf(m singer.Message) int {
	const columnBytes = 200
	if m.Type == singer.TypeSchema {
		return columnBytes * len(m.Table.Columns)
	}
	return m.Record.Size() + len(m.State)
}

func send[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}
