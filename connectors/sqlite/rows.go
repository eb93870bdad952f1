package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"tap/connectors"
)

// cell receives one stored value from the driver.
type cell struct{ connectors.Value }

func (c *cell) Scan(stored any) error {
	switch stored := stored.(type) {
	case int64:
		c.Value = connectors.Int(stored)
	case float64:
		c.Value = connectors.Float(stored)
	case string:
		c.Value = connectors.Text(stored)
	case []byte:
		c.Value = connectors.Bytes(stored)
	default:
		c.Value = connectors.Null()
	}
	return nil
}

// arguments hands stored values to the driver.
func arguments(stored []connectors.Value) []any {
	args := make([]any, len(stored))
	for i, v := range stored {
		switch v.Kind() {
		case connectors.KindInt:
			args[i] = v.Int()
		case connectors.KindFloat:
			args[i] = v.Float()
		case connectors.KindText:
			args[i] = v.Text()
		case connectors.KindBytes:
			args[i] = append([]byte{}, v.Text()...)
		default:
		}
	}
	return args
}

// result steps through a query's rows of stored values.
type result struct {
	rows   *sql.Rows
	cells  []cell
	places []any
	err    error
}

// runQuery leaves any error for close to report.
func runQuery(ctx context.Context, tx *sql.Tx, query string, args ...any) *result {
	return newResult(tx.QueryContext(ctx, query, args...))
}

func newResult(rows *sql.Rows, err error) *result {
	r := &result{rows: rows, err: err}
	if err != nil {
		return r
	}
	var names []string
	names, r.err = r.rows.Columns()
	r.cells = make([]cell, len(names))
	for i := range r.cells {
		r.places = append(r.places, &r.cells[i])
	}
	return r
}

func (r *result) next() bool {
	if r.err != nil || !r.rows.Next() {
		return false
	}
	r.err = r.rows.Scan(r.places...)
	return r.err == nil
}

func (r *result) close() error {
	if r.rows == nil {
		return r.err
	}
	if r.err == nil {
		r.err = r.rows.Err()
	}
	_ = r.rows.Close()
	return r.err
}

// storedValues copies the cells, which the next row overwrites.
func storedValues(cells []cell) []connectors.Value {
	values := make([]connectors.Value, len(cells))
	for i := range cells {
		values[i] = cells[i].Value
	}
	return values
}

// decoder makes records of the rows of one table or query.
type decoder struct {
	names  []string
	codecs []codec
	key    []string
}

func newDecoder(table connectors.Table, zone *time.Location) *decoder {
	return &decoder{slices.Clip(connectors.ColumnNames(table.Columns)), newCodecs(table.Columns, table.Key, zone), table.Key}
}

// record reads the first cells, and ignores any more.
func (d *decoder) record(cells []cell) connectors.Record {
	values := make([]connectors.Value, len(d.codecs))
	for i := range d.codecs {
		values[i] = d.codecs[i].decode(cells[i].Value)
	}
	return connectors.Record{Names: d.names, Values: values}
}

func (d *decoder) keyCodec(part int) *codec { return &d.codecs[slices.Index(d.names, d.key[part])] }

// batch reads at most limit rows, and fewer if they are large. It is empty at the end.
func (d *decoder) batch(r *result, limit int) (batch []connectors.Record) {
	for size := 0; len(batch) < limit && size < connectors.MaxBatchBytes && r.next(); {
		batch = append(batch, d.record(r.cells))
		size += batch[len(batch)-1].Size()
	}
	return batch
}
