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
	"tap/connectors/singer/protocol"
)

const (
	defaultBatchRows  = 1000
	maxDroppedStreams = 100
	// gatherTime is the longest that a row or a state waits for its batch to fill.
	gatherTime = 100 * time.Millisecond
)

// pass turns one run of a tap into batches.
type pass struct {
	*program
	*order
	emit     func(connectors.StreamBatch) error
	versions versions
	// stored is the last state emitted.
	stored json.RawMessage
	// sawStream and sawRecord are about the stream that was asked for, and dropped names the others that had records.
	sawStream, sawRecord bool
	dropped              []string
	// failure is what ended the tap's output, unless that ended well.
	failure error

	batch connectors.StreamBatch
	size  int
	due   <-chan time.Time
}

// received is a message, or the error that ends them.
type received struct {
	protocol.Message
	err error
}

// runPass runs the tap, with its catalog under each of the flags. It emits nothing
// before the first record, so a pass with none may be discarded in place of calling end.
func (c *conn) runPass(ctx context.Context, o *order, flags []string, emit func(connectors.StreamBatch) error) (*pass, error) {
	files := map[string][]byte{"state": o.from.State}
	for _, flag := range flags {
		files[flag] = o.selection
	}
	out, err := c.startTap(ctx, invocation{files: files, startDate: o.request.StartDate})
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &pass{program: c.program, order: o, emit: emit, versions: beginVersions(o.from), stored: o.request.State}
	p.batch.NewVersion = o.afresh
	return p, p.run(ctx, out)
}

func (p *pass) newReader(out io.Reader) *protocol.Reader {
	reader := protocol.NewReader(out, p.name, p.log)
	reader.Wanted = func(stream string) bool { return slices.Contains(p.names, stream) }
	reader.Dropped = func(stream string) {
		if len(p.dropped) < maxDroppedStreams && !slices.Contains(p.dropped, stream) {
			p.dropped = append(p.dropped, stream)
		}
	}
	if p.catalog != nil {
		for _, name := range p.names {
			reader.Assume(name, p.catalog, p.request.Table.Name)
		}
	}
	return reader
}

func (p *pass) run(ctx context.Context, out io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages := make(chan received)
	go p.receive(ctx, p.newReader(out), messages)
	for {
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-p.due:
			err = p.flushIfBegun()
		case next := <-messages:
			if next.err != nil {
				if !errors.Is(next.err, io.EOF) {
					p.failure = next.err
				}
				return ctx.Err()
			}
			err = p.take(next.Message)
		}
		if err != nil {
			return err
		}
	}
}

func (p *pass) receive(ctx context.Context, reader *protocol.Reader, messages chan<- received) {
	for next := (received{}); next.err == nil; {
		next.Message, next.err = reader.Next()
		if next.Deleted && len(p.request.Table.Key) == 0 {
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

func (p *pass) end(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !p.sawStream && p.versions.Rereading {
		// A tap that has not so much as named the stream has not said that it is empty.
		return p.conceal(p.failure)
	}
	if p.failure == nil {
		p.batch.Whole = p.versions.end()
		return p.flush()
	}
	if err := p.flush(); err != nil {
		return err
	}
	return p.conceal(p.failure)
}

func (p *pass) take(m protocol.Message) error {
	next, afresh := p.versions, false
	switch {
	case m.Type == protocol.TypeState && string(m.State) != "null":
		next.State = m.State
	case m.Type == protocol.TypeActivateVersion:
		afresh = next.activate(m.Version)
	case m.Type == protocol.TypeRecord:
		afresh = next.record(m.Version)
	}
	if afresh {
		// The rows so far go with the version that they came in.
		if err := p.flushIfBegun(); err != nil {
			return err
		}
		p.batch.NewVersion = true
	}
	p.sawStream = p.sawStream || m.Stream != ""
	p.versions = next
	if m.Type == protocol.TypeRecord {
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

func (p *pass) add(m protocol.Message) {
	p.sawRecord = true
	change := connectors.Change{Table: p.request.Table.Name, Op: connectors.OpDelete, Key: m.Record.Key(p.request.Table.Key)}
	if !m.Deleted {
		// A tap may send what it was asked to leave out.
		change.Op, change.Row = connectors.OpRead, protocol.OmitFields(m.Record, p.request.Unselected)
	}
	p.batch.Changes, p.size = append(p.batch.Changes, change), p.size+m.Record.Size()
}

func (p *pass) flushIfBegun() error {
	if !p.sawRecord {
		return nil
	}
	return p.flush()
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
