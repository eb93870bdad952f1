package engine_test

import (
	"slices"
	"testing"

	"tap/runtime/graph"
	"tap/runtime/ingest"
)

// staff has six people, each the boss of the one before.
func staff() string {
	return "CREATE TABLE staff (id INTEGER PRIMARY KEY, boss INTEGER, name TEXT, rev INTEGER);" + numbered("staff", 6, "i, i+1, 'n' || i, i")
}

const bosses = "SELECT id, chief ->> 'name' FROM out"

func withBosses() []graph.Step {
	steps := []graph.Step{read("staff"), embed("staff", "chief", "boss", "id", "name"), write("out")}
	steps[0].Read.Tuning.LoadBatch = 2
	return steps
}

// expectBosses waits, and compares the target with the source's own join.
func (r *rig) expectBosses() {
	r.t.Helper()
	r.expect(bosses, r.rows(r.src, "SELECT s.id, b.name FROM staff s LEFT JOIN staff b ON b.id = s.boss")...)
}

func (r *rig) expectScanned(want int) {
	r.t.Helper()
	if _, _, scanned := r.spy.take(); scanned != want {
		r.t.Fatalf("%d rows were read, want %d", scanned, want)
	}
}

func TestASelfJoinLoadsAndReloadsItsTableOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, staff(), withBosses()...)
	r.expectBosses()
	r.expectScanned(6)
	if tables := r.engine.Stats().Tables; len(tables) != 1 || tables[0].Read != 6 {
		t.Errorf("the progress is %+v", tables)
	}
	r.must(r.stop())
	r.change("DELETE FROM staff WHERE id = 3")
	r.must(ingest.RequestReload(r.store, "staff"))
	r.expectBosses()
	r.expectScanned(5)
}

func TestATableIsPutOffUntilOneReadServesAllItsInputs(t *testing.T) {
	t.Parallel()
	const others = "CREATE TABLE a (id INTEGER PRIMARY KEY); INSERT INTO a VALUES (11);"
	boss, other := embed("staff", "chief", "boss", "id"), embed("a", "a", "id", "id")
	for name, steps := range map[string][]graph.Step{
		"a lookup in between": {read("staff"), boss, other, embedAll("staff", "team", "id", "boss"), write("out")},
		"a cycle":             {read("staff"), other, union(), read("a"), embed("staff", "chief", "id", "id"), union(), write("out", "id")},
		"a union":             {read("staff"), filter("id < 3"), union(), read("staff"), filter("id >= 3"), union(), read("a"), union(), write("out", "id")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, staff()+others, steps...)
			r.expect("SELECT count(*) FROM out WHERE id <= 6", "6")
			r.expectScanned(7)
		})
	}
}

func TestASharedReadGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		steps := withBosses()
		r := newRig(t, staff(), slices.Insert(steps, 1, write("copy"))...)
		r.flow.Sync = sync
		for _, nth := range []int{2, 3} {
			r.spy.failWrite(nth, errCrash)
			r.expectFailure(errCrash.Error())
		}
		r.spy.take()
		r.expectBosses()
		if _, _, scanned := r.spy.take(); scanned > 2 {
			t.Errorf("%d rows were read again", scanned)
		}
	})
}

func TestHeldRootsReachAFileOnceAndAsTheyWereRead(t *testing.T) {
	t.Parallel()
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		boss := required(embed("staff", "chief", "boss", "id", "name"))
		r := newRig(t, staff()+"DELETE FROM staff WHERE id > 3", read("staff"), boss, script("return {id: record.id, v: record.chief.name}"), write("out"))
		r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = sync, 1
		want := []string{"out read 1|n2", "out read 2|n3"}
		if sync == graph.SyncFull {
			want = []string{"out 1|n2", "out 2|n3"}
		}
		r.expectLines(r.tape(), want...)
		r.expectScanned(3)
	})
}

func TestASharedReadUnderOnlyCDCWritesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, staff(), withBosses()...)
	r.flow.Sync = graph.SyncCDC
	r.changeBeforeScan("UPDATE staff SET name = 'new' WHERE id = 3")
	r.expect(bosses, "2|new", "3|n4")
	r.expectScanned(6)
}

func TestASharedReadRecordsNoVersionAheadOfTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t, staff()+"DELETE FROM staff WHERE id > 2", append(withBosses()[:2], writeAs(graph.ModeHistory))...)
	r.changeBeforeScan("UPDATE staff SET name = 'new' WHERE id = 2")
	r.expect(bosses, "1|new", "2|null")
	r.expectScanned(2)
}

func TestPollsShareAReadOfTheColumnsThatAnyOfThemNeeds(t *testing.T) {
	t.Parallel()
	steps := withBosses()
	reread(steps[0]).Read.Stream.Unselected = [][]string{{"name"}, {"rev"}}
	reread(steps[1]).Lookup.Stream.Unselected = [][]string{{"boss"}, {"rev"}}
	r := newRig(t, staff(), steps...)
	r.wait()
	r.spy.take()
	r.change("UPDATE staff SET name = 'new' WHERE id = 5; DELETE FROM staff WHERE id = 2")
	r.expectBosses()
	r.expectNow("SELECT name FROM pragma_table_info('out')", "id", "boss", "chief")
	if _, scans, scanned := r.spy.take(); scanned != 5 || !slices.Equal(scans[0].Table.Omit, []string{"rev"}) {
		t.Errorf("%d rows were read, without %q", scanned, scans[0].Table.Omit)
	}
}

func TestPassesByKeyShareARead(t *testing.T) {
	t.Parallel()
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		steps := withBosses()
		r := newRig(t, staff(), byKey(steps[0]), byKey(steps[1]), steps[2])
		r.flow.Sync = sync
		r.expectBosses()
		r.spy.take()
		r.change("UPDATE staff SET name = 'new', rev = 7 WHERE id = 2")
		r.expectBosses()
		_, scans, _ := r.spy.take()
		whole := 0
		for _, scan := range scans {
			if scan.After == nil && !scan.Table.Omits("name") {
				whole++
			}
		}
		if whole != 1 {
			t.Errorf("whole rows were read in %d passes", whole)
		}
	})
}

func TestAStreamIsRunOnceForAllItsInputs(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", from("Tap", read("s")), from("Tap", embedAll("s", "same", "v", "v", "id")), write("out"))
	tap := r.streamer("id")
	tap.send(nil, upserts("a", 1), upserts("a", 2), reached(1))
	r.expect("SELECT id, json_array_length(same) FROM out", "1|2", "2|2")
	tap.send(nil, upserts("b", 2, 3), reached(2))
	r.expect("SELECT id, json_array_length(same) FROM out", "1|1", "2|2", "3|2")
}
