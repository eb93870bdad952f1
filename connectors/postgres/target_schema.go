package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

// targetSchema describes, creates and alters target tables.
type targetSchema struct {
	db      *pool
	catalog *catalog
	zone    *time.Location
}

// targetFactsQuery reads what writing needs of the table $1, beyond its definition.
const targetFactsQuery = `SELECT json_build_object('comment', obj_description(c.oid, 'pg_class'), 'unlogged', c.relpersistence <> 'p',
	'inherited', c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
	'rules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('O', 'A')),
	'row_security', row_security_active(c.oid), 'owned', pg_has_role(c.relowner, 'USAGE'),
	'privileges', array(SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p WHERE has_table_privilege(c.oid, p)),
	'columns', (SELECT json_object_agg(a.attname, json_build_object('comment', col_description(c.oid, a.attnum), 'identity', a.attidentity,
			'default', a.atthasdef OR (SELECT typdefault IS NOT NULL FROM pg_type WHERE oid = a.atttypid),
			'loose_collation', (SELECT collname FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
			'cast', ` + plainType + `))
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
	Comment     string                       `json:"comment"`
	Unlogged    bool                         `json:"unlogged"`
	Inherited   bool                         `json:"inherited"`
	Rules       bool                         `json:"rules"`
	RowSecurity bool                         `json:"row_security"`
	Owned       bool                         `json:"owned"`
	Privileges  []string                     `json:"privileges"`
	Columns     map[string]targetColumnFacts `json:"columns"`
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

func (ts *targetSchema) loadTargetLayout(ctx context.Context, spec connectors.TargetSpec) (*targetLayout, error) {
	table, err := ts.describeTarget(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := ts.checkTargetTable(table, spec); err != nil {
		return nil, err
	}
	if err := ts.linkTarget(ctx, table); err != nil {
		return nil, err
	}
	layout, err := sqltarget.NewLayout(table.Table, spec)
	return &targetLayout{layout, table, ts.db.qualified(table.Name)}, err
}

// linkTarget gives a table its links, and names its unique indexes.
func (ts *targetSchema) linkTarget(ctx context.Context, table *targetTable) error {
	related, err := readLinkedTable(ctx, ts.db.queryRow, table.definition.OID)
	if err != nil {
		return err
	}
	table.Links = related.links(ts.db)
	var named []string
	for i, unique := range table.Unique {
		index := related.indexOn(unique.Columns, named)
		table.Unique[i].Name, table.Unique[i].Primary = index.Name, index.Primary
		named = append(named, index.Name)
	}
	return nil
}

func (ts *targetSchema) describeTarget(ctx context.Context, spec connectors.TargetSpec) (*targetTable, error) {
	name := spec.Table.Name
	if err := checkTargetName("table", name); err != nil {
		return nil, err
	}
	t := &targetTable{Table: sqltarget.Table{Name: name, SameName: func(a, b string) bool { return a == b }, Zone: ts.zone}}
	var err error
	if t.definition, err = ts.catalog.describe(ctx, ts.db.queryRow, name); err != nil {
		return nil, err
	}
	if err := ts.db.queryRow(ctx, targetFactsQuery, []any{t.definition.OID}, &t.facts); err != nil {
		return nil, err
	}
	t.Mark = sqltarget.FindMark(t.facts.Comment)
	for i, described := range t.definition.Columns {
		facts, found := t.facts.Columns[described.Name]
		if !found {
			return nil, connectors.Transient(fmt.Errorf("%s: %w", name, connectors.ErrSchemaChanged))
		}
		use := storage.Use{Key: slices.Contains(spec.Table.Key, described.Name), Zone: ts.zone}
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

// checkTargetTable refuses a table in which a write could fail or go astray, whatever its rows.
func (ts *targetSchema) checkTargetTable(t *targetTable, spec connectors.TargetSpec) error {
	refuse := func(why, remedy string, args ...any) error {
		return connectors.WithRemedy(fmt.Errorf("%s %s", ts.db.label(t.Name), why), remedy, args...)
	}
	switch {
	case t.definition.View:
		return refuse("is a view or a foreign table", "write to a table")
	case t.facts.Unlogged:
		return refuse("is unlogged, so a crash would empty it", "run ALTER TABLE %s SET LOGGED", ts.db.qualified(t.Name))
	case t.facts.Inherited:
		return refuse("is inherited by other tables, whose rows its key does not cover", "write to one of those, or to a partitioned table")
	case t.facts.Rules:
		return refuse("has rules, which COPY ignores and an upsert cannot follow", "use triggers in their place")
	case t.facts.RowSecurity:
		return ts.db.withBypassRemedy(fmt.Errorf("%s has row security", ts.db.label(t.Name)))
	}
	for _, index := range t.definition.Unique {
		if index.Deferrable && sqltarget.SameSet(index.Columns, spec.Table.Key) {
			return refuse("has a deferrable key, which an upsert cannot use", "make the constraint again as NOT DEFERRABLE")
		}
	}
	for _, field := range sqltarget.NewColumns(spec) {
		switch isKey := slices.Contains(spec.Table.Key, field.Name); {
		case isKey && t.definition.attribute(field.Name).Expression != 0:
			return refuse(fmt.Sprintf("generates its key column %q", field.Name), "name a key that the flow can write with pk=")
		case !isKey && len(spec.Table.Key) > 0 && t.facts.Columns[field.Name].Identity == identityAlways:
			return refuse(fmt.Sprintf("has the identity column %q, which cannot be updated", field.Name),
				"run ALTER TABLE %s ALTER %s SET GENERATED BY DEFAULT, or leave the field out with exclude", ts.db.qualified(t.Name), quoteName(field.Name))
		}
	}
	return nil
}

// createTarget accepts a table that another flow has created meanwhile.
func (ts *targetSchema) createTarget(ctx context.Context, spec connectors.TargetSpec) (*targetLayout, error) {
	statements, err := ts.createStatements(ctx, spec)
	if err != nil {
		return nil, err
	}
	err = ts.db.changeTable(ctx, statements...)
	if code := errorCode(err); code == codeNoPrivilege {
		return nil, ts.db.withCreateRemedy(err)
	} else if err != nil && code != codeTableExists && code != codeDuplicateKey {
		return nil, fmt.Errorf("create %s: %w", ts.db.label(spec.Table.Name), ts.db.explainWrite(spec.Table.Name, err))
	}
	layout, loadErr := ts.loadTargetLayout(ctx, spec)
	if err != nil && errors.Is(loadErr, connectors.ErrNoTable) {
		return nil, connectors.WithRemedy(err, "an index, a sequence or a type has the table's name, so choose another")
	}
	return layout, loadErr
}

// createStatements let every column but the key's be null, since a source can
// give null for a value that it cannot read.
func (ts *targetSchema) createStatements(ctx context.Context, spec connectors.TargetSpec) ([]string, error) {
	fields, table := sqltarget.NewColumns(spec), ts.db.qualified(spec.Table.Name)
	if err := checkNewTable(spec); err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		return nil, connectors.WithRemedy(fmt.Errorf("table %q cannot be created, since no field is known", spec.Table.Name), "create it first, or name its key with pk=")
	}
	declared, err := ts.declare(ctx, fields, spec)
	if err != nil {
		return nil, err
	}
	var definitions []string
	comments := []string{fmt.Sprintf("COMMENT ON TABLE %s IS %s", table, quoteText(sqltarget.NewMark()))}
	for i, field := range fields {
		definition := quoteName(field.Name) + " " + declared[i].String()
		if sqltarget.IsRequired(spec, field.Name) {
			definition += " NOT NULL"
		}
		definitions = append(definitions, definition)
		comments = append(comments, comment(table, field.Name, declared[i])...)
	}
	if len(spec.Table.Key) > 0 {
		definitions = append(definitions, ts.keyConstraint(spec)+" ("+sqltarget.List(spec.Table.Key, ", ", quoteName)+")")
	}
	statements := []string{fmt.Sprintf("CREATE TABLE %s (%s)", table, strings.Join(definitions, ", "))}
	if spec.HasNullableKey() {
		// A published table with no primary key could otherwise not be updated.
		statements = append(statements, "ALTER TABLE "+table+" REPLICA IDENTITY FULL")
	}
	return append(statements, comments...), nil
}

func (ts *targetSchema) keyConstraint(spec connectors.TargetSpec) string {
	const firstWithEqualNulls = 150000
	if spec.HasNullableKey() && ts.db.version >= firstWithEqualNulls {
		return "UNIQUE NULLS NOT DISTINCT"
	}
	return sqltarget.KeyConstraint(spec)
}

// comment gives the statement for a column's comment, if it needs one.
func comment(table, column string, declared storage.Declaration) []string {
	if declared.Comment == "" {
		return nil
	}
	return []string{fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", table, quoteName(column), quoteText(declared.Comment))}
}

// declare gives each field its type, after asking which of a source's own types this database has.
func (ts *targetSchema) declare(ctx context.Context, fields []connectors.Column, spec connectors.TargetSpec) ([]storage.Declaration, error) {
	declared, has := make([]storage.Declaration, len(fields)), map[string]bool{"": false}
	for i, field := range fields {
		own := storage.OwnType(field)
		found, asked := has[own]
		if !asked {
			err := ts.db.queryRow(ctx, "SELECT coalesce(has_type_privilege(to_regtype($1::text), 'USAGE'), false)", []any{own}, &found)
			if err != nil && errorCode(err) != codeNoPrivilege { // a schema that the role may not use
				return nil, err
			}
			has[own] = found
		}
		declared[i] = storage.Declare(field, slices.Contains(spec.Table.Key, field.Name), found)
		if source := spec.Schema.Field(field.Name); source != nil && !declared[i].MixedKey {
			if err := ts.tailor(ctx, &declared[i], field, source, spec, found); err != nil {
				return nil, err
			}
		}
		if spec.Table.Open && !declared[i].MixedKey {
			declared[i].Comment = sqltarget.Note(field, declared[i].Native)
		}
	}
	return declared, nil
}

// alterTarget is given the spec as it is after the change.
func (ts *targetSchema) alterTarget(ctx context.Context, table *targetTable, spec connectors.TargetSpec, change connectors.ColumnChange) error {
	step, position, err := table.Step(change)
	alter, name := "ALTER TABLE "+ts.db.qualified(table.Name), quoteName(change.To.Name)
	if step == sqltarget.StepNone {
		return err
	}
	if step == sqltarget.StepDrop {
		return ts.db.changeTable(ctx, alter+" DROP COLUMN "+quoteName(change.From))
	}
	if err := checkColumnName(change.To.Name); err != nil {
		return err
	}
	declared, err := ts.declare(ctx, []connectors.Column{change.To}, spec)
	if err != nil {
		return err
	}
	if step == sqltarget.StepAdd {
		add := []string{fmt.Sprintf("%s ADD COLUMN %s %s", alter, name, declared[0])}
		return ts.db.changeTable(ctx, append(add, comment(ts.db.qualified(table.Name), change.To.Name, declared[0])...)...)
	}
	old := &table.Columns[position]
	if !old.Origin.IsOwn() && !declared[0].MixedKey {
		declared[0].Comment = ""
	}
	var statements []string
	if old.Name != change.To.Name {
		statements = append(statements, fmt.Sprintf("%s RENAME COLUMN %s TO %s", alter, quoteName(old.Name), name))
	}
	if !old.Nullable && change.To.Nullable && !slices.Contains(spec.Table.Key, change.To.Name) {
		statements = append(statements, fmt.Sprintf("%s ALTER COLUMN %s DROP NOT NULL", alter, name))
	}
	if declared[0].Native == old.Native || old.FollowsValues(spec) {
		return ts.db.changeTable(ctx, statements...)
	}
	return ts.retype(ctx, statements, table.Name, change.To.Name, old.Column, declared[0])
}

// retype runs statements, and converts a column in the same transaction: as an
// assignment would, or else through the values' text.
func (ts *targetSchema) retype(ctx context.Context, statements []string, table, name string, old connectors.Column, declared storage.Declaration) error {
	column := quoteName(name)
	statements = append(statements, comment(ts.db.qualified(table), name, declared)...)
	alter := fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT, ALTER COLUMN %[2]s TYPE %s", ts.db.qualified(table), column, declared)
	err := ts.db.changeTable(ctx, append(statements, alter)...)
	if errorCode(err) == codeNoCast {
		using := column + "::text::" + declared.Native
		if declared.Native == "jsonb" && old.Kind != connectors.KindText {
			using = "to_jsonb(" + column + ")"
		}
		err = ts.db.changeTable(ctx, append(statements, alter+" USING "+using)...)
	}
	if isRowError(err) {
		return connectors.WithRemedy(err, "mend the rows that the new type cannot hold, or reset the flow with clean_table()")
	}
	return err
}
