package mysql

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/tlsoption"
	"tap/connectors/mysql/internal/column"
)

const defaultMaxConnections = 4

// conn is an open data source: one database on one server.
type conn struct {
	network  string
	address  string
	username string
	password string
	database string
	tls      tlsoption.Policy
	zone     *time.Location
	log      *sqlsource.Log
	silence  time.Duration

	flavor
	// server and encrypted are the first session's.
	server    string
	encrypted bool
	// foldNames says that the server ignores the case of table and database names.
	foldNames bool

	knownCharsets atomic.Pointer[column.Charsets]

	pool pool
	// scans holds a token for each streaming read. Fetches take turns at a token
	// of their own, so that the log never waits behind a load.
	scans, fetches sqlsource.Tokens
	// logInUse is set once a log position is out, which reads must then keep up with.
	logInUse atomic.Bool
	// logIsFiltered says that the log left out some database when its end was last read.
	logIsFiltered atomic.Bool
	// fence is nil until a lease has been swapped.
	fence atomic.Pointer[fence]
}

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	options := config.Options
	secure, err := tlsoption.Read(options)
	if err != nil {
		return nil, err
	}
	c := &conn{
		network:  "tcp",
		address:  net.JoinHostPort(options["host"], options["port"]),
		username: options["username"],
		password: options["password"],
		database: options["database"],
		tls:      secure,
		zone:     options.Zone(),
		log:      &sqlsource.Log{Logger: config.Log},
		silence:  defaultSilence,
		scans:    make(sqlsource.Tokens, cmp.Or(config.MaxConnections, defaultMaxConnections)),
		fetches:  make(sqlsource.Tokens, 1),
	}
	if strings.HasPrefix(options["host"], "/") {
		c.network, c.address = "unix", options["host"]
	}
	first, err := c.dialAny(ctx)
	if err != nil {
		return nil, err
	}
	c.server, c.encrypted = first.server, first.encrypted
	c.pool.put(first)
	settings, err := c.variables(ctx, "lower_case_table_names", "version")
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.flavor, c.foldNames = flavorOf(settings["version"]), settings["lower_case_table_names"] != "0"
	return c, nil
}

func (c *conn) Close() error {
	c.pool.close()
	return nil
}

// Identity asks the server, since it also serves as a probe.
func (c *conn) Identity(ctx context.Context) (connectors.Identity, error) {
	_, err := c.rows(ctx, "SELECT 1")
	return connectors.Identity{Server: c.server, Database: c.fold(c.database)}, err
}

func (c *conn) TLS() connectors.TLSState { return c.tls.State(c.encrypted) }

func (c *conn) FoldsCase() bool { return c.foldNames }

func (c *conn) Tables(ctx context.Context) ([]string, error) {
	rows, err := c.rows(ctx, "SHOW FULL TABLES WHERE Table_type <> 'SEQUENCE'")
	if err != nil {
		return nil, err
	}
	names := make([]string, 0, len(rows))
	for _, row := range rows {
		if row[0] != connectors.LeaseTable {
			names = append(names, row[0])
		}
	}
	slices.Sort(names)
	return names, nil
}

// rows is [session.rows] on any free session.
func (c *conn) rows(ctx context.Context, query string) (rows [][]string, err error) {
	err = c.with(ctx, func(s *session) error {
		rows, err = s.rows(query)
		return err
	})
	return rows, err
}

// variables reads global settings. One that the server lacks is empty.
func (c *conn) variables(ctx context.Context, names ...string) (settings map[string]string, err error) {
	err = c.with(ctx, func(s *session) error {
		settings, err = s.globals("VARIABLES", names...)
		return err
	})
	return settings, err
}

// fold gives the form in which the server compares a table's or database's name.
func (c *conn) fold(name string) string {
	if c.foldNames {
		return strings.ToLower(name)
	}
	return name
}

var _ interface {
	connectors.LogSource
	connectors.Querier
	connectors.Rewinder
	connectors.TLSReporter
} = (*conn)(nil)
