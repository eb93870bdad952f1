package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
	"tap/connectors/postgres/internal/storage"
)

func (t *target) StoredKey(key connectors.Key) connectors.Key {
	l := t.layout.Load()
	return l.StoredKey(key, func(position int, stored connectors.Value) connectors.Value {
		return l.table.codecs[position].Held(stored)
	})
}

func (t *target) StoredRow(write connectors.Write) (connectors.Record, error) {
	l := t.layout.Load()
	return l.StoredRow(write, func(position int, stored connectors.Value) connectors.Value {
		return l.table.codecs[position].Held(stored)
	})
}

// Keys reads a snapshot, which the deletes that emit makes do not disturb.
func (t *target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	const batchKeys = 1000
	l := t.layout.Load()
	if len(l.Key) == 0 {
		return nil
	}
	where := " WHERE " + l.HasKey(l.quoted)
	return sqlsource.ReadKeysAhead(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) error {
		batches := sqlsource.Batches{Limit: batchKeys, Emit: emit}
		if err := t.read(ctx, l, l.Key, where, storage.Parameters{}, batches.Append); err != nil {
			return err
		}
		return batches.Flush()
	})
}

func (t *target) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	l := t.layout.Load()
	positions, keyNames := make([]int, len(l.Columns)), l.Names(l.Key)
	for i := range positions {
		positions[i] = i
	}
	each := func(row connectors.Record) error { return emit(row.Key(keyNames), row) }
	if keys == nil {
		return t.read(ctx, l, positions, "", storage.Parameters{}, each)
	}
	var wanted []sqltarget.Row
	for _, key := range keys {
		if stored, ok := l.StoreKey(key); ok {
			wanted = append(wanted, sqltarget.Row{Values: stored})
		}
	}
	for _, alike := range l.ByNulls(wanted) {
		if err := t.readByKey(ctx, l, positions, alike, each); err != nil {
			return err
		}
	}
	return nil
}

// readByKey narrows down to each key that its column's type cannot read, which has no row.
func (t *target) readByKey(ctx context.Context, l *targetLayout, positions []int, keys []sqltarget.Row, each func(connectors.Record) error) error {
	// Sorting the typed keys makes a bad one fail the query before its first row.
	typed := make([]string, len(l.Key))
	for i, position := range l.Key {
		typed[i] = l.typed(i, position)
	}
	where := fmt.Sprintf(" WHERE (%s) IN (SELECT %s FROM %s ORDER BY %[2]s)", sqltarget.List(l.Key, ", ", l.quoted), strings.Join(typed, ", "), incoming(len(l.Key)))
	if nulls := l.NullParts(keys); nulls != nil {
		from, _ := l.join(len(l.Key), nulls)
		where = " WHERE (tableoid, ctid) IN (SELECT found.* FROM " + from + " ORDER BY 1, 2)"
	}
	_, parameters := storage.AppendParameters(nil, l.codecsOf(l.Key), keys)
	err := t.read(ctx, l, positions, where, parameters, each)
	if !isUnreadableKey(err) {
		return err
	}
	if len(keys) == 1 {
		return nil
	}
	if err := t.readByKey(ctx, l, positions, keys[:len(keys)/2], each); err != nil {
		return err
	}
	return t.readByKey(ctx, l, positions, keys[len(keys)/2:], each)
}

// read streams some columns as they are held, and returns an error from each as it is.
func (t *target) read(ctx context.Context, l *targetLayout, positions []int, where string, parameters storage.Parameters, each func(connectors.Record) error) error {
	columns, codecs := make([]connectors.Column, len(positions)), l.codecsOf(positions)
	for i, position := range positions {
		columns[i] = l.table.definition.Columns[position]
	}
	decoder := column.NewDecoder(columns, t.schema.zone)
	query := fmt.Sprintf("SELECT %s FROM %s%s", sqltarget.List(positions, ", ", l.quoted), l.qualified, where)
	var eachErr error
	err := t.db.readTransaction(ctx, func(s *pgx.Conn) error {
		if len(parameters.Arrays) > 0 {
			if err := execute(ctx, s, byIndex); err != nil {
				return err
			}
		}
		return streamResult(ctx, s, execBinary(ctx, s, query, parameters), func(cells [][]byte) error {
			row, err := decoder.Row(cells)
			if err != nil {
				return err
			}
			for i, codec := range codecs {
				row.Values[i] = codec.Held(row.Values[i])
			}
			eachErr = each(row)
			return eachErr
		})
	})
	if eachErr != nil {
		return eachErr
	}
	return t.db.explainRead(l.Name, err)
}
