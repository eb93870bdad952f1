package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/statement"
	"tap/connectors/mysql/internal/storage"
)

// targetTable is what writing needs to know of a table.
type targetTable struct {
	sqltarget.Table
	flavor
	codecs []*storage.Codec
	// engine is empty for a view.
	engine         string
	transactional  bool
	hasForeignKeys bool
	refersToItself bool
	maxPacket      int
}

// targetLayout is how a flow's writes land in a table.
type targetLayout struct {
	*sqltarget.Layout
	table *targetTable
}

func (c *conn) loadTargetLayout(ctx context.Context, spec connectors.TargetSpec) (*targetLayout, error) {
	table, err := c.describeTarget(ctx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	if err := table.checkEngine(); err != nil {
		return nil, err
	}
	layout, err := sqltarget.NewLayout(table.Table, spec)
	return &targetLayout{layout, table}, err
}

func (t *targetTable) checkEngine() error {
	switch {
	case t.engine == "":
		return connectors.WithRemedy(fmt.Errorf("%s is a view", t.Name), "write to a table")
	case !t.transactional:
		return connectors.WithRemedy(fmt.Errorf("table %q uses the %s engine, which can lose a write or keep half of one", t.Name, t.engine),
			"run ALTER TABLE %s ENGINE = InnoDB", quoteName(t.Name))
	default:
		return nil
	}
}

func (c *conn) describeTarget(ctx context.Context, name string) (*targetTable, error) {
	t := &targetTable{Table: sqltarget.Table{Name: name, SameName: sameColumnName}, flavor: c.flavor}
	err := c.with(ctx, func(s *session) error {
		found, err := s.define(name)
		if err == nil {
			err = c.loadTargetColumns(s, t, found)
		}
		if err == nil {
			err = t.loadIndexes(s, found)
		}
		if err == nil {
			err = t.loadFacts(s)
		}
		if err == nil {
			err = c.loadForeignKeys(s, t)
		}
		return err
	})
	return t, c.explainRead(name, err)
}

func (c *conn) loadTargetColumns(s *session, t *targetTable, found definition) error {
	// MariaDB gives a default as SQL.
	rows, err := s.rows("SELECT COLUMN_NAME, " + c.either("COLUMN_DEFAULT IS NOT NULL", "COLUMN_DEFAULT <> 'NULL'") + ", EXTRA, COLUMN_COMMENT FROM information_schema.COLUMNS " +
		"WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = " + quoteText(t.Name))
	if err != nil {
		return err
	}
	for _, described := range found.Columns {
		i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == described.Name })
		if i < 0 {
			return connectors.Transient(fmt.Errorf("%s: %w", t.Name, connectors.ErrSchemaChanged))
		}
		hasDefault, extra, comment := rows[i][1] == "1", rows[i][2], rows[i][3]
		codec := c.storage().NewCodec(described, comment, c.zone)
		t.codecs = append(t.codecs, codec)
		var origin sqltarget.Origin
		if codec.Converts() && !hasDefault && extra == "" {
			origin = sqltarget.ReadNote(comment, described.Native)
		}
		t.Columns = append(t.Columns, sqltarget.Column{
			Column: codec.Column, JSON: codec.IsJSON(), MixedKey: codec.IsMixedKey(), Boolean: codec.IsBoolean(), Origin: origin, Store: codec.Store,
			Automatic: hasDefault || strings.Contains(extra, "auto_increment"), Generated: strings.Contains(extra, " GENERATED"),
		})
	}
	return nil
}

// loadIndexes leaves out an index on an expression or on the start of a column.
func (t *targetTable) loadIndexes(s *session, found definition) error {
	const nonUnique, indexName, columnName, prefix = 1, 2, 4, 7
	parts, err := s.rows("SHOW INDEX FROM " + quoteName(t.Name))
	indexes, partial := map[string]sqltarget.Index{}, map[string]bool{}
	var names []string
	for _, part := range parts {
		name, position := part[indexName], t.Find(part[columnName])
		if part[nonUnique] != "0" || part[prefix] != "" || position < 0 {
			partial[name] = true
			continue
		}
		index, seen := indexes[name]
		if !seen {
			index.Loose, names = map[string]string{}, append(names, name)
		}
		described := t.Columns[position]
		if collation := found.collations[described.Name]; isLooseCollation(collation, column.Parse(described.Native)) {
			index.Loose[described.Name] = collation
		}
		index.Columns = append(index.Columns, described.Name)
		indexes[name] = index
	}
	for _, name := range names {
		if !partial[name] {
			t.Unique = append(t.Unique, indexes[name])
		}
	}
	return err
}

// isLooseCollation reports whether two values that the type can hold may compare as equal.
func isLooseCollation(collation string, native column.Type) bool {
	exact := collation == "" || collation == "binary" || collation == storage.Server{}.ExactCollation() || strings.HasSuffix(collation, "_nopad_bin")
	return !exact && !native.HasLabels() && (native.Name != "char" || !strings.HasSuffix(collation, "_bin"))
}

func (c *conn) loadForeignKeys(s *session, t *targetTable) error {
	constraints, err := s.constraints(t.Name)
	t.hasForeignKeys = constraints.ForeignKeys != nil
	t.refersToItself = slices.ContainsFunc(constraints.ForeignKeys, func(key statement.ForeignKey) bool {
		return key.Database == "" && c.fold(key.Parent) == c.fold(t.Name)
	})
	return err
}

func (t *targetTable) loadFacts(s *session) error {
	rows, err := s.tableFacts(t.Name, `ENGINE, TABLE_COMMENT, @@max_allowed_packet,
		(SELECT e.TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = TABLES.ENGINE)`)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return fmt.Errorf("%s: %w", t.Name, connectors.ErrNoTable)
	}
	facts := rows[0]
	t.engine, t.Mark, t.transactional = facts[0], sqltarget.FindMark(facts[1]), facts[3] == "YES"
	t.maxPacket, err = strconv.Atoi(facts[2])
	return err
}
