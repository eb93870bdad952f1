package mysql

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/binlog"
	"tap/connectors/mysql/internal/column"
)

// maxMismatches is how often the server's own schema may disagree with its log
// before the log stops refreshing the table and fails.
const maxMismatches = 3

// tableOf finds the active table that an event is about, or gives nil.
func (l *changeLog) tableOf(event *binlog.Event) *followed {
	if l.db.fold(string(event.Table.Schema)) != l.db.fold(l.db.database) {
		return nil
	}
	table := l.active(string(event.Table.Table))
	if xa := l.transaction.xa; table == nil && xa != nil && event.Kind == binlog.Rows {
		xa.leaveOut(string(event.Table.Table)) // it may be followed by the time of the commit
	}
	return table
}

func (l *changeLog) handleTableMap(ctx context.Context, event *binlog.Event) error {
	table, t := l.tableOf(event), &l.transaction
	if table != nil && table.engine == engineMyISAM && !slices.Contains(t.mapped, table) {
		t.mapped = append(t.mapped, table)
	}
	if table == nil || !table.dropped && bytes.Equal(event.Body, table.layout.fitted) {
		return nil
	}
	// By default MariaDB logs no signs or character sets, so only the server can
	// show that they changed. It gives a table a new id, and so a new map, after any DDL.
	if l.db.mariaDB && table.recheckAt == nil {
		if err := l.compare(ctx, table); err != nil {
			return err
		}
	}
	if !table.dropped && table.layout.fits(event.Table, table.hashes, l.charsets) {
		table.layout.fitted, table.layout.compressed, table.mismatches = event.Body, event.Compressed, 0
		return nil
	}
	known := table.layout.Table
	if err := l.resync(ctx, table, "its logged rows do not have the expected columns"); err != nil || !table.is(&known) {
		return err
	}
	table.mismatches++
	if table.mismatches < maxMismatches {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("the logged rows of %s do not have the columns that the server describes", table.name),
		"grant SELECT on the whole table, and rebuild one from an old version with ALTER TABLE %s FORCE", quoteName(table.name))
}

func (l *changeLog) handleRows(ctx context.Context, event *binlog.Event) error {
	table, t := l.tableOf(event), &l.transaction
	if table == nil {
		return l.refreshMembers(ctx, string(event.Table.Schema), string(event.Table.Table), t.mapped)
	}
	if !slices.Contains(t.touched, table) {
		t.touched = append(t.touched, table)
	}
	if t.xa == nil && event.Index < t.delivered.Event {
		return nil
	}
	if table.layout.noKey != nil {
		return table.layout.noKey
	}
	rows, err := event.DecodeRows()
	if err != nil {
		return connectors.WithRemedy(fmt.Errorf("rows of %s after %s: %w", table.name, l.stream.Point(), connectors.QuotingAll(err)), resetRemedy)
	}
	return l.queueRows(ctx, table, rows, event.Index)
}

func (l *changeLog) queueRows(ctx context.Context, table *followed, rows *replication.RowsEvent, event int) error {
	t, images := &l.transaction, 1
	if rows.ColumnBitmap2 != nil {
		images = 2
	}
	for n := 0; n < len(rows.Rows); n += images {
		change, err := table.readChange(ctx, rows, n, l.charsets)
		change.Table, change.place = table.name, rowPlace{event, n/images + 1}
		change.unchecked = rows.Flags&noForeignKeyChecks != 0
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", table.name, err)
		case change.Key == nil && t.xa != nil:
			t.xa.leaveOut(table.name)
		case change.Key == nil:
			l.refresh(table, "a row was logged without its key")
			return nil
		case t.xa != nil:
			t.xa.keep(change)
		default:
			t.enqueue(change)
		}
	}
	return nil
}

// readChange decodes the row that starts at image n. Its Key is nil if the log does not tell it.
func (t *followed) readChange(ctx context.Context, rows *replication.RowsEvent, n int, charsets *column.Charsets) (change rowChange, err error) {
	layout := t.layout
	row, err := layout.decode(ctx, rows, n, charsets)
	change.Key = layout.keyOf(row)
	if err != nil || change.Key == nil {
		return change, err
	}
	switch rows.Type() {
	case replication.EnumRowsEventTypeDelete:
		change.Op = connectors.OpDelete
		change.Before = t.deletedRow(row)
		return change, nil
	case replication.EnumRowsEventTypeInsert:
		change.Op = connectors.OpInsert
	default:
		before := row
		if row, err = layout.decode(ctx, rows, n+1, charsets); err != nil {
			return change, err
		}
		layout.inheritKey(&row, change.Key)
		if err := t.describeUpdate(&change, before, row); err != nil {
			return change, err
		}
	}
	change.Row = layout.record(row)
	change.incomplete = len(row.unknown) > 0 || t.hasSessionValues
	return change, nil
}

func (t *followed) deletedRow(old image) connectors.Record {
	if !t.deleted || len(old.unknown) > 0 {
		return connectors.Record{}
	}
	return t.layout.record(old)
}

// describeUpdate completes a change that has the row's old key.
func (t *followed) describeUpdate(change *rowChange, before, after image) error {
	oldKey := change.Key
	change.Key = t.layout.keyOf(after)
	if !slices.EqualFunc(oldKey, change.Key, connectors.Value.Equal) {
		change.Op, change.oldKey = connectors.OpInsert, oldKey
		change.Before = t.deletedRow(before)
		return nil
	}
	change.Op = connectors.OpUpdate
	change.Unchanged = t.layout.unchanged(before, after)
	switch isWhole := len(before.unknown) == 0; {
	case isWhole && (t.before || t.updated):
		change.Before = t.layout.record(before)
	case t.before:
		return connectors.WithRemedy(fmt.Errorf("the log does not hold the old value of %q, which enablePreImage needs", t.layout.names[before.unknown[0]]),
			"set binlog_row_image = 'FULL' in every session that writes or do without enablePreImage, then "+resetRemedy)
	}
	if t.changed && len(after.unknown) == 0 && !t.hasSessionValues {
		change.Changed = t.layout.differences(before, after)
	}
	return nil
}

// layout decodes the logged rows of one schema.
type layout struct {
	connectors.Table
	names   []string
	readers []column.Reader
	// key has the indexes of the key's columns, unless noKey says why there are none.
	key   []int
	noKey error
	// fitted is the body of the last table map found to agree, and compressed is from that map.
	fitted     []byte
	compressed []int
	shared     logbatch.Names
}

func (d *decoder) newLayout(table connectors.Table) *layout {
	l := &layout{Table: table, names: connectors.ColumnNames(table.Columns), readers: d.readers(table)}
	l.key, l.noKey = sqlsource.KeyIndexes(table)
	return l
}

// fits reports whether a table map agrees with the schema, in all that it says.
// It may end in as many as so many columns of hashes.
func (l *layout) fits(logged *replication.TableMapEvent, hashes int, charsets *column.Charsets) bool {
	hidden := int(logged.ColumnCount) - len(l.readers)
	if hidden < 0 || hidden > hashes || slices.ContainsFunc(logged.ColumnType[len(l.readers):], func(code byte) bool { return code != wire.MYSQL_TYPE_LONGLONG }) {
		return false
	}
	if names := logged.ColumnNameString(); names != nil && !slices.Equal(names[:min(len(names), len(l.names))], l.names) {
		return false
	}
	for i := range l.readers {
		if !l.readers[i].Fits(logged.ColumnType[i], logged.ColumnMeta[i]) {
			return false
		}
	}
	// Versions of the server differ on whether these two types have entries.
	return (l.hasType("year") || l.fitsSigns(logged)) && (l.hasType("vector") || l.fitsCharsets(logged, charsets))
}

func (l *layout) hasType(name string) bool {
	return slices.ContainsFunc(l.readers, func(r column.Reader) bool { return r.Type.Name == name })
}

func (l *layout) fitsSigns(logged *replication.TableMapEvent) bool {
	for i, unsigned := range logged.UnsignedMap() {
		if i < len(l.Columns) && unsigned != l.Columns[i].Unsigned {
			return false
		}
	}
	return true
}

func (l *layout) fitsCharsets(logged *replication.TableMapEvent, charsets *column.Charsets) bool {
	for i, collation := range logged.CollationMap() {
		charset, expected := charsets.OfCollation(collation), &l.Columns[i]
		if charset != expected.Charset && (charset != "binary" || expected.Charset != "") && expected.Kind != connectors.KindAny {
			return false
		}
	}
	return true
}

// image is a row as far as the log tells it.
type image struct {
	logged []any
	values []connectors.Value
	// absent are the columns left out of the log, and unknown are those and the
	// ones that only a query can give.
	absent, unknown []int
}

// inheritKey gives the row after an update the parts of its old key that the update left out.
func (l *layout) inheritKey(row *image, old connectors.Key) {
	for part, i := range l.key {
		if slices.Contains(row.absent, i) {
			row.values[i] = old[part]
			row.unknown = slices.DeleteFunc(row.unknown, func(other int) bool { return other == i })
		}
	}
}

func (l *layout) decode(ctx context.Context, rows *replication.RowsEvent, n int, charsets *column.Charsets) (image, error) {
	absent := slices.DeleteFunc(rows.SkippedColumns[n], func(i int) bool { return i >= len(l.readers) })
	row := image{rows.Rows[n], make([]connectors.Value, len(l.readers)), absent, slices.Clone(absent)}
	for _, i := range l.compressed {
		var err error
		if rows.Rows[n][i], err = column.Inflate(rows.Rows[n][i]); err != nil {
			return row, fmt.Errorf("column %q: %w", l.names[i], connectors.QuotingAll(err))
		}
	}
	for i, logged := range rows.Rows[n][:len(l.readers)] {
		v, exact, err := l.readers[i].FromLog(ctx, logged, charsets)
		if err != nil {
			return row, err
		}
		row.values[i] = v
		if !exact {
			row.unknown = append(row.unknown, i)
		}
	}
	return row, nil
}

// keyOf gives an image's key, or nil if that is not known.
func (l *layout) keyOf(row image) connectors.Key {
	key := make(connectors.Key, len(l.key))
	for part, i := range l.key {
		if slices.Contains(row.unknown, i) {
			return nil
		}
		key[part] = row.values[i]
	}
	return key
}

// record has the columns that the log tells.
func (l *layout) record(row image) (known connectors.Record) {
	if len(row.unknown) == 0 {
		return connectors.Record{Names: l.names, Values: row.values}
	}
	for i, name := range l.names {
		if !slices.Contains(row.unknown, i) {
			known.Names = append(known.Names, name)
			known.Values = append(known.Values, row.values[i])
		}
	}
	return known
}

// unchanged names the columns that only a query can give, or is nil unless the update left all of them alone.
// MariaDB also leaves out columns that did change: virtual ones, and those that a REPLACE reset or a trigger set.
func (l *layout) unchanged(before, after image) []string {
	if len(after.unknown) == 0 {
		return nil
	}
	names := make([]string, 0, len(after.unknown))
	for _, i := range after.unknown {
		isSame := !slices.Contains(before.absent, i) && reflect.DeepEqual(before.logged[i], after.logged[i])
		if slices.Contains(after.absent, i) {
			isSame = !l.readers[i].MariaDB
		}
		if !isSame {
			return nil
		}
		names = append(names, l.names[i])
	}
	return l.shared.Share(names)
}

// differences names the columns that an update changed.
func (l *layout) differences(before, after image) []string {
	changed := []string{}
	for i, name := range l.names {
		if slices.Contains(before.unknown, i) || !before.values[i].Equal(after.values[i]) {
			changed = append(changed, name)
		}
	}
	return changed
}
