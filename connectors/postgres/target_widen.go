package postgres

import (
	"context"
	"fmt"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

var _ connectors.WideningTarget = (*target)(nil)

func (t *target) Widenings(ctx context.Context, writes []connectors.Write) ([]connectors.Column, error) {
	if !t.layout.Load().IsOutgrown(writes) {
		return nil, nil
	}
	if err := t.reload(ctx, t.layout.Load().Spec); err != nil {
		return nil, err
	}
	l := t.layout.Load()
	return l.Widenings(writes, quoteName, func(condition string) (found bool, err error) {
		err = t.conn.queryRow(ctx, "SELECT EXISTS (SELECT FROM "+l.qualified+" WHERE "+condition+")", nil, &found)
		return found, t.conn.explainRead(l.Name, err)
	})
}

// Widen changes the type and the comment in one transaction.
func (t *target) Widen(ctx context.Context, wider connectors.Column) error {
	l := t.layout.Load()
	position, err := l.Own(wider.Name)
	if err != nil {
		return err
	}
	declared, err := t.conn.declare(ctx, []connectors.Column{wider}, l.Spec)
	if err != nil {
		return err
	}
	old, to, quoted := &l.Columns[position], declared[0], l.quoted(position)
	statements := comment(l.qualified, old.Name, to)
	if to.Native != old.Native || to.MixedKey {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s TYPE %s USING %s", l.qualified, quoted, to, storage.Convert(quoted, old.Origin.Kind, to)))
	}
	if err := t.conn.changeTable(ctx, statements...); err != nil {
		return sqltarget.ErrNotWidened(old, to.Native, t.conn.explainDDL(l.Name, err))
	}
	return t.reload(ctx, l.Spec)
}
