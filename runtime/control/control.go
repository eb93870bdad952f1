// Package control is what commands use to save, start, stop and watch flows.
//
// A [Controller] does what is the same everywhere, such as the checks of a save,
// and leaves the rest to its [Backend]. Package local is the back end that runs
// flows on this machine, and package cluster the one that runs them on workers.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/runtime/deliver"
	"tap/runtime/diagram"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/preview"
	"tap/runtime/verify"
)

// Backend is a place where flows run. It is safe for concurrent use, also beside
// the back ends of other processes.
type Backend interface {
	// Find takes a flow's name or id, and wraps [home.ErrNotFound] for an unknown
	// one. It also finds a flow that is saved in the home and runs elsewhere.
	Find(ctx context.Context, name string) (Job, error)
	// Flows lists the flows that run here. With an error, it still gives some.
	Flows(ctx context.Context) ([]graph.Flow, error)
	// Remote lists the flows that the back end stores outside the home.
	Remote(ctx context.Context) ([]Placed, error)
	// Save stores a flow that has passed its checks, and restarts it if it runs and has changed.
	Save(ctx context.Context, flow home.SavedFlow, inputs []plan.Input, options SaveOptions) (warnings []string, err error)
	// KeepsState is false if the state of a flow's operators is lost whenever it moves to another machine.
	KeepsState() bool

	// Rehearse gives the error with which Save would refuse a flow, and stores nothing. From then on, Remote
	// and Rehearse answer as if it had been saved and started, and after RehearseDelete as if it had been deleted.
	Rehearse(ctx context.Context, flow home.SavedFlow, options SaveOptions) error
	RehearseDelete(name string)
}

// Job is a flow as a [Backend] has just found it, and serves one command. A method
// does what the [Controller]'s of the same name describes, or wraps [ErrLocalOnly].
type Job interface {
	Flow() graph.Flow
	// Recorded gives the definition, the status and the ledger as they were last stored, and creates no file.
	Recorded() (Placed, error)
	// CheckPlace gives an [ElsewhereError] for a flow of another back end. It must
	// succeed before any of the methods below is called.
	CheckPlace(ctx context.Context) error

	Start(ctx context.Context) error
	// Resume is Start for tap's own purposes, which hands over nothing new.
	Resume(ctx context.Context) error
	// Stop is [Controller.Pause], and End is [Controller.Stop].
	Stop(ctx context.Context) error
	End(ctx context.Context) error
	Wait(ctx context.Context) error
	Status(ctx context.Context) (Observation, error)
	Logs(ctx context.Context, lines int, follow bool, w io.Writer) error
	Kill(ctx context.Context) (pid int, err error)
	Reset(ctx context.Context) (warnings []string, err error)
	Delete(ctx context.Context) (warnings []string, err error)
	// Retire is Reset for a flow that is not to run again. Its status is then stop.
	Retire(ctx context.Context) (warnings []string, err error)

	// Query carries out a request on the flow's state, whether it runs or not.
	Query(ctx context.Context, request Request) (Response, error)
	SetBookmarks(ctx context.Context, singerState json.RawMessage) (warnings []string, err error)
	// VerifyConfig has the connections, the ledger and the shared tables that the
	// flow runs with. The flow has a folder in the home when it returns.
	VerifyConfig(ctx context.Context) (verify.Config, error)
}

// ErrLocalOnly refuses a command that needs the flow's process or folder.
var ErrLocalOnly = errors.New("this is not available for flows on a cluster")

// ElsewhereError is about a flow that runs on another back end.
type ElsewhereError struct {
	Err error
	// Status is [StatusOnCluster] or [StatusLocal].
	Status string
}

func (e ElsewhereError) Error() string { return e.Err.Error() }

// MaxGroups is the most that a flow may be split into, since all share one record on the cluster.
const MaxGroups = 32

// Definition is all that a machine with an empty home needs to run a flow.
type Definition struct {
	home.SavedFlow
	DataSources []graph.DataSource `json:"data_sources"`
	// FormerSources are those that a change took out of the flow, and that may still keep a log for it.
	FormerSources []graph.DataSource `json:"former_sources,omitempty"`
	// Shared has the targets that other flows write too.
	Shared []graph.TableRef `json:"shared,omitempty"`
}

// Tables implements [engine.Peers].
func (d Definition) Tables() ([]graph.TableRef, error) { return d.Shared, nil }

// Share implements [engine.Peers]. A flow is handed to a cluster only if no other there owns one of its tables.
func (Definition) Share(context.Context, graph.TableRef, connectors.Sink) (bool, error) {
	return true, nil
}

// Placed is a flow as its back end stores it.
type Placed struct {
	Definition
	Observed Observation
	Ledger   deliver.MemoryLedger
}

// Controller acts on the flows of one home and one back end. It is safe for
// concurrent use. Its methods take a flow's name or id.
type Controller struct {
	home    *home.Home
	backend Backend
}

// New makes a controller.
func New(h *home.Home, backend Backend) *Controller { return &Controller{home: h, backend: backend} }

// Home is the home that the flows are saved in.
func (c *Controller) Home() *home.Home { return c.home }

// ask finds a flow, and labels the error of what is done to it, as in "start orders: ...".
func ask[T any](ctx context.Context, backend Backend, verb, name string, do func(Job, context.Context) (T, error)) (result T, err error) {
	job, err := backend.Find(ctx, name)
	if err != nil {
		return result, fmt.Errorf("%s: %w", verb, err)
	}
	if err = job.CheckPlace(ctx); err == nil {
		result, err = do(job, ctx)
	}
	switch {
	case errors.Is(err, ErrLocalOnly):
		err = fmt.Errorf("%s: %w", verb, err)
	case err != nil:
		err = fmt.Errorf("%s %s: %w", verb, job.Flow().Name, err)
	}
	return result, err
}

// act is [ask] for a command with no result.
func act(ctx context.Context, backend Backend, verb, name string, do func(Job, context.Context) error) error {
	_, err := ask(ctx, backend, verb, name, func(job Job, ctx context.Context) (any, error) { return nil, do(job, ctx) })
	return err
}

// Flow finds the definition that the controller's methods act on.
func (c *Controller) Flow(ctx context.Context, name string) (graph.Flow, error) {
	job, err := c.backend.Find(ctx, name)
	if err != nil {
		return graph.Flow{}, err
	}
	return job.Flow(), nil
}

// Flows lists the flows of the back end. With an error, it still gives some.
func (c *Controller) Flows(ctx context.Context) ([]graph.Flow, error) { return c.backend.Flows(ctx) }

// Start runs a flow in a process of its own, which outlives this one. It returns
// once the flow is connected and holds its log position, or waits for another
// flow, or with the reason why not. Starting a running flow changes nothing.
func (c *Controller) Start(ctx context.Context, name string) error {
	return act(ctx, c.backend, "start", name, func(job Job, ctx context.Context) error {
		if err := c.checkNotRetired(ctx, job); err != nil {
			return err
		}
		return job.Start(ctx)
	})
}

// Stop ends a flow's process cleanly, and returns once it is gone. Stopping a
// flow that is not running only suspends its schedule and its restarts.
func (c *Controller) Stop(ctx context.Context, name string) error {
	return act(ctx, c.backend, "stop", name, Job.End)
}

// Pause is Stop for tap's own purposes, which is no event for the flows that depend on this one.
func (c *Controller) Pause(ctx context.Context, name string) error {
	return act(ctx, c.backend, "stop", name, Job.Stop)
}

// Wait returns once the initial load is done and all that the sources had
// committed before the call is in the target. It fails with the flow's error if
// there is one, and wraps the error of ctx if that ends first.
func (c *Controller) Wait(ctx context.Context, name string) error {
	return act(ctx, c.backend, "wait", name, Job.Wait)
}

// Logs writes the last lines of a flow's log, or with a negative count all of
// its newest file. With follow it goes on, across rotations, until ctx ends.
func (c *Controller) Logs(ctx context.Context, name string, lines int, follow bool, w io.Writer) error {
	return act(ctx, c.backend, "logs", name, func(job Job, ctx context.Context) error { return job.Logs(ctx, lines, follow, w) })
}

// Kill ends a flow's process as a crash would, and returns once it is gone.
func (c *Controller) Kill(ctx context.Context, name string) (pid int, err error) {
	return ask(ctx, c.backend, "kill", name, Job.Kill)
}

// Reset discards a stopped flow's progress, so that its next start loads
// everything again. The target keeps its rows, and the flow its claim on them.
// It warns of what stays on a server that a data source no longer leads to.
func (c *Controller) Reset(ctx context.Context, name string) (warnings []string, err error) {
	return ask(ctx, c.backend, "reset", name, Job.Reset)
}

// Delete stops a flow, frees what it holds at its sources and forgets it. The
// target keeps its rows. A source that cannot be reached gives a warning.
func (c *Controller) Delete(ctx context.Context, name string) (warnings []string, err error) {
	return ask(ctx, c.backend, "delete", name, Job.Delete)
}

// Preview works out the first rows that a flow would write, whether it is saved
// or not. log takes what its scripts log, and the connectors' warnings.
func (c *Controller) Preview(ctx context.Context, flow graph.Flow, options preview.Options, log io.Writer) (preview.Result, error) {
	reading := flow
	reading.Steps = slices.DeleteFunc(slices.Clone(flow.Steps), func(step graph.Step) bool { return step.Write != nil })
	if roles := c.home.CheckRoles(reading); roles.Err() != nil {
		return preview.Result{}, roles.Err()
	}
	logger := rowtext.Logger(log, slog.LevelInfo)
	return preview.Run(ctx, flow, c.home.Reader(logger), logger, options)
}

// Diagram describes a flow, which need be neither saved nor complete. The
// warnings say what its data sources could not tell, and what a save would refuse.
func (c *Controller) Diagram(ctx context.Context, flow graph.Flow) (picture diagram.Diagram, warnings []string, err error) {
	status := Status{Status: statusUnsaved}
	saved, err := c.home.Flow(flow.Name)
	flow.ID = saved.ID
	if err == nil && Identical(saved, flow) {
		status, err = c.Status(ctx, saved.ID)
	}
	if err != nil && !errors.Is(err, home.ErrNotFound) {
		return picture, nil, err
	}
	picture = diagram.Of(flow, status.Status, status.Steps)
	warnings = picture.Survey(ctx, flow, c.home.Connector(nil))
	return picture, warnings, ctx.Err()
}
