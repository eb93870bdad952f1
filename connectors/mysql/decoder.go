package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/column"
)

// slabRows is how many rows share one allocation of values.
const slabRows = 64

// decoder makes what turns the server's cells into values, for results and for the log.
type decoder struct {
	db            *pool
	zone          *time.Location
	knownCharsets atomic.Pointer[column.Charsets]
}

// readers makes a reader for each column of a table or query.
func (d *decoder) readers(table connectors.Table) []column.Reader {
	readers := make([]column.Reader, len(table.Columns))
	for i, described := range table.Columns {
		readers[i] = column.Reader{Column: described, Type: column.Parse(described.Native), Zone: d.zone, MariaDB: d.db.mariaDB}
		readers[i].InKey = slices.Contains(table.Key, described.Name)
		readers[i].Warn = func(problem string) {
			d.db.log.WarnOnce(fmt.Sprintf("%s.%s holds %s", table.Name, described.Name, problem))
		}
	}
	return readers
}

// charsets reads the server's list once.
func (d *decoder) charsets(ctx context.Context) (*column.Charsets, error) {
	if known := d.knownCharsets.Load(); known != nil {
		return known, nil
	}
	loaded, err := column.LoadCharsets(ctx, d.db.rows)
	d.knownCharsets.CompareAndSwap(nil, loaded)
	return loaded, err
}

// batcher turns the rows of a result into batches of records.
type batcher struct {
	sqlsource.Batches
	names   []string
	readers []column.Reader
	// encoded marks the columns whose text comes as it is stored, and decode reads that.
	encoded []bool
	decode  func(*column.Reader, string) (connectors.Value, error)

	slab []connectors.Value
	text []byte
}

func (d *decoder) newBatcher(ctx context.Context, table connectors.Table, limit int, emit func([]connectors.Record) error) *batcher {
	b := &batcher{names: connectors.ColumnNames(table.Columns), readers: d.readers(table)}
	for i := range b.readers {
		b.encoded = append(b.encoded, b.readers[i].NeedsDecoding())
	}
	b.decode = func(reader *column.Reader, stored string) (connectors.Value, error) {
		charsets, err := d.charsets(ctx)
		if err != nil {
			return connectors.Value{}, err
		}
		return reader.Decode(ctx, stored, charsets)
	}
	b.Limit, b.Emit = limit, func(rows []connectors.Record) error {
		b.slab = nil // so that the next batch does not keep this one's values alive
		return emit(rows)
	}
	return b
}

// selectList names every column, because * leaves out the invisible ones.
func (b *batcher) selectList(table connectors.Table) string {
	list := make([]string, len(b.readers))
	for i := range b.readers {
		list[i] = "NULL"
		if !table.Omits(b.names[i]) {
			list[i] = b.readers[i].Select(quoteName(b.names[i]))
		}
	}
	return strings.Join(list, ", ")
}

// add takes a row whose first cells are the columns.
func (b *batcher) add(cells []wire.FieldValue) error {
	values, err := b.read(cells[:len(b.readers)])
	if err != nil {
		return err
	}
	return b.Append(connectors.Record{Names: b.names, Values: values})
}

// read copies all of a row's text in one allocation.
func (b *batcher) read(cells []wire.FieldValue) (values []connectors.Value, err error) {
	b.text = b.text[:0]
	for i := range cells {
		if b.readers[i].WantsText(&cells[i]) {
			b.text = append(b.text, cells[i].AsString()...)
		}
	}
	rest := string(b.text)
	if len(b.slab) < len(cells) {
		b.slab = make([]connectors.Value, len(cells)*min(slabRows, max(b.Limit, 1)))
	}
	values = b.slab[:len(cells):len(cells)]
	b.slab = b.slab[len(cells):]
	for i := range cells {
		text := ""
		if b.readers[i].WantsText(&cells[i]) {
			size := len(cells[i].AsString())
			text, rest = rest[:size], rest[size:]
		}
		if b.encoded[i] && cells[i].Type == wire.FieldValueTypeString {
			values[i], err = b.decode(&b.readers[i], text)
		} else {
			values[i], err = b.readers[i].FromCell(&cells[i], text)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// newResultBatcher reads a result whose text the server has not converted.
func (d *decoder) newResultBatcher(ctx context.Context, fields []*wire.Field, limit int, emit sqlsource.Emit) (*batcher, error) {
	columns, err := resultColumns(fields)
	if err != nil {
		return nil, err
	}
	charsets, err := d.charsets(ctx)
	if err != nil {
		return nil, err
	}
	rows := d.newBatcher(ctx, connectors.Table{Name: "query", Columns: columns}, limit, emit)
	for i, field := range fields {
		if charset := charsets.OfCollation(uint64(field.Charset)); columns[i].Kind == connectors.KindText && charset != "" {
			rows.readers[i].Column.Charset, rows.encoded[i] = charset, true
		}
	}
	return rows, nil
}
