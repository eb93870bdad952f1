package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// catalog lists and describes the file's tables, and tells how their values compare.
type catalog struct {
	db   *database
	zone *time.Location
}

// shape is all that the file says about one table, as of a schema version.
type shape struct {
	connectors.Table
	version    int64
	definition string
	hasRowid   bool
	virtual    bool
	details    []columnDetail
	// unique has the primary key first.
	unique []uniqueIndex
	// collations are those of the index behind Key.
	collations []string
}

type columnDetail struct {
	name, declared                 string
	notNull, hasDefault, generated bool
	primary                        bool
}

type uniqueIndex struct {
	name, definition string
	primary, partial bool
	parts            []indexPart
}

// indexPart has no column where the index is on an expression.
type indexPart struct {
	column    sql.NullString
	collation string
}

// columns lists the index's columns, or nothing if it is partial or has an expression.
func (u uniqueIndex) columns() (names []string) {
	for _, part := range u.parts {
		if u.partial || !part.column.Valid {
			return nil
		}
		names = append(names, part.column.String)
	}
	return names
}

func (c *catalog) Tables(ctx context.Context) (names []string, err error) {
	err = c.db.read(ctx, func(tx *sql.Tx) error {
		names, err = queryTexts(ctx, tx, `SELECT name FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow' ORDER BY name`)
		return err
	})
	return slices.DeleteFunc(names, func(name string) bool { return isReserved(name) || connectors.IsStandIn(name) }), err
}

// isReserved reports whether a name is kept for SQLite's own tables or for capture.
func isReserved(name string) bool {
	return !connectors.IsStandIn(name) && slices.ContainsFunc([]string{"sqlite_", hiddenPrefix}, func(prefix string) bool {
		return sameName(name[:min(len(name), len(prefix))], prefix)
	})
}

func (c *catalog) Describe(ctx context.Context, table string) (described connectors.Table, err error) {
	err = c.db.read(ctx, func(tx *sql.Tx) error {
		s, err := sourceShape(ctx, tx, table)
		if err == nil {
			described = s.Table
		}
		return err
	})
	return described, err
}

func noTable(name string) error { return fmt.Errorf("%w: %q", connectors.ErrNoTable, name) }

// sourceShape wants the name spelled exactly, so that a table has only one.
func sourceShape(ctx context.Context, tx *sql.Tx, name string) (*shape, error) {
	s, err := loadShape(ctx, tx, name)
	if err == nil && s.Name != name {
		return nil, noTable(name)
	}
	return s, err
}

// expectShape finds a table in a read transaction, if it is still as described.
func (rd *reader) expectShape(ctx context.Context, tx *sql.Tx, table connectors.Table) (*shape, error) {
	version, err := schemaVersion(ctx, tx)
	if err != nil {
		return nil, err
	}
	cached, _ := rd.shapes.Load(table.Name)
	s, ok := cached.(*shape)
	if !ok || s.version != version {
		if s, err = sourceShape(ctx, tx, table.Name); err != nil {
			return nil, err
		}
		rd.shapes.Store(table.Name, s)
	}
	keyChanged := !table.KeyDeclared && len(table.Key) > 0 && !slices.Equal(s.Key, table.Key)
	if keyChanged || !slices.EqualFunc(s.Columns, table.Columns, connectors.Column.Equal) {
		return nil, fmt.Errorf("%s: %w", table.Name, connectors.ErrSchemaChanged)
	}
	return s, nil
}

func loadShape(ctx context.Context, tx *sql.Tx, name string) (*shape, error) {
	s := new(shape)
	var strict bool
	err := tx.QueryRowContext(ctx, `SELECT l.name, l.type = 'view', l.type = 'virtual', l.type = 'table' AND NOT l.wr, l.strict, s.sql
		FROM pragma_table_list(?) l JOIN sqlite_schema s ON s.name = l.name AND s.type <> 'trigger' WHERE l.schema = 'main'`, name).
		Scan(&s.Name, &s.View, &s.virtual, &s.hasRowid, &strict, &s.definition)
	if errors.Is(err, sql.ErrNoRows) || isReserved(name) {
		return nil, noTable(name)
	}
	if err == nil {
		s.version, err = schemaVersion(ctx, tx)
	}
	if err == nil {
		err = s.loadColumns(ctx, tx, strict)
	}
	if err == nil {
		err = s.loadIndexes(ctx, tx)
	}
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", name, err)
	}
	s.View = s.View || s.virtual
	s.chooseKey()
	return s, nil
}

func (s *shape) loadColumns(ctx context.Context, tx *sql.Tx, strict bool) (err error) {
	s.details, err = queryAll(ctx, tx, func(d *columnDetail) []any {
		return []any{&d.name, &d.declared, &d.notNull, &d.hasDefault, &d.generated, &d.primary}
	}, `SELECT name, type, "notnull", upper(coalesce(dflt_value, 'NULL')) <> 'NULL', hidden > 1, pk > 0
		FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid`, s.Name)
	for _, detail := range s.details {
		if strict && sameName(detail.declared, "ANY") {
			detail.declared = "" // elsewhere, that name would convert text to numbers
		}
		column := describeColumn(detail.name, detail.declared)
		column.Nullable = !detail.notNull && !detail.primary
		s.Columns = append(s.Columns, column)
	}
	return err
}

func (s *shape) loadIndexes(ctx context.Context, tx *sql.Tx) (err error) {
	s.unique, err = queryAll(ctx, tx, func(u *uniqueIndex) []any { return []any{&u.name, &u.primary, &u.partial, &u.definition} },
		`SELECT l.name, l.origin = 'pk', l.partial, coalesce(s.sql, '') FROM pragma_index_list(?) l
		LEFT JOIN sqlite_schema s ON s.type = 'index' AND s.name = l.name WHERE l."unique" ORDER BY l.origin <> 'pk', l.name`, s.Name)
	for i := 0; i < len(s.unique) && err == nil; i++ {
		s.unique[i].parts, err = queryAll(ctx, tx, func(p *indexPart) []any { return []any{&p.column, &p.collation} },
			`SELECT name, coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno`, s.unique[i].name)
	}
	// An INTEGER PRIMARY KEY is the rowid, and has no index of its own.
	i := slices.IndexFunc(s.details, func(d columnDetail) bool { return d.primary })
	if i >= 0 && s.hasRowid && (len(s.unique) == 0 || !s.unique[0].primary) {
		s.details[i].notNull, s.details[i].hasDefault = true, true
		part := indexPart{sql.NullString{String: s.details[i].name, Valid: true}, binary}
		s.unique = slices.Insert(s.unique, 0, uniqueIndex{primary: true, parts: []indexPart{part}})
	}
	return err
}

// binary is the collation that compares text exactly.
const binary = "BINARY"

func (s *shape) chooseKey() {
	for _, index := range s.unique {
		if names := index.columns(); names != nil && (index.primary || !slices.ContainsFunc(names, s.mayBeNull)) {
			s.Key = names
			for _, part := range index.parts {
				s.collations = append(s.collations, part.collation)
			}
			return
		}
	}
}

// mayBeNull is true even of a primary key that does not say NOT NULL.
func (s *shape) mayBeNull(column string) bool {
	return !s.details[connectors.ColumnIndex(s.Columns, column)].notNull
}

// rowid is a name for the rowid that no column hides, or "".
func (s *shape) rowid() string {
	for _, name := range []string{"_rowid_", "rowid", "oid"} {
		if s.hasRowid && !slices.ContainsFunc(s.details, func(d columnDetail) bool { return sameName(d.name, name) }) {
			return name
		}
	}
	return ""
}

// collate makes a comparison with a part of the key use the key's index.
func (s *shape) collate(key []string, part int) string {
	if !slices.Equal(key, s.Key) {
		return ""
	}
	return " COLLATE " + quote(s.collations[part])
}

// eachPart spells every part of a key, given its position and its quoted name.
func eachPart(key []string, separator string, spell func(i int, column string) string) string {
	i := -1
	return sqltarget.List(key, separator, func(name string) string { i++; return spell(i, quote(name)) })
}
