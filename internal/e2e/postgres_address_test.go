package e2e

import (
	"database/sql"
	"maps"
	"net"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

const versionedTable = "CREATE TABLE t (id int PRIMARY KEY, version int); "

// postgresNamesake makes a database of the same name on another server.
func postgresNamesake(t *testing.T, of, server *testserver.PostgresDatabase) *database {
	server.Exec(t, "CREATE DATABASE "+of.Name)
	db, err := sql.Open("pgx", strings.Replace(server.URL, server.Name, of.Name, 1))
	expect.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return &database{t: t, kind: "postgres", sql: db}
}

// movablePostgres gives options whose address move takes to another server's port.
func movablePostgres(t *testing.T, db *testserver.PostgresDatabase) (options connectors.Options, move func(port string)) {
	options = maps.Clone(db.Options)
	network := newLink(t, "postgres", net.JoinHostPort(options["host"], db.Port))
	_, options["port"], _ = net.SplitHostPort(network.Listen)
	return options, func(port string) {
		mend := network.cut()
		network.Upstream = net.JoinHostPort(options["host"], port)
		mend()
	}
}

func TestAFlowStopsWhenItsAddressLeadsToAnotherPostgres(t *testing.T) {
	t.Parallel()
	otherServer := testserver.PrivatePostgres(t)
	expectStop := func(s *shell) {
		poll.Until(s.t, "the flow to stop", func() bool { return s.status("copy").Status == "error" })
		if cause := s.status("copy").Error; !strings.Contains(cause, "reset") {
			s.t.Errorf("the flow stopped with %q", cause)
		}
	}
	for name, source := range map[string]string{"Log": `"From.t"`, "Polling": `Source("From", table="t", replication_key="version", poll_interval=0.2)`} {
		t.Run(name, func(t *testing.T) {
			s, from, to := newShell(t), testserver.Postgres(t), newDatabase(t, "sqlite")
			from.Exec(t, versionedTable+"INSERT INTO t VALUES (1, 1)")
			postgresNamesake(t, from, otherServer).exec(versionedTable + "INSERT INTO t VALUES (2, 2)")
			options, move := movablePostgres(t, from)
			s.eval(declare("postgres", "From", options) + "\n" + declare("sqlite", "To", to.options))
			s.eval(`Flow("copy").read_from(` + source + `).write_to("To.t").save()` + "\nstart copy\nwait copy")
			move(otherServer.Port)
			expectStop(s)
			to.expect("t", `[{"id": 1, "version": 1}]`)
		})
	}
	t.Run("Target", func(t *testing.T) {
		s, from, to := newShell(t), newDatabase(t, "sqlite"), testserver.Postgres(t)
		from.exec(versionedTable + "INSERT INTO t VALUES (1, 1)")
		to.Exec(t, versionedTable)
		other := postgresNamesake(t, to, otherServer)
		other.exec(versionedTable + "INSERT INTO t VALUES (1, 1)")
		options, move := movablePostgres(t, to)
		s.eval(declare("sqlite", "From", from.options) + "\n" + declare("postgres", "To", options))
		s.eval(copyOfT + "\nstart copy\nwait copy")
		move(otherServer.Port)
		from.exec("INSERT INTO t VALUES (2, 2)")
		expectStop(s)
		other.expect("t", `[{"id": 1, "version": 1}]`)
	})
}

func TestAFlowPollsAndWritesThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s, server := newShell(t), testserver.Postgres(t)
	db, pooled := newPostgresDatabase(t, server), server.Pooled(t, "default_pool_size = 1")
	db.exec(versionedTable + "INSERT INTO t SELECT n, 1 FROM generate_series(1, 20000) n")
	s.eval(declare("postgres", "From", pooled.Options) + "\n" + declare("postgres", "To", pooled.Options) + "\n" + declare("postgres", "Direct", server.Options))
	s.fails(`Flow("log").read_from("From.t").write_to("To.copy").save()`, "CDC needs a replication connection", "the server itself")
	s.fails(`Flow("loop").read_from("Direct.t").write_to("To.t").save()`, "its own source")
	s.eval(`Flow("copy").read_from(Source("From", table="t", replication_key="version")).write_to("To.copy").save()` + "\nstart copy\nwait copy")
	db.exec("UPDATE t SET version = 2 WHERE id <= 10")
	s.eval("wait copy")
	db.exec("DELETE FROM t WHERE id > 15000")
	s.eval("reset copy --table t\nstart copy\nwait copy")
	expectRows(t, db.table("copy"), db.table("t"))
}
