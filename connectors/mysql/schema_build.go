package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlschema"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/storage"
)

func (dst *sink) namesInUse(ctx context.Context) (names []sqlschema.Name, err error) {
	for _, query := range []string{
		"SELECT IF(INDEX_NAME = 'PRIMARY', '', 'index'), TABLE_NAME, INDEX_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND SEQ_IN_INDEX = 1",
		"SELECT LOWER(CONSTRAINT_TYPE), TABLE_NAME, CONSTRAINT_NAME FROM information_schema.TABLE_CONSTRAINTS " +
			"WHERE CONSTRAINT_SCHEMA = DATABASE() AND CONSTRAINT_TYPE IN ('CHECK', 'FOREIGN KEY')",
	} {
		rows, err := dst.db.rows(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			names = append(names, sqlschema.Name{Kind: connectors.PartKind(row[0]), Table: row[1], Name: row[2]})
		}
	}
	return names, nil
}

func (dst *sink) PlanSchema(ctx context.Context, specs []connectors.TargetSpec) (connectors.SchemaPlan, error) {
	inUse, err := dst.namesInUse(ctx)
	if err != nil {
		return connectors.SchemaPlan{}, err
	}
	for i, name := range inUse { // the server may keep a table's name in lower case
		if j := slices.IndexFunc(specs, func(spec connectors.TargetSpec) bool { return dst.db.fold(spec.Table.Name) == dst.db.fold(name.Table) }); j >= 0 {
			inUse[i].Table = specs[j].Table.Name
		}
	}
	return sqlschema.Server{Dialect: dst.db.dialect(), Zone: dst.schema.zone, Table: quoteName, Declare: dst.Dialect.Declare, InUse: inUse}.Plan(ctx, specs)
}

func (dst *sink) BuildParts(ctx context.Context, spec connectors.TargetSpec, parts []connectors.SchemaPart) (err error) {
	part, table := parts[0], spec.Table.Name
	alter := "ALTER TABLE " + quoteName(table) + " "
	switch part.Kind {
	case connectors.PartLabels:
		err = dst.schema.addLabels(ctx, spec, part.Name)
	case connectors.PartColumn:
		err = dst.schema.ruleColumns(ctx, spec, parts)
	case connectors.PartComment:
		var mark string
		if mark, err = dst.Mark(ctx, table); err == nil {
			err = dst.schema.changeTable(ctx, table, "ALTER", alter+"COMMENT "+quoteText(sqltarget.WithMark(part.Definition, mark)))
		}
	case connectors.PartIndex, connectors.PartUnique:
		err = dst.schema.changeTable(ctx, table, "INDEX", part.Definition)
	case connectors.PartCheck:
		err = dst.schema.changeTable(ctx, table, "ALTER", alter+"ADD "+part.Definition)
	case connectors.PartForeignKey:
		err = dst.schema.addForeignKey(ctx, part)
	}
	if isRowError(err) || errorCode(err) == wire.ER_INVALID_USE_OF_NULL {
		return connectors.Conflict(err)
	}
	return err
}

// addForeignKey looks for orphans itself, since the server would copy the table to do that.
func (ts *targetSchema) addForeignKey(ctx context.Context, part connectors.SchemaPart) error {
	key := sqltarget.ForeignKey{Parent: ts.tableName("", part.Parent), Columns: part.Key.Columns, ParentColumns: part.Key.ParentColumns}
	orphans, err := ts.db.rows(ctx, fmt.Sprintf("SELECT 1 FROM %s AS %s WHERE %s LIMIT 1", quoteName(part.Table), quoteName(sqltarget.StoredAlias), key.LacksParent(quoteName, "")))
	if err != nil {
		return ts.db.explainRead(part.Table, err)
	}
	if len(orphans) > 0 {
		return sqlschema.ErrOrphans(part)
	}
	err = ts.leaser.writing(ctx, func(s *session) error {
		if err := cmp.Or(s.passFence(), s.exec("SET foreign_key_checks = 0")); err != nil {
			s.broken = true
			return err
		}
		err := s.exec("ALTER TABLE " + quoteName(part.Table) + " ADD " + part.Definition)
		s.broken = s.exec("SET foreign_key_checks = 1") != nil
		return err
	})
	return ts.db.explainWrite(part.Table, "ALTER, REFERENCES", err)
}

// presentColumns reads a table's columns with all that a MODIFY must say again.
func (ts *targetSchema) presentColumns(ctx context.Context, table string) (connectors.TableSchema, error) {
	return (&schemaReader{db: ts.db, zone: ts.zone}).ReadSchema(ctx, table)
}

func typeOf(c *connectors.ColumnSchema) storage.Declaration {
	return storage.Declaration{Native: c.Native, Collation: c.Collation}
}

func modifyColumn(name, declared string, rules connectors.ColumnRules) string {
	clause := sqlschema.Words("MODIFY COLUMN", quoteName(name), declared)
	if rules.NotNull {
		clause += " NOT"
	}
	clause += " NULL"
	if rules.Default != "" {
		clause += " DEFAULT " + rules.Default
	}
	if rules.OnUpdate != "" {
		clause += " ON UPDATE " + rules.OnUpdate
	}
	if rules.AutoIncrement {
		clause += " AUTO_INCREMENT"
	}
	if rules.Comment != "" {
		clause += " COMMENT " + quoteText(rules.Comment)
	}
	return clause
}

// ruleColumns gives every column its rules in one pass over the rows.
func (ts *targetSchema) ruleColumns(ctx context.Context, spec connectors.TargetSpec, parts []connectors.SchemaPart) error {
	present, err := ts.presentColumns(ctx, spec.Table.Name)
	if err != nil {
		return err
	}
	var unindexed []string
	for _, part := range parts {
		if present.Column(part.Name) == nil {
			return fmt.Errorf("table %q has no column %q", present.Name, part.Name)
		}
		if part.Rules.AutoIncrement && !slices.ContainsFunc(present.Indexes, func(index connectors.Index) bool { return index.Parts[0].Column == part.Name }) {
			unindexed = append(unindexed, fmt.Sprintf("ADD INDEX %s (%s)", quoteName(sqlschema.Shorten(part.Name+"_counter")), quoteName(part.Name)))
		}
	}
	return ts.fitRow(ctx, present.Name, "ALTER", func(rowLimit int64) string {
		clauses := slices.Clone(unindexed)
		for _, part := range parts {
			wanted := ts.declare(spec, spec.Table.Columns[connectors.ColumnIndex(spec.Table.Columns, part.Name)], rowLimit)
			part.Rules.NotNull = part.Rules.NotNull || sqltarget.IsRequired(spec, part.Name)
			if !wanted.MixedKey {
				clauses = append(clauses, modifyColumn(part.Name, storage.Restate(typeOf(present.Column(part.Name)), wanted), part.Rules))
			}
		}
		return "ALTER TABLE " + quoteName(present.Name) + " " + strings.Join(clauses, ", ")
	})
}

// addLabels does nothing for a column that is yet to be made, or to become an ENUM.
func (ts *targetSchema) addLabels(ctx context.Context, spec connectors.TargetSpec, field string) error {
	present, err := ts.presentColumns(ctx, spec.Table.Name)
	if errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	c := present.Column(field)
	wanted := ts.declare(spec, spec.Table.Columns[connectors.ColumnIndex(spec.Table.Columns, field)], storage.RowLimits[0])
	if err != nil || c == nil || !column.Parse(c.Native).HasLabels() || c.Native == wanted.Native {
		return err
	}
	rules := connectors.ColumnRules{NotNull: !c.Nullable, Default: c.Default, Comment: c.Comment}
	return ts.changeTable(ctx, present.Name, "ALTER", "ALTER TABLE "+quoteName(present.Name)+" "+modifyColumn(field, storage.Restate(typeOf(c), wanted), rules))
}

func (dst *sink) DropPart(ctx context.Context, table string, kind connectors.PartKind, name string) error {
	present, err := dst.schema.presentColumns(ctx, table)
	if err != nil {
		return err
	}
	var clause string
	switch c := present.Column(name); {
	case kind == connectors.PartColumn && c != nil && !c.AutoIncrement:
		isKey := slices.ContainsFunc(present.Indexes, func(index connectors.Index) bool {
			return index.Primary && slices.ContainsFunc(index.Parts, func(part connectors.IndexPart) bool { return part.Column == name })
		})
		if c.Default != "" || c.OnUpdate != "" || !c.Nullable && !isKey {
			clause = modifyColumn(name, typeOf(c).String(), connectors.ColumnRules{NotNull: isKey, Comment: c.Comment})
		}
	case kind == connectors.PartIndex && slices.ContainsFunc(present.Indexes, func(index connectors.Index) bool { return index.Name == name }):
		clause = "DROP INDEX " + quoteName(name)
	case kind == connectors.PartCheck && slices.ContainsFunc(present.Checks, func(check connectors.Check) bool { return check.Name == name }):
		clause = "DROP CONSTRAINT " + quoteName(name)
	case kind == connectors.PartForeignKey && slices.ContainsFunc(present.ForeignKeys, func(key connectors.Reference) bool { return key.Name == name }):
		clause = "DROP FOREIGN KEY " + quoteName(name)
	}
	if clause == "" {
		return nil
	}
	return dst.schema.changeTable(ctx, table, "ALTER", "ALTER TABLE "+quoteName(table)+" "+clause)
}
