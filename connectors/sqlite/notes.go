package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
)

// note is one row of a consumer's table of changes.
type note struct {
	seq, stamp int64
	// day is the Julian day at which the row was written.
	day   float64
	table string
	what  int64
	key   []connectors.Value
}

func (n note) time() time.Time {
	const unixEpoch, millisPerDay = 2440587.5, 86_400_000
	return time.UnixMilli(int64((n.day - unixEpoch) * millisPerDay))
}

// readNotes adds the changes after at to the batch, and moves at.
func (l *changeLog) readNotes(ctx context.Context, tx *sql.Tx, at *position, batch *connectors.LogBatch, maxChanges int) (err error) {
	notes, err := l.loadNotes(ctx, tx, at.note, maxChanges)
	if err != nil {
		return err
	}
	readers := map[string]*rereader{}
	defer func() {
		for _, reader := range readers {
			err = errors.Join(err, reader.rows.close())
		}
	}()
	size := 0
	for _, n := range notes {
		at.note, at.stamp = n.seq, n.stamp
		followed := l.followed[n.table]
		if followed == nil || n.seq <= followed.since.note {
			continue
		}
		if readers[n.table] == nil {
			readers[n.table] = l.reread(ctx, tx, followed, n.seq, notes[len(notes)-1].seq)
		}
		for _, change := range readers[n.table].changes(n) {
			batch.Changes = append(batch.Changes, change)
			batch.Committed = n.time()
			size += change.Row.Size()
		}
		if n.what != noteMoved && (len(batch.Changes) >= maxChanges || size >= connectors.MaxBatchBytes) {
			break
		}
	}
	return nil
}

// loadNotes reads up to limit notes, and one more if that completes a change of key.
func (l *changeLog) loadNotes(ctx context.Context, tx *sql.Tx, after int64, limit int) (notes []note, err error) {
	rows := runQuery(ctx, tx, "SELECT * FROM "+l.capture.changes()+" WHERE seq > ? ORDER BY seq", after)
	for (len(notes) < limit || notes[len(notes)-1].what == noteMoved) && rows.next() {
		c := rows.cells
		notes = append(notes, note{c[0].Int(), c[1].Int(), c[2].Float(), c[3].Text(), c[4].Int(), storedValues(c[5:])})
	}
	return notes, rows.close()
}

// rereader steps through the present rows of one table's notes, in their order.
type rereader struct {
	*followedTable
	decoder *decoder
	rows    *result
	onRow   bool
}

func (l *changeLog) reread(ctx context.Context, tx *sql.Tx, followed *followedTable, first, last int64) *rereader {
	r := &rereader{followedTable: followed, decoder: newDecoder(followed.table, l.reader.zone), rows: new(result)}
	if followed.dropped {
		return r
	}
	s, err := l.reader.expectShape(ctx, tx, followed.table)
	if err != nil {
		r.rows.err = err
		return r
	}
	// The first comparison uses the index. The second skips a row whose key is spelled otherwise.
	key := followed.table.Key
	match := eachPart(key, " AND ", func(i int, column string) string {
		return fmt.Sprintf("t.%s IS +n.k%d%s AND +t.%[1]s IS +n.k%[2]d COLLATE BINARY", column, i, s.collate(key, i))
	})
	r.rows = runQuery(ctx, tx, fmt.Sprintf("SELECT %s, n.seq FROM %s n CROSS JOIN %s t ON %s WHERE n.seq BETWEEN ? AND ? AND n.tbl = ? ORDER BY n.seq",
		selectList(r.decoder.names), l.capture.changes(), quote(s.Name), match), first, last, s.Name)
	r.onRow = r.rows.next()
	return r
}

// changes says what a note means, given what the table holds now. Only a key
// that no index keeps unique can have several rows.
func (r *rereader) changes(n note) (changes []connectors.Change) {
	op := connectors.OpUpdate
	if n.what == noteInsert {
		op = connectors.OpInsert
	}
	for ; r.onRow && r.rows.cells[len(r.decoder.names)].Int() == n.seq; r.onRow = r.rows.next() {
		row := r.decoder.record(r.rows.cells)
		changes = append(changes, connectors.Change{Table: n.table, Op: op, Key: row.Key(r.table.Key), Row: row})
	}
	removed := n.what == noteDelete || n.what == noteMoved
	switch {
	case r.dropped && !removed:
		return nil // dropping a table deletes nothing at a target
	case len(changes) == 0:
	case r.table.KeyDeclared || changes[0].Key.HasNull():
		return changes
	case n.what == noteAtRisk:
		return nil
	case !removed, n.seq <= r.gapAfter: // no later note may say that the row is back
		return changes
	}
	key := make(connectors.Key, len(r.table.Key))
	for i := range key {
		key[i] = r.decoder.keyCodec(i).decode(n.key[i])
	}
	return []connectors.Change{{Table: n.table, Op: connectors.OpDelete, Key: key}}
}
