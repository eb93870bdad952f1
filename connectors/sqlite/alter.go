package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Alter makes all the changes or none.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	return t.reshape(ctx, func(tx *sql.Tx, l *layout) (connectors.TargetSpec, error) {
		spec := l.Spec
		for _, change := range changes {
			if err := t.conn.alterColumn(ctx, tx, spec, change); err != nil {
				return spec, fmt.Errorf("alter table %s: %w", l.Name, err)
			}
			spec = sqltarget.Altered(spec, change)
		}
		return spec, nil
	})
}

// reshape runs DDL in one transaction, which gives the spec as it is afterwards.
func (t *target) reshape(ctx context.Context, change func(*sql.Tx, *layout) (connectors.TargetSpec, error)) error {
	var altered *layout
	err := t.conn.writeTarget(ctx, func(tx *sql.Tx) error {
		l, err := t.current(ctx, tx)
		if err != nil {
			return err
		}
		spec, err := change(tx, l)
		if err == nil {
			altered, err = t.conn.loadLayout(ctx, tx, spec)
		}
		return err
	})
	if err == nil {
		t.layout.Store(altered)
	}
	return err
}

func (c *conn) alterColumn(ctx context.Context, tx *sql.Tx, spec connectors.TargetSpec, change connectors.ColumnChange) error {
	s, err := loadShape(ctx, tx, spec.Table.Name)
	if err != nil {
		return err
	}
	if err := checkNewColumns([]connectors.Column{change.To}); err != nil {
		return err
	}
	table := c.targetTable(s, spec)
	step, position, err := table.Step(change)
	alter := "ALTER TABLE " + quote(s.Name)
	switch step {
	case sqltarget.StepAdd:
		return execAll(ctx, tx, alter+" ADD COLUMN "+defineColumn(change.To, spec))
	case sqltarget.StepDrop:
		return execAll(ctx, tx, alter+" DROP COLUMN "+quote(change.From))
	case sqltarget.StepChange:
		old := &table.Columns[position]
		if !sameName(old.Native, declareType(change.To)) && !old.FollowsValues(spec) {
			err = c.retype(ctx, tx, s, position, change.To, old.Origin, spec.Table.Key)
		}
		if err == nil && old.Name != change.To.Name {
			err = execAll(ctx, tx, alter+" RENAME COLUMN "+quote(old.Name)+" TO "+quote(change.To.Name))
		}
	case sqltarget.StepNone:
	}
	return err
}

// retype builds the table again, since SQLite cannot change a column's type. It
// keeps the rest of the definition, the indexes, and all triggers but those of
// capture, whose absence makes a flow that reads this table load it again.
func (c *conn) retype(ctx context.Context, tx *sql.Tx, s *shape, position int, field connectors.Column, origin sqltarget.Origin, key []string) error {
	const aside = hiddenPrefix + "retyped"
	attached, err := queryTexts(ctx, tx, `SELECT sql FROM sqlite_schema
		WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL AND instr(name, ?) <> 1`, s.Name, hiddenPrefix)
	if err != nil {
		return err
	}
	// The legacy rename leaves views and foreign keys pointing at the name.
	err = execAll(ctx, tx, "PRAGMA legacy_alter_table = ON", "ALTER TABLE "+quote(s.Name)+" RENAME TO "+aside)
	if _, reset := tx.ExecContext(ctx, "PRAGMA legacy_alter_table = OFF"); err != nil || reset != nil {
		return cmp.Or(err, reset)
	}
	if err := execAll(ctx, tx, withType(s.definition, position, notedType(field, origin.IsOwn()))); err != nil {
		return err
	}
	old := s.Columns[position]
	codecs := newCodecs([]connectors.Column{old, describeColumn(old.Name, declareType(field))}, key, c.zone)
	if err := copyRows(ctx, tx, s, aside, origin, &codecs[0], &codecs[1]); err != nil {
		return err
	}
	return execAll(ctx, tx, append([]string{"DROP TABLE " + aside}, attached...)...)
}

// withType replaces the type of one column in a CREATE TABLE.
func withType(definition string, position int, declared string) string {
	columns, _ := splitList(tokenize(definition))
	column := columns[position]
	if end := findConstraint(column[1:]); end >= 0 {
		column = column[:1+end]
	}
	return definition[:column[0].end] + " " + declared + definition[column[len(column)-1].end:]
}

// copyRows fills the table from its old self, and converts one column. A value
// that the new type cannot hold is kept as it was.
func copyRows(ctx context.Context, tx *sql.Tx, s *shape, source string, origin sqltarget.Origin, from, to *codec) error {
	var names []string
	for _, detail := range s.details {
		if !detail.generated {
			names = append(names, detail.name)
		}
	}
	insert, err := tx.PrepareContext(ctx, fmt.Sprintf("INSERT OR ABORT INTO %s (%s) VALUES (%s)", quote(s.Name), quoteAll(names), placeholders(len(names))))
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	converted := slices.Index(names, from.Name)
	rows := runQuery(ctx, tx, fmt.Sprintf("SELECT %s FROM %s t", selectList(names), source))
	for rows.next() {
		values := storedValues(rows.cells)
		if converted >= 0 && !values[converted].IsNull() {
			if stored, err := to.encode(asWritten(from.decode(values[converted]), origin, to)); err == nil {
				values[converted] = stored
			}
		}
		_, rows.err = insert.ExecContext(ctx, arguments(values)...)
	}
	return rows.close()
}
