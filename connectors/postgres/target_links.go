package postgres

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// columnNames is a subquery for the names of a table's columns, given an array of their numbers.
func columnNames(table, numbers string) string {
	return "array(SELECT a.attname FROM unnest(" + numbers + ") WITH ORDINALITY AS u (number, place) JOIN pg_attribute a ON (a.attrelid, a.attnum) = (" + table + ", u.number) ORDER BY u.place)"
}

// linkedNameOf is a subquery for the [linkedName] of a table.
func linkedNameOf(table string) string {
	return `(SELECT json_build_object('oid', r.oid::int8, 'schema', n.nspname, 'name', r.relname, 'partitioned', r.relkind = 'p',
		'readable', has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(r.oid, 'SELECT') AND NOT row_security_active(r.oid))
		FROM pg_class r JOIN pg_namespace n ON n.oid = r.relnamespace WHERE r.oid = ` + table + ")"
}

// plainType is a subquery for the type of the column a, with no domain and no size.
const plainType = `(WITH RECURSIVE base (type) AS (
		SELECT a.atttypid UNION ALL SELECT t.typbasetype FROM base JOIN pg_type t ON t.oid = base.type WHERE t.typtype = 'd')
	SELECT format_type(t.oid, -1) FROM base JOIN pg_type t ON t.oid = base.type WHERE t.typtype <> 'd')`

// linkedTableQuery reads the [linkedTable] $1. A foreign key that refers to one of its partitions counts as referring
// to it. Of the copies that a partitioned table has of a key, it takes the one that is nearest to the table.
var linkedTableQuery = `WITH tree AS (SELECT $1::oid AS oid UNION SELECT relid FROM pg_partition_tree($1::oid::regclass))
SELECT json_build_object('table', ` + linkedNameOf("$1::oid") + `,
	'triggers', EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal AND tgenabled IN ('O', 'A')),
	'own_indexes', EXISTS (SELECT FROM pg_index i JOIN pg_class r ON r.oid = i.indexrelid
		WHERE i.indrelid IN (TABLE tree) AND i.indrelid <> $1::oid AND (i.indisunique OR i.indisexclusion) AND NOT r.relispartition),
	'columns', (SELECT json_agg(json_build_object('name', a.attname, 'cast', ` + plainType + `, 'generated', a.attgenerated <> '',
			'expression', coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (a.attrelid, a.attnum)), 'NULL')) ORDER BY a.attnum)
		FROM pg_attribute a WHERE a.attrelid = $1::oid AND a.attnum > 0 AND NOT a.attisdropped),
	'keys', (SELECT json_agg(json_build_object('name', k.conname, 'child', ` + linkedNameOf("k.conrelid") + `,
			'parent', ` + linkedNameOf("CASE WHEN k.confrelid IN (TABLE tree) THEN $1::oid ELSE k.confrelid END") + `,
			'columns', ` + columnNames("k.conrelid", "k.conkey") + `, 'parent_columns', ` + columnNames("k.confrelid", "k.confkey") + `,
			'cleared', ` + columnNames("k.conrelid", "translate(to_jsonb(k) ->> 'confdelsetcols', '[]', '{}')::int2[]") + `,
			'on_delete', k.confdeltype, 'on_update', k.confupdtype) ORDER BY k.oid)
		FROM pg_constraint k LEFT JOIN pg_constraint above ON above.oid = k.conparentid
		WHERE k.contype = 'f' AND (k.conrelid = $1::oid AND above.conrelid IS DISTINCT FROM $1::oid
			OR k.confrelid IN (TABLE tree) AND (above.oid IS NULL OR above.confrelid NOT IN (TABLE tree)))),
	'indexes', (SELECT json_agg(json_build_object('name', r.relname, 'unique', i.indisunique AND NOT i.indisexclusion, 'primary', i.indisprimary, 'deferrable', NOT i.indimmediate,
			'nulls_equal', to_jsonb(i) -> 'indnullsnotdistinct', 'condition', coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'),
			'parts', array(SELECT concat('(', pg_get_indexdef(i.indexrelid, n, false), ')', ' COLLATE ' || nullif(i.indcollation[n - 1], 0)::regcollation)
				FROM generate_series(1, i.indnkeyatts) n ORDER BY n),
			'columns', array(SELECT a.attname FROM pg_attribute a WHERE a.attrelid = i.indrelid AND a.attnum > 0 AND (a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
				OR (i.indexprs IS NOT NULL OR i.indpred IS NOT NULL) AND a.attnum IN (SELECT refobjsubid FROM pg_depend
					WHERE (classid, objid, refobjid) = ('pg_class'::regclass, i.indexrelid, i.indrelid))) ORDER BY a.attnum)) ORDER BY r.oid)
		FROM pg_index i JOIN pg_class r ON r.oid = i.indexrelid WHERE i.indrelid = $1::oid AND (i.indisunique OR i.indisexclusion)))`

// linkedTable is a table of any schema, with what ties its rows to others.
type linkedTable struct {
	Table    linkedName `json:"table"`
	Triggers bool       `json:"triggers"`
	// OwnIndexes means that a partition has a unique index which the table lacks.
	OwnIndexes bool           `json:"own_indexes"`
	Columns    []linkedColumn `json:"columns"`
	// Keys are the foreign keys that it is at either end of.
	Keys    []foreignKey     `json:"keys"`
	Indexes []exclusiveIndex `json:"indexes"`
}

type linkedName struct {
	OID         uint32 `json:"oid"`
	Schema      string `json:"schema"`
	Name        string `json:"name"`
	Partitioned bool   `json:"partitioned"`
	Readable    bool   `json:"readable"`
}

type linkedColumn struct {
	Name      string `json:"name"`
	Cast      string `json:"cast"`
	Generated bool   `json:"generated"`
	// Expression generates the column, or is its default.
	Expression string `json:"expression"`
}

type foreignKey struct {
	Name          string     `json:"name"`
	Child         linkedName `json:"child"`
	Parent        linkedName `json:"parent"`
	Columns       []string   `json:"columns"`
	ParentColumns []string   `json:"parent_columns"`
	// Cleared, unless empty, are the only columns that ON DELETE sets.
	Cleared  []string `json:"cleared"`
	OnDelete string   `json:"on_delete"`
	OnUpdate string   `json:"on_update"`
}

// noAction is the one rule that accepts another row in the place of a parent.
const noAction = "a"

var actions = map[string]connectors.ReferentialAction{"c": connectors.Cascade, "n": connectors.SetNull, "d": sqltarget.SetDefault}

// exclusiveIndex is a unique index, or that of an exclusion constraint.
type exclusiveIndex struct {
	Name       string `json:"name"`
	Unique     bool   `json:"unique"`
	Primary    bool   `json:"primary"`
	Deferrable bool   `json:"deferrable"`
	NullsEqual bool   `json:"nulls_equal"`
	// Parts and Condition are SQL, which depends on Columns.
	Parts     []string `json:"parts"`
	Condition string   `json:"condition"`
	Columns   []string `json:"columns"`
}

func readLinkedTable(ctx context.Context, read rowReader, oid uint32) (r linkedTable, err error) {
	err = read(ctx, linkedTableQuery, []any{oid}, &r)
	return r, err
}

func (n linkedName) qualified() string { return quoteName(n.Schema) + "." + quoteName(n.Name) }

// source leaves out the tables that inherit from this one, as its constraints do.
func (n linkedName) source() string {
	if n.Partitioned {
		return n.qualified()
	}
	return "ONLY " + n.qualified()
}

// shared describes a key for a data source with the given schema.
func (k foreignKey) shared(schema string) sqltarget.ForeignKey {
	name := func(n linkedName) sqltarget.TableName {
		if n.Schema != schema {
			return sqltarget.TableName{Name: n.Schema + "." + n.Name, SQL: n.source(), Elsewhere: true}
		}
		return sqltarget.TableName{Name: n.Name, SQL: n.source()}
	}
	return sqltarget.ForeignKey{
		Name: k.Name, Child: name(k.Child), Parent: name(k.Parent), Columns: k.Columns, ParentColumns: k.ParentColumns,
		OnDelete: actions[k.OnDelete], OnUpdate: actions[k.OnUpdate],
	}
}

// indexOn finds the oldest index on just these columns that is not among those taken.
func (r linkedTable) indexOn(columns, taken []string) exclusiveIndex {
	for _, index := range r.Indexes {
		if sqltarget.SameSet(index.Columns, columns) && !slices.Contains(taken, index.Name) {
			return index
		}
	}
	return exclusiveIndex{}
}

// links calls every table serial behind a pooler, which may have no second connection to give.
func (r linkedTable) links(db *pool) sqltarget.Links {
	links := sqltarget.Links{SQL: r.Table.source(), Serial: r.Triggers || r.OwnIndexes || !db.direct}
	for _, key := range r.Keys {
		links.Add(key.shared(db.schema))
	}
	for _, index := range r.Indexes {
		links.Exclusive = append(links.Exclusive, index.Columns)
	}
	return links
}
