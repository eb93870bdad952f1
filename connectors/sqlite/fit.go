package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// fitDialect is the [sqltarget.Dialect] of SQLite.
type fitDialect struct{ *sink }

func (d fitDialect) Describe(ctx context.Context, spec connectors.TargetSpec) (table sqltarget.Table, err error) {
	err = d.withShape(ctx, spec.Table.Name, func(tx *sql.Tx, s *shape) error {
		keys, err := loadForeignKeys(ctx, tx)
		table = d.schema.targetTable(s, spec)
		table.Links = s.links(keys)
		return err
	})
	return table, err
}

func (d fitDialect) withShape(ctx context.Context, table string, use func(*sql.Tx, *shape) error) error {
	return d.db.read(ctx, func(tx *sql.Tx) error {
		s, err := targetShape(ctx, tx, table)
		if err != nil {
			return err
		}
		if s == nil {
			return noTable(table)
		}
		return use(tx, s)
	})
}

func (d fitDialect) Declare(_ context.Context, spec connectors.TargetSpec) (declared []sqltarget.Declared, _ error) {
	fields := sqltarget.NewColumns(spec)
	if err := checkNewColumns(fields); err != nil && !spec.Table.Open {
		return nil, err
	}
	for _, field := range fields {
		field = tailored(spec, field)
		column := sqltarget.Declared{Column: describeColumn(field.Name, declareType(field)), SQL: notedType(field, spec.Table.Open)}
		column.HasCollation = collationOf(spec, field.Name) != ""
		column.IsTailored = column.HasCollation
		if spec.Table.Open {
			column.Origin = sqltarget.ReadNote(sqltarget.Note(field, column.Native), column.Native)
		}
		declared = append(declared, column)
	}
	return declared, nil
}

func (d fitDialect) Create(_ context.Context, spec connectors.TargetSpec) ([]string, error) {
	return []string{createStatement(spec)}, checkNewColumns(sqltarget.NewColumns(spec))
}

// attachment is an index, a trigger or a view.
type attachment struct{ kind, name, table, definition string }

// attachments leaves out the triggers of capture, whose absence makes a flow that reads the table load it again.
func attachments(ctx context.Context, tx *sql.Tx) ([]attachment, error) {
	return queryAll(ctx, tx, func(a *attachment) []any { return []any{&a.kind, &a.name, &a.table, &a.definition} },
		`SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL AND instr(name, ?) <> 1`, hiddenPrefix)
}

func mentions(tokens []token, name string) bool {
	return slices.ContainsFunc(tokens, func(t token) bool { return t.text[0] != '\'' && sameName(t.name(), name) })
}

// Dependents goes by the names that a definition has in it.
func (d fitDialect) Dependents(ctx context.Context, table sqltarget.Table, column string) (dependents []sqltarget.Dependent, err error) {
	err = d.db.read(ctx, func(tx *sql.Tx) error {
		all, err := attachments(ctx, tx)
		for _, a := range all {
			switch tokens := tokenize(a.definition); {
			case !mentions(tokens, table.Name) || !mentions(tokens, column):
			case a.kind != "index":
				dependents = append(dependents, sqltarget.Dependent{Name: "the " + a.kind + " " + a.name})
			case sameName(a.table, table.Name):
				dependents = append(dependents, sqltarget.Dependent{Name: a.name, Index: true})
			}
		}
		return err
	})
	return dependents, err
}

func (d fitDialect) HasValues(ctx context.Context, table, column string) (found bool, err error) {
	err = d.db.read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+quote(table)+" WHERE "+quote(column)+" IS NOT NULL)").Scan(&found)
	})
	return found, err
}

const endLegacyRename = "PRAGMA legacy_alter_table = OFF"

func (d fitDialect) Run(ctx context.Context, _ string, statements []string) error {
	return d.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		err := execAll(ctx, tx, statements...)
		if err != nil {
			_, _ = tx.ExecContext(context.WithoutCancel(ctx), endLegacyRename) // a rollback leaves it on
		}
		return err
	})
}

// Spell gives one transaction. SQLite can only add a column, so for anything else the table is built again.
func (d fitDialect) Spell(ctx context.Context, r sqltarget.Reshape) (transactions [][]string, err error) {
	table := quote(r.Table.Name)
	var statements []string
	others := r.Before
	others.Add = nil
	if others.IsEmpty() && r.After.IsEmpty() {
		for _, added := range r.Before.Add {
			statements = append(statements, "ALTER TABLE "+table+" ADD COLUMN "+defineDeclared(added))
		}
		if r.StandIn != "" {
			statements = append(statements, "DELETE FROM "+table, r.CopyRows(quote, table, quote(r.StandIn)))
		}
		return [][]string{statements}, nil
	}
	err = d.withShape(ctx, r.Table.Name, func(tx *sql.Tx, s *shape) error {
		all, err := attachments(ctx, tx)
		statements = remake(s, r, redefine(s, r), all)
		return err
	})
	return [][]string{statements}, err
}

func defineDeclared(c sqltarget.Declared) string {
	return strings.TrimSpace(quote(c.Name) + " " + c.SQL)
}

// remake keeps the table's indexes and triggers. The legacy rename leaves views and foreign keys pointing at its name.
func remake(s *shape, r sqltarget.Reshape, definition string, all []attachment) []string {
	const former = hiddenPrefix + "former"
	table, source := quote(s.Name), r.StandIn
	if source == "" {
		source = former
		for _, detail := range s.details {
			if !detail.generated && !slices.Contains(r.After.Drop, detail.name) {
				r.Copied = append(r.Copied, detail.name)
			}
		}
	}
	statements := []string{
		"PRAGMA legacy_alter_table = ON", "ALTER TABLE " + table + " RENAME TO " + former, endLegacyRename,
		definition, r.CopyRows(quote, table, quote(source)), "DROP TABLE " + former,
	}
	for _, a := range all {
		isKey := slices.ContainsFunc(r.Before.DropKeys, func(key sqltarget.Index) bool { return key.Name == a.name })
		if a.kind != "view" && sameName(a.table, s.Name) && !isKey && !slices.Contains(r.After.DropIndexes, a.name) {
			statements = append(statements, a.definition)
		}
	}
	return statements
}

// redefine edits the table's CREATE TABLE, and keeps all that the change does not touch.
func redefine(s *shape, r sqltarget.Reshape) string {
	items, _ := splitList(tokenize(s.definition))
	var parts []string
	for i, item := range items[:len(s.Columns)] {
		if !slices.Contains(r.After.Drop, s.Columns[i].Name) {
			parts = append(parts, redefineColumn(s.definition, item, s.Columns[i].Name, r))
		}
	}
	for _, added := range r.Before.Add {
		parts = append(parts, defineDeclared(added)+requirement(added.Name, r))
	}
	for _, item := range items[len(s.Columns):] {
		if !slices.ContainsFunc(r.Before.DropKeys, func(key sqltarget.Index) bool { return declaresKey(item, key) }) {
			parts = append(parts, span(s.definition, item))
		}
	}
	if r.After.AddKey != "" {
		parts = append(parts, r.After.AddKey+" ("+quoteAll(r.Spec.Table.Key)+")")
	}
	return withItems(s, parts)
}

// withItems is the table's CREATE TABLE with other columns and constraints.
func withItems(s *shape, parts []string) string {
	items, rest := splitList(tokenize(s.definition))
	definition := s.definition[:items[0][0].start] + strings.Join(parts, ",\n  ") + "\n)"
	if len(rest) > 0 {
		definition += " " + span(s.definition, rest)
	}
	return definition
}

// requirement ends the definition of a column of the new key that may not be null.
func requirement(column string, r sqltarget.Reshape) string {
	if r.After.AddKey != "" && sqltarget.IsRequired(r.Spec, column) {
		return " NOT NULL"
	}
	return ""
}

func redefineColumn(definition string, item []token, name string, r sqltarget.Reshape) string {
	typed, constraints := item, []token(nil)
	if end := findConstraint(item[1:]); end >= 0 {
		typed, constraints = item[:1+end], item[1+end:]
	}
	text := span(definition, typed)
	for _, c := range slices.Concat(r.Before.Convert, r.Before.Retype, r.After.Convert) {
		if c.From.Name == name {
			text = defineDeclared(c.To)
		}
	}
	required := requirement(name, r)
	isRelaxed := slices.ContainsFunc(r.Before.Relax, func(c sqltarget.Column) bool { return c.Name == name })
	pieces := [][]token{constraints}
	for i := 1; i < len(constraints) && (isRelaxed || required != ""); i++ {
		if constraints[i-1].is("NOT") && constraints[i].is("NULL") {
			pieces = [][]token{constraints[:i-1], constraints[i+1:]}
			break
		}
	}
	for _, piece := range pieces {
		if len(piece) > 0 {
			text += " " + span(definition, piece)
		}
	}
	return text + required
}

// declaresKey reports whether a table's constraint is the one behind an index.
func declaresKey(constraint []token, key sqltarget.Index) bool {
	if key.Primary {
		return findToken(constraint, "PRIMARY") >= 0
	}
	columns, _ := splitList(constraint)
	isOther := func(column []token) bool {
		return !slices.ContainsFunc(key.Columns, func(name string) bool { return sameName(name, column[0].name()) })
	}
	return findToken(constraint, "UNIQUE") >= 0 && len(columns) == len(key.Columns) && !slices.ContainsFunc(columns, isOther)
}
