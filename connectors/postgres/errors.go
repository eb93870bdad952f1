package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
)

// The server's error codes.
const (
	codeProtocolViolation  = "08P01"
	codeUntranslatable     = "22P05"
	codeReadOnly           = "25006"
	codeNotAuthorized      = "28000"
	codeWrongPassword      = "28P01"
	codeNoDatabase         = "3D000"
	codeNoSchema           = "3F000"
	codeSerialization      = "40001"
	codeDeadlock           = "40P01"
	codeNoPrivilege        = "42501"
	codeSyntax             = "42601"
	codeNoObject           = "42704"
	codeNoTable            = "42P01"
	codeTooManyConnections = "53300"
	codeLimitReached       = "53400"
	codeWrongState         = "55000"
	codeInUse              = "55006"
	codeLockTimeout        = "55P03"
)

const resetRemedy = "reset the flow, and start it to load everything again"

var errMoved = errors.New("the address now leads to another server or database than it did on connecting")

// serverError is the server's refusal of a statement. Its text leaves out the
// detail, which may quote a row.
type serverError struct{ *pgconn.PgError }

func (e serverError) Error() string {
	return fmt.Sprintf("%s (PostgreSQL error %s)", e.Message, e.Code)
}

func (e serverError) Unwrap() error { return e.PgError }

// errorCode is the server's SQLSTATE for an error, or empty.
func errorCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// classify turns an error of the client library into a serverError or a lost
// connection, and marks it if a retry may cure it.
func classify(err error) error {
	sent, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil || errors.Is(err, pgx.ErrNoRows) || errors.As(err, new(pgx.ScanArgError)):
		return err
	case !refused:
		return connectors.Transient(fmt.Errorf("lost the connection to PostgreSQL: %w", err))
	case sent.Code == codeNoObject && strings.Contains(sent.Message, movedMark):
		return connectors.Transient(errMoved)
	case sent.Code == codeLockTimeout:
		return connectors.Locked(serverError{sent})
	case mayPass(sent.Code) || poolerMessage(sent) != "":
		return connectors.Transient(serverError{sent})
	case sent.Code == codeUntranslatable && strings.HasSuffix(sent.Message, `"UTF8"`):
		return connectors.WithRemedy(serverError{sent}, "the server can send no row with those bytes: mend it, and if the flow follows the log, "+resetRemedy)
	default:
		return serverError{sent}
	}
}

func mayPass(code string) bool {
	const connectionFailure, operatorIntervention = "08", "57"
	switch code {
	case codeSerialization, codeDeadlock, codeTooManyConnections:
		return true
	case codeProtocolViolation:
		return false
	default:
		return strings.HasPrefix(code, connectionFailure) || strings.HasPrefix(code, operatorIntervention)
	}
}

// poolerMessage is the text of an error that a pooler raised, or empty. PgBouncer
// gives them all one code, and no routine as the server does.
func poolerMessage(err error) string {
	if sent, ok := errors.AsType[*pgconn.PgError](err); ok && sent.Code == codeProtocolViolation && sent.Routine == "" {
		return sent.Message
	}
	return ""
}

// refusalIn picks the serverError out of an error, without any mark that a retry may cure it.
func refusalIn(err error) serverError {
	refusal, _ := errors.AsType[serverError](err)
	return refusal
}

// isRowSecurity goes by the routine, as the code is that of any missing privilege.
func isRowSecurity(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Routine == "check_enable_rls"
}

// The server's error codes that only a target meets.
const (
	codeUnsupported    = "0A000"
	codeRestricted     = "23001"
	codeForeignKey     = "23503"
	codeDuplicateKey   = "23505"
	codeExcluded       = "23P01"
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
	case strings.HasPrefix(code, classBadData):
		return connectors.WithRemedy(cause, "change the column's type, or convert the field with type_adjust")
	default:
		return cause
	}
}
