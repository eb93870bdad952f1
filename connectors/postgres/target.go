package postgres

import (
	"context"
	"fmt"
	"sync/atomic"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

// target is one table that a flow writes.
type target struct {
	db     *pool
	schema *targetSchema
	layout atomic.Pointer[targetLayout]
}

var (
	_ connectors.TabularTarget     = (*target)(nil)
	_ connectors.KeyLister         = (*target)(nil)
	_ connectors.ConstrainedTarget = (*target)(nil)
	_ connectors.Memoizer          = (*target)(nil)
	_ connectors.WideningTarget    = (*target)(nil)
)

func newTarget(db *pool, schema *targetSchema, layout *targetLayout) *target {
	t := &target{db: db, schema: schema}
	t.layout.Store(layout)
	return t
}

func (t *target) HasColumn(name string) bool { return t.layout.Load().Find(name) >= 0 }

func (t *target) Constraints() connectors.Constraints { return t.layout.Load().Constraints() }

func (t *target) Memo() []byte { return t.layout.Load().Memo() }

// Alter makes each change in a transaction of its own.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	spec := t.layout.Load().Spec
	for _, change := range changes {
		spec = sqltarget.Altered(spec, change)
		table, err := t.schema.describeTarget(ctx, spec)
		if err != nil {
			return err
		}
		if err := t.schema.alterTarget(ctx, table, spec, change); err != nil {
			return fmt.Errorf("alter %s: %w", t.db.label(table.Name), t.db.explainDDL(table.Name, err))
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

func (t *target) Widenings(ctx context.Context, writes []connectors.Write) ([]connectors.Column, error) {
	if !t.layout.Load().IsOutgrown(writes) {
		return nil, nil
	}
	if err := t.reload(ctx, t.layout.Load().Spec); err != nil {
		return nil, err
	}
	l := t.layout.Load()
	return l.Widenings(writes, quoteName, func(condition string) (found bool, err error) {
		err = t.db.queryRow(ctx, "SELECT EXISTS (SELECT FROM "+l.qualified+" WHERE "+condition+")", nil, &found)
		return found, t.db.explainRead(l.Name, err)
	})
}

// Widen changes the type and the comment in one transaction.
func (t *target) Widen(ctx context.Context, wider connectors.Column) error {
	l := t.layout.Load()
	position, err := l.Own(wider.Name)
	if err != nil {
		return err
	}
	declared, err := t.schema.declare(ctx, []connectors.Column{wider}, l.Spec)
	if err != nil {
		return err
	}
	old, to, quoted := &l.Columns[position], declared[0], l.quoted(position)
	statements := comment(l.qualified, old.Name, to)
	if to.Native != old.Native || to.MixedKey {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s TYPE %s USING %s", l.qualified, quoted, to, storage.Convert(quoted, old.Origin.Kind, to)))
	}
	if err := t.db.changeTable(ctx, statements...); err != nil {
		return sqltarget.ErrNotWidened(old, to.Native, t.db.explainDDL(l.Name, err))
	}
	return t.reload(ctx, l.Spec)
}
