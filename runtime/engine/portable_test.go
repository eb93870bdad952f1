package engine_test

import (
	"context"
	"errors"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/state"
)

// movingRig keeps a flow's checkpoints, and moves the flow to a new store.
type movingRig struct {
	*rig
	kept atomic.Pointer[state.Excerpt]
	// stale means that no checkpoint is kept, though the flow goes on as far as it may.
	stale atomic.Bool
}

func newMovingRig(t *testing.T, schema string, steps ...graph.Step) *movingRig {
	r := &movingRig{rig: newRig(t, schema, steps...)}
	r.portable = &engine.Portable{Keep: func(context.Context) error {
		if r.stale.Load() {
			return engine.ErrTooLarge
		}
		checkpoint, err := engine.Checkpoint(r.store)
		r.kept.Store(&checkpoint)
		return err
	}}
	return r
}

func (r *movingRig) move() {
	r.t.Helper()
	_ = r.stop() // it may have failed for want of a checkpoint
	r.must(r.store.Close())
	r.must(os.RemoveAll(r.stateDir()))
	r.openStore()
	r.must(engine.Restore(r.store, *r.kept.Load()))
	r.stale.Store(false)
	r.spy.take()
}

func TestAMovedFlowMendsWhatWasWrittenAfterItsCheckpoint(t *testing.T) {
	const schema = stock + "CREATE TABLE u (" + stockColumns + "); INSERT INTO u VALUES (7, 'a', 70), (8, 'gone', 80);"
	for name, c := range map[string]struct {
		steps   []graph.Step
		query   string
		want    []string
		reloads bool
	}{
		"a copy":       {[]graph.Step{read("t"), filter("qty > 0"), write("out")}, "SELECT * FROM out", []string{"1|z|3"}, false},
		"another key":  {[]graph.Step{read("t"), write("out", "sku")}, "SELECT sku FROM out", []string{"z", "b"}, true},
		"a script key": {[]graph.Step{read("t"), script("record.id += record.qty * 10; return record"), write("out")}, "SELECT id FROM out", []string{"31", "2"}, true},
		"a union":      {[]graph.Step{read("t"), read("u"), union(), write("out", "id")}, "SELECT id, sku FROM out", []string{"1|z", "2|b", "7|z"}, true},
		"a lookup":     {[]graph.Step{read("t"), embed("u", "u", "sku", "sku"), write("out")}, "SELECT id, u->>'qty' FROM out", []string{"1|70", "2|null"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newMovingRig(t, schema, c.steps...)
			r.wait()
			r.must(r.portable.Keep(t.Context()))
			r.stale.Store(true)
			r.change("INSERT INTO t VALUES (3, 'c', 5); UPDATE t SET sku = 'y' WHERE id = 1; UPDATE t SET qty = 9 WHERE id = 2")
			r.wait()
			r.move()
			r.change("DELETE FROM t WHERE id = 3; UPDATE t SET sku = 'z' WHERE id = 1; UPDATE t SET qty = 0 WHERE id = 2; DELETE FROM u WHERE id = 8; UPDATE u SET sku = 'z'")
			r.expect(c.query, c.want...)
			if _, _, scanned := r.spy.take(); scanned > 0 != c.reloads {
				t.Errorf("it read %d rows again", scanned)
			}
		})
	}
}

func TestASourceIsToldOnlyOfAPositionThatIsKept(t *testing.T) {
	r := newMovingRig(t, stock, read("t"), write("out"))
	acked := func() (position connectors.Position) {
		r.spy.locked(func() { position = r.spy.acked })
		return position
	}
	r.wait()
	r.change("UPDATE t SET qty = 4")
	r.wait()
	before := acked()
	r.stale.Store(true)
	r.change("UPDATE t SET qty = 5")
	r.expect("SELECT qty FROM out", "5", "5")
	if before == nil || !slices.Equal(acked(), before) {
		t.Fatalf("the source was told of %s while it was kept, and then of %s", before, acked())
	}
}

func TestATargetIsAlteredOnlyOnceItsNewPlanIsKept(t *testing.T) {
	r := newMovingRig(t, stock, read("t"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.stale.Store(true)
	r.change("UPDATE t SET qty = 7")
	r.wait()
	r.change("ALTER TABLE t RENAME COLUMN qty TO amount")
	r.expectFailure("too large")
	r.expectNow(columnsOfOut, "id,sku,qty")
	r.move()
	r.expect("SELECT id, amount FROM out", "1|7", "2|7")
}

func TestAMoveInARepeatedLoadSweepsNoRowThatHadComeBy(t *testing.T) {
	r := newMovingRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY);"+numbered("t", 9, "i"), read("t"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 3
	r.wait()
	r.exec(r.dst, "INSERT INTO out VALUES (99)")
	r.must(r.stop())
	r.must(ingest.RequestReload(r.store, "t"))
	r.spy.failWrite(3, errors.New("the worker dies"))
	r.expectFailure("the worker dies")
	r.must(r.portable.Keep(t.Context()))
	r.move()
	r.expect("SELECT count(*), max(id) FROM out", "9|9")
}

func TestAMovedFlowStillReadsARejectedRowAgain(t *testing.T) {
	r := newMovingRig(t, stock, read("t"), script("if (record.qty < 0) throw 'negative'; return record"), write("out"))
	r.wait()
	r.change("INSERT INTO t VALUES (3, 'c', -1)")
	r.expectFailure("negative")
	r.must(r.portable.Keep(t.Context()))
	r.move()
	r.expectFailure("negative", "id=3")
}

func TestOperatorStateThatCannotBeMadeUpForIsRefused(t *testing.T) {
	r := newMovingRig(t, stock, read("t"), write("out", "sku"))
	r.othersWrite = true
	r.expectFailure("Dst.out, which it does not own")

	r = newMovingRig(t, stock, read("t"), write("out", "sku"))
	r.flow.Sync = graph.SyncCDC
	r.expectFailure("only_cdc() rules out")
}

func TestAGroupRunsOnlyItsOwnTables(t *testing.T) {
	r := newMovingRig(t, stock+"CREATE TABLE u ("+stockColumns+");", read("t", "u"), write(""))
	r.portable.Writes = func(table string) bool { return table == "t" }
	r.expect("SELECT name FROM sqlite_schema WHERE name IN ('t', 'u')", "t")

	r = newMovingRig(t, stock+"CREATE TABLE u ("+stockColumns+");", read("t", "u"), write(""), write("both", "id"))
	r.portable.Writes = func(table string) bool { return table == "t" }
	r.expectFailure("different groups write to Dst.both")
}

func TestAMovedFlowRepeatsTheWritesThatWereHeld(t *testing.T) {
	r := newMovingRig(t, bank, read("checking", "savings"), write(""))
	r.exec(r.dst, "CREATE TABLE checking (id INTEGER PRIMARY KEY, balance INTEGER CHECK (balance >= 0))")
	r.wait()
	r.change(transfer(1, 500))
	r.expectFailure("Src.checking id=1")
	r.must(r.portable.Keep(t.Context()))
	r.move()
	r.change("UPDATE checking SET balance = 0 WHERE id = 1")
	r.expectSeen(r.watch(bankTotals), "100|500")
}

func TestCheckpointsGoOnOnceHeldWritesHaveLeftTheFlow(t *testing.T) {
	r := newMovingRig(t, bank, read("checking", "savings"), write(""))
	r.exec(r.dst, "CREATE TABLE checking (id INTEGER PRIMARY KEY, balance INTEGER CHECK (balance >= 0))")
	r.wait()
	r.change("UPDATE checking SET balance = -1 WHERE id = 1")
	r.expectFailure("Src.checking id=1")
	held, err := engine.Checkpoint(r.store)
	r.must(err)
	r.flow.Steps[0] = read("savings")
	r.wait()
	if reflect.DeepEqual(*r.kept.Load(), held) {
		t.Error("the checkpoint is still the one from before the writes were held")
	}
}
