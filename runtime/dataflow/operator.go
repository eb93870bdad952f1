// Package dataflow is the contract for operators, and the executor that runs a graph of them.
//
// What flows is a batch of keyed changes. A [Change] is an upsert or a delete of
// one key in one [Relation]. An [Operator] takes a batch on each of its inputs
// and gives one batch. A [Flow] connects operators to [Source] nodes, and runs
// them in order within one transaction of the state store.
//
// Most operators only map a row to rows. They are written as a [node.Op], and [RowWise] adapts them.
package dataflow

import (
	"context"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/state"
)

// Relation is a set of keyed rows: a source table, or the result of an operator that makes its own keys.
type Relation struct {
	// ID names the relation in stored state.
	ID string
	// Name is for messages, as "Shop.orders". Table is what scripts are told.
	Name, Table string
	// DataSource is that of Table.
	DataSource string
	// Key is empty where rows are known only by their number in a scan.
	Key []string
	// Retries is how many times a rejected row is read again. It is zero where rows cannot be.
	Retries int
	// Sequential means that to read one row again is to read them all.
	Sequential bool
	// Hide, unless nil, gives a key of these names as it may be shown.
	Hide func(names []string, key connectors.Key) connectors.Key
}

// Describe names one of the relation's rows, as "Shop.orders id=7".
func (r *Relation) Describe(key connectors.Key) string { return r.Name + " " + r.DescribeKey(key) }

// DescribeKey is [Relation.Describe] without the relation's name.
func (r *Relation) DescribeKey(key connectors.Key) string {
	if len(r.Key) == 0 {
		return "row " + key[0].String()
	}
	if r.Hide != nil {
		key = r.Hide(r.Key, key)
	}
	return key.Describe(r.Key)
}

// Change replaces all the rows under one key. With no rows, it is a delete.
// There may be several, since a key keeps every row that has been made from its
// source row, as by an unwind.
type Change struct {
	// ID is Key.ID(), by which operators store what they know of the key.
	ID   string
	Key  connectors.Key
	Rows []node.Row
	// Event is what scripts are told of the change.
	Event node.Event
	// Changed names the fields that an update changed. Nil means all.
	Changed []string
	// New hints that the targets do not have the row yet.
	New bool
	// Snapshot means that the row was read from its table, and not from a log.
	Snapshot bool
	// Swept means that if the flow now drops this row of a snapshot, it needs no
	// delete: a sweep or its own change removes it from the targets.
	Swept bool
	// Silent means that the change is for the operators' state, and is not to be written.
	Silent bool
	// Attempts counts the times that the row has been rejected before.
	Attempts int
	// From is the relation of Key. An operator leaves it nil in a change that it makes by itself.
	From *Relation
	// Err is set by an operator that rejects the change, which then goes no further.
	Err error
}

// Upsert is the change that gives a key one row.
func Upsert(key connectors.Key, row connectors.Record) Change {
	return Change{ID: key.ID(), Key: key, Rows: []node.Row{{Record: row}}, Event: node.Event{Op: connectors.OpUpdate}}
}

// Delete is the change that removes a key.
func Delete(key connectors.Key) Change {
	return Change{ID: key.ID(), Key: key, Event: node.Event{Op: connectors.OpDelete}}
}

// IsDelete reports whether the key is left with no rows.
func (c *Change) IsDelete() bool { return len(c.Rows) == 0 }

// IsSameKey reports whether every target takes a and b for one key. Two spellings
// of a value, such as 1.0 and 1.00, have one ID but are not the same.
func IsSameKey(a, b connectors.Key) bool {
	return slices.EqualFunc(a, b, func(x, y connectors.Value) bool {
		return x.Equal(y) || x.Kind() == connectors.KindInt && y.Kind() == connectors.KindInt && x.Int() == y.Int()
	})
}

func countRows(changes []Change) (rows int) {
	for i := range changes {
		rows += len(changes[i].Rows)
	}
	return rows
}

// Distinct gives the longest start of changes that has no key twice, and so may be a batch.
func Distinct(changes []Change) []Change {
	seen := map[string]bool{}
	for i := range changes {
		if seen[changes[i].ID] {
			return changes[:i:i]
		}
		seen[changes[i].ID] = true
	}
	return slices.Clip(changes)
}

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
	// those that did not come by are sent as deletes. For the first input, and all those of a [Rereader], each
	// entry is packed values that begin with the key as an array.
	Index(input int) state.Space
}

// Input is what arrives on one edge.
type Input struct {
	Changes []Change
	// Loaded means that the first load of every table upstream is done.
	Loaded bool
	// Draining means that an operator upstream has a backlog, so that more changes are to come of what it has taken.
	Draining bool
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

// Rereader is an operator that makes a relation of its own, and can give its rows again.
type Rereader interface {
	// Reread is given keys as deletes, after their rows were rejected downstream. It gives
	// each as it is now, or as a delete, with the Attempts that it came with.
	Reread(txn *state.Txn, wanted []Change) []Change
	// Refresh has every key given again, as a backlog, for a target that is to be reloaded.
	Refresh(txn *state.Txn)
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
	// Span is zero unless the changes are from a log.
	Span Span
	// Checkpoint means that the batch moves the flow's progress on.
	Checkpoint bool
	// AfterCommit, unless nil, is called on another goroutine once Txn is durable.
	AfterCommit func(context.Context) error
}

// Span is a stretch of a log.
type Span struct {
	DataSource string
	End        connectors.Position
	Changes    int
}

// Commit is one of a source's transactions. Either field is zero if the log does not tell it.
type Commit struct {
	ID   string    `json:"id,omitempty"`
	Time time.Time `json:"time,omitzero"`
}
