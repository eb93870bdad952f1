package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

func TestATableAddedAfterTwoPassesIsCleaned(t *testing.T) {
	r := newRig(t, twoRegions, read("west"), write(""))
	r.flow.Sync, r.flow.Steps[1].Write.Existing = graph.SyncFull, graph.CleanData
	r.wait()
	r.exec(r.dst, "CREATE TABLE east (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO east VALUES (1, 'junk')")
	r.flow.Steps[0] = read("west", "east")
	r.expect("SELECT id FROM east", "7")
}
