package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

func TestARecreatedSourceTableDoesNotCleanItsTargetAgain(t *testing.T) {
	r := newRig(t, stock, graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: "t"}}, write(""))
	r.flow.Steps[1].Write.Existing, r.flow.Steps[1].Write.OnDelete = graph.CleanData, graph.OnDeleteIgnore
	r.wait()
	r.change("DROP TABLE t")
	r.wait()
	r.change("CREATE TABLE t (id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER); INSERT INTO t VALUES (5, 'e', 1)")
	r.expect("SELECT id FROM t", "1", "2", "5")
}
