package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

func TestMendingAChildMendsAKeylessParentOfAFullSync(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (c INTEGER); CREATE TABLE c (id INTEGER PRIMARY KEY, ok INTEGER); INSERT INTO t VALUES (1); INSERT INTO c VALUES (1, 0)`,
		read("t"), embed("c", "", "c", "id", "ok"), script("if (!record.ok) throw new Error('bad'); return record"), write("out"))
	r.flow.Sync = graph.SyncFull
	r.expectFailure("bad")
	r.change("UPDATE c SET ok = 1")
	r.expect("SELECT c, ok FROM out", "1|1")
}
