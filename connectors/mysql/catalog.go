package mysql

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/statement"
)

// catalog lists and describes the tables of the database.
type catalog struct {
	db        *pool
	serverLog *serverLog
}

func (c *catalog) Tables(ctx context.Context) ([]string, error) {
	rows, err := c.db.rows(ctx, "SHOW FULL TABLES WHERE Table_type <> 'SEQUENCE'")
	if err != nil {
		return nil, err
	}
	names := make([]string, 0, len(rows))
	for _, row := range rows {
		if row[0] != connectors.LeaseTable && !connectors.IsStandIn(row[0]) {
			names = append(names, row[0])
		}
	}
	slices.Sort(names)
	return names, nil
}

// definition is a table as the server has it now, with the details of its order
// that a [connectors.Table] leaves out.
type definition struct {
	connectors.Table
	collations map[string]string
	descending map[string]bool
	// hashes counts MariaDB's unique indexes that are kept by a hidden column of hashes.
	hashes     int
	hasVirtual bool
	// The rest, like View, is set only by describe. engine is in lower case.
	versioned bool
	engine    string
	// hasSessionValues means that a virtual column's value depends on who reads it.
	hasSessionValues bool
}

func (c *catalog) Describe(ctx context.Context, table string) (connectors.Table, error) {
	found, err := c.describe(ctx, table)
	return found.Table, err
}

func (c *catalog) describe(ctx context.Context, table string) (found definition, err error) {
	err = c.db.withSession(ctx, func(s *session) (err error) {
		if found, err = s.define(table); err != nil {
			return err
		}
		facts, err := s.tableFacts(table, "TABLE_TYPE, LOWER(ENGINE)")
		if err != nil || len(facts) == 0 {
			return err
		}
		kind := facts[0][0]
		found.View, found.versioned, found.engine = kind == "VIEW", kind == "SYSTEM VERSIONED", facts[0][1]
		if found.hasVirtual {
			found.hasSessionValues, err = s.hasSessionValues(found.Table)
		}
		return err
	})
	if err != nil {
		return definition{}, c.db.explainRead(table, err)
	}
	return found, nil
}

// sessionFunctions give results by the session's zone, language or rule for weeks.
var sessionFunctions = regexp.MustCompile(`(?i)\b(from_unixtime|unix_timestamp|date_format|dayname|monthname|week)\(`)

// plainName is one that an expression is sure to show as it is.
var plainName = regexp.MustCompile(`^\w+$`)

// virtualColumns gives the name and the expression of each.
func (s *session) virtualColumns(table string) ([][]string, error) {
	return s.rows("SELECT COLUMN_NAME, GENERATION_EXPRESSION FROM information_schema.COLUMNS " +
		"WHERE EXTRA LIKE '%VIRTUAL%' AND TABLE_SCHEMA = DATABASE() AND TABLE_NAME = " + quoteText(table))
}

// hasSessionValues reports whether a virtual column is a TIMESTAMP, or is computed
// from one or by such a function. The log has what the writer's session made of it.
func (s *session) hasSessionValues(table connectors.Table) (bool, error) {
	virtual, err := s.virtualColumns(table.Name)
	return slices.ContainsFunc(virtual, func(row []string) bool {
		name, expression := row[0], row[1]
		return sessionFunctions.MatchString(expression) || slices.ContainsFunc(table.Columns, func(c connectors.Column) bool {
			mayBeUsed := strings.Contains(strings.ToLower(expression), strings.ToLower(quoteName(c.Name))) || !plainName.MatchString(c.Name)
			return c.Kind == connectors.KindInstant && (c.Name == name || mayBeUsed)
		})
	}), err
}

func (s *session) tableType(table string) (string, error) {
	rows, err := s.tableFacts(table, "TABLE_TYPE")
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], err
}

// constraints finds none in a view.
func (s *session) constraints(table string) (statement.Constraints, error) {
	if kind, err := s.tableType(table); err != nil || kind == "VIEW" {
		return statement.Constraints{}, err
	}
	rows, err := s.rows("SHOW CREATE TABLE " + quoteName(table))
	if err != nil {
		return statement.Constraints{}, err
	}
	return statement.ReadConstraints(rows[0][1]), nil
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
	if s.mariaDB {
		if err := s.respellTypes(table, columns); err != nil {
			return d, err
		}
	}
	for _, row := range columns {
		name, native, collation, nullable := row[0], row[1], row[2], row[3] == "YES"
		d.Columns = append(d.Columns, column.Describe(name, native, column.CharsetOf(collation), nullable))
		d.collations[name] = collation
		d.hasVirtual = d.hasVirtual || strings.Contains(row[6], "VIRTUAL")
	}
	indexes, err := s.rows("SHOW INDEX FROM " + quoteName(table))
	d.readIndexes(indexes, s.flavor)
	return d, err
}

// respellTypes gives MariaDB's rows of SHOW FULL COLUMNS the types that MySQL would show.
func (s *session) respellTypes(table string, columns [][]string) (err error) {
	const name, native, collation = 0, 1, 2
	mayBeJSON := func(row []string) bool {
		return row[native] == "longtext" && column.IsUTF8(column.CharsetOf(row[collation]))
	}
	for _, row := range columns {
		row[native] = column.FromMariaDB(row[native])
	}
	if !slices.ContainsFunc(columns, mayBeJSON) {
		return nil
	}
	constraints, err := s.constraints(table)
	for _, row := range columns {
		if mayBeJSON(row) && slices.Contains(constraints.JSON, row[name]) {
			row[native], row[collation] = "json", ""
		}
	}
	return err
}

// readIndexes takes for the key the first unique index of not-null columns. The
// server lists the primary key first, and identifies rows in the binlog by the
// same rule. An index of hashes has no order to page by.
func (d *definition) readIndexes(parts [][]string, server flavor) {
	const nonUnique, indexName, columnName, direction, nullable, indexType = 1, 2, 4, 5, 9, 10
	for len(parts) > 0 {
		size := 1
		for size < len(parts) && parts[size][indexName] == parts[0][indexName] {
			size++
		}
		index := parts[:size]
		parts = parts[size:]
		if server.mariaDB && index[0][indexType] == "HASH" && index[0][indexName] != "PRIMARY" {
			d.hashes++
			continue
		}
		if d.Key != nil || slices.ContainsFunc(index, func(part []string) bool {
			return part[nonUnique] != "0" || part[nullable] == "YES" || connectors.ColumnIndex(d.Columns, part[columnName]) < 0
		}) {
			continue
		}
		for _, part := range index {
			d.Key = append(d.Key, part[columnName])
			d.descending[part[columnName]] = part[direction] == "D"
		}
	}
}

// ordersTwoWays reports whether the key has a CHAR in one of MariaDB's NO PAD
// collations. Its index is in the order of the padded values and its comparisons
// are not, so paging would miss rows.
func (d *definition) ordersTwoWays() bool {
	return slices.ContainsFunc(d.Columns, func(c connectors.Column) bool {
		return strings.Contains(d.collations[c.Name], "_nopad_") && strings.HasPrefix(c.Native, "char(") && slices.Contains(d.Key, c.Name)
	})
}

// describeLogged describes a table, and refuses one whose changes the log does not show.
// A system-versioned table logs its history rows among the others, and a delete as an update.
func (c *catalog) describeLogged(ctx context.Context, name string) (definition, error) {
	found, err := c.describe(ctx, name)
	if found.versioned {
		return found, connectors.WithRemedy(fmt.Errorf("%s is system-versioned, and CDC cannot tell its history from its rows", name),
			"read it with full_sync() or replication_key=, or run ALTER TABLE %s DROP SYSTEM VERSIONING", quoteName(name))
	}
	return found, cmp.Or(err, c.checkEngine(found))
}

// Storage engines, in lower case.
const (
	engineInnoDB = "innodb"
	engineMyISAM = "myisam"
	engineMerge  = "mrg_myisam"
)

// checkEngine refuses a table whose rows can change with no event that names it.
func (c *catalog) checkEngine(table definition) error {
	switch {
	case table.engine == engineMerge:
		return connectors.WithRemedy(fmt.Errorf("%s is a MERGE table, and the binary log has the writes to its members under their own names", table.Name),
			"read those tables and join them with union, or use full_sync()")
	case slices.Contains([]string{"federated", "connect", "spider", "sphinx", "oqgraph", "blackhole"}, table.engine):
		return connectors.WithRemedy(fmt.Errorf("%s uses the %s engine, which keeps no rows on this server, so the binary log does not tell what it holds", table.Name, strings.ToUpper(table.engine)),
			"read the rows where they are stored, or use full_sync()")
	case c.serverLog.isFiltered.Load() && table.engine != "" && table.engine != engineInnoDB:
		return connectors.WithRemedy(fmt.Errorf("the binary log is filtered by database, so it may lack a TRUNCATE of %s, which only InnoDB would show", table.Name),
			"run ALTER TABLE %s ENGINE = InnoDB, "+orUnfilter, quoteName(table.Name))
	default:
		return nil
	}
}
