// Package node is the contract for row-wise operators, each a function from a
// row to zero or more rows. The engine turns their results into upserts and
// deletes, so an operator never sees a delete and keeps no state.
//
// An operator's package plans it from its step and the [Layout] of its input,
// and returns an [Op] with all that is wrong in one [connectors.Findings].
package node

import (
	"context"
	"errors"
	"log/slog"

	"tap/connectors"
)

// ErrTimeout is wrapped by the error of a script that ran too long on a row.
var ErrTimeout = errors.New("the script ran too long")

// Op is a planned operator.
type Op struct {
	// Out is the layout of the results. It is set even when planning found problems.
	Out Layout
	// NewFunc makes the function for one goroutine.
	NewFunc func(env Env) (Func, error)
	// Costly asks for rows to be spread over several goroutines.
	Costly bool
	// Drops means that a row may give no result.
	Drops bool
	// Unpads means that it reads a padded column without its padding.
	Unpads bool
	// Multiplies means that a row is expected to give several results.
	Multiplies bool
	// ChangedFields maps the top-level fields that an update changed to those
	// that change in the result. It is nil if the operator needs whole rows.
	ChangedFields func(changed []string) []string
}

// Func appends the results for row to out, and leaves row unchanged. An error
// rejects the row, unless it is transient or ctx has ended.
type Func func(ctx context.Context, event *Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error)

// Event is what is known about a row besides its fields.
type Event struct {
	Op    connectors.Op
	Table string
	// Before is the source row before an update, where the flow asked for it.
	Before connectors.Record
	// Placeholder is set by a Func whose result stands in for an empty array.
	// Such a row is dropped, not rejected, if it lacks its key at the target.
	Placeholder bool
}

// Env is what the running flow lends to its operators.
type Env struct {
	Log *slog.Logger
	// Connect gives the flow's connection to a data source. The flow closes it.
	Connect func(ctx context.Context, dataSource string) (connectors.Conn, error)
}

// Stateless is the NewFunc of a function that goroutines can share.
func Stateless(f Func) func(Env) (Func, error) {
	return func(Env) (Func, error) { return f, nil }
}

// Row is a record on its way through a flow.
type Row struct {
	Record connectors.Record
	// Placeholder is [Event.Placeholder], handed down to every row made from this one.
	Placeholder bool
}
