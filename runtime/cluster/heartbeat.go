package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
)

// longestInterval bounds how stale a status is, and how much a failover replays.
const longestInterval = time.Second

// heartbeat keeps a lease alive, and stores progress with each beat.
//
// Temporal hands the lease on a whole term after it has received the last
// heartbeat. The holder gives up two thirds of a term after it has sent that one,
// by this machine's monotonic clock. The rest is for writes in flight to land.
type heartbeat struct {
	lease time.Duration
	// renew sends one heartbeat.
	renew func(context.Context, *common.Payloads) (stop bool, err error)
	// measure gives what to store, even with an error.
	measure func() (progress, error)
	// onStop is called if the flow is to stop cleanly. onLoss must end the process.
	onStop func()
	onLoss func(cause error)

	// mu keeps heartbeats in order, so that no checkpoint replaces a newer one.
	mu     sync.Mutex
	expiry *time.Timer
}

func (b *heartbeat) deadline() time.Duration { return b.lease * 2 / 3 }

func (b *heartbeat) interval() time.Duration { return min(longestInterval, b.lease/8) }

// start returns once the lease is known to be this process's, and renews it from then on.
func (b *heartbeat) start() {
	b.expiry = time.AfterFunc(b.deadline(), func() { b.onLoss(errors.New("the lease could not be renewed in time")) })
	_ = b.beat() // the engine hears of a checkpoint that cannot be taken when it needs one
	go func() {
		for range time.Tick(b.interval()) {
			_ = b.beat()
		}
	}()
}

// beat returns once Temporal has stored the present progress, or else never.
func (b *heartbeat) beat() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	latest, incomplete := b.measure()
	details, err := converter.GetDefaultDataConverter().ToPayloads(latest)
	if err != nil {
		return err
	}
	for !b.send(details) {
		time.Sleep(b.interval())
	}
	return incomplete
}

func (b *heartbeat) send(details *common.Payloads) (stored bool) {
	ctx, cancel := context.WithTimeout(context.Background(), b.lease)
	defer cancel()
	sent := time.Now()
	stop, err := b.renew(ctx, details)
	if is[*serviceerror.NotFound](err) {
		b.onLoss(errors.New("the lease has been handed on"))
	}
	if err != nil {
		return false
	}
	b.expiry.Reset(time.Until(sent.Add(b.deadline())))
	if stop {
		b.onStop()
	}
	return true
}

// renew calls the service itself, as the library's heartbeat returns before it is sent.
func (h *holder) renew(ctx context.Context, details *common.Payloads) (stop bool, err error) {
	answer, err := h.conn.WorkflowService().RecordActivityTaskHeartbeat(ctx, &workflowservice.RecordActivityTaskHeartbeatRequest{
		Namespace: h.Settings.namespace(), TaskToken: h.Token, Identity: h.Worker, Details: details,
	})
	return answer.GetCancelRequested(), err
}
