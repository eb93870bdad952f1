// Package ingest reads a flow's sources, and turns what it reads into batches of keyed changes.
//
//   - [Catalog] has each table's schema as of the flow's place in the log.
//   - [Logs] follows the change logs, and knows whether what it has taken is whole.
//   - [Scheduler] decides which table is read next. A first load, a reload, a poll and
//     a retry are all reads of an [Input], and differ only in which keys they ask for.
//   - [Reader] makes those reads, for a preview and a Singer tap too.
//
// One goroutine uses them all, so no change is taken from a log between the read of a
// chunk and its batch. A chunk is thus at least as new as every change before it, and
// any change that it misses is still to come.
//
// No part calls the engine. What a session must act on comes back as a result or a typed error.
package ingest

import (
	"context"
	"log/slog"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
	"tap/runtime/watchdog"
)

// The spaces of the package's entries, which are JSON. The store's format covers theirs.
var (
	sourcesSpace = state.Named("sources")
	tablesSpace  = state.Named("tables")
	inputsSpace  = state.Named("inputs")
	reloadsSpace = state.Named("reloads")
)

// Spaces lists those that hold a flow's progress in its sources.
func Spaces() []state.Space {
	return []state.Space{sourcesSpace, tablesSpace, inputsSpace, reloadsSpace}
}

// Config is what a session lends to its readers.
type Config struct {
	Flow        graph.Flow
	Log         *slog.Logger
	Conns       *plan.Connections
	Connect     plan.Connect
	Pipeline    Pipeline
	Watchdog    *watchdog.Watchdog
	Meter       *meter.Meter
	DeadLetters *deadletter.Queue
	// Removals and Dropped outlast the session.
	Removals *removal.Guard
	Dropped  DroppedTables
	// Wake is notified when a log has news.
	Wake      await.Signal
	Isolation Isolation
	// Unwritten means that the last session's batches that did not commit are in no target.
	Unwritten bool
	// Revised means that the flow has been changed in place since then, so that a table which was polled may now be logged.
	Revised bool
	// MayAcknowledge reports whether no later session, on any machine, can resume from before what is committed.
	MayAcknowledge func(context.Context) (bool, error)
}

// Isolation has a log taken in few transactions at a time, up to a place, to find
// the one with a rejected row and to deliver those before it. The zero value is none.
type Isolation struct {
	DataSource   string
	Until        connectors.Position
	Transactions int
}

// Pipeline is the way from ingest, through the dataflow, to the targets.
type Pipeline interface {
	// Begin starts a batch. One that is not submitted must be left empty, or end the session.
	Begin() *dataflow.Batch
	// Submit runs what has been put into the dataflow's sources, and hands the result to the targets.
	Submit(ctx context.Context, b *dataflow.Batch) error
	// Flush waits until every batch so far has committed.
	Flush(ctx context.Context) error
	// IsWritingChanges reports whether a batch from a log is still on its way.
	IsWritingChanges() bool
	// TakesTransactions reports whether some target shows only whole transactions.
	TakesTransactions() bool
	// Record runs what has been put into the sources as a part of one commit, which
	// ends there if last is set and the flow has no backlog. b is to be submitted later.
	Record(ctx context.Context, b *dataflow.Batch, commit dataflow.Commit, last bool) error
	// Reread is [dataflow.Flow.Reread].
	Reread(txn *state.Txn, relation string, wanted []dataflow.Change) bool
	// HasBacklog reports whether operators hold work back, and DrainAll submits all of that.
	HasBacklog() bool
	DrainAll(ctx context.Context) error
	// DeliverAll is DrainAll, and then writes what the targets hold, as far as that leaves them whole.
	DeliverAll(ctx context.Context) error
}

// Targets is the tables that one route writes, as far as they bear on the reading of its root.
type Targets interface {
	// BeginSweep is called when the root is about to be read again from its start, and CancelSweep undoes that.
	BeginSweep(txn *state.Txn, isPoll bool)
	CancelSweep(txn *state.Txn)
	// Clear empties the tables whose rows that read can neither overwrite nor sweep.
	Clear(ctx context.Context, keyless bool) error
	// MayHaveRows reports whether a table may hold rows from before the first load.
	MayHaveRows(wasRead bool) bool
	// IsRewritten reports whether each pass writes some table anew.
	IsRewritten() bool
	// NeedsOrder reports whether a load must keep the source's order.
	NeedsOrder() bool
	// HasForeignKeys reports whether a row of one target may need a row of another.
	HasForeignKeys() bool
}
