package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// InnoDB's limits.
const (
	maxTargetColumns  = 1017
	maxTargetKeyParts = 16
	maxNameLength     = 64
)

func (c *conn) CheckTarget(ctx context.Context, spec connectors.TargetSpec) (findings connectors.Findings) {
	name := spec.Table.Name
	if findings.Refuse(checkTargetName("table", name)); findings.Problems != nil {
		return findings
	}
	table, err := c.describeTarget(ctx, name)
	isNew := errors.Is(err, connectors.ErrNoTable) || err == nil && spec.Recreate
	switch {
	case isNew:
		findings = c.checkNewTarget(spec)
		findings.Refuse(c.checkKeyless(ctx, spec.Table))
	case err != nil:
		findings.Refuse(err)
	default:
		findings = table.Check(spec)
		findings.Refuse(table.checkEngine())
		if table.hasForeignKeys {
			findings.Warn("table %q has foreign keys, so a row that arrives before its parent will be an error", name)
		}
	}
	findings.Refuse(c.checkTargetPrivileges(ctx, spec, isNew))
	findings.Refuse(c.checkWritable(ctx, &findings))
	return findings
}

func (c *conn) checkNewTarget(spec connectors.TargetSpec) (findings connectors.Findings) {
	if err := checkNewTable(spec); err != nil && spec.Table.Open {
		findings.Warn("%v", err)
	} else {
		findings.Refuse(err)
	}
	key := sqltarget.KeyColumns(spec)
	for i, declared := range c.storage().DeclareKey(key) {
		// Text of no stated size is rarely a long key, and is not worth a warning.
		if declared.Bounded > 0 && key[i].Length > 0 {
			findings.Warn("key column %q will be %s, the most that its index holds, so a longer key will be an error", key[i].Name, declared.Native)
		}
	}
	return findings
}

// checkKeyless refuses a new table with no key, if the server would and makes none itself.
func (c *conn) checkKeyless(ctx context.Context, table connectors.Table) error {
	const generates = "sql_generate_invisible_primary_key"
	if len(table.Key) > 0 {
		return nil
	}
	settings, err := c.variables(ctx, c.keyRequirement(), generates)
	if settings[c.keyRequirement()] == "ON" && settings[generates] != "ON" {
		return c.errKeyRequired(table.Name)
	}
	return err
}

func checkNewTable(spec connectors.TargetSpec) error {
	if err := sqltarget.CheckWidth(spec, "MySQL", maxTargetColumns, maxTargetKeyParts); err != nil {
		return err
	}
	fields := sqltarget.NewColumns(spec)
	problems := []error{checkTargetName("table", spec.Table.Name), sqltarget.CheckNames(fields, sameColumnName)}
	for _, field := range fields {
		problems = append(problems, checkTargetName("column", field.Name))
	}
	return errors.Join(problems...)
}

func checkTargetName(what, name string) error {
	forbidden := func(r rune) bool { return r == 0 || r > 0xFFFF }
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || strings.TrimRight(name, " \t\r\n") != name || strings.ContainsFunc(name, forbidden) {
		return connectors.WithRemedy(fmt.Errorf("a MySQL %s cannot be named %q", what, name),
			"rename it: a name has 1 to %d characters, none of them NUL or past U+FFFF, and no space at its end", maxNameLength)
	}
	return nil
}

func (c *conn) checkTargetPrivileges(ctx context.Context, spec connectors.TargetSpec, isNew bool) error {
	probes := [][2]string{{"SELECT", "SELECT 1 FROM %s"}, {"INSERT", "INSERT INTO %s () VALUES ()"}}
	if len(spec.Table.Key) > 0 {
		probes = append(probes, [2]string{"UPDATE", "UPDATE %s SET tap_probe = 1"})
	}
	if len(spec.Table.Key) > 0 && !spec.MarkDeleted {
		probes = append(probes, [2]string{"DELETE", "DELETE FROM %s"})
	}
	if isNew {
		probes = append(probes, [2]string{"CREATE", "CREATE TABLE %s (tap_probe INT PRIMARY KEY)"})
	}
	return c.checkPrivileges(ctx, spec.Table.Name, probes...)
}

// checkPrivileges prepares each privilege's statement without running it. The
// server checks privileges first, roles included, even for a table that is missing.
func (c *conn) checkPrivileges(ctx context.Context, name string, probes ...[2]string) error {
	table := quoteName(name)
	var missing []string
	err := c.with(ctx, func(s *session) error {
		for _, probe := range probes {
			prepared, err := s.client.Prepare(fmt.Sprintf(probe[1], table))
			if err == nil {
				err = prepared.Close()
			}
			if err = s.check(err); connectors.IsTransient(err) {
				return err
			}
			if errorCode(err) == wire.ER_TABLEACCESS_DENIED_ERROR {
				missing = append(missing, probe[0])
			}
		}
		return nil
	})
	if err != nil || missing == nil {
		return err
	}
	privileges := strings.Join(missing, ", ")
	return connectors.WithRemedy(fmt.Errorf("the account %s lacks %s on table %q", c.username, privileges, name),
		"run %s", c.grant(privileges, quoteName(c.database)+"."+table))
}

func (c *conn) checkWritable(ctx context.Context, findings *connectors.Findings) error {
	settings, err := c.variables(ctx, "read_only", "super_read_only")
	if settings["super_read_only"] == "ON" {
		return connectors.WithRemedy(errors.New("the server is read-only: super_read_only is ON"), "point the data source at the primary server")
	}
	if settings["read_only"] == "ON" {
		findings.Warn("read_only is ON, so the server takes writes only from an account with %s", c.either("CONNECTION_ADMIN", "READ_ONLY ADMIN"))
	}
	return err
}
