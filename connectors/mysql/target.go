package mysql

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/storage"
)

// target is one table that a flow writes.
type target struct {
	conn   *conn
	layout atomic.Pointer[targetLayout]
}

var _ interface {
	connectors.TabularTarget
	connectors.ReferringTarget
	connectors.KeyLister
	connectors.Memoizer
} = (*target)(nil)

func (t *target) RefersToItself() bool { return t.layout.Load().table.refersToItself }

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
		sqltarget.List(l.Key, ", ", func(i int) string { return l.table.codecs[i].SelectKey(l.quoted(i)) }), quoteName(l.Name),
		sqltarget.List(l.Key, " AND ", func(i int) string { return l.quoted(i) + " IS NOT NULL" }))
	names, batches := l.Names(l.Key), sqlsource.Batches{Limit: 1000, Emit: emit}
	err := t.conn.with(ctx, func(s *session) error {
		return s.stream(query, func(cells []wire.FieldValue) error {
			key := make(connectors.Key, len(cells))
			for i, position := range l.Key {
				codec := l.table.codecs[position]
				key[i] = codec.Key(codec.ParseKey(cellText(&cells[i])))
			}
			return batches.Append(connectors.Record{Names: names, Values: key})
		})
	})
	if err != nil {
		return t.conn.explainRead(l.Name, err)
	}
	return batches.Flush()
}

func (l *targetLayout) quoted(position int) string { return quoteName(l.Columns[position].Name) }

// Alter looks at the table before each change, because DDL cannot be rolled back.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	spec := t.layout.Load().Spec
	for _, change := range changes {
		table, err := t.conn.describeTarget(ctx, spec.Table.Name)
		if err != nil {
			return t.conn.explainKilled(ctx, err)
		}
		spec = sqltarget.Altered(spec, change)
		if err := t.conn.alterTarget(ctx, table, spec, change); err != nil {
			return fmt.Errorf("alter table %s: %w", table.Name, err)
		}
	}
	return t.reload(ctx, spec)
}

// reload describes the table again.
func (t *target) reload(ctx context.Context, spec connectors.TargetSpec) error {
	layout, err := t.conn.loadTargetLayout(ctx, spec)
	if err == nil {
		t.layout.Store(layout)
	}
	return err
}

// alterTarget is given the spec as it is after the change.
func (c *conn) alterTarget(ctx context.Context, table *targetTable, spec connectors.TargetSpec, change connectors.ColumnChange) error {
	step, position, err := table.Step(change)
	alter, name := "ALTER TABLE "+quoteName(table.Name), change.To.Name
	if step == sqltarget.StepNone {
		return err
	}
	if step == sqltarget.StepDrop {
		return c.changeTable(ctx, table.Name, "ALTER", alter+" DROP COLUMN "+quoteName(change.From))
	}
	if err := checkTargetName("column", name); err != nil {
		return err
	}
	declare := func(rowLimit int64) storage.Declaration {
		declared := c.declare(spec, change.To, rowLimit)
		if step == sqltarget.StepChange && !table.Columns[position].Origin.IsOwn() {
			declared.Note = ""
		}
		return declared
	}
	if step == sqltarget.StepAdd {
		return c.fitRow(ctx, table.Name, "ALTER", func(rowLimit int64) string {
			return fmt.Sprintf("%s ADD COLUMN %s %s NULL", alter, quoteName(name), declare(rowLimit))
		})
	}
	old, nullable := table.Columns[position], "NULL"
	if wanted := declare(storage.RowLimits[0]); wanted.Native == old.Native && (wanted.Charset == old.Charset || old.Charset == "") || old.FollowsValues(spec) {
		if old.Name == name {
			return nil
		}
		return c.changeTable(ctx, table.Name, "ALTER", fmt.Sprintf("%s RENAME COLUMN %s TO %s", alter, quoteName(old.Name), quoteName(name)))
	}
	if !old.Nullable && (!change.To.Nullable || slices.Contains(spec.Table.Key, name)) {
		nullable = "NOT NULL"
	}
	err = c.fitRow(ctx, table.Name, "ALTER", func(rowLimit int64) string {
		return fmt.Sprintf("%s CHANGE COLUMN %s %s %s %s", alter, quoteName(old.Name), quoteName(name), declare(rowLimit), nullable)
	})
	if isRowError(err) {
		return connectors.WithRemedy(err, "mend the rows that the new type cannot hold, or reset the flow with clean_table()")
	}
	return err
}
