package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/tlsoption"
)

const (
	connectTimeout = 5 * time.Second
	// maxSessions is never meant to be reached: callers bound their own use.
	maxSessions = 256
)

// sessionSettings make values print and parse alike whatever the server's and
// the role's defaults are, and lift the time limits that a slow target would
// run into. With row_security off, a query fails where a policy would hide rows.
// Its argument is the schema, which goes in front of the role's own search path.
const sessionSettings = `SELECT set_config(name, value, false) FROM (VALUES
	('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('extra_float_digits', '3'),
	('bytea_output', 'hex'), ('array_nulls', 'on'), ('xmloption', 'content'), ('standard_conforming_strings', 'on'),
	('quote_all_identifiers', 'off'), ('row_security', 'off'), ('jit', 'off'), ('default_transaction_isolation', 'read committed'),
	('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
	('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'local')),
	('search_path', concat_ws(', ', quote_ident(%s), nullif(current_setting('search_path'), '')))
) AS settings (name, value) WHERE current_setting(name, true) IS NOT NULL`

// newPool connects only when a session is wanted. The options alone say where
// to and as whom, whatever the PG variables of the environment hold.
func (c *conn) newPool(options connectors.Options) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig("host=unset port=1 user=unset sslmode=disable sslnegotiation=postgres target_session_attrs=any")
	if err != nil {
		return nil, connectors.WithRemedy(err, "unset the environment's PG variables")
	}
	server := &config.ConnConfig.Config
	if server.TLSConfig, err = tlsoption.Config(options); err != nil {
		return nil, err
	}
	port, _ := strconv.ParseUint(options["port"], 10, 16) // checked as an OptionPort
	server.Host, server.Port, server.Database = options["host"], uint16(port), c.database
	server.User, server.Password = c.username, options["password"]
	server.ConnectTimeout = connectTimeout
	server.RuntimeParams = map[string]string{"application_name": "tap", "client_encoding": "UTF8"}
	server.AfterConnect = func(ctx context.Context, s *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		return s.Exec(ctx, fmt.Sprintf(sessionSettings, quoteText(c.schema))).Close()
	}
	config.MaxConns, config.MaxConnIdleTime, config.PingTimeout = maxSessions, time.Minute, connectTimeout
	return pgxpool.NewWithConfig(context.Background(), config)
}

// with lends use a session, and returns its error as it is, so use passes the
// client library's errors through [classify]. A session left broken or inside a
// transaction is closed, which rolls back; any other is used again, so use must
// not leave its settings changed.
func (c *conn) with(ctx context.Context, use func(*pgx.Conn) error) error {
	s, err := c.pool.Acquire(ctx)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return c.explainConnect(err)
	}
	defer s.Release()
	if err = use(s.Conn()); connectors.IsTransient(err) && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// withToken is with, once tokens has room.
func (c *conn) withToken(ctx context.Context, tokens sqlsource.Tokens, use func(*pgx.Conn) error) error {
	return tokens.During(ctx, func() error { return c.with(ctx, use) })
}

// execute runs statements that have no parameters. Unless they say otherwise,
// they are one transaction.
func execute(ctx context.Context, s *pgx.Conn, statements string) error {
	return classify(s.PgConn().Exec(ctx, statements).Close())
}

// countRows is [execute], and counts the rows that the last statement read or wrote.
func countRows(ctx context.Context, s *pgx.Conn, statements string) (int64, error) {
	results, err := s.PgConn().Exec(ctx, statements).ReadAll()
	if err != nil {
		return 0, classify(err)
	}
	return results[len(results)-1].CommandTag.RowsAffected(), nil
}

// exec is [countRows] on any free session.
func (c *conn) exec(ctx context.Context, statements string) (rows int64, err error) {
	err = c.with(ctx, func(s *pgx.Conn) error {
		rows, err = countRows(ctx, s, statements)
		return err
	})
	return rows, err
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
