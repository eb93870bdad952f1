package mysql

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
)

// definition is a table as the server has it now, with the details of its order
// that a [connectors.Table] leaves out.
type definition struct {
	connectors.Table
	collations map[string]string
	descending map[string]bool
}

func (c *conn) Describe(ctx context.Context, table string) (connectors.Table, error) {
	var found definition
	err := c.with(ctx, func(s *session) (err error) {
		if found, err = s.define(table); err != nil {
			return err
		}
		rows, err := s.tableFacts(table, "TABLE_TYPE")
		found.View = len(rows) > 0 && rows[0][0] == "VIEW"
		return err
	})
	if err != nil {
		return connectors.Table{}, c.explainRead(table, err)
	}
	return found.Table, nil
}

// tableFacts reads columns of a table's row in information_schema.TABLES.
func (s *session) tableFacts(table, columns string) ([][]string, error) {
	return s.rows(fmt.Sprintf("SELECT %s FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s",
		columns, quoteText(table)))
}

// define reads a table's columns and key. Unlike information_schema, SHOW tells
// a missing table from a missing privilege.
func (s *session) define(table string) (definition, error) {
	d := definition{Table: connectors.Table{Name: table}, collations: map[string]string{}, descending: map[string]bool{}}
	columns, err := s.rows("SHOW FULL COLUMNS FROM " + quoteName(table))
	if err != nil {
		return d, err
	}
	for _, row := range columns {
		name, native, collation, nullable := row[0], row[1], row[2], row[3] == "YES"
		d.Columns = append(d.Columns, column.Describe(name, native, column.CharsetOf(collation), nullable))
		d.collations[name] = collation
	}
	indexes, err := s.rows("SHOW INDEX FROM " + quoteName(table))
	d.chooseKey(indexes)
	return d, err
}

// chooseKey takes the first unique index of not-null columns. The server lists
// the primary key first, and identifies rows in the binlog by the same rule.
func (d *definition) chooseKey(parts [][]string) {
	const nonUnique, indexName, columnName, direction, nullable = 1, 2, 4, 5, 9
	for len(parts) > 0 {
		size := 1
		for size < len(parts) && parts[size][indexName] == parts[0][indexName] {
			size++
		}
		index := parts[:size]
		parts = parts[size:]
		if slices.ContainsFunc(index, func(part []string) bool {
			return part[nonUnique] != "0" || part[nullable] == "YES" || connectors.ColumnIndex(d.Columns, part[columnName]) < 0
		}) {
			continue
		}
		for _, part := range index {
			d.Key = append(d.Key, part[columnName])
			d.descending[part[columnName]] = part[direction] == "D"
		}
		return
	}
}

// withKeyOf gives a described table the key that the user declared for known, if any.
func withKeyOf(known, described connectors.Table) connectors.Table {
	if known.KeyDeclared {
		described.Key, described.KeyDeclared = known.Key, true
	}
	return described
}
