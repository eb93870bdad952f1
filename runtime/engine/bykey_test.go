package engine_test

import (
	"slices"
	"testing"
	"time"

	"tap/runtime/graph"
	"tap/runtime/ingest"
)

// revised has tables whose rev grows with every change.
const revised = `CREATE TABLE t (id INTEGER PRIMARY KEY, c INTEGER, rev INTEGER);
	CREATE TABLE c (id INTEGER PRIMARY KEY, name TEXT, rev INTEGER);
	INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 2, 2);
	INSERT INTO c VALUES (1, 'north', 1), (2, 'south', 2);`

func nameOfC() graph.Step { return embed("c", "", "c", "id", "name") }

func needsName() graph.Step { return script("if (!record.name) throw 'no name'; return record") }

// inBothSyncs runs a test as a live flow and as a full_sync one.
func inBothSyncs(t *testing.T, test func(t *testing.T, sync graph.Sync)) {
	t.Run("live", func(t *testing.T) { test(t, graph.SyncFullAndCDC) })
	t.Run("full_sync", func(t *testing.T) { test(t, graph.SyncFull) })
}

func TestAPassByKeyBringsOnlyWhatIsAtOrPastTheBookmark(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised, byKey(read("t")), filter("c > 0"), write("out"))
		r.flow.Sync = sync
		r.expect("SELECT id, c FROM out", "1|1", "2|2", "3|2")
		r.change("UPDATE t SET c = 9 WHERE id = 1; INSERT INTO t VALUES (0, 4, 2); UPDATE t SET c = 0, rev = 3 WHERE id = 2; DELETE FROM t WHERE id = 3")
		r.expect("SELECT id, c FROM out", "0|4", "1|1", "3|2")
		if triggers := r.rows(r.src, "SELECT name FROM sqlite_schema WHERE name NOT IN ('t', 'c')"); triggers != nil {
			t.Errorf("polling made %q at the source", triggers)
		}
		r.must(ingest.RequestReload(r.store, "t"))
		r.engine.Restart()
		r.expect("SELECT id, c FROM out", "0|4", "1|9")
	})
}

func TestRowsAtTheBookmarkAreWrittenAgainOnlyIfTheyDiffer(t *testing.T) {
	r := newRig(t, revised+"INSERT INTO t VALUES (4, 1, NULL)", byKey(read("t")), write("out"))
	r.expectWrites(4)
	r.expectWrites(0)
	for _, c := range []string{"7", "2"} {
		r.change("UPDATE t SET c = " + c + " WHERE id = 3")
		r.expectWrites(1)
		r.expect("SELECT c FROM out WHERE id = 3", c)
	}
}

func TestAnInterruptedPassByKeyMissesNothing(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised, byKey(read("t")), write("out"))
		r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = sync, 10
		r.wait()
		r.change(numbered("t", 50, "i+3, 1, i+2"))
		r.spy.failWrite(1, errCrash)
		r.expectFailure(errCrash.Error())
		r.expectBookmark("t", 2)
		r.spy.failWrite(4, errCrash)
		r.expectFailure(errCrash.Error())
		r.expectBookmark("t", 30)
		r.expect("SELECT count(*) FROM out", "53")
		r.expectBookmark("t", 52)
	})
}

func TestAnUnsortedPassMovesItsBookmarkOnlyAtItsEnd(t *testing.T) {
	r := newRig(t, revised, byKey(read("t")), write("out"))
	r.flow.Steps[0].Read.Stream.Sorted, r.flow.Steps[0].Read.Tuning.LoadBatch = new(false), 1
	r.spy.failWrite(3, errCrash)
	r.expectFailure(errCrash.Error())
	r.expectState(`{"bookmarks":{}}`)
	r.wait()
	r.expectBookmark("t", 2)
}

func TestLookupsFollowTablesThatAreReadByKey(t *testing.T) {
	for name, steps := range map[string]func() []graph.Step{
		"root":  func() []graph.Step { return []graph.Step{byKey(read("t")), nameOfC(), write("out")} },
		"child": func() []graph.Step { return []graph.Step{read("t"), byKey(nameOfC()), write("out")} },
		"both":  func() []graph.Step { return []graph.Step{byKey(read("t")), byKey(nameOfC()), write("out")} },
	} {
		t.Run(name, func(t *testing.T) {
			inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
				r := newRig(t, revised, steps()...)
				r.flow.Sync = sync
				r.expect("SELECT id, name FROM out", "1|north", "2|south", "3|south")
				r.change("UPDATE c SET name = 'east', rev = 3 WHERE id = 1; UPDATE t SET c = 5, rev = 3 WHERE id = 2")
				r.expect("SELECT id, name FROM out", "1|east", "2|null", "3|south")
				r.change("INSERT INTO c VALUES (5, 'west', 4); INSERT INTO t VALUES (4, 2, 4)")
				r.expect("SELECT id, name FROM out", "1|east", "2|west", "3|south", "4|south")
			})
		})
	}
}

func TestARowIsNotRejectedForAChildThatIsYetToBePolled(t *testing.T) {
	r := newRig(t, revised, read("t"), byKey(nameOfC()), needsName(), write("out"))
	r.wait()
	r.change("INSERT INTO c VALUES (5, 'west', 3); INSERT INTO t VALUES (4, 5, 3)")
	r.awaitRow("SELECT 1 FROM out WHERE name = 'west'")
}

func TestMendingAPolledChildLetsALoadGoOn(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised+"UPDATE c SET name = NULL WHERE id = 1;"+numbered("t", 20, "i+3, 2, 3"), byKey(read("t")), byKey(nameOfC()), needsName(), write("out"))
		r.flow.Sync, r.flow.Steps[0].Read.Tuning.LoadBatch = sync, 2
		r.expectFailure("Src.t id=1", "no name")
		r.change("UPDATE c SET name = 'north', rev = 3 WHERE id = 1")
		r.expect("SELECT name, count(*) FROM out GROUP BY name", "north|1", "south|22")
	})
}

func TestARejectedRowIsNotLeftBehindTheBookmark(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised+"UPDATE c SET name = NULL WHERE id = 1", byKey(read("c")), needsName(), write("out"))
		r.flow.Sync = sync
		r.expectFailure("Src.c id=1", "no name")
		r.expectFailure("Src.c id=1", "no name")
		r.change("UPDATE c SET name = 'north' WHERE id = 1")
		r.expect("SELECT name FROM out", "north", "south")
	})
}

func TestAQueryOrAViewIsPolledByItsReplicationKey(t *testing.T) {
	const totals = "SELECT c, count(*) AS n, max(rev) AS rev FROM t GROUP BY c"
	for name, c := range map[string]struct{ view, query string }{"query": {query: totals}, "view": {view: "CREATE VIEW totals AS " + totals}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, revised+c.view, byKey(read("totals")), write("out"))
			r.flow.Steps[0].Read.Query = c.query
			r.expectFailure("no primary key", "key_properties")
			r.flow.Steps[0].Read.Stream.KeyProperties = []string{"c"}
			r.expectWrites(2)
			r.change("INSERT INTO t VALUES (4, 1, 3)")
			r.expectWrites(1)
			r.expect("SELECT c, n FROM out", "1|2", "2|2")
			r.expectBookmark("totals", 3)
			r.change("INSERT INTO t VALUES (5, NULL, 4)")
			r.expectFailure("the key is null")
			r.change("UPDATE t SET c = 3 WHERE id = 5")
			r.expect("SELECT c, n FROM out", "1|2", "2|2", "3|1")
		})
	}
}

func TestUnselectedFieldsAreNeitherReadNorWritten(t *testing.T) {
	const people = `CREATE TABLE t (id INTEGER PRIMARY KEY, secret TEXT, more JSON, rev INTEGER); INSERT INTO t VALUES (1, 's', '{"pin":1,"city":"x"}', 1)`
	unselected := [][]string{{"id"}, {"secret"}, {"more", "pin"}, {"gone"}}
	for name, stream := range map[string]graph.Stream{
		"by log":    {Unselected: unselected},
		"by key":    {Unselected: append(unselected, []string{"rev"}), ReplicationKey: "rev"},
		"rereading": {Unselected: unselected, Method: graph.MethodFullTable},
	} {
		t.Run(name, func(t *testing.T) {
			self := polled(embed("t", "self", "id", "id"), stream)
			r := newRig(t, people, polled(read("t"), stream), self, write("out"))
			r.expect("SELECT * FROM out", `1|{"city":"x"}|1|{"id":1,"more":{"city":"x"},"rev":1}`)
			r.change("UPDATE t SET rev = 2")
			r.expect("SELECT * FROM out", `1|{"city":"x"}|2|{"id":1,"more":{"city":"x"},"rev":2}`)
			_, scans, _ := r.spy.take()
			for _, scan := range scans {
				if !slices.Equal(scan.Table.Omit, []string{"secret"}) && !slices.Equal(scan.Table.Omit, []string{"secret", "more"}) {
					t.Errorf("a scan left out %q", scan.Table.Omit)
				}
			}
		})
	}
}

func TestPollsComeByThemselvesAndLetWaitEnd(t *testing.T) {
	r := newRig(t, revised, byKey(read("t")), reread(nameOfC()), needsName(), write("out"))
	r.flow.Steps[0].Read.Tuning.PollInterval, r.flow.Steps[1].Lookup.Tuning.PollInterval = time.Nanosecond, time.Nanosecond
	r.wait()
	r.change("INSERT INTO t VALUES (4, 1, 3); UPDATE c SET name = 'east' WHERE id = 1")
	r.awaitRow("SELECT 1 FROM out WHERE id = 4 AND name = 'east'")
	r.change("DELETE FROM c WHERE id = 2")
	r.expectFailure("no name")
}

func TestAPolledTableFollowsNewColumns(t *testing.T) {
	for name, poll := range map[string]func(graph.Step) graph.Step{"by key": byKey, "rereading": reread} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, revised, poll(read("c")), write("out"))
			r.flow.Steps[0].Read.DDL = true
			r.wait()
			r.change("ALTER TABLE c ADD COLUMN note TEXT DEFAULT 'n'")
			r.expect("SELECT id, note FROM out", "1|n", "2|n")
			r.must(r.stop())
			r.flow.Steps[0].Read.Tuning.PollInterval = time.Millisecond
			r.change("ALTER TABLE c RENAME TO away; DELETE FROM away WHERE id = 2")
			r.start()
			r.awaitReason("Src.c has been dropped")
			r.expectNow("SELECT id FROM out", "1", "2")
			r.change("ALTER TABLE away RENAME TO c")
			r.expect("SELECT id FROM out", "1")
		})
	}
}
