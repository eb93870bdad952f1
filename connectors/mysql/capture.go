package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
	"tap/connectors/mysql/internal/column"
)

// logSource checks that changes can be captured, finds positions in the log, and opens it.
type logSource struct {
	db        *pool
	catalog   *catalog
	serverLog *serverLog
	decoder   *decoder
	reader    *reader
}

// Capture changes nothing: the server keeps its log by age, not for a reader.
func (src *logSource) Capture(ctx context.Context, _ string, tables []connectors.Table) (connectors.Position, error) {
	end, err := src.serverLog.logEndWithGTIDs(ctx)
	if err != nil {
		return nil, err
	}
	if end.Created, err = src.serverLog.fileCreated(ctx, end); err != nil {
		return nil, err
	}
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	ids, err := src.serverLog.baselines(ctx, names)
	if err != nil {
		return nil, err
	}
	return position{Point: end, IDs: ids}.encode(), nil
}

func (src *logSource) Release(context.Context, string) error { return nil }

func (src *logSource) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	settings, err := src.db.variables(ctx, "version", "binlog_format", "binlog_row_image", "binlog_row_value_options",
		"log_slave_updates", "log_replica_updates", "wsrep_on")
	if err == nil {
		err = checkVersion(settings["version"])
	}
	var charsets *column.Charsets
	if err == nil {
		charsets, err = src.decoder.charsets(ctx)
	}
	findings.Refuse(err)
	if err != nil {
		return findings
	}
	src.checkLogAccess(ctx, settings, &findings)
	for _, table := range request.Tables {
		found, err := src.checkLogTable(ctx, table.Table)
		if err != nil {
			findings.Refuse(err)
			continue
		}
		src.checkLogColumns(table.Table, charsets, &findings)
		src.checkRowImage(table, settings["binlog_row_image"], &findings)
		if request.EveryVersion {
			src.checkVersions(ctx, table.Table, found, settings, &findings)
		}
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
func (src *logSource) checkLogPrivileges(ctx context.Context, findings *connectors.Findings) {
	end, statusErr := src.serverLog.logEnd(ctx)
	var readErr error
	if end.Server != "" { // with no file, the server sends its first
		_, readErr = src.serverLog.fileCreated(ctx, end)
	}
	if errors.Is(statusErr, errLacksPrivilege) && errors.Is(readErr, errLacksPrivilege) {
		findings.Refuse(src.db.lacks(src.db.statusPrivilege() + ", REPLICATION SLAVE"))
		return
	}
	findings.Refuse(statusErr)
	findings.Refuse(readErr)
	if statusErr == nil {
		_, err := src.serverLog.baselines(ctx, nil)
		findings.Refuse(err)
	}
}

func (src *logSource) checkLogAccess(ctx context.Context, settings map[string]string, findings *connectors.Findings) {
	if format := settings["binlog_format"]; format != "ROW" && format != "" {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("binlog_format is %s, and CDC needs ROW", format),
			"%s, and have the applications reconnect", src.db.persistRemedy("binlog_format", "ROW")))
	}
	src.checkLogPrivileges(ctx, findings)
	if (settings["log_replica_updates"] == "OFF" || settings["log_slave_updates"] == "OFF") && (settings["wsrep_on"] == "ON" || src.serverLog.isReplica(ctx)) {
		findings.Refuse(connectors.WithRemedy(errors.New("the server is a replica that does not log the changes it receives"),
			"restart it with %s=ON, or read from its source", src.db.either("log_replica_updates", "log_slave_updates")))
	}
}

func (src *logSource) checkLogTable(ctx context.Context, table connectors.Table) (definition, error) {
	if table.View {
		return definition{}, connectors.WithRemedy(fmt.Errorf("%s is a view, which has no changes of its own in the binary log", table.Name),
			"read its tables and join them with lookup, or use full_sync()")
	}
	found, err := src.catalog.describeLogged(ctx, table.Name)
	if err != nil {
		return found, err
	}
	return found, src.db.explainRead(table.Name, src.db.withSession(ctx, func(s *session) error { return s.openTable(table.Name) }))
}

func (src *logSource) checkLogColumns(table connectors.Table, charsets *column.Charsets, findings *connectors.Findings) {
	for _, reader := range src.decoder.readers(table) {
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

func (src *logSource) checkRowImage(table connectors.LogTable, image string, findings *connectors.Findings) {
	remedy := src.db.persistRemedy("binlog_row_image", "FULL")
	switch {
	case image == "FULL":
	case table.Before:
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("binlog_row_image is %s, and enablePreImage on %s needs FULL", image, table.Table.Name), "%s", remedy))
	case table.Table.KeyDeclared:
		findings.Warn("binlog_row_image is %s, so a change to %s that is logged without the pk= columns reloads the table; %s", image, table.Table.Name, remedy)
	}
}

// checkVersions warns of each cause for which a version of a row may come from the table, and not from the log.
func (src *logSource) checkVersions(ctx context.Context, table connectors.Table, found definition, settings map[string]string, findings *connectors.Findings) {
	if image := settings["binlog_row_image"]; image != "FULL" {
		logbatch.WarnOfRereads(findings, table.Name, "binlog_row_image is "+image, "the columns that the log leaves out",
			src.db.persistRemedy("binlog_row_image", "FULL"))
	}
	for _, reader := range src.decoder.readers(table) {
		name := fmt.Sprintf("the column %q", reader.Column.Name)
		if reader.Type.Name == "json" && settings["binlog_row_value_options"] != "" {
			logbatch.WarnOfRereads(findings, table.Name, "binlog_row_value_options is PARTIAL_JSON", name, src.db.persistRemedy("binlog_row_value_options", ""))
		}
		if !reader.KnowsLabels() {
			logbatch.WarnOfRereads(findings, table.Name, "the server does not describe some labels exactly", name, "make it a VARCHAR")
		}
	}
	if found.hasSessionValues {
		logbatch.WarnOfRereads(findings, table.Name, "a virtual column depends on the session", "each changed row", "make that column STORED")
	}
	if table.KeyDeclared {
		logbatch.WarnOfDeclaredKey(findings, table.Name)
	}
	keys, _ := src.catalog.Cascades(ctx, table.Name) // the reader of cascades reports an error of either
	virtual, _ := src.catalog.HasVirtualColumns(ctx, table.Name)
	if len(keys) > 0 && virtual {
		logbatch.WarnOfRereads(findings, table.Name, "the log leaves out what the foreign key "+keys[0].Name+" does to a virtual column", "a row that it changed",
			"have the application change those rows itself")
	}
}
