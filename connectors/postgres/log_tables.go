package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
	"tap/connectors/postgres/internal/wal"
)

// followedTable is a table as the log's consumer knows it.
type followedTable struct {
	connectors.LogTable
	note    storageNote
	key     []int
	decoder *column.Decoder
	// since and entry are those of the position at which the table joined.
	since   wal.LSN
	entry   uint32
	dropped bool
	// sharesKeys means that a transaction may leave two rows with one key for a
	// while, so that the order of its changes says nothing.
	sharesKeys bool
}

func newFollowedTable(wanted connectors.LogTable, from position, zone *time.Location) (*followedTable, error) {
	table := &followedTable{LogTable: wanted, entry: from.Entry}
	if wanted.Since != nil {
		since, err := decodePosition(wanted.Since)
		if err != nil {
			return nil, err
		}
		table.since, table.entry = since.LSN, since.Entry
	}
	return table, table.setSchema(wanted.Table, zone)
}

func (t *followedTable) setSchema(described connectors.Table, zone *time.Location) (err error) {
	if t.note, err = storageNoteOf(described); err != nil {
		return err
	}
	t.Table = described
	t.dropped = false
	t.decoder = column.NewDecoder(described.Columns, zone)
	t.key, err = sqlsource.KeyIndexes(described)
	return err
}

// relation is a table or a partition as the stream last described it.
type relation struct {
	layout *pglogrepl.RelationMessage
	// bound says that bindings are known. checked says that the catalog has been
	// read again because the relation did not match its table.
	bound, checked bool
	bindings       []*binding
	// candidates has the tables that the relation may have become a part of.
	candidates []*followedTable
}

// binding reads a relation's rows as those of a followed table.
type binding struct {
	table *followedTable
	// cells has the place in a tuple of each of the table's columns, or -1.
	cells []int
	// fits means that the relation has just the table's columns, under its name unless it is a partition,
	// and whole that none of them is generated.
	fits, whole bool
	// hasKey means that new rows give the key, and logsKey that old ones do too.
	hasKey, logsKey bool
	unchanged       logbatch.Names
}

func (l *changeLog) bind(rel *relation) {
	rel.bound = true
	for _, table := range l.tables {
		hasItsName := rel.layout.Namespace == l.db.schema && rel.layout.RelationName == table.Table.Name
		if table.note.holds(rel.layout.RelationID) {
			b := newBinding(table, rel.layout)
			b.fits = b.fits && (hasItsName || rel.layout.RelationID != table.note.oid())
			rel.bindings = append(rel.bindings, b)
		} else if hasItsName || table.note.isPartitioned() {
			rel.candidates = append(rel.candidates, table)
		}
	}
}

// newBinding goes by name, as a partition may have its columns in an order of its own.
func newBinding(table *followedTable, layout *pglogrepl.RelationMessage) *binding {
	b := &binding{table: table, fits: true, whole: true, hasKey: true, logsKey: true}
	logged := 0
	for i, stored := range table.note.Columns {
		place := slices.IndexFunc(layout.Columns, func(c *pglogrepl.RelationMessageColumn) bool {
			return c.Name == table.Table.Columns[i].Name && c.DataType == stored.TypeOID
		})
		b.cells = append(b.cells, place)
		if place < 0 {
			b.whole = false
			b.fits = b.fits && stored.isGenerated()
			continue
		}
		inOrder := place == logged || layout.RelationID != table.note.oid()
		b.fits = b.fits && inOrder && layout.Columns[place].TypeModifier == stored.Modifier
		logged++
	}
	b.fits = b.fits && logged == len(layout.Columns)
	for _, index := range table.key {
		place := b.cells[index]
		b.hasKey = b.hasKey && place >= 0
		b.logsKey = b.logsKey && b.hasKey && layout.Columns[place].Flags&1 != 0
	}
	return b
}

func (b *binding) identifies(m *wal.Message) bool {
	return b.logsKey || b.hasKey && m.Type == wal.Insert
}

// checkRelation marks as stale the tables that must be described again before a row is read.
func (l *changeLog) checkRelation(ctx context.Context, rel *relation, m *wal.Message) error {
	if !rel.bound {
		l.bind(rel)
	}
	var mismatched []*followedTable
	if !rel.checked {
		mismatched = slices.Clone(rel.candidates)
	}
	for _, b := range rel.bindings {
		if b.fits && b.logsKey || !l.follows(b.table) {
			continue
		}
		window, inWindow := l.rereadWindowOf(b.table)
		if !b.identifies(m) && !window.Reloaded {
			l.batch.markStale(b.table, causeRowSkipped)
		} else if !b.fits && !inWindow && !rel.checked {
			mismatched = append(mismatched, b.table)
		}
	}
	if len(mismatched) == 0 {
		return nil
	}
	rel.checked = true
	return l.markStaleIfChanged(ctx, mismatched)
}

// rereadWindowOf gives the table's window if the current transaction is inside it.
func (l *changeLog) rereadWindowOf(table *followedTable) (rereadWindow, bool) {
	if window := l.at.RereadWindows[table.Table.Name]; l.at.Last.Commit < window.Until {
		return window, true
	}
	return rereadWindow{}, false
}
