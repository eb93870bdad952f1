package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// sink checks, opens, clears and drops target tables.
type sink struct {
	sqltarget.Fitter
	db     *pool
	schema *targetSchema
}

func newSink(db *pool, schema *targetSchema) *sink {
	dst := &sink{db: db, schema: schema}
	dst.Dialect = fitDialect{dst.schema, dst}
	return dst
}

func (dst *sink) Tabular() bool { return true }

func (dst *sink) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	layout, err := dst.schema.loadTargetLayout(ctx, spec)
	if errors.Is(err, connectors.ErrNoTable) && !spec.Resume {
		if err = dst.schema.createTarget(ctx, sqltarget.Distinct(spec, sameColumnName)); err == nil {
			layout, err = dst.schema.loadTargetLayout(ctx, spec)
		}
	} else if err == nil && slices.ContainsFunc(layout.Columns, isWidened) {
		if err = dst.schema.dropWidened(ctx, layout.Name); err == nil {
			layout, err = dst.schema.loadTargetLayout(ctx, spec)
		}
	}
	if err != nil {
		return nil, err
	}
	return newTarget(dst.schema, layout), nil
}

func (dst *sink) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	rows, err := dst.db.rows(ctx, "SELECT 1 FROM "+quoteName(table)+" LIMIT 1")
	if err = dst.db.explainRead(table, err); errors.Is(err, connectors.ErrNoTable) {
		return connectors.TableState{Empty: true}, nil
	}
	return connectors.TableState{Exists: err == nil, Empty: len(rows) == 0}, err
}

// Clear deletes row by row where the account may not truncate, or a foreign key forbids it.
func (dst *sink) Clear(ctx context.Context, table string) error {
	err := dst.schema.changeTable(ctx, table, "DROP", "TRUNCATE TABLE "+quoteName(table))
	if code := errorCode(err); code == wire.ER_TABLEACCESS_DENIED_ERROR || code == wire.ER_TRUNCATE_ILLEGAL_FK {
		err = dst.schema.changeTable(ctx, table, "DELETE", "DELETE FROM "+quoteName(table))
	}
	if code := errorCode(err); code == wire.ER_ROW_IS_REFERENCED || code == wire.ER_ROW_IS_REFERENCED_2 {
		return sqltarget.ErrNotCleared(table, err)
	}
	if errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	return err
}

func (dst *sink) Drop(ctx context.Context, table string) error {
	return dst.schema.changeTable(ctx, table, "DROP", "DROP TABLE IF EXISTS "+quoteName(table))
}

func (dst *sink) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	return dst.schema.changeTable(ctx, table, "SELECT, DELETE", fmt.Sprintf("DELETE FROM %s WHERE %s < %d", quoteName(table), quoteName(field), limit))
}

func (dst *sink) Mark(ctx context.Context, table string) (mark string, err error) {
	err = dst.db.withSession(ctx, func(s *session) error {
		rows, err := s.tableFacts(table, "TABLE_COMMENT")
		if len(rows) > 0 {
			mark = sqltarget.FindMark(rows[0][0])
		}
		return err
	})
	return mark, err
}

// CheckDrop passes over views, which do not keep a table from being dropped, and work again once it is back.
func (dst *sink) CheckDrop(ctx context.Context, table string, unlinked []string) error {
	rows, err := dst.db.rows(ctx, `SELECT CONCAT('the foreign key ', CONSTRAINT_NAME, ' of ', TABLE_NAME) FROM information_schema.REFERENTIAL_CONSTRAINTS
		WHERE UNIQUE_CONSTRAINT_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME = `+quoteText(table)+`
			AND (CONSTRAINT_SCHEMA <> DATABASE() OR TABLE_NAME NOT IN (`+sqltarget.List(append(slices.Clip(unlinked), table), ", ", quoteText)+"))")
	if err != nil {
		return err
	}
	return errors.Join(sqltarget.ErrDependents(table, slices.Concat(rows...)), dst.checkPrivileges(ctx, table, [2]string{"DROP", "DROP TABLE %s"}))
}

// InnoDB's limits.
const (
	maxTargetColumns  = 1017
	maxTargetKeyParts = 16
	maxNameLength     = 64
)

func (dst *sink) CheckTarget(ctx context.Context, spec connectors.TargetSpec) (findings connectors.Findings) {
	name := spec.Table.Name
	findings.Refuse(checkTargetName("table", name))
	if findings.Problems != nil {
		return findings
	}
	table, err := dst.schema.describeTarget(ctx, name)
	isNew := errors.Is(err, connectors.ErrNoTable) || err == nil && spec.Recreate
	switch {
	case isNew:
		findings = dst.checkNewTarget(spec)
		findings.Refuse(dst.checkKeyless(ctx, spec))
	case err != nil:
		findings.Refuse(err)
	default:
		findings = table.Check(spec)
		findings.Refuse(table.checkEngine())
	}
	findings.Refuse(dst.checkTargetPrivileges(ctx, spec, isNew))
	findings.Refuse(dst.checkWritable(ctx, &findings))
	return findings
}

func (dst *sink) checkNewTarget(spec connectors.TargetSpec) (findings connectors.Findings) {
	if err := checkNewTable(spec); err != nil && spec.Table.Open {
		findings.Warn("%v", err)
	} else {
		findings.Refuse(err)
	}
	key := sqltarget.KeyColumns(spec)
	for i, declared := range dst.db.storage().DeclareKey(key) {
		// Text of no stated size is rarely a long key, and is not worth a warning.
		if declared.Bounded > 0 && key[i].Length > 0 {
			findings.Warn("key column %q will be %s, the most that its index holds, so a longer key will be an error", key[i].Name, declared.Native)
		}
	}
	return findings
}

// checkKeyless refuses a new table with no primary key, if the server would and makes none itself.
func (dst *sink) checkKeyless(ctx context.Context, spec connectors.TargetSpec) error {
	const generates = "sql_generate_invisible_primary_key"
	if len(spec.Table.Key) > 0 && !spec.HasNullableKey() {
		return nil
	}
	settings, err := dst.db.variables(ctx, dst.db.keyRequirement(), generates)
	if settings[dst.db.keyRequirement()] == "ON" && settings[generates] != "ON" {
		return dst.db.errKeyRequired(spec.Table.Name)
	}
	return err
}

func checkNewTable(spec connectors.TargetSpec) error {
	if err := sqltarget.CheckWidth(spec, "MySQL", maxTargetColumns, maxTargetKeyParts); err != nil {
		return err
	}
	fields := sqltarget.NewColumns(spec)
	problems := []error{checkTargetName("table", spec.Table.Name), sqltarget.CheckNames(fields, sameColumnName)}
	for _, field := range fields {
		problems = append(problems, checkTargetName("column", field.Name))
	}
	return errors.Join(problems...)
}

func checkTargetName(what, name string) error {
	forbidden := func(r rune) bool { return r == 0 || r > 0xFFFF }
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || strings.TrimRight(name, " \t\r\n") != name || strings.ContainsFunc(name, forbidden) {
		return connectors.WithRemedy(fmt.Errorf("a MySQL %s cannot be named %q", what, name),
			"rename it: a name has 1 to %d characters, none of them NUL or past U+FFFF, and no space at its end", maxNameLength)
	}
	return nil
}

func (dst *sink) checkTargetPrivileges(ctx context.Context, spec connectors.TargetSpec, isNew bool) error {
	probes := [][2]string{{"SELECT", "SELECT 1 FROM %s"}, {"INSERT", "INSERT INTO %s () VALUES ()"}}
	if len(spec.Table.Key) > 0 {
		probes = append(probes, [2]string{"UPDATE", "UPDATE %s SET tap_probe = 1"})
	}
	if len(spec.Table.Key) > 0 && !spec.MarkDeleted {
		probes = append(probes, [2]string{"DELETE", "DELETE FROM %s"})
	}
	if isNew {
		probes = append(probes, [2]string{"CREATE", "CREATE TABLE %s (tap_probe INT PRIMARY KEY)"})
	}
	return dst.checkPrivileges(ctx, spec.Table.Name, probes...)
}

// checkPrivileges prepares each privilege's statement without running it. The
// server checks privileges first, roles included, even for a table that is missing.
func (dst *sink) checkPrivileges(ctx context.Context, name string, probes ...[2]string) error {
	table := quoteName(name)
	var missing []string
	err := dst.db.withSession(ctx, func(s *session) error {
		for _, probe := range probes {
			prepared, err := s.client.Prepare(fmt.Sprintf(probe[1], table))
			if err == nil {
				err = prepared.Close()
			}
			if err = s.check(err); connectors.IsTransient(err) {
				return err
			}
			if errorCode(err) == wire.ER_TABLEACCESS_DENIED_ERROR {
				missing = append(missing, probe[0])
			}
		}
		return nil
	})
	if err != nil || missing == nil {
		return err
	}
	privileges := strings.Join(missing, ", ")
	return connectors.WithRemedy(fmt.Errorf("the account %s lacks %s on table %q", dst.db.username, privileges, name),
		"run %s", dst.db.grant(privileges, quoteName(dst.db.database)+"."+table))
}

func (dst *sink) checkWritable(ctx context.Context, findings *connectors.Findings) error {
	settings, err := dst.db.variables(ctx, "read_only", "super_read_only")
	if settings["super_read_only"] == "ON" {
		return connectors.WithRemedy(errors.New("the server is read-only: super_read_only is ON"), "point the data source at the primary server")
	}
	if settings["read_only"] == "ON" {
		findings.Warn("read_only is ON, so the server takes writes only from an account with %s", dst.db.either("CONNECTION_ADMIN", "READ_ONLY ADMIN"))
	}
	return err
}
