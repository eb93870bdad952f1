// Package deliver writes a dataflow's output to a flow's targets. It keeps the flow
// from harming them, and notices when one has changed underneath it.
//
//   - [Targets] opens the tables, and takes each batch to them in an order that is safe in a crash.
//   - A [Materializer] is the operator at the end of a route. It turns keyed changes into a [Target]'s writes.
//   - A commit group is the tables that take a transaction together. Writes that would show
//     them torn wait in each table's outbox, until a release; see [Standing].
//   - A journal turns a table's writes into rows for their versions or changes.
//   - [Schemas] builds the indexes and constraints of copy_schema() once a load is done.
//   - [Ownership] is the ledger of the tables that a flow writes, and of which are its own.
//   - A footprint is the flow's part of one table: the rows and fields that it may remove.
//   - A probe reads back a few rows lately written, to see a table emptied or restored.
//   - [Fence] holds the flow's lease in a database. It keeps out every other
//     writer of the flow, and shows a database or a home that has gone back in time.
//
// No part calls the engine. What a session must act on comes back as a result or a typed error.
package deliver

import (
	"cmp"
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
// order: Find, Share, Open, and then batches, until Close. Between batches, those three may add more tables.
type Targets struct {
	// All is in the order of the session's plan.
	All []*Target
	// Auditor is nil before Find.
	Auditor *Auditor
	// Schemas is nil before Open.
	Schemas *Schemas

	config    *Config
	ownership *Ownership
	writer    *writer
	byPlan    map[*plan.Target]*Target
	groups    []*commitGroup
	clock     clock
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

// Find adds some tables, looks at the flow's progress in each, and takes the leases. It changes no table.
func (ts *Targets) Find(ctx context.Context, txn *state.Txn, ownership *Ownership, planned []*plan.Target, past Past, feedOf func(*plan.Target) Feed) (found Group, err error) {
	if ts.Auditor == nil {
		ts.ownership, ts.byPlan, ts.Auditor = ownership, map[*plan.Target]*Target{}, newAuditor(ts.config, past.Settled)
		ts.clock, _ = state.Load[clock](txn, clockSpace, "")
	}
	for _, spec := range planned {
		t := newTarget(spec, feedOf(spec), ts.config, ownership, ts.writer)
		if err := t.find(ctx, txn, past.Repeats, plan.SchemaCopies(planned, spec.Name.DataSource)); err != nil {
			return nil, t.fault(err)
		}
		if t.IsJournal() {
			t.journal = newJournal(t, &ts.clock)
		}
		found, ts.byPlan[spec] = append(found, t), t
	}
	ts.All = append(ts.All, found...)
	if err := ts.Auditor.acquire(ctx, ts.All); err != nil {
		return nil, err
	}
	// The ledger tells other flows of these tables before this one looks for them.
	return found, ownership.Save()
}

// Share gives up those of the flow's tables that other flows write too. One that is open is left to the next session, which they ask for.
func (ts *Targets) Share(ctx context.Context, others []graph.TableRef) error {
	sinkOf := func(dataSource string) (connectors.Sink, error) { return ts.config.Conns.Sink(ctx, dataSource) }
	for _, table := range others {
		if slices.ContainsFunc(ts.All, func(t *Target) bool { return t.group != nil && t.Ref() == table }) {
			continue
		}
		if err := ts.ownership.Share(ctx, ts.config.Store, table, sinkOf); err != nil {
			return fmt.Errorf("share %s with another flow: %w", table.Table, err)
		}
	}
	return nil
}

// Open cleans, creates and alters the tables that Find has just given. It saves the ledger before txn
// commits, so the flow never has progress in a table whose ownership it has forgotten.
func (ts *Targets) Open(ctx context.Context, txn *state.Txn, found Group, others []graph.TableRef) error {
	isFirst := ts.Schemas == nil
	if isFirst {
		ts.Schemas = &Schemas{config: ts.config, ownership: ts.ownership}
		if err := ts.Schemas.open(ctx, found, others); err != nil {
			return err
		}
	}
	for _, t := range found {
		err := t.open(ctx, txn, slices.Contains(others, t.Ref()))
		if t.resumes && errors.Is(err, connectors.ErrNoTable) {
			err = t.errVanished()
		}
		if err != nil {
			return t.fault(err)
		}
		t.save(txn)
	}
	ts.groups = groupTargets(ts.All)
	if !isFirst && (found.HasForeignKeys() || ts.IsHolding() || slices.ContainsFunc(found, (*Target).HoldsLoad)) {
		return cmp.Or(ts.ownership.Save(), plan.ErrEntangled)
	}
	for _, g := range ts.groups {
		if isFirst && slices.ContainsFunc(g.targets, func(t *Target) bool { return t.HoldsLoad() || t.feed.HoldsLoad && g.sink != nil }) {
			g.holdLoad(txn)
		}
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
func (ts *Targets) Target(spec *plan.Target) *Target { return ts.byPlan[spec] }

// TakesTransactions reports whether some of the tables show only whole transactions.
func (ts *Targets) TakesTransactions() bool {
	return slices.ContainsFunc(ts.groups, (*commitGroup).takesTransactions)
}

// BeginCommit tells the journals which commit the writes to come are of.
func (ts *Targets) BeginCommit(txn *state.Txn, commit dataflow.Commit) { ts.clock.begin(txn, commit) }

// Delivery is a batch whose writes are ready to be submitted.
type Delivery struct{ *delivery }

// Rows counts those of its writes that are not held.
func (d Delivery) Rows() int { return d.rows }

// Prepare takes the pending writes, and makes the tables fit them. Those that must not be seen yet go to the outboxes.
func (ts *Targets) Prepare(ctx context.Context, b *dataflow.Batch, standing Standing) (Delivery, error) {
	hadEarly := b.Txn.HasEarly()
	d := &delivery{Batch: b, loading: standing.Loading, writesTo: map[*Target][]connectors.Write{}}
	for _, g := range ts.groups {
		if err := ts.prepare(ctx, g, d, standing); err != nil {
			return Delivery{}, err
		}
	}
	ts.config.Meter.Holding(ts.heldSince())
	if !standing.InTransaction && !standing.Backlog {
		ts.clock.end(b.Txn)
	}
	switch {
	case len(d.plain) == 0 && len(d.transactions) == 1 && b.Logged && !d.transactions[0].group.interlocked:
		d.overlaps = overlapsTransactions
	case b.Disjoint && !hadEarly && len(d.transactions) == 0 && !slices.ContainsFunc(d.plain, func(set *writeSet) bool { return !set.mayOverlap() }):
		d.overlaps = overlapsLoads
	}
	return Delivery{d}, nil
}

func (ts *Targets) prepare(ctx context.Context, g *commitGroup, d *delivery, standing Standing) error {
	var sets []*writeSet
	for _, t := range g.targets {
		if t.outbox.obsolete {
			t.outbox.clear(d.Txn, [trays][]string{})
		}
		if t.pending == nil {
			continue
		}
		if t.journal != nil {
			ts.clock.begin(d.Txn, dataflow.Commit{})
		}
		set, err := t.pending.prepare(ctx, d.Txn, standing)
		if err != nil {
			return t.fault(err)
		}
		t.pending, sets = nil, append(sets, set)
	}
	hasWrites := slices.ContainsFunc(sets, func(set *writeSet) bool { return len(set.writes) > 0 })
	if hasWrites && !g.holdsLoad() && g.needsWholeLoad(d.Load, standing) {
		g.holdLoad(d.Txn)
	}
	if sets != nil && g.mustHold(d.Load, standing) {
		for _, set := range sets {
			set.target.outbox.hold(d.Txn, set)
		}
		if hasWrites {
			g.holding, g.heldSince = true, cmp.Or(g.heldSince, d.Committed)
		}
		return nil
	}
	sets = slices.DeleteFunc(sets, func(set *writeSet) bool { return len(set.writes) == 0 })
	for _, set := range sets {
		t := set.target
		t.footprint.Unlist(d.Txn, t.handle, set.writes)
		d.writesTo[t] = set.writes
		d.rows += len(set.writes)
	}
	d.sets = append(d.sets, sets...)
	if hasWrites && g.takesTransactions() && !d.Load {
		d.transactions = append(d.transactions, &transaction{g, sets})
	} else {
		d.plain = append(d.plain, sets...)
	}
	return nil
}

// Submit hands a delivery to the writer, once that has finished the one before. Its batch's
// transaction commits after its writes. checkpoint is the number of the one that it stores, or
// zero. released counts the rows of a [Targets.Release] in that transaction.
func (ts *Targets) Submit(ctx context.Context, d Delivery, checkpoint int64, released int) error {
	d.checkpoint = checkpoint
	d.rows += released
	if d.rows > 0 {
		ts.Auditor.unrenewed = true
	}
	if err := d.Txn.Seal(); err != nil {
		return err
	}
	return ts.writer.accept(ctx, d.delivery)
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
