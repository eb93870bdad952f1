package control

import (
	"context"
	"errors"
	"time"

	"tap/internal/await"
	"tap/runtime/graph"
)

// stopGrace is how long a flow's process gives its engine to stop cleanly.
const stopGrace = 30 * time.Second

// Stop ends a flow's process cleanly, and returns once it is gone. Stopping a
// flow that is not running only keeps tap serve from starting it.
func (c *Controller) Stop(ctx context.Context, name string) error {
	if c.cluster != nil {
		return c.actOnCluster(ctx, "stop", name, func(placed Placed, onCluster bool) error {
			if !onCluster {
				return c.checkNotOnAnother(placed.Flow)
			}
			return c.cluster.Stop(ctx, placed.Name)
		})
	}
	return c.act("stop", name, func(flow graph.Flow) error {
		return c.exclusively(ctx, flow.ID, func(graph.Flow) error { return c.folder(flow).stopForGood(ctx) })
	})
}

// stop is for the holder of the command lock.
func (f folder) stop(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, stopGrace+answerTimeout)
	defer cancel()
	asked := false
	err := await.Every(limited, pollInterval, func() (bool, error) {
		owned, err := f.owned()
		if !owned || asked {
			return !owned, err
		}
		if _, err = f.ask(limited, request{Op: opStop}); errors.Is(err, errNoAnswer) {
			return false, nil
		}
		asked = true
		return false, err
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		stored, _ := f.storedReport()
		return errUnresponsive(stored.Launch.PID)
	}
	return err
}
