package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/deliver"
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
		if err := c.ready(&v, definition, workers); err != nil {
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
		if count = len(workers); err == nil && count == 0 && time.Now().After(deadline) {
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

// ready edits a record for a start. The flow's steps stay, as its progress belongs to them.
func (c *Client) ready(v *view, given control.Definition, workers int) (err error) {
	v.definition.DataSources, v.definition.Targets, v.definition.Shared = given.DataSources, given.Targets, given.Shared
	if v.Definition, err = json.Marshal(v.definition); err != nil {
		return err
	}
	v.divide(v.definition.SavedFlow)
	// Workers take turns, so within two rounds each has been asked.
	v.Patience, v.Lease, v.Schedule = 2*workers-1, cmp.Or(c.settings.Lease, v.Lease, DefaultLease), v.definition.Schedule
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
