package postgres

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

// changeLog follows tables through a slot. Only the goroutine in Read touches
// it, apart from shared.
type changeLog struct {
	conn      *conn
	consumer  string
	tables    []*followedTable
	stopGuard func()

	at position
	// returned is the position of the last batch.
	returned connectors.Position
	reading
	batch   batch
	watch   watch
	visible snapshot

	shared struct {
		sync.Mutex
		// stream is nil from a change of a table, or a batch cut short, until the next Read, which starts over from at.
		stream *wal.Stream
		// resumed means that the stream has shown the history that led to at. Until then nothing is confirmed.
		resumed      bool
		acknowledged wal.LSN
		// asked is the newest mark of Head.
		asked position
	}
}

func (c *conn) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := decodePosition(request.From)
	if err != nil {
		return nil, err
	}
	l := &changeLog{conn: c, consumer: request.Consumer, at: from, returned: request.From}
	l.batch.rereadLimit, l.shared.asked.Inspections = firstRereadLimit, from.Inspections
	for _, wanted := range request.Tables {
		table, err := c.follow(wanted, from)
		if err != nil {
			return nil, err
		}
		l.tables = append(l.tables, table)
	}
	l.stopGuard = c.guardPublication(ctx, c.ownName(request.Consumer))
	if err := l.start(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *changeLog) start(ctx context.Context) error {
	if err := l.skipRestore(ctx); err != nil {
		return err
	}
	stream, start, timeline, err := l.conn.openStream(ctx, l.consumer, l.at)
	if err != nil {
		return err
	}
	l.reading = reading{stream: stream, timeline: timeline, relations: map[uint32]*relation{}, expectsLast: start == l.at.Last.Commit}
	l.watch = watch{}
	l.shared.Lock()
	l.shared.stream, l.shared.resumed = stream, false
	l.shared.Unlock()
	return l.lookForDDL(ctx)
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	for ctx.Err() == nil {
		batch, err := l.read(ctx, maxChanges)
		if err != nil && ctx.Err() == nil {
			return batch, err
		}
		if err == nil && (len(batch.Changes) > 0 || len(batch.Altered) > 0 || !bytes.Equal(batch.Position, l.returned)) {
			l.returned = batch.Position
			return batch, nil
		}
	}
	return connectors.LogBatch{}, ctx.Err()
}

// read takes the next messages, completes their rows, and then attends to DDL.
func (l *changeLog) read(ctx context.Context, maxChanges int) (batch connectors.LogBatch, err error) {
	if l.stream == nil {
		if err := l.start(ctx); err != nil {
			return batch, err
		}
	}
	l.batch.reset(maxChanges)
	for _, step := range []func(context.Context) error{l.gather, l.reread, l.watchCatalog} {
		if err := step(ctx); err != nil {
			return batch, err
		}
	}
	if len(l.batch.suspects) > 0 {
		if batch.Altered, err = l.alter(ctx); err != nil {
			return batch, err
		}
	}
	maps.DeleteFunc(l.at.Doubts, func(_ string, d doubt) bool { return d.Until <= l.at.LSN })
	if batch.Changes, batch.Position = l.batch.changes, l.at.encode(); len(batch.Changes) > 0 {
		batch.Committed = time.UnixMicro(l.batch.committedMicros)
	}
	return batch, nil
}

// Head also asks for a look at the catalog, so that a position which covers the
// mark comes after any DDL before it.
func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	lsn, err := l.conn.head(ctx)
	if err != nil {
		return nil, err
	}
	l.shared.Lock()
	defer l.shared.Unlock()
	asked := &l.shared.asked
	asked.LSN, asked.Inspections = max(asked.LSN, lsn), asked.Inspections+1
	if l.shared.stream != nil {
		err = classify(l.shared.stream.Nudge())
	}
	return asked.encode(), err
}

func (l *changeLog) Covers(encoded, encodedMark connectors.Position) bool {
	at, err := decodePosition(encoded)
	mark, markErr := decodePosition(encodedMark)
	return err == nil && markErr == nil && at.LSN >= mark.LSN && at.Inspections >= mark.Inspections
}

func (l *changeLog) Ack(_ context.Context, encoded connectors.Position) error {
	at, err := decodePosition(encoded)
	if err != nil {
		return err
	}
	l.shared.Lock()
	defer l.shared.Unlock()
	l.shared.acknowledged = max(l.shared.acknowledged, at.LSN)
	if l.shared.stream == nil || !l.shared.resumed {
		return nil
	}
	return classify(l.shared.stream.Confirm(l.shared.acknowledged))
}

// resume notes that the stream has come to the log's position.
func (l *changeLog) resume() error {
	l.resumed, l.at.Timeline = true, l.timeline
	l.shared.Lock()
	defer l.shared.Unlock()
	l.shared.resumed = true
	return classify(l.stream.Confirm(l.shared.acknowledged))
}

func (l *changeLog) Close() error {
	l.stopGuard()
	l.closeStream()
	return nil
}

func (l *changeLog) closeStream() {
	l.shared.Lock()
	l.shared.stream = nil
	l.shared.Unlock()
	if l.stream != nil {
		l.stream.Close()
		l.stream = nil
	}
}
