package postgres

import (
	"context"
	"errors"
	"math"

	"tap/connectors"
)

const (
	// firstRereadLimit holds until the size of the rows that are read again is known. It allows each 512 KB.
	firstRereadLimit = connectors.MaxBatchBytes / (512 << 10)
	// maxRereadBytes is far above a batch's size, since to go past it costs a new stream.
	maxRereadBytes = 16 * connectors.MaxBatchBytes
	keySlabValues  = 256
)

// batch gathers the changes of one Read.
type batch struct {
	changes         []connectors.Change
	limit, bytes    int
	committedMicros int64
	// rereads has, by table, the indexes of the changes that only name a row.
	rereads                  map[*followedTable][]int
	rereadCount, rereadLimit int
	// beforeRereads is the position, and the number of changes, before the event of the first of them.
	beforeRereads struct {
		at      position
		changes int
	}
	// eventStart is where the changes of the latest event begin.
	eventStart int
	lastEvent  transaction
	// suspects are the tables to describe anew after the changes.
	suspects map[*followedTable]cause

	keys  []connectors.Value
	cells [][]byte
}

func (b *batch) reset(limit int) {
	b.changes = make([]connectors.Change, 0, min(len(b.changes), limit))
	b.limit, b.bytes, b.rereads, b.rereadCount, b.suspects, b.eventStart = limit, 0, nil, 0, nil, 0
}

func (b *batch) hasRoom() bool {
	return len(b.changes) < b.limit && b.bytes < connectors.MaxBatchBytes && b.rereadCount < b.rereadLimit && len(b.suspects) == 0
}

func (b *batch) suspect(table *followedTable, why cause) {
	if b.suspects == nil {
		b.suspects = map[*followedTable]cause{}
	}
	b.suspects[table] = max(b.suspects[table], why)
}

func (b *batch) newKey(size int) connectors.Key {
	if len(b.keys) < size {
		b.keys = make([]connectors.Value, max(size, keySlabValues))
	}
	key := b.keys[:size:size]
	b.keys = b.keys[size:]
	return key
}

// add appends a change. One that is not trusted is replaced by what the table holds under its key.
func (l *changeLog) add(table *followedTable, change connectors.Change, trusted bool) {
	b := &l.batch
	if b.lastEvent != l.at.Last {
		b.lastEvent, b.eventStart = l.at.Last, len(b.changes)
	}
	if !trusted {
		if b.rereads == nil {
			b.rereads = map[*followedTable][]int{}
			b.beforeRereads.at, b.beforeRereads.changes = l.at, b.eventStart
		}
		b.rereads[table] = append(b.rereads[table], len(b.changes))
		b.rereadCount++
	}
	b.changes, b.committedMicros = append(b.changes, change), l.at.Last.Micros
	b.bytes += change.Row.Size() + change.Before.Size()
}

// reread completes the batch. If a table can no longer be read as it is known, or the rows are
// much larger than those before them, it goes back to before the first row that needs reading.
func (l *changeLog) reread(ctx context.Context) error {
	b, bytes := &l.batch, 0
	maxBytes := maxRereadBytes
	if b.rereadLimit <= firstRereadLimit {
		maxBytes = math.MaxInt // going back would give the same batch
	}
	for table, indexes := range b.rereads {
		size, err := l.rereadTable(ctx, table, indexes, maxBytes-bytes)
		switch {
		case errors.Is(err, connectors.ErrSchemaChanged) || errors.Is(err, connectors.ErrNoTable):
			l.dropRereads()
			b.suspect(table, causeCatalog)
			return nil
		case errors.Is(err, errTooMuchToFetch):
			l.dropRereads()
			b.rereadLimit = 1
			l.closeStream()
			return nil
		case err != nil:
			return err
		}
		bytes += size
	}
	if b.rereadCount > 0 {
		b.rereadLimit = max(1, min(connectors.MaxBatchBytes/(bytes/b.rereadCount+1), 2*b.rereadLimit, b.limit))
	}
	return nil
}

// dropRereads ends the batch before its first row that needs reading. The stream is then ahead, and must be closed.
func (l *changeLog) dropRereads() {
	b := &l.batch
	l.at, b.changes, b.suspects = b.beforeRereads.at, b.changes[:b.beforeRereads.changes], nil
}

// rereadTable makes a delete of a row that is gone. If the row has only moved,
// a later event tells where to.
func (l *changeLog) rereadTable(ctx context.Context, table *followedTable, indexes []int, maxBytes int) (bytes int, err error) {
	keys := make([]connectors.Key, len(indexes))
	for i, index := range indexes {
		keys[i] = l.batch.changes[index].Key
	}
	whole := table.Table
	whole.Omit = nil
	rows, err := l.conn.fetchUpTo(ctx, whole, keys, maxBytes)
	byKey := make(map[string]connectors.Record, len(rows))
	for _, row := range rows {
		byKey[row.Key(whole.Key).ID()] = row
		bytes += row.Size()
	}
	for _, index := range indexes {
		change := &l.batch.changes[index]
		if row, exists := byKey[change.Key.ID()]; !exists {
			*change = connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: change.Key}
		} else if change.Row = row; change.Op == connectors.OpDelete {
			change.Op = connectors.OpUpdate
		}
	}
	return bytes, err
}
