package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const (
	// taskTimeout is how long a step of a workflow is left with a worker that may be gone.
	taskTimeout = 5 * time.Second
	// joinGrace is how long a command waits for a first worker, which may just be starting.
	joinGrace = 3 * time.Second
)

// Start adds the flow, with the ledger, if it is missing, and takes it out again if
// no worker can begin it. A running flow is left as it is.
func (c *Client) Start(ctx context.Context, definition control.Definition, ledger deliver.MemoryLedger) error {
	name := definition.Name
	workers, err := c.countWorkers(ctx)
	if err != nil {
		return err
	}
	added, err := c.add(ctx, definition, ledger)
	if err != nil {
		return err
	}
	err = c.watch(ctx, name, func(v view) (bool, error) {
		if v.running() {
			return !v.Stopping, nil
		}
		if err := c.editForStart(&v, definition, workers); err != nil {
			return false, err
		}
		_, applied, err := c.submit(ctx, name, change{Record: v.record})
		return applied, err
	})
	if added && errors.Is(err, errNoAnswer) {
		return errors.Join(c.errNoWorker(), c.call(ctx, func(ctx context.Context, conn client.Client) error {
			return conn.TerminateWorkflow(ctx, flowIDPrefix+name, "", "no worker answered")
		}))
	} else if err != nil {
		return err
	}
	return c.awaitBeginning(ctx, name, added)
}

func (c *Client) countWorkers(ctx context.Context) (count int, err error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return 0, err
	}
	deadline := time.Now().Add(joinGrace)
	err = await.Doubling(ctx, firstPause, lastPause, func() (bool, error) {
		workers, err := c.settings.workers(ctx, conn)
		count = len(workers)
		if err == nil && count == 0 && time.Now().After(deadline) {
			err = c.errNoWorker()
		}
		return count > 0, err
	})
	return count, err
}

func (c *Client) errNoWorker() error {
	return connectors.WithRemedy(errors.New("the pool has no worker"), "start one with: tap worker %s", c.Flags())
}

// add makes the workflow of a flow that has never run, unless there is one.
func (c *Client) add(ctx context.Context, definition control.Definition, ledger deliver.MemoryLedger) (added bool, err error) {
	first := record{Version: recordVersion, Ledger: ledger, Status: control.StatusEdit}
	if first.Definition, err = json.Marshal(definition); err != nil {
		return false, err
	}
	err = c.call(ctx, func(ctx context.Context, conn client.Client) error {
		_, err := conn.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: flowIDPrefix + definition.Name, TaskQueue: taskQueue, WorkflowTaskTimeout: taskTimeout,
			Memo: map[string]any{recordMemoName: first}, WorkflowExecutionErrorWhenAlreadyStarted: true,
		}, flowWorkflow, first)
		return err
	})
	if is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		return false, nil
	}
	return err == nil, err
}

// editForStart edits a record for a start. The flow's steps stay, as its progress belongs to them.
func (c *Client) editForStart(v *view, given control.Definition, workers int) (err error) {
	v.definition.DataSources, v.definition.Targets, v.definition.Shared = given.DataSources, given.Targets, given.Shared
	if v.Definition, err = json.Marshal(v.definition); err != nil {
		return err
	}
	v.divide(v.definition.SavedFlow)
	// Workers take turns, so within two rounds each has been asked.
	v.MaxDeclines, v.Lease, v.Schedule = 2*workers-1, cmp.Or(c.settings.Lease, v.Lease, DefaultLease), v.definition.Schedule
	v.begin()
	return nil
}

// awaitBeginning returns once every group is connected, or with the reason why
// not. A flow that has only just been added, and never began, is then taken out.
func (c *Client) awaitBeginning(ctx context.Context, name string, added bool) error {
	return c.watch(ctx, name, func(v view) (bool, error) {
		switch {
		case v.Groups != nil && v.all(func(group progress) bool { return group.Began }):
			return true, nil
		case v.running():
			return false, nil
		case v.Fault == nil:
			return false, control.ErrStoppedEarly
		}
		failure := errors.New(v.status().Error)
		if added && !v.hasProgress() {
			// A plain fault comes from before the engine, which alone makes anything at a source.
			if _, _, err := c.submit(ctx, name, change{Record: v.record, Release: v.Fault.Sealed != nil, Delete: true}); err != nil {
				return false, fmt.Errorf("%w\nand the flow is left on the cluster: %w", failure, err)
			}
		}
		return false, failure
	})
}

// answerTimeout is how long the pool may take to accept a command, which allows for a worker that is gone.
const answerTimeout = 3 * taskTimeout

var errNoAnswer = connectors.WithRemedy(errors.New("no worker has answered, so the command is unfinished, and part of it may take effect once one does"),
	"start one with tap worker, and run the command again")

func isNotFound(err error) bool { return errors.Is(err, home.ErrNotFound) }

// submit hands an edited record to the workflow. It is not applied if that has changed meanwhile.
func (c *Client) submit(ctx context.Context, name string, edited change) (warnings []string, applied bool, err error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, false, err
	}
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	update, err := conn.UpdateWorkflow(limited, client.UpdateWorkflowOptions{
		WorkflowID: flowIDPrefix + name, UpdateName: changeUpdate, Args: []any{edited}, WaitForStage: client.WorkflowUpdateStageAccepted,
	})
	if is[*client.WorkflowUpdateServiceTimeoutOrCanceledError](err) && ctx.Err() == nil {
		return nil, false, errNoAnswer
	} else if err == nil {
		err = update.Get(ctx, &warnings)
	}
	if refusal, refused := errors.AsType[*temporal.ApplicationError](err); refused && refusal.Type() == conflictType {
		return nil, false, nil
	}
	return warnings, err == nil, c.settings.explain(ctx, err)
}

// edit changes the record of a flow that is not running. Its warnings tell of what could not be freed at the sources.
func (c *Client) edit(ctx context.Context, name string, edit func(view) (change, error)) (warnings []string, err error) {
	if _, err := c.countWorkers(ctx); err != nil {
		return nil, err
	}
	err = c.watch(ctx, name, func(v view) (applied bool, err error) {
		if v.running() {
			return false, connectors.WithRemedy(errors.New("the flow has been started meanwhile"), "first run: stop %s", name)
		}
		edited, err := edit(v)
		if err == nil {
			warnings, applied, err = c.submit(ctx, name, edited)
		}
		return applied, err
	})
	return warnings, err
}

// Replace stores a new definition. The flow keeps its id, and one that waits for its schedule goes on waiting.
func (c *Client) Replace(ctx context.Context, definition control.Definition, reset bool) ([]string, error) {
	return c.edit(ctx, definition.Name, func(v view) (_ change, err error) {
		definition.ID = v.definition.ID
		if !reset {
			definition.FormerSources = sourcesGivenUp(v.definition, definition)
		}
		waits := v.Schedule != ""
		v.Definition, err = json.Marshal(definition)
		if reset {
			v.discard()
		}
		if waits {
			v.Schedule = definition.Schedule
		}
		if v.Schedule != "" {
			v.divide(definition.SavedFlow)
		}
		return change{Record: v.record, Release: reset}, err
	})
}

// sourcesGivenUp lists the data sources that earlier definitions read, and that the next does not have.
func sourcesGivenUp(last, next control.Definition) []graph.DataSource {
	read := slices.DeleteFunc(slices.Clone(last.DataSources), func(source graph.DataSource) bool { return !slices.Contains(last.Reads(), source.Name) })
	return slices.DeleteFunc(append(read, last.FormerSources...), func(source graph.DataSource) bool { return connectsTo(next.Flow, source.Name) })
}

// Reset discards a flow's progress, frees its sources, and leaves it with a status.
func (c *Client) Reset(ctx context.Context, name, status string) (warnings []string, err error) {
	workers, err := c.countWorkers(ctx)
	if err != nil {
		return nil, err
	}
	// Workers take turns, and one may lack a variable or a route that the next has.
	for range 2*workers - 1 {
		warnings, err = c.edit(ctx, name, func(v view) (_ change, err error) {
			v.discard()
			v.Status, v.definition.FormerSources = status, nil
			v.definition.Locations = nil // it will begin wherever its data sources lead by then
			v.Definition, err = json.Marshal(v.definition)
			return change{Record: v.record, Release: true}, err
		})
		if err != nil || warnings == nil {
			return nil, err
		}
	}
	return warnings, nil
}

// Delete ends the workflow of a flow that has been reset.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.edit(ctx, name, func(v view) (change, error) {
		return change{Record: v.record, Release: v.Groups != nil, Delete: true}, nil
	})
	return err
}

// Stop returns once a flow has stopped, and ends its schedule.
func (c *Client) Stop(ctx context.Context, name string) error {
	isStopped := func(v view) bool { return !v.running() && v.Schedule == "" }
	if v, err := c.read(ctx, name); err != nil || isStopped(v) {
		return err
	}
	err := c.call(ctx, func(ctx context.Context, conn client.Client) error {
		return conn.SignalWorkflow(ctx, flowIDPrefix+name, "", stopSignal, nil)
	})
	if err != nil {
		return err
	}
	deadline, heard := time.Now().Add(answerTimeout), false
	return c.watch(ctx, name, func(v view) (bool, error) {
		if heard && !v.Stopping || isStopped(v) {
			return true, nil
		}
		heard = v.Stopping
		if !heard && time.Now().After(deadline) {
			return false, errNoAnswer
		}
		return false, nil
	})
}
