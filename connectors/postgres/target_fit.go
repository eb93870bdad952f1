package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

// fitDialect is the [sqltarget.Dialect] of PostgreSQL.
type fitDialect struct{ *targetSchema }

func (d fitDialect) Describe(ctx context.Context, spec connectors.TargetSpec) (sqltarget.Table, error) {
	table, err := d.describeTarget(ctx, spec)
	if err == nil {
		err = d.linkTarget(ctx, table)
	}
	if err != nil {
		return sqltarget.Table{}, err
	}
	return table.Table, nil
}

func (d fitDialect) Declare(ctx context.Context, spec connectors.TargetSpec) ([]sqltarget.Declared, error) {
	if err := checkNewTable(spec); err != nil && !spec.Table.Open {
		return nil, err
	}
	fields := sqltarget.NewColumns(spec)
	types, err := d.declare(ctx, fields, spec)
	declared := make([]sqltarget.Declared, len(types))
	for i, t := range types {
		name, isArray := strings.CutSuffix(t.Native, "[]")
		declared[i] = sqltarget.Declared{
			Column: column.Describe(fields[i].Name, column.Type{Name: name, Array: isArray, Enum: t.HasLabels}, true),
			SQL:    t.String(), Comment: t.Comment, MixedKey: t.MixedKey, Origin: sqltarget.ReadNote(t.Comment, t.Native),
			IsTailored: t.IsTailored, HasLabels: t.HasLabels, HasCollation: t.HasCollation,
		}
	}
	return declared, err
}

func (d fitDialect) Create(ctx context.Context, spec connectors.TargetSpec) ([]string, error) {
	return d.createStatements(ctx, spec)
}

// columnDependentsQuery lists what depends on the column $2 of the table $1, but for its own default and its checks.
const columnDependentsQuery = `SELECT coalesce(json_agg(DISTINCT jsonb_build_object('Index', i.relname IS NOT NULL, 'FixesType', i.relname IS NULL AND k.oid IS NULL,
		'Name', coalesce(i.relname, 'the ' || regexp_replace(pg_describe_object(d.classid, d.objid, 0), '^rule _RETURN on ', '')))), '[]')
	FROM pg_attribute a JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
	LEFT JOIN pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
	LEFT JOIN pg_class i ON i.relkind IN ('i', 'I') AND (d.classid = 'pg_class'::regclass AND i.oid = d.objid OR k.contype IN ('p', 'u', 'x') AND i.oid = k.conindid)
	WHERE a.attrelid = to_regclass($1::text) AND a.attname = $2::text AND (i.oid IS NOT NULL OR k.contype = 'f' OR k.oid IS NULL AND d.deptype = 'n')`

func (d fitDialect) Dependents(ctx context.Context, table sqltarget.Table, name string) (dependents []sqltarget.Dependent, err error) {
	err = d.db.queryRow(ctx, columnDependentsQuery, []any{d.db.qualified(table.Name), name}, &dependents)
	return dependents, err
}

func (d fitDialect) HasValues(ctx context.Context, table, name string) (found bool, err error) {
	err = d.db.queryRow(ctx, "SELECT EXISTS (SELECT FROM "+d.db.qualified(table)+" WHERE "+quoteName(name)+" IS NOT NULL)", nil, &found)
	return found, d.db.explainRead(table, err)
}

func (d fitDialect) Run(ctx context.Context, table string, statements []string) error {
	return d.db.explainDDL(table, d.db.changeTable(ctx, statements...))
}

// fitFactsQuery says of the table $1 whether the role owns it, whether it is published with no replica
// identity but its primary key, and whether the name $2 is free or is that key's.
const fitFactsQuery = `SELECT pg_has_role(c.relowner, 'USAGE'),
	c.relreplident = 'd' AND EXISTS (SELECT FROM pg_publication_tables p WHERE (p.schemaname, p.tablename) = (n.nspname, c.relname)),
	to_regclass($2::text) IS NULL OR EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($2::text) AND indrelid = c.oid AND indisprimary)
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1::text)`

// Spell keeps the copy of the rows and the build of the key's index out of the transactions that lock readers out.
// Only a column that cannot keep its values is retyped together with the copy.
func (d fitDialect) Spell(ctx context.Context, r sqltarget.Reshape) ([][]string, error) {
	table, keyName := d.db.qualified(r.Table.Name), r.Table.Name+"_pkey"
	var isOwned, needsIdentity, isFree bool
	if err := d.db.queryRow(ctx, fitFactsQuery, []any{table, d.db.qualified(keyName)}, &isOwned, &needsIdentity, &isFree); err != nil {
		return nil, err
	}
	if !isOwned && !r.Spec.Shared {
		return nil, d.db.withOwnerRemedy(fmt.Errorf("%s may not alter %s", d.db.username, d.db.label(r.Table.Name)), r.Table.Name)
	}
	first := d.alter(r.Table.Name, r.Before)
	if needsIdentity && r.Before.DropKeys != nil || r.After.AddKey != "" && r.Spec.HasNullableKey() {
		first = append(first, "ALTER TABLE "+table+" REPLICA IDENTITY FULL")
	}
	var copying []string
	for _, c := range r.Before.Retype {
		copying = append(copying, fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT, ALTER COLUMN %[2]s TYPE %s USING NULL",
			table, quoteName(c.To.Name), c.To.SQL))
		copying = append(copying, recomment(table, c)...)
	}
	if r.StandIn != "" {
		copying = append(copying, r.CopyRows(quoteName, table, d.db.qualified(r.StandIn)))
		copying = slices.Concat([]string{"DELETE FROM " + table, "SET CONSTRAINTS ALL IMMEDIATE"}, copying)
	}
	if !isFree || len(keyName) > maxTargetName || r.After.AddKey == "UNIQUE" {
		keyName = connectors.StandInName(r.Table.Name+"\x00"+strings.Join(r.Spec.Table.Key, "\x00")) + "_key"
	}
	return [][]string{first, copying, d.alter(r.Table.Name, r.After), d.addKey(r, keyName)}, nil
}

// alter leaves out the retyping and the new key.
func (d fitDialect) alter(name string, a sqltarget.Alteration) []string {
	table := d.db.qualified(name)
	var clauses, comments []string
	for _, key := range a.DropKeys {
		clauses = append(clauses, "DROP CONSTRAINT IF EXISTS "+quoteName(key.Name))
	}
	for _, dropped := range a.Drop {
		clauses = append(clauses, "DROP COLUMN "+quoteName(dropped))
	}
	for _, added := range a.Add {
		clauses = append(clauses, fmt.Sprintf("ADD COLUMN %s %s", quoteName(added.Name), added.SQL))
		comments = append(comments, recomment(table, sqltarget.Conversion{To: added})...)
	}
	for _, relaxed := range a.Relax {
		clauses = append(clauses, "ALTER COLUMN "+quoteName(relaxed.Name)+" DROP NOT NULL")
	}
	for _, c := range a.Convert {
		clauses = append(clauses, fmt.Sprintf("ALTER COLUMN %s TYPE %s", quoteName(c.To.Name), c.To.SQL))
		comments = append(comments, recomment(table, c)...)
	}
	if clauses == nil {
		return nil
	}
	return append([]string{"ALTER TABLE " + table + " " + strings.Join(clauses, ", ")}, comments...)
}

// recomment leaves a comment that is the user's, unless the column needs one of its own.
func recomment(table string, c sqltarget.Conversion) []string {
	if c.To.Comment == "" && !c.From.MixedKey && !c.From.Origin.IsOwn() {
		return nil
	}
	return []string{fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", table, quoteName(c.To.Name), quoteText(c.To.Comment))}
}

func (d fitDialect) addKey(r sqltarget.Reshape, name string) []string {
	if r.After.AddKey == "" {
		return nil
	}
	table := d.db.qualified(r.Table.Name)
	index := fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s)", quoteName(name), table, sqltarget.List(r.Spec.Table.Key, ", ", quoteName))
	if option, found := strings.CutPrefix(d.keyConstraint(r.Spec), "UNIQUE"); found {
		index += option
	}
	return []string{index, fmt.Sprintf("ALTER TABLE %s ADD %s USING INDEX %s", table, r.After.AddKey, quoteName(name))}
}
