package connectors

import (
	"context"
	"errors"
	"iter"
)

// Transactor is a sink that can write several of its tables in one transaction.
type Transactor interface {
	Sink
	// Transact applies all of the writes or none, in flat memory. It is fenced and
	// durable as a Write is, and calls may overlap.
	//
	// It finds a way through the tables' constraints whenever the outcome satisfies
	// them, and no referential action changes a row which that outcome keeps. If a
	// table refuses any write, nothing is applied, and the result has the writes
	// without which the others might be: at least one, and at most about limit.
	//
	// Parents come before their children in tables, which may have some with no writes. A table that is not
	// [Constraints.Interlocked] may come twice, with other keys. If no table is,
	// they are read in order. Batches may block, and the commit comes after the last.
	Transact(ctx context.Context, tables []TableWrites, limit int) ([]Refusal, error)
}

// TableWrites is what a transaction does to one table. Each key comes once, except that
// under [TargetSpec.MarkDeleted] an upsert may have a delete too, which takes effect after it.
type TableWrites struct {
	// Target was opened by the same sink.
	Target Target
	// Either is nil if it has no writes.
	Upserts, Deletes Batches
}

// Batches gives the same writes each time that it is read, in batches of a few
// megabytes at most. They must not be changed. An error ends it.
type Batches = iter.Seq2[[]Write, error]

// Refusal says why a transaction was not applied.
type Refusal struct {
	// Table is a place in the list of tables, and Index counts the writes before this one in its Upserts or Deletes.
	Table, Index int
	Delete       bool
	Cause        error
}

// ErrConflict is wrapped by the cause of a [Rejection] or a [Refusal], and by the
// error of a Clear, if other rows are in the way: those of a foreign key or a unique index.
var ErrConflict = errors.New("other rows are in the way")

type conflictError struct{ error }

func (e conflictError) Unwrap() []error { return []error{e.error, ErrConflict} }

// Conflict makes an error wrap [ErrConflict], and leaves its text as it is.
func Conflict(err error) error { return conflictError{err} }

// ConstrainedTarget is a table whose rows may depend on each other.
type ConstrainedTarget interface {
	Constraints() Constraints
}

// Constraints is what the order of a table's writes must allow for.
type Constraints struct {
	// Parents names the data source's tables that its foreign keys refer to, which may include itself.
	Parents []string
	// Interlocked means that the write of one key may wait for that of another, or fail without it:
	// for a foreign key in either direction, a trigger, or a unique index besides the key's.
	Interlocked bool
}

// ConstraintsOf is that of a [ConstrainedTarget]. Any other table may be interlocked.
func ConstraintsOf(target Target) Constraints {
	if constrained, ok := target.(ConstrainedTarget); ok {
		return constrained.Constraints()
	}
	return Constraints{Interlocked: true}
}

// JournalSink is an [AppendOnlySink] that can also keep the tables of mode="history" and mode="changes".
type JournalSink interface {
	// Journal gives a sink for them, whose writes are by key and so can be repeated.
	// It shares the connection, and is not closed. Its tables are those of [TargetSpec.Journal].
	Journal() ReadBackSink
}
