package postgres

import (
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// openPooledHarness has each transaction served by another server process than the last.
func openPooledHarness(t *testing.T) connectortest.Harness {
	db := testserver.Postgres(t)
	pooled := db.Pooled(t, "server_round_robin = 1")
	held, err := pooled.DB.Begin()
	expect.NoError(t, err)
	pooled.Exec(t, "SELECT")
	expect.NoError(t, held.Rollback())
	return harnessOf(t, db, pooled.Options)
}

func TestLeasesHoldThroughAPooler(t *testing.T) {
	t.Parallel()
	connectortest.Leases(t, openPooledHarness)
}

// sessionState is all that a client of a pooler could inherit from another.
const sessionState = `SELECT concat_ws(' ', pg_backend_pid(), (SELECT count(*) FROM pg_prepared_statements),
	(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()), string_agg(name || '=' || setting, ' ' ORDER BY name)) FROM pg_settings`

func TestNothingOutlastsATransactionThroughAPooler(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY, v text)")
	for _, setting := range []string{"statement_timeout = '1h'", "DateStyle = German", "TimeZone = 'Asia/Tokyo'", "client_encoding = LATIN1"} {
		f.exec("ALTER DATABASE " + f.db.Name + " SET " + setting)
	}
	// This pooler answers a request for a replication connection with an ordinary one.
	f.db = f.db.Pooled(t, "default_pool_size = 1", "ignore_startup_parameters = replication")
	before := f.ask(sessionState)

	f.conn = f.connect(connectors.Options{"schema": "s"})
	f.must(f.conn.SwapLease(f.ctx, "one", noLease, firstLease))
	target := f.openTarget(f.specLike("t", "t"))
	f.apply(target, upsertsOf(true, numberedRows(0, 5000, "x")...))
	f.apply(target, upsertsOf(true, numberedRows(0, 100, "again")...))
	expect.Equal(t, len(f.scanTable("t", 2000)), 5000)
	f.must(f.conn.Query(f.ctx, "SELECT set_config('work_mem', '77kB', false)", nil, 9, func([]connectors.Record) error { return nil }))
	_, err := f.conn.Inspect(f.ctx, "missing")
	f.must(err)
	f.expectRefusal(f.conn.checkReplicationRight(f.ctx, consumer), "CDC needs a replication connection")
	f.expectAnswer(sessionState, before)
}

func TestAPoolersRefusalsComeWithRemedies(t *testing.T) {
	t.Parallel()
	f := newFixture(t, notesTable)
	f.db = f.db.Pooled(t)
	_, err := f.tryConnect(connectors.Options{"password": "wrong"})
	f.expectRefusal(err, "check username and password")
	_, err = f.tryConnect(connectors.Options{"database": "other"})
	f.expectRefusal(err, "one that the pooler lists")
	f.conn = f.connect(nil)
	f.expectRefusal(f.checkLog(f.wanted("t")...), "CDC needs a replication connection", "the server itself", "replication_key")
	f.expectNothingLeft()
}

func TestADatabaseIsTheSameUnderAPoolersNameForIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	direct, err := f.conn.Identity(f.ctx)
	f.must(err)
	pooled, err := f.connect(f.db.Pooled(t).Options).Identity(f.ctx)
	f.must(err)
	expect.Equal(t, pooled, direct)
}

func TestAPoolerThatIsPointedElsewhereIsNoticedOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	f := newFixture(t, notesTable)
	other := fixtureOn(t, f.db.Another(t), notesTable+"; INSERT INTO t VALUES (1)")
	pooled := f.db.Pooled(t)
	f.conn = f.connect(pooled.Options)
	target := f.openTarget(f.specLike("t", "t"))

	pooled.Repoint(t, other.db)
	_, writeErr := target.Write(f.ctx, deleteOf(1))
	_, readErr := f.conn.Tables(f.ctx)
	for _, err := range []error{writeErr, readErr, f.conn.SwapLease(f.ctx, "one", noLease, firstLease)} {
		if !connectors.IsTransient(err) || !strings.Contains(err.Error(), "another server") {
			t.Errorf("got %v", err)
		}
	}
	other.expectTable("(1,)")
}
