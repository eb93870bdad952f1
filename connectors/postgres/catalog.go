package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

// catalog lists and describes the tables of the schema.
type catalog struct {
	db *pool
	// ownRowsOnly leaves out the rows of the tables that inherit from a table.
	ownRowsOnly bool
}

func (c *catalog) Schema() string { return c.db.schema }

// Tables leaves out what the role has no privilege on, what belongs to an
// extension, and partitions, whose rows are their parents'.
func (c *catalog) Tables(ctx context.Context) (names []string, err error) {
	err = c.db.queryRow(ctx, `SELECT array(
		SELECT c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1::text AND c.relname <> $2::text AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND has_any_column_privilege(c.oid, 'SELECT, INSERT')
			AND NOT (c.relispartition AND EXISTS (SELECT FROM pg_inherits i JOIN pg_class p ON p.oid = i.inhparent WHERE i.inhrelid = c.oid AND p.relnamespace = n.oid))
			AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')
		ORDER BY c.relname)`, []any{c.db.schema, connectors.LeaseTable}, &names)
	return slices.DeleteFunc(names, connectors.IsStandIn), err
}

func (c *catalog) Describe(ctx context.Context, table string) (connectors.Table, error) {
	found, err := c.describe(ctx, c.db.queryRow, table)
	if err == nil && !found.Readable {
		err = c.errUnreadable(table)
	}
	return found.Table, err
}

func (c *catalog) errUnreadable(table string) error {
	return connectors.WithRemedy(fmt.Errorf("%s may not read %s", c.db.username, c.db.label(table)), "run %s", c.db.grant("SELECT", c.db.qualified(table)))
}

// describe reads a table's columns and key, which takes no privilege, or wraps ErrNoTable.
func (c *catalog) describe(ctx context.Context, read rowReader, table string) (definition, error) {
	found, err := c.describeAll(ctx, read, []string{table})
	d, exists := found[table]
	if err == nil && !exists {
		err = c.db.errNoTable(table)
	}
	return d, err
}

// describeAll reads those of the tables that exist.
func (c *catalog) describeAll(ctx context.Context, read rowReader, tables []string) (map[string]definition, error) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(name string) bool { return strings.ContainsRune(name, 0) })
	var found map[string]definition
	if err := read(ctx, definitionsQuery, []any{c.db.schema, tables}, &found); err != nil {
		return nil, err
	}
	for name, d := range found {
		d.Name = name
		d.source = c.db.qualified(name)
		d.withChildren = d.Inherited && !c.ownRowsOnly
		if d.Kind == kindTable && !d.withChildren {
			d.source = "ONLY " + d.source
		}
		d.fillTable()
		found[name] = d
	}
	return found, nil
}

// describeEach describes those of the tables that exist, with their declared keys. The log reports the others as dropped.
func (c *catalog) describeEach(ctx context.Context, tables []connectors.Table) ([]definition, error) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	found, err := c.describeAll(ctx, c.db.queryRow, names)
	var all []definition
	for _, table := range tables {
		if d, exists := found[table.Name]; exists {
			d.Table = sqlsource.WithKeyOf(table, d.Table)
			all = append(all, d)
		}
	}
	return all, err
}

// resolvedType is a subquery for the type a.atttypid with the modifier a.atttypmod.
// It looks through domains, and into an array whose elements are parted by commas.
const resolvedType = `(
	WITH RECURSIVE walk (type, modifier, in_array, depth) AS (
		SELECT a.atttypid, a.atttypmod, false, 0
		UNION ALL
		SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE w.modifier END,
			w.in_array OR t.typtype <> 'd', w.depth + 1
		FROM walk w, LATERAL (SELECT * FROM pg_type WHERE oid = w.type LIMIT 1) t
		WHERE t.typtype = 'd' OR t.typinput = 'array_in'::regproc AND t.typdelim = ',' AND NOT w.in_array)
	SELECT json_build_object('array', w.in_array, 'enum', t.typtype = 'e', 'schema', t.typnamespace::regnamespace::text,
		'name', concat(CASE WHEN t.typnamespace <> 'pg_catalog'::regnamespace AND pg_type_is_visible(t.oid) THEN t.typnamespace::regnamespace::text || '.' END,
			format_type(t.oid, w.modifier)))
	FROM (SELECT * FROM walk ORDER BY depth DESC LIMIT 1) w JOIN pg_type t ON t.oid = w.type)`

// typeVersionsQuery is a subquery for [storageNote.TypeVersions] of the table c. It walks
// down every type that is not built in, which are those from the OID 16384 on,
// and notes money and its array, which are 790 and 791.
// A server before 14, which can be polled and written to, has no column for multiranges.
const typeVersionsQuery = `(
	WITH RECURSIVE used (type) AS (
		SELECT a.atttypid FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND (a.atttypid >= 16384 OR a.atttypid IN (790, 791))
		UNION
		SELECT part.type FROM used u, LATERAL (SELECT * FROM pg_type WHERE oid = u.type LIMIT 1) t, LATERAL (
			VALUES (t.typbasetype), (t.typelem)
			UNION ALL SELECT a.atttypid FROM pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0
			UNION ALL SELECT r.rngsubtype FROM pg_range r WHERE t.oid IN (r.rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)) part (type)
		WHERE part.type >= 16384 OR part.type IN (790, 791))
	SELECT json_object_agg(fact.name, fact.version) FROM used u, LATERAL (
		SELECT 'type ' || t.oid, (SELECT concat(count(*), '-', count(*) FILTER (WHERE a.attisdropped)) FROM pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0)
		FROM pg_type t WHERE t.oid = u.type AND t.typtype = 'c'
		UNION ALL SELECT 'lc_monetary', current_setting('lc_monetary') WHERE u.type = 790
		UNION ALL SELECT 'label ' || e.oid, e.xmin::text FROM pg_enum e WHERE e.enumtypid = u.type) fact (name, version))`

// indexColumns is a subquery for the key columns of the index i, in its order.
const indexColumns = `(SELECT json_agg(a.attname ORDER BY k.place) FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place)
	JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number WHERE k.place <= i.indnkeyatts)`

// definitionsQuery reads tables of the schema $1 by their names $2, in one snapshot and with no lock.
const definitionsQuery = `SELECT json_object_agg(c.relname, json_build_object('oid', c.oid::int8, 'kind', c.relkind,
	'readable', has_any_column_privilege(c.oid, 'SELECT'), 'wholly_readable', has_table_privilege(c.oid, 'SELECT'),
	'owned', pg_has_role(c.relowner, 'USAGE'), 'row_security', row_security_active(c.oid),
	'inherited', c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits i JOIN pg_class h ON h.oid = i.inhrelid WHERE i.inhparent = c.oid AND h.relpersistence <> 't'),
	'parts', ` + partsQuery + `, 'ancestors', ` + ancestorsQuery + `, 'type_versions', ` + typeVersionsQuery + `,
	'attributes', (SELECT json_agg(json_build_object('name', a.attname, 'number', a.attnum, 'not_null', a.attnotnull, 'virtual', a.attgenerated = 'v',
			'type_oid', a.atttypid::int8, 'modifier', a.atttypmod, 'collation', a.attcollation::int8, 'version', a.xmin::text,
			'expression', CASE WHEN a.attgenerated <> '' THEN (SELECT d.oid::int8 FROM pg_attrdef d WHERE d.adrelid = c.oid AND d.adnum = a.attnum) END,
			'type', ` + resolvedType + `) ORDER BY a.attnum)
		FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	'unique', (SELECT json_agg(json_build_object('columns', ` + indexColumns + `, 'deferrable', NOT i.indimmediate)
			ORDER BY i.indisprimary DESC, i.indisreplident DESC, i.indexrelid)
		FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL)))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1::name AND c.relname = ANY ($2::text[]::name[]) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')`

// The kinds of relation that hold rows of their own.
const (
	kindTable       = "r"
	kindPartitioned = "p"
)

// definition is a table as the server has it now, with the details that a
// [connectors.Table] leaves out.
type definition struct {
	connectors.Table `json:"-"`
	OID              uint32 `json:"oid"`
	Kind             string `json:"kind"`
	Readable         bool   `json:"readable"`
	WhollyReadable   bool   `json:"wholly_readable"`
	Owned            bool   `json:"owned"`
	// RowSecurity means that row-level security applies to this role.
	RowSecurity bool `json:"row_security"`
	// Inherited means that other tables, which are no partitions, inherit from this one.
	Inherited bool       `json:"inherited"`
	Parts     []part     `json:"parts"`
	Ancestors []ancestor `json:"ancestors"`
	// Attributes are in the order of Columns.
	Attributes   []attribute       `json:"attributes"`
	Unique       []uniqueIndex     `json:"unique"`
	TypeVersions map[string]string `json:"type_versions"`
	// deferrableKey means that two rows may share a key within a transaction.
	deferrableKey bool
	// withChildren means that the rows of the tables that inherit from this one are
	// read with it. No index spans them, so it then has no key.
	withChildren bool
	// source is the table in a FROM clause.
	source string
}

type attribute struct {
	storedColumn
	Name      string   `json:"name"`
	NotNull   bool     `json:"not_null"`
	Virtual   bool     `json:"virtual"`
	Collation uint32   `json:"collation"`
	Type      baseType `json:"type"`
}

// baseType is a row of resolvedType.
type baseType struct {
	column.Type
	// Schema is quoted.
	Schema string `json:"schema"`
}

type uniqueIndex struct {
	Columns    []string `json:"columns"`
	Deferrable bool     `json:"deferrable"`
}

// fillTable fills in Table.
func (d *definition) fillTable() {
	d.View = d.Kind != kindTable && d.Kind != kindPartitioned
	if !d.View {
		d.Storage = d.storageNote().encode()
	}
	for _, a := range d.Attributes {
		d.Columns = append(d.Columns, column.Describe(a.Name, a.Type.Type, !a.NotNull))
	}
	for _, index := range d.Unique {
		if !d.withChildren && !slices.ContainsFunc(index.Columns, func(name string) bool { return !d.attribute(name).NotNull }) {
			d.Key, d.deferrableKey = index.Columns, index.Deferrable
			return
		}
	}
}

// attribute is the zero attribute for a name that the table lacks.
func (d *definition) attribute(name string) attribute {
	if i := connectors.ColumnIndex(d.Columns, name); i >= 0 {
		return d.Attributes[i]
	}
	return attribute{}
}

// isIdentityIndex is the condition that the index i is the replica identity of the table p.
const isIdentityIndex = `i.indrelid = p.oid AND i.indimmediate AND i.indisvalid
	AND CASE p.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END`

// partsQuery is a subquery for the table c and, below it, all of its partitions.
// A partition that was made as one has its columns from the very command that
// gave it its system columns; attaching a table rewrites the former.
const partsQuery = `(
	WITH RECURSIVE tree (oid, link) AS (
		SELECT c.oid, ''
		UNION ALL
		SELECT i.inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid WHERE c.relkind = 'p')
	SELECT json_agg(json_build_object('oid', p.oid::int8, 'link', tree.link, 'file', p.relfilenode::int8,
		'name', format('%s.%I', p.relnamespace::regnamespace, p.relname), 'kind', p.relkind, 'logged', p.relpersistence = 'p',
		'full', p.relreplident = 'f',
		'identity', (SELECT ` + indexColumns + ` FROM pg_index i WHERE ` + isIdentityIndex + `),
		'created_as_partition', p.oid <> c.oid AND EXISTS (SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
			WHERE attrelid = p.oid AND own.attnum > 0 AND NOT own.attisdropped AND system.attnum = -1 AND own.xmin = system.xmin AND own.cmin = system.cmin)
	) ORDER BY p.oid <> c.oid, p.oid) FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid LIMIT 1) p)`

// ancestorsQuery is a subquery for the table c and the tables that it is a partition of.
const ancestorsQuery = `(
	WITH RECURSIVE line (oid, schema, is_partition, depth) AS (
		SELECT c.oid, c.relnamespace, c.relispartition, 0
		UNION ALL
		SELECT p.oid, p.relnamespace, p.relispartition, line.depth + 1
		FROM line JOIN pg_inherits i ON i.inhrelid = line.oid JOIN pg_class p ON p.oid = i.inhparent WHERE line.is_partition)
	SELECT json_agg(json_build_object('oid', oid::int8, 'schema', schema::int8) ORDER BY depth) FROM line)`

// part is a row of partsQuery.
type part struct {
	storedPart
	// Name is qualified and quoted.
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Logged bool   `json:"logged"`
	// Identity has the columns that are logged of a row that is changed or
	// deleted, unless Full says that all of them are.
	Identity []string `json:"identity"`
	Full     bool     `json:"full"`
	// CreatedAsPartition means that it has been a partition since before it had rows.
	CreatedAsPartition bool `json:"created_as_partition"`
}

// ancestor is a row of ancestorsQuery.
type ancestor struct {
	OID    uint32 `json:"oid"`
	Schema uint32 `json:"schema"`
}

func oidsOf(parts []part) []uint32 {
	oids := make([]uint32, len(parts))
	for i, p := range parts {
		oids[i] = p.OID
	}
	return oids
}
