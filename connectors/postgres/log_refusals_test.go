package postgres

import (
	"errors"
	"testing"
	"time"

	"tap/connectors"
)

func TestATableThatTheLogCannotFollowIsRefusedBeforeItIsPublished(t *testing.T) {
	f := newFixture(t, notesTable+`; CREATE TABLE keyless (id int); CREATE TABLE only_unique (id int NOT NULL UNIQUE);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
		CREATE TABLE other_index (id int PRIMARY KEY, code int NOT NULL UNIQUE); ALTER TABLE other_index REPLICA IDENTITY USING INDEX other_index_code_key;
		CREATE TABLE computed (n int, id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY); CREATE MATERIALIZED VIEW kept AS SELECT 1 AS id;
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts DEFAULT; ALTER TABLE part REPLICA IDENTITY NOTHING`)
	for table, word := range map[string]string{
		"keyless": "no replica identity", "only_unique": "no replica identity", "deferred": "no replica identity", "parts": "public.part has no replica identity",
		"unlogged": "SET LOGGED", "other_index": "deleted row's key", "computed": "generated column", "kept": "is a view",
	} {
		f.expectRefusal(f.checkLog(f.wanted("t", table)...), word)
		_, err := f.capture("t", table)
		f.expectRefusal(err, word)
		f.expectNothingLeft()
	}
	f.exec("ALTER TABLE only_unique REPLICA IDENTITY USING INDEX only_unique_id_key")
	f.follow("only_unique").after("INSERT INTO only_unique VALUES (1); DELETE FROM only_unique").Expect("only_unique [1]", "only_unique -[1]")
}

func TestEachMissingRightComesWithItsRemedy(t *testing.T) {
	f := newFixture(t, notesTable)
	role := f.asNewRole("")
	f.exec("GRANT SELECT ON t TO " + role)
	f.expectRefusal(f.checkLog(f.wanted("t")...), `ALTER ROLE "`+role+`" REPLICATION`, "GRANT CREATE ON DATABASE", "does not own public.t")
	f.exec("GRANT CREATE ON DATABASE " + f.db.Name + " TO " + role + "; ALTER TABLE t OWNER TO " + role)
	_, err := f.capture("t")
	f.expectRefusal(err, "no right to replicate")
	f.expectNothingLeft()
	f.exec("ALTER ROLE " + role + " REPLICATION")
	log := f.follow("t")
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
	log.Stop()
	f.must(f.conn.Release(f.ctx, consumer))
	f.expectNothingLeft()
}

func TestAGivenPublicationMustSendEveryChange(t *testing.T) {
	f := newFixture(t, partitionedTable+"; CREATE TABLE other (id int PRIMARY KEY, n int)")
	f.conn = f.connect(connectors.Options{"publication": `it's "Given"`})
	const name = `"it's ""Given"""`
	f.expectRefusal(f.checkLog(f.wanted("other")...), "has no publication")
	for _, c := range []struct{ table, clause, word string }{
		{"other", "FOR TABLE t", "ADD TABLE ONLY public.other"},
		{"other", "FOR TABLE other WHERE (id > 0)", "a row filter"},
		{"other", "FOR TABLE other (id)", "a column list"},
		{"other", "FOR ALL TABLES WITH (publish = 'insert, update')", "delete, truncate"},
		{"t", "FOR TABLE low, high", "does not have public.t"},
		{"low", "FOR TABLE t WITH (publish_via_partition_root)", "under its parent's name"},
	} {
		f.exec("DROP PUBLICATION IF EXISTS " + name + "; CREATE PUBLICATION " + name + " " + c.clause)
		f.expectRefusal(f.checkLog(f.wanted(c.table)...), c.word)
	}
	f.exec("DROP PUBLICATION " + name + "; CREATE PUBLICATION " + name + " FOR TABLES IN SCHEMA public")
	log := f.follow("other")
	log.after("INSERT INTO t VALUES (1); INSERT INTO other VALUES (2)").Expect("other [2 null]")
	f.expectRefusal(log.after("ALTER PUBLICATION "+name+" SET TABLE t").CatchUp(), "does not have public.other")
	log.after("ALTER PUBLICATION " + name + " ADD TABLE other").Expect("other (id n) refresh")
}

func TestAGivenSlotAndPublicationNeedNoOwnershipAndAreLeftAlone(t *testing.T) {
	f := newFixture(t, notesTable+"; CREATE PUBLICATION given FOR TABLE t")
	role, slot := f.asNewRole("REPLICATION"), f.db.Name
	f.exec("GRANT SELECT ON t TO " + role + "; ALTER ROLE " + role + " SET default_transaction_read_only = on")
	f.conn = f.connect(connectors.Options{"username": role, "password": "reader", "publication": "given", "slot": slot})
	f.expectRefusal(f.checkLog(), "does not exist", "pg_create_logical_replication_slot")
	f.exec("SELECT pg_create_logical_replication_slot('" + slot + "', 'pgoutput', twophase => true)")
	f.expectRefusal(f.checkLog(), "when they are prepared")
	f.exec("SELECT pg_drop_replication_slot('" + slot + "'), pg_create_logical_replication_slot('" + slot + "', 'pgoutput')")
	f.exec("INSERT INTO t VALUES (1, 'for the load')")
	log := f.follow("t")
	log.after("INSERT INTO t VALUES (2)").Expect("t [2 null]")

	f.must(f.checkLog())
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Consumer: "second"})
	f.expectRefusal(findings.Err(), "is in use", "pg_terminate_backend")
	log.Stop()
	f.must(f.conn.Release(f.ctx, consumer))
	f.expectAnswer("SELECT string_agg(slot_name, ' ') FROM pg_replication_slots WHERE database = current_database()", slot)
	f.expectAnswer("SELECT string_agg(pubname || ' ' || tablename, ' ') FROM pg_publication_tables", "given t")
}

func isLost(err error) bool {
	var lost interface{ LogIsLost() }
	return errors.As(err, &lost)
}

func TestALostSlotIsNeverSkippedOver(t *testing.T) {
	f := newFixture(t, notesTable)
	log, name := f.follow("t"), quoteText(f.conn.ownName(consumer))
	log.after("INSERT INTO t VALUES (1)", "SELECT pg_replication_slot_advance("+name+", pg_current_wal_lsn())")
	f.expectRefusal(log.Open(), "read by another", "reset")
	if isLost(log.Open()) {
		t.Error("a slot that another client reads would be dropped")
	}
	log.after("SELECT pg_drop_replication_slot(" + name + ")")
	f.expectRefusal(log.Open(), "is lost", "reset")
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Consumer: consumer, From: log.Position})
	f.expectRefusal(findings.Err(), "is lost")
	if !isLost(findings.Err()) {
		t.Error("the publication would stay")
	}
	f.must(f.conn.Release(f.ctx, consumer))
	f.expectNothingLeft()
}

func TestReleaseDropsOnlyTheConsumersOwn(t *testing.T) {
	f := newFixture(t, notesTable+"; CREATE SCHEMA other")
	log := f.follow("t")
	_, err := f.conn.Capture(f.ctx, "second", []connectors.Table{f.describe("t")})
	f.must(err)
	f.must(f.conn.Release(f.ctx, "second"))
	f.must(f.connect(connectors.Options{"schema": "other"}).Release(f.ctx, consumer))
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
	if _, holds, err := f.conn.Retained(f.ctx, "second"); holds || err != nil {
		t.Errorf("a released consumer holds the log: %t, %v", holds, err)
	}
}

func TestASavedDataSourceFindsItsSlotFromAnotherSchemaOrDatabase(t *testing.T) {
	f := newFixture(t, notesTable+"; CREATE SCHEMA other")
	for _, moved := range []*conn{f.connect(connectors.Options{"schema": "other"}), f.connect(f.db.Another(t).Options)} {
		f.conn.name, moved.name = f.db.Name, f.db.Name
		f.follow("t")
		f.must(moved.Release(f.ctx, consumer))
		f.expectAnswer("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()", "0")
	}
}

func TestATableThatIsNoLongerFollowedLeavesThePublication(t *testing.T) {
	f := newFixture(t, notesTable+`; CREATE TABLE "Old one" (id int PRIMARY KEY); CREATE TABLE moved (id int PRIMARY KEY)`)
	log := f.follow("t", "moved", "Old one")
	log.Tables = log.Tables[:2]
	log.after(`INSERT INTO "Old one" VALUES (1); INSERT INTO t VALUES (1); ALTER TABLE moved RENAME TO away`)
	f.must(f.conn.CaptureOnly(f.ctx, consumer, []connectors.Table{log.Tables[0].Table, log.Tables[1].Table}))
	f.expectAnswer("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables", "away t")
	log.after(`ALTER TABLE "Old one" DROP CONSTRAINT "Old one_pkey"; DELETE FROM "Old one"`, "ALTER TABLE away RENAME TO moved", "INSERT INTO moved VALUES (2)")
	log.Expect("t [1 null]", "moved [2]")
}

func TestAStartTimeIsRefused(t *testing.T) {
	f := newFixture(t, "")
	_, err := f.conn.PositionAt(f.ctx, time.Now(), nil)
	f.expectRefusal(err, "only from when a slot was made", "config_cdc_start_time")
}
