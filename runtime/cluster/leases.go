package cluster

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"tap/runtime/control"
	"tap/runtime/deliver"
)

const (
	// forever is for the bound that Temporal wants on every activity.
	forever = 50 * 365 * 24 * time.Hour
	// longestDeclinePause bounds the pause once every worker has declined a group.
	longestDeclinePause = 15 * time.Second
)

// assignment is the input of a lease.
type assignment struct {
	Version    int                  `json:"version"`
	Definition storedDefinition     `json:"definition"`
	Ledger     deliver.MemoryLedger `json:"ledger,omitempty"`
	Split      split                `json:"split"`
	Lease      time.Duration        `json:"lease"`
	Progress   progress             `json:"progress"`
}

// run keeps every group leased until all are complete, one fails, or the flow is
// stopped. It also returns, with the flow still running, when the history is full.
func (k *keeper) run(ctx workflow.Context) {
	leases, endLeases := workflow.WithCancel(ctx)
	isOver := func() bool { return k.Stopping || k.Fault != nil || runningHistory.isPassed(ctx) }
	active := len(k.Groups)
	for group := range k.Groups {
		workflow.Go(leases, func(ctx workflow.Context) {
			k.runGroup(ctx, group, isOver)
			active--
		})
	}
	until(ctx, func() bool { return active == 0 || isOver() })
	endLeases()
	until(ctx, func() bool { return active == 0 })
	switch {
	case k.Fault != nil:
		k.Status = control.StatusError
	case k.all(progress.isComplete):
		k.Status = control.StatusComplete
	case k.Stopping:
		k.Status = control.StatusStop
	}
	k.Stopping = false
	k.publish(ctx)
}

func (k *keeper) runGroup(ctx workflow.Context, group int, isOver func() bool) {
	for declines := 0; !isOver() && !k.Groups[group].isComplete(); {
		k.lease(ctx, group)
		latest := k.Groups[group]
		if declines++; latest.Outcome != declined {
			declines = 0
		}
		if k.Fault == nil && (latest.Outcome == failed || declines >= k.Patience && !latest.Began) {
			k.Fault = latest.Fault
		}
		if !runningHistory.isPassed(ctx) { // a full one has room only for the record that ends the run
			k.publish(ctx)
		}
		if declines >= k.Patience && !isOver() {
			_ = workflow.Sleep(ctx, min(time.Duration(declines-k.Patience+1)*time.Second, longestDeclinePause)) // the loop sees a stop
		}
	}
}

// lease runs one activity to its end, and takes in the last progress that Temporal has of it.
//
// Temporal's own retries are off: to cancel an activity between two of them
// would drop its heartbeat details, and so a checkpoint that a source relies on.
func (k *keeper) lease(ctx workflow.Context, group int) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: forever, HeartbeatTimeout: k.Lease, WaitForCancellation: true,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	latest := k.Groups[group]
	latest.Outcome = interrupted
	work := assignment{k.Version, k.Definition, k.Ledger, k.Split, k.Lease, latest}
	for !k.outbox.fit(ctx, sizeOf(work)) {
		if ctx.Err() != nil {
			k.Groups[group] = latest
			return
		}
	}
	var reported progress
	err := workflow.ExecuteActivity(ctx, leaseActivity, work).Get(ctx, &reported)
	timeout, ranOut := errors.AsType[*temporal.TimeoutError](err)
	switch {
	case err == nil, ranOut && timeout.LastHeartbeatDetails(&reported) == nil:
		latest = reported
	case !ranOut && !temporal.IsCanceledError(err):
		latest.Outcome, latest.Fault = declined, &fault{Plain: err.Error()}
	}
	if ranOut {
		latest.Lost++
	}
	if err := k.absorb(latest); err != nil {
		panic(err) // a newer worker wrote it, and must take this task too
	}
	k.Groups[group].Holder = holding{}
}
