package postgres

import (
	"context"
	"fmt"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

var _ interface {
	connectors.MarkingSink
	connectors.DropChecker
} = (*conn)(nil)

func (c *conn) Mark(ctx context.Context, table string) (string, error) {
	var comment string
	err := c.queryRow(ctx, "SELECT coalesce(obj_description(to_regclass($1::text), 'pg_class'), '')", []any{c.qualified(table)}, &comment)
	return sqltarget.FindMark(comment), err
}

// dependentsQuery describes what needs the table $1 or its row type, and would not be dropped with it.
const dependentsQuery = `SELECT pg_has_role(t.relowner, 'USAGE') OR pg_has_role(n.nspowner, 'USAGE'), array(
	SELECT DISTINCT regexp_replace(pg_describe_object(d.classid, d.objid, 0), '^rule _RETURN on ', '') FROM pg_depend d
	WHERE d.deptype = 'n' AND (d.refclassid, d.refobjid) IN (('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype))
		AND NOT (d.classid = 'pg_class'::regclass AND d.objid = t.oid)
		AND NOT EXISTS (SELECT FROM pg_depend part WHERE (part.classid, part.objid) = (d.classid, d.objid)
			AND part.refclassid = 'pg_class'::regclass AND part.refobjid = t.oid AND part.deptype IN ('a', 'i')))
FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace WHERE t.oid = to_regclass($1::text)`

func (c *conn) CheckDrop(ctx context.Context, table string) error {
	if found, err := c.Inspect(ctx, table); !found.Exists || err != nil {
		return err
	}
	var mayDrop bool
	var dependents []string
	if err := c.queryRow(ctx, dependentsQuery, []any{c.qualified(table)}, &mayDrop, &dependents); err != nil {
		return err
	}
	if !mayDrop {
		return connectors.WithRemedy(fmt.Errorf("clean_table() cannot drop %s, which %s does not own", c.label(table), c.username),
			"use clean_data(), or run ALTER TABLE %s OWNER TO %s", c.qualified(table), quoteName(c.username))
	}
	return sqltarget.ErrDependents(c.label(table), dependents)
}
