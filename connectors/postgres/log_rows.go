package postgres

import (
	"bytes"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

// takeRow turns an event into changes of one table.
func (l *changeLog) takeRow(b *binding, m *wal.Message) error {
	if !l.follows(b.table) || !b.identifies(m) { // vet has seen to it that a refresh stands in
		return nil
	}
	complete := fillUnchanged(m)
	_, inDoubt := l.doubtOf(b.table)
	trusted := b.fits && !inDoubt && !b.table.sharesKeys
	change := connectors.Change{Table: b.table.Table.Name, Op: connectors.OpInsert}
	oldKey, err := l.keyOf(b, m.Old)
	if err == nil {
		change.Key, err = l.keyOf(b, m.New)
	}
	if err != nil {
		return err
	}
	if m.Type == wal.Delete || oldKey != nil && !slices.EqualFunc(oldKey, change.Key, connectors.Value.Equal) {
		deleted := connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: oldKey, Before: l.deletedRow(b, m.Old)}
		// Nothing keeps another row from having taken a declared key already.
		l.add(b.table, deleted, trusted && !b.table.Table.KeyDeclared)
	} else if m.Type == wal.Update {
		if change.Op = connectors.OpUpdate; b.fits && (b.table.Before || b.table.Changed) {
			if err := l.addOldRow(&change, b, m); err != nil {
				return err
			}
		}
	}
	if m.Type == wal.Delete {
		return nil
	}
	if trusted = trusted && complete && b.whole; trusted {
		// A row that cannot be decoded is read again, as it may have been mended since.
		change.Row, err = b.table.decoder.Row(l.arrange(b, m.New))
		trusted = err == nil
	}
	l.add(b.table, change, trusted)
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

// keyOf gives nil for a version of the row that the event lacks.
func (l *changeLog) keyOf(b *binding, tuple wal.Tuple) (key connectors.Key, err error) {
	if len(tuple.Cells) == 0 {
		return nil, nil
	}
	key = l.batch.newKey(len(b.table.key))
	for i, index := range b.table.key {
		if key[i], err = b.table.decoder.Value(index, tuple.Cells[b.cells[index]]); err != nil {
			return nil, connectors.WithRemedy(fmt.Errorf("%s: %w", b.table.Table.Name, err), "change that key, then "+resetRemedy)
		}
	}
	return key, nil
}

// arrange puts a tuple's cells in the order of the table's columns, until the next call.
func (l *changeLog) arrange(b *binding, tuple wal.Tuple) [][]byte {
	cells := l.batch.cells[:0]
	for _, place := range b.cells {
		if place < 0 {
			cells = append(cells, nil)
		} else {
			cells = append(cells, tuple.Cells[place])
		}
	}
	l.batch.cells = cells
	return cells
}

// deletedRow is empty unless it was asked for, and the log has all of it.
func (l *changeLog) deletedRow(b *binding, old wal.Tuple) connectors.Record {
	if b.table.Deleted && b.fits && b.whole && len(old.Cells) > 0 && !old.KeyOnly {
		if row, err := b.table.decoder.Row(l.arrange(b, old)); err == nil {
			return row
		}
	}
	return connectors.Record{}
}

// addOldRow sets Before and Changed, as far as they were asked for.
func (l *changeLog) addOldRow(change *connectors.Change, b *binding, m *wal.Message) (err error) {
	table := b.table
	if hasOldRow := len(m.Old.Cells) > 0 && !m.Old.KeyOnly; table.Before && (!hasOldRow || !b.whole) {
		return connectors.WithRemedy(fmt.Errorf("enablePreImage() needs whole old rows, and the log lacks one of %s", table.Table.Name),
			"set REPLICA IDENTITY FULL on the table and its partitions, which may have no generated columns, then "+resetRemedy)
	} else if !hasOldRow {
		return nil // every field counts as changed
	}
	if table.Before {
		if change.Before, err = table.decoder.Row(l.arrange(b, m.Old)); err != nil {
			return connectors.WithRemedy(fmt.Errorf("an old row of %s: %w", table.Table.Name, err), resetRemedy)
		}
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
