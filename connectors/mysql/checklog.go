package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
)

func (c *conn) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	settings, err := c.variables(ctx, "version", "binlog_format", "binlog_row_image", "log_slave_updates", "log_replica_updates", "wsrep_on")
	if err == nil {
		err = checkVersion(settings["version"])
	}
	var charsets *column.Charsets
	if err == nil {
		charsets, err = c.charsets(ctx)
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
		c.checkRowImage(table, settings["binlog_row_image"], &findings)
	}
	return findings
}

func checkVersion(version string) error {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // a version in another form is given a try
	if major == 5 || flavorOf(version).mariaDB && major == 10 && minor < 6 {
		return connectors.WithRemedy(fmt.Errorf("the server is version %s, and CDC needs MySQL 8.0, MariaDB 10.6 or later", version), "use full_sync()")
	}
	return nil
}

// checkLogPrivileges tries what CDC will do, since a privilege may come from a role.
func (c *conn) checkLogPrivileges(ctx context.Context, findings *connectors.Findings) {
	end, statusErr := c.logEnd(ctx)
	var readErr error
	if end.Server != "" { // with no file, the server sends its first
		_, readErr = c.fileCreated(ctx, end)
	}
	if errors.Is(statusErr, errLacksPrivilege) && errors.Is(readErr, errLacksPrivilege) {
		findings.Refuse(c.lacks(c.statusPrivilege() + ", REPLICATION SLAVE"))
		return
	}
	findings.Refuse(statusErr)
	findings.Refuse(readErr)
	if statusErr == nil {
		_, err := c.baselines(ctx, nil)
		findings.Refuse(err)
	}
}

func (c *conn) checkLogAccess(ctx context.Context, settings map[string]string, findings *connectors.Findings) {
	if format := settings["binlog_format"]; format != "ROW" && format != "" {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("binlog_format is %s, and CDC needs ROW", format),
			"%s, and have the applications reconnect", c.setForGood("binlog_format", "ROW")))
	}
	c.checkLogPrivileges(ctx, findings)
	if (settings["log_replica_updates"] == "OFF" || settings["log_slave_updates"] == "OFF") && (settings["wsrep_on"] == "ON" || c.isReplica(ctx)) {
		findings.Refuse(connectors.WithRemedy(errors.New("the server is a replica that does not log the changes it receives"),
			"restart it with %s=ON, or read from its source", c.either("log_replica_updates", "log_slave_updates")))
	}
}

// isReplica is false where it cannot be told. MySQL before 8.0.22 does not know
// the statement, and MariaDB's takes a privilege that its status does not.
func (c *conn) isReplica(ctx context.Context) bool {
	rows, _ := c.rows(ctx, c.either("SHOW REPLICA STATUS", "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"))
	return len(rows) > 0
}

func (c *conn) checkLogTable(ctx context.Context, table connectors.Table) error {
	if table.View {
		return connectors.WithRemedy(fmt.Errorf("%s is a view, which has no changes of its own in the binary log", table.Name),
			"read its tables and join them with lookup, or use full_sync()")
	}
	if _, err := c.describeLogged(ctx, table.Name); err != nil {
		return err
	}
	return c.explainRead(table.Name, c.with(ctx, func(s *session) error { return s.openTable(table.Name) }))
}

// describeLogged refuses a table that the log does not tell of. That of a
// system-versioned one has its history among the other rows, and a delete as an update.
func (c *conn) describeLogged(ctx context.Context, name string) (definition, error) {
	found, err := c.describe(ctx, name)
	if found.versioned {
		return found, connectors.WithRemedy(fmt.Errorf("%s is system-versioned, and CDC cannot tell its history from its rows", name),
			"read it with full_sync() or replication_key=, or run ALTER TABLE %s DROP SYSTEM VERSIONING", quoteName(name))
	}
	return found, cmp.Or(err, c.checkEngine(found))
}

func (c *conn) checkLogColumns(table connectors.Table, charsets *column.Charsets, findings *connectors.Findings) {
	for _, reader := range c.readers(table) {
		name := table.Name + "." + reader.Column.Name
		if charset := reader.Column.Charset; charset != "" && !charsets.Knows(charset) {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s is in the character set %s, which cannot be decoded", name, charset),
				"convert the column to utf8mb4"))
		}
		if !reader.KnowsLabels() && slices.Contains(table.Key, reader.Column.Name) {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s is part of the key, and the server does not describe its labels exactly", name),
				`make it a VARCHAR, or use text labels without "?" or emoji`))
		}
	}
}

func (c *conn) checkRowImage(table connectors.LogTable, image string, findings *connectors.Findings) {
	remedy := c.setForGood("binlog_row_image", "FULL")
	switch {
	case image == "FULL":
	case table.Before:
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("binlog_row_image is %s, and enablePreImage on %s needs FULL", image, table.Table.Name), "%s", remedy))
	case table.Table.KeyDeclared:
		findings.Warn("binlog_row_image is %s, so a change to %s that is logged without the pk= columns reloads the table; %s", image, table.Table.Name, remedy)
	}
}
