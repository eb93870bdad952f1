package e2e

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"tap/internal/expect"
	"tap/internal/testserver"
)

// newPostgresDatabase takes the SQL that the other databases share: it has the
// type DATETIME, and a statement's arguments are marked by question marks.
func newPostgresDatabase(t testing.TB, server *testserver.PostgresDatabase) *database {
	server.Exec(t, "CREATE DOMAIN datetime AS timestamp")
	config, err := pgx.ParseConfig(server.URL)
	expect.NoError(t, err)
	db := sql.OpenDB(numberingConnector{stdlib.GetConnector(*config)})
	t.Cleanup(func() { _ = db.Close() })
	return &database{t: t, kind: "postgres", options: server.Options, sql: db}
}

type numberingConnector struct{ driver.Connector }

func (c numberingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return numberingConn{conn.(*stdlib.Conn)}, nil
}

type numberingConn struct{ *stdlib.Conn }

func (c numberingConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	for i := range args {
		statement = strings.Replace(statement, "?", fmt.Sprintf("$%d", i+1), 1)
	}
	return c.Conn.ExecContext(ctx, statement, args)
}
