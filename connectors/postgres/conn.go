package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/tlsoption"
)

const (
	defaultSchema = "public"
	// closeTimeout bounds the farewell to a server that may no longer answer.
	closeTimeout = time.Second

	versionWithSchemaPublications = 15_00_00
	versionWithPublishedGenerated = 18_00_00
)

// conn is an open data source: one schema of one database.
type conn struct {
	name     string
	address  string
	username string
	// database is the server's own name for it, which a pooler may list under another.
	database string
	schema   string
	// givenPublication and givenSlot are somebody else's, and are never changed or dropped.
	givenPublication, givenSlot string
	zone                        *time.Location
	log                         *sqlsource.Log
	// ownRowsOnly leaves out the rows of the tables that inherit from a table.
	ownRowsOnly bool

	tls       tlsoption.Policy
	encrypted bool
	pool      *pgxpool.Pool
	// direct means that no pooler is in between. If one is, preamble follows the BEGIN of every transaction.
	direct   bool
	preamble []string
	// system is the identifier of the server that the first session reached.
	system string
	// version is the server's, as in 170004.
	version int
	// namesFound has the slots and publications that the server had on connecting.
	namesFound []string
	// scans holds a token for each streaming read. Fetches take turns at a token
	// of their own, because a scan's emit may be waiting for one.
	scans, fetches sqlsource.Tokens
	// fence is nil until a flow has swapped its lease, or found that it can have none.
	fence atomic.Pointer[fence]
}

var _ connectors.TLSReporter = (*conn)(nil)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	options := config.Options
	c := &conn{
		name:             config.Name,
		address:          net.JoinHostPort(options["host"], options["port"]),
		username:         options["username"],
		database:         options["database"],
		schema:           options["schema"],
		givenPublication: options["publication"],
		givenSlot:        options["slot"],
		ownRowsOnly:      options.Bool("own_rows_only"),
		zone:             options.Zone(),
		log:              &sqlsource.Log{Logger: config.Log},
		scans:            make(sqlsource.Tokens, cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)),
		fetches:          make(sqlsource.Tokens, 1),
	}
	if c.givenSlot != "" && c.givenPublication == "" {
		return nil, connectors.WithRemedy(errors.New("slot is set without publication, and a slot cannot read a publication that is younger than its changes"),
			"name the publication that was made for the slot, or remove slot")
	}
	var err error
	if c.tls, err = tlsoption.Read(options); err != nil {
		return nil, err
	}
	c.preamble = []string{settings(applicationName, c.schema, true)}
	if err := c.open(ctx, options); err != nil {
		return nil, err
	}
	c.preamble = append(c.preamble, c.sameServer())
	return c, nil
}

// greet learns the server's identity, version, slots and publications, and makes sure of the schema.
func (c *conn) greet(ctx context.Context) error {
	var usable *bool
	err := c.queryRow(ctx, `SELECT system_identifier::text, current_database()::text, current_setting('server_version_num')::int,
		array(SELECT slot_name::text FROM pg_replication_slots UNION SELECT pubname::text FROM pg_publication),
		(SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = $1::text) FROM pg_control_system()`,
		[]any{c.schema}, &c.system, &c.database, &c.version, &c.namesFound, &usable)
	switch {
	case err != nil:
		return err
	case usable == nil:
		return connectors.WithRemedy(fmt.Errorf("the database %s has no schema %q", c.database, c.schema),
			"check the option schema, in which case matters, or run CREATE SCHEMA %s", quoteName(c.schema))
	case !*usable:
		return connectors.WithRemedy(fmt.Errorf("%s may not use the schema %q", c.username, c.schema), "run %s", c.grant("USAGE", "SCHEMA "+quoteName(c.schema)))
	}
	return nil
}

func (c *conn) Close() error {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		c.pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
	return nil
}

// Identity counts each schema as a database, since a table's name is unique only there.
// It asks the server, because it also serves as a probe.
func (c *conn) Identity(ctx context.Context) (connectors.Identity, error) {
	_, err := c.exec(ctx, readOnly)
	return connectors.Identity{Server: c.system, Database: c.database + "." + c.schema}, err
}

func (c *conn) Schema() string { return c.schema }

// Tables leaves out what the role has no privilege on, what belongs to an
// extension, and partitions, whose rows are their parents'.
func (c *conn) Tables(ctx context.Context) (names []string, err error) {
	err = c.queryRow(ctx, `SELECT array(
		SELECT c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1::text AND c.relname <> $2::text AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND has_any_column_privilege(c.oid, 'SELECT, INSERT')
			AND NOT (c.relispartition AND EXISTS (SELECT FROM pg_inherits i JOIN pg_class p ON p.oid = i.inhparent WHERE i.inhrelid = c.oid AND p.relnamespace = n.oid))
			AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')
		ORDER BY c.relname)`, []any{c.schema, connectors.LeaseTable}, &names)
	return names, err
}
