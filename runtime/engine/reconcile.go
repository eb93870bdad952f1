package engine

import (
	"context"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/incremental"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// A pass by key is followed by the comparisons that are due, as a refresh of
// their own. So they hold back Wait and the end of a full_sync as a pass does.

// newReconciler gives nil for an input whose keys are not compared. To list all
// the keys of an API is to read it whole, which only detect_deletes asks for.
func newReconciler(in *input) *incremental.Reconciler {
	if in.Mode != plan.ByKey || in.isRemoteStream() && !in.Stream.DetectDeletes {
		return nil
	}
	table := incremental.Polled{Source: in.conn, Table: in.schema(), Stream: in.Stream}
	return incremental.NewReconciler(in.ID, table, &in.Compared)
}

func (in *input) isReconciling() bool { return in.reconciler != nil && in.reconciler.IsRunning() }

// forgetDeleted is for rows that were read by key, outside a pass.
func (in *input) forgetDeleted(txn *state.Txn, units []unit) {
	for _, u := range units {
		if in.reconciler != nil && u.rows == nil {
			in.reconciler.Forget(txn, u.id)
		}
	}
}

// startReconciling gives the refresh that follows the pass which has just ended, if any does.
func (c *chunk) startReconciling(txn *state.Txn) *refresh {
	in := c.in
	if in.reconciler == nil || in.pass == nil || in.isLoading() && in.pass.IsFromStart() {
		return nil
	}
	_, isFile := in.conn.(connectors.Versioned)
	awaited := c.polledFor > 0 || !c.Flow.FollowsChanges()
	if !in.reconciler.Start(txn, awaited || isFile, time.Now()) {
		return nil
	}
	return &refresh{Poll: true}
}

// reconcile makes a step, and reports whether that was the last before the next pass.
func (c *chunk) reconcile(ctx context.Context) (last bool, err error) {
	in := c.in
	reading, call := c.watchRead(ctx, in)
	defer call.end()
	started := time.Now()
	if err := in.reconciler.Step(reading, reconciled{c, ctx, call}, in.chunkRows, time.Now); err != nil {
		return false, err
	}
	hasWork := func(other *input) bool {
		return other != in && other.Refresh != nil || other.isPolled() && other.isDue()
	}
	if in.isReconciling() && slices.ContainsFunc(c.inputs, hasWork) {
		in.resize(time.Since(started))
		in.reconciler.Yield()
	}
	return !in.reconciler.IsRunning(), nil
}

// reconciled is the [incremental.Flow] of one step.
type reconciled struct {
	*chunk
	ctx  context.Context
	call *call
}

func (r reconciled) Apply(change func(*state.Txn) incremental.Changes) error {
	defer r.call.pause()()
	in, b := r.in, r.begin()
	changes := change(b.txn)
	for left := changes.Read; in.limiter != nil && left > 0; left -= in.limiter.Burst() {
		if err := in.limiter.WaitN(r.ctx, min(left, in.limiter.Burst())); err != nil {
			return r.fail(err)
		}
	}
	units := in.read(changes.Rows)
	for i := range units {
		in.echoes.forget(units[i].id)
		if err := r.identify(b, &units[i]); err != nil {
			return r.fail(err)
		}
	}
	if err := r.process(r.ctx, b, in.sample(b.txn, units)); err != nil {
		return r.fail(err)
	}
	var deletes []unit
	for _, key := range changes.Deleted {
		in.echoes.forget(key.ID())
		deletes = append(deletes, unit{id: key.ID(), key: key, event: node.Event{Op: connectors.OpDelete, Table: in.Name.Table}})
	}
	if err := in.process(r.ctx, b, deletes); err != nil {
		return r.fail(err)
	}
	return r.fail(r.submit(r.ctx, b))
}

func (r reconciled) Believe(keys removal.Sample) bool {
	return r.judge(keys)
}
