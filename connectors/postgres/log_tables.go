package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"tap/connectors"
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
	// bound says that bindings are known, and vetted that the catalog has been asked about whatever was amiss.
	bound, vetted bool
	bindings      []*binding
	// unfamiliar has the tables that the relation may have become a part of.
	unfamiliar []*followedTable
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
			rel.unfamiliar = append(rel.unfamiliar, table)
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

// vet names as suspects the tables that must be described anew before a row is read.
func (l *changeLog) vet(ctx context.Context, rel *relation, m *wal.Message) error {
	if !rel.bound {
		l.bind(rel)
	}
	var puzzling []*followedTable
	if !rel.vetted {
		puzzling = slices.Clone(rel.unfamiliar)
	}
	for _, b := range rel.bindings {
		if b.fits && b.logsKey || !l.follows(b.table) {
			continue
		}
		window, inDoubt := l.doubtOf(b.table)
		if !b.identifies(m) && !window.Reloaded {
			l.batch.suspect(b.table, causeRowSkipped)
		} else if !b.fits && !inDoubt && !rel.vetted {
			puzzling = append(puzzling, b.table)
		}
	}
	if len(puzzling) == 0 {
		return nil
	}
	rel.vetted = true
	return l.suspectIfChanged(ctx, puzzling)
}

// doubtOf gives the doubt that the present transaction falls in, if any.
func (l *changeLog) doubtOf(table *followedTable) (doubt, bool) {
	if window := l.at.Doubts[table.Table.Name]; l.at.Last.Commit < window.Until {
		return window, true
	}
	return doubt{}, false
}
