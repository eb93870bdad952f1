package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/tlsoption"
)

const (
	defaultSchema = "public"
	// closeTimeout bounds the wait for closing sessions with a server that may no longer answer.
	closeTimeout = time.Second

	versionWithSchemaPublications = 15_00_00
	versionWithPublishedGenerated = 18_00_00
)

const (
	applicationName = "tap"
	connectTimeout  = 5 * time.Second
	// maxSessions is never meant to be reached: callers bound their own use.
	maxSessions = 256
)

// pool keeps the sessions with one server, runs transactions on them, and
// translates their errors.
type pool struct {
	scope
	address string
	log     *sqlsource.Log

	tls       tlsoption.Policy
	encrypted bool
	sessions  *pgxpool.Pool
	// direct means that no pooler is in between. If one is, preamble follows the BEGIN of every transaction.
	direct   bool
	preamble []string
	// system is the identifier of the server that the first session reached.
	system string
	// version is the server's, as in 170004.
	version int

	// fence is nil until a flow has swapped its lease, or found that it can have none.
	fence atomic.Pointer[fence]
}

func newPool(ctx context.Context, options connectors.Options, log *slog.Logger) (*pool, error) {
	policy, err := tlsoption.Read(options)
	if err != nil {
		return nil, err
	}
	db := &pool{
		scope:    scope{username: options["username"], database: options["database"], schema: options["schema"]},
		address:  net.JoinHostPort(options["host"], options["port"]),
		log:      &sqlsource.Log{Logger: log},
		tls:      policy,
		preamble: []string{settings(applicationName, options["schema"], true)},
	}
	if err := db.open(ctx, options); err != nil {
		return nil, err
	}
	db.preamble = append(db.preamble, db.sameServer())
	return db, nil
}

// open makes the pool and its first session. Later sessions use TLS if that one did,
// so an attacker cannot downgrade them by hiding the server's offer.
func (db *pool) open(ctx context.Context, options connectors.Options) error {
	db.encrypted = db.tls.Config != nil
	err := db.openPool(ctx, options)
	// pg_hba.conf may let the role in only by a hostnossl line.
	if db.tls.Optional && (refusesTLS(err) || errorCode(err) == codeNotAuthorized) {
		db.encrypted = false
		plainErr := db.openPool(ctx, options)
		if refusesTLS(err) || errorCode(plainErr) != codeNotAuthorized {
			err = plainErr
		}
	}
	return err
}

// openPool leaves no pool open if it fails.
func (db *pool) openPool(ctx context.Context, options connectors.Options) error {
	config, err := db.poolConfig(options)
	if err != nil {
		return err
	}
	if db.sessions, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return err
	}
	if err := db.readServerInfo(ctx); err != nil {
		return errors.Join(err, db.Close())
	}
	return nil
}

// poolConfig takes where to connect and as whom from the options alone, whatever
// the PG variables of the environment hold.
func (db *pool) poolConfig(options connectors.Options) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig("host=unset port=1 user=unset sslmode=disable sslnegotiation=postgres target_session_attrs=any")
	if err != nil {
		return nil, connectors.WithRemedy(err, "unset the environment's PG variables")
	}
	server := &config.ConnConfig.Config
	port, _ := strconv.ParseUint(options["port"], 10, 16) // checked as an OptionPort
	server.Host = options["host"]
	server.Port = uint16(port)
	server.Database = options["database"]
	server.User, server.Password = db.username, options["password"]
	server.ConnectTimeout = connectTimeout
	server.RuntimeParams = map[string]string{"client_encoding": "UTF8"}
	server.AfterConnect = db.prepareSession
	if db.encrypted {
		server.TLSConfig = db.tls.Config
	}
	if network, _ := pgconn.NetworkAddress(server.Host, server.Port); network != "unix" && db.TLS() != connectors.TLSVerified {
		server.RequireAuth = "!password"
	}
	// A named statement would outlast its transaction.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.MaxConns = maxSessions
	config.MaxConnIdleTime = time.Minute
	config.PingTimeout = connectTimeout
	return config, nil
}

// prepareSession applies the preamble once to a session that has its own server process.
// A pooler is recognised by the process id that it reports, which is not the server's.
// The first session decides whether the pool is direct.
func (db *pool) prepareSession(ctx context.Context, s *pgconn.PgConn) error {
	isFirst := db.system == ""
	if !isFirst && !db.direct {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	found, err := s.Exec(ctx, fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT WHERE pg_backend_pid() = %d; COMMIT", s.PID())).ReadAll()
	if err != nil {
		return err
	}
	direct := found[1].CommandTag.RowsAffected() == 1
	statements := settings(applicationName, db.schema, false)
	switch {
	case isFirst:
		db.direct = direct
	case !direct:
		return connectors.Transient(errors.New("the address now leads to a pooler"))
	default:
		statements = db.sameServer() + "; " + statements
	}
	if !direct {
		return nil
	}
	return s.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED; "+statements+"; COMMIT").Close()
}

// readServerInfo learns the server's identity and version, and checks that the schema can be used.
func (db *pool) readServerInfo(ctx context.Context) error {
	var usable *bool
	err := db.queryRow(ctx, `SELECT system_identifier::text, current_database()::text, current_setting('server_version_num')::int,
		(SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = $1::text) FROM pg_control_system()`,
		[]any{db.schema}, &db.system, &db.database, &db.version, &usable)
	switch {
	case err != nil:
		return err
	case usable == nil:
		return connectors.WithRemedy(fmt.Errorf("the database %s has no schema %q", db.database, db.schema),
			"check the option schema, in which case matters, or run CREATE SCHEMA %s", quoteName(db.schema))
	case !*usable:
		return connectors.WithRemedy(fmt.Errorf("%s may not use the schema %q", db.username, db.schema), "run %s", db.grant("USAGE", "SCHEMA "+quoteName(db.schema)))
	}
	return nil
}

func (db *pool) Close() error {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		db.sessions.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
	return nil
}

// Identity counts each schema as a database, since a table's name is unique only there.
// It asks the server, because it also serves as a probe.
func (db *pool) Identity(ctx context.Context) (connectors.Identity, error) {
	_, err := db.exec(ctx, readOnly)
	return connectors.Identity{Server: db.system, Database: db.database + "." + db.schema}, err
}

func (db *pool) TLS() connectors.TLSState { return db.tls.State(db.encrypted) }

var errNoTLS = errors.New("does not offer TLS")

func refusesTLS(err error) bool { return errors.Is(err, errNoTLS) }

// mayRenegotiate reports whether connecting anew could decide otherwise on TLS.
func (db *pool) mayRenegotiate() bool { return db.tls.Optional && db.system != "" }

func (db *pool) explainConnect(cause error) error {
	err := classify(cause)
	code := errorCode(err)
	switch pooler := poolerMessage(err); {
	case errors.Is(err, errMoved):
		return err
	case code == "":
		return db.explainUnreachable(cause)
	case code == codeWrongPassword || strings.Contains(pooler, "authentication failed") || strings.HasPrefix(pooler, "no such user"):
		return connectors.WithRemedy(refusalIn(err), "check username and password")
	case strings.HasPrefix(pooler, "no such database"):
		return connectors.WithRemedy(refusalIn(err), "set the option database to one that the pooler lists")
	case code == codeNotAuthorized && db.mayRenegotiate():
		return connectors.Transient(err)
	case code == codeNotAuthorized || pooler == "SSL required":
		return connectors.WithRemedy(refusalIn(err), `check username, and that pg_hba.conf lets it in from here; "tls": False rules out a hostssl line`)
	case code == codeNoDatabase:
		return connectors.WithRemedy(err, "check the option database, or run CREATE DATABASE %s", quoteName(db.database))
	case code == codeNoPrivilege:
		return connectors.WithRemedy(err, "run %s", db.grant("CONNECT", "DATABASE "+quoteName(db.database)))
	default:
		return fmt.Errorf("connect to %s: %w", db.address, err)
	}
}

// explainUnreachable goes by the text of those errors of the client library that have no type.
func (db *pool) explainUnreachable(cause error) error {
	if err := tlsoption.Untrusted(db.address, cause); err != nil {
		return err
	}
	if failed, ok := errors.AsType[*pgconn.ConnectError](cause); ok {
		cause = failed.Unwrap()
	}
	switch text := cause.Error(); {
	case strings.Contains(text, "require_auth"):
		return connectors.WithRemedy(fmt.Errorf("%s asks for the password itself, which is sent only inside verified TLS or a Unix socket", db.address),
			`add "tls": True to the data source, with tls_ca if the system does not trust the issuer, or have the server ask for scram-sha-256`)
	case strings.Contains(text, "server refused TLS") && db.mayRenegotiate():
		return connectors.Transient(fmt.Errorf("%s no longer offers TLS", db.address))
	case strings.Contains(text, "server refused TLS"):
		return connectors.WithRemedy(fmt.Errorf("%s %w", db.address, errNoTLS), `give the server a certificate, or set "tls": False`)
	case strings.Contains(text, "tls: "):
		return connectors.WithRemedy(fmt.Errorf("cannot agree on TLS with %s: %w", db.address, cause),
			`check the certificates and that the server allows TLS 1.2 or later, or set "tls": False`)
	case errors.Is(cause, context.DeadlineExceeded) || pgconn.Timeout(cause):
		cause = fmt.Errorf("no answer in %s", connectTimeout)
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("cannot reach PostgreSQL at %s: %w", db.address, cause),
		"check host and port, and that the server is running and accepts connections from here"))
}
