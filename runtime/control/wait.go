package control

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/runtime/graph"
)

// Wait returns once the initial load is done and all that the sources had
// committed before the call is in the target. It fails with the flow's error if
// there is one, and wraps the error of ctx if that ends first.
func (c *Controller) Wait(ctx context.Context, name string) error {
	return c.act("wait", name, func(flow graph.Flow) error {
		dir := c.folder(flow)
		return pollUntil(ctx, pollInterval, func() (bool, error) {
			seen, err := dir.observe(ctx)
			switch {
			case err != nil:
				return false, err
			case !seen.running():
				return true, seen.outcome(flow.Name)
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

// outcome is what waiting on a flow that is not running comes to.
func (r report) outcome(name string) error {
	switch r.Status.Status {
	case StatusComplete:
		return nil
	case StatusError:
		return errors.New(r.Error)
	}
	return connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", r.Status.Status), "run: start %s", name)
}
