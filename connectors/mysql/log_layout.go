package mysql

import (
	"context"
	"fmt"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/column"
)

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
}

func (c *conn) newLayout(table connectors.Table) *layout {
	l := &layout{Table: table, names: connectors.ColumnNames(table.Columns), readers: c.readers(table)}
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
	values []connectors.Value
	// absent are the columns left out of the log, and unknown are those and the
	// ones that only a query can give.
	absent, unknown []int
}

func (l *layout) decode(ctx context.Context, rows *replication.RowsEvent, n int, charsets *column.Charsets) (image, error) {
	absent := slices.DeleteFunc(rows.SkippedColumns[n], func(i int) bool { return i >= len(l.readers) })
	row := image{make([]connectors.Value, len(l.readers)), absent, slices.Clip(absent)}
	for _, i := range l.compressed {
		var err error
		if rows.Rows[n][i], err = column.Inflate(rows.Rows[n][i]); err != nil {
			return row, fmt.Errorf("column %q: %w", l.names[i], err)
		}
	}
	for i, logged := range rows.Rows[n][:len(l.readers)] {
		v, exact, err := l.readers[i].FromLog(ctx, logged, charsets)
		if err != nil {
			return row, err
		}
		if row.values[i] = v; !exact {
			row.unknown = append(row.unknown, i)
		}
	}
	return row, nil
}

// keyOf gives an image's key, or nil if that is not known. A column that an
// update left out of the image still has its value in old.
func (l *layout) keyOf(row image, old connectors.Key) connectors.Key {
	key := make(connectors.Key, len(l.key))
	for part, i := range l.key {
		switch {
		case old != nil && slices.Contains(row.absent, i):
			key[part] = old[part]
		case slices.Contains(row.unknown, i):
			return nil
		default:
			key[part] = row.values[i]
		}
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
			known.Names, known.Values = append(known.Names, name), append(known.Values, row.values[i])
		}
	}
	return known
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
