package e2e

import (
	"encoding/json"
	"maps"
	"net"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// postgresSource is a shell whose data source From is PostgreSQL, and To is SQLite.
type postgresSource struct {
	*shell
	from *testserver.PostgresDatabase
	to   *database
}

func newPostgresSource(t *testing.T, setup string) postgresSource {
	t.Parallel()
	p := postgresSource{from: testserver.Postgres(t), to: newDatabase(t, "sqlite")}
	p.shell = newShell(t)
	p.from.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'loaded');"+setup)
	p.eval(p.declareFrom("From", nil) + "\n" + declare("sqlite", "To", p.to.options))
	return p
}

func (p postgresSource) declareFrom(name string, replaced connectors.Options) string {
	options := maps.Clone(p.from.Options)
	maps.Copy(options, replaced)
	return declare("postgres", name, options)
}

func (p postgresSource) expectSlotsAndPublications(want int) {
	p.t.Helper()
	var slots, publications int
	expect.NoError(p.t, p.from.DB.QueryRow("SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), count(*) FROM pg_publication").Scan(&slots, &publications))
	if slots != want || publications != want {
		p.t.Errorf("the database has %d slots and %d publications, want %d of each", slots, publications, want)
	}
}

func (p postgresSource) retainedBytes(flow string) int64 {
	p.t.Helper()
	var status struct{ Retained []struct{ Bytes int64 } }
	expect.NoError(p.t, json.Unmarshal([]byte(p.eval("status "+flow+" --json")), &status))
	if len(status.Retained) == 0 {
		return -1
	}
	return status.Retained[0].Bytes
}

const copyOfT = `Flow("copy").read_from("From.t").write_to("To.t").save()`

func TestStatusShowsTheWALThatAStoppedFlowHoldsUntilItIsReset(t *testing.T) {
	p := newPostgresSource(t, "")
	p.eval(copyOfT + "\nstart copy\nwait copy\nstop copy")
	p.from.Exec(t, "CREATE TABLE other AS SELECT generate_series(1, 50000)")
	if held := p.retainedBytes("copy"); held < 2_000_000 {
		t.Errorf("the flow holds back %d bytes", held)
	}
	if text := p.eval("status copy"); !strings.Contains(text, "WAL held back in From: ") || !strings.Contains(text, "iB") {
		t.Errorf("status printed %q", text)
	}
	p.expectSlotsAndPublications(1)
	p.eval("reset copy")
	p.expectSlotsAndPublications(0)
	if p.retainedBytes("copy") != -1 {
		t.Error("a flow with no slot is said to hold WAL back")
	}
	p.eval("start copy\ndelete copy -y")
	p.expectSlotsAndPublications(0)
}

func TestASlotThatStaysOnAFormerServerIsToldOf(t *testing.T) {
	p := newPostgresSource(t, "")
	other := testserver.PrivatePostgres(t)
	other.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, note text)")
	expectTold := func(command string) {
		t.Helper()
		var slot string
		expect.NoError(t, p.from.DB.QueryRow("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()").Scan(&slot))
		_, told, err := p.try("-e", command)
		_, removal, _ := strings.Cut(told, `"`+p.from.Name+`", run `)
		if err != nil || !strings.Contains(told, "the replication slot "+slot) || !strings.Contains(told, ":"+p.from.Port) {
			t.Fatalf("%s gave %v: %s", command, err, told)
		}
		p.from.Exec(t, removal)
		p.expectSlotsAndPublications(0)
	}
	const run = "\nstart copy\nwait copy\nstop copy\n"
	p.eval(copyOfT + run + declare("postgres", "From", other.Options))
	p.fails("start copy", "reset", "pg_drop_replication_slot")
	expectTold("reset copy")

	p.eval(p.declareFrom("From", nil) + run + p.declareFrom("From", connectors.Options{"host": "localhost"}))
	if _, told, err := p.try("-e", "reset copy"); told != "" || err != nil {
		t.Errorf("a reset at another address of the same server gave %v: %s", err, told)
	}
	p.expectSlotsAndPublications(0)

	p.eval(run + declare("sqlite", "From", p.to.options))
	expectTold("delete copy -y")
}

func TestStatusDoesNotWaitForASilentPostgres(t *testing.T) {
	p := newPostgresSource(t, "")
	p.env = append(p.env, "FROM_PORT="+p.from.Port)
	p.eval(strings.Replace(p.declareFrom("From", nil), `"`+p.from.Port+`"`, `env("FROM_PORT")`, 1) + "\n" + copyOfT)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer silent.Close()
	_, port, _ := net.SplitHostPort(silent.Addr().String())
	p.env = append(p.env, "FROM_PORT="+port)
	if text := p.eval("status copy"); !strings.Contains(text, "status is: edit") || !strings.Contains(text, "WAL held back in From: unknown, no answer") {
		t.Errorf("status printed %q", text)
	}
}

func TestAStartThatFailsAtItsTargetLeavesNoSlot(t *testing.T) {
	p := newPostgresSource(t, "")
	p.eval(copyOfT)
	p.to.exec("CREATE VIEW t AS SELECT 1 AS id")
	p.fails("start copy", "To")
	p.expectSlotsAndPublications(0)
}

func TestAGivenSlotServesOneFlowAndOutlivesIt(t *testing.T) {
	p := newPostgresSource(t, "CREATE PUBLICATION given FOR TABLE t")
	p.from.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", p.from.Name)
	given := connectors.Options{"publication": "given", "slot": p.from.Name}
	p.eval(p.declareFrom("From", given) + "\n" + p.declareFrom("Twin", given) + "\n" + copyOfT)
	p.fails(`Flow("second").read_from("Twin.t").write_to("To.second").save()`, `the flow "copy" already reads the replication slot`)
	p.eval(`Flow("polled").read_from(Source("Twin", table="t", replication_key="id")).write_to("To.polled").save()` + "\nstart copy")
	p.from.Exec(t, "INSERT INTO t VALUES (2, 'logged')")
	p.eval(copyOfT + "\nwait copy\ndelete copy -y")
	p.to.expect("t", `[{"id": 1, "note": "loaded"}, {"id": 2, "note": "logged"}]`)
	p.expectSlotsAndPublications(1)
}

func TestPostgresDDLAndNewTablesAreInTheTargetWhenWaitReturns(t *testing.T) {
	p := newPostgresSource(t, "")
	p.eval(`Flow("all").read_from(Source("From", table_re="t\d*").enableDDL()).write_to("To").save()` + "\nstart all\nwait all")
	for _, step := range []struct{ statements, table, want string }{
		{"ALTER TABLE t ADD n int DEFAULT 7", "t", `[{"id": 1, "note": "loaded", "n": 7}]`},
		{"ALTER TABLE t RENAME note TO words; ALTER TABLE t ALTER n TYPE int USING n * 2", "t", `[{"id": 1, "words": "loaded", "n": 14}]`},
		{"CREATE TABLE shadow (LIKE t INCLUDING ALL); INSERT INTO shadow VALUES (5, 'swapped', 0); ALTER TABLE t RENAME TO old; ALTER TABLE shadow RENAME TO t",
			"t", `[{"id": 5, "words": "swapped", "n": 0}]`},
		{"TRUNCATE t; INSERT INTO t VALUES (6, 'after', 1)", "t", `[{"id": 6, "words": "after", "n": 1}]`},
		{`CREATE TABLE t2 (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t21 PARTITION OF t2 FOR VALUES IN (1);
			CREATE TABLE t22 PARTITION OF t2 DEFAULT; INSERT INTO t2 VALUES (1), (2)`, "t2", `[{"id": 1}, {"id": 2}]`},
		{"DROP TABLE t21; INSERT INTO t2 VALUES (3)", "t2", `[{"id": 2}, {"id": 3}]`},
	} {
		p.from.Exec(t, step.statements)
		p.eval("wait all")
		p.to.expect(step.table, step.want)
	}
}

func TestARowThatABlockedTargetNeverGotSurvivesAKill(t *testing.T) {
	p := newPostgresSource(t, "")
	p.eval(copyOfT + "\nstart copy\nwait copy")
	blocker, err := p.to.sql.Begin()
	expect.NoError(t, err)
	_, err = blocker.Exec("DELETE FROM t")
	expect.NoError(t, err)
	p.from.Exec(t, "INSERT INTO t VALUES (2, 'held up')")
	var written string
	expect.NoError(t, p.from.DB.QueryRow("SELECT pg_current_wal_flush_lsn()::text").Scan(&written))
	reports := map[string]bool{}
	poll.Until(t, "the flow to report twice after it was sent the row", func() bool {
		var heard string
		expect.NoError(t, p.from.DB.QueryRow(`SELECT coalesce(max(reply_time)::text, '') FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid
			WHERE database = current_database() AND sent_lsn >= $1::pg_lsn`, written).Scan(&heard))
		reports[heard] = true
		delete(reports, "")
		return len(reports) > 2
	})
	p.kill("copy")
	expect.NoError(t, blocker.Rollback())
	p.eval("start copy\nwait copy")
	p.to.expect("t", `[{"id": 1, "note": "loaded"}, {"id": 2, "note": "held up"}]`)
}

func TestDiscoveryNamesAPostgresDatabaseAndItsSchema(t *testing.T) {
	p := newPostgresSource(t, "")
	catalog := p.eval("discover From")
	for _, want := range []string{`"database-name": "` + p.from.Name + `"`, `"schema-name": "public"`} {
		if !strings.Contains(catalog, want) {
			t.Errorf("the catalog lacks %s:\n%s", want, catalog)
		}
	}
}
