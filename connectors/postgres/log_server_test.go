package postgres

import (
	"context"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// These hold transactions open or change settings, so they take turns on a server of their own.
func TestOnAPrivateServer(t *testing.T) {
	t.Parallel()
	testserver.NeedPostgres(t, oldestVersion)
	server := testserver.PrivatePostgres(t, "max_replication_slots=2")
	for name, check := range map[string]func(*fixture){
		"InterleavedTransactionsSurviveARestart": interleavedTransactionsSurviveARestart,
		"TheSlotAdvancesWhileItsTablesAreIdle":   theSlotAdvancesWhileItsTablesAreIdle,
		"ATableJoinsOnlyAfterItsEarlierWriters":  aTableJoinsOnlyAfterItsEarlierWriters,
		"AnInterruptedStartLeavesNothing":        anInterruptedStartLeavesNothing,
		"ACommitIsDeliveredOnlyOnceItIsVisible":  aCommitIsDeliveredOnlyOnceItIsVisible,
		"PublishingHoldsUpNoApplication":         publishingHoldsUpNoApplication,
		"PublishingFailsNoIndexBuild":            publishingFailsNoIndexBuild,
		"ALockTimeoutIsWorthARetry":              aLockTimeoutIsWorthARetry,
		"ANewSlotOutlastsTheRolesLockTimeout":    aNewSlotOutlastsTheRolesLockTimeout,
		"NoFreeSlotLeavesNothing":                noFreeSlotLeavesNothing,
		"ASlotThatTheServerGaveUpNeedsAReset":    aSlotThatTheServerGaveUpNeedsAReset,
	} {
		t.Run(name, func(t *testing.T) {
			f := fixtureOn(t, server.Another(t), notesTable)
			first := f.conn
			t.Cleanup(func() { f.must(first.Release(context.Background(), consumer)) })
			check(f)
		})
	}
}

func (f *fixture) setGlobally(setting, value string) {
	f.exec("ALTER SYSTEM SET " + setting + " = " + quoteText(value))
	f.exec("SELECT pg_reload_conf()")
	f.awaitAnswer("SELECT current_setting('"+setting+"')", value)
}

// awaitPolling returns once the connector keeps asking the server something, or has a result.
func (f *fixture) awaitPolling(result chan error) {
	polls := map[string]bool{}
	poll.Until(f, "the connector to keep asking", func() bool {
		polls[f.ask("SELECT max(query_start) FROM pg_stat_activity WHERE query = 'COMMIT' AND state = 'idle' AND datname = current_database()")] = true
		return len(polls) > 12 || len(result) > 0
	})
}

func aCommitIsDeliveredOnlyOnceItIsVisible(f *fixture) {
	f.exec("CREATE TABLE doubled (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
	log := f.follow("doubled")
	f.setGlobally("synchronous_standby_names", "absent")
	committed := make(chan error, 1)
	f.exec("CHECKPOINT") // it is the checkpointer that turns the waiting on
	go func() { committed <- f.begin("INSERT INTO doubled VALUES (4)")() }()
	f.awaitAnswer("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", "1")
	caughtUp := make(chan error, 1)
	go func() { caughtUp <- log.CatchUp() }()
	f.awaitPolling(caughtUp)
	f.setGlobally("synchronous_standby_names", "")
	f.must(<-committed)
	f.must(<-caughtUp)
	log.Expect("doubled [4 8]")
}

func noFreeSlotLeavesNothing(f *fixture) {
	f.exec("SELECT pg_create_physical_replication_slot(name) FROM unnest('{a,b}'::name[]) name")
	defer f.exec("SELECT pg_drop_replication_slot(name) FROM unnest('{a,b}'::name[]) name")
	f.expectRefusal(f.checkLog(f.wanted("t")...), "no replication slot is free", "max_replication_slots is 2")
	_, err := f.capture("t")
	f.expectRefusal(err, "raise max_replication_slots")
	f.expectNothingLeft()
}

func aSlotThatTheServerGaveUpNeedsAReset(f *fixture) {
	log := f.follow("t")
	f.setGlobally("max_slot_wal_keep_size", "0")
	defer f.setGlobally("max_slot_wal_keep_size", "-1")
	poll.Until(f, "the slot to be lost", func() bool {
		log.after("UPDATE t SET id = id; SELECT pg_current_xact_id(), pg_switch_wal()", "CHECKPOINT")
		return f.slotColumn("wal_status") == "lost"
	})
	f.expectRefusal(log.Open(), "is lost", "wal_removed", "reset", "max_slot_wal_keep_size")
	f.follow("t").after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
}

func TestAWrongWALLevelLeavesNothingAndStillAllowsReads(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivatePostgres(t, "wal_level=replica"), notesTable+"; INSERT INTO t VALUES (1)")
	f.expectRefusal(f.checkLog(f.wanted("t")...), "wal_level is replica", "ALTER SYSTEM SET wal_level = logical")
	_, err := f.capture("t")
	f.expectRefusal(err, "wal_level")
	f.expectNothingLeft()
	if len(f.scanTable("t", 9)) != 1 {
		t.Error("the table cannot be read")
	}
	elsewhere := newFixture(t, notesTable).follow("t")
	_, err = f.conn.OpenLog(f.ctx, connectors.LogRequest{Consumer: consumer, From: elsewhere.Position, Tables: f.wanted("t")})
	f.expectRefusal(err, "not the one that the flow has read", "reset")
}

func TestARestoredOrPromotedServerIsReadOnlyIfItHasAllThatWasRead(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivatePostgres(t), notesTable)
	log := f.follow("t")
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
	log.Stop()
	beforeBackup, restore := log.Position, f.db.Backup(t)
	reconnect := func() { log.Stop(); f.conn = f.connect(nil) }
	reconnect()
	log.after("INSERT INTO t VALUES (2)").Expect("t [2 null]")
	log.Stop()
	overtake := func() { f.exec("CREATE TABLE filler AS SELECT generate_series(1, 20000)") }

	restore(false)
	reconnect()
	f.expectRefusal(log.CatchUp(), "restored", "reset")
	overtake()
	f.expectRefusal(log.after().CatchUp(), "restored", "reset")
	log.Stop()

	restore(true)
	reconnect()
	f.expectRefusal(f.checkLog(), "is a standby")
	f.exec("SELECT pg_promote()")
	overtake()
	f.expectRefusal(log.CatchUp(), "promoted while behind", "reset")
	log.Position = beforeBackup
	log.after("INSERT INTO t VALUES (3)").Expect("t [3 null]")
}

func aLockTimeoutIsWorthARetry(f *fixture) {
	f.exec("ALTER DATABASE " + f.db.Name + " SET lock_timeout = '20ms'; CREATE TABLE copy (LIKE t INCLUDING ALL)")
	f.conn = f.connect(nil)
	table, spec := f.describe("t"), f.specLike("t", "copy")
	copied, row := f.openTarget(spec), connectortest.Row("id", 1, "note", "a")
	calls := map[string]func() error{
		"load":  func() error { _, err := f.scan(connectors.ScanRequest{Table: table, ChunkRows: 9}); return err },
		"fetch": func() error { _, err := f.conn.Fetch(f.ctx, table, []connectors.Key{row.Values[:1]}); return err },
		"count": func() error { _, err := f.conn.Count(f.ctx, "t", true); return err },
		"look":  func() error { _, err := f.conn.Inspect(f.ctx, "copy"); return err },
		"write": func() error { _, err := copied.Write(f.ctx, upsertsOf(false, row)); return err },
	}
	unlock := f.begin("LOCK t, copy")
	for name, call := range calls {
		if err := call(); !connectors.IsLocked(err) || !connectors.IsTransient(err) {
			f.Errorf("%s gave %v", name, err)
		}
	}
	captured, cleared := f.startCapture("t"), make(chan error, 1)
	go func() { cleared <- f.conn.Clear(f.ctx, "copy") }() // a change to a table tries again by itself
	f.must(unlock())
	f.must(captured())
	f.must(<-cleared)
	for _, call := range calls {
		f.must(call())
	}
}

func aNewSlotOutlastsTheRolesLockTimeout(f *fixture) {
	f.exec("ALTER DATABASE " + f.db.Name + " SET lock_timeout = '20ms'")
	f.conn = f.connect(nil)
	commit := f.begin("CREATE TABLE other ()")
	captured := make(chan error, 1)
	go func() {
		_, err := f.capture("t")
		captured <- err
	}()
	poll.Until(f, "the slot to wait past the timeout", func() bool {
		return len(captured) > 0 || f.ask("SELECT count(*) FROM pg_locks WHERE waitstart < now() - interval '100ms'") == "1"
	})
	f.must(commit())
	f.must(<-captured)
}
