package valkey

import (
	"context"
	"slices"

	client "github.com/valkey-io/valkey-go"

	"tap/connectors"
)

var _ connectors.PeekOnly = (*conn)(nil)

func (*conn) PeekOnly() {}

// Describe takes the key from the marker, and the other columns from a few rows.
func (c *conn) Describe(ctx context.Context, name string) (connectors.Table, error) {
	const sampledRows = 100
	described := connectors.Table{Name: name, Open: true}
	if err := c.needTable(ctx, name); err != nil {
		return described, err
	}
	marked, err := c.client.Do(ctx, c.client.B().Hget().Key(markerOf(name)).Field(spellingField).Build()).AsBytes()
	if err != nil && !client.IsValkeyNil(err) {
		return described, c.explain(err)
	}
	t := &table{conn: c, name: name, spelling: readSpelling(marked)}
	for _, field := range t.spelling.Fields {
		described.Key = append(described.Key, field.Name)
		described.Columns = append(described.Columns, connectors.Column{Name: field.Name, Kind: field.Kind})
	}
	var names []string
	seen, rows := map[string]*connectors.Inference{}, 0
	err = t.Rows(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		for i, name := range row.Names {
			if seen[name] == nil {
				seen[name], names = new(connectors.Inference), append(names, name)
			}
			seen[name].Add(row.Values[i])
		}
		rows++
		if rows == sampledRows {
			return errEnough
		}
		return nil
	})
	for _, name := range names {
		if !slices.Contains(described.Key, name) {
			described.Columns = append(described.Columns, seen[name].Column(name))
		}
	}
	return described, unlessEnough(err)
}

func (c *conn) Count(ctx context.Context, table string, _ bool) (count int64, err error) {
	err = c.scanRows(ctx, table, func(keys []string) error {
		count += int64(len(keys))
		return nil
	})
	return count, err
}

func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	var batch []connectors.Record
	size := 0
	err := newTable(c, connectors.TargetSpec{Table: request.Table}).Rows(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		batch, size = append(batch, row), size+row.Size()
		if len(batch) < request.BatchRows && size < connectors.MaxBatchBytes {
			return nil
		}
		full := batch
		batch, size = nil, 0
		return emit(full)
	})
	if err != nil || batch == nil {
		return nil, err
	}
	return nil, emit(batch)
}

func (c *conn) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) (rows []connectors.Record, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	err = newTable(c, connectors.TargetSpec{Table: table}).Rows(ctx, keys, func(_ connectors.Key, row connectors.Record) error {
		rows = append(rows, row)
		return nil
	})
	return rows, err
}
