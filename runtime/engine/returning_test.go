package engine_test

import (
	"testing"
)

func TestATableThatReturnsToTheFlowReloadsItsLookups(t *testing.T) {
	r := newRig(t, `CREATE TABLE a (id INTEGER PRIMARY KEY, c INTEGER); CREATE TABLE b (id INTEGER PRIMARY KEY, c INTEGER);
		CREATE TABLE c (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO a VALUES (1, 1); INSERT INTO c VALUES (1, 'old')`,
		read("a", "b"), embed("c", "", "c", "id", "name"), write(""))
	r.wait()
	r.must(r.stop())
	r.flow.Steps[0] = read("b")
	r.change("UPDATE c SET name = 'new'")
	r.wait()
	r.must(r.stop())
	r.flow.Steps[0] = read("a", "b")
	r.expect("SELECT id, name FROM a", "1|new")
}
