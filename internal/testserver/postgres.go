package testserver

import (
	"context"
	"database/sql"
	"net/url"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"tap/internal/poll"
)

// PostgresDatabase is a database that is empty at first and gone after the
// test, with its replication slots. It sorts text as English does, not by bytes.
type PostgresDatabase struct {
	// DB connects as a superuser, in UTC. A call with no arguments may hold
	// several statements, which run as one transaction.
	DB   *sql.DB
	Name string
	Port string
	// URL and Options lead to the database as that superuser, with its password.
	URL     string
	Options map[string]string

	private *server
}

// Postgres makes a database on the shared server, which has wal_level=logical.
// A test must leave that server's settings alone. Making a slot waits for every
// open transaction that has written, in any database, so a test that holds one
// open needs [PrivatePostgres].
func Postgres(t testing.TB) *PostgresDatabase {
	t.Helper()
	return sharedPostgresDatabase(t, "")
}

// PostgresIn is [Postgres] with another encoding than UTF8.
func PostgresIn(t testing.TB, encoding string) *PostgresDatabase {
	t.Helper()
	clauses := "TEMPLATE template0 LOCALE 'C' ENCODING " + encoding
	if PostgresVersion() >= 17 {
		clauses += " LOCALE_PROVIDER libc"
	}
	return sharedPostgresDatabase(t, clauses)
}

func sharedPostgresDatabase(t testing.TB, clauses string) *PostgresDatabase {
	t.Helper()
	address, err := sharedPostgres.address()
	require(t, err)
	database := newPostgresDatabase(t, address, clauses)
	t.Cleanup(func() {
		if err := dropPostgresDatabase(address, database.Name); err != nil {
			t.Errorf("drop database %s: %v", database.Name, err)
		}
	})
	return database
}

// PrivatePostgres makes a database on a server that only this test uses. Each
// setting is written as "wal_level=replica".
func PrivatePostgres(t testing.TB, settings ...string) *PostgresDatabase {
	t.Helper()
	private, err := startPostgres(settings...)
	require(t, err)
	t.Cleanup(private.remove)
	database := newPostgresDatabase(t, private.address, "")
	database.private = private
	return database
}

// Another makes a second database on the same server.
func (d *PostgresDatabase) Another(t testing.TB) *PostgresDatabase {
	t.Helper()
	if d.private == nil {
		return Postgres(t)
	}
	database := newPostgresDatabase(t, d.private.address, "")
	database.private = d.private
	return database
}

func newPostgresDatabase(t testing.TB, address, clauses string) *PostgresDatabase {
	t.Helper()
	name, port := databaseName(), portOf(address)
	require(t, execInPostgres(context.Background(), address, "CREATE DATABASE "+name+" "+clauses))
	db, err := sql.Open("pgx", postgresURL(address, name))
	require(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return &PostgresDatabase{DB: db, Name: name, Port: port, URL: postgresURL(address, name), Options: map[string]string{
		"host": host, "port": port, "database": name, "username": postgresUser, "password": postgresPassword,
	}}
}

// Exec runs statements, and fails the test if they fail.
func (d *PostgresDatabase) Exec(t testing.TB, statements string, args ...any) {
	t.Helper()
	if _, err := d.DB.Exec(statements, args...); err != nil {
		t.Fatalf("%.300s: %v", statements, err)
	}
}

// Restart shuts a private server down cleanly and starts it again.
func (d *PostgresDatabase) Restart(t testing.TB) {
	t.Helper()
	require(t, d.private.restart())
	d.DB.SetMaxIdleConns(0) // closes the connections that the server has cut
	d.DB.SetMaxIdleConns(2)
}

func postgresURL(address, database string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(postgresUser, postgresPassword), Host: address, Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// dropPostgresDatabase first ends the readers of its slots, which FORCE does not.
func dropPostgresDatabase(address, name string) error {
	terminate := "pg_terminate_backend(pid, 30000)"
	if PostgresVersion() < 14 {
		terminate = "pg_terminate_backend(pid)"
	}
	return execInPostgres(context.Background(), address,
		"ALTER DATABASE "+name+" ALLOW_CONNECTIONS false",
		"SELECT "+terminate+" FROM pg_stat_activity WHERE backend_type = 'walsender' AND datname = '"+name+"'",
		"DROP DATABASE "+name+" WITH (FORCE)")
}

func execInPostgres(ctx context.Context, address string, statements ...string) error {
	ctx, cancel := context.WithTimeout(ctx, poll.Deadline)
	defer cancel()
	db, err := sql.Open("pgx", postgresURL(address, "postgres"))
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
