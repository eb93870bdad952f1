package e2e

import (
	"maps"
	"testing"

	"tap/internal/poll"
	"tap/internal/testserver"
)

func TestClusterConfirmsASlotOnlyUpToWhatTemporalHasStored(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	source, target := &database{t: t, kind: "postgres", options: server.Options, sql: server.DB}, newDatabase(t, "mongodb")
	source.exec("CREATE TABLE notes (id int PRIMARY KEY); CREATE TABLE tags (id int PRIMARY KEY)")
	p := newPool(t)
	s := p.shell("TAP_TEMPORAL_LEASE=" + (2 * *lease).String())
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	first := p.join()
	s.eval(`Flow("copy").read_from(Source("Shop", table=["notes", "tags"])).write_to("Views").split(2).start()` + "\nwait copy")
	const slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
	if made := source.query(slots); len(made) != 2 {
		t.Fatalf("the two groups have the slots %v", made)
	}

	mendUp, mendDown := first.link.swallow("upstream"), first.link.swallow("downstream")
	// The position is taken inside the transaction, so only its commit lies beyond.
	unstored := source.query("WITH n AS (INSERT INTO notes VALUES (1) RETURNING id), t AS (INSERT INTO tags SELECT id FROM n RETURNING id) SELECT pg_current_wal_insert_lsn()::text AS lsn FROM t")[0]["lsn"].(string)
	confirmed := func() []row { return source.query(slots + " AND confirmed_flush_lsn > '" + unstored + "'") }
	poll.Until(t, "the worker that is cut off to stop", func() bool { return first.holders() == nil })
	if past := confirmed(); past != nil {
		t.Fatalf("the slots %v are confirmed past what Temporal can have stored", past)
	}
	p.kill(first)
	mendUp()
	mendDown()

	p.join()
	s.eval("wait copy")
	target.expect("notes", `[{"id": 1}]`)
	target.expect("tags", `[{"id": 1}]`)
	poll.Until(t, "both slots to be confirmed", func() bool { return len(confirmed()) == 2 })
	s.eval("delete copy -y")
	if left := source.query(slots); left != nil {
		t.Fatalf("delete left the slots %v", left)
	}

	slot := source.options["database"]
	source.exec("CREATE PUBLICATION given FOR TABLE notes, tags")
	source.exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", slot)
	source.options = maps.Clone(source.options)
	source.options["slot"], source.options["publication"] = slot, "given"
	p.declare(s, "Shop", source)
	s.fails(`Flow("one_slot").read_from(Source("Shop", table=["notes", "tags"])).write_to("Views").split(2).start()`, "serves one reader, and the flow has 2 groups")
}
