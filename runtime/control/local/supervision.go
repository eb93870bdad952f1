package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const (
	intentVersion = 1
	// serveLock is held by the home's supervisor for as long as it lives.
	serveLock = "serve.lock"
	// probeGrace is how long a supervisor waits for its lock, which a status holds shared for a moment.
	probeGrace = time.Second
)

// intent is what the user last asked of a flow. The status cannot tell: a flow
// that a reboot ends has stopped as cleanly as one that was told to.
type intent string

const (
	// intentUnrecorded is never stored. It stands for a missing file.
	intentUnrecorded intent = "unrecorded"
	// intentNone is that of a flow that ran in the foreground.
	intentNone intent = ""
	intentRun  intent = "run"
	intentStop intent = "stop"
)

type storedIntent struct {
	Version int    `json:"version"`
	Intent  intent `json:"intent"`
}

func (f Folder) intent() (intent, error) {
	var stored storedIntent
	if err := home.ReadFile(f.path(intentFile), intentVersion, &stored); !errors.Is(err, fs.ErrNotExist) {
		return stored.Intent, err
	}
	return intentUnrecorded, nil
}

// setIntent is for the holder of the command lock. It leaves a file that it cannot read.
func (f Folder) setIntent(next intent) error {
	if now, err := f.intent(); err != nil || now == next {
		return err
	}
	return home.WriteFile(f.path(intentFile), storedIntent{intentVersion, next})
}

// Trigger is why a detached process is launched.
type Trigger string

// The triggers. A process in the foreground has none.
const (
	onRequest Trigger = "request"
	// OnInterruption resumes a flow that ended though nobody stopped it.
	OnInterruption Trigger = "interruption"
	// OnSchedule starts a pass.
	OnSchedule Trigger = "schedule"
)

// triggerVariable carries the trigger to the new process.
const triggerVariable = "TAP_OCCASION"

// takeTrigger reads this process's trigger, and keeps it from the programs that a flow runs.
func takeTrigger() Trigger {
	defer os.Unsetenv(triggerVariable)
	return Trigger(os.Getenv(triggerVariable))
}

// recordTrigger records the intent behind a process that is about to become the owner.
// The caller holds the command lock, and has found no owner.
func (f Folder) recordTrigger(trigger Trigger) error {
	switch trigger {
	case onRequest:
	case OnInterruption, OnSchedule:
		if now, err := f.runState(); err != nil {
			return err
		} else if !now.Allows(trigger) {
			return ErrNotDue
		}
	default:
		// Whatever runs it in the foreground also looks after it.
		if asked, err := f.intent(); err != nil || asked == intentStop {
			return err
		}
		return f.setIntent(intentNone)
	}
	return f.setIntent(intentRun)
}

// ErrNotDue says that a flow is no longer to be started on a trigger.
var ErrNotDue = errors.New("the flow has been stopped, reset or started meanwhile")

// RunState is what a supervisor needs to know of a flow. Reading it does not disturb the flow.
type RunState struct {
	Running bool
	// Wanted means that the flow has worked or waited, and has not completed or been stopped since its start.
	Wanted bool
	// Paused means that stop has suspended the schedule.
	Paused bool
	// Run tells one run from the next, and Failure is what ended the last, if it failed.
	Run     int64
	Failure string

	intent     intent
	unfinished bool
}

// Allows reports whether the flow is to be started on a trigger.
func (s RunState) Allows(trigger Trigger) bool {
	return !s.Running && (trigger == OnInterruption && s.Wanted || trigger == OnSchedule && !s.Paused)
}

// RunState is that of a paused flow for one that a cluster has.
func (b *Backend) RunState(flow graph.Flow) (RunState, error) {
	dir := FolderOf(b.home, flow)
	if note, err := dir.Placement(); note != nil || err != nil {
		return RunState{Paused: true}, err
	}
	return dir.runState()
}

func (f Folder) runState() (RunState, error) {
	asked, err := f.intent()
	if err != nil {
		return RunState{}, err
	}
	var last report
	owned, err := f.ifUnowned(func() (err error) {
		last, err = f.finalReport()
		return err
	})
	unfinished := owned || (last.HasProgress || last.HasWaited) && last.Status.Status != control.StatusComplete
	return RunState{
		Running: owned, Wanted: asked == intentRun && unfinished, Paused: asked == intentStop,
		Run: last.Launch.UnixNanos, Failure: last.Error, intent: asked, unfinished: unfinished,
	}, err
}

// StartOn is Start for a supervisor. The new process looks at the flow's run state
// again under the command lock, so it never undoes a stop that came in between.
func (b *Backend) StartOn(ctx context.Context, flow graph.Flow, trigger Trigger) error {
	dir := FolderOf(b.home, flow)
	before, err := dir.observe(ctx)
	if err == nil {
		_, err = b.job(flow).launch(ctx, before.Launch, trigger)
	}
	if err == nil {
		return dir.awaitReady(ctx)
	}
	if now, _ := dir.runState(); !now.Allows(trigger) {
		return ErrNotDue
	}
	return err
}

// schedule is nil for a flow that has none.
func (j job) schedule() (*control.Schedule, error) {
	if j.flow.Schedule == "" {
		return nil, nil
	}
	asked, err := j.dir.intent()
	if err != nil {
		return nil, err
	}
	lock := flock.New(supervisorLock(j.home).Path(), flock.SetFlag(os.O_RDONLY)) // a status creates no file
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		free, err = true, nil
	}
	return control.Schedule{Cron: j.flow.Schedule, Suspended: asked == intentStop, Unattended: free}.Planned(), errors.Join(err, lock.Close())
}

func supervisorLock(h *home.Home) *flock.Flock {
	return flock.New(filepath.Join(h.Dir(), serveLock))
}

// Supervise makes this process the home's only supervisor, until it calls release.
func (b *Backend) Supervise(ctx context.Context) (release func(), err error) {
	limited, cancel := context.WithTimeout(ctx, probeGrace)
	defer cancel()
	lock := supervisorLock(b.home)
	if _, err = lock.TryLockContext(limited, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		err = connectors.WithRemedy(fmt.Errorf("another tap serve is looking after %s", b.home.Dir()), "stop that one first, or name another home with --home")
	}
	return func() { _ = lock.Close() }, err
}
