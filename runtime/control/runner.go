package control

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/state"
)

const (
	// StopGrace is how long a flow's process gives its engine to stop cleanly.
	StopGrace = 30 * time.Second
	// publishInterval bounds how stale the recorded status of a killed flow is.
	publishInterval = 2 * time.Second
)

const (
	memoryVariable  = "TAP_MAX_MEMORY_MB"
	defaultMemoryMB = 2048
	leastMemoryMB   = 128
	memoryInterval  = 100 * time.Millisecond
)

// Runner runs an engine within the limits of a flow's process, on either back end.
type Runner struct {
	Engine *engine.Engine
	flow   graph.Flow
	store  *state.Store
}

// NewRunner starts nothing.
func NewRunner(config engine.Config) *Runner {
	return &Runner{Engine: engine.New(config), flow: config.Flow, store: config.Store}
}

// AbandonedError means that the engine is still at work, so the process must exit
// without closing the store. The next start repeats whatever was not committed.
type AbandonedError struct{ error }

// Run runs the flow until it ends or must be given up, and stops it cleanly when
// ctx ends. It calls publish whenever the status may have changed.
func (r *Runner) Run(ctx context.Context, publish func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	outOfMemory, err := watchMemory(ctx)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() { result <- r.Engine.Run(ctx) }()
	ticks, ready, stopping := time.Tick(publishInterval), r.Engine.Ready(), ctx.Done()
	var overdue <-chan time.Time
	for {
		select {
		case err := <-result:
			return err
		case <-overdue:
			return AbandonedError{fmt.Errorf("it did not stop within %v; the next start resumes from the last checkpoint", StopGrace)}
		case megabytes := <-outOfMemory:
			return AbandonedError{errMemory(megabytes, r.Engine.RunningScript())}
		case <-stopping:
			stopping, overdue = nil, time.After(StopGrace)
		case <-ready:
			ready = nil
		case <-ticks:
		}
		publish()
	}
}

// Measure puts the engine's figures into status. It has none until it is ready.
func (r *Runner) Measure(status *Status) (checkpoints int64, ready bool) {
	if !await.IsClosed(r.Engine.Ready()) {
		return 0, false
	}
	stats := r.Engine.Stats()
	status.Phase, status.Loaded, status.Retries = string(stats.Phase), stats.Loaded, stats.Retries
	status.TotalRows, status.QPS, status.DelayMillis = stats.TotalRows, stats.QPS, stats.Delay.Milliseconds()
	status.SetAside, status.LeftOut, status.Building = stats.SetAside, stats.LeftOut, stats.Building
	status.Tables, status.Steps, status.StateBytes = stats.Tables, stats.Steps, r.store.Size()
	status.Error = ""
	if stats.Phase == meter.PhaseRetrying || stats.Phase == meter.PhaseStalled {
		status.Error = stats.LastError
	}
	return stats.Checkpoints, true
}

// Complete reports whether the flow has done all that it had to.
func (r *Runner) Complete() bool { return r.Engine.Stats().Phase == meter.PhaseComplete }

// watchMemory reports once if the heap outgrows its limit, which it returns in
// megabytes. Neither script engine can bound its own memory, or be interrupted
// inside a built-in function, so the limit is the process's.
func watchMemory(ctx context.Context) (exceeded <-chan int, err error) {
	megabytes := defaultMemoryMB
	if text := os.Getenv(memoryVariable); text != "" {
		if megabytes, err = strconv.Atoi(text); err != nil || megabytes < leastMemoryMB || megabytes > 1<<30 {
			return nil, fmt.Errorf("%s is %q: want a number of megabytes, from %d", memoryVariable, text, leastMemoryMB)
		}
	}
	limit := int64(megabytes) << 20
	// The collector works harder from here on, so that garbage never counts.
	debug.SetMemoryLimit(min(limit*3/4, debug.SetMemoryLimit(-1)))
	over := make(chan int, 1)
	go func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for ticks := time.Tick(memoryInterval); ctx.Err() == nil; <-ticks {
			metrics.Read(heap)
			if heap[0].Value.Uint64() > uint64(limit) {
				over <- megabytes
				return
			}
		}
	}()
	return over, nil
}

func errMemory(megabytes int, runningScript string) error {
	cause, remedy := fmt.Errorf("the flow needs more than %d MB of memory", megabytes), "look for a huge row or joined document"
	if runningScript != "" {
		cause, remedy = fmt.Errorf("%s: %w", runningScript, cause), "mend the script and save(keep_progress=True)"
	}
	return connectors.WithRemedy(cause, "%s, or start the flow with a higher %s", remedy, memoryVariable)
}
