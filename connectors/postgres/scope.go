package postgres

import (
	"fmt"
	"strings"

	"tap/connectors"
)

// scope is the role, database and schema of a data source. It spells their names
// in SQL, in messages and in remedies.
type scope struct {
	username string
	// database is the server's own name for it, which a pooler may list under another.
	database string
	schema   string
}

// quoteName quotes an identifier.
func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// quoteText makes a string literal, which means the same whatever
// standard_conforming_strings is.
func quoteText(text string) string {
	return "E'" + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "'", "''") + "'"
}

// qualified quotes the name of a table in the data source's schema.
func (sc *scope) qualified(table string) string { return quoteName(sc.schema) + "." + quoteName(table) }

// label names a table in a message.
func (sc *scope) label(table string) string { return sc.schema + "." + table }

func (sc *scope) leaseTable() string { return sc.qualified(connectors.LeaseTable) }

// grant spells the statement that gives this role a privilege, for a remedy.
func (sc *scope) grant(privilege, on string) string {
	return fmt.Sprintf("GRANT %s ON %s TO %s", privilege, on, quoteName(sc.username))
}

func (sc *scope) errNoTable(table string) error {
	return connectors.WithRemedy(fmt.Errorf("%s: %w", sc.label(table), connectors.ErrNoTable), "check the name against show tables, and the option schema")
}

// explainRead names the remedy for a statement that could not read a table.
func (sc *scope) explainRead(table string, err error) error {
	switch code := errorCode(err); {
	case code == codeNoTable || code == codeNoSchema:
		return sc.errNoTable(table)
	case isRowSecurity(err):
		return sc.withBypassRemedy(err)
	case code == codeNoPrivilege:
		return connectors.WithRemedy(err, "run %s", sc.grant("SELECT", sc.qualified(table)))
	default:
		return err
	}
}

func (sc *scope) explainWrite(table string, err error) error {
	switch code := errorCode(err); {
	case code == codeNoPrivilege && !isRowSecurity(err):
		return connectors.WithRemedy(err, "run %s", sc.grant("SELECT, INSERT, UPDATE, DELETE", sc.qualified(table)))
	case code == codeReadOnly:
		return connectors.Transient(withPrimaryRemedy(err))
	case code == codeNoColumn || code == codeNoCast || code == codeNoConflictKey:
		return connectors.WithRemedy(fmt.Errorf("%s was altered: %w", sc.label(table), err), "put the column or the key back, or reset the flow")
	default:
		return sc.explainRead(table, err)
	}
}

// explainDDL is explainWrite for a statement that only a table's owner may run.
func (sc *scope) explainDDL(table string, err error) error {
	if errorCode(err) == codeNoPrivilege {
		return sc.withOwnerRemedy(err, table)
	}
	return sc.explainWrite(table, err)
}

func (sc *scope) withBypassRemedy(err error) error {
	return connectors.WithRemedy(err, "a flow must see every row: run ALTER ROLE %s BYPASSRLS", quoteName(sc.username))
}

func (sc *scope) withOwnerRemedy(err error, table string) error {
	return connectors.WithRemedy(err, "run ALTER TABLE %s OWNER TO %s", sc.qualified(table), quoteName(sc.username))
}

func (sc *scope) withCreateRemedy(err error) error {
	return connectors.WithRemedy(err, "run %s", sc.grant("CREATE", "SCHEMA "+quoteName(sc.schema)))
}

func withPrimaryRemedy(err error) error {
	return connectors.WithRemedy(err, "point the data source at the primary server, with default_transaction_read_only off")
}
