package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/storage"
)

// fitDialect is the [sqltarget.Dialect] of MySQL and MariaDB.
type fitDialect struct {
	*targetSchema
	sink *sink
}

func (d fitDialect) Describe(ctx context.Context, spec connectors.TargetSpec) (sqltarget.Table, error) {
	table, err := d.describeLinkedTarget(ctx, spec.Table.Name)
	if err != nil {
		return sqltarget.Table{}, err
	}
	return table.Table, nil
}

// Declare gives the types of the first of the [storage.RowLimits] under which the row is short enough.
func (d fitDialect) Declare(_ context.Context, spec connectors.TargetSpec) ([]sqltarget.Declared, error) {
	if err := checkNewTable(spec); err != nil && !spec.Table.Open {
		return nil, err
	}
	fields := sqltarget.NewColumns(spec)
	declared := make([]sqltarget.Declared, len(fields))
	for _, limit := range storage.RowLimits {
		for i, field := range fields {
			t := d.declare(spec, field, limit)
			declared[i] = sqltarget.Declared{
				Column: column.Describe(field.Name, t.Native, t.Charset, true), SQL: t.String(), MixedKey: t.MixedKey, Origin: sqltarget.ReadNote(t.Note, t.Native),
				IsTailored: t.IsTailored, HasLabels: column.Parse(t.Native).HasLabels(), HasCollation: t.HasCollation, Bounded: t.Bounded,
			}
		}
		if rowBytes(declared) <= maxRowBytes {
			break
		}
	}
	return declared, nil
}

const maxRowBytes = 65_535

// rowBytes is about what the columns take of the server's limit on a row.
func rowBytes(columns []sqltarget.Declared) (size int64) {
	const mostOfOthers = 12
	for _, c := range columns {
		switch {
		case !slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, column.Parse(c.Native).Name):
			size += mostOfOthers
		case c.Charset == "utf8mb4":
			size += 4*c.Length + 3
		case c.Charset == "utf8mb3":
			size += 3*c.Length + 3
		default:
			size += c.Length + 3
		}
	}
	return size
}

func (d fitDialect) Create(_ context.Context, spec connectors.TargetSpec) ([]string, error) {
	return []string{d.createStatement(spec, storage.RowLimits[0])}, checkNewTable(spec)
}

// Dependents finds only the views whose definitions the account may see.
func (d fitDialect) Dependents(ctx context.Context, table sqltarget.Table, name string) (dependents []sqltarget.Dependent, err error) {
	indexes, err := d.db.rows(ctx, "SELECT DISTINCT INDEX_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = "+
		quoteText(table.Name)+" AND COLUMN_NAME = "+quoteText(name))
	if err != nil {
		return nil, err
	}
	for _, index := range indexes {
		dependents = append(dependents, sqltarget.Dependent{Name: index[0], Index: true})
	}
	for _, key := range table.ForeignKeys {
		if slices.Contains(key.Columns, name) {
			dependents = append(dependents, sqltarget.Dependent{Name: "the foreign key " + key.Name, FixesType: true})
		}
	}
	for _, key := range table.Referrers {
		if slices.Contains(key.ParentColumns, name) {
			dependents = append(dependents, sqltarget.Dependent{Name: "the foreign key " + key.Name, FixesType: true})
		}
	}
	qualified := quoteName(d.db.database) + "." + quoteName(table.Name)
	views, err := d.db.rows(ctx, "SELECT TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS WHERE INSTR(VIEW_DEFINITION, "+quoteText(qualified)+")")
	for _, view := range views {
		if viewNames(view[1], qualified, name) {
			dependents = append(dependents, sqltarget.Dependent{Name: "the view " + view[0]})
		}
	}
	return dependents, err
}

// viewNames reports whether a view's definition, as the server prints it, names a table's column directly or through an alias.
func viewNames(definition, table, name string) bool {
	prefixes := []string{table}
	for _, rest := range strings.Split(definition, table+" `")[1:] {
		alias, _, _ := strings.Cut(rest, "`")
		prefixes = append(prefixes, "`"+alias+"`")
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.Contains(definition, prefix+"."+quoteName(name)) })
}

func (d fitDialect) HasValues(ctx context.Context, table, name string) (bool, error) {
	return hasRow(ctx, d.db, table, quoteName(name)+" IS NOT NULL")
}

func (d fitDialect) Run(ctx context.Context, table string, statements []string) error {
	if strings.HasPrefix(statements[0], "ALTER") {
		return d.changeTable(ctx, table, "ALTER", statements[0])
	}
	err := d.leaser.writing(ctx, func(s *session) error {
		err := s.exec("BEGIN")
		if err == nil {
			err = s.passFence()
		}
		for i := 0; i < len(statements) && err == nil; i++ {
			err = s.exec(statements[i])
		}
		if err != nil {
			_ = s.exec("ROLLBACK") // a broken session is closed, which does the same
			return err
		}
		return s.exec("COMMIT")
	})
	if errorCode(err) == wire.ER_LOCK_DEADLOCK {
		return connectors.Transient(err)
	}
	return d.db.explainWrite(table, "SELECT, INSERT, UPDATE, DELETE", err)
}

// Spell cannot retype a column in the transaction that replaces the rows. So the column is text in between,
// which has the old values and takes the new. Values that have no such form are set to null instead.
func (d fitDialect) Spell(ctx context.Context, r sqltarget.Reshape) ([][]string, error) {
	if err := d.checkReshape(ctx, r); err != nil {
		return nil, err
	}
	table := quoteName(r.Table.Name)
	var emptied []string
	var retyping sqltarget.Alteration
	for _, c := range r.Before.Retype {
		if between, found := textBetween(c); found {
			r.Before.Convert = append(slices.Clip(r.Before.Convert), between)
			r.After.Convert = append(slices.Clip(r.After.Convert), c)
			continue
		}
		emptied = append(emptied, fmt.Sprintf("UPDATE %s SET %s = NULL", table, quoteName(c.To.Name)))
		if !c.From.Nullable {
			r.Before.Relax = append(slices.Clip(r.Before.Relax), c.From)
		}
		c.To.Nullable = true
		retyping.Convert = append(retyping.Convert, c)
	}
	var copying []string
	if r.StandIn != "" {
		copying = []string{"DELETE FROM " + table, r.CopyRows(quoteName, table, quoteName(r.StandIn))}
	}
	return [][]string{spellAlteration(r, r.Before), emptied, spellAlteration(r, retyping), copying, spellAlteration(r, r.After)}, nil
}

// checkReshape refuses now what would otherwise fail at the end of a load.
func (d fitDialect) checkReshape(ctx context.Context, r sqltarget.Reshape) error {
	name := r.Table.Name
	if r.Spec.Shared {
		return nil // the statements are only shown
	}
	if err := d.sink.checkPrivileges(ctx, name, [2]string{"ALTER", "ALTER TABLE %s COMMENT ''"}); err != nil {
		return err
	}
	for _, c := range slices.Concat(r.Before.Convert, r.Before.Retype) {
		if err := d.checkIndexable(ctx, r, c); err != nil {
			return err
		}
	}
	if r.StandIn == "" {
		return nil
	}
	if err := d.sink.checkPrivileges(ctx, r.StandIn, [2]string{"CREATE", "CREATE TABLE %s (tap_probe INT PRIMARY KEY)"}, [2]string{"DROP", "DROP TABLE %s"}); err != nil {
		return err
	}
	settings, err := d.db.variables(ctx, d.db.keyRequirement())
	if settings[d.db.keyRequirement()] == "ON" && !d.db.mariaDB && slices.ContainsFunc(r.Before.DropKeys, func(key sqltarget.Index) bool { return key.Primary }) {
		return connectors.WithRemedy(fmt.Errorf("table %q has no key while it gets another, and the server has %s on", name, d.db.keyRequirement()),
			"turn that off until the change is done, or write to a new table")
	}
	return err
}

// checkIndexable refuses a type that an index of the user's cannot hold whole.
func (d fitDialect) checkIndexable(ctx context.Context, r sqltarget.Reshape, c sqltarget.Conversion) error {
	if native := column.Parse(c.To.Native).Name; !strings.HasSuffix(native, "text") && !strings.HasSuffix(native, "blob") && native != "json" {
		return nil
	}
	indexes, err := d.db.rows(ctx, "SELECT INDEX_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = "+
		quoteText(r.Table.Name)+" AND COLUMN_NAME = "+quoteText(c.From.Name)+" AND SUB_PART IS NULL AND INDEX_TYPE <> 'FULLTEXT'")
	for _, index := range indexes {
		if !slices.ContainsFunc(r.Before.DropKeys, func(key sqltarget.Index) bool { return key.Name == index[0] }) {
			return connectors.WithRemedy(fmt.Errorf("column %q of table %q cannot become %s, which the index %s cannot hold", c.From.Name, r.Table.Name, c.To.Native, index[0]),
				"drop the index, or make it one on the start of the column; or leave the field as it was")
		}
	}
	return err
}

// textBetween gives a column a type of text that has the values of both its types, and gives them back exactly.
func textBetween(c sqltarget.Conversion) (_ sqltarget.Conversion, found bool) {
	length := int64(80) // more than any number or date takes
	for _, side := range []connectors.Column{c.From.Column, c.To.Column} {
		switch name := column.Parse(side.Native).Name; {
		case c.From.MixedKey || c.To.MixedKey || name == "bit" || name == "float":
			return c, false
		case side.Kind == connectors.KindText && (name == "varchar" || name == "char"):
			length = max(length, side.Length)
		case side.Kind == connectors.KindText && strings.HasSuffix(name, "text"):
			length = storage.RowLimits[0] + 1
		case side.Kind != connectors.KindText && !side.Kind.IsNumber() && !side.Kind.IsDate():
			return c, false
		}
	}
	c.To.SQL = fmt.Sprintf("varchar(%d) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", length)
	if length > storage.RowLimits[0] {
		c.To.SQL = "longtext CHARACTER SET utf8mb4"
	}
	return c, true
}

// spellAlteration gives one statement, or none. It leaves out Retype.
func spellAlteration(r sqltarget.Reshape, a sqltarget.Alteration) []string {
	var clauses, modified []string
	modify := func(to sqltarget.Declared) {
		if !slices.Contains(modified, to.Name) {
			clauses, modified = append(clauses, "MODIFY COLUMN "+defineDeclared(to)), append(modified, to.Name)
		}
	}
	for _, key := range a.DropKeys {
		clauses = append(clauses, "DROP INDEX "+quoteName(key.Name))
	}
	for _, index := range a.DropIndexes {
		clauses = append(clauses, "DROP INDEX "+quoteName(index))
	}
	for _, name := range a.Drop {
		clauses = append(clauses, "DROP COLUMN "+quoteName(name))
	}
	for _, added := range a.Add {
		clauses = append(clauses, "ADD COLUMN "+defineDeclared(added))
	}
	for _, c := range slices.Concat(a.Key, a.Convert) {
		modify(c.To)
	}
	for _, relaxed := range a.Relax {
		modify(asItIs(relaxed))
	}
	if a.AddKey != "" {
		clauses = append(clauses, fmt.Sprintf("ADD %s (%s)", a.AddKey, sqltarget.List(r.Spec.Table.Key, ", ", quoteName)))
	}
	if clauses == nil {
		return nil
	}
	return []string{"ALTER TABLE " + quoteName(r.Table.Name) + " " + strings.Join(clauses, ", ")}
}

func defineDeclared(c sqltarget.Declared) string {
	if c.Nullable {
		return quoteName(c.Name) + " " + c.SQL + " NULL"
	}
	return quoteName(c.Name) + " " + c.SQL + " NOT NULL"
}

// asItIs declares a column with the type that it has, but lets it be null.
func asItIs(c sqltarget.Column) sqltarget.Declared {
	declared := sqltarget.Declared{Column: c.Column, SQL: c.Definition}
	declared.Nullable = true
	return declared
}
