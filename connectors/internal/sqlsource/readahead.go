package sqlsource

import (
	"context"
	"time"

	"tap/connectors"
	"tap/connectors/internal/spool"
)

// maxWait is how long, in all, a statement is kept open for its consumer's sake.
// A load's chunk takes about that long, so one that goes well uses no disk.
const maxWait = time.Second

// Emit takes a batch of rows, and keeps it.
type Emit = func([]connectors.Record) error

// Read runs a statement to its end, and gives emit its rows, which share their names.
type Read = func(ctx context.Context, emit Emit) error

// ReadAhead passes read's batches on to emit, in order, but does not let emit hold
// read up. Once read has waited for [maxWait], the rest goes through a temporary
// file, so that its statement ends, and frees its locks and its snapshot, at the
// source's own pace.
//
// emit runs on the caller's goroutine, and its error is returned as it is. read has
// returned by then. An error of read comes after the rows before it.
func ReadAhead(ctx context.Context, emit Emit, read Read) error {
	return relay(ctx, emit, read, false)
}

// ScanAhead is [ReadAhead] for one chunk of a scan. It gives no cursor after an error.
func ScanAhead(ctx context.Context, request connectors.ScanRequest, emit Emit, scan func(context.Context, connectors.ScanRequest, Emit) (connectors.Cursor, error)) (next connectors.Cursor, err error) {
	err = ReadAhead(ctx, emit, func(ctx context.Context, emit Emit) (err error) {
		next, err = scan(ctx, request, emit)
		return err
	})
	if err != nil {
		return nil, err
	}
	return next, nil
}

// ReadFirst is [ReadAhead] for a read that could block emit, which therefore waits until read has ended.
func ReadFirst(ctx context.Context, emit Emit, read Read) error {
	return relay(ctx, emit, read, true)
}

// ReadKeysAhead is [ReadAhead] for rows that are keys. emit may then write, even if a pooler has only one connection to give.
func ReadKeysAhead(ctx context.Context, emit func([]connectors.Key) error, read Read) error {
	return ReadAhead(ctx, func(rows []connectors.Record) error {
		keys := make([]connectors.Key, len(rows))
		for i, row := range rows {
			keys[i] = row.Values
		}
		return emit(keys)
	}, read)
}

func relay(ctx context.Context, emit Emit, read Read, readFirst bool) error {
	ctx, cancel := context.WithCancel(ctx)
	b := &backlog{memory: make(chan []connectors.Record, 1), grown: make(chan struct{}, 1)}
	if !readFirst {
		b.waitLeft = maxWait
	}
	var readErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer b.end()
		readErr = read(ctx, func(batch []connectors.Record) error { return b.add(ctx, batch) })
	}()
	defer func() {
		cancel()
		<-ended
		b.spool.Close()
	}()
	if readFirst {
		<-ended
	}
	if err := b.drain(ctx, emit); err != nil {
		return err
	}
	<-ended
	return readErr
}

// backlog is a queue of batches between two goroutines. One waits in memory. After
// the first that has to go to the spool, all do.
type backlog struct {
	memory chan []connectors.Record
	spool  spool.Spool
	// grown is signalled after each batch that is spooled.
	grown chan struct{}

	// These belong to the goroutine that adds.
	waitLeft time.Duration
	spooling bool
}

func (b *backlog) add(ctx context.Context, batch []connectors.Record) error {
	if err := ctx.Err(); err != nil || len(batch) == 0 {
		return err
	}
	if !b.spooling {
		if b.offer(ctx, batch) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		b.spooling = true
		close(b.memory)
	}
	if err := b.spool.Add(batch); err != nil {
		return err
	}
	select {
	case b.grown <- struct{}{}:
	default:
	}
	return nil
}

// offer reports whether the batch found room in memory in time.
func (b *backlog) offer(ctx context.Context, batch []connectors.Record) bool {
	select {
	case b.memory <- batch:
		return true
	default:
	}
	began := time.Now()
	select {
	case b.memory <- batch:
		b.waitLeft -= time.Since(began)
		return true
	case <-time.After(b.waitLeft):
		return false
	case <-ctx.Done():
		return false
	}
}

func (b *backlog) end() {
	if !b.spooling {
		close(b.memory)
	}
	close(b.grown)
}

// drain emits every batch, until the queue has ended.
func (b *backlog) drain(ctx context.Context, emit Emit) error {
	deliver := func(batch []connectors.Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return emit(batch)
	}
	for batch := range b.memory {
		if err := deliver(batch); err != nil {
			return err
		}
	}
	for range b.grown {
		if err := b.spool.Replay(deliver); err != nil {
			return err
		}
	}
	return nil
}
