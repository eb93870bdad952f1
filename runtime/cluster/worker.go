package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/ingest"
)

const (
	// leaveTimeout is how long a worker's flows get to stop cleanly when it leaves.
	leaveTimeout = 40 * time.Second
	// releaseTimeout bounds the freeing of a flow's sources.
	releaseTimeout = 45 * time.Second
)

// Worker is a member of a pool.
type Worker struct {
	Settings Settings
	// Home has the drivers, and keeps the state of the flows that run here.
	Home *home.Home
	// Command starts a process that calls [Hold].
	Command []string
	Log     *slog.Logger

	name string
	disk string
	key  Key
}

// Run joins the pool. When ctx ends, it stops its flows cleanly and hands them to the others.
func (w *Worker) Run(ctx context.Context) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	w.name = fmt.Sprintf("%s:%d", host, os.Getpid())
	conn, err := w.Settings.dial(ctx, w.name, warningsOf(w.Log))
	if err != nil {
		return err
	}
	defer conn.Close()
	if w.key, err = w.agreeOnKey(ctx, conn); err != nil {
		return err
	}
	if w.disk, err = diskOf(w.Home).id(); err != nil {
		return fmt.Errorf("make the folder for the state of flows: %w", err)
	}
	fatal := make(chan error, 1)
	pollers, err := w.newPollers(conn, fatal)
	if err != nil {
		return err
	}
	defer stopTogether(pollers)
	for _, poller := range pollers {
		if err := poller.Start(); err != nil {
			return w.Settings.explain(ctx, err)
		}
	}
	go w.keepSweeping(ctx, &Client{settings: w.Settings, conn: conn})
	w.awaitListing(ctx, conn)
	w.Log.Info("joined the pool", "worker", w.name, "temporal", w.Settings.Address, "namespace", w.Settings.namespace())
	select {
	case <-ctx.Done():
		w.Log.Info("leaving the pool", "worker", w.name)
		return nil
	case err := <-fatal:
		return w.Settings.explain(ctx, err)
	}
}

// newPollers gives one for the pool's task queue, and one for that of the worker's disk.
func (w *Worker) newPollers(conn client.Client, fatal chan<- error) ([]worker.Worker, error) {
	returned := new(atomic.Int32)
	tuner, err := newTuner(returned)
	if err != nil {
		return nil, err
	}
	// Histories are short, and a cached one would tie a flow's commands to a worker that may be gone.
	worker.SetStickyWorkflowCacheSize(0)
	options := worker.Options{
		Identity: w.identity(), WorkerStopTimeout: leaveTimeout, DeadlockDetectionTimeout: callTimeout,
		Tuner: tuner, MaxConcurrentActivityTaskPollers: 1, DisableEagerActivities: true,
		OnFatalError: func(err error) {
			select {
			case fatal <- err:
			default:
			}
		},
	}
	pool := worker.New(conn, taskQueue, options)
	pool.RegisterWorkflowWithOptions(w.runWorkflow, workflow.RegisterOptions{Name: flowWorkflow})
	pool.RegisterActivityWithOptions(w.takeLease, activity.RegisterOptions{Name: leaseActivity})

	options.Tuner, options.DisableWorkflowWorker = nil, true
	own := worker.New(conn, diskQueuePrefix+w.disk, options)
	own.RegisterActivityWithOptions(func(ctx context.Context, stored json.RawMessage) (progress, error) {
		returned.Add(1)
		defer returned.Add(-1)
		return w.takeLease(ctx, stored)
	}, activity.RegisterOptions{Name: leaseActivity})
	return []worker.Worker{own, pool}, nil
}

// stopTogether keeps one poller from taking a flow that another has just given up.
func stopTogether(pollers []worker.Worker) {
	var stopping sync.WaitGroup
	for _, poller := range pollers {
		stopping.Go(poller.Stop)
	}
	stopping.Wait()
}

// release frees what a flow holds at its sources.
func (w *Worker) release(ctx context.Context, stored storedDefinition) (warnings []string, err error) {
	definition, err := decodeDefinition(stored)
	if err != nil {
		return []string{fmt.Sprintf("worker %s cannot free the flow's sources: %v", w.name, err)}, nil
	}
	warnings, err = control.Release(ctx, definition.Flow, w.Home.ConnectorOf(definition.DataSources, w.Log))
	for _, former := range definition.FormerSources { // the flow may not have run since it gave them up
		for _, consumer := range definition.Consumers() {
			ingest.ReleaseSources(ctx, graph.Flow{ID: consumer}, []string{former.Name}, w.Home.ConnectorOf(definition.FormerSources, w.Log), w.Log)
		}
	}
	for i, warning := range warnings {
		warnings[i] = fmt.Sprintf("worker %s: %s", w.name, warning)
	}
	return warnings, err
}

const (
	// pollLife is how long after its last poll a worker may still be there.
	pollLife = 70 * time.Second
	// alwaysListed is how many polls Temporal shows at once, one for each partition of a queue. More show as their turns come.
	alwaysListed = 4
	// keyMark comes between a worker's name and its key's fingerprint, in its identity.
	keyMark = " key "
)

func (w *Worker) identity() string { return w.name + keyMark + w.key.fingerprint() }

// agreeOnKey refuses a key that the pool does not use, which would otherwise
// come to light in a failover. The first worker makes one if it has none.
func (w *Worker) agreeOnKey(ctx context.Context, conn client.Client) (Key, error) {
	others, err := w.Settings.workers(ctx, conn)
	if err != nil {
		return "", err
	}
	key, err := findKey()
	if err != nil {
		return "", err
	}
	for _, other := range others {
		name, fingerprint, _ := strings.Cut(other.GetIdentity(), keyMark)
		if fingerprint != key.fingerprint() && time.Since(other.GetLastAccessTime().AsTime()) < pollLife {
			return "", errOtherKey(fmt.Sprintf("worker %s is in the pool, or was a minute ago, with", name))
		}
	}
	if key == "" {
		return makeKey()
	}
	return key, nil
}

// workers lists those that Temporal has heard from in the last few minutes. It goes
// by their polls for leases: with one each, fewer are hidden behind others.
func (s Settings) workers(ctx context.Context, conn client.Client) ([]*taskqueue.PollerInfo, error) {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	queue, err := conn.DescribeTaskQueue(limited, taskQueue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	return queue.GetPollers(), s.explain(ctx, err)
}

// awaitListing returns once a start would count this worker and ask it, and the next
// worker would see its key. A worker that is not listed in time works all the same.
func (w *Worker) awaitListing(ctx context.Context, conn client.Client) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = await.Doubling(ctx, firstPause, lastPause, func() (bool, error) {
		listed, err := w.Settings.workers(ctx, conn)
		isThis := func(other *taskqueue.PollerInfo) bool { return other.GetIdentity() == w.identity() }
		return len(listed) >= alwaysListed || slices.ContainsFunc(listed, isThis), err
	})
}

const (
	slots = 1_000
	// A worker holds back for pausePerLease for each lease that it has, before it asks for another.
	pausePerLease = 200 * time.Millisecond
	longestPause  = 3 * time.Second
)

// fairSlots spreads leases. Temporal gives a task to the poller that has waited
// longest, so workers with one poller each take turns. When many leases wait, as
// after a failover, the pause lets the least busy workers take the most.
type fairSlots struct {
	worker.SlotSupplier
	// returned counts the leases that came for the worker's disk, and so took no slot.
	returned *atomic.Int32
}

func (t fairSlots) ReserveSlot(ctx context.Context, info worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	held := info.NumIssuedSlots() + int(t.returned.Load())
	if err := await.Sleep(ctx, min(time.Duration(held)*pausePerLease, longestPause)); err != nil {
		return nil, err
	}
	return t.SlotSupplier.ReserveSlot(ctx, info)
}

func newTuner(returned *atomic.Int32) (worker.WorkerTuner, error) {
	fixed, err := worker.NewFixedSizeTuner(worker.FixedSizeTunerOptions{NumWorkflowSlots: slots, NumActivitySlots: slots, NumLocalActivitySlots: slots, NumNexusSlots: slots})
	if err != nil {
		return nil, err
	}
	return worker.NewCompositeTuner(worker.CompositeTunerOptions{
		ActivitySlotSupplier: fairSlots{fixed.GetActivityTaskSlotSupplier(), returned},
		WorkflowSlotSupplier: fixed.GetWorkflowTaskSlotSupplier(), LocalActivitySlotSupplier: fixed.GetLocalActivitySlotSupplier(),
		NexusSlotSupplier: fixed.GetNexusSlotSupplier(), SessionActivitySlotSupplier: fixed.GetSessionActivitySlotSupplier(),
	})
}

// holderInput is what a worker writes to a holder's standard input. It keeps that open,
// so the holder hears of the worker's death. The holder prints its last progress.
type holderInput struct {
	assignment
	Settings Settings `json:"settings"`
	Key      Key      `json:"key"`
	Worker   string   `json:"worker"`
	Token    []byte   `json:"token"`
	Disk     string   `json:"disk"`
}

// takeLease is the activity. After an error, the workflow keeps the progress that it had and asks another worker.
func (w *Worker) takeLease(ctx context.Context, stored json.RawMessage) (progress, error) {
	work, err := decodeUpTo[assignment](recordVersion, stored)
	if err != nil {
		w.Log.Warn("cannot take a flow", "error", err)
		return progress{}, fmt.Errorf("worker %s: %w", w.name, err)
	}
	return w.runHolder(ctx, work)
}

// runHolder starts a holder, and waits for it.
func (w *Worker) runHolder(ctx context.Context, work assignment) (progress, error) {
	decline := func(cause error) (progress, error) {
		w.Log.Warn("cannot take a flow", "error", cause)
		work.Progress.Outcome, work.Progress.Fault = declined, plainFault(w.name, cause)
		return work.Progress, nil
	}
	var output bytes.Buffer
	cmd := exec.Command(w.Command[0], w.Command[1:]...)
	// In a group of its own, the holder is spared a Ctrl-C until the worker has stopped polling.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return decline(err)
	}
	input := json.NewEncoder(stdin)
	_ = input.Encode(holderInput{work, w.Settings, w.key, w.name, activity.GetInfo(ctx).TaskToken, w.disk}) // only a holder that has died does not read
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-activity.GetWorkerStopChannel(ctx):
		_ = input.Encode(true)
		err = <-exited
	}
	var last progress
	if err = errors.Join(err, json.Unmarshal(output.Bytes(), &last)); err != nil {
		// Only Temporal knows the last checkpoint, and passes it on when the lease runs out.
		w.Log.Warn("a flow's process has ended without a result, so its lease is left to run out", "pid", cmd.Process.Pid, "exit", cmd.ProcessState.String())
		return last, activity.ErrResultPending
	}
	return last, nil
}
