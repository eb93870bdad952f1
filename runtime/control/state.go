package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// The operations on a flow's state. Each can be repeated.
const (
	OpBookmarks = "bookmarks"
	OpRowErrors = "errors"
	OpViews     = "views"
	OpReload    = "reload"
	OpRetry     = "retry"
)

// Request is an operation on a flow's state.
type Request struct {
	Op    string `json:"op"`
	Table string `json:"table,omitempty"`
	// Inputs, in place of Table, has tables of the flow's plan.
	Inputs []plan.TableName `json:"inputs,omitempty"`
}

// Response has the result of a [Request].
type Response struct {
	Bookmarks json.RawMessage     `json:"bookmarks,omitempty"`
	RowErrors []deadletter.Letter `json:"row_errors,omitempty"`
	Views     json.RawMessage     `json:"views,omitempty"`
	// Running says whether the flow ran when it was asked.
	Running bool `json:"-"`
}

// Apply is for whoever has the flow's store open.
func (r Request) Apply(ctx context.Context, store *state.Store, flow graph.Flow, connect plan.Connect) (response Response, err error) {
	switch r.Op {
	case OpBookmarks:
		response.Bookmarks, err = ingest.Bookmarks(ctx, store, flow, connect)
	case OpRowErrors:
		response.RowErrors, err = deadletter.List(store)
	case OpViews:
		response.Views, err = ingest.Views(store)
	case OpReload, OpRetry:
		err = r.Reread().Note(store)
	default:
		err = fmt.Errorf("the flow's process does not know the request %q", r.Op)
	}
	return response, err
}

// Reread is nil for a request that changes nothing.
func (r Request) Reread() *Reread {
	if r.Op != OpReload && r.Op != OpRetry {
		return nil
	}
	return &Reread{SetAside: r.Op == OpRetry, Inputs: r.Inputs, Table: r.Table}
}

// Reread asks for rows to be read again: those that are set aside, those of
// some inputs, or else those of a table.
type Reread struct {
	SetAside bool             `json:"set_aside,omitempty"`
	Inputs   []plan.TableName `json:"inputs,omitempty"`
	Table    string           `json:"table,omitempty"`
}

// Note stores the request, for the engine's next session.
func (r Reread) Note(store *state.Store) error {
	switch {
	case r.SetAside:
		return deadletter.RequestRetry(store)
	case r.Inputs != nil:
		return ingest.RequestReloads(store, r.Inputs)
	}
	return ingest.RequestReload(store, r.Table)
}

// ErrNothingLoaded refuses to reload a table of a flow that has no progress.
func ErrNothingLoaded(name string) error {
	return connectors.WithRemedy(errors.New("the flow has loaded nothing yet"), "run: start %s", name)
}

func query(ctx context.Context, backend Backend, verb, name string, request Request) (Response, error) {
	return ask(ctx, backend, verb, name, func(job Job, ctx context.Context) (Response, error) { return job.Query(ctx, request) })
}

// Bookmarks gives a flow's Singer state, whether it runs or not.
func (c *Controller) Bookmarks(ctx context.Context, name string) (json.RawMessage, error) {
	response, err := query(ctx, c.backend, "state", name, Request{Op: OpBookmarks})
	return response.Bookmarks, err
}

// SetBookmarks replaces the Singer state of a flow that is not running.
func (c *Controller) SetBookmarks(ctx context.Context, name string, singerState json.RawMessage) (warnings []string, err error) {
	return ask(ctx, c.backend, "state", name, func(job Job, ctx context.Context) ([]string, error) { return job.SetBookmarks(ctx, singerState) })
}

// RowErrors lists the rows that a flow has set aside, whether it runs or not.
func (c *Controller) RowErrors(ctx context.Context, name string) ([]deadletter.Letter, error) {
	response, err := query(ctx, c.backend, "errors", name, Request{Op: OpRowErrors})
	return append([]deadletter.Letter{}, response.RowErrors...), err
}

// RetryRows has those rows read again from their sources. A running flow has
// tried them when it returns, and any other does at its next start.
func (c *Controller) RetryRows(ctx context.Context, name string) (tried bool, err error) {
	response, err := query(ctx, c.backend, "errors", name, Request{Op: OpRetry})
	if err != nil || !response.Running {
		return false, err
	}
	return true, c.Wait(ctx, name)
}

// ResetTable makes a flow read one table again: at once if it is running, else
// at its next start.
func (c *Controller) ResetTable(ctx context.Context, name, table string) error {
	_, err := query(ctx, c.backend, "reset", name, Request{Op: OpReload, Table: table})
	return err
}
