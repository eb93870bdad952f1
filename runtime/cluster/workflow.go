package cluster

import (
	"encoding/json"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"tap/runtime/control"
	"tap/runtime/graph"
)

// conflictType marks the refusal of a change that was made to an outdated record.
const conflictType = "conflict"

// change replaces the record of a flow that is not running.
type change struct {
	Record record `json:"record"`
	// Release frees what the flow has held at its sources so far, and Delete then ends the workflow.
	Release bool `json:"release,omitempty"`
	Delete  bool `json:"delete,omitempty"`
}

// keeper is the state of a flow's workflow.
type keeper struct {
	record
	changing, deleted bool
	// published is the revision that clients see.
	published int
	outbox    outbox
}

// keepFlow is the workflow of one flow.
func (w *Worker) keepFlow(ctx workflow.Context, stored json.RawMessage) error {
	first, err := decodeUpTo[record](recordVersion, stored)
	if err != nil {
		panic(err) // this fails only the task, which another worker may then take
	}
	// A cancellation would lose the checkpoints, so only delete ends a flow.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	k, stops := &keeper{record: first, published: first.Revision}, workflow.GetSignalChannel(ctx, stopSignal)
	apply := func(ctx workflow.Context, c change) ([]string, error) { return k.apply(ctx, c, w) }
	if err := workflow.SetUpdateHandlerWithOptions(ctx, changeUpdate, apply, workflow.UpdateHandlerOptions{Validator: k.validate}); err != nil {
		return err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for stops.Receive(ctx, nil) {
			k.Schedule, k.Stopping = "", k.Status == control.StatusRunning
			k.publish(ctx)
		}
	})
	for {
		if k.Status == control.StatusRunning {
			k.run(ctx)
		} else {
			k.idle(ctx)
		}
		if over, err := k.settle(ctx, stops); over {
			return err
		}
	}
}

// settle lets every command finish, and ends this run of the workflow if the flow is deleted or the history is long.
func (k *keeper) settle(ctx workflow.Context, stops workflow.ReceiveChannel) (over bool, err error) {
	for {
		until(ctx, func() bool { return stops.Len() == 0 && workflow.AllHandlersFinished(ctx) && k.published == k.Revision })
		if k.deleted || !idleHistory.isPassed(ctx) {
			return k.deleted, nil
		} else if k.outbox.fit(ctx, 2*sizeOf(k.record)) { // as the next run's input, and as its memo
			return true, workflow.NewContinueAsNewError(ctx, flowWorkflow, k.record)
		}
	}
}

// until is for a context that is never cancelled.
func until(ctx workflow.Context, condition func() bool) { _ = workflow.Await(ctx, condition) }

// publish shows the record to clients. Calls that have to wait for a later task share one memo.
func (k *keeper) publish(ctx workflow.Context) {
	for k.Revision++; k.published != k.Revision; {
		if !k.outbox.fit(ctx, sizeOf(k.record)) {
			continue
		}
		k.published = k.Revision
		if err := workflow.UpsertMemo(ctx, map[string]any{recordMemoName: k.record}); err != nil {
			panic(err) // plain data always encodes
		}
	}
}

func (k *keeper) validate(c change) error {
	if c.Record.Version > recordVersion {
		return errOlderWorker
	}
	if k.changing || k.deleted || k.Status == control.StatusRunning || c.Record.Revision != k.Revision {
		return temporal.NewApplicationError("the flow has changed meanwhile", conflictType)
	}
	return nil
}

// apply discards progress before it frees the sources, so that no position is
// left whose changes they have stopped keeping.
func (k *keeper) apply(ctx workflow.Context, c change, w *Worker) (warnings []string, err error) {
	before := k.record
	k.record, k.changing = c.Record, true
	k.outbox.add(ctx, sizeOf(c)) // its acceptance quotes it
	k.publish(ctx)
	if c.Release {
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: releaseTimeout})
		if err := workflow.ExecuteLocalActivity(ctx, w.release, before.Definition).Get(ctx, &warnings); err != nil {
			warnings = []string{"what the flow holds at its sources may be left there: " + err.Error()}
		}
	}
	k.changing, k.deleted = false, c.Delete
	return warnings, nil
}

// idle waits for a change, or begins the next scheduled run.
func (k *keeper) idle(ctx workflow.Context) {
	revision := k.Revision
	changed := func() bool { return k.Revision != revision }
	now := workflow.Now(ctx).UTC()
	next, _ := graph.NextRun(k.Schedule, now) // only an empty one fails
	if next.IsZero() {
		until(ctx, changed)
	} else if _, _ = workflow.AwaitWithTimeout(ctx, next.Sub(now), changed); !changed() {
		k.begin()
		k.publish(ctx)
	}
}
