package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	sqlite3 "modernc.org/sqlite/lib"

	"tap/connectors"
	"tap/connectors/internal/sqlschema"
	"tap/connectors/internal/sqltarget"
)

func (c *catalog) ReadSchema(ctx context.Context, table string) (schema connectors.TableSchema, err error) {
	err = c.db.read(ctx, func(tx *sql.Tx) error {
		s, err := sourceShape(ctx, tx, table)
		if err != nil {
			return err
		}
		r := sqlschema.NewReader(sqlschema.SQLite, "main", s.Table, c.zone)
		if !s.View {
			err = readDeclarations(ctx, tx, s, r)
		}
		schema = r.Finish()
		return err
	})
	return schema, err
}

func readDeclarations(ctx context.Context, tx *sql.Tx, s *shape, r *sqlschema.Reader) error {
	r.ReadTable(s.definition)
	all, err := attachments(ctx, tx)
	if err != nil {
		return err
	}
	builtIn, err := queryTexts(ctx, tx, "SELECT name FROM pragma_function_list WHERE name <> ?", momentFunction)
	if err != nil {
		return err
	}
	needsObjects := func(sql string) bool {
		return slices.ContainsFunc(sqlschema.SQLite.Calls(sql), func(function string) bool { return !slices.Contains(builtIn, function) })
	}
	for _, a := range all {
		if a.kind == "trigger" && sameName(a.table, s.Name) {
			r.Others = append(r.Others, "the trigger "+a.name)
		} else if a.kind == "index" && sameName(a.table, s.Name) {
			tokens := tokenize(a.definition)
			r.ReadIndex(a.name, a.definition, needsObjects(span(a.definition, tokens[findToken(tokens, "("):])))
		}
	}
	for i := range r.Checks {
		r.Checks[i].NeedsObjects = needsObjects(r.Checks[i].Condition)
	}
	for i := range r.Columns {
		column := &r.Columns[i]
		column.DefaultNeedsObjects = needsObjects(column.Default)
		column.AutoIncrement = len(s.unique) > 0 && s.unique[0].name == "" && s.unique[0].parts[0].column.String == column.Name // the rowid
		column.Collation = strings.TrimPrefix(strings.ToUpper(column.Collation), binary)
		switch column.Collation {
		case "":
		case noCase:
			column.Folds = "ignores the case of ASCII letters"
		case rightTrim:
			column.Folds = "ignores trailing spaces"
		default:
			column.Folds = "compares by the collation " + column.Collation
		}
	}
	for i := 0; i < len(r.ForeignKeys) && err == nil; i++ {
		err = resolveParent(ctx, tx, &r.ForeignKeys[i])
	}
	return err
}

// resolveParent spells a key's parent as the list of tables does, and names the columns that it implies.
func resolveParent(ctx context.Context, tx *sql.Tx, key *connectors.Reference) error {
	listed, err := queryTexts(ctx, tx, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE", key.Parent)
	if len(listed) == 0 {
		return err
	}
	key.Parent = listed[0]
	if key.ParentColumns == nil {
		key.ParentColumns, err = queryTexts(ctx, tx, "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", key.Parent)
	}
	return err
}

func (c *catalog) OtherObjects(ctx context.Context) (objects []string, err error) {
	err = c.db.read(ctx, func(tx *sql.Tx) error {
		objects, err = queryTexts(ctx, tx, `SELECT iif(type = 'view', 'the view ', 'the virtual table ') || name FROM pragma_table_list
			WHERE schema = 'main' AND type IN ('view', 'virtual') ORDER BY 1`)
		return err
	})
	return objects, err
}

// tailored makes a key that counts signed, since only an INTEGER can count.
func tailored(spec connectors.TargetSpec, field connectors.Column) connectors.Column {
	if len(spec.Table.Key) == 1 && sqltarget.CountsByKey(spec, field.Name) {
		field.Unsigned = false
	}
	return field
}

// collationOf is that of a field's source, if it is one of SQLite's own and not the default.
func collationOf(spec connectors.TargetSpec, field string) string {
	source := spec.Schema.Field(field)
	if source == nil || source.Changed || source.Driver != driverName || source.Collation != noCase && source.Collation != rightTrim {
		return ""
	}
	return source.Collation
}

func (dst *sink) PlanSchema(ctx context.Context, specs []connectors.TargetSpec) (connectors.SchemaPlan, error) {
	server := sqlschema.Server{Dialect: sqlschema.SQLite, Zone: dst.schema.zone, Table: quote, Declare: dst.Dialect.Declare}
	err := dst.db.read(ctx, func(tx *sql.Tx) error {
		all, err := queryAll(ctx, tx, func(a *attachment) []any { return []any{&a.kind, &a.name, &a.table, &a.definition} },
			"SELECT type, name, tbl_name, coalesce(sql, '') FROM sqlite_schema")
		for _, a := range all {
			if a.kind == "index" {
				server.InUse = append(server.InUse, sqlschema.Name{Kind: connectors.PartIndex, Table: a.table, Name: a.name})
				continue
			}
			server.InUse = append(server.InUse, sqlschema.Name{Name: a.name})
			items, _ := splitList(tokenize(a.definition))
			for _, item := range items {
				if kind, name := constraintIn(item); kind != "" && a.kind == "table" {
					server.InUse = append(server.InUse, sqlschema.Name{Kind: kind, Table: a.table, Name: name})
				}
			}
		}
		return err
	})
	if err != nil {
		return connectors.SchemaPlan{}, err
	}
	return server.Plan(ctx, specs)
}

// constraintIn tells which named check or foreign key an item of a CREATE TABLE is, if any.
func constraintIn(item []token) (connectors.PartKind, string) {
	switch {
	case len(item) < 3 || !item[0].is("CONSTRAINT"):
		return "", ""
	case item[2].is("CHECK"):
		return connectors.PartCheck, item[1].name()
	case item[2].is("FOREIGN"):
		return connectors.PartForeignKey, item[1].name()
	default:
		return "", ""
	}
}

// BuildParts builds the table again for anything but an index, since SQLite can add no constraint.
func (dst *sink) BuildParts(ctx context.Context, spec connectors.TargetSpec, parts []connectors.SchemaPart) error {
	part := parts[0]
	err := dst.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		switch part.Kind {
		case connectors.PartIndex:
			return execAll(ctx, tx, part.Definition)
		case connectors.PartColumn:
			return rebuild(ctx, tx, part.Table, func(s *shape, items [][]token, texts []string) []string {
				for _, part := range parts {
					part.Rules.NotNull = part.Rules.NotNull || sqltarget.IsRequired(spec, part.Name)
					if i := connectors.ColumnIndex(s.Columns, part.Name); i >= 0 {
						texts[i] = ruleColumn(s, items[i], collationOf(spec, part.Name), part.Rules)
					}
				}
				return texts
			})
		case connectors.PartForeignKey:
			if err := checkParents(ctx, tx, part); err != nil {
				return err
			}
		}
		return rebuild(ctx, tx, part.Table, func(_ *shape, _ [][]token, texts []string) []string { return append(texts, part.Definition) })
	})
	if resultCode(err) == sqlite3.SQLITE_CONSTRAINT {
		return connectors.Conflict(err)
	}
	return err
}

func checkParents(ctx context.Context, tx *sql.Tx, part connectors.SchemaPart) error {
	key := sqltarget.ForeignKey{Parent: tableName(part.Parent), Columns: part.Key.Columns, ParentColumns: part.Key.ParentColumns}
	orphans, err := queryTexts(ctx, tx, fmt.Sprintf("SELECT '' FROM %s AS %s WHERE %s LIMIT 1", quote(part.Table), quote(sqltarget.StoredAlias), key.LacksParent(quote, "")))
	if len(orphans) > 0 {
		return sqlschema.ErrOrphans(part)
	}
	return err
}

// ruleColumn replaces all that follows a column's type.
func ruleColumn(s *shape, item []token, collation string, rules connectors.ColumnRules) string {
	if end := findConstraint(item[1:]); end >= 0 {
		item = item[:1+end]
	}
	text := span(s.definition, item)
	if collation != "" {
		text += " COLLATE " + collation
	}
	if rules.NotNull {
		text += " NOT NULL"
	}
	if rules.Default != "" {
		text += " DEFAULT " + rules.Default
	}
	return text
}

// rebuild makes a table again with the columns and constraints that edit gives, unless they are the same.
func rebuild(ctx context.Context, tx *sql.Tx, table string, edit func(s *shape, items [][]token, texts []string) []string) error {
	s, err := sourceShape(ctx, tx, table)
	if err != nil {
		return err
	}
	items, _ := splitList(tokenize(s.definition))
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = span(s.definition, item)
	}
	edited := edit(s, items, slices.Clone(texts))
	all, err := attachments(ctx, tx)
	if err != nil || slices.Equal(edited, texts) {
		return err
	}
	err = execAll(ctx, tx, remake(s, sqltarget.Reshape{}, withItems(s, edited), all)...)
	if err != nil {
		_, _ = tx.ExecContext(context.WithoutCancel(ctx), endLegacyRename) // a rollback leaves it on
	}
	return err
}

func (dst *sink) DropPart(ctx context.Context, table string, kind connectors.PartKind, name string) error {
	return dst.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		if kind == connectors.PartIndex {
			found, err := queryTexts(ctx, tx, "SELECT name FROM pragma_index_list(?) WHERE name = ?", table, name)
			if len(found) == 0 {
				return err
			}
			return execAll(ctx, tx, "DROP INDEX "+quote(name))
		}
		return rebuild(ctx, tx, table, func(s *shape, items [][]token, texts []string) []string {
			if i := connectors.ColumnIndex(s.Columns, name); kind == connectors.PartColumn && i >= 0 {
				texts[i] = ruleColumn(s, items[i], "", connectors.ColumnRules{NotNull: slices.Contains(s.Key, name)})
			}
			for i, item := range items {
				if itsKind, itsName := constraintIn(item); itsKind == kind && itsName == name {
					return slices.Delete(texts, i, i+1)
				}
			}
			return texts
		})
	})
}
