package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

// Server error codes that the client library has no name for.
const (
	codeAccountLocked    = 3118
	codeTLSRequired      = 3159
	codeNeedsPrimaryKey  = 3750
	codeIdleTimeout      = 4031
	codeConnectionKilled = 1927
	// These two are MariaDB's.
	codeConstraintFailed = 4025
	codeUserLocked       = 4151
)

// Why a connection ended before it had signed in.
var (
	errNotMySQL = errors.New("what answers there is not a MySQL server")
	errNoTLS    = errors.New("does not offer TLS")
	errSignIn   = errors.New("cannot sign in")
)

// serverError is the server's refusal of a statement.
type serverError struct {
	code    uint16
	message string
}

func (e serverError) Error() string { return fmt.Sprintf("%s (MySQL error %d)", e.message, e.code) }

// errorCode is the server's number for a classified error, or zero.
func errorCode(err error) uint16 {
	refusal, _ := errors.AsType[serverError](err)
	return refusal.code
}

// classify turns an error of the client library into a serverError or a lost
// connection, and marks it if a retry may cure it.
func classify(err error) error {
	if err == nil {
		return nil
	}
	sent, ok := errors.AsType[*wire.MyError](err)
	if !ok {
		return connectors.Transient(fmt.Errorf("lost the connection to MySQL: %w", err))
	}
	refusal := serverError{sent.Code, sent.Message}
	switch sent.Code {
	case wire.ER_CON_COUNT_ERROR, wire.ER_TOO_MANY_USER_CONNECTIONS, wire.ER_USER_LIMIT_REACHED, wire.ER_SERVER_SHUTDOWN,
		wire.ER_LOCK_DEADLOCK, wire.ER_QUERY_INTERRUPTED, wire.ER_TABLE_DEF_CHANGED,
		wire.ER_NET_READ_ERROR, wire.ER_NET_READ_INTERRUPTED, wire.ER_NET_ERROR_ON_WRITE, wire.ER_NET_WRITE_INTERRUPTED,
		codeIdleTimeout, codeConnectionKilled:
		return connectors.Transient(refusal)
	case wire.ER_LOCK_WAIT_TIMEOUT:
		return connectors.Locked(refusal)
	case wire.ER_OUT_OF_SORTMEMORY:
		return connectors.WithRemedy(refusal, "raise the server's sort_buffer_size, or index the key's whole columns")
	default:
		return refusal
	}
}

func (c *conn) explainConnect(cause error) error {
	err := classify(cause)
	switch errorCode(err) {
	case 0:
		return c.explainUnreachable(cause)
	case wire.ER_ACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "check username and password, and whether the account requires TLS")
	case wire.ER_BAD_DB_ERROR:
		return connectors.WithRemedy(err, "check the option database, or run CREATE DATABASE %s", quoteName(c.database))
	case wire.ER_DBACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "check the option database, or run %s", c.grant("SELECT", quoteName(c.database)+".*"))
	case wire.ER_MUST_CHANGE_PASSWORD, wire.ER_MUST_CHANGE_PASSWORD_LOGIN, codeAccountLocked, codeUserLocked:
		return connectors.WithRemedy(err, "renew or unlock the account with ALTER USER")
	case codeTLSRequired:
		return connectors.WithRemedy(err, `remove "tls": False from the data source`)
	default:
		return fmt.Errorf("connect to %s: %w", c.address, err)
	}
}

func (c *conn) explainUnreachable(cause error) error {
	if err := tlsoption.Untrusted(c.address, cause); err != nil {
		return err
	}
	switch {
	case errors.Is(cause, errSignIn):
		return cause
	case errors.Is(cause, errNoTLS):
		return connectors.WithRemedy(fmt.Errorf("%s %w", c.address, cause), `give the server a certificate, or set "tls": False`)
	case strings.Contains(cause.Error(), "tls: "):
		return connectors.WithRemedy(fmt.Errorf("cannot agree on TLS with %s: %w", c.address, cause),
			`check the certificates and that the server allows TLS 1.2 or later, or set "tls": False`)
	case errors.Is(cause, context.DeadlineExceeded):
		cause = fmt.Errorf("no answer in %s", connectTimeout)
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("cannot reach MySQL at %s: %w", c.address, cause),
		"check host and port, and that the server is running and accepts connections from here"))
}

// explainRead names the remedy for a statement that could not read a table.
func (c *conn) explainRead(table string, err error) error {
	switch errorCode(err) {
	case wire.ER_NO_SUCH_TABLE, wire.ER_BAD_DB_ERROR, wire.ER_WRONG_TABLE_NAME, wire.ER_TOO_LONG_IDENT:
		return connectors.WithRemedy(fmt.Errorf("%s.%s: %w", c.database, table, connectors.ErrNoTable), "check the name against show tables")
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "check the table's name, or run %s", c.grant("SELECT", quoteName(c.database)+"."+quoteName(table)))
	default:
		return err
	}
}

// grant spells the statement that gives this account a privilege, for a remedy.
func (c *conn) grant(privilege, on string) string {
	return fmt.Sprintf("GRANT %s ON %s TO %s", privilege, on, quoteText(c.username))
}
