package rest

import (
	"context"
	"slices"

	"tap/connectors"
)

// Bounds on the records sampled, and on the fields listed for one object.
const (
	sampleRows      = 1000
	maxSampleFields = 1000
)

// Describe samples the first page. The columns always include the key and the
// replication key, so that a stream with no records yet can be used.
func (c *conn) Describe(ctx context.Context, name string) (connectors.Table, error) {
	if table, known := c.described.Load(name); known {
		return table.(connectors.Table), nil
	}
	s, err := c.stream(name)
	if err != nil {
		return connectors.Table{}, err
	}
	w, table := c.startWalk(s, nil, briefWait), s.table
	if table.Columns, err = w.sample(ctx); err != nil {
		return connectors.Table{}, w.explain(err)
	}
	for _, field := range slices.Concat(table.Key, []string{table.ReplicationKey}) {
		if field != "" && connectors.ColumnIndex(table.Columns, field) < 0 {
			table.Columns = append(table.Columns, sampledColumn(field, connectors.KindAny))
		}
	}
	c.described.Store(name, table)
	return table, nil
}

func (w *walk) sample(ctx context.Context) ([]connectors.Column, error) {
	first, err := w.read(ctx)
	if err != nil {
		return nil, err
	}
	var columns []connectors.Column
	sampled := 0
	for row, err := range first.rows() {
		if err != nil {
			return nil, err
		}
		columns = widen(columns, row)
		sampled++
		if sampled == sampleRows {
			break
		}
	}
	return settle(columns), nil
}

func sampledColumn(name string, kind connectors.Kind) connectors.Column {
	open := kind == connectors.KindObject || kind == connectors.KindArray || kind == connectors.KindAny
	return connectors.Column{Name: name, Kind: kind, Nullable: true, Open: open}
}

// widen makes columns hold row too. A column of nulls alone is KindNull.
func widen(columns []connectors.Column, row connectors.Record) []connectors.Column {
	for i, name := range row.Names[:min(len(row.Names), maxSampleFields)] {
		place := connectors.ColumnIndex(columns, name)
		if place < 0 {
			place = len(columns)
			if place == maxSampleFields {
				continue
			}
			columns = append(columns, connectors.Column{Name: name})
		}
		column := &columns[place]
		column.Kind = commonKind(column.Kind, row.Values[i].Kind())
		for _, element := range listOf(row.Values[i]) {
			if element.Kind() == connectors.KindObject {
				column.Fields = widen(column.Fields, element.Object())
			}
		}
	}
	return columns
}

func commonKind(seen, next connectors.Kind) connectors.Kind {
	if next == connectors.KindUint {
		next = connectors.KindDecimal
	}
	switch {
	case seen == connectors.KindNull, next == connectors.KindNull, seen == next, seen.IsNumber() && next.IsNumber():
		return max(seen, next)
	default:
		return connectors.KindAny
	}
}

func settle(columns []connectors.Column) []connectors.Column {
	for i, column := range columns {
		if column.Kind == connectors.KindNull {
			column.Kind = connectors.KindAny
		}
		columns[i] = sampledColumn(column.Name, column.Kind)
		columns[i].Fields = settle(column.Fields)
	}
	return columns
}
