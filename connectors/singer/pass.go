package singer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/singer"
)

const (
	defaultBatchRows = 1000
	// gatherTime is the longest that a row or a state waits for its batch to fill.
	gatherTime = 100 * time.Millisecond
)

// pass turns one run of a tap into batches.
type pass struct {
	*program
	request  connectors.StreamRequest
	emit     func(connectors.StreamBatch) error
	versions versions
	// stored is the last state emitted.
	stored json.RawMessage

	batch connectors.StreamBatch
	size  int
	due   <-chan time.Time
}

// received is a message, or the error that ends them.
type received struct {
	singer.Message
	err error
}

func (p *pass) run(ctx context.Context, out io.Reader, streamNames []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader := singer.NewReader(out, p.name, p.log)
	reader.Wanted = func(stream string) bool { return slices.Contains(streamNames, stream) }
	messages := make(chan received)
	go p.receive(ctx, reader, messages)
	for {
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-p.due:
			err = p.flush()
		case next := <-messages:
			if next.err != nil {
				return p.end(ctx, next.err)
			}
			err = p.take(next.Message)
		}
		if err != nil {
			return err
		}
	}
}

func (p *pass) receive(ctx context.Context, reader *singer.Reader, messages chan<- received) {
	for next := (received{}); next.err == nil; {
		if next.Message, next.err = reader.Next(); next.Deleted && len(p.request.Table.Key) == 0 {
			next.err = reader.ErrorAt(next.Message, connectors.WithRemedy(errors.New("a row is deleted, and the stream has no key to find it by"),
				"name one with Source(..., key_properties=[...])"))
		}
		select {
		case messages <- next:
		case <-ctx.Done():
			return
		}
	}
}

func (p *pass) end(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(cause, io.EOF) {
		p.batch.Whole = p.versions.end()
		return p.flush()
	}
	if err := p.flush(); err != nil {
		return err
	}
	return p.conceal(cause)
}

func (p *pass) take(m singer.Message) error {
	next, afresh := p.versions, false
	switch {
	case m.Type == singer.TypeState && string(m.State) != "null":
		next.State = m.State
	case m.Type == singer.TypeActivateVersion:
		afresh = next.activate(m.Version)
	case m.Type == singer.TypeRecord:
		afresh = next.record(m.Version)
	}
	if afresh {
		// The rows so far go with the version that they came in.
		if err := p.flush(); err != nil {
			return err
		}
		p.batch.NewVersion = true
	}
	if p.versions = next; m.Type == singer.TypeRecord {
		p.add(m)
	}
	if len(p.batch.Changes) >= cmp.Or(p.request.BatchRows, defaultBatchRows) || p.size >= connectors.MaxBatchBytes {
		return p.flush()
	}
	if p.due == nil {
		p.due = time.After(gatherTime)
	}
	return nil
}

func (p *pass) add(m singer.Message) {
	change := connectors.Change{Table: p.request.Table.Name, Op: connectors.OpDelete, Key: m.Record.Key(p.request.Table.Key)}
	if !m.Deleted {
		// A tap may send what it was asked to leave out.
		change.Op, change.Row = connectors.OpRead, singer.OmitFields(m.Record, p.request.Unselected)
	}
	p.batch.Changes, p.size = append(p.batch.Changes, change), p.size+m.Record.Size()
}

func (p *pass) flush() error {
	batch := p.batch
	p.batch, p.size, p.due = connectors.StreamBatch{}, 0, nil
	if state := p.versions.encode(); !bytes.Equal(state, p.stored) {
		batch.State, p.stored = state, state
	}
	if batch.Changes == nil && batch.State == nil && !batch.NewVersion && !batch.Whole {
		return nil
	}
	return p.emit(batch)
}
