package postgres

import (
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

// batcher turns the rows of a result into batches of records.
type batcher struct {
	sqlsource.Batches
	table   connectors.Table
	decoder *column.Decoder
}

func (c *conn) newBatcher(table connectors.Table, limit int, emit func([]connectors.Record) error) *batcher {
	return &batcher{table: table, decoder: column.NewDecoder(table.Columns, c.zone), Batches: sqlsource.Batches{Limit: limit, Emit: emit}}
}

// add takes a row with a cell for each column.
func (b *batcher) add(cells [][]byte) error {
	row, err := b.decoder.Row(cells)
	if err != nil {
		return b.explainRow(cells, err)
	}
	return b.Append(row)
}

func (b *batcher) explainRow(cells [][]byte, cause error) error {
	where := b.table.Name
	if indexes, err := sqlsource.KeyIndexes(b.table); err == nil {
		key := make(connectors.Key, len(indexes))
		for i, index := range indexes {
			key[i], _ = b.decoder.Value(index, cells[index]) // at worst, this is the value at fault
		}
		where += ", row " + key.Describe(b.table.Key)
	}
	return connectors.WithRemedy(fmt.Errorf("%s: %w", where, cause), "change that value, or read the column through a view that casts it to text")
}

// selectAll starts a query for a table's columns.
func (d *definition) selectAll(table connectors.Table) string {
	list := make([]string, len(table.Columns))
	for i, described := range table.Columns {
		list[i] = "NULL"
		if !table.Omits(described.Name) {
			list[i] = quoteName(described.Name)
		}
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + d.source
}
