package e2e

import (
	"flag"
	"slices"
	"strconv"
	"testing"

	"tap/internal/testserver"
)

var hugeLog = flag.Bool("huge-log", false, "write a binary log file past 4 GiB, which needs 10 GB of disk")

// A file never rotates inside a transaction, so one large enough wraps its events' offsets.
func TestAFlowResumesPastFourGiBOfOneLogFile(t *testing.T) {
	if !*hugeLog {
		t.Skip("make soak runs it")
	}
	server, target, s := testserver.PrivateMySQL(t), newDatabase(t, "sqlite"), newShell(t)
	server.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE filler (v MEDIUMTEXT) ENGINE = BLACKHOLE")
	s.eval(declare("mysql", "Shop", server.Options) + "\n" + declare("sqlite", "Views", target.options) + `
Flow("f").read_from(Source("Shop.t").increase_read_size(1)).write_to("Views.t").save().start().wait_synced()
stop f`)
	server.Exec(t, "BEGIN; INSERT INTO filler SELECT REPEAT('x', 1 << 20) FROM "+series(4200)+
		"; INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3); COMMIT; INSERT INTO t VALUES (4)")
	logs := (&database{t: t, sql: server.DB}).query("SHOW BINARY LOGS")
	if !slices.ContainsFunc(logs, func(log row) bool {
		size, err := strconv.ParseInt(log["File_size"].(string), 10, 64)
		return err == nil && size > 1<<32
	}) {
		t.Fatalf("no file is past 4 GiB: %v", logs)
	}

	// The refused delete stops the flow before the transaction is written.
	target.exec("CREATE TRIGGER keep BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'kept'); END")
	s.fails("start f\nwait f", "kept")
	target.expect("t", `[{"id": 1}]`)
	target.exec("DROP TRIGGER keep")
	s.eval("start f\nwait f\nstop f")
	server.Exec(t, "INSERT INTO t VALUES (5)")
	s.eval("start f\nwait f")
	target.expect("t", `[{"id": 2}, {"id": 3}, {"id": 4}, {"id": 5}]`)
}
