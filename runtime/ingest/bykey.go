package ingest

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/incremental"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
	"tap/runtime/watchdog"
)

// A pass by key is followed by the comparisons that are due, as a snapshot of
// their own. So they hold back Wait and the end of a full_sync as a pass does.

// newReconciler gives nil for an input whose keys are not compared. To list all
// the keys of an API is to read it whole, which only detect_deletes asks for.
func newReconciler(in *Input) *incremental.Reconciler {
	if in.Mode != plan.ByKey || in.isRemoteStream() && !in.Stream.DetectDeletes {
		return nil
	}
	return incremental.NewReconciler(in.ID, incremental.Polled{Source: in.Source, Table: in.Schema, Stream: in.Stream}, &in.Compared)
}

// putFetched is put for rows that were read by their keys, outside a pass.
func (in *Input) putFetched(txn *state.Txn, changes []dataflow.Change) {
	for _, change := range changes {
		in.repeats.forget(change.ID)
		if in.reconciler != nil && change.IsDelete() {
			in.reconciler.Forget(txn, change.ID)
		}
	}
	in.put(txn, changes)
}

func (in *Input) isReconciling() bool { return in.reconciler != nil && in.reconciler.IsRunning() }

// startReconciling gives the snapshot that follows the pass which has just ended, if any does.
func (c *chunk) startReconciling(txn *state.Txn) *snapshot {
	in := c.in
	if in.reconciler == nil || in.pass == nil || in.isLoading() && in.pass.byKey.IsFromStart() {
		return nil
	}
	if !in.reconciler.Start(txn, c.awaited || in.isFile(), time.Now()) {
		return nil
	}
	return &snapshot{Poll: true}
}

// reconcile makes a step, and reports whether that was the last before the next pass.
func (c *chunk) reconcile(ctx context.Context) (last bool, err error) {
	in := c.in
	reading, call := in.watch(ctx)
	defer call.End()
	started := time.Now()
	if err := in.reconciler.Step(reading, reconciling{c, ctx, call}, in.chunkRows, time.Now); err != nil {
		return false, err
	}
	if in.isReconciling() && c.mustYield() {
		c.resize(time.Since(started))
		in.reconciler.Yield()
	}
	return !in.isReconciling(), nil
}

// reconciling is the [incremental.Flow] of one step.
type reconciling struct {
	chunk *chunk
	ctx   context.Context
	call  *watchdog.Call
}

func (r reconciling) Apply(compare func(*state.Txn) incremental.Changes) error {
	defer r.call.Pause()()
	c, b := r.chunk, r.chunk.begin()
	found := compare(b.Txn)
	if err := c.in.throttle(r.ctx, found.Read); err != nil {
		return c.fail(err)
	}
	upserts := c.in.Changes(found.Rows)
	var deletes []dataflow.Change
	for _, key := range found.Deleted {
		deletes = append(deletes, dataflow.Delete(key))
	}
	for _, change := range slices.Concat(upserts, deletes) {
		c.in.repeats.forget(change.ID)
	}
	if err := c.take(b, upserts); err != nil {
		return err
	}
	c.in.put(b.Txn, deletes)
	return c.submit(r.ctx, b)
}

func (r reconciling) Believe(keys removal.Sample) bool { return r.chunk.judge(keys) }

// maxRemembered bounds the rows that a repeatFilter remembers of a pass.
const maxRemembered = 200_000

// repeatFilter drops a row that a pass by key gives just as the pass before did,
// as every pass does for the rows at its bookmark. It lasts for one session, in
// which whatever was submitted arrives.
type repeatFilter struct {
	seed       maphash.Seed
	last, this map[string]uint64
}

func (f *repeatFilter) beginPass() {
	if f.this == nil {
		f.seed = maphash.MakeSeed()
	}
	f.last, f.this = f.this, map[string]uint64{}
}

func (f *repeatFilter) apply(changes []dataflow.Change) []dataflow.Change {
	var packed []byte
	return slices.DeleteFunc(changes, func(c dataflow.Change) bool {
		if len(f.this) >= maxRemembered {
			clear(f.this)
		}
		packed = connectors.AppendBinary(packed[:0], connectors.Object(c.Rows[0].Record))
		sum := maphash.Bytes(f.seed, packed)
		before, known := f.last[c.ID]
		delete(f.last, c.ID)
		f.this[c.ID] = sum
		return known && before == sum
	})
}

// forget is for a row that reaches the targets in another way.
func (f *repeatFilter) forget(id string) {
	delete(f.last, id)
	delete(f.this, id)
}
