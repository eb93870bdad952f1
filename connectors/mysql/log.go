package mysql

import (
	"context"
	"errors"
	"maps"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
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
	db        *pool
	catalog   *catalog
	serverLog *serverLog
	decoder   *decoder
	reader    *reader

	stream   *stream
	charsets *column.Charsets
	tables   followedTables
	// marked are the tables with a point that the stream has yet to reach.
	marked   map[*followed]bool
	prepared map[string]*preparedChanges
	watch    watch

	everyVersion bool
	transaction  transaction
	// splitUntil is set when a transaction was delivered in part from another server. In
	// this one's log it may be anywhere before that point, so no batch is whole until then.
	splitUntil *binlog.Point
	batch      logBatch
	// failure is kept until the changes before it have been delivered.
	failure error
}

func (src *logSource) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := decodePosition(request.From)
	if err != nil {
		return nil, err
	}
	end, err := src.serverLog.logEnd(ctx)
	if err != nil {
		return nil, err
	}
	l, err := src.newChangeLog(ctx, from)
	if err != nil {
		return nil, err
	}
	l.everyVersion = request.EveryVersion
	if from.Split || from.Delivered.isInside() && (from.Server != end.Server || from.Ahead) {
		l.splitUntil = &end
	}
	var known followedTables
	if last, succeeds := request.Succeeds.(*changeLog); succeeds {
		known = last.tables
	}
	for _, table := range request.Tables {
		if err := l.follow(ctx, table, from, known[l.db.fold(table.Table.Name)]); err != nil {
			l.stream.close()
			return nil, err
		}
	}
	if err := l.watch.start(ctx, src.serverLog, l.tables.names(), request, from); err != nil {
		l.stream.close()
		return nil, err
	}
	return l, nil
}

func (src *logSource) newChangeLog(ctx context.Context, from position) (l *changeLog, err error) {
	l = &changeLog{
		db: src.db, catalog: src.catalog, serverLog: src.serverLog, decoder: src.decoder, reader: src.reader,
		tables: followedTables{}, marked: map[*followed]bool{}, prepared: map[string]*preparedChanges{},
	}
	maps.Copy(l.prepared, from.Prepared)
	if l.charsets, err = src.decoder.charsets(ctx); err != nil {
		return nil, err
	}
	if l.stream, err = src.serverLog.openStream(ctx, from.Point); err != nil {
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
	if err := l.watch.noteReloads(ctx, l.serverLog, l.batch.Altered); err != nil {
		return connectors.LogBatch{}, err
	}
	l.batch.Position = l.position().encode()
	l.batch.Partial = l.isPartial()
	return l.batch.LogBatch, nil
}

func (l *changeLog) isPartial() bool {
	return l.transaction.delivered.isInside() || l.splitUntil != nil
}

// fill reads until the batch is full, a table changes, or nothing more is at hand.
// It waits for the rest of a transaction, which the server has already logged.
func (l *changeLog) fill(ctx context.Context) error {
	if err := l.checkMarks(ctx); err != nil {
		return err
	}
	cut := logbatch.Cut{Limit: l.batch.limit, AfterPartial: l.isPartial(), EveryVersion: l.everyVersion}
	for events, moved := 0, false; l.deliverQueued(); events++ {
		if l.transaction.ended {
			passed := l.pass()
			if err := l.checkMarks(ctx); err != nil {
				return err
			}
			inspected, err := l.inspect(ctx)
			if err != nil || passed && cut.Here(len(l.batch.Changes)) {
				return err
			}
			moved = moved || passed || inspected
		}
		worthReturning := moved || len(l.batch.Changes) > 0
		if len(l.batch.Altered) > 0 || worthReturning && (events >= maxEventsPerRead || !l.isPartial() && !l.stream.Ready(ctx)) {
			return nil
		}
		event, err := l.stream.next(ctx)
		if err == nil {
			err = l.handle(ctx, &event)
		}
		if err != nil {
			return err
		}
		l.transaction.ended = event.Last
		if !event.Last {
			l.skipRestOfTransaction()
		}
	}
	return nil
}

// pass finishes a transaction, and reports whether the position moved. It does
// not move at a heartbeat, which may come ahead of a half-delivered transaction.
func (l *changeLog) pass() bool {
	delete(l.prepared, l.transaction.settles)
	next := transaction{queue: l.transaction.queue}
	moved := l.stream.Pass()
	if !moved {
		next.delivered = l.transaction.delivered
	}
	l.transaction = next
	if l.splitUntil != nil && l.stream.Reached(*l.splitUntil) {
		l.splitUntil = nil
		return true
	}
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
	p.Split = l.splitUntil != nil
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
	end, err := l.serverLog.logEnd(ctx)
	if err != nil {
		return nil, err
	}
	return position{Point: end, Asked: l.watch.ask()}.encode(), nil
}

func (l *changeLog) Covers(reached, mark connectors.Position) bool {
	at, atErr := decodePosition(reached)
	end, endErr := decodePosition(mark)
	if atErr != nil || endErr != nil {
		return false
	}
	if at.Server != end.Server && (at.GTIDs == "" || end.GTIDs == "") {
		return false
	}
	sameTransaction := at.Server == end.Server && at.File == end.File && at.Offset == end.Offset
	if sameTransaction && end.Delivered.after(at.Delivered) {
		return false
	}
	return at.Reached(end.Point) && at.Inspections >= end.Asked
}

func (l *changeLog) Ack(context.Context, connectors.Position) error { return nil }

func (l *changeLog) Close() error {
	l.stream.close()
	return nil
}

// rereadRowSize stands for the unknown size of a row that will be read again.
const rereadRowSize = 4 << 10

// rowChange is what one logged row did: one change, or two if its key changed.
type rowChange struct {
	connectors.Change
	// oldKey is deleted first.
	oldKey connectors.Key
	// incomplete means that Row has only some columns, and that the table must give the rest.
	incomplete bool
	// unchecked means that foreign keys were switched off.
	unchecked bool
	place     rowPlace
}

func (r *rowChange) size() int {
	if r.incomplete {
		return rereadRowSize + r.Row.Size() + r.Before.Size()
	}
	return r.Row.Size() + r.Before.Size() + connectors.Record{Values: r.Key}.Size()
}

// logBatch is the batch that Read is filling.
type logBatch struct {
	connectors.LogBatch
	limit, bytes int
	// rereads lists the changes to complete, by the schema that they were logged under.
	rereads map[*layout][]int
}

// add reports whether there was room for the change.
func (b *logBatch) add(change *rowChange, table *followed) bool {
	needed := 1
	if change.oldKey != nil {
		needed = 2
	}
	if len(b.Changes) > 0 && (len(b.Changes)+needed > b.limit || b.bytes >= connectors.MaxBatchBytes) {
		return false
	}
	if table.edits {
		b.Edits = append(b.Edits, change.edit())
	}
	last := change.Change
	// The log has the writer's own values of such columns, and a declared key may find another row.
	if change.incomplete && (table.hasSessionValues || table.layout.KeyDeclared) {
		last.Row, last.Unchanged = connectors.Record{}, nil
	}
	if change.oldKey != nil {
		b.push(connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: change.oldKey, Before: change.Before}, false, table.layout)
		last.Before = connectors.Record{}
	}
	b.push(last, change.incomplete, table.layout)
	b.bytes += change.size()
	return true
}

// push appends a change. A deleted row is read again if its key is only declared, since another row may have that key too.
func (b *logBatch) push(change connectors.Change, incomplete bool, table *layout) {
	if incomplete || change.Op == connectors.OpDelete && table.KeyDeclared {
		if b.rereads == nil {
			b.rereads = map[*layout][]int{}
		}
		b.rereads[table] = append(b.rereads[table], len(b.Changes))
	}
	b.Changes = append(b.Changes, change)
}

// alter adds a table's change to the batch, merged with any earlier one of that table.
func (b *logBatch) alter(change connectors.TableChange) {
	i := slices.IndexFunc(b.Altered, func(known connectors.TableChange) bool { return known.Table.Name == change.Table.Name })
	if i < 0 {
		b.Altered = append(b.Altered, change)
		return
	}
	if !change.Dropped {
		earlier := b.Altered[i]
		change.Refresh = change.Refresh || earlier.Refresh
		change.Truncated = change.Truncated || earlier.Truncated
		if change.Renamed == nil {
			change.Renamed = earlier.Renamed
		}
	}
	b.Altered[i] = change
}

// completeRows reads what the log lacks from the tables. It leaves out the rows of a table that can no longer be read.
func (l *changeLog) completeRows(ctx context.Context) error {
	if l.batch.rereads == nil {
		return nil
	}
	changes := l.batch.Changes
	for table, indexes := range l.batch.rereads {
		keys := make([]connectors.Key, len(indexes))
		for i, index := range indexes {
			keys[i] = changes[index].Key
		}
		rows, err := l.reader.Fetch(ctx, table.Table, keys)
		switch {
		case err == nil:
			logbatch.Complete(changes, indexes, table.Key, rows)
			continue
		case errors.Is(err, connectors.ErrSchemaChanged):
			l.refresh(l.tables[l.db.fold(table.Name)], "rows that were logged in part have had their columns changed since")
		case errors.Is(err, connectors.ErrNoTable): // the log will say so, and a new table brings a refresh
		default:
			return err
		}
		for _, index := range indexes {
			changes[index].Row = connectors.Record{}
		}
	}
	l.batch.Changes = slices.DeleteFunc(changes, func(c connectors.Change) bool { return c.Op != connectors.OpDelete && c.Row.Values == nil })
	if !logbatch.HasReread(l.batch.Changes) {
		return nil
	}
	end, err := l.serverLog.logEnd(ctx)
	l.batch.ReadAt = position{Point: end}.encode()
	return err
}

func (b *logBatch) drop(table *followed) {
	table.dropped, table.recheckAt = true, nil
	b.alter(connectors.TableChange{Table: connectors.Table{Name: table.name}, Dropped: true})
}
