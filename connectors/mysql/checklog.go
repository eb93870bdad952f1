package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
)

func (c *conn) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	settings, err := c.variables(ctx, "version", "binlog_format", "binlog_row_image", "log_slave_updates", "log_replica_updates")
	if err == nil {
		err = checkVersion(settings["version"])
	}
	var charsets *column.Charsets
	if err == nil {
		charsets, err = column.LoadCharsets(ctx, c.rows)
	}
	if findings.Refuse(err); err != nil {
		return findings
	}
	c.checkLogAccess(ctx, settings, &findings)
	for _, table := range request.Tables {
		if err := c.checkLogTable(ctx, table.Table); err != nil {
			findings.Refuse(err)
			continue
		}
		c.checkLogColumns(table.Table, charsets, &findings)
		checkRowImage(table, settings["binlog_row_image"], &findings)
	}
	c.warnOfCascades(ctx, request.Tables, &findings)
	return findings
}

func checkVersion(version string) error {
	if strings.Contains(version, "MariaDB") || strings.HasPrefix(version, "5.") {
		return connectors.WithRemedy(fmt.Errorf("the server is version %s, and CDC needs MySQL 8.0 or later", version), "use full_sync()")
	}
	return nil
}

// checkLogPrivileges tries what CDC will do, since a privilege may come from a role.
func (c *conn) checkLogPrivileges(ctx context.Context, findings *connectors.Findings) {
	end, statusErr := c.logEnd(ctx)
	var readErr error
	if end.File != "" {
		_, readErr = c.fileCreated(ctx, end)
	} else { // this takes the same privilege
		_, readErr = c.rows(ctx, "SHOW BINLOG EVENTS LIMIT 0")
		readErr = c.explainPrivilege("REPLICATION SLAVE", readErr)
	}
	if errors.Is(statusErr, errLacksPrivilege) && errors.Is(readErr, errLacksPrivilege) {
		findings.Refuse(c.lacks("REPLICATION CLIENT, REPLICATION SLAVE"))
		return
	}
	findings.Refuse(statusErr)
	findings.Refuse(readErr)
}

func (c *conn) checkLogAccess(ctx context.Context, settings map[string]string, findings *connectors.Findings) {
	if format := settings["binlog_format"]; format != "ROW" && format != "" {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("binlog_format is %s, and CDC needs ROW", format),
			"run SET PERSIST binlog_format = 'ROW', and have the applications reconnect"))
	}
	c.checkLogPrivileges(ctx, findings)
	if settings["log_replica_updates"] == "OFF" || settings["log_slave_updates"] == "OFF" {
		// Versions before 8.0.22 do not know the statement, and go unchecked.
		if sources, _ := c.rows(ctx, "SHOW REPLICA STATUS"); len(sources) > 0 {
			findings.Refuse(connectors.WithRemedy(errors.New("the server is a replica that does not log the changes it receives"),
				"restart it with log_replica_updates=ON, or read from its source"))
		}
	}
}

func (c *conn) checkLogTable(ctx context.Context, table connectors.Table) error {
	if table.View {
		return connectors.WithRemedy(fmt.Errorf("%s is a view, which has no changes of its own in the binary log", table.Name),
			"read its tables and join them with lookup, or use full_sync()")
	}
	return c.explainRead(table.Name, c.with(ctx, func(s *session) error { return s.openTable(table.Name) }))
}

func (c *conn) checkLogColumns(table connectors.Table, charsets *column.Charsets, findings *connectors.Findings) {
	for _, reader := range c.readers(table.Name, table.Columns) {
		name := table.Name + "." + reader.Column.Name
		if charset := reader.Column.Charset; charset != "" && !charsets.Knows(charset) {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s is in the character set %s, which cannot be read from the binary log", name, charset),
				"convert the column to utf8mb4, or use full_sync()"))
		}
		if charset := reader.Column.Charset; slices.Contains([]string{"big5", "cp932", "eucjpms"}, charset) && slices.Contains(table.Key, reader.Column.Name) {
			findings.Warn("%s is part of the key, and %s has two codes for some characters; rows whose keys differ only in those are taken for one, so convert the column to utf8mb4",
				name, charset)
		}
		if !reader.KnowsLabels() && slices.Contains(table.Key, reader.Column.Name) {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s is part of the key, and the server does not describe its labels exactly", name),
				`make it a VARCHAR, or use text labels without "?" or emoji`))
		}
	}
}

func checkRowImage(table connectors.LogTable, image string, findings *connectors.Findings) {
	const remedy = "run SET PERSIST binlog_row_image = 'FULL'"
	switch {
	case image == "FULL":
	case table.Before:
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("binlog_row_image is %s, and enablePreImage on %s needs FULL", image, table.Table.Name), remedy))
	case table.Table.KeyDeclared:
		findings.Warn("binlog_row_image is %s, so a change to %s that is logged without the pk= columns reloads the table; %s", image, table.Table.Name, remedy)
	}
}

func (c *conn) warnOfCascades(ctx context.Context, tables []connectors.LogTable, findings *connectors.Findings) {
	rows, err := c.rows(ctx, "SELECT TABLE_NAME, CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE FROM information_schema.REFERENTIAL_CONSTRAINTS "+
		"WHERE CONSTRAINT_SCHEMA = DATABASE() ORDER BY 1, 2")
	findings.Refuse(err)
	for _, row := range rows {
		var rules []string
		for i, event := range []string{"ON DELETE ", "ON UPDATE "} {
			if rule := row[2+i]; rule == "CASCADE" || rule == "SET NULL" {
				rules = append(rules, event+rule)
			}
		}
		if rules != nil && slices.ContainsFunc(tables, func(t connectors.LogTable) bool { return c.fold(t.Table.Name) == c.fold(row[0]) }) {
			findings.Warn("the foreign key %s of %s has %s; MySQL does not log the rows that a cascade changes, so the flow will miss them",
				row[1], row[0], strings.Join(rules, " and "))
		}
	}
}
