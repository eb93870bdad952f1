package engine_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/poll"
	"tap/runtime/graph"
	"tap/runtime/meter"
)

const hundredRows = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < 100) INSERT INTO t SELECT i, 0 FROM s;"

func largest(batches [][]connectors.Write) (size int) {
	for _, writes := range batches {
		size = max(size, len(writes))
	}
	return size
}

func TestAnInterruptedLoadResumesFromItsLastChunk(t *testing.T) {
	r := newRig(t, hundredRows, read("t"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 10
	// Batches overlap, so the eighth is known by its rows and not by its turn.
	r.spy.onWrite(func(writes []connectors.Write) error {
		if writes[0].Key[0].Int() == 71 {
			return errCrash
		}
		return nil
	})
	r.expectFailure(errCrash.Error())
	r.spy.onWrite(nil)
	r.spy.take()
	r.change("DELETE FROM t WHERE id IN (5, 75); UPDATE t SET v = 1 WHERE id IN (6, 76, 96)")
	r.expect("SELECT count(*), sum(v) FROM out", "98|3")
	if _, _, scanned := r.spy.take(); scanned != 29 {
		t.Errorf("the second start scanned %d rows, want the 29 after the last checkpoint", scanned)
	}
}

func TestALostConnectionIsRetriedAndShown(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	r.spy.onWrite(func([]connectors.Write) error { return errCut })
	r.change("UPDATE t SET qty = 7")
	poll.Until(t, "a second retry", func() bool { return r.engine.Stats().Retries >= 2 })
	if stats := r.engine.Stats(); stats.Phase != meter.PhaseRetrying || stats.LastError == "" || stats.Delay == 0 {
		t.Errorf("a failing flow reports %+v", stats)
	}
	r.spy.onWrite(nil)
	r.expect("SELECT qty FROM out", "7", "7")
	if stats := r.engine.Stats(); stats.Phase != meter.PhaseCDC || stats.LastError != "" || stats.TotalRows != 4 {
		t.Errorf("a recovered flow reports %+v", stats)
	}
}

func TestReadSizesAndTheWriteBatchAreHonoured(t *testing.T) {
	for name, c := range map[string]struct {
		read         graph.ReadTuning
		write        graph.WriteTuning
		load, change int
	}{
		"automatic":           {load: 100, change: 100},
		"initial_read_size":   {read: graph.ReadTuning{LoadBatch: 30}, load: 30, change: 100},
		"increase_read_size":  {read: graph.ReadTuning{LogBatch: 20}, load: 100, change: 20},
		"max_rows_per_second": {read: graph.ReadTuning{MaxRowsPerSecond: 400}, load: 40, change: 100},
		"set_write_batch":     {write: graph.WriteTuning{Batch: 25}, load: 25, change: 25},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, hundredRows, read("t"), write("out"))
			r.flow.Steps[0].Read.Tuning, r.flow.Steps[1].Write.Tuning = c.read, c.write
			r.noTransactions = true
			r.asTransactions(c.read.LogBatch)
			r.expect("SELECT count(*) FROM out", "100")
			load, _, _ := r.spy.take()
			r.change("UPDATE t SET v = 1")
			r.expect("SELECT sum(v) FROM out", "100")
			if changes, _, _ := r.spy.take(); largest(load) != c.load || largest(changes) != c.change {
				t.Errorf("the largest writes had %d and %d rows, want %d and %d", largest(load), largest(changes), c.load, c.change)
			}
		})
	}
}

func TestChangesThatTrickleInDuringAWriteGoInOneBatch(t *testing.T) {
	r := newRig(t, hundredRows, read("t"), write("out"))
	r.wait()
	r.spy.take()
	var read atomic.Int64
	r.spy.locked(func() { r.spy.afterRead = func(batch *connectors.LogBatch) { read.Add(int64(len(batch.Changes))) } })
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	r.spy.onWrite(func([]connectors.Write) error { <-held; return nil })
	r.change("UPDATE t SET v = 1 WHERE id = 1")
	r.awaitRow("SELECT 1 FROM out WHERE v = 1")
	for id := int64(2); id <= 4; id++ {
		r.change(fmt.Sprint("UPDATE t SET v = 1 WHERE id = ", id))
		poll.Until(t, "the change to be read", func() bool { return read.Load() == id })
	}
	release()
	r.expect("SELECT sum(v) FROM out", "4")
	// The last change may still have been on its way from the log.
	if writes, _, _ := r.spy.take(); len(writes[1]) < 2 {
		t.Errorf("the write after the held one had %d row, want those that had gathered", len(writes[1]))
	}
}

func TestABacklogInOneLogDoesNotHoldBackAnother(t *testing.T) {
	const rows, batch = 1000, 20
	quiet := embed("u", "u", "id", "id")
	quiet.Lookup.DataSource = "Other"
	r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER);"+numbered("t", rows, "i, 0"), read("t"), quiet, write("out"))
	r.flow.Steps[0].Read.Tuning.LogBatch = batch
	r.asTransactions(batch)
	other := r.openDB("Other")
	r.exec(other, "CREATE TABLE u (id INTEGER PRIMARY KEY)")
	r.wait()
	r.spy.take()

	read := map[string]*atomic.Int64{"t": {}, "u": {}}
	r.spy.locked(func() {
		r.spy.afterRead = func(batch *connectors.LogBatch) {
			for _, change := range batch.Changes {
				read[change.Table].Add(1)
			}
		}
	})
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	r.spy.onWrite(func([]connectors.Write) error { <-held; return nil })
	r.change("UPDATE t SET v = 1")
	poll.Until(t, "the backlog", func() bool { return read["t"].Load() >= 2*batch })
	// The second change matches no row. Once it is read, the first is surely pending.
	for i, id := range []string{"1", "0"} {
		r.exec(other, "INSERT INTO u VALUES ("+id+")")
		poll.Until(t, "the other log's change", func() bool { return read["u"].Load() > int64(i) })
	}
	release()
	r.expect("SELECT sum(v), count(u) FROM out", "1000|1")

	writes, _, _ := r.spy.take()
	joined := func(write connectors.Write) bool { return !write.Row.Get("u").IsNull() }
	if before := slices.IndexFunc(slices.Concat(writes...), joined); before > rows/5 {
		t.Errorf("the other log's change waited for %d of the backlog's %d rows", before, rows)
	}
}

// meeting holds each write until the given number are under way at once.
func meeting(t *testing.T, size int) func([]connectors.Write) error {
	var arrived atomic.Int64
	full := make(chan struct{})
	open := sync.OnceFunc(func() { close(full) })
	deadline := time.AfterFunc(poll.Deadline/2, func() {
		t.Errorf("%d writes never ran at once", size)
		open()
	})
	return func([]connectors.Write) error {
		if arrived.Add(1) == int64(size) {
			deadline.Stop()
			open()
		}
		<-full
		return nil
	}
}

func TestThreadSettingsAreHonoured(t *testing.T) {
	r := newRig(t, hundredRows, read("t"), write("out"))
	r.flow.Steps[1].Write.Tuning = graph.WriteTuning{LoadThreads: 5, CDCThreads: 4}
	r.spy.onWrite(meeting(t, 5))
	r.expect("SELECT count(*) FROM out", "100")
	r.spy.take()
	r.spy.onWrite(meeting(t, 4))
	r.change("UPDATE t SET v = 1")
	r.expect("SELECT sum(v) FROM out", "100")
	if writes, _, _ := r.spy.take(); len(writes) != 4 {
		t.Errorf("the changes took %d writes, want 4", len(writes))
	}
}

// A lower bound on time holds however slow the machine is.
func TestThrottlesSlowALoadDown(t *testing.T) {
	for name, tune := range map[string]func(*rig){
		"set_write_wait":      func(r *rig) { r.flow.Steps[1].Write.Tuning = graph.WriteTuning{Batch: 20, WaitMillis: 200} },
		"max_rows_per_second": func(r *rig) { r.flow.Steps[0].Read.Tuning.MaxRowsPerSecond = 100 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, hundredRows, read("t"), write("out"))
			tune(r)
			started := time.Now()
			r.expect("SELECT count(*) FROM out", "100")
			if took := time.Since(started); took < 750*time.Millisecond {
				t.Errorf("the load took only %s", took)
			}
		})
	}
}

func TestAQueryStandsInForItsTable(t *testing.T) {
	r := newRig(t, shop, read("totals"), write("out", "order_id"))
	r.flow.Sync, r.flow.Steps[0].Read.Query = graph.SyncFull, "SELECT order_id, count(*) AS n FROM items GROUP BY order_id"
	r.expect("SELECT * FROM out", "1|2")
	r.change("UPDATE items SET order_id = 2")
	r.expect("SELECT * FROM out", "2|2")
}

func TestAFlowNeverResumesFromBeforeWhatItAcknowledged(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	// The log moves on with nothing for this flow, as when other tables change.
	var moved connectors.Position
	r.spy.locked(func() {
		r.spy.afterRead = func(batch *connectors.LogBatch) { batch.Changes, moved = nil, batch.Position }
	})
	r.change("UPDATE t SET qty = 1")
	poll.Until(t, "the acknowledgement", func() (acked bool) {
		r.spy.locked(func() { acked = moved != nil && bytes.Equal(r.spy.acked, moved) })
		return acked
	})
	r.must(r.stop())
	acked := r.spy.acked
	r.start()
	if !bytes.Equal(r.spy.resumed, acked) {
		t.Errorf("the flow acknowledged %q, and resumed from %q", acked, r.spy.resumed)
	}
}

func TestARejectedDeleteStopsTheFlowUntilItCanBeDone(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.wait()
	r.exec(r.dst, "CREATE TRIGGER guard BEFORE DELETE ON out BEGIN SELECT RAISE(ABORT, 'still in use'); END")
	r.change("DELETE FROM t WHERE id = 1")
	r.expectFailure("delete id=1", "still in use")
	r.exec(r.dst, "DROP TRIGGER guard")
	r.expect("SELECT id FROM out", "2")
}

func TestDeletesGoFirstWhenABatchIsWrittenInPieces(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out"))
	r.flow.Steps[1].Write.Tuning.Batch = 1
	r.wait()
	r.exec(r.dst, "CREATE UNIQUE INDEX by_sku ON out (sku)")
	r.spy.take()
	r.change("INSERT INTO t VALUES (3, 'a', 1); DELETE FROM t WHERE id = 1")
	r.expectWrites(2)
	r.expect("SELECT id, sku FROM out", "2|b", "3|a")
}
