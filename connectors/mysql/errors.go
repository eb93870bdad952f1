package mysql

import (
	"errors"
	"fmt"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

// Server error codes that the client library has no name for.
const (
	codeAccountLocked    = 3118
	codeTLSRequired      = 3159
	codeNeedsPrimaryKey  = 3750
	codeIdleTimeout      = 4031
	codeConnectionKilled = 1927
	// These two are for a cascade that meets a unique index.
	codeDuplicateInChild       = 1761
	codeDuplicateInHiddenChild = 1762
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
