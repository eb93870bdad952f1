package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// targetSchema describes and alters target tables, inside its caller's transaction.
type targetSchema struct{ zone *time.Location }

// targetTable describes a table for writing. A column that copies one of its own
// type also takes what does not fit that type, just as the original did.
func (ts *targetSchema) targetTable(s *shape, spec connectors.TargetSpec) sqltarget.Table {
	table := sqltarget.Table{Name: s.Name, Mark: sqltarget.FindMark(s.definition), SameName: sameName, Zone: ts.zone}
	codecs := newCodecs(s.Columns, spec.Table.Key, ts.zone)
	origins := s.origins()
	for i, detail := range s.details {
		if origins[i].IsOwn() { // any other column may already hold keys as plain JSON
			codecs[i].spellKey = sqltarget.NestedKeyText
		}
		column := sqltarget.Column{
			Column: s.Columns[i], Automatic: detail.hasDefault, Generated: detail.generated, JSON: codecs[i].json, Origin: origins[i], Store: codecs[i].encode,
		}
		if slices.ContainsFunc(spec.Table.Columns, func(field connectors.Column) bool {
			return sameName(field.Name, column.Name) && field.Driver == driverName && sameName(field.Native, column.Native)
		}) {
			column.Store = codecs[i].encodeLoosely
		}
		table.Columns = append(table.Columns, column)
	}
	for _, unique := range s.unique {
		index := sqltarget.Index{Name: cmp.Or(unique.name, "PRIMARY KEY"), Columns: unique.columns(), Primary: unique.primary, Loose: map[string]string{}}
		for _, part := range unique.parts {
			if !sameName(part.collation, binary) {
				index.Loose[part.column.String] = part.collation
			}
		}
		if index.Columns != nil {
			table.Unique = append(table.Unique, index)
		}
	}
	return table
}

func (ts *targetSchema) loadLayout(ctx context.Context, tx *sql.Tx, spec connectors.TargetSpec) (*layout, error) {
	s, err := targetShape(ctx, tx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, noTable(spec.Table.Name)
	}
	table := ts.targetTable(s, spec)
	l := &layout{shape: s, hasConflictClause: findToken(tokenize(s.definition), "CONFLICT") >= 0}
	if l.fileKeys, err = loadForeignKeys(ctx, tx); err != nil {
		return nil, err
	}
	table.Links = s.links(l.fileKeys)
	if l.Layout, err = sqltarget.NewLayout(table, spec); err != nil {
		return nil, err
	}
	l.StrayKey = l.strayKey
	byKey := *s
	byKey.Key = l.Names(l.Key)
	byKey.collations = nil
	l.byKey = &byKey
	index, _ := table.KeyIndex(spec.Table.Key)
	for _, position := range l.Key {
		collation, loose := index.Loose[s.Columns[position].Name]
		if !loose {
			collation = binary
		}
		byKey.collations = append(byKey.collations, collation)
		l.keys = append(l.keys, newCodecs(s.Columns[position:position+1], byKey.Key, ts.zone)...)
	}
	return l, nil
}

// Alter makes all the changes or none.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	return t.reshape(ctx, func(tx *sql.Tx, l *layout) (connectors.TargetSpec, error) {
		spec := l.Spec
		for _, change := range changes {
			if err := t.schema.alterColumn(ctx, tx, spec, change); err != nil {
				return spec, fmt.Errorf("alter table %s: %w", l.Name, err)
			}
			spec = sqltarget.Altered(spec, change)
		}
		return spec, nil
	})
}

// reshape runs DDL in one transaction, which gives the spec as it is afterwards.
func (t *target) reshape(ctx context.Context, change func(*sql.Tx, *layout) (connectors.TargetSpec, error)) error {
	var altered *layout
	err := t.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		l, err := t.current(ctx, tx)
		if err != nil {
			return err
		}
		spec, err := change(tx, l)
		if err == nil {
			altered, err = t.schema.loadLayout(ctx, tx, spec)
		}
		return err
	})
	if err == nil {
		t.layout.Store(altered)
	}
	return err
}

func (ts *targetSchema) alterColumn(ctx context.Context, tx *sql.Tx, spec connectors.TargetSpec, change connectors.ColumnChange) error {
	s, err := loadShape(ctx, tx, spec.Table.Name)
	if err != nil {
		return err
	}
	if err := checkNewColumns([]connectors.Column{change.To}); err != nil {
		return err
	}
	table := ts.targetTable(s, spec)
	step, position, err := table.Step(change)
	alter := "ALTER TABLE " + quote(s.Name)
	switch step {
	case sqltarget.StepAdd:
		return execAll(ctx, tx, alter+" ADD COLUMN "+defineColumn(change.To, spec))
	case sqltarget.StepDrop:
		return execAll(ctx, tx, alter+" DROP COLUMN "+quote(change.From))
	case sqltarget.StepChange:
		old := &table.Columns[position]
		if !sameName(old.Native, declareType(change.To)) && !old.FollowsValues(spec) {
			err = ts.retype(ctx, tx, s, position, change.To, old.Origin, spec.Table.Key)
		}
		if err == nil && old.Name != change.To.Name {
			err = execAll(ctx, tx, alter+" RENAME COLUMN "+quote(old.Name)+" TO "+quote(change.To.Name))
		}
	case sqltarget.StepNone:
	}
	return err
}

// retype builds the table again, since SQLite cannot change a column's type. It
// keeps the rest of the definition, the indexes, and all triggers but those of
// capture, whose absence makes a flow that reads this table load it again.
func (ts *targetSchema) retype(ctx context.Context, tx *sql.Tx, s *shape, position int, field connectors.Column, origin sqltarget.Origin, key []string) error {
	const renamed = hiddenPrefix + "retyped"
	attached, err := queryTexts(ctx, tx, `SELECT sql FROM sqlite_schema
		WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL AND instr(name, ?) <> 1`, s.Name, hiddenPrefix)
	if err != nil {
		return err
	}
	// The legacy rename leaves views and foreign keys pointing at the name.
	err = execAll(ctx, tx, "PRAGMA legacy_alter_table = ON", "ALTER TABLE "+quote(s.Name)+" RENAME TO "+renamed)
	if _, reset := tx.ExecContext(ctx, "PRAGMA legacy_alter_table = OFF"); err != nil || reset != nil {
		return cmp.Or(err, reset)
	}
	if err := execAll(ctx, tx, withType(s.definition, position, notedType(field, origin.IsOwn()))); err != nil {
		return err
	}
	old := s.Columns[position]
	codecs := newCodecs([]connectors.Column{old, describeColumn(old.Name, declareType(field))}, key, ts.zone)
	if err := copyRows(ctx, tx, s, renamed, origin, &codecs[0], &codecs[1]); err != nil {
		return err
	}
	return execAll(ctx, tx, append([]string{"DROP TABLE " + renamed}, attached...)...)
}

// withType replaces the type of one column in a CREATE TABLE.
func withType(definition string, position int, declared string) string {
	columns, _ := splitList(tokenize(definition))
	column := columns[position]
	if end := findConstraint(column[1:]); end >= 0 {
		column = column[:1+end]
	}
	return definition[:column[0].end] + " " + declared + definition[column[len(column)-1].end:]
}

// copyRows fills the table from its old self, and converts one column. A value
// that the new type cannot hold is kept as it was.
func copyRows(ctx context.Context, tx *sql.Tx, s *shape, source string, origin sqltarget.Origin, from, to *codec) error {
	var names []string
	for _, detail := range s.details {
		if !detail.generated {
			names = append(names, detail.name)
		}
	}
	insert, err := tx.PrepareContext(ctx, fmt.Sprintf("INSERT OR ABORT INTO %s (%s) VALUES (%s)", quote(s.Name), quoteAll(names), placeholders(len(names))))
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	converted := slices.Index(names, from.Name)
	rows := runQuery(ctx, tx, fmt.Sprintf("SELECT %s FROM %s t", selectList(names), source))
	for rows.next() {
		values := storedValues(rows.cells)
		if converted >= 0 && !values[converted].IsNull() {
			if stored, err := to.encode(asWritten(from.decode(values[converted]), origin, to)); err == nil {
				values[converted] = stored
			}
		}
		_, rows.err = insert.ExecContext(ctx, arguments(values)...)
	}
	return rows.close()
}

var _ connectors.WideningTarget = (*target)(nil)

func (t *target) Widenings(ctx context.Context, writes []connectors.Write) (wider []connectors.Column, err error) {
	if !t.layout.Load().IsOutgrown(writes) {
		return nil, nil
	}
	err = t.db.read(ctx, func(tx *sql.Tx) error {
		l, err := t.current(ctx, tx)
		if err != nil {
			return err
		}
		wider, err = l.Widenings(writes, quote, func(condition string) (found bool, err error) {
			err = tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+quote(l.Name)+" WHERE "+condition+")").Scan(&found)
			return found, err
		})
		return err
	})
	return wider, err
}

// Widen builds the table again in one transaction.
func (t *target) Widen(ctx context.Context, wider connectors.Column) error {
	return t.reshape(ctx, func(tx *sql.Tx, l *layout) (connectors.TargetSpec, error) {
		position, err := l.Own(wider.Name)
		if err != nil {
			return l.Spec, err
		}
		old := &l.Columns[position]
		if err := t.schema.retype(ctx, tx, l.shape, position, wider, old.Origin, l.Spec.Table.Key); err != nil {
			return l.Spec, sqltarget.ErrNotWidened(old, declareType(wider), err)
		}
		return l.Spec, nil
	})
}

// notedType is a field's type, behind the comment that lets its column be widened.
func notedType(field connectors.Column, noted bool) string {
	declared := declareType(field)
	if !noted || declared == "" {
		return declared
	}
	return "/* " + sqltarget.Note(field, declared) + " */ " + declared
}

// origins reads the comment between each column's name and its type.
func (s *shape) origins() []sqltarget.Origin {
	origins := make([]sqltarget.Origin, len(s.Columns))
	columns, _ := splitList(tokenize(s.definition))
	for i, column := range columns[:min(len(columns), len(origins))] {
		if len(column) > 1 {
			comment := strings.Trim(s.definition[column[0].end:column[1].start], "/* ")
			origins[i] = sqltarget.ReadNote(comment, s.Columns[i].Native)
		}
	}
	return origins
}

// asWritten gives back what a column's type has not kept of a value, as far as a wider one shows it.
func asWritten(v connectors.Value, origin sqltarget.Origin, to *codec) connectors.Value {
	switch {
	case origin.Kind == connectors.KindDecimal && v.Kind() == connectors.KindText && looksNumeric(v.Text()):
		return connectors.Decimal(v.Text()) // in a spelling that decode does not know
	case !to.json:
	case origin.Kind == connectors.KindBSON && to.key:
		return sqltarget.Tagged(origin.Kind, v)
	case origin.IsOwn() && v.Kind() == connectors.KindFloat && !v.IsExtreme() && v.Float() == float64(int64(v.Float())):
		return connectors.Int(int64(v.Float()))
	}
	return v
}
