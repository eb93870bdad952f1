package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/meter"
	"tap/runtime/plan"
)

// exitFenced is the exit status of a holder that has lost its lease or its worker.
const exitFenced = 3

// holder is this process in its role as the runner of one group of a flow.
type holder struct {
	holderInput
	definition control.Definition
	flow       graph.Flow
	log        *slog.Logger
	logged     *logBuffer
	conn       client.Client
	heartbeat  *heartbeat

	mu sync.Mutex
	// store and runner are nil until the checkpoint has been restored.
	store    heldStore
	portable engine.Portable
	runner   *control.Runner
	ledger   deliver.MemoryLedger
	tickets  int
}

// Hold runs the lease that a worker has written to in, until that ends or ctx
// does. The process must exit when it returns, and Hold exits it at once if the
// lease or the worker is lost: nothing gentler is sure to stop a write.
func Hold(ctx context.Context, here *home.Home, in io.Reader, out io.Writer, log *slog.Logger) error {
	h, input := &holder{log: log}, json.NewDecoder(in)
	if err := input.Decode(&h.holderInput); err != nil {
		return fmt.Errorf("read the worker's job: %w", err)
	}
	var unreadable error
	h.definition, unreadable = decodeDefinition(h.Definition)
	h.flow, h.ledger = h.Split.flowOf(h.definition.Flow, h.Progress.Group), h.Ledger
	h.logged = newLogBuffer(h.Progress.Log, h.Key, h.flow.ID, h.Split.Groups)
	h.log = slog.New(slog.NewMultiHandler(log.Handler(), slog.NewTextHandler(h.logged, &slog.HandlerOptions{ReplaceAttr: inUTC})))
	h.log = h.log.With("flow", h.flow.Name, "group", h.Progress.Group+1, "pid", os.Getpid())
	h.Progress.Holder, h.Progress.Fault = leaseState{Worker: h.Worker}, nil
	h.Progress.Figures.Phase, h.Progress.Figures.QPS, h.Progress.Figures.Loaded = string(meter.PhaseConnecting), 0, false
	h.Progress.Figures.WaitingFor = nil
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for leave := false; input.Decode(&leave) == nil; {
			stop()
		}
		h.fence(errors.New("its worker is gone"))
	}()
	conn, err := h.Settings.dial(context.WithoutCancel(ctx), h.Worker, warningsOf(h.log))
	if err != nil {
		h.end(ctx, declined, plainError{err})
		return json.NewEncoder(out).Encode(h.Progress)
	}
	h.conn, h.heartbeat = conn, &heartbeat{lease: h.Lease, renew: h.renew, measure: h.measure, onStop: stop, onLoss: h.fence}
	h.heartbeat.start()
	if unreadable != nil {
		h.end(ctx, declined, plainError{unreadable})
	} else if err := h.prepare(ctx, here); err != nil {
		h.end(ctx, declined, plainError{err})
	} else {
		h.run(ctx, here.ConnectorOf(h.definition.DataSources, h.log))
	}
	_ = h.heartbeat.beat() // the last checkpoint that fitted stands
	last, _ := h.measure()
	return json.NewEncoder(out).Encode(last)
}

// fence gives the log only a moment, as whatever reads that may be stuck.
func (h *holder) fence(cause error) {
	time.AfterFunc(10*time.Millisecond, func() { os.Exit(exitFenced) })
	h.log.Error("flow fenced off", "cause", cause)
	os.Exit(exitFenced)
}

// plainError is one from before any row was read.
type plainError struct{ error }

// prepare finds out whether this worker can run the flow, and changes nothing in any database.
func (h *holder) prepare(ctx context.Context, here *home.Home) error {
	connect := here.ConnectorOf(slices.Concat(h.definition.DataSources, h.definition.FormerSources), h.log)
	var findings connectors.Findings
	for _, source := range h.definition.DataSources {
		conn, err := connect(ctx, source.Name, 0)
		findings.Refuse(err)
		if err == nil {
			findings.Refuse(errors.Join(h.checkOwnLog(source.Name, conn), conn.Close()))
		}
	}
	if err := findings.Err(); err != nil {
		return err
	}
	store, ref, err := h.openStore(diskOf(here))
	if err != nil {
		return err
	}
	h.portable.Keep = func(context.Context) error { return h.heartbeat.beat() }
	group := h.Progress.Group
	if h.Split.Groups > 1 {
		h.portable.Writes = func(table string) bool { return h.Split.groupOf(table) == group }
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Progress.Store = ref
	h.store, h.runner = store, control.NewRunner(engine.Config{
		Flow: h.flow, Revision: h.definition.Revision, Store: store.Store, Log: h.log, Connect: connect, Ledger: h, Peers: h.definition, Portable: &h.portable,
		Secrets: func() string { return home.DigestOfFiles(h.definition.DataSources) },
	})
	return nil
}

// openStore goes on in the group's last store if that is here, and else makes one from the checkpoint.
func (h *holder) openStore(here disk) (heldStore, storeRef, error) {
	last := h.Progress.Store
	checkpoint, err := h.Progress.openCheckpoint(h.Key, h.flow.ID)
	if err != nil {
		return heldStore{}, last, err
	}
	lost := errors.New("it is on another worker's disk")
	if last.Disk == h.Disk {
		var store heldStore
		if store, lost = here.reopen(last.Name, checkpoint); lost == nil {
			return store, last, nil
		}
	}
	if last.HasState {
		h.log.Warn("the flow's state is not at hand, so it reloads", "cause", lost)
	}
	next := storeRef{Disk: h.Disk, Name: rand.Text()}
	store, err := here.create(next.Name, storeOwner{recordVersion, h.Settings.namespace(), h.flow.Name})
	if err == nil {
		err = engine.Restore(store.Store, checkpoint)
	}
	return store, next, err
}

// checkOwnLog refuses groups that would let go of each other's unread changes.
func (h *holder) checkOwnLog(dataSource string, conn connectors.Conn) error {
	retainer, retains := conn.(connectors.Retainer)
	if !retains || retainer.SharedHold() == "" || h.Split.Groups == 1 || !h.flow.FollowsChanges() || !slices.Contains(h.flow.Reads(), dataSource) {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%s: %s serves one reader, and the flow has %d groups", dataSource, retainer.SharedHold(), h.Split.Groups),
		"leave out split(), or use a data source that names no slot")
}

func (h *holder) run(ctx context.Context, connect plan.Connect) {
	h.log.Info("flow started", "worker", h.Worker)
	result := make(chan error, 1)
	go func() { result <- h.runAfterEvents(ctx, connect) }()
	var err error
	select {
	case err = <-result:
	case <-h.runner.Engine.Ready():
		go h.openInbox(ctx)
		err = <-result
	}
	ready := await.IsClosed(h.runner.Engine.Ready())
	switch {
	case err == nil && h.runner.Complete():
		h.end(ctx, completed, nil)
	case err == nil:
		h.end(ctx, interrupted, nil)
	case !ready && connectors.IsTransient(err):
		h.end(ctx, declined, err)
	default:
		h.end(ctx, failed, err)
	}
}

// end notes how the lease has ended.
func (h *holder) end(ctx context.Context, how outcome, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if how == declined && ctx.Err() != nil {
		how, cause = interrupted, nil
	}
	h.Progress.Outcome, h.Progress.Fault, h.Progress.Holder.Inbox = how, nil, ""
	switch {
	case cause == nil:
		h.log.Info("flow ended", "complete", how == completed)
		return
	case is[plainError](cause):
		h.Progress.Fault = plainFault(h.Worker, cause)
	default:
		h.Progress.Fault = h.Key.sealFault(h.Worker, cause.Error())
	}
	h.log.Error("flow "+string(how), "error", cause)
}

// measure brings the progress up to date. If no checkpoint can be taken, it keeps the last.
func (h *holder) measure() (progress, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Progress.Log = h.logged.tail()
	if h.runner == nil {
		return h.Progress, nil
	}
	var figures control.Status
	if _, ready := h.runner.Measure(&figures); ready {
		if h.Progress.Outcome == interrupted {
			h.Progress.Fault = nil
			if figures.Error != "" {
				h.Progress.Fault = h.Key.sealFault(h.Worker, figures.Error)
			}
		}
		figures.Error, h.Progress.Store.HasState = "", h.portable.HasState()
		h.Progress.Figures, h.Progress.Began, h.Progress.HasProgress = figures, true, true
		h.Progress.HasLoaded = h.Progress.HasLoaded || figures.Loaded
	}
	if h.store.Err() != nil {
		h.Progress.Store = storeRef{}
	}
	checkpoint, err := sealCheckpoint(h.store.Store, h.Key, h.flow.ID, h.Split.Groups)
	if err == nil {
		h.Progress.Checkpoint = checkpoint
	}
	return h.Progress, err
}

// Load implements [deliver.Ledger].
func (h *holder) Load() ([]byte, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.ledger), nil
}

// Save implements [deliver.Ledger].
func (h *holder) Save(content []byte) error {
	groups := h.Split.Groups
	if grown, limit := len(content)-len(h.Ledger), perLease(maxLedgerBytes, groups); len(h.Ledger)+grown*groups > limit {
		return connectors.WithRemedy(fmt.Errorf("it is past the %d kB that a cluster allows", limit>>10), "%s", remedyForSize(groups))
	}
	changes, err := h.Ledger.Changes(content)
	if err != nil {
		return err
	}
	h.mu.Lock()
	h.ledger, h.Progress.Holder.LedgerChanges = content, changes
	h.mu.Unlock()
	return h.heartbeat.beat()
}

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
	// Ticket shows in [leaseState.CaughtUp] once the flow has caught up.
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
		backoff.WithBackOff(backoff.NewConstantBackOff(longestInterval)), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { h.log.Warn("cannot take commands yet", "error", err) }))
	h.mu.Lock()
	if running.Err() == nil {
		h.Progress.Holder.Inbox = name
	}
	h.mu.Unlock()
	_ = h.heartbeat.beat() // the engine hears of a checkpoint that cannot be taken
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
	err := q.Reread.Note(h.store.Store)
	if err == nil {
		h.runner.Engine.Restart()
		err = h.heartbeat.beat()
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
		_ = h.heartbeat.beat()
	}(h.tickets)
	return h.tickets
}
