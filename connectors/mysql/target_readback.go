package mysql

import (
	"context"
	"fmt"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// readBack is a target whose columns give values as they are held, and not as they are sent.
type readBack struct{ *target }

func (dst *sink) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	spec.Resume = false
	l, err := dst.schema.loadTargetLayout(ctx, spec)
	if err != nil {
		return nil, err
	}
	for i, codec := range l.table.codecs {
		l.Columns[i].Store = codec.Hold
	}
	return readBack{newTarget(dst.schema, l)}, nil
}

func (r readBack) StoredRow(write connectors.Write) (connectors.Record, error) {
	l := r.layout.Load()
	return l.StoredRow(write, func(position int, held connectors.Value) connectors.Value { return l.table.codecs[position].Key(held) })
}

func (r readBack) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	l := r.layout.Load()
	positions := make([]int, len(l.Columns))
	for i := range positions {
		positions[i] = i
	}
	names, keyNames := l.Names(positions), l.Names(l.Key)
	var emitErr error
	read := func(query string) error {
		return r.db.withSession(ctx, func(s *session) error {
			return s.stream(query, func(cells []wire.FieldValue) error {
				values, err := l.parseHeld(cells)
				if err != nil {
					return err
				}
				row := connectors.Record{Names: names, Values: values}
				emitErr = emit(row.Key(keyNames), row)
				return emitErr
			})
		})
	}
	selection := sqltarget.List(positions, ", ", func(i int) string { return l.table.codecs[i].SelectKey(l.quoted(i)) })
	for _, query := range l.queriesFor("SELECT "+selection+" FROM "+quoteName(l.Name), keys) {
		err := read(query)
		if emitErr != nil {
			return emitErr
		}
		if err != nil {
			return r.db.explainRead(l.Name, err)
		}
	}
	return nil
}

// queriesFor limits a query to keys, unless that is nil.
func (l *targetLayout) queriesFor(query string, keys []connectors.Key) (queries []string) {
	if keys == nil {
		return []string{query}
	}
	wanted := make([]sqltarget.Row, len(keys))
	for i, key := range keys {
		if stored, ok := l.StoreKey(key); ok {
			key = stored
		}
		wanted[i].Values = key
	}
	for _, alike := range l.ByNulls(wanted) {
		for some := range slices.Chunk(alike, keysPerFetch) {
			queries = append(queries, l.withKeys(query+" WHERE", some, ""))
		}
	}
	return queries
}

func (l *targetLayout) parseHeld(cells []wire.FieldValue) ([]connectors.Value, error) {
	values := make([]connectors.Value, len(cells))
	for i, codec := range l.table.codecs {
		if cells[i].Type == wire.FieldValueTypeNull {
			continue
		}
		held, err := codec.ParseHeld(cellText(&cells[i]))
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", codec.Name, err)
		}
		values[i] = codec.Key(held)
	}
	return values, nil
}
