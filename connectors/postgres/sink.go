package postgres

import (
	"context"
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
	db     *pool
	schema *targetSchema
}

func newSink(db *pool, schema *targetSchema) *sink {
	dst := &sink{db: db, schema: schema}
	dst.Dialect = fitDialect{dst.schema}
	return dst
}

func (dst *sink) Tabular() bool { return true }

func (dst *sink) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	layout, err := dst.schema.loadTargetLayout(ctx, spec)
	if errors.Is(err, connectors.ErrNoTable) && !spec.Resume {
		layout, err = dst.schema.createTarget(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	return newTarget(dst.db, dst.schema, layout), nil
}

func (dst *sink) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	spec.Resume = false
	layout, err := dst.schema.loadTargetLayout(ctx, spec)
	if err != nil {
		return nil, err
	}
	return newTarget(dst.db, dst.schema, layout), nil
}

func (dst *sink) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	var state connectors.TableState
	if err := checkTargetName("table", table); err != nil {
		return state, err
	}
	err := dst.db.explainRead(table, dst.db.queryRow(ctx, "SELECT true, NOT EXISTS (SELECT FROM "+dst.db.qualified(table)+")", nil, &state.Exists, &state.Empty))
	if errors.Is(err, connectors.ErrNoTable) {
		return connectors.TableState{Empty: true}, nil
	}
	return state, err
}

// Clear deletes row by row where the role may not truncate, or a foreign key forbids it.
func (dst *sink) Clear(ctx context.Context, table string) error {
	if err := checkTargetName("table", table); err != nil {
		return err
	}
	err := dst.db.changeTable(ctx, "TRUNCATE "+dst.db.qualified(table))
	if code := errorCode(err); code == codeNoPrivilege || code == codeUnsupported {
		err = dst.db.changeTable(ctx, "DELETE FROM "+dst.db.qualified(table))
	}
	if code := errorCode(err); code == codeForeignKey || code == codeRestricted {
		return sqltarget.ErrNotCleared(dst.db.label(table), err)
	}
	if err = dst.db.explainWrite(table, err); errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	return err
}

func (dst *sink) Drop(ctx context.Context, table string) error {
	if err := checkTargetName("table", table); err != nil {
		return err
	}
	return dst.db.explainDDL(table, dst.db.changeTable(ctx, "DROP TABLE IF EXISTS "+dst.db.qualified(table)))
}

func (dst *sink) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	return dst.db.explainWrite(table, dst.db.changeTable(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s < %d", dst.db.qualified(table), quoteName(field), limit)))
}

func (dst *sink) Mark(ctx context.Context, table string) (string, error) {
	var comment string
	err := dst.db.queryRow(ctx, "SELECT coalesce(obj_description(to_regclass($1::text), 'pg_class'), '')", []any{dst.db.qualified(table)}, &comment)
	return sqltarget.FindMark(comment), err
}

// dependentsQuery describes what needs the table $1 or its row type, and would not be dropped with it.
// It leaves out the foreign keys of the tables $2.
const dependentsQuery = `SELECT pg_has_role(t.relowner, 'USAGE') OR pg_has_role(n.nspowner, 'USAGE'), array(
	SELECT DISTINCT regexp_replace(pg_describe_object(d.classid, d.objid, 0), '^rule _RETURN on ', '') FROM pg_depend d
	WHERE d.deptype = 'n' AND (d.refclassid, d.refobjid) IN (('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype))
		AND NOT (d.classid = 'pg_class'::regclass AND d.objid = t.oid)
		AND NOT EXISTS (SELECT FROM pg_constraint k JOIN pg_class child ON child.oid = k.conrelid WHERE d.classid = 'pg_constraint'::regclass
			AND k.oid = d.objid AND k.contype = 'f' AND child.relnamespace = n.oid AND child.relname::text = ANY ($2::text[]))
		AND NOT EXISTS (SELECT FROM pg_depend part WHERE (part.classid, part.objid) = (d.classid, d.objid)
			AND part.refclassid = 'pg_class'::regclass AND part.refobjid = t.oid AND part.deptype IN ('a', 'i')))
FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace WHERE t.oid = to_regclass($1::text)`

func (dst *sink) CheckDrop(ctx context.Context, table string, unlinked []string) error {
	if found, err := dst.Inspect(ctx, table); !found.Exists || err != nil {
		return err
	}
	var mayDrop bool
	var dependents []string
	if err := dst.db.queryRow(ctx, dependentsQuery, []any{dst.db.qualified(table), unlinked}, &mayDrop, &dependents); err != nil {
		return err
	}
	if !mayDrop {
		return connectors.WithRemedy(fmt.Errorf("clean_table() cannot drop %s, which %s does not own", dst.db.label(table), dst.db.username),
			"use clean_data(), or run ALTER TABLE %s OWNER TO %s", dst.db.qualified(table), quoteName(dst.db.username))
	}
	return sqltarget.ErrDependents(dst.db.label(table), dependents)
}

// PostgreSQL's limits.
const (
	maxTargetColumns  = 1600
	maxTargetKeyParts = 32
	maxTargetName     = 63
)

func (dst *sink) CheckTarget(ctx context.Context, spec connectors.TargetSpec) (findings connectors.Findings) {
	table, err := dst.schema.describeTarget(ctx, spec)
	isNew := errors.Is(err, connectors.ErrNoTable) || err == nil && spec.Recreate
	switch {
	case isNew:
		findings.RefuseIfCertain(!spec.Table.Open, checkNewTable(spec))
		if err == nil && !table.facts.Owned {
			findings.Refuse(dst.db.withOwnerRemedy(fmt.Errorf("%s may not drop %s", dst.db.username, dst.db.label(table.Name)), table.Name))
		}
	case err != nil:
		return connectors.Problem(err)
	default:
		findings = dst.checkExistingTarget(table, spec)
	}
	findings.Refuse(dst.checkWritable(ctx, isNew))
	return findings
}

func (dst *sink) checkExistingTarget(table *targetTable, spec connectors.TargetSpec) connectors.Findings {
	if err := dst.schema.checkTargetTable(table, spec); err != nil {
		return connectors.Problem(err)
	}
	findings := table.Check(spec)
	findings.Refuse(dst.checkTargetPrivileges(table, spec))
	for _, field := range sqltarget.NewColumns(spec) {
		if table.facts.Columns[field.Name].Identity != "" && spec.Schema == nil {
			findings.Warn("column %q is an identity, and the flow's values do not advance its sequence", field.Name)
		}
	}
	return findings
}

func (dst *sink) checkTargetPrivileges(table *targetTable, spec connectors.TargetSpec) error {
	missing := []string{"SELECT", "INSERT"}
	if len(spec.Table.Key) > 0 {
		missing = append(missing, "UPDATE")
	}
	if len(spec.Table.Key) > 0 && !spec.MarkDeleted || spec.Clear {
		missing = append(missing, "DELETE")
	}
	missing = slices.DeleteFunc(missing, func(p string) bool { return slices.Contains(table.facts.Privileges, p) })
	if len(missing) == 0 {
		return nil
	}
	privileges := strings.Join(missing, ", ")
	return connectors.WithRemedy(fmt.Errorf("%s lacks %s on %s", dst.db.username, privileges, dst.db.label(table.Name)), "run %s", dst.db.grant(privileges, dst.db.qualified(table.Name)))
}

func (dst *sink) checkWritable(ctx context.Context, mustCreate bool) error {
	var readOnly, mayCreate bool
	err := dst.db.queryRow(ctx, "SELECT current_setting('transaction_read_only')::bool, has_schema_privilege($1::text, 'CREATE')", []any{dst.db.schema}, &readOnly, &mayCreate)
	switch {
	case err != nil:
		return err
	case readOnly:
		return withPrimaryRemedy(errors.New("the server is read-only"))
	case mustCreate && !mayCreate:
		return dst.db.withCreateRemedy(fmt.Errorf("%s may not create a table in the schema %q", dst.db.username, dst.db.schema))
	default:
		return nil
	}
}

func checkNewTable(spec connectors.TargetSpec) error {
	if err := sqltarget.CheckWidth(spec, "PostgreSQL", maxTargetColumns, maxTargetKeyParts); err != nil {
		return err
	}
	fields := sqltarget.NewColumns(spec)
	var problems []error
	for _, field := range fields {
		problems = append(problems, checkColumnName(field.Name))
	}
	return errors.Join(problems...)
}

// checkTargetName refuses a name that the server would cut short, perhaps to another's.
func checkTargetName(what, name string) error {
	if name == "" || len(name) > maxTargetName || strings.ContainsRune(name, 0) {
		return connectors.WithRemedy(fmt.Errorf("a PostgreSQL %s cannot be named %q", what, name), "rename it: a name has 1 to %d bytes, none of them NUL", maxTargetName)
	}
	return nil
}

func checkColumnName(name string) error {
	if slices.Contains([]string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}, name) {
		return connectors.WithRemedy(fmt.Errorf("%q is a system column of every PostgreSQL table", name), "rename the field with rename_fields")
	}
	return checkTargetName("column", name)
}
