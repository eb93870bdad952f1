package engine_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

// upserts is a run that gives each of the rows a value.
func upserts(v string, ids ...int64) (run connectors.StreamBatch) {
	for _, id := range ids {
		run.Changes = append(run.Changes, connectors.Change{Op: connectors.OpRead, Key: connectors.Key{connectors.Int(id)}, Row: record(id, v)})
	}
	return run
}

func tapState(n int) string { return fmt.Sprintf(`{"bookmarks":{"s":%d}}`, n) }

func reached(n int) connectors.StreamBatch {
	return connectors.StreamBatch{State: json.RawMessage("[" + tapState(n) + "]")}
}

func newVersion() connectors.StreamBatch { return connectors.StreamBatch{NewVersion: true} }

func whole() connectors.StreamBatch { return connectors.StreamBatch{Whole: true} }

func newStreamRig(t *testing.T, key ...string) (*rig, *streamer) {
	r := newRig(t, "", from("Tap", read("s")), write("out"))
	return r, r.streamer(key...)
}

func TestTheLastChangeOfAStreamsRowWins(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r, tap := newStreamRig(t, "id")
		r.flow.Sync = sync
		run := upserts("a", 1, 2, 3)
		run.Changes = append(run.Changes, upserts("b", 1).Changes[0], connectors.Change{Op: connectors.OpDelete, Key: connectors.Key{connectors.Int(2)}})
		tap.send(nil, run, upserts("c", 3))
		r.expect("SELECT * FROM out", "1|b", "3|c")
		tap.send(nil, connectors.StreamBatch{Changes: []connectors.Change{{Op: connectors.OpDelete, Key: connectors.Key{connectors.Int(3)}}}})
		r.expect("SELECT * FROM out", "1|b")
	})
}

func TestAStreamsStateIsStoredOnlyAfterItsRows(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r, tap := newStreamRig(t, "id")
		r.flow.Sync = sync
		tap.send(nil, upserts("a", 1), reached(1), upserts("a", 2), reached(2))
		r.spy.failWrite(2, errCrash)
		r.expectFailure(errCrash.Error())
		r.expectState(tapState(1))
		r.wait()
		if got := tap.lastRequest().State; string(got) != string(reached(1).State) {
			t.Errorf("the next pass began at %s", got)
		}
	})
}

func TestAStreamGetsItsSettingsAndASetState(t *testing.T) {
	r, tap := newStreamRig(t, "id")
	r.flow.Steps[0].Read.Stream = graph.Stream{Method: graph.MethodIncremental, ReplicationKey: "id", StartDate: "2025-01-01", Unselected: [][]string{{"v"}}}
	r.setState(tapState(7))
	r.expectState(tapState(7))
	tap.send(nil, upserts("secret", 1))
	r.expect("SELECT * FROM out", "1")
	got := tap.lastRequest()
	want := connectors.StreamRequest{
		Table: got.Table, BatchRows: got.BatchRows, HadRows: true, Method: "INCREMENTAL", ReplicationKey: "id", StartDate: "2025-01-01", Unselected: [][]string{{"v"}}, State: reached(7).State,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the stream was asked for %+v, want %+v", got, want)
	}
}

func TestTheStateHasEachStreamsOwnBookmark(t *testing.T) {
	r := newRig(t, "", from("Tap", read("a", "b")), write(""))
	tap := r.streamer("id")
	tap.send(nil, connectors.StreamBatch{State: json.RawMessage(`[{"bookmarks":{"a":2,"b":0},"more":true}]`)})
	tap.send(nil, connectors.StreamBatch{State: json.RawMessage(`[{"bookmarks":{"a":0,"b":3}}]`)})
	r.wait()
	r.expectState(`{"bookmarks":{"a":2,"b":3},"more":true}`)
}

func TestOnlyAWholePassRemovesTheRowsThatItDidNotSend(t *testing.T) {
	for name, c := range map[string]struct {
		interrupted, last []connectors.StreamBatch
		want              []string
	}{
		"partial":           {last: []connectors.StreamBatch{upserts("b", 2)}, want: []string{"1", "2", "3"}},
		"whole at the end":  {last: []connectors.StreamBatch{upserts("b", 2), whole()}, want: []string{"2"}},
		"whole at first":    {last: []connectors.StreamBatch{whole(), upserts("b", 2)}, want: []string{"2"}},
		"whole but failing": {[]connectors.StreamBatch{whole(), upserts("b", 1)}, nil, []string{"1", "2", "3"}},
		"resumed":           {[]connectors.StreamBatch{newVersion(), upserts("b", 1), reached(1)}, []connectors.StreamBatch{upserts("b", 2), whole()}, []string{"1", "2"}},
		"begun again":       {[]connectors.StreamBatch{newVersion(), upserts("b", 1, 4), reached(1)}, []connectors.StreamBatch{newVersion(), upserts("b", 2), whole()}, []string{"2"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, tap := newStreamRig(t, "id")
			r.flow.Sync = graph.SyncFull
			tap.send(nil, upserts("a", 1, 2, 3), whole())
			r.wait()
			if c.interrupted != nil {
				tap.send(errCrash, c.interrupted...)
				r.expectFailure(errCrash.Error())
			}
			for range 3 {
				tap.send(nil, c.last...)
			}
			r.expect("SELECT id FROM out", c.want...)
		})
	}
}

func TestAStreamCanBeLookedUp(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised, read("t"), from("Tap", embed("s", "", "c", "id", "v")), write("out"))
		r.flow.Sync = sync
		tap := r.streamer("id")
		tap.send(nil, upserts("a", 1, 2), reached(1))
		r.wait()
		tap.send(nil, upserts("b", 1), reached(2))
		r.expect("SELECT id, v FROM out", "1|b", "2|a", "3|a")
		tap.send(nil, newVersion(), upserts("c", 2), whole())
		r.expect("SELECT id, v FROM out", "1|null", "2|c", "3|c")
	})
}

func TestAKeylessStreamIsAppendedUntilItIsSentAfresh(t *testing.T) {
	r, tap := newStreamRig(t)
	tap.send(nil, upserts("a", 1, 1), reached(1))
	r.wait()
	tap.send(nil, upserts("b", 1), reached(2))
	r.expect("SELECT * FROM out", "1|a", "1|a", "1|b")
	tap.send(nil, newVersion(), upserts("c", 1), upserts("c", 2), whole(), reached(3))
	r.expect("SELECT * FROM out", "1|c", "2|c")
}

func TestAKeylessFullTableStreamIsReplacedByEachPass(t *testing.T) {
	r, tap := newStreamRig(t)
	r.flow.Sync, r.flow.Steps[0].Read.Stream.Method = graph.SyncFull, graph.MethodFullTable
	for n, v := range []string{"a", "b"} {
		tap.send(nil, upserts(v, 1), reached(n))
		r.expect("SELECT * FROM out", "1|"+v)
	}
}

func TestTheStateThatEndsAWholePassIsStoredOnlyAfterItsDeletes(t *testing.T) {
	r, tap := newStreamRig(t, "id")
	tap.send(nil, upserts("a", 1), reached(1))
	r.wait()
	end := reached(2)
	end.Whole = true
	for range 3 {
		tap.send(nil, newVersion(), end)
	}
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expectState(tapState(1))
	for range 3 {
		tap.send(nil, end)
	}
	r.expect("SELECT id FROM out")
	r.expectState(tapState(2))
}

func TestAStreamIsToldWhetherItsRowsAreAtStake(t *testing.T) {
	r := newRig(t, revised, from("Tap", read("t")), write("out"))
	r.flow.Sync = graph.SyncFull
	tap := r.streamer("id")
	row := connectors.Change{Op: connectors.OpRead, Key: connectors.Key{connectors.Int(1)}, Row: record(1, "a")}
	tap.send(nil, connectors.StreamBatch{NewVersion: true, Whole: true, Changes: []connectors.Change{row}})
	expectHadRows := func(want bool, rows string) {
		t.Helper()
		r.expect("SELECT count(*) FROM out", rows)
		if got := tap.lastRequest().HadRows; got != want {
			t.Fatalf("HadRows is %t", got)
		}
	}
	expectHadRows(false, "1")
	expectHadRows(true, "1")
	r.must(ingest.RequestReload(r.store, "t"))
	expectHadRows(false, "0")
	expectHadRows(false, "0")
}
