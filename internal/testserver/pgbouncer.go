package testserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tap/internal/poll"
)

// poolerAlias is the name under which a pooler lists its database.
const poolerAlias = "pooled"

// Pooled gives the database as it is reached through a PgBouncer of its own, in
// transaction mode. Each setting is written as "default_pool_size = 1".
func (d *PostgresDatabase) Pooled(t testing.TB, settings ...string) *PostgresDatabase {
	t.Helper()
	pooler, err := startPgBouncer(d, settings)
	require(t, err)
	t.Cleanup(pooler.remove)
	pooled := &PostgresDatabase{Name: d.Name, Port: portOf(pooler.address), URL: pooledURL(pooler.address), Options: maps.Clone(d.Options), private: pooler}
	pooled.Options["port"], pooled.Options["database"] = pooled.Port, poolerAlias
	pooled.DB, err = sql.Open("pgx", pooled.URL)
	require(t, err)
	t.Cleanup(func() { _ = pooled.DB.Close() })
	return pooled
}

// Repoint has a pooler lead to another database, while its clients stay connected.
func (d *PostgresDatabase) Repoint(t testing.TB, to *PostgresDatabase) {
	t.Helper()
	require(t, listDatabase(d.private, to))
	require(t, d.private.process.Signal(syscall.SIGHUP))
	poll.Until(t, "the pooler to lead to "+to.Name, func() bool {
		var name string
		return d.DB.QueryRow("SELECT current_database()").Scan(&name) == nil && name == to.Name
	})
}

func databasesFile(pooler *server) string { return filepath.Join(pooler.dir, "databases.ini") }

func listDatabase(pooler *server, d *PostgresDatabase) error {
	return os.WriteFile(databasesFile(pooler), fmt.Appendf(nil, "[databases]\n%s = host=%s port=%s dbname=%s\n", poolerAlias, host, d.Port, d.Name), 0o600)
}

func pooledURL(address string) string {
	return postgresURL(address, poolerAlias) + "&default_query_exec_mode=exec"
}

func startPgBouncer(d *PostgresDatabase, settings []string) (*server, error) {
	program, err := findProgram("pgbouncer", "pgbouncer")
	if errors.Is(err, errNotInstalled) {
		return nil, fmt.Errorf("pgbouncer %w: put it on PATH, or run `make servers` where there is apt-get", errNotInstalled)
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	users, config := filepath.Join(s.dir, "users.txt"), filepath.Join(s.dir, "pgbouncer.ini")
	lines := append([]string{
		"%include " + databasesFile(s),
		"[pgbouncer]", "listen_addr = " + host, "listen_port = " + portOf(s.address), "unix_socket_dir =",
		"pool_mode = transaction", "auth_type = scram-sha-256", "auth_file = " + users,
	}, settings...)
	err = errors.Join(listDatabase(s, d),
		os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", postgresUser, postgresPassword), 0o600),
		os.WriteFile(config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	if err != nil {
		s.remove()
		return nil, err
	}
	s.attributes = withoutRoot()
	// An unpacked package has beside it the libraries that the system lacks.
	s.command = []string{"env", "LD_LIBRARY_PATH=" + filepath.Join(filepath.Dir(program), "..", "lib"), program, config}
	s.ready = func(ctx context.Context, address string) error {
		db, err := sql.Open("pgx", pooledURL(address))
		if err != nil {
			return err
		}
		defer db.Close()
		return db.PingContext(ctx)
	}
	return s, s.start()
}
