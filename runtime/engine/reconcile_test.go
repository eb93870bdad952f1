package engine_test

import (
	"fmt"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/ingest"
)

// To a reader, a late commit is a row that appears or changes behind the bookmark.

func detecting(step graph.Step) graph.Step {
	return polled(step, graph.Stream{ReplicationKey: "rev", DetectDeletes: true})
}

func TestRowsThatCommitBehindTheBookmarkArriveOnce(t *testing.T) {
	inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
		r := newRig(t, revised+"INSERT INTO t VALUES (9, 1, 9)", byKey(read("t")), byKey(nameOfC()), write("out"))
		r.flow.Sync = sync
		r.wait()
		r.change("INSERT INTO t VALUES (4, 1, 4); UPDATE t SET c = 1, rev = 5 WHERE id = 2")
		r.expect("SELECT id, name FROM out", "1|north", "2|north", "3|south", "4|north", "9|north")
		r.must(r.stop())
		r.change("UPDATE c SET name = 'east', rev = 0 WHERE id = 1; UPDATE t SET c = 2, rev = 1 WHERE id = 9")
		r.expect("SELECT id, name FROM out", "1|east", "2|east", "3|south", "4|east", "9|south")
		r.spy.take()
		r.expectWrites(0)
	})
}

func TestALateRowOutlastsACrashInItsDelivery(t *testing.T) {
	r := newRig(t, revised, byKey(read("t")), write("out"))
	r.wait()
	r.change(numbered("t", 500, "i+3, 1, 1"))
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expect("SELECT count(*) FROM out", "503")
}

func TestASecondChangeInTheSameSecondArrivesLate(t *testing.T) {
	for kind, stamp := range map[string]string{"DATETIME": "datetime", "INT": "unixepoch"} {
		r := newRig(t, fmt.Sprintf(`CREATE TABLE t (id INTEGER PRIMARY KEY, v INT, rev %s);
			INSERT INTO t VALUES (1, 1, %s('now', '-1 second')), (2, 1, %[2]s('now'))`, kind, stamp), byKey(read("t")), write("out"))
		r.wait()
		r.change("UPDATE t SET v = 2 WHERE id = 1")
		r.expect("SELECT id, v FROM out", "1|2", "2|1")
	}
}

func TestLateCommitsAndDeletesArriveWithNoWait(t *testing.T) {
	r := newRig(t, revised, detecting(read("t")), write("out"))
	r.flow.Steps[0].Read.Tuning.PollInterval = time.Millisecond
	r.wait()
	r.change("INSERT INTO t VALUES (4, 1, 1); DELETE FROM t WHERE id = 1")
	r.awaitRow("SELECT 1 WHERE (SELECT sum(id) FROM out) = 9")
}

func TestAQueryAndAFileLoseNoLateRow(t *testing.T) {
	t.Run("query", func(t *testing.T) {
		r := newRig(t, revised, detecting(read("q")), write("out"))
		r.flow.Steps[0].Read.Query, r.flow.Steps[0].Read.Stream.KeyProperties = "SELECT * FROM t", []string{"id"}
		r.wait()
		r.change("INSERT INTO t VALUES (4, 1, 1); DELETE FROM t WHERE id = 1")
		r.expect("SELECT id FROM out", "2", "3", "4")
	})
	t.Run("file", func(t *testing.T) {
		r := newRig(t, revised, from("Folder", read("t")), write("out"))
		r.flow.Steps[0].Read.Stream.ReplicationKey = "v"
		folder := r.folder("id")
		folder.put(record(1, "a"), record(1, "c"), record(2, "x"))
		r.wait()
		folder.put(record(1, "a"), record(1, "c"), record(2, "x"), record(3, "b"))
		r.expect("SELECT * FROM out", "1|c", "2|x", "3|b")
	})
}

func TestDetectedDeletesReachEveryKindOfTarget(t *testing.T) {
	const stranger = "CREATE TABLE out (id INTEGER PRIMARY KEY, c INTEGER, rev INTEGER, name TEXT); INSERT INTO out (id) VALUES (7)"
	for name, c := range map[string]struct {
		steps  []graph.Step
		target string
		want   []string
	}{
		"owned":   {steps: []graph.Step{write("out")}, want: []string{"2|south", "3|south"}},
		"tracked": {steps: []graph.Step{script("record.id += 10; return record"), write("out")}, want: []string{"12|south", "13|south"}},
		"shared":  {steps: []graph.Step{write("out")}, target: stranger, want: []string{"2|south", "3|south", "7|null"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothSyncs(t, func(t *testing.T, sync graph.Sync) {
				r := newRig(t, revised, append([]graph.Step{detecting(read("t")), detecting(nameOfC())}, c.steps...)...)
				r.flow.Sync = sync
				r.exec(r.dst, c.target)
				r.wait()
				r.change("DELETE FROM t WHERE id = 1")
				r.expect("SELECT id, name FROM out", c.want...)
				r.change("DELETE FROM c WHERE id = 2")
				r.expect("SELECT count(name) FROM out", "0")
				r.change("INSERT INTO t VALUES (1, 1, 1)")
				r.expect("SELECT count(name) FROM out", "1")
			})
		})
	}
}

func TestARowThatIsWrittenJustBeforeACrashIsStillDeleted(t *testing.T) {
	r := newRig(t, revised, detecting(read("t")), write("out"))
	r.wait()
	r.change("INSERT INTO t VALUES (4, 1, 3)")
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.change("DELETE FROM t WHERE id = 4")
	r.expect("SELECT id FROM out", "1", "2", "3")
}

func TestDetectingDeletesDoubtsThatMostRowsAreGone(t *testing.T) {
	r := newRig(t, revised, detecting(read("t")), write("out"))
	r.confirmPeriod = time.Hour
	r.flow.Steps[0].Read.Tuning.PollInterval = time.Millisecond
	r.wait()
	r.change("DELETE FROM t; INSERT INTO t VALUES (4, 1, 1)")
	r.awaitRow("SELECT 1 FROM out WHERE id = 4")
	r.must(r.stop())
	r.expectNow("SELECT id FROM out", "1", "2", "3", "4")
	r.confirmPeriod = 0
	r.expect("SELECT id FROM out", "4")
}

func TestAComparisonReadsOnlyKeys(t *testing.T) {
	r := newRig(t, revised, detecting(read("t")), write("out"))
	r.wait()
	r.spy.take()
	r.wait()
	_, scans, _ := r.spy.take()
	keysOnly := func(scan connectors.ScanRequest) bool { return scan.Table.Omits("c") }
	if len(scans) != 2 || scans[0].Range.From.IsNull() || !keysOnly(scans[1]) {
		t.Errorf("got the scans %+v, want one from the bookmark and one of keys", scans)
	}
}

func TestAReloadForgetsTheRowsThatItRemoves(t *testing.T) {
	r := newRig(t, revised, byKey(read("t")), write("out"))
	r.wait()
	r.change("DELETE FROM t WHERE id = 1")
	r.must(ingest.RequestReload(r.store, "t"))
	r.engine.Restart()
	r.expect("SELECT id FROM out", "2", "3")
	r.change("INSERT INTO t VALUES (1, 1, 1)")
	r.expect("SELECT id FROM out", "1", "2", "3")
}

func TestDetectDeletesIsRefusedWhereItMeansNothing(t *testing.T) {
	ignoring := write("out")
	ignoring.Write.OnDelete = graph.OnDeleteIgnore
	for want, steps := range map[string][]graph.Step{
		"change log already has its deletes": {polled(read("t"), graph.Stream{DetectDeletes: true}), write("out")},
		"already finds its deletes":          {polled(read("t"), graph.Stream{DetectDeletes: true, Method: graph.MethodFullTable}), write("out")},
		"cannot be asked for its keys":       {detecting(from("Tap", read("t"))), write("out")},
		"drops them all":                     {detecting(read("t")), ignoring},
	} {
		r := newRig(t, revised, steps...)
		r.streamer("id")
		r.expectFailure("detect_deletes", want)
	}
}

func TestAMovedFlowLosesNoLateCommitOrDelete(t *testing.T) {
	r := newMovingRig(t, revised+numbered("t", 1000, "i+3, 1, 2*i+2"), byKey(read("t")), write("out"))
	r.wait()
	r.must(r.portable.Keep(t.Context()))
	r.move()
	r.change("INSERT INTO t VALUES (0, 1, 1)")
	r.expect("SELECT count(*) FROM out", "1004")

	r.must(r.portable.Keep(t.Context()))
	r.move()
	r.flow.Steps[0].Read.Stream.DetectDeletes = true
	r.change("DELETE FROM t WHERE id = 1")
	r.expect("SELECT count(*) FROM out", "1003")
}
