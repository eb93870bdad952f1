package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// sink checks, opens, clears and drops target tables.
type sink struct {
	sqltarget.Fitter
	db     *database
	leaser *leaser
	schema *targetSchema
}

// maxColumns is the most that a stock SQLite can open.
const maxColumns = 2000

func newSink(db *database, leases *leaser, schema *targetSchema) *sink {
	dst := &sink{db: db, leaser: leases, schema: schema}
	dst.Dialect = fitDialect{dst}
	return dst
}

func (dst *sink) Tabular() bool { return true }

// targetShape gives nil for a missing table, and refuses what cannot be a target.
func targetShape(ctx context.Context, tx *sql.Tx, name string) (*shape, error) {
	if isReserved(name) || name == "" || strings.Contains(name, "\x00") {
		return nil, connectors.WithRemedy(fmt.Errorf("a SQLite table cannot be named %q", name), "choose a name that starts with neither sqlite_ nor %s", hiddenPrefix)
	}
	s, err := loadShape(ctx, tx, name)
	switch {
	case errors.Is(err, connectors.ErrNoTable):
		return nil, nil
	case err != nil:
		return nil, err
	case s.Name != name:
		return nil, connectors.WithRemedy(fmt.Errorf("SQLite takes %q for the table %q", name, s.Name), "spell it that way, or choose another name")
	case s.View:
		return nil, connectors.WithRemedy(fmt.Errorf("%s is a view or a virtual table", name), "write to an ordinary table")
	default:
		return s, nil
	}
}

func (dst *sink) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	state := connectors.TableState{Empty: true}
	err := dst.db.read(ctx, func(tx *sql.Tx) error {
		s, err := targetShape(ctx, tx, table)
		state.Exists = s != nil
		if !state.Exists {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT NOT EXISTS (SELECT 1 FROM "+quote(table)+")").Scan(&state.Empty)
	})
	return state, err
}

func (dst *sink) Mark(ctx context.Context, table string) (mark string, err error) {
	err = dst.db.read(ctx, func(tx *sql.Tx) error {
		s, err := targetShape(ctx, tx, table)
		if s != nil {
			mark = sqltarget.FindMark(s.definition)
		}
		return err
	})
	return mark, err
}

func (dst *sink) Clear(ctx context.Context, table string) error {
	err := dst.empty(ctx, enforced, "DELETE FROM ", table)
	if isMalformedKeyError(err) {
		err = dst.empty(ctx, ignored, "DELETE FROM ", table)
	}
	if isReferenceError(err) {
		return sqltarget.ErrNotCleared(table, err)
	}
	return err
}

func (dst *sink) Drop(ctx context.Context, table string) error {
	return dst.empty(ctx, ignored, "DROP TABLE ", table)
}

func (dst *sink) empty(ctx context.Context, keys foreignKeys, statement, table string) error {
	return dst.leaser.writeRows(ctx, keys, func(tx *sql.Tx) error {
		if s, err := targetShape(ctx, tx, table); s == nil {
			return err
		}
		return execAll(ctx, tx, statement+quote(table))
	})
}

func (dst *sink) CheckTarget(ctx context.Context, spec connectors.TargetSpec) (findings connectors.Findings) {
	err := dst.db.read(ctx, func(tx *sql.Tx) error {
		s, err := targetShape(ctx, tx, spec.Table.Name)
		if s != nil && !spec.Recreate {
			findings = dst.schema.targetTable(s, spec).Check(spec)
		}
		return err
	})
	findings.Refuse(err)
	findings.Refuse(dst.db.checkWritable("the file is a target"))
	if err := checkNewColumns(sqltarget.NewColumns(spec)); spec.Table.Open && err != nil {
		findings.Warn("%v", err)
	} else {
		findings.Refuse(err)
	}
	return findings
}

func checkNewColumns(fields []connectors.Column) error {
	if len(fields) > maxColumns {
		return connectors.WithRemedy(fmt.Errorf("the rows have %d fields, and a SQLite table has at most %d columns", len(fields), maxColumns), "choose some with include")
	}
	if i := slices.IndexFunc(fields, func(c connectors.Column) bool { return strings.Contains(c.Name, "\x00") }); i >= 0 {
		return connectors.WithRemedy(fmt.Errorf("a SQLite column cannot be named %q", fields[i].Name), "rename the field with rename_fields")
	}
	return sqltarget.CheckNames(fields, sameName)
}

func (dst *sink) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	t := &target{db: dst.db, leaser: dst.leaser, schema: dst.schema}
	err := dst.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		s, err := targetShape(ctx, tx, spec.Table.Name)
		if err == nil && s == nil && !spec.Resume {
			err = createTable(ctx, tx, sqltarget.Distinct(spec, sameName))
		}
		if err != nil {
			return err
		}
		layout, err := dst.schema.loadLayout(ctx, tx, spec)
		if err == nil {
			t.layout.Store(layout)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// createTable lets every column but the key's be null, since a source can give
// null for a value that it cannot read.
func createTable(ctx context.Context, tx *sql.Tx, spec connectors.TargetSpec) error {
	fields := sqltarget.NewColumns(spec)
	if err := checkNewColumns(fields); err != nil {
		return err
	}
	if len(fields) == 0 {
		return connectors.WithRemedy(fmt.Errorf("table %q cannot be created, since no field is known", spec.Table.Name), "create it first, or name its key with pk=")
	}
	if err := execAll(ctx, tx, createStatement(spec)); err != nil {
		return fmt.Errorf("create table %s: %w", spec.Table.Name, err)
	}
	return nil
}

func createStatement(spec connectors.TargetSpec) string {
	definitions := sqltarget.List(sqltarget.NewColumns(spec), ",\n  ", func(field connectors.Column) string {
		if sqltarget.IsRequired(spec, field.Name) {
			return defineColumn(field, spec) + " NOT NULL"
		}
		return defineColumn(field, spec)
	})
	if key := sqltarget.KeyColumns(spec); len(key) == 1 && sqltarget.CountsByKey(spec, key[0].Name) && sameName(declareType(tailored(spec, key[0])), "INTEGER") {
		definitions += ",\n  PRIMARY KEY (" + quote(key[0].Name) + " AUTOINCREMENT)"
	} else if len(key) > 0 {
		definitions += ",\n  " + sqltarget.KeyConstraint(spec) + " (" + quoteAll(spec.Table.Key) + ")"
	}
	return fmt.Sprintf("CREATE TABLE %s /* %s */ (\n  %s\n)", quote(spec.Table.Name), sqltarget.NewMark(), definitions)
}

func defineColumn(field connectors.Column, spec connectors.TargetSpec) string {
	return strings.TrimSpace(quote(field.Name) + " " + notedType(tailored(spec, field), spec.Table.Open))
}

func (dst *sink) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	return dst.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		return execAll(ctx, tx, fmt.Sprintf("DELETE FROM %s WHERE %s < %d", quote(table), quote(field), limit))
	})
}
