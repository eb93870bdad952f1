package engine_test

import (
	"testing"
	"time"

	"tap/internal/poll"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

func TestAnAppendOnlySinkIsToldWhatHappenedToItsRows(t *testing.T) {
	r := newRig(t, stock, read("t"), filter("qty > 0"), write("out"))
	j := r.tape()
	r.wait()
	r.change("UPDATE t SET qty = 4 WHERE id = 1; UPDATE t SET sku = 'c' WHERE id = 2")
	r.wait()
	r.change("UPDATE t SET qty = 4 - qty")
	r.expectLines(j, "out read 1|a|3", "out update 1|a|4", "out delete 1", "out insert 2|c|4")
	r.reset()
	r.expectLines(j, "out read 2|c|4")
}

func TestAPositionIsCommittedOnlyAfterAFlush(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	j := r.tape()
	r.wait()
	j.failFlush(1)
	r.change("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'c', 1)")
	r.expectFailure(errCrash.Error())
	r.wait()
	// A replay cannot tell whether the insert has been written before.
	r.expectLines(j, "out read 1|a|3", "out read 2|b|0", "out delete 1", "out update 3|c|1")
}

func TestABookmarkIsCommittedOnlyAfterAFlush(t *testing.T) {
	r := newRig(t, revised, byKey(read("c")), write("out"))
	r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = graph.SyncFull, 1
	j := r.tape()
	j.failFlush(1)
	r.expectFailure(errCrash.Error())
	r.expectState(`{"bookmarks":{}}`)
	r.expectLines(j, "out 1|north|1", "out 2|south|2")
	r.change("UPDATE c SET rev = 3 WHERE id = 2")
	r.expectLines(j, "out 1|north|1", "out 2|south|2", "out 2|south|3")
}

func TestWritesAreFlushedInTimeWithNoOneWaiting(t *testing.T) {
	r := newRig(t, revised, byKey(read("c")), write("out"))
	j := r.tape()
	j.interval, r.flow.Steps[0].Read.Tuning.PollInterval = time.Millisecond, 5*time.Millisecond
	r.wait()
	r.change("INSERT INTO c VALUES (3, 'west', 3)")
	poll.Until(t, "a flush", func() bool { return len(j.lines()) == 3 })
}

func TestAnInterruptedPlainPassStartsOver(t *testing.T) {
	r := newRig(t, hundredRows, read("t"), filter("id % 40 = 1"), write("out"))
	r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = graph.SyncFull, 10
	j := r.tape()
	j.interval = 0
	j.failFlush(2)
	r.expectFailure(errCrash.Error())
	r.change("UPDATE t SET v = 1")
	r.expectLines(j, "out 1|1", "out 41|1", "out 81|1")
	r.change("DELETE FROM t WHERE id > 1")
	r.expectLines(j, "out 1|1")
}

func TestAPlainTableIsReplacedWheneverItIsReadWhole(t *testing.T) {
	r := newRig(t, revised+"DELETE FROM t WHERE id > 1", read("t", "c"), write(""))
	r.flow.Sync, r.flow.Steps[0].Read.Streams = graph.SyncFull, map[string]graph.Stream{"t": {ReplicationKey: "rev"}}
	j := r.tape()
	r.wait()
	r.change("UPDATE t SET rev = 2; DELETE FROM c WHERE id = 1")
	r.expectLines(j, "t 1|1|1", "t 1|1|2", "c 2|south|2")
	r.must(ingest.RequestReload(r.store, "t"))
	r.expectLines(j, "t 1|1|2", "c 2|south|2")
}

func TestOthersLinesAreNeverCleared(t *testing.T) {
	r := newRig(t, stock, read("t"), filter("id = 1"), write("out"))
	r.flow.Sync = graph.SyncFull
	j := r.tape()
	j.durable = []string{"out theirs"}
	r.wait()
	r.expectLines(j, "out theirs", "out 1|a|3", "out 1|a|3")
}
