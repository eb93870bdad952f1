package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/poll"
	"tap/runtime/graph"
)

func records(v string, ids ...int64) (rows []connectors.Record) {
	for _, id := range ids {
		rows = append(rows, record(id, v))
	}
	return rows
}

// awaitDoubt starts a stopped flow whose doubts never end, and returns once it has dealt with a pass over f.
func (r *rig) awaitDoubt(f *folder) {
	r.t.Helper()
	scans := f.scanCount()
	r.confirmPeriod = time.Hour
	r.start()
	poll.Until(r.t, "a pass", func() bool { return f.scanCount() > scans })
	ctx, cancel := context.WithTimeout(r.t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := r.engine.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || f.scanCount() != scans+1 {
		r.t.Fatalf("Wait gave %v after %d passes, while one was in doubt", err, f.scanCount()-scans)
	}
	r.confirmPeriod = 0
}

func TestAShortPassRemovesNothingUntilLaterOnesAgree(t *testing.T) {
	root, child := []graph.Step{from("Folder", read("f")), write("out")}, []graph.Step{read("t"), from("Folder", embed("f", "", "id", "id", "v")), write("out")}
	for name, c := range map[string]struct {
		steps []graph.Step
		key   []string
		reset bool
	}{
		"root":                 {steps: root, key: []string{"id"}},
		"keyless root":         {steps: root},
		"child":                {steps: child, key: []string{"id"}},
		"keyless child":        {steps: child},
		"root after reset":     {steps: root, key: []string{"id"}, reset: true},
		"keyless after reset":  {steps: root, reset: true},
		"a child after reset ": {steps: child, key: []string{"id"}, reset: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
				r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)", c.steps...)
				r.flow.Sync = sync
				f := r.folder(c.key...)
				const query = "SELECT id FROM out WHERE v = 'a'"
				f.put(records("a", 1, 2, 3)...)
				r.expect(query, "1", "2", "3")
				r.must(r.stop())
				if c.reset {
					r.reset()
				}
				f.put(records("a", 3)...)
				for range 2 {
					r.awaitDoubt(f)
					r.must(r.stop())
					r.expectNow(query, "1", "2", "3")
				}
				r.expect(query, "3")
				f.put()
				r.expect(query)
			})
		})
	}
}

func TestAPlainFileKeepsItsRowsUntilAPassIsBelieved(t *testing.T) {
	r := newRig(t, "", from("Folder", read("f")), write("out"))
	r.flow.Sync = graph.SyncFull
	f, j := r.folder("id"), r.tape()
	f.put(records("a", 1, 2, 3)...)
	r.wait()
	f.put()
	r.awaitDoubt(f)
	r.must(r.stop())
	if lines := j.lines(); len(lines) != 3 {
		t.Fatalf("the file has %q", lines)
	}
	f.put(records("b", 1, 2)...)
	r.expectLines(j, "out 1|b", "out 2|b")
	f.put()
	r.expectLines(j)
}

func TestAStagedPassOfManyChunksIsWrittenOnce(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY);"+numbered("t", 5, "i"), read("t"), write("out"))
	r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = graph.SyncFull, 2
	j := r.tape()
	for range 2 {
		r.expectLines(j, "out 1", "out 2", "out 3", "out 4", "out 5")
	}
}

func TestTheLogIsFollowedWhileALookedUpTableIsInDoubt(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)", read("t"), from("Folder", embed("f", "", "id", "id", "v")), write("out"))
	f := r.folder("id")
	f.put(records("a", 1, 2)...)
	r.wait()
	r.must(r.stop())
	f.put()
	r.awaitDoubt(f)
	r.change("INSERT INTO t VALUES (2)")
	r.awaitRow("SELECT 1 FROM out WHERE v = 'a'")
}

func TestAnEmptyVersionOfAStreamIsAskedForAgain(t *testing.T) {
	for name, key := range map[string][]string{"keyed": {"id"}, "keyless": nil} {
		t.Run(name, func(t *testing.T) {
			r, tap := newStreamRig(t, key...)
			tap.send(nil, newVersion(), upserts("a", 1, 2), reached(1), whole())
			r.wait()
			tap.send(nil, newVersion(), reached(2), whole())
			tap.send(errCrash)
			r.expectFailure(errCrash.Error())
			r.expectNow("SELECT id FROM out", "1", "2")
			r.expectState(tapState(1))
			for range 3 {
				tap.send(nil, newVersion(), reached(3), whole())
			}
			r.expect("SELECT id FROM out")
			r.expectState(tapState(3))
		})
	}
}
