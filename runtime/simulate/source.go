package simulate

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"tap/connectors"
)

// database stands in for a data source. It is a [connectors.LogSource] and a [connectors.ReadBackSink].
type database struct {
	name    string
	sources map[string]*sourceTable
	// changes is the log, in which a position counts those that have been delivered.
	changes []loggedChange
	commits int

	mu      sync.Mutex
	targets map[string]*targetTable
}

type loggedChange struct {
	connectors.Change
	commit int
	at     time.Time
}

func newDatabase(name string) *database {
	return &database{name: name, sources: map[string]*sourceTable{}, targets: map[string]*targetTable{}}
}

func (d *database) commit(changes []connectors.Change) {
	d.commits++
	now := time.Now()
	for _, change := range changes {
		d.changes = append(d.changes, loggedChange{change, d.commits, now})
	}
}

func (d *database) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: d.name}, nil
}

func (d *database) Tables(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(d.sources)), nil
}

func (d *database) Describe(_ context.Context, table string) (connectors.Table, error) {
	source, ok := d.sources[table]
	if !ok {
		return connectors.Table{}, connectors.ErrNoTable
	}
	schema := source.schema
	schema.Columns = slices.Clone(schema.Columns)
	return schema, nil
}

func (*database) Close() error { return nil }

func (d *database) Scan(_ context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (next connectors.Cursor, err error) {
	source := d.sources[request.Table.Name]
	ids := source.idsAfter(string(request.After))
	if request.ChunkRows > 0 && len(ids) > request.ChunkRows {
		ids = ids[:request.ChunkRows]
		next = connectors.Cursor(ids[len(ids)-1])
	}
	for batch := range slices.Chunk(ids, max(request.BatchRows, 1)) {
		rows := make([]connectors.Record, len(batch))
		for i, id := range batch {
			rows[i] = source.rows[id]
		}
		if err := emit(rows); err != nil {
			return nil, err
		}
	}
	return next, nil
}

func (d *database) Fetch(_ context.Context, table connectors.Table, keys []connectors.Key) (rows []connectors.Record, err error) {
	for _, key := range keys {
		if row, ok := d.sources[table.Name].rows[key.ID()]; ok {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (d *database) Count(_ context.Context, table string, _ bool) (int64, error) {
	return int64(len(d.sources[table].rows)), nil
}

func (*database) CheckLog(context.Context, connectors.LogRequest) connectors.Findings {
	return connectors.Findings{}
}

func (d *database) Capture(context.Context, string, []connectors.Table) (connectors.Position, error) {
	return positionAt(len(d.changes)), nil
}

func (d *database) OpenLog(_ context.Context, request connectors.LogRequest) (connectors.Log, error) {
	return &changeLog{changes: d.changes, tables: request.Tables, next: offsetOf(request.From)}, nil
}

func (*database) Release(context.Context, string) error { return nil }

func positionAt(offset int) connectors.Position {
	return binary.BigEndian.AppendUint64(nil, uint64(offset))
}

func offsetOf(position connectors.Position) int { return int(binary.BigEndian.Uint64(position)) }

// changeLog reads a database's changes. None is added while it is open.
type changeLog struct {
	changes []loggedChange
	tables  []connectors.LogTable
	next    int
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	if l.next == len(l.changes) {
		<-ctx.Done()
		return connectors.LogBatch{}, ctx.Err()
	}
	first := l.changes[l.next]
	batch := connectors.LogBatch{Committed: first.at, Transaction: strconv.Itoa(first.commit), Partial: true}
	for batch.Partial && len(batch.Changes) < maxChanges {
		change := l.changes[l.next].Change
		if i := slices.IndexFunc(l.tables, func(t connectors.LogTable) bool { return t.Table.Name == change.Table }); i >= 0 {
			batch.Changes = append(batch.Changes, asAsked(change, l.tables[i]))
		}
		l.next++
		batch.Partial = l.next < len(l.changes) && l.changes[l.next].commit == first.commit
	}
	batch.Position = positionAt(l.next)
	return batch, nil
}

// asAsked gives a change the optional fields that its table asks for, and no others.
func asAsked(change connectors.Change, table connectors.LogTable) connectors.Change {
	isUpdate := change.Op == connectors.OpUpdate
	if table.Changed && isUpdate {
		all := connectors.UniteFields(change.Row.Names, change.Before.Names)
		change.Changed = slices.DeleteFunc(all, func(name string) bool {
			return change.Row.Index(name) >= 0 && change.Before.Index(name) >= 0 && change.Row.Get(name).Equal(change.Before.Get(name))
		})
	}
	if wanted := table.Before || table.Updated && isUpdate || table.Deleted && !isUpdate; !wanted {
		change.Before = connectors.Record{}
	}
	return change
}

func (l *changeLog) Head(context.Context) (connectors.Position, error) {
	return positionAt(len(l.changes)), nil
}

func (*changeLog) Covers(position, mark connectors.Position) bool {
	return offsetOf(position) >= offsetOf(mark)
}

func (*changeLog) Ack(context.Context, connectors.Position) error { return nil }

func (*changeLog) Close() error { return nil }
