package cluster

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"tap/runtime/control"
)

// A question to a running flow is a short workflow of its own, on a task queue
// that only the holder polls. So it adds nothing to the flow's history.

// askTimeout is how long a question waits for a holder, which may be gone.
const askTimeout = 3 * time.Second

// question asks for rows to be read again, or else for a ticket.
type question struct {
	Version int             `json:"version"`
	Reread  *control.Reread `json:"reread,omitempty"`
}

type answer struct {
	// Ticket shows in [holding.CaughtUp] once the flow has caught up.
	Ticket  int    `json:"ticket,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// ask fails if the holder does not answer in time.
func ask(ctx context.Context, conn client.Client, inbox string, q question) (a answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q.Version = recordVersion
	options := client.StartWorkflowOptions{ID: "tap/ask/" + rand.Text(), TaskQueue: inbox, WorkflowExecutionTimeout: askTimeout}
	run, err := conn.ExecuteWorkflow(ctx, options, askWorkflow, q)
	if err == nil {
		err = run.Get(ctx, &a)
	}
	return a, err
}

// openInbox takes questions until the process ends, and tells clients where.
func (h *holder) openInbox(running context.Context) {
	name := "tap-inbox-" + rand.Text()
	_, _ = backoff.Retry(running, func() (struct{}, error) { return struct{}{}, h.newInbox(name).Start() }, // it gives up only when the flow ends
		backoff.WithBackOff(backoff.NewConstantBackOff(longestBeat)), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { h.log.Warn("cannot take commands yet", "error", err) }))
	h.mu.Lock()
	if running.Err() == nil {
		h.Progress.Holder.Inbox = name
	}
	h.mu.Unlock()
	_ = h.pulse.beat() // the engine hears of a checkpoint that cannot be taken
}

func (h *holder) newInbox(name string) worker.Worker {
	inbox := worker.New(h.conn, name, worker.Options{LocalActivityWorkerOnly: true, DeadlockDetectionTimeout: callTimeout})
	inbox.RegisterWorkflowWithOptions(func(ctx workflow.Context, q question) (a answer, err error) {
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: askTimeout})
		err = workflow.ExecuteLocalActivity(ctx, h.answer, q).Get(ctx, &a)
		return a, err
	}, workflow.RegisterOptions{Name: askWorkflow})
	return inbox
}

func (h *holder) answer(q question) (answer, error) {
	if q.Version > recordVersion {
		return answer{Refusal: errOlderWorker.Error()}, nil
	} else if q.Reread == nil {
		return answer{Ticket: h.issueTicket()}, nil
	}
	err := q.Reread.Note(h.store)
	if err == nil {
		h.runner.Engine.Restart()
		err = h.pulse.beat()
	}
	if err != nil {
		return answer{Refusal: err.Error()}, nil
	}
	return answer{}, nil
}

// issueTicket begins a wait. If that fails, so does the flow, which the client sees.
func (h *holder) issueTicket() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tickets++
	go func(ticket int) {
		if h.runner.Engine.Wait(context.Background()) != nil {
			return
		}
		h.mu.Lock()
		h.Progress.Holder.CaughtUp = max(h.Progress.Holder.CaughtUp, ticket)
		h.mu.Unlock()
		_ = h.pulse.beat()
	}(h.tickets)
	return h.tickets
}
