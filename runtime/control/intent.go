package control

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"tap/runtime/graph"
	"tap/runtime/home"
)

const intentVersion = 1

// intent is what the user last asked of a flow. The status cannot tell: a flow
// that a reboot ends has stopped as cleanly as one that was told to.
type intent string

const (
	// intentNone is that of a flow that was never started, or ran in the foreground.
	intentNone intent = ""
	intentRun  intent = "run"
	intentStop intent = "stop"
)

type storedIntent struct {
	Version int    `json:"version"`
	Intent  intent `json:"intent"`
}

func (f folder) intent() (intent, error) {
	var stored storedIntent
	if err := home.ReadFile(f.path(intentFile), intentVersion, &stored); !errors.Is(err, fs.ErrNotExist) {
		return stored.Intent, err
	}
	return intentNone, nil
}

// setIntent is for the holder of the command lock.
func (f folder) setIntent(next intent) error {
	if now, err := f.intent(); err == nil && now == next {
		return nil
	}
	return home.WriteFile(f.path(intentFile), storedIntent{intentVersion, next})
}

// Occasion is why a detached process is launched.
type Occasion string

// The occasions. A process in the foreground has none.
const (
	onRequest Occasion = "request"
	// OnInterruption resumes a flow that ended though nobody stopped it.
	OnInterruption Occasion = "interruption"
	// OnSchedule starts a pass.
	OnSchedule Occasion = "schedule"
)

// occasionVariable carries the occasion to the new process.
const occasionVariable = "TAP_OCCASION"

// ErrNotDue says that a flow is no longer to be started on an occasion.
var ErrNotDue = errors.New("the flow has been stopped, reset or started meanwhile")

// Standing is what a supervisor needs to know of a flow. Reading it does not disturb the flow.
type Standing struct {
	Running bool
	// Wanted means that the flow has worked, and has not completed or been stopped since its start.
	Wanted bool
	// Paused means that stop has suspended the schedule.
	Paused bool
	// Run tells one run from the next, and Failure is what ended the last, if it failed.
	Run     int64
	Failure string
}

// Allows reports whether the flow is to be started on an occasion.
func (s Standing) Allows(occasion Occasion) bool {
	return !s.Running && (occasion == OnInterruption && s.Wanted || occasion == OnSchedule && !s.Paused)
}

// Standing is that of a paused flow for one that a cluster has.
func (c *Controller) Standing(flow graph.Flow) (Standing, error) {
	dir := c.folder(flow)
	if note, err := dir.placement(); note != nil || err != nil {
		return Standing{Paused: true}, err
	}
	return dir.standing()
}

func (f folder) standing() (Standing, error) {
	asked, err := f.intent()
	if err != nil {
		return Standing{}, err
	}
	var last report
	owned, err := f.ifUnowned(func() (err error) {
		last, err = f.finalReport()
		return err
	})
	unfinished := owned || last.HasProgress && last.Status.Status != StatusComplete
	return Standing{Running: owned, Wanted: asked == intentRun && unfinished, Paused: asked == intentStop, Run: last.Launch.UnixNanos, Failure: last.Error}, err
}

// StartOn is Start for a supervisor. The new process looks at the flow's standing
// again under the command lock, so it never undoes a stop that came in between.
func (c *Controller) StartOn(ctx context.Context, flow graph.Flow, occasion Occasion) error {
	dir := c.folder(flow)
	before, err := dir.observe(ctx)
	if err == nil {
		err = c.launch(ctx, flow, before.Launch, occasion)
	}
	if err == nil {
		return dir.awaitReady(ctx)
	}
	if now, _ := dir.standing(); !now.Allows(occasion) {
		return ErrNotDue
	}
	return err
}

// takeOccasion reads this process's occasion, and keeps it from the programs that a flow runs.
func takeOccasion() Occasion {
	defer os.Unsetenv(occasionVariable)
	return Occasion(os.Getenv(occasionVariable))
}

// admit records the intent behind a process that is about to become the owner.
// The caller holds the command lock, and has found no owner.
func (f folder) admit(occasion Occasion) error {
	switch occasion {
	case onRequest:
	case OnInterruption, OnSchedule:
		if now, err := f.standing(); err != nil {
			return err
		} else if !now.Allows(occasion) {
			return ErrNotDue
		}
	default:
		// Whatever runs it in the foreground also looks after it.
		if asked, _ := f.intent(); asked != intentRun {
			return nil
		}
		return f.setIntent(intentNone)
	}
	return f.setIntent(intentRun)
}

// stopForGood is stop for the user, after which no supervisor starts the flow.
// A full disk must not keep a flow from being stopped.
func (f folder) stopForGood(ctx context.Context) error {
	recorded := f.setIntent(intentStop)
	return errors.Join(f.stop(ctx), recorded)
}
