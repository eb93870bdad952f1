package testserver

import (
	"context"
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"

	"tap/internal/poll"
)

// MySQLDatabase is a database that is empty at first and gone after the test.
type MySQLDatabase struct {
	// DB connects as root, in UTC, and takes several statements in one call.
	DB   *sql.DB
	Name string
	Host string
	Port string
	// Options lead to the database as a user with a password and every privilege.
	Options map[string]string

	private *server
}

// MySQL makes a database on the shared server, whose replication settings are
// MySQL's defaults. A test must leave that server's global settings alone.
func MySQL(t testing.TB) *MySQLDatabase {
	t.Helper()
	return sharedDatabase(t, sharedOfVariant())
}

func sharedDatabase(t testing.TB, shared *sharedServer) *MySQLDatabase {
	t.Helper()
	address, err := shared.address()
	require(t, err)
	database := newMySQLDatabase(t, address)
	t.Cleanup(func() {
		if err := execAsRoot(context.Background(), address, "DROP DATABASE IF EXISTS "+database.Name); err != nil {
			t.Errorf("drop database %s: %v", database.Name, err)
		}
	})
	return database
}

// PrivateMySQL makes a database on a server that only this test uses.
func PrivateMySQL(t testing.TB, mysqldArgs ...string) *MySQLDatabase {
	t.Helper()
	return privateDatabase(t, startMySQL, mysqldArgs)
}

func privateDatabase(t testing.TB, start func(args ...string) (*server, error), args []string) *MySQLDatabase {
	t.Helper()
	private, err := start(args...)
	require(t, err)
	t.Cleanup(private.remove)
	database := newMySQLDatabase(t, private.address)
	database.private = private
	return database
}

func newMySQLDatabase(t testing.TB, address string) *MySQLDatabase {
	t.Helper()
	name, port := databaseName(), portOf(address)
	require(t, execAsRoot(context.Background(), address, "CREATE DATABASE "+name))
	db, err := openAsRoot(address, name)
	require(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return &MySQLDatabase{DB: db, Name: name, Host: host, Port: port, Options: map[string]string{
		"host": host, "port": port, "database": name, "username": mysqlUser, "password": mysqlPassword,
	}}
}

// Exec runs statements, and fails the test if they fail.
func (d *MySQLDatabase) Exec(t testing.TB, statements string, args ...any) {
	t.Helper()
	if _, err := d.DB.Exec(statements, args...); err != nil {
		t.Fatalf("%.300s: %v", statements, err)
	}
}

// Restart shuts a private server down cleanly and starts it again.
func (d *MySQLDatabase) Restart(t testing.TB) {
	t.Helper()
	require(t, d.private.restart())
}

func openAsRoot(address, database string) (*sql.DB, error) {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "tcp", address, database
	config.MultiStatements = true
	config.Params = map[string]string{"time_zone": "'+00:00'"}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func execAsRoot(ctx context.Context, address, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, poll.Deadline)
	defer cancel()
	db, err := openAsRoot(address, "")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}
