package engine_test

import (
	"sync/atomic"
	"testing"

	"tap/connectors"
	"tap/internal/poll"
)

func TestTheDelayGrowsWhileAScriptHoldsUpAChange(t *testing.T) {
	r := newRig(t, hundredRows, read("t"), script("if (record.v) sleep(50000); return record"), write("out"))
	r.wait()
	r.change("UPDATE t SET v = 1 WHERE id = 1")
	poll.Until(t, "a delay", func() bool { return r.engine.Stats().Delay > 0 })
	r.expectNow("SELECT sum(v) FROM out", "0")
}

func TestTheDelayLastsUntilEveryParentOfAChangedRowIsWritten(t *testing.T) {
	const parents = 6000 // several batches of joined documents
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, code INTEGER); CREATE TABLE c (code INTEGER PRIMARY KEY, v INTEGER);
		INSERT INTO c VALUES (7, 0);`+numbered("t", parents, "i, 7"), read("t"), embed("c", "", "code", "code"), write("out"))
	r.wait()
	var written atomic.Int64
	r.spy.onWrite(func(writes []connectors.Write) error {
		if n := written.Add(int64(len(writes))); r.engine.Stats().Delay == 0 {
			t.Errorf("there is no delay while the write that ends with parent %d is under way", n)
		}
		return nil
	})
	r.change("UPDATE c SET v = 1")
	r.expect("SELECT sum(v) FROM out", "6000")
	if delay := r.engine.Stats().Delay; delay != 0 {
		t.Errorf("a flow that has caught up has the delay %v", delay)
	}
}
