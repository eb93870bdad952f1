package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/meter"
	"tap/runtime/state"
)

// newRangesRig has a table that is large for its batches of five.
func newRangesRig(t *testing.T, columns, values string) *rig {
	r := newRig(t, "CREATE TABLE t ("+columns+");"+numbered("t", 200, values), read("t"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 5
	return r
}

func isBounded(scan connectors.ScanRequest) bool { return scan.Until != nil }

func TestALargeTableIsLoadedInKeyRangesThatShareNoRow(t *testing.T) {
	for name, table := range map[string][2]string{
		"integer":   {"id INTEGER PRIMARY KEY", "i * i"},
		"collated":  {"id TEXT COLLATE NOCASE PRIMARY KEY", "char(65 + i % 26 + i % 2 * 32) || i"},
		"composite": {"id INTEGER, part TEXT, PRIMARY KEY (part, id)", "i, i % 3"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRangesRig(t, table[0], table[1])
			r.expect("SELECT * FROM out", r.rows(r.src, "SELECT * FROM t")...)
			if _, scans, scanned := r.spy.take(); scanned != 200 || !slices.ContainsFunc(scans, isBounded) {
				t.Errorf("read %d rows in the scans %v, want 200 in ranges", scanned, scans)
			}
			want := meter.TableProgress{Name: "Src.t", Read: 200, Estimate: 200, Loaded: true}
			if got := r.engine.Stats().Tables; !slices.Equal(got, []meter.TableProgress{want}) {
				t.Errorf("got the progress %+v, want %+v", got, want)
			}
		})
	}
}

func TestEachKeyRangeResumesWhereItStopped(t *testing.T) {
	r := newRangesRig(t, "id INTEGER PRIMARY KEY, n INTEGER", "i, 0")
	r.spy.scansHeld.Store(true)
	r.start()
	r.awaitRow("SELECT 1 FROM out WHERE id = 5")
	r.change("UPDATE t SET n = 1 WHERE id = 1")
	r.awaitRow("SELECT 1 FROM out WHERE n = 1")
	r.must(r.stop())
	r.change("UPDATE t SET id = -id WHERE id % 10 = 0; INSERT INTO t VALUES (999, 0); DELETE FROM t WHERE id IN (5, 99, 101)")
	r.spy.take()

	r.spy.scansHeld.Store(false)
	r.flow.Steps[0].Read.Tuning.MaxConnections = 1
	r.expect("SELECT * FROM out", r.rows(r.src, "SELECT * FROM t")...)
	if _, scans, _ := r.spy.take(); slices.ContainsFunc(scans, func(scan connectors.ScanRequest) bool { return scan.After == nil }) {
		t.Errorf("a range started over: %v", scans)
	}
}

func TestATableIsReadInOneRangeWhereTheSourceIsSpared(t *testing.T) {
	for _, limit := range [][2]int{{2, 0}, {0, 1_000_000}} {
		r := newRangesRig(t, "id INTEGER PRIMARY KEY", "i")
		r.flow.Steps[0].Read.Tuning.MaxConnections, r.flow.Steps[0].Read.Tuning.MaxRowsPerSecond = limit[0], limit[1]
		r.expect("SELECT count(*) FROM out", "200")
		if _, scans, _ := r.spy.take(); slices.ContainsFunc(scans, isBounded) {
			t.Errorf("with the limits %v, got the scans %v", limit, scans)
		}
	}
}

func TestALoadStoredWithOneCursorGoesOnFromIt(t *testing.T) {
	r := newRangesRig(t, "id INTEGER PRIMARY KEY", "i")
	r.flow.Steps[0].Read.Tuning.MaxConnections = 1
	r.spy.scansHeld.Store(true)
	r.start()
	r.awaitRow("SELECT 1 FROM out WHERE id = 5")
	r.change("INSERT INTO t VALUES (0)")
	r.awaitRow("SELECT 1 FROM out WHERE id = 0")
	r.must(r.stop())

	txn := r.store.Chain().Begin()
	stored, _ := txn.Get(state.Named("inputs"), "", `0 "t"`)
	var input struct {
		Refresh struct{ Ranges []struct{ After []byte } }
	}
	r.must(json.Unmarshal(stored, &input))
	cursor := input.Refresh.Ranges[0].After
	older, err := json.Marshal(map[string]map[string][]byte{"refresh": {"cursor": cursor}})
	r.must(err)
	txn.Set(state.Named("inputs"), "", `0 "t"`, older)
	r.must(txn.Seal())
	r.must(txn.Commit())
	r.markFormat1()

	r.spy.take()
	r.spy.scansHeld.Store(false)
	r.flow.Steps[0].Read.Tuning.MaxConnections = 0
	r.expect("SELECT count(*) FROM out", "201")
	if _, scans, scanned := r.spy.take(); !bytes.Equal(scans[0].After, cursor) || scanned != 195 {
		t.Errorf("read %d rows from %v, want 195 from %v", scanned, scans[0].After, cursor)
	}
}

func TestEachStepCountsItsRows(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 10, "i, 1, i % 2"), read("t"), filter("qty > 0"), embed("c", "c_row", "c", "id"), write("out"))
	r.wait()
	want := []meter.StepCount{{Step: 0, In: 10, Out: 10}, {Step: 1, In: 10, Out: 5}, {Step: 2, In: 5, Out: 5}, {Step: 3, In: 5, Out: 5}}
	if got := r.engine.Stats().Steps; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestALoadsLaterBatchIsNotCheckpointedBeforeAnEarlierOneIsWritten(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY);"+numbered("t", 20, "i"), read("t"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 5
	r.auditInterval = time.Hour // an audit would wait for the first batch
	overtaken := make(chan struct{})
	r.spy.onWrite(func(writes []connectors.Write) error {
		switch writes[0].Key[0].Int() {
		case 1:
			<-overtaken
			_, err := r.dst.Exec("DELETE FROM out WHERE id <= 5")
			return errors.Join(err, errors.New("the disk is full"))
		case 6:
			close(overtaken)
		}
		return nil
	})
	r.expectFailure("the disk is full")
	r.spy.onWrite(nil)
	r.expect("SELECT count(*) FROM out", "20")
}
