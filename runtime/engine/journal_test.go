package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

const twoNames = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, note TEXT); INSERT INTO t VALUES (1, 'a', ''), (2, 'b', '');"

// versions has each version with its number, and whether it is current, ends where the next begins, or ends before.
const versions = `SELECT id, row_number() OVER w, name,
	CASE WHEN _valid_to IS NULL THEN 'current' WHEN _valid_to = lead(_valid_from) OVER w THEN 'replaced' ELSE 'deleted' END
	FROM out WINDOW w AS (PARTITION BY id ORDER BY _valid_from)`

const changeLog = "SELECT row_number() OVER (ORDER BY _sequence), _op, id, name, _before ->> 'name' FROM out"

func writeAs(mode graph.WriteMode, key ...string) graph.Step {
	step := write("out", key...)
	step.Write.Mode = mode
	return step
}

// commit makes each change in a transaction that the flow sees by itself.
func (r *rig) commit(changes ...string) {
	r.t.Helper()
	for _, change := range changes {
		r.wait()
		r.change(change)
	}
}

func TestHistoryHasOneRowForEachVersion(t *testing.T) {
	t.Parallel()
	r := newRig(t, twoNames, read("t"), filter("name <> 'hidden'"), exclude("note"), writeAs(graph.ModeHistory))
	r.commit("UPDATE t SET name = 'c' WHERE id = 1", "UPDATE t SET note = 'unwritten'", "UPDATE t SET name = 'hidden' WHERE id = 1",
		"UPDATE t SET name = 'c' WHERE id = 1", "DELETE FROM t WHERE id = 2")
	r.expect(versions, "1|1|a|replaced", "1|2|c|deleted", "1|3|c|current", "2|1|b|deleted")
}

func TestChangesHasOneRowForEachChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, twoNames, read("t"), filter("name <> 'hidden'"), writeAs(graph.ModeChanges))
	r.commit("UPDATE t SET name = 'c' WHERE id = 1", "INSERT INTO t VALUES (3, 'hidden', '')", "UPDATE t SET name = 'd' WHERE id = 3", "DELETE FROM t WHERE id = 2")
	r.expect(changeLog, "1|read|1|a|null", "2|read|2|b|null", "3|update|1|c|a", "4|insert|3|d|null", "5|delete|2|null|b")
}

func TestAJournalRecordsNothingTwiceAfterACrash(t *testing.T) {
	t.Parallel()
	for _, mode := range []graph.WriteMode{graph.ModeHistory, graph.ModeChanges} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, twoNames, read("t"), script("record.note = '' + Math.random(); return record"), writeAs(mode))
			for i := range 3 {
				r.wait()
				r.must(r.stop())
				r.change(fmt.Sprintf("UPDATE t SET name = 'v%d' WHERE id = 1", i))
				r.spy.failWrite(1, errCrash)
				r.expectFailure(errCrash.Error())
			}
			r.expect("SELECT name FROM out", "a", "b", "v0", "v1", "v2")
		})
	}
}

func TestAReloadAddsOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	reloads := map[string]func(*rig){
		"reset":  (*rig).reset,
		"repair": func(r *rig) { r.must(ingest.RequestReload(r.store, "t")) },
		"swap":   func(*rig) {},
	}
	for name, reload := range reloads {
		for mode, want := range map[graph.WriteMode][]string{
			graph.ModeHistory: {"1|1|a|current", "2|1|b|replaced", "2|2|x|current", "3|1|c|deleted", "4|1|d|current"},
			graph.ModeChanges: {"1|read|1|a|null", "2|read|2|b|null", "3|insert|3|c|null", "4|update|2|x|b", "5|read|4|d|null", "6|delete|3|null|c"},
		} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, twoNames, read("t"), writeAs(mode))
				r.commit("INSERT INTO t VALUES (3, 'c', '')")
				r.wait()
				r.must(r.stop())
				r.change(swapped("t", "id INTEGER PRIMARY KEY, name TEXT, note TEXT", "VALUES (1, 'a', ''), (2, 'x', ''), (4, 'd', '')"))
				reload(r)
				r.expect(map[graph.WriteMode]string{graph.ModeHistory: versions, graph.ModeChanges: changeLog}[mode], want...)
			})
		}
	}
}

func TestAJournalOfDocumentsHasNoneThatIsHalfDone(t *testing.T) {
	t.Parallel()
	for _, mode := range []graph.WriteMode{graph.ModeHistory, graph.ModeChanges} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, twoNames+"CREATE TABLE kids (id INTEGER PRIMARY KEY, ref INTEGER);", inBatchesOf(2, read("t")), embedAll("kids", "kids", "id", "ref"), writeAs(mode))
			r.wait()
			r.must(r.stop())
			r.asTransactions(12)
			r.change(numbered("kids", 12, "i, 1"))
			r.expect("SELECT id, json_array_length(kids) FROM out", "1|0", "1|12", "2|0")
		})
	}
}

func TestALoadThatIsAheadOfTheLogRecordsNoVersionTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, twoNames, read("t"), writeAs(graph.ModeChanges))
	r.changeBeforeScan("UPDATE t SET name = 'c' WHERE id = 1")
	r.expect("SELECT id, name FROM out", "1|c", "2|b")
}

func TestAJournalKeepsADroppedColumnAndFollowsARenamedOne(t *testing.T) {
	t.Parallel()
	source := read("t")
	source.Read.DDL = true
	r := newRig(t, twoNames+"UPDATE t SET note = 'kept' WHERE id = 1;", source, writeAs(graph.ModeHistory))
	r.commit("ALTER TABLE t RENAME COLUMN name TO label")
	r.expect("SELECT id, label FROM out", "1|a", "2|b")
	r.commit("ALTER TABLE t DROP COLUMN note")
	r.wait()
	if notes := r.rows(r.dst, "SELECT note FROM out"); !slices.Contains(notes, "kept") {
		t.Errorf("the notes are %q, want the old one kept", notes)
	}
	r.expect("SELECT id, label FROM out WHERE _valid_to IS NULL", "1|a", "2|b")
}

func TestAPolledSourceGivesAVersionForEachPassThatFindsOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, twoNames, read("t"), writeAs(graph.ModeHistory))
	r.flow.Sync = graph.SyncFull
	r.commit("UPDATE t SET note = note", "UPDATE t SET name = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2")
	r.expect(versions, "1|1|a|replaced", "1|2|c|current", "2|1|b|deleted")
}

func TestATransactionThatOutlastsASessionHasOneTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, twoNames, inBatchesOf(2, read("t")), writeAs(graph.ModeHistory))
	r.wait()
	r.must(r.stop())
	r.asTransactions(100)
	r.change(numbered("t", 30, "i + 2, 'new', ''"))
	reads := 0
	r.spy.afterRead = func(batch *connectors.LogBatch) {
		batch.Transaction = "one"
		reads++
		if reads == 20 {
			batch.Altered = []connectors.TableChange{{Table: connectors.Table{Name: "unread"}}}
		}
	}
	r.expect("SELECT count(*) FROM out WHERE name = 'new' GROUP BY _valid_from", "30")
}

func TestARetryRecordsAVersionThatWasSetAside(t *testing.T) {
	t.Parallel()
	for _, mode := range []graph.WriteMode{graph.ModeHistory, graph.ModeChanges} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, twoNames, read("t"), writeAs(mode))
			r.flow.SkipErrors = 1
			r.wait()
			r.exec(r.dst, "CREATE UNIQUE INDEX strict ON out (name) WHERE name = 'b'")
			r.change("UPDATE t SET name = 'b' WHERE id = 1")
			r.expectAside("Src.t id=1")
			r.exec(r.dst, "DROP INDEX strict")
			r.retry()
			r.expectAside()
			r.expect("SELECT id, name FROM out", "1|a", "1|b", "2|b")
		})
	}
}

func TestAVersionFromJustBeforeARenameKeepsItsValue(t *testing.T) {
	t.Parallel()
	source := read("t")
	source.Read.DDL = true
	r := newRig(t, twoNames, source, writeAs(graph.ModeHistory))
	r.spy.afterRead = func(batch *connectors.LogBatch) {
		if len(batch.Altered) > 0 {
			row := connectors.Record{Names: []string{"id", "name", "note"}, Values: []connectors.Value{connectors.Int(1), connectors.Text("brief"), connectors.Text("")}}
			batch.Changes = []connectors.Change{{Table: "t", Op: connectors.OpUpdate, Key: row.Values[:1], Row: row}}
		}
	}
	r.commit("ALTER TABLE t RENAME COLUMN name TO label")
	r.expect("SELECT id, label FROM out", "1|a", "1|brief", "1|a", "2|b")
}

func TestTheVersionsBeforeDDLThatStopsTheFlowAreWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, twoNames, read("t"), script("if (record.name == 'slow') sleep(200); return record"), writeAs(graph.ModeHistory))
	r.wait()
	r.must(r.stop())
	r.asTransactions(1)
	r.change("INSERT INTO t VALUES (3, 'slow', ''), (4, 'd', ''), (5, 'e', ''), (6, 'f', '')")
	r.spy.afterRead = func(batch *connectors.LogBatch) {
		if len(batch.Changes) > 0 && batch.Changes[0].Key[0].Int() == 6 {
			rekeyed := connectors.Table{Name: "t", Columns: []connectors.Column{{Name: "name", Kind: connectors.KindText}}, Key: []string{"name"}}
			batch.Changes, batch.Altered = nil, []connectors.TableChange{{Table: rekeyed}}
		}
	}
	r.expectFailure("the key of Src.t has changed")
	r.expectNow("SELECT name FROM out", "a", "b", "slow", "d", "e")
}
