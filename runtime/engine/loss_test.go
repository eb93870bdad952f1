package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
)

func hundredIn(table string) string {
	return "CREATE TABLE " + table + " (id INTEGER PRIMARY KEY, v INTEGER);" + numbered(table, 100, "i, 0")
}

func TestChangesDoNotCoverUpAnEmptiedTable(t *testing.T) {
	for _, others := range []bool{false, true} {
		r := newRig(t, hundredIn("t"), read("t"), write("out"))
		r.othersWrite, r.auditInterval = others, time.Hour
		r.wait()
		r.exec(r.dst, "DELETE FROM out")
		r.change("UPDATE t SET v = 1 WHERE id BETWEEN 10 AND 40; INSERT INTO t VALUES (101, 0)")
		r.expect("SELECT count(*) FROM out", "101")
	}
}

func TestAnEditOfAFewRowsStopsNoFlow(t *testing.T) {
	for _, sync := range []graph.Sync{graph.New("f").Sync, graph.SyncCDC} {
		r := newRig(t, hundredIn("t"), read("t"), write("out"))
		r.flow.Sync = sync
		r.exec(r.dst, "CREATE TABLE out (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO out VALUES (500, 0)")
		r.wait()
		r.change("UPDATE t SET v = 1")
		r.wait()
		r.exec(r.dst, "UPDATE out SET v = 0 WHERE id = 1")
		for id := 101; id < 110; id++ {
			r.change(fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", id))
			r.wait()
			r.exec(r.dst, fmt.Sprintf("DELETE FROM out WHERE id = %d", id))
			r.wait()
		}
		r.expect("SELECT id FROM out WHERE id IN (100, 500)", "100", "500")
	}
}

func TestAReloadKeepsWhatAReplicationKeyKept(t *testing.T) {
	for name, steps := range map[string][]graph.Step{
		"a copy":   {read("t"), write("out")},
		"a lookup": {read("t"), embed("u", "u", "id", "id"), write("out")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, hundredIn("t")+hundredIn("u"), steps...)
			r.flow.Steps[0].Read.Stream.ReplicationKey = "id"
			r.wait()
			r.change("DELETE FROM t WHERE id <= 40; INSERT INTO t VALUES (101, 0), (102, 0), (103, 0)")
			r.wait()
			r.exec(r.dst, "DELETE FROM out WHERE id > 100")
			r.expect("SELECT count(*) FROM out", "103")
		})
	}
}

func TestOnlyCDCClaimsNoRowThatItMerelyRead(t *testing.T) {
	r := newRig(t, hundredIn("t")+hundredIn("u"), read("t"), embed("u", "u", "id", "id"), write("out"))
	r.flow.Sync = graph.SyncCDC
	r.exec(r.dst, "CREATE TABLE out (id INTEGER PRIMARY KEY, v INTEGER, u JSON); INSERT INTO out (id) VALUES (500)")
	r.wait()
	r.exec(r.dst, "INSERT INTO out (id) VALUES (3)")
	r.must(r.stop())
	r.reset()
	r.flow.Sync = graph.SyncFull
	r.change("DELETE FROM t WHERE id > 1")
	r.expect("SELECT id FROM out", "1", "3", "500")
}

func TestAKeylessTableThatWasFoundEmptyOutlivesAnUnconfirmedWrite(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (v INTEGER);"+numbered("t", 10, "i"), read("t"), write("out"))
	r.flow.Sync = graph.SyncFull
	r.exec(r.dst, "CREATE TABLE out (v INTEGER)")
	r.spy.onWrite(func([]connectors.Write) error { return errors.New("the disk is full") })
	r.expectFailure("the disk is full")
	r.expectNow("SELECT count(*) FROM out", "10")
	r.spy.onWrite(nil)
	r.expect("SELECT count(*) FROM out", "10")
	r.exec(r.dst, "INSERT INTO out VALUES (500)")
	r.expectFailure("the rows have no key", "clean_data()")
	r.expectNow("SELECT count(*) FROM out", "11")
}
