package mysql

import (
	"context"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"tap/connectors"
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
	// fitted is the body of the last table map found to agree.
	fitted []byte
}

func (c *conn) newLayout(table connectors.Table) *layout {
	l := &layout{Table: table, names: connectors.ColumnNames(table.Columns), readers: c.readers(table.Name, table.Columns)}
	l.key, l.noKey = keyIndexes(table)
	return l
}

// fits reports whether a table map agrees with the schema, in all that it says.
func (l *layout) fits(logged *replication.TableMapEvent, charsets *column.Charsets) bool {
	if names := logged.ColumnNameString(); int(logged.ColumnCount) != len(l.readers) || names != nil && !slices.Equal(names, l.names) {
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
		if unsigned != l.Columns[i].Unsigned {
			return false
		}
	}
	return true
}

func (l *layout) fitsCharsets(logged *replication.TableMapEvent, charsets *column.Charsets) bool {
	for i, collation := range logged.CollationMap() {
		if charset := charsets.OfCollation(collation); charset != l.Columns[i].Charset && (charset != "binary" || l.Columns[i].Charset != "") {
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
	absent := rows.SkippedColumns[n]
	row := image{make([]connectors.Value, len(l.readers)), absent, slices.Clip(absent)}
	for i, logged := range rows.Rows[n] {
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

func (l *layout) record(row image) connectors.Record {
	return connectors.Record{Names: l.names, Values: row.values}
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
