package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
)

// The server's error codes that only a target meets.
const (
	codeUnsupported    = "0A000"
	codeDuplicateKey   = "23505"
	codeRowHitTwice    = "21000"
	codeNoColumn       = "42703"
	codeObjectExists   = "42710"
	codeNoCast         = "42804"
	codeTableExists    = "42P07"
	codeNoConflictKey  = "42P10"
	codeTooLarge       = "54000"
	codeRaisedByScript = "P0001"

	classBadData    = "22"
	classConstraint = "23"
)

// rowError is the target's own refusal of one of a statement's rows.
type rowError struct{ error }

// isRowError reports whether a statement was refused for what is in one of its rows.
func isRowError(err error) bool {
	code := errorCode(err)
	return strings.HasPrefix(code, classBadData) || strings.HasPrefix(code, classConstraint) ||
		code == codeRowHitTwice || code == codeTooLarge || code == codeRaisedByScript || errors.As(err, new(rowError))
}

// isUnreadableKey reports whether a statement that finds rows by key failed on a
// key's text. A failure inside a trigger has that trigger as its context.
func isUnreadableKey(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(refusal.Code, classBadData) && (refusal.Where == "" || refusal.Code == codeUntranslatable)
}

// explainRejection adds the remedy to the server's refusal of a single row.
func explainRejection(cause error) error {
	switch code := errorCode(cause); {
	case code == codeTooLarge:
		return connectors.WithRemedy(cause, "leave out some fields with exclude, or name a shorter key with pk=")
	case code == codeDuplicateKey:
		return connectors.WithRemedy(cause, "remove the other row, or drop the index")
	case strings.HasPrefix(code, classBadData):
		return connectors.WithRemedy(cause, "change the column's type, or convert the field with type_adjust")
	default:
		return cause
	}
}

func (c *conn) explainWrite(table string, err error) error {
	switch code := errorCode(err); {
	case code == codeNoPrivilege && !isRowSecurity(err):
		return connectors.WithRemedy(err, "run %s", c.grant("SELECT, INSERT, UPDATE, DELETE", c.qualified(table)))
	case code == codeReadOnly:
		return connectors.Transient(withPrimaryRemedy(err))
	case code == codeNoColumn || code == codeNoCast || code == codeNoConflictKey:
		return connectors.WithRemedy(fmt.Errorf("%s was altered: %w", c.label(table), err), "put the column or the key back, or reset the flow")
	default:
		return c.explainRead(table, err)
	}
}

// explainDDL is explainWrite for a statement that only a table's owner may run.
func (c *conn) explainDDL(table string, err error) error {
	if errorCode(err) == codeNoPrivilege {
		return c.withOwnerRemedy(err, table)
	}
	return c.explainWrite(table, err)
}

func (c *conn) withOwnerRemedy(err error, table string) error {
	return connectors.WithRemedy(err, "run ALTER TABLE %s OWNER TO %s", c.qualified(table), quoteName(c.username))
}

func (c *conn) withCreateRemedy(err error) error {
	return connectors.WithRemedy(err, "run %s", c.grant("CREATE", "SCHEMA "+quoteName(c.schema)))
}

func withPrimaryRemedy(err error) error {
	return connectors.WithRemedy(err, "point the data source at the primary server, with default_transaction_read_only off")
}
