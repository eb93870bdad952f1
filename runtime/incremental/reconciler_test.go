package incremental_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// counters is a database with the table t (id, k), which counts the rows that it gives.
type counters struct {
	database
	k    map[int64]int64
	read int
}

func (c *counters) row(id int64) connectors.Record {
	return connectors.Record{Names: []string{"id", "k"}, Values: []connectors.Value{connectors.Int(id), connectors.Int(c.k[id])}}
}

// Scan pages by k alone, which the tests keep unique.
func (c *counters) Scan(_ context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (next connectors.Cursor, err error) {
	from := request.Range.From.Int()
	if request.After != nil {
		err = json.Unmarshal(request.After, &from)
	}
	var rows []connectors.Record
	for id, k := range c.k {
		if k >= from {
			rows = append(rows, c.row(id))
		}
	}
	slices.SortFunc(rows, func(a, b connectors.Record) int { return int(a.Get("k").Int() - b.Get("k").Int()) })
	if len(rows) > request.ChunkRows {
		next, rows = []byte(rows[request.ChunkRows].Get("k").String()), rows[:request.ChunkRows]
	}
	c.read += len(rows)
	if err != nil {
		return nil, err
	}
	return next, emit(rows)
}

func (c *counters) Fetch(_ context.Context, _ connectors.Table, keys []connectors.Key) (rows []connectors.Record, _ error) {
	for _, key := range keys {
		if _, exists := c.k[key[0].Int()]; exists {
			rows = append(rows, c.row(key[0].Int()))
		}
	}
	return rows, nil
}

// copied is a flow that has loaded the rows 1 to 10,000, whose k is ten times their id.
type copied struct {
	*counters
	*incremental.Reconciler
	t        *testing.T
	store    *state.Store
	progress incremental.Progress
	now      time.Time
	// changed has the ids that were delivered, with the deleted ones negative.
	changed []int64
}

const copiedRows = 10_000

func newCopied(t *testing.T, stream graph.Stream, indexed bool) *copied {
	store, err := state.Open(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, store.Close()) })
	c := &copied{t: t, store: store, now: time.Unix(1e9, 0), counters: &counters{database: database{feed: &feed{zone: time.UTC}}, k: map[int64]int64{}}}
	columns := []connectors.Column{{Name: "id", Kind: connectors.KindInt}, {Name: "k", Kind: connectors.KindInt}}
	stream.ReplicationKey = "k"
	c.Reconciler = incremental.NewReconciler("t", incremental.Polled{
		Source: c.counters, Table: connectors.Table{Name: "t", Columns: columns, Key: []string{"id"}}, Stream: stream,
	}, &c.progress)
	var rows []connectors.Record
	for id := int64(1); id <= copiedRows; id++ {
		c.k[id] = 10 * id
		rows = append(rows, c.row(id))
	}
	expect.NoError(t, store.Update(func(txn *state.Txn) error {
		if indexed {
			c.Record(txn, rows, true, c.now)
		}
		return nil
	}))
	return c
}

func (c *copied) Apply(change func(*state.Txn) incremental.Changes) error {
	return c.store.Update(func(txn *state.Txn) error {
		changes := change(txn)
		for _, row := range changes.Rows {
			c.changed = append(c.changed, row.Get("id").Int())
		}
		for _, key := range changes.Deleted {
			c.changed = append(c.changed, -key[0].Int())
		}
		return nil
	})
}

func (c *copied) Believe(removal.Sample) bool { return true }

// poll makes the comparisons that follow a pass, and yields as soon as it may.
func (c *copied) poll(after time.Duration, urgent bool, wantRead int, wantChanged string) {
	c.t.Helper()
	c.now, c.read, c.changed = c.now.Add(after), 0, nil
	expect.NoError(c.t, c.store.Update(func(txn *state.Txn) error {
		c.Start(txn, urgent, c.now)
		return nil
	}))
	for ; c.IsRunning(); c.Yield() {
		expect.NoError(c.t, c.Step(c.t.Context(), c, 6_000, func() time.Time { return c.now }))
	}
	expect.Equal(c.t, c.read, wantRead)
	expect.Printed(c.t, c.changed, wantChanged)
}

func TestAnOrdinaryPollComparesOnlyTheRecentKeys(t *testing.T) {
	c := newCopied(t, graph.Stream{}, true)
	c.poll(0, true, copiedRows, "[]")
	c.k[1], c.k[2] = 99_995, 25
	c.poll(time.Second, false, 251, "[1]")
	c.poll(time.Millisecond, false, 0, "[]")
	c.poll(10*time.Second, false, 251+6_000, "[2]")
	c.poll(time.Second, false, 251+4_000, "[]")
	c.poll(time.Second, false, 251, "[]")
}

func TestRowsStayRecentForAMinute(t *testing.T) {
	c := newCopied(t, graph.Stream{}, true)
	c.poll(0, true, copiedRows, "[]")
	c.progress.Due = c.now.Add(time.Hour)
	var rows []connectors.Record
	for id := int64(copiedRows + 1); id <= copiedRows+1_000; id++ {
		c.k[id] = 10 * id
		rows = append(rows, c.row(id))
	}
	expect.NoError(t, c.Apply(func(txn *state.Txn) incremental.Changes {
		c.Record(txn, rows, false, c.now)
		return incremental.Changes{}
	}))
	c.poll(time.Minute, false, 1_250, "[]")
	c.k[0] = 100_005
	c.poll(time.Minute, false, 1_251, "[0]")
	c.poll(time.Minute, false, 250, "[]")
}

func TestARowThatSlipsPastAComparisonIsNotDeleted(t *testing.T) {
	c := newCopied(t, graph.Stream{DetectDeletes: true}, true)
	c.poll(0, false, 6_000, "[]")
	c.k[9_000] = 5
	delete(c.k, 9_001)
	c.poll(time.Second, false, 3_998, "[-9001 9000]")
}

func TestAFlowWithNoIndexTrustsTheRowsBeforeItsBookmarkOnce(t *testing.T) {
	c := newCopied(t, graph.Stream{}, false)
	c.Resume(json.RawMessage(`{"replication_key": "k", "replication_key_value": 100000}`), false)
	c.poll(0, true, copiedRows, "[10000]")
	c.k[0] = 5
	c.poll(0, true, copiedRows+1, "[0]")
}
