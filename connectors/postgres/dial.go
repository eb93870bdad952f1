package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

const (
	applicationName = "tap"
	connectTimeout  = 5 * time.Second
	// maxSessions is never meant to be reached: callers bound their own use.
	maxSessions = 256
)

// open makes the pool and its first session. That one decides on TLS for all, so
// that nobody can have a later one sent in clear by hiding the server's offer.
func (c *conn) open(ctx context.Context, options connectors.Options) error {
	c.encrypted = c.tls.Config != nil
	err := c.openPool(ctx, options)
	// pg_hba.conf may let the role in only by a hostnossl line.
	if c.tls.Optional && (refusesTLS(err) || errorCode(err) == codeNotAuthorized) {
		c.encrypted = false
		plainErr := c.openPool(ctx, options)
		if refusesTLS(err) || errorCode(plainErr) != codeNotAuthorized {
			err = plainErr
		}
	}
	return err
}

// openPool leaves no pool open if it fails.
func (c *conn) openPool(ctx context.Context, options connectors.Options) error {
	config, err := c.poolConfig(options)
	if err != nil {
		return err
	}
	if c.pool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return err
	}
	if err := c.greet(ctx); err != nil {
		return errors.Join(err, c.Close())
	}
	return nil
}

// poolConfig takes where to connect and as whom from the options alone, whatever
// the PG variables of the environment hold.
func (c *conn) poolConfig(options connectors.Options) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig("host=unset port=1 user=unset sslmode=disable sslnegotiation=postgres target_session_attrs=any")
	if err != nil {
		return nil, connectors.WithRemedy(err, "unset the environment's PG variables")
	}
	server := &config.ConnConfig.Config
	port, _ := strconv.ParseUint(options["port"], 10, 16) // checked as an OptionPort
	server.Host, server.Port, server.Database = options["host"], uint16(port), options["database"]
	server.User, server.Password = c.username, options["password"]
	server.ConnectTimeout = connectTimeout
	server.RuntimeParams = map[string]string{"client_encoding": "UTF8"}
	server.AfterConnect = c.prepareSession
	if c.encrypted {
		server.TLSConfig = c.tls.Config
	}
	if network, _ := pgconn.NetworkAddress(server.Host, server.Port); network != "unix" && c.TLS() != connectors.TLSVerified {
		server.RequireAuth = "!password"
	}
	// A named statement would outlast its transaction.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.MaxConns, config.MaxConnIdleTime, config.PingTimeout = maxSessions, time.Minute, connectTimeout
	return config, nil
}

// prepareSession does the preamble's work once, for a session that has a server
// process of its own. A pooler shows by making up the process id. The first session decides for all.
func (c *conn) prepareSession(ctx context.Context, s *pgconn.PgConn) error {
	isFirst := c.system == ""
	if !isFirst && !c.direct {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	found, err := s.Exec(ctx, fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT WHERE pg_backend_pid() = %d; COMMIT", s.PID())).ReadAll()
	if err != nil {
		return err
	}
	direct, statements := found[1].CommandTag.RowsAffected() == 1, settings(applicationName, c.schema, false)
	switch {
	case isFirst:
		c.direct = direct
	case !direct:
		return connectors.Transient(errors.New("the address now leads to a pooler"))
	default:
		statements = c.sameServer() + "; " + statements
	}
	if !direct {
		return nil
	}
	return s.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED; "+statements+"; COMMIT").Close()
}

func (c *conn) TLS() connectors.TLSState { return c.tls.State(c.encrypted) }

var errNoTLS = errors.New("does not offer TLS")

func refusesTLS(err error) bool { return errors.Is(err, errNoTLS) }

// mayRenegotiate reports whether connecting anew could decide otherwise on TLS.
func (c *conn) mayRenegotiate() bool { return c.tls.Optional && c.system != "" }

func (c *conn) explainConnect(cause error) error {
	err := classify(cause)
	code := errorCode(err)
	switch pooler := poolerMessage(err); {
	case errors.Is(err, errMoved):
		return err
	case code == "":
		return c.explainUnreachable(cause)
	case code == codeWrongPassword || strings.Contains(pooler, "authentication failed") || strings.HasPrefix(pooler, "no such user"):
		return connectors.WithRemedy(refusalIn(err), "check username and password")
	case strings.HasPrefix(pooler, "no such database"):
		return connectors.WithRemedy(refusalIn(err), "set the option database to one that the pooler lists")
	case code == codeNotAuthorized && c.mayRenegotiate():
		return connectors.Transient(err)
	case code == codeNotAuthorized || pooler == "SSL required":
		return connectors.WithRemedy(refusalIn(err), `check username, and that pg_hba.conf lets it in from here; "tls": False rules out a hostssl line`)
	case code == codeNoDatabase:
		return connectors.WithRemedy(err, "check the option database, or run CREATE DATABASE %s", quoteName(c.database))
	case code == codeNoPrivilege:
		return connectors.WithRemedy(err, "run %s", c.grant("CONNECT", "DATABASE "+quoteName(c.database)))
	default:
		return fmt.Errorf("connect to %s: %w", c.address, err)
	}
}

// explainUnreachable goes by the text of those errors of the client library that have no type.
func (c *conn) explainUnreachable(cause error) error {
	if err := tlsoption.Untrusted(c.address, cause); err != nil {
		return err
	}
	if failed, ok := errors.AsType[*pgconn.ConnectError](cause); ok {
		cause = failed.Unwrap()
	}
	switch text := cause.Error(); {
	case strings.Contains(text, "require_auth"):
		return connectors.WithRemedy(fmt.Errorf("%s asks for the password itself, which is sent only inside verified TLS or a Unix socket", c.address),
			`add "tls": True to the data source, with tls_ca if the system does not trust the issuer, or have the server ask for scram-sha-256`)
	case strings.Contains(text, "server refused TLS") && c.mayRenegotiate():
		return connectors.Transient(fmt.Errorf("%s no longer offers TLS", c.address))
	case strings.Contains(text, "server refused TLS"):
		return connectors.WithRemedy(fmt.Errorf("%s %w", c.address, errNoTLS), `give the server a certificate, or set "tls": False`)
	case strings.Contains(text, "tls: "):
		return connectors.WithRemedy(fmt.Errorf("cannot agree on TLS with %s: %w", c.address, cause),
			`check the certificates and that the server allows TLS 1.2 or later, or set "tls": False`)
	case errors.Is(cause, context.DeadlineExceeded) || pgconn.Timeout(cause):
		cause = fmt.Errorf("no answer in %s", connectTimeout)
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("cannot reach PostgreSQL at %s: %w", c.address, cause),
		"check host and port, and that the server is running and accepts connections from here"))
}
