package engine_test

import (
	"testing"
	"time"

	"tap/internal/poll"
)

func TestTheDelayGrowsWhileAScriptHoldsUpAChange(t *testing.T) {
	r := newRig(t, hundredRows, read("t"), script("if (record.v) sleep(1500); return record"), write("out"))
	r.wait()
	r.change("UPDATE t SET v = 1 WHERE id = 1")
	poll.Until(t, "a delay", func() bool { return r.engine.Stats().Delay > 300*time.Millisecond })
	r.expectNow("SELECT sum(v) FROM out", "0")
	r.expect("SELECT sum(v) FROM out", "1")
	if delay := r.engine.Stats().Delay; delay != 0 {
		t.Errorf("a flow that has caught up has the delay %v", delay)
	}
}
