package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/internal/await"
)

// A pooler may give each transaction another server process, and give that to an
// application afterwards. So all work is in a transaction. Behind a pooler that
// starts with the pool's preamble, and nothing that it sets outlasts it.

// accessMode is that of a transaction.
type accessMode string

const (
	asRoleAllows accessMode = ""
	readOnly     accessMode = "READ ONLY"
	readWrite    accessMode = "READ WRITE"
)

// settings make values print and parse alike whatever the server's and the role's
// defaults are, and lift the time limits that a slow target would run into. With
// row_security off, a query fails where a policy would hide rows. The schema goes
// in front of the role's own search path. A SQL_ASCII database sends its bytes
// unchecked, since one that is not UTF-8 would fail the whole query or stream.
func settings(application, schema string, local bool) string {
	return fmt.Sprintf(`SELECT pg_catalog.count(set_config(name, value, %t)) FROM (VALUES
	('application_name', %s), ('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('extra_float_digits', '3'),
	('bytea_output', 'hex'), ('array_nulls', 'on'), ('xmloption', 'content'), ('standard_conforming_strings', 'on'),
	('quote_all_identifiers', 'off'), ('row_security', 'off'), ('jit', 'off'),
	('client_encoding', CASE current_setting('server_encoding') WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END),
	('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
	('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'local')),
	('search_path', concat_ws(', ', quote_ident(%s), nullif(current_setting('search_path'), '')))
) AS settings (name, value) WHERE current_setting(name, true) IS NOT NULL`, local, quoteText(application), quoteText(schema))
}

// movedMark is the name of no setting. Asking for it is how plain SQL raises an
// error that [classify] can tell from all others.
const movedMark = "tap.expected_another_server"

// sameServer fails on any other server or database than the first session's,
// so that the statements sent with it are not run.
func (db *pool) sameServer() string {
	return fmt.Sprintf("SELECT current_setting('%s') FROM pg_control_system() WHERE system_identifier <> %s OR current_database() <> %s",
		movedMark, quoteText(db.system), quoteText(db.database))
}

// begin gives the statements that start a transaction.
func (db *pool) begin(mode accessMode) []string {
	statements := []string{"BEGIN ISOLATION LEVEL READ COMMITTED " + string(mode)}
	if db.direct {
		return statements
	}
	return append(statements, db.preamble...)
}

// withSession calls use with a session, and rolls back any transaction that it leaves open.
// It returns use's error unchanged, so use must [classify] the client library's errors.
func (db *pool) withSession(ctx context.Context, use func(*pgx.Conn) error) error {
	const idle = 'I'
	s, err := db.sessions.Acquire(ctx)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return db.explainConnect(err)
	}
	defer s.Release()
	err = use(s.Conn())
	if s.Conn().PgConn().TxStatus() != idle {
		_ = execute(ctx, s.Conn(), "ROLLBACK") // the pool closes a session on which this fails
	}
	if connectors.IsTransient(err) && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// readTransaction runs use in a read-only transaction. Rolling that back also undoes any
// setting that a user's query has changed.
func (db *pool) readTransaction(ctx context.Context, use func(*pgx.Conn) error) error {
	return db.withSession(ctx, func(s *pgx.Conn) error {
		if err := execute(ctx, s, db.fence.Load().mark(db.begin(readOnly))...); err != nil {
			return err
		}
		return use(s)
	})
}

// readWithToken is readTransaction, once tokens has room.
func (db *pool) readWithToken(ctx context.Context, tokens sqlsource.Tokens, use func(*pgx.Conn) error) error {
	return tokens.During(ctx, func() error { return db.readTransaction(ctx, use) })
}

// exec runs statements as one transaction, and counts the rows of the last. It
// is one message, so a cut connection cannot leave the transaction open.
func (db *pool) exec(ctx context.Context, mode accessMode, statements ...string) (rows int64, err error) {
	err = db.withSession(ctx, func(s *pgx.Conn) error {
		results, err := resultsOf(ctx, s, slices.Concat(db.begin(mode), statements, []string{"COMMIT"}))
		if err == nil {
			rows = results[len(results)-2].CommandTag.RowsAffected()
		}
		return err
	})
	return rows, err
}

// rowReader reads the one row of a query.
type rowReader func(ctx context.Context, query string, arguments []any, into ...any) error

// queryRow is a rowReader with a transaction of its own, in one round trip.
func (db *pool) queryRow(ctx context.Context, query string, arguments []any, into ...any) error {
	var batch pgx.Batch
	for _, statement := range db.begin(asRoleAllows) {
		batch.Queue(statement)
	}
	batch.Queue(query, arguments...).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
	batch.Queue("COMMIT")
	return db.withSession(ctx, func(s *pgx.Conn) error { return classify(s.SendBatch(ctx, &batch).Close()) })
}

// within is the rowReader of a session's open transaction. Where it can, it keeps
// the plans of the catalog queries that every chunk of a load repeats.
func (db *pool) within(s *pgx.Conn) rowReader {
	return func(ctx context.Context, query string, arguments []any, into ...any) error {
		if db.direct {
			arguments = append([]any{pgx.QueryExecModeCacheStatement}, arguments...)
		}
		return classify(s.QueryRow(ctx, query, arguments...).Scan(into...))
	}
}

// execute runs statements that have no parameters, in one round trip.
func execute(ctx context.Context, s *pgx.Conn, statements ...string) error {
	return classify(s.PgConn().Exec(ctx, strings.Join(statements, "; ")).Close())
}

// resultsOf is [execute], and gives each statement's result.
func resultsOf(ctx context.Context, s *pgx.Conn, statements []string) ([]*pgconn.Result, error) {
	results, err := s.PgConn().Exec(ctx, strings.Join(statements, "; ")).ReadAll()
	return results, classify(err)
}

// stream gives each the text of a query's rows, with nil for null. The cells last
// until each returns. Its error is returned as it is, and closes the session.
func stream(ctx context.Context, s *pgx.Conn, query string, each func(cells [][]byte) error) error {
	return streamResult(ctx, s, s.PgConn().ExecParams(ctx, query, nil, nil, nil, nil), each)
}

func streamResult(ctx context.Context, s *pgx.Conn, result *pgconn.ResultReader, each func(cells [][]byte) error) error {
	for result.NextRow() {
		if err := each(result.Values()); err != nil {
			// Otherwise closing the result would read all the rest of it.
			_ = s.PgConn().Conn().Close()
			_, _ = result.Close()
			_ = s.Close(ctx)
			return err
		}
	}
	_, err := result.Close()
	return classify(err)
}

// transact commits only once work has been answered, so that it cannot land
// after a newer write if its connection is given up: late work is rolled back,
// and a late COMMIT has held the rows' locks all along.
func (db *pool) transact(ctx context.Context, work func(*pgx.Conn) error) error {
	return db.withSession(ctx, func(s *pgx.Conn) error {
		if err := db.beginWrite(ctx, s); err != nil {
			return err
		}
		if err := work(s); err != nil {
			return err
		}
		return execute(ctx, s, "COMMIT")
	})
}

// changeTable runs statements as one transaction, which cannot land once it is given up.
func (db *pool) changeTable(ctx context.Context, statements ...string) error {
	statements = append([]string{boundLockWait}, statements...)
	return db.log.ChangeWhenFree(ctx, func() error {
		return db.transact(ctx, func(s *pgx.Conn) error { return execute(ctx, s, statements...) })
	})
}

const maxPollInterval = 100 * time.Millisecond

// await polls until done, and logs the cause if that takes long.
func (db *pool) await(ctx context.Context, cause string, done func() (bool, error)) error {
	defer db.waiting(ctx, cause)()
	return await.Doubling(ctx, time.Millisecond, maxPollInterval, done)
}

func (db *pool) waiting(ctx context.Context, cause string) (end func()) {
	return db.log.Waiting(ctx, func(context.Context) string { return cause })
}
