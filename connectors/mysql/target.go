package mysql

import (
	"context"
	"fmt"
	"sync/atomic"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/sqltarget"
)

// target is one table that a flow writes.
type target struct {
	db     *pool
	leaser *leaser
	schema *targetSchema
	layout atomic.Pointer[targetLayout]
}

var _ interface {
	connectors.TabularTarget
	connectors.KeyLister
	connectors.Memoizer
	connectors.ConstrainedTarget
	connectors.WideningTarget
} = (*target)(nil)

func newTarget(schema *targetSchema, layout *targetLayout) *target {
	t := &target{db: schema.db, leaser: schema.leaser, schema: schema}
	t.layout.Store(layout)
	return t
}

func (t *target) Constraints() connectors.Constraints { return t.layout.Load().Constraints() }

func (t *target) HasColumn(name string) bool { return t.layout.Load().Find(name) >= 0 }

func (t *target) Memo() []byte { return t.layout.Load().Memo() }

func (t *target) StoredKey(key connectors.Key) connectors.Key {
	l := t.layout.Load()
	return l.StoredKey(key, func(position int, stored connectors.Value) connectors.Value {
		return l.table.codecs[position].Key(stored)
	})
}

// Keys reads a snapshot, which the deletes that emit makes do not disturb. It
// reads ahead, or DDL would wait for it, and those deletes for the DDL.
func (t *target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	l := t.layout.Load()
	if len(l.Key) == 0 {
		return nil
	}
	return sqlsource.ReadKeysAhead(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) error {
		return t.readKeys(ctx, l, emit)
	})
}

func (t *target) readKeys(ctx context.Context, l *targetLayout, emit sqlsource.Emit) error {
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s",
		sqltarget.List(l.Key, ", ", func(i int) string { return l.table.codecs[i].SelectKey(l.quoted(i)) }), quoteName(l.Name), l.HasKey(l.quoted))
	names, batches := l.Names(l.Key), sqlsource.Batches{Limit: 1000, Emit: emit}
	err := t.db.withSession(ctx, func(s *session) error {
		return s.stream(query, func(cells []wire.FieldValue) error {
			key := make(connectors.Key, len(cells))
			for i, position := range l.Key {
				if codec := l.table.codecs[position]; cells[i].Type != wire.FieldValueTypeNull {
					key[i] = codec.Key(codec.ParseKey(cellText(&cells[i])))
				}
			}
			return batches.Append(connectors.Record{Names: names, Values: key})
		})
	})
	if err != nil {
		return t.db.explainRead(l.Name, err)
	}
	return batches.Flush()
}

func (l *targetLayout) quoted(position int) string { return quoteName(l.Columns[position].Name) }

// Alter looks at the table before each change, because DDL cannot be rolled back.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	spec := t.layout.Load().Spec
	for _, change := range changes {
		table, err := t.schema.describeTarget(ctx, spec.Table.Name)
		if err != nil {
			return t.leaser.explainKilled(ctx, err)
		}
		spec = sqltarget.Altered(spec, change)
		if err := t.schema.alterTarget(ctx, table, spec, change); err != nil {
			return fmt.Errorf("alter table %s: %w", table.Name, err)
		}
	}
	return t.reload(ctx, spec)
}

// reload describes the table again.
func (t *target) reload(ctx context.Context, spec connectors.TargetSpec) error {
	layout, err := t.schema.loadTargetLayout(ctx, spec)
	if err == nil {
		t.layout.Store(layout)
	}
	return err
}
