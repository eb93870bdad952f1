package engine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

func stateOf(table string, rev any) string {
	return fmt.Sprintf(`{"bookmarks":{%q:{"replication_key":"rev","replication_key_value":%v}}}`, table, rev)
}

func (r *rig) expectState(want string) {
	r.t.Helper()
	got, err := ingest.Bookmarks(r.t.Context(), r.store, r.flow, r.connect)
	r.must(err)
	if string(got) != want {
		r.t.Fatalf("the state is %s, want %s", got, want)
	}
}

func (r *rig) expectBookmark(table string, rev int) {
	r.t.Helper()
	r.expectState(stateOf(table, rev))
}

func (r *rig) trySetState(state string) (warnings string, err error) {
	r.t.Helper()
	r.must(r.stop())
	all, err := engine.SetBookmarks(r.t.Context(), r.store, r.flow, r.connect, json.RawMessage(state))
	return strings.Join(all, "\n"), err
}

func (r *rig) setState(state string) (warnings string) {
	r.t.Helper()
	warnings, err := r.trySetState(state)
	r.must(err)
	return warnings
}

func TestAFlowGoesOnFromABookmarkThatIsSet(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised, byKey(read("t")), write("out"))
		r.flow.Sync = sync
		r.setState(stateOf("t", 2))
		r.expectBookmark("t", 2)
		r.expect("SELECT id FROM out", "2", "3")
		r.setState(stateOf("t", 9))
		r.change("INSERT INTO t VALUES (4, 1, 8), (5, 1, 9)")
		r.expect("SELECT id FROM out", "2", "3", "5")
		if warnings := r.setState(stateOf("other", 1)); !strings.Contains(warnings, "other") {
			t.Errorf("a bookmark of no table gave the warnings %q", warnings)
		}
		r.expect("SELECT id FROM out", "1", "2", "3", "4", "5")
	})
}

func TestRowsBeforeASetBookmarkSurviveAReset(t *testing.T) {
	r := newRig(t, revised, byKey(read("t")), write("out"))
	r.wait()
	r.reset()
	r.setState(stateOf("t", 2))
	r.expect("SELECT id FROM out", "1", "2", "3")
}

func TestLinesBeforeASetBookmarkSurviveAReset(t *testing.T) {
	r := newRig(t, revised, byKey(read("c")), write("out"))
	r.flow.Sync = graph.SyncFull
	j := r.tape()
	r.wait()
	r.reset()
	r.change("INSERT INTO c VALUES (3, 'west', 3)")
	r.setState(stateOf("c", 3))
	r.expectLines(j, "out 1|north|1", "out 2|south|2", "out 3|west|3")
}

func TestAnInterruptedReloadOutlastsAnEarlierSetBookmark(t *testing.T) {
	r := newRig(t, revised, byKey(read("t")), write("out"))
	r.wait()
	r.setState(stateOf("t", 2))
	r.change("DELETE FROM t WHERE id = 1")
	r.must(ingest.RequestReload(r.store, "t"))
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expect("SELECT id FROM out", "2", "3")
}

func TestAChildIsLoadedWholeWhateverItsBookmark(t *testing.T) {
	r := newRig(t, revised, read("t"), byKey(nameOfC()), write("out"))
	if warnings := r.setState(stateOf("c", 2)); !strings.Contains(warnings, "Src.c is looked up") {
		t.Errorf("got the warnings %q", warnings)
	}
	r.expect("SELECT id, name FROM out", "1|north", "2|south", "3|south")
	r.change("UPDATE c SET name = 'east' WHERE id = 1")
	r.setState(stateOf("c", 1))
	r.expect("SELECT id, name FROM out", "1|east", "2|south", "3|south")
}

func TestAStateThatCannotBeUsedChangesNothing(t *testing.T) {
	r := newRig(t, revised, byKey(read("c", "t")), write(""))
	r.setState(stateOf("t", 2))
	for state, want := range map[string]string{
		`{"bookmarks":`: "the state",
		`{"bookmarks":{"c":{"replication_key_value":5},"t":{"replication_key_value":"soon"}}}`: "want a number",
	} {
		if _, err := r.trySetState(state); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", state, err, want)
		}
		r.expectBookmark("t", 2)
	}
	if _, err := newRig(t, revised, read("t"), write("out")).trySetState(stateOf("t", 2)); err == nil || !strings.Contains(err.Error(), "no bookmarks") {
		t.Errorf("a flow that follows a log gave the error %v", err)
	}
}

func TestATableThatLeavesTheFlowLeavesItsState(t *testing.T) {
	r := newRig(t, revised, byKey(read("c", "t")), write(""))
	r.wait()
	r.must(r.stop())
	r.flow.Steps[0] = byKey(read("t"))
	r.wait()
	r.expectBookmark("t", 2)
}

func TestABookmarkCanBeSetForATableThatJoinsAFullSync(t *testing.T) {
	r := newRig(t, revised, read("c"), write(""))
	r.flow.Sync = graph.SyncFull
	r.wait()
	r.flow.Steps[0] = read("c", "t")
	r.flow.Steps[0].Read.Streams = map[string]graph.Stream{"t": {ReplicationKey: "rev"}}
	r.setState(stateOf("t", 2))
	r.change("DELETE FROM c WHERE id = 1")
	r.expect("SELECT id FROM t", "2", "3")
	r.expectNow("SELECT id FROM c", "2")
}
