package mysql

import (
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/column"
)

// slabRows is how many rows share one allocation of values.
const slabRows = 64

// readers makes a reader for each column of a table or query.
func (c *conn) readers(source string, columns []connectors.Column) []column.Reader {
	readers := make([]column.Reader, len(columns))
	for i, described := range columns {
		readers[i] = column.Reader{Column: described, Type: column.Parse(described.Native), Zone: c.zone, MariaDB: c.mariaDB, Warn: func(problem string) {
			c.log.WarnOnce(fmt.Sprintf("%s.%s holds %s", source, described.Name, problem))
		}}
	}
	return readers
}

// batcher turns the rows of a result into batches of records.
type batcher struct {
	sqlsource.Batches
	names   []string
	readers []column.Reader

	slab []connectors.Value
	text []byte
}

func (c *conn) newBatcher(source string, columns []connectors.Column, limit int, emit func([]connectors.Record) error) *batcher {
	b := &batcher{names: connectors.ColumnNames(columns), readers: c.readers(source, columns)}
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
	values, b.slab = b.slab[:len(cells):len(cells)], b.slab[len(cells):]
	for i := range cells {
		text := ""
		if b.readers[i].WantsText(&cells[i]) {
			size := len(cells[i].AsString())
			text, rest = rest[:size], rest[size:]
		}
		if values[i], err = b.readers[i].FromCell(&cells[i], text); err != nil {
			return nil, err
		}
	}
	return values, nil
}
