package postgres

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
		'born', p.oid <> c.oid AND EXISTS (SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
			WHERE attrelid = p.oid AND own.attnum > 0 AND NOT own.attisdropped AND system.attnum = -1 AND own.xmin = system.xmin AND own.cmin = system.cmin)
	) ORDER BY p.oid <> c.oid, p.oid) FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid LIMIT 1) p)`

// lineageQuery is a subquery for the table c and the tables that it is a partition of.
const lineageQuery = `(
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
	// Born means that it has been a partition since before it had rows.
	Born bool `json:"born"`
}

// ancestor is a row of lineageQuery.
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
