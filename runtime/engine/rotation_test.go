package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

func TestADroppedTableGivesUpItsKeysInAMergedTarget(t *testing.T) {
	r := newRig(t, `CREATE TABLE s_1 (id INTEGER PRIMARY KEY, v TEXT); CREATE TABLE s_2 (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO s_1 VALUES (1, 'one')`,
		graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: `s_\d+`}}, write("out", "id"))
	r.wait()
	r.change("INSERT INTO s_2 VALUES (1, 'moved'); DROP TABLE s_1")
	r.expect("SELECT * FROM out", "1|moved")
	r.change("DELETE FROM s_2")
	r.expect("SELECT * FROM out")
}
