package dataflow

import (
	"context"
	"time"

	"tap/runtime/node"
	"tap/runtime/state"
)

// Operator is one node of a flow. One goroutine calls it, and it lasts for one session.
//
// After a crash, changes come again from the last commit, and perhaps in later
// versions, while the targets may already have what the first try made of them. So
// an operator must give a key's whole result each time, even if its state says that nothing is new.
type Operator interface {
	// Apply takes a batch on each input, and may reuse their slices but not alter their
	// records. Each batch has a key at most once, and so must the output. An error ends the
	// session, and txn never commits. What it stores there commits once the targets have its output.
	Apply(ctx context.Context, txn *state.Txn, inputs []Input) (Output, error)
	// Index is the space whose members are the IDs of an input's keys that the
	// operator has state for, or empty if it has none. After a table is read again,
	// those that did not come by are sent as deletes. For the first input, each
	// entry is packed values that begin with the key as an array.
	Index(input int) state.Space
}

// Input is what arrives on one edge.
type Input struct {
	Changes []Change
	// Loaded means that the first load of every table upstream is done.
	Loaded bool
}

// Output is the result of one Apply.
type Output struct {
	// Changes also has the rejected ones, of any input.
	Changes []Change
	// Backlog means that work is held back in the state, to keep a batch small.
	// Apply is then called again, with or without changes. An operator with an Index
	// also gets such a call when a session begins, and when an input has been loaded.
	Backlog bool
}

// Resetter is an operator whose state for an input depends on how the input's values are compared.
type Resetter interface {
	// Reset forgets an input, which is about to be loaded as if for the first time.
	// With reemit, every key of the output is given again after that.
	Reset(txn *state.Txn, input int, reemit bool)
}

// Env is what a running flow lends to its operators.
type Env struct {
	node.Env
	Scripts *Scripts
	// SkipsErrors means that a flow goes on after a row is rejected for good.
	SkipsErrors bool
	// Call makes a call to a data source, and gives it up if it stalls.
	Call func(ctx context.Context, what string, do func(context.Context) error) error
}

// Batch is one transaction on its way from ingest, through the dataflow, to the targets.
type Batch struct {
	Txn *state.Txn
	// Load means that the changes are part of a load, and Logged that they end a batch of a log.
	Load, Logged bool
	// Disjoint means that the batch shares no key with the disjoint ones just before it.
	Disjoint bool
	// Committed is when the source committed the oldest change, if that is known.
	Committed time.Time
	// Checkpoint means that the batch moves the flow's progress on.
	Checkpoint bool
	// AfterCommit, unless nil, is called on another goroutine once Txn is durable.
	AfterCommit func(context.Context) error
}
