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

// longestBeat bounds how stale a status is, and how much a failover replays.
const longestBeat = time.Second

// pulse keeps a lease alive, and stores progress with each heartbeat.
//
// Temporal hands the lease on a whole term after it has received the last
// heartbeat. The pulse gives up two thirds of a term after it has sent that one,
// by this machine's monotonic clock. The rest is for writes in flight to land.
type pulse struct {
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

func (p *pulse) patience() time.Duration { return p.lease * 2 / 3 }

func (p *pulse) interval() time.Duration { return min(longestBeat, p.lease/8) }

// start returns once the lease is known to be this process's, and renews it from then on.
func (p *pulse) start() {
	p.expiry = time.AfterFunc(p.patience(), func() { p.onLoss(errors.New("the lease could not be renewed in time")) })
	_ = p.beat() // the engine hears of a checkpoint that cannot be taken when it needs one
	go func() {
		for range time.Tick(p.interval()) {
			_ = p.beat()
		}
	}()
}

// beat returns once Temporal has stored the present progress, or else never.
func (p *pulse) beat() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	latest, incomplete := p.measure()
	details, err := converter.GetDefaultDataConverter().ToPayloads(latest)
	if err != nil {
		return err
	}
	for !p.send(details) {
		time.Sleep(p.interval())
	}
	return incomplete
}

func (p *pulse) send(details *common.Payloads) (stored bool) {
	ctx, cancel := context.WithTimeout(context.Background(), p.lease)
	defer cancel()
	sent := time.Now()
	stop, err := p.renew(ctx, details)
	if is[*serviceerror.NotFound](err) {
		p.onLoss(errors.New("the lease has been handed on"))
	}
	if err != nil {
		return false
	}
	p.expiry.Reset(time.Until(sent.Add(p.patience())))
	if stop {
		p.onStop()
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
