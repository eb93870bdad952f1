package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// Storage engines, in lower case.
const (
	engineInnoDB = "innodb"
	engineMyISAM = "myisam"
	engineMerge  = "mrg_myisam"
)

// checkEngine refuses a table whose rows can change with no event that names it.
func (c *conn) checkEngine(table definition) error {
	switch {
	case table.engine == engineMerge:
		return connectors.WithRemedy(fmt.Errorf("%s is a MERGE table, and the binary log has the writes to its members under their own names", table.Name),
			"read those tables and join them with union, or use full_sync()")
	case slices.Contains([]string{"federated", "connect", "spider", "sphinx", "oqgraph", "blackhole"}, table.engine):
		return connectors.WithRemedy(fmt.Errorf("%s uses the %s engine, which keeps no rows on this server, so the binary log does not tell what it holds", table.Name, strings.ToUpper(table.engine)),
			"read the rows where they are stored, or use full_sync()")
	case c.logIsFiltered.Load() && table.engine != "" && table.engine != engineInnoDB:
		return connectors.WithRemedy(fmt.Errorf("the binary log is filtered by database, so it may lack a TRUNCATE of %s, which only InnoDB would show", table.Name),
			"run ALTER TABLE %s ENGINE = InnoDB, "+orUnfilter, quoteName(table.Name))
	default:
		return nil
	}
}

// refreshMembers reloads MyISAM tables that may have been changed through another
// table, if that is a MERGE table or cannot be seen.
func (l *changeLog) refreshMembers(ctx context.Context, database, through string, members []*followed) error {
	if len(members) == 0 {
		return nil
	}
	rows, err := l.conn.rows(ctx, fmt.Sprintf("SELECT LOWER(ENGINE) FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
		quoteText(database), quoteText(through)))
	if err != nil || len(rows) > 0 && rows[0][0] != engineMerge {
		return err
	}
	for _, table := range members {
		l.refresh(table, "it may have been changed through the MERGE table "+through)
	}
	return nil
}

func (l *changeLog) myISAMTables() (tables []*followed) {
	for _, table := range l.tables {
		if table.engine == engineMyISAM && !table.skipped() {
			tables = append(tables, table)
		}
	}
	return tables
}
