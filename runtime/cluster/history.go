package cluster

import (
	"encoding/json"
	"time"

	"go.temporal.io/sdk/workflow"
)

// historyLimit is when a workflow continues as new.
type historyLimit struct{ events, bytes int }

// Only leases that end add to a history. A running flow must be interrupted to
// get a new one, so it is allowed more than one that has just stopped.
var (
	idleHistory    = historyLimit{events: 100, bytes: 2 << 20}
	runningHistory = historyLimit{events: 2_000, bytes: 12 << 20}
)

func (l historyLimit) isPassed(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetCurrentHistoryLength() > l.events || info.GetCurrentHistorySize() > l.bytes
}

// outbox keeps each workflow task under taskLimit. Leases that end together, as when
// a worker is lost, would otherwise send a record and an assignment each in one task.
type outbox struct {
	// task is the length of the history that the present task began with.
	task, bytes int
}

// add counts payloads that the present task sends in any case.
func (o *outbox) add(ctx workflow.Context, bytes int) {
	if task := workflow.GetInfo(ctx).GetCurrentHistoryLength(); task != o.task {
		*o = outbox{task: task}
	}
	o.bytes += bytes
}

// fit counts a payload if the present task has room for it. If not, it waits for the next task.
func (o *outbox) fit(ctx workflow.Context, bytes int) (fitted bool) {
	if o.add(ctx, 0); o.bytes == 0 || o.bytes+bytes <= taskLimit {
		o.add(ctx, bytes)
		return true
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	_ = workflow.Sleep(ctx, time.Millisecond) // only a cancellation fails
	return false
}

func sizeOf(payload any) int {
	encoded, _ := json.Marshal(payload) // plain data always encodes
	return len(encoded)
}
