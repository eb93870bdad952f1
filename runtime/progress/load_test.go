package progress

import (
	"testing"
	"time"

	"tap/runtime/meter"
)

type tables = []meter.TableProgress

func TestALoadIsTheSumOfItsTables(t *testing.T) {
	done := meter.TableProgress{Read: 300, Estimate: 300, Loaded: true}
	for want, given := range map[string]tables{
		"40% of 1,000 rows": {done, {Read: 100, Estimate: 700}},
		"50% of 600 rows":   {done, {}, {Estimate: 300}},
		"99% of 800 rows":   {done, {Read: 500, Estimate: 500}},
		"100% of 300 rows":  {done},
		"301 rows read":     {done, {Read: 1}},
		"0 rows read":       {{}},
	} {
		if got := Sum(given...).String(); got != want {
			t.Errorf("%+v is %q, want %q", given, got, want)
		}
	}
}

func TestAnETAFollowsTheRecentPace(t *testing.T) {
	var gauge Gauge
	for _, step := range []struct {
		second, read int64
		want         time.Duration
	}{
		{0, 5000, 0}, // rows of an earlier run say nothing of the pace
		{2, 5200, 48 * time.Second},
		{10, 6000, 40 * time.Second},
		{30, 6200, 380 * time.Second},
		{60, 6200, 0},
		{61, 0, 0}, // loading again
		{62, 1000, 9 * time.Second},
		{63, 9999, time.Second},
	} {
		if got := gauge.Measure(time.Unix(step.second, 0), tables{{Read: step.read, Estimate: 10000}}).ETA; got != step.want {
			t.Errorf("after %ds and %d rows the ETA is %v, want %v", step.second, step.read, got, step.want)
		}
	}
}
