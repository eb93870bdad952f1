package graph_test

import (
	"strings"
	"testing"
	"time"

	"tap/runtime/graph"
)

func TestAScheduleIsInUTCUnlessItNamesAZone(t *testing.T) {
	after := time.Date(2026, 3, 1, 8, 5, 0, 0, time.FixedZone("", 3*3600))
	for schedule, want := range map[string]string{
		"*/15 * * * *":                       "2026-03-01T05:15:00Z",
		"0 6 * * *":                          "2026-03-01T06:00:00Z",
		"CRON_TZ=Europe/Berlin 30 2 * * mon": "2026-03-02T01:30:00Z",
		"@every 90s":                         "2026-03-01T05:06:00Z",
		"@every 24h":                         "2026-03-02T00:00:00Z",
	} {
		if next, err := graph.NextRun(schedule, after); err != nil || next.Format(time.RFC3339) != want {
			t.Errorf("%s: got %v, %v; want %s", schedule, next, err, want)
		}
	}
}

func TestABadScheduleNamesItsFault(t *testing.T) {
	for schedule, want := range map[string]string{
		"* * * *": "5 fields", "0 0 * * * *": "5 fields", "61 * * * *": "above maximum", "0 0 30 2 *": "no such day", "*/0 * * * *": "positive",
		"TZ=UTC": "only a zone", "CRON_TZ=Mars/Olympus 0 0 * * *": "bad location", "@every 10ms": "whole number", "@every -5m": "whole number", "": "empty",
	} {
		if _, err := graph.NextRun(schedule, time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", schedule, err, want)
		}
	}
}
