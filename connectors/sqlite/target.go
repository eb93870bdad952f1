package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync/atomic"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

type target struct {
	db     *database
	leaser *leaser
	schema *targetSchema
	layout atomic.Pointer[layout]
}

var _ interface {
	connectors.TabularTarget
	connectors.KeyLister
	connectors.Memoizer
	connectors.ConstrainedTarget
} = (*target)(nil)

// layout is how writes land in the table as of one schema version.
type layout struct {
	*sqltarget.Layout
	shape *shape
	// byKey is the table seen through the index on the flow's key.
	byKey *shape
	keys  []codec
	// hasConflictClause means that a constraint may replace or skip rows unless it is overruled.
	hasConflictClause bool
	// fileKeys are the foreign keys of all tables.
	fileKeys []sqltarget.ForeignKey
}

// current follows DDL by others, such as a second flow that adds a column.
func (t *target) current(ctx context.Context, tx *sql.Tx) (*layout, error) {
	l := t.layout.Load()
	if version, err := schemaVersion(ctx, tx); err != nil || version == l.shape.version {
		return l, err
	}
	l, err := t.schema.loadLayout(ctx, tx, l.Spec)
	if err == nil {
		t.layout.Store(l)
	}
	return l, err
}

func (t *target) HasColumn(name string) bool { return t.layout.Load().Find(name) >= 0 }

func (t *target) Constraints() connectors.Constraints { return t.layout.Load().Constraints() }

func (t *target) Memo() []byte { return t.layout.Load().Memo() }

func (t *target) StoredKey(key connectors.Key) connectors.Key {
	l := t.layout.Load()
	stored, ok := l.StoreKey(key)
	if !ok {
		return key
	}
	return l.decodeKey(stored)
}

func (l *layout) decodeKey(stored []connectors.Value) connectors.Key {
	key := make(connectors.Key, len(stored))
	for i, v := range stored {
		key[i] = l.keys[i].decode(v)
	}
	return key
}

// Keys pages through the key's index, so no read is open while emit writes.
func (t *target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	l := t.layout.Load()
	if len(l.Key) == 0 {
		return nil
	}
	if l.Spec.HasNullableKey() {
		return t.pageKeys(ctx, l, l.nullableKeysQuery, len(l.Key), emit)
	}
	query := func(after []connectors.Value) string {
		return l.byKey.pageQuery(nil, place{pastNulls: true, after: after})
	}
	return t.pageKeys(ctx, l, query, 0, emit)
}

// pageKeys runs a query whose rows start with a key. Their columns from orderedFrom on say where the next page starts.
func (t *target) pageKeys(ctx context.Context, l *layout, query func(after []connectors.Value) string, orderedFrom int, emit func([]connectors.Key) error) error {
	var after []connectors.Value
	for {
		var keys []connectors.Key
		err := t.db.read(ctx, func(tx *sql.Tx) error {
			rows := runQuery(ctx, tx, query(after), arguments(after)...)
			for len(keys) < defaultBatchRows && rows.next() {
				values := storedValues(rows.cells)
				after = values[orderedFrom:]
				keys = append(keys, l.decodeKey(values[:len(l.Key)]))
			}
			return rows.close()
		})
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := emit(slices.Clip(keys)); err != nil {
			return err
		}
	}
}

// nullableKeysQuery goes in the table's own order, since no key compares as greater than one with a null.
func (l *layout) nullableKeysQuery(after []connectors.Value) string {
	order := l.shape.Key
	if l.shape.hasRowid {
		order = []string{l.shape.rowid()}
	}
	ordered := eachPart(order, ", ", func(i int, column string) string { return "t." + column + l.shape.collate(order, i) })
	where := l.HasKey(func(position int) string { return "+t." + quote(l.Columns[position].Name) })
	if after != nil {
		where += fmt.Sprintf(" AND (%s) > (%s)", ordered, placeholders(len(order)))
	}
	return fmt.Sprintf("SELECT %s FROM %s t WHERE %s ORDER BY %s", selectList(slices.Concat(l.byKey.Key, order)), l.SQL, where, ordered)
}
