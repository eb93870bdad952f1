package mysql

import (
	"cmp"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors/internal/sqltarget"
)

// withForeignKeys gives a table's links with the foreign keys that it has now, in both directions.
// The server hides the tables on which the account has no privilege. Those of other databases are
// left out too, since MariaDB would open every table that it has to find them.
func (ts *targetSchema) withForeignKeys(s *session, table string, links sqltarget.Links) (sqltarget.Links, error) {
	// MySQL reads every index of the database for the second view, and MariaDB shows the first only to a table's writers.
	keys := ts.db.either("REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA", "KEY_COLUMN_USAGE WHERE TABLE_SCHEMA")
	children, err := s.rows("SELECT DISTINCT CAST(TABLE_NAME AS BINARY) FROM information_schema." + keys + " = DATABASE() AND REFERENCED_TABLE_NAME = " + quoteText(table))
	if err != nil {
		return links, err
	}
	names := slices.DeleteFunc(slices.Concat(children...), func(name string) bool { return ts.db.fold(name) == ts.db.fold(table) })
	links.ForeignKeys, links.Referrers = nil, nil
	for _, child := range append(names, table) {
		constraints, err := s.constraints(child)
		if code := errorCode(err); err != nil && (child == table || code != wire.ER_TABLEACCESS_DENIED_ERROR && code != wire.ER_NO_SUCH_TABLE) {
			return links, err
		}
		for _, key := range constraints.ForeignKeys {
			links.Add(sqltarget.ForeignKey{
				Name: key.Name, Child: ts.tableName("", child), Parent: ts.tableName(key.Database, key.Parent),
				Columns: key.Columns, ParentColumns: key.ParentColumns, OnDelete: key.OnDelete, OnUpdate: key.OnUpdate,
			})
		}
	}
	return links, nil
}

// tableName takes an empty database for the data source's.
func (ts *targetSchema) tableName(database, table string) sqltarget.TableName {
	own := ts.db.fold(ts.db.database)
	database = ts.db.fold(cmp.Or(database, own))
	return sqltarget.TableName{Name: table, SQL: quoteName(database) + "." + quoteName(ts.db.fold(table)), Elsewhere: database != own}
}

// columnsIn lists the columns that an expression names, as the server prints it.
func (t *targetTable) columnsIn(expression string) (names []string) {
	for _, column := range t.Columns {
		if strings.Contains(expression, quoteName(column.Name)) {
			names = append(names, column.Name)
		}
	}
	return names
}
