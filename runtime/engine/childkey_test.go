package engine_test

import (
	"testing"
)

func TestALookedUpTableThatReturnsWithAnotherKeyAsksForAReset(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, code INTEGER); CREATE TABLE c (code INTEGER PRIMARY KEY, name TEXT);
		INSERT INTO t VALUES (1, 7); INSERT INTO c VALUES (7, 'old')`,
		read("t"), embed("c", "", "code", "code", "name"), write("out"))
	r.wait()
	r.change("DROP TABLE c")
	r.expectFailure("has been dropped")
	r.change("CREATE TABLE c (id INTEGER PRIMARY KEY, code INTEGER, name TEXT); INSERT INTO c VALUES (1, 7, 'new')")
	if r.tryWait() != nil {
		r.expectFailure("the key of Src.c has changed", "reset flow")
		r.reset()
	}
	r.expect("SELECT id, name FROM out", "1|new")
}
