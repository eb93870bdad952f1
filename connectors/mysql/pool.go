package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/tlsoption"
)

const (
	maxIdleSessions = 16
	// A session idle for longer than this is pinged before use.
	trustIdleFor = 5 * time.Second
)

// pool opens sessions with one server, keeps them between uses, and translates their errors.
type pool struct {
	scope
	network  string
	address  string
	password string
	tls      tlsoption.Policy
	log      *sqlsource.Log
	// server and encrypted are the first session's.
	server    string
	encrypted bool

	mutex  sync.Mutex
	idle   []*session
	closed bool
}

func newPool(ctx context.Context, options connectors.Options, log *slog.Logger) (*pool, error) {
	policy, err := tlsoption.Read(options)
	if err != nil {
		return nil, err
	}
	db := &pool{
		scope:    scope{username: options["username"], database: options["database"]},
		network:  "tcp",
		address:  net.JoinHostPort(options["host"], options["port"]),
		password: options["password"],
		tls:      policy,
		log:      &sqlsource.Log{Logger: log},
	}
	if strings.HasPrefix(options["host"], "/") {
		db.network, db.address = "unix", options["host"]
	}
	first, err := db.dialAny(ctx)
	if err != nil {
		return nil, err
	}
	db.server, db.encrypted = first.server, first.encrypted
	db.put(first)
	settings, err := db.variables(ctx, "lower_case_table_names", "version")
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.flavor = flavorOf(settings["version"])
	db.foldNames = settings["lower_case_table_names"] != "0"
	return db, nil
}

// take returns the most recently used session, or nil.
func (db *pool) take() *session {
	db.mutex.Lock()
	defer db.mutex.Unlock()
	if len(db.idle) == 0 {
		return nil
	}
	s := db.idle[len(db.idle)-1]
	db.idle = db.idle[:len(db.idle)-1]
	return s
}

func (db *pool) put(s *session) {
	db.mutex.Lock()
	defer db.mutex.Unlock()
	if db.closed || len(db.idle) == maxIdleSessions {
		s.close()
		return
	}
	s.idleSince = time.Now()
	db.idle = append(db.idle, s)
}

func (db *pool) closeIdle() {
	for s := db.take(); s != nil; s = db.take() {
		s.close()
	}
}

func (db *pool) Close() error {
	db.mutex.Lock()
	db.closed = true
	db.mutex.Unlock()
	db.closeIdle()
	return nil
}

// withSession calls use with a session, which is cut if ctx ends. A session left broken or
// inside a transaction is closed, which rolls back; any other is used again, so
// use must not leave its settings changed.
func (db *pool) withSession(ctx context.Context, use func(*session) error) error {
	s, err := db.liveSession(ctx)
	if err != nil {
		return err
	}
	err = s.during(ctx, func() error { return use(s) })
	if s.broken || s.client.IsInTransaction() {
		s.close()
	} else {
		db.put(s)
	}
	return err
}

// withToken is withSession, once tokens has room.
func (db *pool) withToken(ctx context.Context, tokens sqlsource.Tokens, use func(*session) error) error {
	return tokens.During(ctx, func() error { return db.withSession(ctx, use) })
}

func (db *pool) liveSession(ctx context.Context) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for s := db.take(); s != nil; s = db.take() {
		if time.Since(s.idleSince) < trustIdleFor || s.ping(ctx) {
			return s, nil
		}
		s.close()
	}
	return db.dial(ctx)
}

// Identity asks the server, since it also serves as a probe.
func (db *pool) Identity(ctx context.Context) (connectors.Identity, error) {
	_, err := db.rows(ctx, "SELECT 1")
	return connectors.Identity{Server: db.server, Database: db.fold(db.database)}, err
}

func (db *pool) TLS() connectors.TLSState { return db.tls.State(db.encrypted) }

// rows is [session.rows] on any free session.
func (db *pool) rows(ctx context.Context, query string) (rows [][]string, err error) {
	err = db.withSession(ctx, func(s *session) error {
		rows, err = s.rows(query)
		return err
	})
	return rows, err
}

// variables reads global settings. One that the server lacks is empty.
func (db *pool) variables(ctx context.Context, names ...string) (settings map[string]string, err error) {
	err = db.withSession(ctx, func(s *session) error {
		settings, err = s.globals("VARIABLES", names...)
		return err
	})
	return settings, err
}

// dial opens a session, and makes sure that it is with the same server as the first one.
func (db *pool) dial(ctx context.Context) (*session, error) {
	s, err := db.dialAny(ctx)
	if err == nil && s.server != db.server {
		s.close()
		return nil, connectors.Transient(fmt.Errorf("%s now leads to another server: %s, and no longer %s", db.address, s.server, db.server))
	}
	return s, err
}

func (db *pool) dialAny(ctx context.Context) (*session, error) {
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(limited, db.network, db.address)
	s := &session{socket: socket}
	if err == nil {
		if err = s.during(limited, func() error { return db.signIn(limited, s) }); err == nil {
			return s, nil
		}
		_ = socket.Close() // the first error is the one to report
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, db.explainConnect(err)
}

func (db *pool) signIn(ctx context.Context, s *session) error {
	h, err := greet(s.socket, db.tls)
	if err != nil {
		return err
	}
	dialed := func(context.Context, string, string) (net.Conn, error) { return h, nil }
	s.client, err = client.ConnectWithDialer(ctx, h.network(), db.address, db.username, db.password, db.database, dialed,
		func(opening *client.Conn) error {
			opening.SetAttributes(map[string]string{"program_name": "tap"})
			return nil
		})
	if err != nil {
		return cmp.Or(h.refusal, err)
	}
	s.client.Conn.Conn, s.encrypted = h.Conn, h.encrypted
	s.flavor = flavorOf(s.client.GetServerVersion())
	if _, err := s.client.Execute(sessionSettings); err != nil {
		return err
	}
	result, err := s.client.Execute("SELECT " + s.serverName())
	if err == nil {
		s.server, err = result.GetString(0, 0)
	}
	return err
}

func (db *pool) explainConnect(cause error) error {
	err := classify(cause)
	switch errorCode(err) {
	case 0:
		return db.explainUnreachable(cause)
	case wire.ER_ACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "check username and password, and whether the account requires TLS")
	case wire.ER_BAD_DB_ERROR:
		return connectors.WithRemedy(err, "check the option database, or run CREATE DATABASE %s", quoteName(db.database))
	case wire.ER_DBACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "check the option database, or run %s", db.grant("SELECT", quoteName(db.database)+".*"))
	case wire.ER_MUST_CHANGE_PASSWORD, wire.ER_MUST_CHANGE_PASSWORD_LOGIN, codeAccountLocked, codeUserLocked:
		return connectors.WithRemedy(err, "renew or unlock the account with ALTER USER")
	case codeTLSRequired:
		return connectors.WithRemedy(err, `remove "tls": False from the data source`)
	default:
		return fmt.Errorf("connect to %s: %w", db.address, err)
	}
}

func (db *pool) explainUnreachable(cause error) error {
	if err := tlsoption.Untrusted(db.address, cause); err != nil {
		return err
	}
	switch {
	case errors.Is(cause, errSignIn):
		return cause
	case errors.Is(cause, errNoTLS):
		return connectors.WithRemedy(fmt.Errorf("%s %w", db.address, cause), `give the server a certificate, or set "tls": False`)
	case strings.Contains(cause.Error(), "tls: "):
		return connectors.WithRemedy(fmt.Errorf("cannot agree on TLS with %s: %w", db.address, cause),
			`check the certificates and that the server allows TLS 1.2 or later, or set "tls": False`)
	case errors.Is(cause, context.DeadlineExceeded):
		cause = fmt.Errorf("no answer in %s", connectTimeout)
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("cannot reach MySQL at %s: %w", db.address, cause),
		"check host and port, and that the server is running and accepts connections from here"))
}
