package control

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/graph"
)

// Wait returns once the initial load is done and all that the sources had
// committed before the call is in the target. It fails with the flow's error if
// there is one, and wraps the error of ctx if that ends first.
func (c *Controller) Wait(ctx context.Context, name string) error {
	if c.cluster != nil {
		return c.actOnCluster(ctx, "wait", name, func(placed Placed, onCluster bool) error {
			if !onCluster {
				return errNeverStarted(placed.Name)
			}
			return c.cluster.Wait(ctx, placed.Name)
		})
	}
	return c.act("wait", name, func(flow graph.Flow) error {
		dir := c.folder(flow)
		return await.Every(ctx, pollInterval, func() (bool, error) {
			seen, err := dir.observe(ctx)
			switch {
			case err != nil:
				return false, err
			case !seen.running():
				return true, seen.Outcome(flow.Name)
			case flow.Sync == graph.SyncFull: // done only once its status says so
				return false, nil
			}
			answer, err := dir.ask(ctx, request{Op: opWait})
			if errors.Is(err, errNoAnswer) || answer.Report.Phase == phaseStopping {
				return false, nil
			}
			return true, err
		})
	})
}

// Outcome is what waiting on a flow that is not running comes to.
func (s Status) Outcome(name string) error {
	switch s.Status {
	case StatusComplete:
		return nil
	case StatusError:
		return errors.New(s.Error)
	}
	return connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", s.Status), "run: start %s", name)
}
