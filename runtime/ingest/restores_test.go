package ingest

import (
	"testing"
	"time"
)

func TestARestoredTableIsFilledOnceItStopsGrowing(t *testing.T) {
	for name, c := range map[string]struct {
		rowsAt func(second int64) int64
		want   time.Duration
	}{
		"full at once": {func(int64) int64 { return 1000 }, quietTime},
		"empty":        {func(int64) int64 { return 0 }, emptyTime},
		"a late row":   {func(second int64) int64 { return second / 4 }, 4*time.Second + quietTime},
		"filling":      {func(second int64) int64 { return 1000 * min(second, 30) }, 30*time.Second + quietTime},
		"in use":       {func(second int64) int64 { return 1000 + 5*second }, quietTime},
		"ever growing": {func(second int64) int64 { return 1000 * second }, longestFill},
	} {
		var table droppedTable
		began, waited := time.Now(), time.Duration(0)
		for !table.isFilled(c.rowsAt(int64(waited.Seconds())), began.Add(waited)) {
			waited += time.Second
		}
		if waited != c.want {
			t.Errorf("%s: filled after %v, want %v", name, waited, c.want)
		}
	}
}
