package pipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/graph"
)

// Target is an open sink.
type Target struct {
	sink connectors.Sink
	log  *slog.Logger
}

// OpenTarget connects to the config's data source.
func OpenTarget(ctx context.Context, env Environment, config Config) (*Target, error) {
	if config.StartDate != "" || config.Consumer != "" {
		return nil, errors.New(`"start_date" and "consumer" are for a tap; take them out of a target's config`)
	}
	conn, err := env.connect(ctx, config, graph.RoleTarget)
	if err != nil {
		return nil, err
	}
	sink, writable := conn.(connectors.Sink)
	if !writable {
		return nil, errors.Join(errors.New("the data source can only be read"), conn.Close())
	}
	return &Target{sink, env.Log}, nil
}

// Close disconnects.
func (t *Target) Close() error { return t.sink.Close() }

// Load writes each stream of a tap's output to the table of its name. It prints
// a state's value once all the rows before it are durable, and may pass over one
// for a newer. When it fails, a read of messages may still be under way.
func (t *Target) Load(ctx context.Context, messages io.Reader, states io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l := &loader{Target: t, reader: protocol.NewReader(messages, "the input", t.log), out: states, byName: map[string]*table{}}
	batches := readBatches(ctx, l.reader)
	var flushDue <-chan time.Time
	for {
		var err error
		select {
		case b := <-batches:
			if err = cmp.Or(l.apply(ctx, b.messages), b.err); err != nil {
				return l.end(ctx, err)
			}
			if sink, gathers := t.sink.(connectors.AppendOnlySink); !gathers {
				err = l.confirm(ctx)
			} else if flushDue == nil {
				flushDue = time.After(sink.FlushInterval())
			}
		case <-flushDue:
			flushDue, err = nil, l.confirm(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// loader is one call of Load.
type loader struct {
	*Target
	reader *protocol.Reader
	out    io.Writer
	tables []*table
	byName map[string]*table
	// state follows only rows that the sink has been given, and is nil once printed.
	state json.RawMessage
}

// lineError is a failure that leaves the rows of the lines before safeBefore in order.
type lineError struct {
	error
	safeBefore int
}

func (e lineError) Unwrap() error { return e.error }

// apply writes the messages' rows. It keeps the last state that comes before any failure.
func (l *loader) apply(ctx context.Context, messages []protocol.Message) error {
	var failures []lineError
	note := func(err error) {
		if err != nil {
			failure := lineError{error: err}
			errors.As(err, &failure)
			failures = append(failures, failure)
		}
	}
	for i := 0; i < len(messages) && failures == nil; i++ {
		note(l.take(ctx, messages[i]))
	}
	for _, t := range l.tables {
		note(t.flush(ctx))
	}
	var err error
	if failures != nil {
		first := slices.MinFunc(failures, func(a, b lineError) int { return cmp.Compare(a.safeBefore, b.safeBefore) })
		messages, err = slices.DeleteFunc(messages, func(m protocol.Message) bool { return m.Line >= first.safeBefore }), first
	}
	for _, m := range messages {
		if m.Type == protocol.TypeState {
			l.state = m.State
		}
	}
	return err
}

func (l *loader) take(ctx context.Context, m protocol.Message) error {
	if m.Type == protocol.TypeState {
		return nil
	}
	t := l.byName[m.Stream]
	if t == nil {
		t = &table{loader: l, name: m.Stream, places: map[string]int{}}
		l.tables, l.byName[m.Stream] = append(l.tables, t), t
	}
	switch m.Type {
	case protocol.TypeSchema:
		return t.declare(ctx, m)
	case protocol.TypeRecord:
		return t.add(m)
	default:
		return t.activate(ctx, m)
	}
}

// confirm makes the rows so far durable, and prints the state that follows them.
func (l *loader) confirm(ctx context.Context) error {
	if sink, ok := l.sink.(connectors.AppendOnlySink); ok {
		if err := sink.Flush(ctx); err != nil {
			return err
		}
	}
	if l.state == nil {
		return nil
	}
	_, err := fmt.Fprintf(l.out, "%s\n", l.state)
	l.state = nil
	return err
}

func (l *loader) end(ctx context.Context, cause error) error {
	err := l.confirm(ctx)
	if !errors.Is(cause, io.EOF) || errors.As(cause, new(lineError)) {
		return cause
	}
	if err != nil {
		return err
	}
	for _, t := range l.tables {
		err := t.removeOlder(ctx)
		if err == nil && t.handle != nil {
			err = connectors.Finish(ctx, t.handle)
		}
		if err != nil {
			return fmt.Errorf("stream %q: %w", t.name, err)
		}
	}
	return nil
}

// A batch ends at these sizes, or this long after its first message, so that
// nothing waits on a quiet tap.
const (
	maxBatchMessages = 5_000
	maxBatchBytes    = 8 << 20
	maxBatchWait     = 200 * time.Millisecond
)

// batch is a run of messages. The last has the error that ended the input, which may be io.EOF.
type batch struct {
	messages []protocol.Message
	bytes    int
	err      error
}

type arrival struct {
	message protocol.Message
	err     error
}

// readBatches gathers one batch while the one before is written, and no more.
func readBatches(ctx context.Context, reader *protocol.Reader) <-chan batch {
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

func sizeOf(m protocol.Message) int {
	const columnBytes = 200
	if m.Type == protocol.TypeSchema {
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
