package e2e

import (
	"maps"
	"net"
	"strconv"
	"strings"
	"testing"

	"tap/internal/expect"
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

func TestClusterLeavesNoSlotOrPublicationBehind(t *testing.T) {
	t.Parallel()
	source, target := newDatabase(t, "postgres"), newDatabase(t, "mongodb")
	source.exec("CREATE TABLE notes (id int PRIMARY KEY); CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO notes VALUES (1), (2); INSERT INTO tags VALUES (1), (2)")
	way := newLink(t, "postgres", net.JoinHostPort(source.options["host"], source.options["port"]))
	source.options = maps.Clone(source.options)
	_, source.options["port"], _ = net.SplitHostPort(way.Listen)
	p := newPool(t)
	s := p.shell("TAP_TEMPORAL_LEASE=" + lease.String())
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	first := p.join()
	expectHeld := func(want int) {
		t.Helper()
		expect.Equal(t, len(source.query("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")), want)
		expect.Equal(t, len(source.query("SELECT pubname FROM pg_publication")), want)
	}
	changeAndRun := func(commands string, groups int) {
		t.Helper()
		source.exec("UPDATE notes SET id = id + 10; UPDATE tags SET id = id + 10")
		s.eval(commands + "\nwait copy")
		expectRows(t, target.table("notes"), source.table("notes"))
		expectRows(t, target.table("tags"), source.table("tags"))
		expectHeld(groups)
	}
	resetInVain := func() {
		t.Helper()
		s.eval("stop copy")
		defer way.cut()()
		s.fails("reset copy", "its progress is discarded", "once the source can be reached, reset")
	}
	const flow = `Flow("copy").read_from(Source("Shop", table=["notes", "tags"])).write_to("Views")`

	changeAndRun(flow+".start()", 1)
	p.kill(first)
	p.join()
	changeAndRun("", 1)
	resetInVain()
	expectHeld(1)
	s.eval("reset copy")
	expectHeld(0)

	changeAndRun("start copy", 1)
	changeAndRun(flow+".split(3).save(reset=True)", 2)
	resetInVain()
	expectHeld(2)
	s.eval("delete copy -y")
	expectHeld(0)

	// A change that gives up a source frees it.
	other := newDatabase(t, "postgres")
	other.exec("CREATE TABLE memos (id int PRIMARY KEY)")
	s.eval(strings.Replace(declare("postgres", "Other", other.options), strconv.Quote(other.options["password"]), `env("SHOP_PASSWORD")`, 1))
	s.eval(`Flow("moved").read_from("Other.memos").write_to("Views.memos").start()` + "\nwait moved")
	s.eval(`Flow("moved").read_from("Shop.tags").write_to("Views.memos").save(reload=True)` + "\nwait moved")
	expect.Equal(t, len(other.query("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")), 0)

	// The shell frees what no worker can reach.
	expectHeld(1)
	p.leave(p.workers[1])
	blind := p.join("SHOP_PASSWORD=wrong")
	s.eval("delete moved -y")
	expectHeld(0)
	p.leave(blind)
	p.join()

	// Once Temporal has lost a flow, only the home knows of its slots.
	for _, command := range []string{"reset copy", "delete copy -y"} {
		s.eval(flow + ".split(2).start()\nstop copy")
		p.temporal.JSON(t, "workflow", "delete", "--workflow-id", "tap/flow/copy")
		poll.Until(t, "Temporal to lose the flow", func() bool { return s.status("copy").Status == "edit" })
		expectHeld(2)
		s.eval(command)
		expectHeld(0)
	}
}
