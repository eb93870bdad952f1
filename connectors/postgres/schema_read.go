package postgres

import (
	"context"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqlschema"
)

// schemaReader reads what tables declare.
type schemaReader struct {
	db      *pool
	catalog *catalog
	zone    *time.Location
}

// needsObjects is the condition that an object depends on one that is not built in, other than the table c.
func needsObjects(catalog, oid string) string {
	return `EXISTS (SELECT FROM pg_depend d WHERE d.classid = '` + catalog + `'::regclass AND d.objid = ` + oid + ` AND d.deptype = 'n'
		AND d.refobjid >= 16384 AND (d.refclassid, d.refobjid) <> ('pg_class'::regclass, c.oid))`
}

// declaredQuery reads what the table $1 declares. A foreign key to a partitioned table has a row for each partition too.
var declaredQuery = `SELECT json_build_object('Comment', obj_description(c.oid, 'pg_class'),
	'Columns', (SELECT json_object_agg(a.attname, json_build_object('Comment', col_description(c.oid, a.attnum),
			'Default', CASE WHEN a.attgenerated = '' THEN coalesce(pg_get_expr(f.adbin, f.adrelid), pg_get_expr(t.typdefaultbin, 0)) END,
			'Expression', CASE WHEN a.attgenerated <> '' THEN pg_get_expr(f.adbin, f.adrelid) END,
			'NeedsObjects', ` + needsObjects("pg_attrdef", "f.oid") + `, 'Identity', a.attidentity <> '', 'NotNull', t.typnotnull,
			'Collation', CASE WHEN a.attcollation NOT IN (0, 100) THEN o.collnamespace::regnamespace || '.' || quote_ident(o.collname) END,
			'Loose', NOT o.collisdeterministic, 'Enum', e.typname,
			'Labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = e.oid)))
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_collation o ON o.oid = a.attcollation
		LEFT JOIN pg_type e ON e.typtype = 'e' AND e.oid IN (t.oid, t.typelem, t.typbasetype)
		LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (c.oid, a.attnum) WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	'Constraints', (SELECT json_agg(json_build_object('Name', k.conname, 'SQL', pg_get_constraintdef(k.oid),
			'NeedsObjects', ` + needsObjects("pg_constraint", "k.oid") + `,
			'ParentSchema', (SELECT nspname FROM pg_class p JOIN pg_namespace n ON n.oid = p.relnamespace WHERE p.oid = k.confrelid)) ORDER BY k.conname)
		FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype IN ('p', 'u', 'c', 'f', 'x')
			AND NOT EXISTS (SELECT FROM pg_constraint whole WHERE whole.oid = k.conparentid AND whole.conrelid = c.oid)),
	'Indexes', (SELECT json_agg(json_build_object('Name', x.relname, 'SQL', pg_get_indexdef(x.oid), 'NeedsObjects', ` + needsObjects("pg_class", "x.oid") + `) ORDER BY x.relname)
		FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND i.indisvalid
			AND NOT EXISTS (SELECT FROM pg_constraint k WHERE k.conindid = x.oid AND k.conrelid = c.oid AND k.contype <> 'f')),
	'Others', array(
		SELECT 'the trigger ' || tgname FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
		UNION SELECT 'the policy ' || polname FROM pg_policy WHERE polrelid = c.oid
		UNION SELECT 'the rule ' || rulename FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN'
		UNION SELECT 'the partitioning' WHERE c.relkind = 'p'
		UNION SELECT format('the check %s of the domain of the column %s', k.conname, a.attname)
			FROM pg_attribute a JOIN pg_constraint k ON k.contypid = a.atttypid AND k.contype = 'c' WHERE a.attrelid = c.oid AND NOT a.attisdropped
		UNION SELECT format('the step %s of the sequence %s', s.seqincrement, s.seqrelid::regclass) FROM pg_sequence s JOIN pg_depend d
			ON (d.classid, d.objid, d.refclassid, d.refobjid) = ('pg_class'::regclass, s.seqrelid, 'pg_class'::regclass, c.oid) WHERE s.seqincrement <> 1
		ORDER BY 1))
FROM pg_class c WHERE c.oid = $1::oid`

// declarations is the row of declaredQuery.
type declarations struct {
	Comment              string
	Columns              map[string]columnDeclarations
	Constraints, Indexes []struct {
		Name, SQL, ParentSchema string
		NeedsObjects            bool
	}
	Others []string
}

type columnDeclarations struct {
	Comment, Default, Expression, Collation, Enum string
	NeedsObjects, Identity, NotNull, Loose        bool
	Labels                                        []string
}

func (sr *schemaReader) ReadSchema(ctx context.Context, table string) (connectors.TableSchema, error) {
	described, err := sr.catalog.describe(ctx, sr.db.queryRow, table)
	var found declarations
	if err == nil {
		err = sr.db.queryRow(ctx, "SELECT ("+declaredQuery+")", []any{described.OID}, &found)
	}
	if err != nil {
		return connectors.TableSchema{}, err
	}
	r := sqlschema.NewReader(sqlschema.Postgres, sr.db.schema, described.Table, sr.zone)
	r.Comment, r.Others = found.Comment, found.Others
	for i := range r.Columns {
		found.Columns[r.Columns[i].Name].fill(&r.Columns[i])
		r.Columns[i].Generated = described.Attributes[i].Expression != 0
	}
	for _, constraint := range found.Constraints {
		r.ReadConstraint(constraint.Name, constraint.SQL, constraint.NeedsObjects)
		if constraint.ParentSchema != "" && constraint.ParentSchema != sr.db.schema { // the search path may hide its name
			r.ForeignKeys[len(r.ForeignKeys)-1].Elsewhere = true
		}
	}
	for _, index := range found.Indexes {
		r.ReadIndex(index.Name, index.SQL, index.NeedsObjects)
	}
	return r.Finish(), nil
}

func (d columnDeclarations) fill(c *connectors.ColumnSchema) {
	c.Comment, c.Collation, c.Enum, c.Labels = d.Comment, d.Collation, d.Enum, d.Labels
	c.Nullable, c.Expression = c.Nullable && !d.NotNull, d.Expression
	c.AutoIncrement = d.Identity || strings.HasPrefix(d.Default, "nextval('") && strings.HasSuffix(d.Default, "'::regclass)") && strings.Count(d.Default, "::regclass") == 1
	if !c.AutoIncrement {
		c.Default, c.DefaultNeedsObjects = d.Default, d.NeedsObjects
	}
	switch {
	case c.Kind != connectors.KindText || c.Labels != nil:
	case isCitext(c.Native):
		c.Folds = "ignores letter case"
	case d.Loose:
		c.Folds = "compares by the collation " + c.Collation
	case c.IsPadded():
		c.Folds = "ignores trailing spaces"
	case c.Native != "text" && !strings.HasPrefix(c.Native, "character varying"):
		c.Folds = "compares values of the type " + c.Native
	}
}

// OtherObjects leaves out what belongs to an extension, and the sequences of columns.
func (sr *schemaReader) OtherObjects(ctx context.Context) (objects []string, err error) {
	err = sr.db.queryRow(ctx, `SELECT array(SELECT o.what FROM pg_namespace n, LATERAL (
			SELECT 'pg_class'::regclass, c.oid, CASE c.relkind WHEN 'S' THEN 'the sequence ' WHEN 'f' THEN 'the foreign table ' ELSE 'the view ' END || c.relname
			FROM pg_class c WHERE c.relnamespace = n.oid AND c.relkind IN ('v', 'm', 'f', 'S')
			UNION ALL SELECT 'pg_proc'::regclass, p.oid, 'the routine ' || p.proname FROM pg_proc p WHERE p.pronamespace = n.oid) o (class, oid, what)
		WHERE n.nspname = $1::name AND NOT EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid) = (o.class, o.oid) AND d.deptype IN ('e', 'a', 'i'))
		GROUP BY 1 ORDER BY 1)`, []any{sr.db.schema}, &objects)
	return objects, err
}
