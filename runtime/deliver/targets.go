// Package deliver writes a dataflow's output to a flow's targets. It keeps the flow
// from harming them, and notices when one has changed underneath it.
//
//   - [Targets] opens the tables, and takes each batch to them in an order that is safe in a crash.
//   - A [Materializer] is the operator at the end of a route. It turns keyed changes into a [Target]'s writes.
//   - [Ownership] is the ledger of the tables that a flow writes, and of which are its own.
//   - A footprint is the flow's part of one table: the rows and fields that it may remove.
//   - A probe reads back a few rows lately written, to see a table emptied or restored.
//   - [Fence] holds the flow's lease in a database. It keeps out every other
//     writer of the flow, and shows a database or a home that has gone back in time.
//
// No part calls the engine. What a session must act on comes back as a result or a typed error.
package deliver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/state"
	"tap/runtime/watchdog"
)

// Config is what a session lends to its targets.
type Config struct {
	Flow        graph.Flow
	Log         *slog.Logger
	Store       *state.Store
	Conns       *plan.Connections
	Watchdog    *watchdog.Watchdog
	Meter       *meter.Meter
	DeadLetters *deadletter.Queue
	// Wake is notified when a log's batch has been written, or a row rejected.
	Wake await.Signal
	// Reloads comes from [NewReloadLimit], and outlasts the session.
	Reloads *rate.Limiter
	// AuditInterval is the least time between routine audits.
	AuditInterval time.Duration
	// Portable means that the flow may go on in another store. Keep then returns
	// once what is committed outlasts this machine.
	Portable bool
	Keep     func(context.Context) error
}

// Targets is the tables that one session writes. One goroutine uses it, in this
// order: Find, Share, Open, and then batches, until Close.
type Targets struct {
	// All is in the order of the plan.
	All []*Target
	// Auditor is nil before Find.
	Auditor *Auditor

	config    *Config
	ownership *Ownership
	writer    *writer
}

// Start starts the goroutine that writes, which calls onFailure if a batch cannot
// be delivered. Once ctx has ended, a write gets a little longer to finish.
func Start(ctx context.Context, config Config, onFailure func()) *Targets {
	return &Targets{config: &config, writer: startWriter(ctx, &config, onFailure)}
}

// Past is what the flow's earlier sessions have done.
type Past struct {
	// Repeats means that a full_sync flow has made a pass since its last reset.
	Repeats bool
	// Settled means that the targets have no write that the state does not know of.
	Settled bool
}

// Find looks at the flow's progress in each table, and takes the leases. It changes no table.
func (ts *Targets) Find(ctx context.Context, txn *state.Txn, ownership *Ownership, planned []*plan.Target, past Past, feedOf func(*plan.Target) Feed) error {
	ts.ownership = ownership
	for _, spec := range planned {
		t := newTarget(spec, feedOf(spec), ts.config, ownership, ts.writer)
		if err := t.find(ctx, txn, past.Repeats); err != nil {
			return t.fault(err)
		}
		ts.All = append(ts.All, t)
	}
	ts.Auditor = newAuditor(ts.config, ts.All, past.Settled)
	if err := ts.Auditor.acquire(ctx); err != nil {
		return err
	}
	// The ledger tells other flows of these tables before this one looks for them.
	return ownership.Save()
}

// Share gives up those of the flow's tables that other flows write too.
func (ts *Targets) Share(ctx context.Context, others []graph.TableRef) error {
	sinkOf := func(dataSource string) (connectors.Sink, error) { return ts.config.Conns.Sink(ctx, dataSource) }
	for _, table := range others {
		if err := ts.ownership.Share(ctx, ts.config.Store, table, sinkOf); err != nil {
			return fmt.Errorf("share %s with another flow: %w", table.Table, err)
		}
	}
	return nil
}

// Open cleans, creates and alters the tables. It saves the ledger before txn
// commits, so the flow never has progress in a table whose ownership it has forgotten.
func (ts *Targets) Open(ctx context.Context, txn *state.Txn, others []graph.TableRef) error {
	for _, t := range ts.All {
		err := t.open(ctx, txn, slices.Contains(others, t.Ref()))
		if t.resumes && errors.Is(err, connectors.ErrNoTable) {
			err = t.errVanished()
		}
		if err != nil {
			return t.fault(err)
		}
		t.save(txn)
	}
	return ts.ownership.Save()
}

// Of gives the targets that a route writes.
func (ts *Targets) Of(route *plan.Route) (group Group) {
	for _, spec := range route.Targets() {
		group = append(group, ts.Target(spec))
	}
	return group
}

// Target finds the one that was made for a part of the plan.
func (ts *Targets) Target(spec *plan.Target) *Target {
	return ts.All[slices.IndexFunc(ts.All, func(t *Target) bool { return t.Target == spec })]
}

// Pending counts the writes that the next Submit takes.
func (ts *Targets) Pending() (writes int) {
	for _, t := range ts.All {
		if t.pending != nil {
			writes += len(t.pending.writes)
		}
	}
	return writes
}

// Submit hands the pending writes to the writer, once that has finished the batch
// before. b's transaction commits after them. checkpoint is the number of the one that it stores, or zero.
func (ts *Targets) Submit(ctx context.Context, b *dataflow.Batch, checkpoint int64) error {
	d := &delivery{Batch: b, checkpoint: checkpoint, overlaps: b.Disjoint && !b.Txn.HasEarly()}
	for _, t := range ts.All {
		set := t.pending
		if set == nil {
			continue
		}
		t.pending = nil
		d.overlaps = d.overlaps && set.mayOverlap()
		if err := set.prepare(ctx, b.Txn); err != nil {
			return t.fault(err)
		}
		d.sets, d.rows = append(d.sets, set), d.rows+len(set.writes)
	}
	if d.rows > 0 {
		ts.Auditor.unrenewed = true
	}
	if err := b.Txn.Seal(); err != nil {
		return err
	}
	return ts.writer.accept(ctx, d)
}

// Flush waits until every batch so far has committed.
func (ts *Targets) Flush(ctx context.Context) error { return ts.writer.flush(ctx) }

// IsWritingChanges reports whether a batch from a log is still on its way.
func (ts *Targets) IsWritingChanges() bool { return ts.writer.logged.Load() > 0 }

// Close delivers what has been submitted, and gives the writer's error.
func (ts *Targets) Close() error { return ts.writer.close() }

// ReleaseLeases removes a flow's leases from its targets, once it is never to run again.
func ReleaseLeases(ctx context.Context, flow graph.Flow, connect plan.Connect) error {
	conns := plan.NewConnections(flow, connect)
	var errs []error
	for _, dataSource := range flow.Writes() {
		conn, err := conns.Conn(ctx, dataSource)
		errs = append(errs, err)
		if sink, leases := conn.(connectors.Leaser); leases {
			for _, id := range flow.Consumers() {
				errs = append(errs, releaseLease(ctx, sink, id, dataSource))
			}
		}
	}
	return errors.Join(append(errs, conns.Close())...)
}
