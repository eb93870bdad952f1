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
	// intentUnrecorded is never stored. The flow has not run, or only under a version that kept no intent.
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

func (f folder) intent() (intent, error) {
	var stored storedIntent
	if err := home.ReadFile(f.path(intentFile), intentVersion, &stored); !errors.Is(err, fs.ErrNotExist) {
		return stored.Intent, err
	}
	return intentUnrecorded, nil
}

// setIntent is for the holder of the command lock. It leaves a file that it cannot read.
func (f folder) setIntent(next intent) error {
	if now, err := f.intent(); err != nil || now == next {
		return err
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
		if asked, err := f.intent(); err != nil || asked == intentStop {
			return err
		}
		return f.setIntent(intentNone)
	}
	return f.setIntent(intentRun)
}

// adopt records the start of a flow that an earlier version has left running.
func (c *Controller) adopt(ctx context.Context, flow graph.Flow) error {
	dir := c.folder(flow)
	if asked, err := dir.intent(); err != nil || asked != intentUnrecorded {
		return err
	}
	return c.exclusively(ctx, flow.ID, func(graph.Flow) error {
		if asked, err := dir.intent(); err != nil || asked != intentUnrecorded {
			return err
		}
		return dir.setIntent(intentRun)
	})
}

// stopForGood is stop for the user, after which no supervisor starts the flow.
// A full disk must not keep a flow from being stopped.
func (f folder) stopForGood(ctx context.Context) error {
	recorded := f.setIntent(intentStop)
	return errors.Join(f.stop(ctx), recorded)
}
