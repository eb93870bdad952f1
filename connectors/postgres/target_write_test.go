package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func numberedRows(from, to int, v any) (rows []connectors.Record) {
	for id := from; id < to; id++ {
		rows = append(rows, connectortest.Row("id", id, "v", v))
	}
	return rows
}

// auditedTable is a table t, and a log of how each committed statement began and how durable it was.
const auditedTable = `CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE audit (n serial, verb text, durability text);
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO audit (verb, durability) VALUES (split_part(current_query(), ' ', 1), current_setting('synchronous_commit')); RETURN NULL; END $$;
	CREATE TRIGGER note AFTER INSERT OR DELETE ON t EXECUTE FUNCTION note()`

func TestNewRowsAreCopiedAndAReplayIsUpserted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, auditedTable)
	target := f.openTarget(f.specLike("t", "t"))
	f.apply(target, upsertsOf(true, numberedRows(0, 1000, "first")...))
	f.apply(target, slices.Concat(upsertsOf(true, numberedRows(1000, 2000, "first")...), upsertsOf(false, numberedRows(2, 500, "changed")...), deleteOf(0), deleteOf(1)))
	f.apply(target, upsertsOf(true, numberedRows(1999, 3000, "again")...))
	f.expectAnswer("SELECT string_agg(verb, ' ' ORDER BY n) FROM audit", "COPY DELETE INSERT COPY INSERT")
	f.expectAnswer("SELECT json_object_agg(v, n ORDER BY v) FROM (SELECT v, count(*) n FROM t GROUP BY v) g", `{ "again" : 1001, "changed" : 498, "first" : 1499 }`)
}

func TestCommitsAreDurableWhateverTheDefault(t *testing.T) {
	t.Parallel()
	f := newFixture(t, auditedTable)
	for setting, want := range map[string]string{"off": "local", "remote_apply": "remote_apply"} {
		f.exec("TRUNCATE audit; ALTER DATABASE " + f.db.Name + " SET synchronous_commit = " + setting)
		f.conn = f.connect(nil)
		f.apply(f.openTarget(f.specLike("t", "t")), deleteOf(1))
		f.expectAnswer("SELECT durability FROM audit", want)
	}
}

func TestARowThatBreaksAConstraintIsRejectedAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE CHECK (v <> 'bad')); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
		CREATE TABLE child (id int REFERENCES t DEFERRABLE INITIALLY DEFERRED); INSERT INTO child VALUES (4)`)
	row := func(id int, v string) connectors.Record { return connectortest.Row("id", id, "v", v) }
	var incompressible strings.Builder
	for range 400 {
		incompressible.WriteString(rand.Text())
	}
	causes := f.apply(f.openTarget(f.specLike("t", "t")), slices.Concat(
		upsertsOf(false, row(1, "b"), row(2, "c"), row(5, "bad"), row(6, "d"), row(7, incompressible.String())), deleteOf(3), deleteOf(4)), 2, 3, 4, 6)
	f.expectRefusal(causes[3], "t_v_key")
	f.expectTable("(1,b)", "(2,c)", "(4,d)")
}

func TestAChangeBehindTheFlowsBackStopsIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	target := f.openTarget(f.specLike("t", "t"))
	write := func(change string) error {
		f.exec(change)
		_, err := target.Write(f.ctx, upsertsOf(false, numberedRows(0, 1, "x")...))
		return err
	}
	f.expectRefusal(write("ALTER TABLE t DROP CONSTRAINT t_pkey"), "was altered")
	f.expectRefusal(write("ALTER TABLE t DROP v"), "was altered")
	if err := write("DROP TABLE t"); !errors.Is(err, connectors.ErrNoTable) {
		t.Errorf("a write to a dropped table gave %v", err)
	}
}

func TestMissingPrivilegesComeWithTheirGrants(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
	f.exec("REVOKE CREATE ON SCHEMA public FROM PUBLIC") // as it is from version 15
	role, spec := f.db.Name+"_writer", f.specLike("t", "t")
	f.exec("CREATE ROLE " + role + " LOGIN PASSWORD 'secret'; GRANT SELECT ON t TO " + role)
	t.Cleanup(func() { f.exec("DROP OWNED BY " + role + "; DROP ROLE " + role) })
	f.conn = f.connect(connectors.Options{"username": role, "password": "secret"})
	f.expectRefusal(f.checkTarget(spec), `GRANT INSERT, UPDATE, DELETE ON "public"."t"`)
	f.expectRefusal(f.checkTarget(f.specLike("t", "missing")), `GRANT CREATE ON SCHEMA "public"`)
	f.expectRefusal(f.checkTarget(connectors.TargetSpec{Table: spec.Table, Recreate: true}), "OWNER TO")
	f.expectRefusal(f.conn.Clear(f.ctx, "t"), "DELETE ON")
	f.exec("GRANT INSERT, UPDATE, DELETE ON t TO " + role)
	f.must(f.checkTarget(spec))
	f.must(f.conn.Clear(f.ctx, "t"))
	target := f.openTarget(spec)
	f.apply(target, upsertsOf(false, numberedRows(2, 3, "b")...))
	f.expectTable("(2,b)")
	f.expectRefusal(target.Alter(f.ctx, []connectors.ColumnChange{{From: "v"}}), "OWNER TO")
	f.exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
	f.expectRefusal(f.checkTarget(spec), "BYPASSRLS")
	_, err := target.Write(f.ctx, deleteOf(2))
	f.expectRefusal(err, "BYPASSRLS")
	f.exec("ALTER ROLE " + role + " SET default_transaction_read_only = on")
	f.conn = f.connect(connectors.Options{"username": role, "password": "secret"})
	f.expectRefusal(f.checkTarget(spec), "read-only")
}

func TestAnAbandonedWriteNeverLands(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivatePostgres(t), "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'first'), (2, 'first')")
	target := f.openTarget(f.specLike("t", "t"))
	blocker, err := f.db.DB.BeginTx(f.ctx, nil)
	f.must(err)
	_, err = blocker.Exec("SELECT FROM t WHERE id = 1 FOR UPDATE")
	f.must(err)
	inserting := func() bool {
		return f.ask("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'INSERT%' AND state <> 'idle'") != "0"
	}

	ctx, abandon := context.WithCancel(f.ctx)
	result := make(chan error, 1)
	go func() {
		_, err := target.Write(ctx, upsertsOf(false, numberedRows(1, 3, "old")...))
		result <- err
	}()
	poll.Until(t, "the write to wait for the lock", inserting)
	abandon()
	if <-result == nil {
		t.Fatal("the write was not blocked")
	}
	f.apply(target, upsertsOf(false, numberedRows(2, 3, "new")...))
	f.must(blocker.Rollback())
	poll.Until(t, "the abandoned write to end", func() bool { return !inserting() })
	f.expectTable("(1,first)", "(2,new)")
}
