package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
	"tap/connectors/postgres/internal/wal"
)

// takeRow turns an event into changes of one table.
func (l *changeLog) takeRow(b *binding, m *wal.Message) error {
	if !l.follows(b.table) || !b.identifies(m) { // checkRelation has asked for a refresh in its place
		return nil
	}
	complete := fillUnchanged(m)
	_, inWindow := l.rereadWindowOf(b.table)
	trusted := b.fits && !inWindow && !b.table.sharesKeys
	change := connectors.Change{Table: b.table.Table.Name, Op: connectors.OpInsert}
	oldKey, err := l.tuples.keyOf(b, m.Old)
	if err == nil {
		change.Key, err = l.tuples.keyOf(b, m.New)
	}
	if err != nil {
		return err
	}
	if m.Type == wal.Delete || oldKey != nil && !slices.EqualFunc(oldKey, change.Key, connectors.Value.Equal) {
		deleted := connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: oldKey, Before: l.tuples.oldRow(b, m.Old, b.table.Deleted)}
		// Nothing keeps another row from having taken a declared key already.
		l.add(b.table, deleted, trusted && !b.table.Table.KeyDeclared)
	} else if m.Type == wal.Update {
		change.Op = connectors.OpUpdate
		if b.fits && (b.table.Before || b.table.Changed || b.table.Updated) {
			if err := l.tuples.addOldRow(&change, b, m); err != nil {
				return err
			}
		}
	}
	if m.Type == wal.Delete {
		return nil
	}
	complete = complete && b.whole
	// A declared key may find another row in the table, so the two are never mixed.
	trusted = trusted && (complete || !b.table.Table.KeyDeclared)
	if trusted {
		// A row that cannot be decoded is read again, as it may have been corrected since.
		change.Row, err = b.table.decoder.Row(l.tuples.arrange(b, m.New))
		trusted = err == nil
	}
	if trusted && !complete {
		l.tuples.leaveOutUnlogged(&change, b, m.New)
	}
	l.add(b.table, change, trusted && complete)
	return nil
}

// fillUnchanged takes from the old row the values that an update did not log,
// and reports whether it had them all. Such a value is never null, and the old
// row always has those of the key.
func fillUnchanged(m *wal.Message) bool {
	complete := true
	for _, place := range m.New.Unchanged {
		if place < len(m.Old.Cells) && m.Old.Cells[place] != nil {
			m.New.Cells[place] = m.Old.Cells[place]
		} else {
			complete = false
		}
	}
	return complete
}

// tupleDecoder turns logged tuples into keys and rows, and keeps its buffers between them.
type tupleDecoder struct {
	keys  []connectors.Value
	cells [][]byte
	names []string
}

// leaveOutUnlogged takes out of a row the generated columns, and the values that an update did not log.
func (d *tupleDecoder) leaveOutUnlogged(change *connectors.Change, b *binding, tuple wal.Tuple) {
	var logged connectors.Record
	d.names = d.names[:0]
	for i, place := range b.cells {
		name := change.Row.Names[i]
		if place < 0 || tuple.Cells[place] == nil && slices.Contains(tuple.Unchanged, place) {
			d.names = append(d.names, name)
		} else {
			logged.Names = append(logged.Names, name)
			logged.Values = append(logged.Values, change.Row.Values[i])
		}
	}
	change.Row = logged
	if b.whole && change.Op == connectors.OpUpdate {
		change.Unchanged = b.unchanged.Share(d.names)
	}
}

func (d *tupleDecoder) newKey(size int) connectors.Key {
	if len(d.keys) < size {
		d.keys = make([]connectors.Value, max(size, keySlabValues))
	}
	key := d.keys[:size:size]
	d.keys = d.keys[size:]
	return key
}

// keyOf gives nil for a version of the row that the event lacks.
func (d *tupleDecoder) keyOf(b *binding, tuple wal.Tuple) (key connectors.Key, err error) {
	if len(tuple.Cells) == 0 {
		return nil, nil
	}
	key = d.newKey(len(b.table.key))
	for i, index := range b.table.key {
		if key[i], err = b.table.decoder.Value(index, tuple.Cells[b.cells[index]]); err != nil {
			return nil, connectors.WithRemedy(fmt.Errorf("%s: %w", b.table.Table.Name, err), "change that key, then "+resetRemedy)
		}
	}
	return key, nil
}

// arrange puts a tuple's cells in the order of the table's columns, until the next call.
func (d *tupleDecoder) arrange(b *binding, tuple wal.Tuple) [][]byte {
	cells := d.cells[:0]
	for _, place := range b.cells {
		if place < 0 {
			cells = append(cells, nil)
		} else {
			cells = append(cells, tuple.Cells[place])
		}
	}
	d.cells = cells
	return cells
}

// oldRow is empty unless it is wanted, and the log has all of it.
func (d *tupleDecoder) oldRow(b *binding, old wal.Tuple, wanted bool) connectors.Record {
	if wanted && b.fits && b.whole && len(old.Cells) > 0 && !old.KeyOnly {
		if row, err := b.table.decoder.Row(d.arrange(b, old)); err == nil {
			return row
		}
	}
	return connectors.Record{}
}

// addOldRow sets Before and Changed, as far as they were asked for.
func (d *tupleDecoder) addOldRow(change *connectors.Change, b *binding, m *wal.Message) (err error) {
	table := b.table
	hasOldRow := len(m.Old.Cells) > 0 && !m.Old.KeyOnly
	if table.Before && (!hasOldRow || !b.whole) {
		return connectors.WithRemedy(fmt.Errorf("enablePreImage() needs whole old rows, and the log lacks one of %s", table.Table.Name),
			"set REPLICA IDENTITY FULL on the table and its partitions, which may have no generated columns, then "+resetRemedy)
	}
	if !hasOldRow {
		return nil // every field counts as changed
	}
	if table.Before {
		if change.Before, err = table.decoder.Row(d.arrange(b, m.Old)); err != nil {
			return connectors.WithRemedy(fmt.Errorf("an old row of %s: %w", table.Table.Name, err), resetRemedy)
		}
	} else {
		change.Before = d.oldRow(b, m.Old, table.Updated)
	}
	if table.Changed {
		change.Changed = []string{}
		for i, place := range b.cells {
			if place < 0 || !sameCell(m.Old.Cells[place], m.New.Cells[place]) {
				change.Changed = append(change.Changed, table.Table.Columns[i].Name)
			}
		}
	}
	return nil
}

func sameCell(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

const (
	// firstRereadLimit holds until the size of the rows that are read again is known. It allows each 512 KB.
	firstRereadLimit = connectors.MaxBatchBytes / (512 << 10)
	// maxRereadBytes is far above a batch's size, since to go past it costs a new stream.
	maxRereadBytes = 16 * connectors.MaxBatchBytes
	keySlabValues  = 256
)

// batch gathers the changes of one Read.
type batch struct {
	changes      []connectors.Change
	limit, bytes int
	// rereads has, by table, the indexes of the changes that lack some or all of their row.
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
	// stale are the tables to describe anew after the changes.
	stale map[*followedTable]cause
}

func (b *batch) reset(limit int) {
	b.changes = make([]connectors.Change, 0, min(len(b.changes), limit))
	b.limit = limit
	b.bytes = 0
	b.rereads = nil
	b.rereadCount = 0
	b.stale = nil
	b.eventStart = 0
}

func (b *batch) hasRoom() bool {
	return len(b.changes) < max(b.limit, 1) && b.bytes < connectors.MaxBatchBytes && b.rereadCount < b.rereadLimit
}

func (b *batch) markStale(table *followedTable, why cause) {
	if b.stale == nil {
		b.stale = map[*followedTable]cause{}
	}
	b.stale[table] = max(b.stale[table], why)
}

// add appends a change. Unless it is complete, the rest of its row is read from the table by its key.
func (l *changeLog) add(table *followedTable, change connectors.Change, complete bool) {
	b := &l.batch
	if b.lastEvent != l.at.Last {
		b.lastEvent = l.at.Last
		b.eventStart = len(b.changes)
	}
	if !complete {
		if b.rereads == nil {
			b.rereads = map[*followedTable][]int{}
			b.beforeRereads.at, b.beforeRereads.changes = l.at, b.eventStart
		}
		b.rereads[table] = append(b.rereads[table], len(b.changes))
		b.rereadCount++
	}
	b.changes = append(b.changes, change)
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
			b.markStale(table, causeCatalog)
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
	l.at, b.changes, b.stale = b.beforeRereads.at, b.changes[:b.beforeRereads.changes], nil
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
	rows, err := l.reader.fetchUpTo(ctx, whole, keys, maxBytes)
	for _, row := range rows {
		bytes += row.Size()
	}
	logbatch.Complete(l.batch.changes, indexes, whole.Key, rows)
	return bytes, err
}
