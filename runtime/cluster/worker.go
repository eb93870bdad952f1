package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"tap/runtime/control"
	"tap/runtime/home"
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
	// Home has the drivers, and a folder for the state of running flows.
	Home *home.Home
	// Command starts a process that calls [Hold].
	Command []string
	Log     *slog.Logger

	name string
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
	removeAbandoned(w.leasesDir())
	fatal := make(chan error, 1)
	member, err := w.newMember(conn, fatal)
	if err != nil {
		return err
	}
	if err := member.Start(); err != nil {
		return w.Settings.explain(ctx, err)
	}
	defer member.Stop()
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

func (w *Worker) leasesDir() string { return filepath.Join(w.Home.Dir(), "leases") }

func (w *Worker) newMember(conn client.Client, fatal chan<- error) (worker.Worker, error) {
	tuner, err := newTuner()
	if err != nil {
		return nil, err
	}
	// Histories are short, and a cached one would tie a flow's commands to a worker that may be gone.
	worker.SetStickyWorkflowCacheSize(0)
	member := worker.New(conn, taskQueue, worker.Options{
		Identity: w.identity(), WorkerStopTimeout: leaveTimeout, DeadlockDetectionTimeout: callTimeout,
		Tuner: tuner, MaxConcurrentActivityTaskPollers: 1, DisableEagerActivities: true,
		OnFatalError: func(err error) {
			select {
			case fatal <- err:
			default:
			}
		},
	})
	member.RegisterWorkflowWithOptions(w.keepFlow, workflow.RegisterOptions{Name: flowWorkflow})
	member.RegisterActivityWithOptions(w.takeLease, activity.RegisterOptions{Name: leaseActivity})
	return member, nil
}

// release frees what a flow holds at its sources.
func (w *Worker) release(ctx context.Context, stored storedDefinition) (warnings []string, err error) {
	definition, err := decodeDefinition(stored)
	if err != nil {
		return []string{fmt.Sprintf("worker %s cannot free the flow's sources: %v", w.name, err)}, nil
	}
	warnings, err = control.Release(ctx, definition.Flow, w.Home.ConnectorOf(definition.DataSources, w.Log))
	for i, warning := range warnings {
		warnings[i] = fmt.Sprintf("worker %s: %s", w.name, warning)
	}
	return warnings, err
}
