package postgres

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

// targetFactsQuery reads what writing needs of the table $1, beyond its definition.
const targetFactsQuery = `SELECT json_build_object('comment', obj_description(c.oid, 'pg_class'), 'unlogged', c.relpersistence <> 'p',
	'inherited', c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
	'rules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('O', 'A')),
	'foreign_keys', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'),
	'refers_to_itself', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
	'row_security', row_security_active(c.oid), 'owned', pg_has_role(c.relowner, 'USAGE'),
	'privileges', array(SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p WHERE has_table_privilege(c.oid, p)),
	'columns', (SELECT json_object_agg(a.attname, json_build_object('comment', col_description(c.oid, a.attnum), 'identity', a.attidentity,
			'default', a.atthasdef OR (SELECT typdefault IS NOT NULL FROM pg_type WHERE oid = a.atttypid),
			'loose_collation', (SELECT collname FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
			'cast', (WITH RECURSIVE base (type) AS (
					SELECT a.atttypid UNION ALL SELECT t.typbasetype FROM base JOIN pg_type t ON t.oid = base.type WHERE t.typtype = 'd')
				SELECT format_type(t.oid, -1) FROM base JOIN pg_type t ON t.oid = base.type WHERE t.typtype <> 'd')))
		FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped))
FROM pg_class c WHERE c.oid = $1::oid`

// targetTable is what writing needs to know of a table.
type targetTable struct {
	sqltarget.Table
	definition definition
	facts      targetFacts
	// codecs are in the order of Columns.
	codecs []*storage.Codec
}

type targetFacts struct {
	Comment        string                       `json:"comment"`
	Unlogged       bool                         `json:"unlogged"`
	Inherited      bool                         `json:"inherited"`
	Rules          bool                         `json:"rules"`
	ForeignKeys    bool                         `json:"foreign_keys"`
	RefersToItself bool                         `json:"refers_to_itself"`
	RowSecurity    bool                         `json:"row_security"`
	Owned          bool                         `json:"owned"`
	Privileges     []string                     `json:"privileges"`
	Columns        map[string]targetColumnFacts `json:"columns"`
}

type targetColumnFacts struct {
	Comment string `json:"comment"`
	// Identity is identityAlways, "d" for one by default, or empty.
	Identity       string `json:"identity"`
	Default        bool   `json:"default"`
	LooseCollation string `json:"loose_collation"`
	// Cast is the type with no domain and no size. A cast to a size would cut a
	// value short, where an assignment refuses it.
	Cast string `json:"cast"`
}

const identityAlways = "a"

// targetLayout is how a flow's writes land in a table.
type targetLayout struct {
	*sqltarget.Layout
	table *targetTable
	// qualified is the table's name in SQL.
	qualified string
}

func (c *conn) loadTargetLayout(ctx context.Context, spec connectors.TargetSpec) (*targetLayout, error) {
	table, err := c.describeTarget(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := c.checkTargetTable(table, spec); err != nil {
		return nil, err
	}
	layout, err := sqltarget.NewLayout(table.Table, spec)
	return &targetLayout{layout, table, c.qualified(table.Name)}, err
}

func (c *conn) describeTarget(ctx context.Context, spec connectors.TargetSpec) (*targetTable, error) {
	name := spec.Table.Name
	if err := checkTargetName("table", name); err != nil {
		return nil, err
	}
	t := &targetTable{Table: sqltarget.Table{Name: name, SameName: func(a, b string) bool { return a == b }}}
	var err error
	if t.definition, err = c.define(ctx, c.queryRow, name); err != nil {
		return nil, err
	}
	if err := c.queryRow(ctx, targetFactsQuery, []any{t.definition.OID}, &t.facts); err != nil {
		return nil, err
	}
	t.Mark = sqltarget.FindMark(t.facts.Comment)
	for i, described := range t.definition.Columns {
		facts, found := t.facts.Columns[described.Name]
		if !found {
			return nil, connectors.Transient(fmt.Errorf("%s: %w", name, connectors.ErrSchemaChanged))
		}
		use := storage.Use{Key: slices.Contains(spec.Table.Key, described.Name), Zone: c.zone}
		if field := connectors.ColumnIndex(spec.Table.Columns, described.Name); field >= 0 {
			use.Field = spec.Table.Columns[field]
		}
		attribute := t.definition.Attributes[i]
		codec := storage.NewCodec(described, attribute.Type.Enum, facts.Comment, use)
		t.codecs = append(t.codecs, codec)
		var origin sqltarget.Origin
		if codec.Converts() && !facts.Default {
			origin = sqltarget.ReadNote(facts.Comment, described.Native)
		}
		t.Columns = append(t.Columns, sqltarget.Column{
			Column: codec.Column, JSON: codec.IsJSON(), MixedKey: codec.IsMixedKey(), Element: codec.ElementKind(), Origin: origin,
			Store: codec.Store, Keeps: codec.Keeps,
			Automatic: facts.Default || facts.Identity != "", Generated: attribute.Expression != 0,
		})
	}
	t.listUnique()
	return t, nil
}

func (t *targetTable) listUnique() {
	for _, unique := range t.definition.Unique {
		index := sqltarget.Index{Columns: unique.Columns, Loose: map[string]string{}}
		for _, name := range unique.Columns {
			if t.codecs[t.Find(name)].IsCaseless() {
				index.Loose[name] = "of citext"
			} else if collation := t.facts.Columns[name].LooseCollation; collation != "" {
				index.Loose[name] = collation
			}
		}
		t.Unique = append(t.Unique, index)
	}
}

func (l *targetLayout) quoted(position int) string { return quoteName(l.Columns[position].Name) }

func (l *targetLayout) codecsOf(positions []int) []*storage.Codec {
	codecs := make([]*storage.Codec, len(positions))
	for i, position := range positions {
		codecs[i] = l.table.codecs[position]
	}
	return codecs
}
