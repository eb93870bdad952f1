package engine_test

import (
	"testing"
	"time"

	"tap/internal/poll"
	"tap/runtime/graph"
)

func TestRereadingRemovesWhatIsGoneOrUnwanted(t *testing.T) {
	for name, last := range map[string]graph.Step{
		"source key": write("out"),
		"pk":         write("out", "c", "id"),
		"shared":     {Write: &graph.Write{DataSource: "Dst", Tables: []string{"out"}, Shared: true}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, revised, reread(read("t")), filter("c > 0"), last)
			r.wait()
			r.change("DELETE FROM t WHERE id = 1; UPDATE t SET c = 0 WHERE id = 2; UPDATE t SET c = 5 WHERE id = 3; INSERT INTO t VALUES (4, 1, 0)")
			r.expect("SELECT id, c FROM out", "3|5", "4|1")
			r.change("DELETE FROM t")
			r.expect("SELECT id FROM out")
		})
	}
}

func TestWaitDoesNotTakeAnEarlierPollForItsOwn(t *testing.T) {
	r := newRig(t, hundredRows, reread(read("t")), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 20
	r.wait()
	r.spy.failWrite(3, errCrash)
	r.expectFailure(errCrash.Error())
	r.change("DELETE FROM t WHERE id IN (1, 99); UPDATE t SET v = 1 WHERE id = 2")
	r.expect("SELECT count(*), sum(v) FROM out", "98|1")
}

func TestAVersionedTableIsReadOnlyWhenItHasChanged(t *testing.T) {
	r := newRig(t, "", from("Folder", read("f")), write("out"))
	r.flow.Steps[0].Read.Tuning.PollInterval = 5 * time.Millisecond
	f := r.folder("id")
	f.put(record(1, "a"), record(2, "b"))
	r.expect("SELECT * FROM out", "1|a", "2|b")
	f.put(record(2, "c"))
	r.awaitRow("SELECT count(*) FROM out HAVING count(*) = 1")
	r.wait()
	r.must(r.stop())
	r.expect("SELECT * FROM out", "2|c")
	if f.scanCount() != 2 {
		t.Errorf("two versions took %d scans", f.scanCount())
	}
}

func TestAVersionIsNotTakenForReadUntilItsRowsAreWritten(t *testing.T) {
	r := newRig(t, "", from("Folder", read("f")), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 1
	f := r.folder("id")
	f.put(record(1, "a"))
	r.wait()
	f.put(record(2, "b"), record(3, "c"))
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expect("SELECT * FROM out", "2|b", "3|c")
}

func TestARepeatedKeyInAVersionedTableIsAnError(t *testing.T) {
	r := newRig(t, "", from("Folder", read("f")), write("out"))
	r.flow.Steps[0].Read.Stream.KeyProperties, r.flow.Steps[0].Read.Tuning.LoadBatch = []string{"v"}, 1
	f := r.folder()
	f.put(record(1, "a"), record(2, "b"), record(3, "a"))
	r.expectFailure(`two rows with v="a"`)
	f.put(record(3, "a"))
	r.expect("SELECT * FROM out", "3|a")
}

func TestAnInterruptedFirstReadLeavesNoRowThatHasGoneSince(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, "", from("Folder", read("f")), write("out"))
		r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = sync, 1
		f := r.folder("id")
		f.put(record(1, "a"), record(2, "b"), record(3, "c"))
		r.spy.failWrite(2, errCrash)
		r.expectFailure(errCrash.Error())
		f.put(record(3, "c"))
		r.expect("SELECT * FROM out", "3|c")
	})
}

func TestAKeylessTableIsReplacedWhole(t *testing.T) {
	r := newRig(t, "", from("Folder", read("f")), write("out"))
	f := r.folder()
	f.put(record(1, "a"), record(1, "a"), record(2, "b"))
	r.expect("SELECT * FROM out", "1|a", "1|a", "2|b")
	f.put(record(1, "a"), record(3, "c"))
	r.expect("SELECT * FROM out", "1|a", "3|c")
}

func TestAVersionedChildRewritesOnlyTheDocumentsThatItChanges(t *testing.T) {
	for name, key := range map[string][]string{"keyed": {"id"}, "keyless": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, revised, read("t"), from("Folder", embed("f", "", "c", "id", "v")), write("out"))
			f := r.folder(key...)
			f.put(record(2, "b"), record(1, "a"))
			r.expectWrites(3)
			f.put(record(2, "b"))
			r.expectWrites(1)
			r.expect("SELECT id, v FROM out", "1|null", "2|b", "3|b")
		})
	}
}

func TestMendingAPolledChildMendsAParentThatCannotBeReadByKey(t *testing.T) {
	for name, key := range map[string][]string{"keyed": {"id"}, "keyless": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, revised, from("Folder", read("f")), reread(embed("c", "", "id", "id", "name")),
				script("if (!record.name) throw 'no name'; return {code: record.v, name: record.name}"), write("out", "code"))
			r.folder(key...).put(record(1, "a"), record(5, "b"))
			r.expectFailure("no name")
			r.change("INSERT INTO c VALUES (5, 'west', 3)")
			r.expect("SELECT code, name FROM out", "a|north", "b|west")
		})
	}
}

func TestAKeyMayMoveBetweenTablesThatArePolledAtDifferentTimes(t *testing.T) {
	r := newRig(t, "", from("Folder", read("f")), union(), from("Slow", read("f")), union(), write("out", "id"))
	r.flow.Steps[0].Read.Tuning.PollInterval = 5 * time.Millisecond
	quick, slow := r.folder("id"), &folder{fakeConn: fakeConn{name: "Slow", key: []string{"id"}}}
	r.fakes["Slow"] = slow
	slow.put(record(1, "slow"))
	r.expect("SELECT * FROM out", "1|slow")
	scans := quick.scanCount()
	slow.put()
	quick.put(record(1, "quick"))
	poll.Until(t, "the next poll", func() bool { return quick.scanCount() > scans })
	r.expect("SELECT * FROM out", "1|quick")
}

func TestSettingsThatAPolledTableCannotHonourAreRefused(t *testing.T) {
	for want, set := range map[string]func(*graph.Flow, *graph.Read){
		"only_cdc() needs":           func(f *graph.Flow, _ *graph.Read) { f.Sync = graph.SyncCDC },
		"is_sorted needs":            func(_ *graph.Flow, r *graph.Read) { r.Stream.Sorted = new(true) },
		"lookback needs":             func(_ *graph.Flow, r *graph.Read) { r.Stream.Lookback = time.Minute },
		"start_date needs":           func(_ *graph.Flow, r *graph.Read) { r.Stream.StartDate = "2025-01-01" },
		"enablePreImage() needs":     func(_ *graph.Flow, r *graph.Read) { r.PreImage = true },
		"increase_read_size() needs": func(_ *graph.Flow, r *graph.Read) { r.Tuning.LogBatch = 5 },
	} {
		r := newRig(t, stock, reread(read("t")), write("out"))
		set(&r.flow, r.flow.Steps[0].Read)
		r.expectFailure(want)
	}
}
