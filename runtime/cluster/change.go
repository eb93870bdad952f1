package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/home"
)

// answerTimeout is how long the pool may take to accept a command, which allows for a worker that is gone.
const answerTimeout = 3 * taskTimeout

var errNoAnswer = connectors.WithRemedy(errors.New("no worker has answered, so the command may take effect only once one does"), "start one with tap worker, and see status")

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
		waits := v.Schedule != ""
		if v.Definition, err = json.Marshal(definition); reset {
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

// Reset discards a flow's progress, and frees its sources.
func (c *Client) Reset(ctx context.Context, name string) ([]string, error) {
	return c.edit(ctx, name, func(v view) (change, error) {
		v.discard()
		return change{Record: v.record, Release: true}, nil
	})
}

// Delete is Reset, and then ends the flow's workflow.
func (c *Client) Delete(ctx context.Context, name string) ([]string, error) {
	return c.edit(ctx, name, func(v view) (change, error) {
		v.discard()
		return change{Record: v.record, Release: true, Delete: true}, nil
	})
}

// Stop returns once a flow has stopped, and ends its schedule.
func (c *Client) Stop(ctx context.Context, name string) error {
	isStopped := func(v view) bool { return !v.running() && v.Schedule == "" }
	if v, err := c.look(ctx, name); err != nil || isStopped(v) {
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
		if heard = v.Stopping; !heard && time.Now().After(deadline) {
			return false, errNoAnswer
		}
		return false, nil
	})
}
