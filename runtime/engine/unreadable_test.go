package engine_test

import (
	"slices"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
)

// garble has the log give the text "bad" as undecodable. A read by key finds it mended.
func (r *rig) garble() {
	r.spy.locked(func() {
		r.spy.afterRead = func(batch *connectors.LogBatch) {
			for i, change := range batch.Changes {
				if at := slices.Index(change.Row.Values, connectors.Text("bad")); at >= 0 {
					batch.Changes[i].Row = change.Row.With(change.Row.Names[at], connectors.Undecodable("\x81", "cp1250"))
				}
			}
		}
	})
}

func TestAnUnreadableValueNeverReachesANodeOrATarget(t *testing.T) {
	for name, steps := range map[string][]graph.Step{
		"copy":   {read("t"), write("out")},
		"filter": {read("t"), filter("sku = 'bad'"), write("out")},
		"lookup": {read("other"), embed("t", "", "id", "id", "sku"), write("out")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stock+"; CREATE TABLE other (id INTEGER PRIMARY KEY); INSERT INTO other VALUES (3)", steps...)
			r.garble()
			r.wait()
			r.change("INSERT INTO t VALUES (3, 'bad', 1)")
			r.expect("SELECT sku FROM out WHERE id = 3", "bad")
		})
	}
}
