package sqlite

import (
	"context"
	"database/sql"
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
	for at := (place{pastNulls: true}); len(l.Key) > 0; {
		var keys []connectors.Key
		err := t.db.read(ctx, func(tx *sql.Tx) error {
			rows := runQuery(ctx, tx, l.byKey.pageQuery(nil, at), arguments(at.after)...)
			for len(keys) < defaultBatchRows && rows.next() {
				at.after = storedValues(rows.cells)
				keys = append(keys, l.decodeKey(at.after))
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
	return nil
}
