package mysql

import (
	"context"
	"maps"
	"slices"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
	"tap/connectors/mysql/internal/column"
)

// maxEventsPerRead makes Read report its progress through events that it skips.
const maxEventsPerRead = 50_000

// changeLog reads the changes of some tables from the binlog.
//
// Its position is the stream's last boundary and how much of the next
// transaction has been delivered. The boundary is passed only once none of that
// transaction's changes wait in its queue.
type changeLog struct {
	conn     *conn
	stream   *stream
	charsets *column.Charsets
	// tables is keyed by folded name.
	tables map[string]*followed
	// marked are the tables with a point that the stream has yet to reach.
	marked   map[*followed]bool
	prepared map[string]*preparedChanges
	watch    watch

	transaction transaction
	batch       logBatch
	// failure is kept until the changes before it have been delivered.
	failure error
}

func (c *conn) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := decodePosition(request.From)
	if err != nil {
		return nil, err
	}
	if _, err := c.logEnd(ctx); err != nil {
		return nil, err
	}
	l, err := c.newChangeLog(ctx, from)
	if err != nil {
		return nil, err
	}
	for _, table := range request.Tables {
		if err := l.follow(ctx, table, from); err != nil {
			l.stream.close()
			return nil, err
		}
	}
	if err := l.startWatch(ctx, request, from); err != nil {
		l.stream.close()
		return nil, err
	}
	return l, nil
}

func (c *conn) newChangeLog(ctx context.Context, from position) (l *changeLog, err error) {
	l = &changeLog{conn: c, tables: map[string]*followed{}, marked: map[*followed]bool{}, prepared: map[string]*preparedChanges{}}
	maps.Copy(l.prepared, from.Prepared)
	if l.charsets, err = c.charsets(ctx); err != nil {
		return nil, err
	}
	if l.stream, err = c.openStream(ctx, from.Point); err != nil {
		return nil, err
	}
	if l.stream.Point().Server == from.Server { // another server may have another transaction next
		l.transaction.delivered = from.Delivered
	}
	return l, nil
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	if err := ctx.Err(); err != nil {
		return connectors.LogBatch{}, err
	}
	if l.failure != nil {
		return connectors.LogBatch{}, l.failure
	}
	l.batch = logBatch{limit: maxChanges}
	if err := l.fill(ctx); err != nil {
		if len(l.batch.Changes) == 0 || len(l.batch.Altered) > 0 || connectors.IsTransient(err) || ctx.Err() != nil {
			return connectors.LogBatch{}, err
		}
		l.failure = err
	}
	if err := l.completeRows(ctx); err != nil {
		return connectors.LogBatch{}, err
	}
	if err := l.noteReloads(ctx); err != nil {
		return connectors.LogBatch{}, err
	}
	l.batch.Position = l.position().encode()
	return l.batch.LogBatch, nil
}

// fill reads until the batch is full, a table changes, or nothing more is at hand.
func (l *changeLog) fill(ctx context.Context) error {
	if err := l.checkMarks(ctx); err != nil {
		return err
	}
	for events, moved := 0, false; l.deliverQueued(); events++ {
		if l.transaction.ended {
			moved = l.pass() || moved
			if err := l.checkMarks(ctx); err != nil {
				return err
			}
			inspected, err := l.inspect(ctx)
			if err != nil {
				return err
			}
			moved = moved || inspected
		}
		worthReturning := moved || len(l.batch.Changes) > 0
		if len(l.batch.Altered) > 0 || worthReturning && (events >= maxEventsPerRead || !l.stream.Ready(ctx)) {
			return nil
		}
		event, err := l.stream.next(ctx)
		if err == nil {
			err = l.handle(ctx, &event)
		}
		if err != nil {
			return err
		}
		if l.transaction.ended = event.Last; !event.Last {
			l.skipRestOfTransaction()
		}
	}
	return nil
}

// pass leaves a transaction behind, and reports whether the position moved. It
// does not at a heartbeat, which may come ahead of a half-delivered transaction.
func (l *changeLog) pass() bool {
	delete(l.prepared, l.transaction.settles)
	next := transaction{queue: l.transaction.queue}
	moved := l.stream.Pass()
	if !moved {
		next.delivered = l.transaction.delivered
	}
	l.transaction = next
	return moved
}

func (l *changeLog) handle(ctx context.Context, event *binlog.Event) error {
	switch event.Kind {
	case binlog.TableMap:
		return l.handleTableMap(ctx, event)
	case binlog.Rows:
		return l.handleRows(ctx, event)
	case binlog.Statement:
		return l.handleStatement(ctx, event)
	case binlog.Prepare:
		l.prepare(event)
	case binlog.Incident:
		l.refreshAll("the server reports that it failed to log some changes")
	default:
	}
	return nil
}

func (l *changeLog) position() position {
	p := position{Point: l.stream.Point(), Delivered: l.transaction.delivered, Prepared: l.prepared, Skips: map[string]binlog.Point{}}
	p.IDs, p.Inspections = l.watch.known, l.watch.done
	for _, table := range l.tables {
		if table.skipTo != nil {
			p.Skips[table.name] = *table.skipTo
		}
		if table.dropped {
			p.Dropped = append(p.Dropped, table.name)
		}
	}
	slices.Sort(p.Dropped)
	return p
}

func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	end, err := l.conn.logEnd(ctx)
	if err != nil {
		return nil, err
	}
	return position{Point: end, Inspections: l.watch.ask()}.encode(), nil
}

func (l *changeLog) Covers(reached, mark connectors.Position) bool {
	at, atErr := decodePosition(reached)
	end, endErr := decodePosition(mark)
	if atErr != nil || endErr != nil {
		return false
	}
	return at.Server == end.Server && at.Reached(end.Point) && at.Inspections >= end.Inspections
}

func (l *changeLog) Ack(context.Context, connectors.Position) error { return nil }

func (l *changeLog) Close() error {
	l.stream.close()
	return nil
}
