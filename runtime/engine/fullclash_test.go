package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

func TestMendingEitherRowOfAClashLetsAFullSyncFinish(t *testing.T) {
	for mended, left := range map[string]string{"east": "7|west", "west": "7|east"} {
		t.Run(mended, func(t *testing.T) {
			r := newRig(t, twoRegions+"INSERT INTO west VALUES (7, 'west')", read("east"), union(), read("west"), union(), write("out", "id"))
			r.flow.Sync = graph.SyncFull
			r.expectFailure("same key")
			r.change("DELETE FROM " + mended)
			r.expect("SELECT * FROM out", left)
		})
	}
}
