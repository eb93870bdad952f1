package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

// target is one table that a flow writes.
type target struct {
	conn   *conn
	layout atomic.Pointer[targetLayout]
	// wary counts down the writes that do without COPY, after it has failed.
	wary atomic.Int64
}

var (
	_ connectors.TabularTarget   = (*target)(nil)
	_ connectors.ReferringTarget = (*target)(nil)
	_ connectors.KeyLister       = (*target)(nil)
	_ connectors.Memoizer        = (*target)(nil)
)

func newTarget(c *conn, layout *targetLayout) *target {
	t := &target{conn: c}
	t.layout.Store(layout)
	return t
}

func (t *target) HasColumn(name string) bool { return t.layout.Load().Find(name) >= 0 }

func (t *target) RefersToItself() bool { return t.layout.Load().table.facts.RefersToItself }

func (t *target) Memo() []byte { return t.layout.Load().Memo() }

// Alter makes each change in a transaction of its own.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	spec := t.layout.Load().Spec
	for _, change := range changes {
		spec = sqltarget.Altered(spec, change)
		table, err := t.conn.describeTarget(ctx, spec)
		if err != nil {
			return err
		}
		if err := t.conn.alterTarget(ctx, table, spec, change); err != nil {
			return fmt.Errorf("alter %s: %w", t.conn.label(table.Name), t.conn.explainDDL(table.Name, err))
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
	alter, name := "ALTER TABLE "+c.qualified(table.Name), quoteName(change.To.Name)
	if step == sqltarget.StepNone {
		return err
	}
	if step == sqltarget.StepDrop {
		return c.changeTable(ctx, alter+" DROP COLUMN "+quoteName(change.From))
	}
	if err := checkColumnName(change.To.Name); err != nil {
		return err
	}
	declared, err := c.declare(ctx, []connectors.Column{change.To}, spec)
	if err != nil {
		return err
	}
	if step == sqltarget.StepAdd {
		add := []string{fmt.Sprintf("%s ADD COLUMN %s %s", alter, name, declared[0])}
		return c.changeTable(ctx, append(add, comment(c.qualified(table.Name), change.To.Name, declared[0])...)...)
	}
	old := &table.Columns[position]
	if !old.Origin.IsOwn() && !declared[0].MixedKey {
		declared[0].Comment = ""
	}
	var statements []string
	if old.Name != change.To.Name {
		statements = append(statements, fmt.Sprintf("%s RENAME COLUMN %s TO %s", alter, quoteName(old.Name), name))
	}
	if !old.Nullable && change.To.Nullable && !slices.Contains(spec.Table.Key, change.To.Name) {
		statements = append(statements, fmt.Sprintf("%s ALTER COLUMN %s DROP NOT NULL", alter, name))
	}
	if declared[0].Native == old.Native || old.FollowsValues(spec) {
		return c.changeTable(ctx, statements...)
	}
	return c.retype(ctx, statements, table.Name, change.To.Name, old.Column, declared[0])
}

// retype runs statements, and converts a column in the same transaction: as an
// assignment would, or else through the values' text.
func (c *conn) retype(ctx context.Context, statements []string, table, name string, old connectors.Column, declared storage.Declaration) error {
	column := quoteName(name)
	statements = append(statements, comment(c.qualified(table), name, declared)...)
	alter := fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT, ALTER COLUMN %[2]s TYPE %s", c.qualified(table), column, declared)
	err := c.changeTable(ctx, append(statements, alter)...)
	if errorCode(err) == codeNoCast {
		using := column + "::text::" + declared.Native
		if declared.Native == "jsonb" && old.Kind != connectors.KindText {
			using = "to_jsonb(" + column + ")"
		}
		err = c.changeTable(ctx, append(statements, alter+" USING "+using)...)
	}
	if isRowError(err) {
		return connectors.WithRemedy(err, "mend the rows that the new type cannot hold, or reset the flow with clean_table()")
	}
	return err
}
