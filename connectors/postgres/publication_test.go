package postgres

import (
	"testing"

	"tap/connectors"
	"tap/internal/poll"
	"tap/internal/testserver"
)

const (
	addStored  = "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED"
	addVirtual = "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) VIRTUAL"
	fullTable  = notesTable + "; ALTER TABLE t REPLICA IDENTITY FULL"
	// applicationWrites fail if a publication refuses them, whichever partition it is for.
	applicationWrites = "UPDATE t SET id = id; DELETE FROM t WHERE id < 0"
)

func (f *fixture) acceptsWrites() bool {
	_, err := f.db.DB.Exec(applicationWrites)
	return err == nil
}

func TestAStoredGeneratedColumnFailsNoWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, fullTable+"; "+addStored+"; INSERT INTO t VALUES (1), (2)")
	log := f.follow("t")
	log.after("UPDATE t SET note = 'new' WHERE id = 1", "DELETE FROM t WHERE id = 2").Expect("t [1 new 2]", "t -[2]")
	log.after("ALTER TABLE t ADD thrice int GENERATED ALWAYS AS (id * 3) STORED", applicationWrites)
	log.Expect("t (id note twice thrice)", "t [1 new 2 3]")
}

func TestAPublicationThatLeavesOutGeneratedColumnsIsMended(t *testing.T) {
	t.Parallel()
	testserver.NeedPostgres(t, 18)
	f := newFixture(t, fullTable+"; "+addStored)
	log := f.follow("t")
	log.after(alterPublication(f.conn.ownName(consumer))+" SET (publish_generated_columns = none)", "INSERT INTO t VALUES (1)")
	if f.acceptsWrites() {
		t.Fatal("the publication does no harm")
	}
	log.Expect("t [1 null 2]")
	log.after("UPDATE t SET note = 'new'").Expect("t [1 new 2]")
}

func TestAVirtualColumnIsFollowedUnlessItIsInTheReplicaIdentity(t *testing.T) {
	t.Parallel()
	testserver.NeedPostgres(t, 18)
	f := newFixture(t, fullTable+"; "+addVirtual+"; INSERT INTO t VALUES (1)")
	f.expectRefusal(f.checkLog(f.wanted("t")...), `virtual generated column "twice"`)
	_, err := f.capture("t")
	f.expectRefusal(err, "REPLICA IDENTITY DEFAULT")
	f.expectNothingLeft()
	f.exec("ALTER TABLE t REPLICA IDENTITY DEFAULT")
	f.follow("t").after("UPDATE t SET note = 'new'").Expect("t [1 new 2]")
}

func TestATableLeavesThePublicationOnceThatWouldFailItsWrites(t *testing.T) {
	t.Parallel()
	const (
		byIndex     = "CREATE TABLE t (id int NOT NULL); CREATE UNIQUE INDEX key ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX key"
		partitioned = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1)"
		beFull      = "ALTER TABLE t REPLICA IDENTITY FULL"
	)
	for name, c := range map[string]struct {
		version           int
		setup, harm, mend string
	}{
		"Nothing":       {15, notesTable, "ALTER TABLE t REPLICA IDENTITY NOTHING", beFull},
		"DroppedKey":    {15, notesTable, "ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE t ADD PRIMARY KEY (id)"},
		"DeferrableKey": {15, notesTable, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE", beFull},
		"DroppedIndex":  {15, byIndex, "DROP INDEX key", "CREATE UNIQUE INDEX ON t (id); " + beFull},
		"NewPartition":  {15, partitioned, "CREATE TABLE rest PARTITION OF t DEFAULT; ALTER TABLE rest REPLICA IDENTITY NOTHING", "ALTER TABLE rest REPLICA IDENTITY DEFAULT"},
		"VirtualColumn": {18, fullTable, addVirtual, "ALTER TABLE t REPLICA IDENTITY DEFAULT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testserver.NeedPostgres(t, c.version)
			f := newFixture(t, c.setup+"; INSERT INTO t VALUES (1); CREATE TABLE other (id int PRIMARY KEY)")
			log := f.follow("t", "other")
			f.must(log.Open())
			f.exec(c.harm)
			poll.Until(t, "writes to work while the log is not read", f.acceptsWrites)
			f.expectAnswer("SELECT string_agg(tablename, ' ') FROM pg_publication_tables", "other")
			f.expectRefusal(log.CatchUp(), "would make its own updates and deletes fail")

			var refreshed bool
			log.SpellAltered = func(_ connectors.Table, change connectors.TableChange) string {
				refreshed = refreshed || change.Refresh
				return ""
			}
			f.must(log.after(c.mend).CatchUp())
			if !refreshed || !f.acceptsWrites() {
				t.Errorf("once the table is mended, it is reloaded: %t; it accepts writes: %t", refreshed, f.acceptsWrites())
			}
		})
	}
}

func TestCDCIsRefusedBeforeVersion15(t *testing.T) {
	if testserver.PostgresVersion() >= oldestVersion {
		t.Skip("this needs an older PostgreSQL")
	}
	f := newFixture(t, fullTable+"; "+addStored)
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Consumer: consumer, Tables: f.wanted("t")})
	f.expectRefusal(findings.Err(), "CDC needs 15 or later", "replication_key")
	f.expectNothingLeft()
}

// startCapture returns once Capture waits for a table's lock.
func (f *fixture) startCapture(names ...string) (wait func() error) {
	testserver.NeedPostgres(f, oldestVersion)
	captured := make(chan error, 1)
	go func() {
		_, err := f.capture(names...)
		captured <- err
	}()
	f.awaitAnswer("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'relation' AND application_name LIKE 'tap%'", "1")
	return func() error { return <-captured }
}

func publishingHoldsUpNoApplication(f *fixture) {
	f.exec("CREATE TABLE busy (id int PRIMARY KEY)")
	endMaintenance := f.begin("LOCK busy IN SHARE UPDATE EXCLUSIVE MODE")
	captured := f.startCapture("t", "busy")
	f.exec("SET LOCAL lock_timeout = '100ms'; ALTER TABLE t ADD n int; INSERT INTO busy VALUES (1)")
	f.must(endMaintenance())
	f.must(captured())
}

// An index that is built concurrently waits for older snapshots, such as that of a statement which waits for its lock.
func publishingFailsNoIndexBuild(f *fixture) {
	f.exec("ALTER DATABASE " + f.db.Name + " SET deadlock_timeout = '200ms'")
	f.db.DB.SetMaxIdleConns(0)
	f.conn = f.connect(nil)
	endWrite := f.begin("INSERT INTO t VALUES (1)")
	built := make(chan error, 1)
	go func() {
		_, err := f.db.DB.Exec("CREATE INDEX CONCURRENTLY ON t (note)")
		built <- err
	}()
	f.awaitAnswer("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'virtualxid'", "1")
	captured := f.startCapture("t")
	f.awaitAnswer("SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND waitstart < now() - interval '220ms'", "1")
	f.must(endWrite())
	f.must(<-built)
	f.must(captured())
}
