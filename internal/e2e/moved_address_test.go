package e2e

import (
	"database/sql"
	"maps"
	"net"
	"os"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// behindMovingAddress gives a database that flows reach through a proxy, and a
// table of the same name on another server, to which move turns the proxy.
func behindMovingAddress(t *testing.T, elsewhere *testserver.MySQLDatabase) (first, second *database, move func()) {
	first = newDatabase(t, "mysql")
	name := first.options["database"]
	elsewhere.Exec(t, "CREATE DATABASE "+name)
	second = &database{t: t, kind: "mysql", sql: rootOf(t, elsewhere, name)}
	proxy := newLink(t, "moving", net.JoinHostPort(first.options["host"], first.options["port"]))
	first.options = maps.Clone(first.options)
	_, first.options["port"], _ = net.SplitHostPort(proxy.Listen)
	return first, second, func() { proxy.leadTo(net.JoinHostPort(elsewhere.Host, elsewhere.Port)) }
}

// inReplacedFile is behindMovingAddress for a SQLite file.
func inReplacedFile(t *testing.T) (first, second *database, move func()) {
	first, second = newDatabase(t, "sqlite"), newDatabase(t, "sqlite")
	return first, second, func() {
		first.exec("PRAGMA wal_checkpoint(TRUNCATE)")
		expect.NoError(t, second.sql.Close())
		path := first.options["path"]
		expect.NoError(t, os.Remove(path+"-wal"))
		expect.NoError(t, os.Remove(path+"-shm"))
		expect.NoError(t, os.Rename(second.options["path"], path))
		var err error
		second.sql, err = sql.Open("sqlite", path)
		expect.NoError(t, err)
	}
}

func (s *shell) expectStop(flow string) {
	s.t.Helper()
	poll.Until(s.t, "the flow to stop", func() bool { return s.status(flow).Status == "error" })
	if cause := s.status(flow).Error; !strings.Contains(cause, "reset") {
		s.t.Errorf("the flow stopped with %q, which does not name the remedy", cause)
	}
}

func TestAFlowStopsWhenItsAddressLeadsToAnotherDatabase(t *testing.T) {
	t.Parallel()
	elsewhere := testserver.PrivateMySQL(t)
	moving := func(t *testing.T, kind string) (first, second *database, move func()) {
		if kind == "sqlite" {
			first, second, move = inReplacedFile(t)
		} else {
			first, second, move = behindMovingAddress(t, elsewhere)
		}
		second.exec(createT + "; INSERT INTO t VALUES (7, 7)")
		return first, second, move
	}
	run := func(t *testing.T, source, target *database, read string) *shell {
		s := newShell(t)
		source.exec(createT + "; INSERT INTO t VALUES (1, 1)")
		s.eval(declare(source.kind, "Shop", source.options) + "\n" + declare(target.kind, "Views", target.options) +
			"\nFlow(\"f\").read_from(" + read + `).write_to("Views.t").save().start().wait_synced()`)
		return s
	}
	for _, kind := range []string{"mysql", "sqlite"} {
		for name, read := range map[string]string{"followed": `"Shop.t"`, "polled": `Source("Shop", table="t", replication_key="v", poll_interval="1s")`} {
			t.Run(kind+" source "+name, func(t *testing.T) {
				t.Parallel()
				source, _, move := moving(t, kind)
				target := newDatabase(t, "sqlite")
				s := run(t, source, target, read)
				move()
				s.expectStop("f")
				target.expect("t", `[{"id": 1, "v": 1}]`)
			})
		}
		t.Run(kind+" target", func(t *testing.T) {
			t.Parallel()
			target, other, move := moving(t, kind)
			source := newDatabase(t, "sqlite")
			s := run(t, source, target, `"Shop.t"`)
			move()
			source.exec("INSERT INTO t VALUES (2, 2)")
			s.expectStop("f")
			other.expect("t", `[{"id": 7, "v": 7}]`)
		})
	}
}
