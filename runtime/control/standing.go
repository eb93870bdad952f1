package control

import (
	"context"
	"errors"

	"tap/runtime/graph"
)

// ErrNotDue says that a flow is no longer to be started on an occasion.
var ErrNotDue = errors.New("the flow has been stopped, reset or started meanwhile")

// Standing is what a supervisor needs to know of a flow. Reading it does not disturb the flow.
type Standing struct {
	Running bool
	// Wanted means that the flow has worked, and has not completed or been stopped since its start.
	Wanted bool
	// Paused means that stop has suspended the schedule.
	Paused bool
	// Unclaimed means that an earlier version has left the flow unfinished. Whether start ran
	// it or a supervisor of the user's own, and whether it was told to stop, is not on record.
	Unclaimed bool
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
	return Standing{
		Running: owned, Wanted: asked == intentRun && unfinished, Unclaimed: asked == intentUnrecorded && unfinished,
		Paused: asked == intentStop, Run: last.Launch.UnixNanos, Failure: last.Error,
	}, err
}

// StartOn is Start for a supervisor. The new process looks at the flow's standing
// again under the command lock, so it never undoes a stop that came in between.
func (c *Controller) StartOn(ctx context.Context, flow graph.Flow, occasion Occasion) error {
	dir := c.folder(flow)
	before, err := dir.observe(ctx)
	if err == nil {
		_, err = c.launch(ctx, flow, before.Launch, occasion)
	}
	if err == nil {
		return dir.awaitReady(ctx)
	}
	if now, _ := dir.standing(); !now.Allows(occasion) {
		return ErrNotDue
	}
	return err
}
