package control

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"tap/connectors"
	"tap/runtime/graph"
)

// Kill ends a flow's process as a crash would, and returns once it is gone.
func (c *Controller) Kill(ctx context.Context, name string) (pid int, err error) {
	err = c.act("kill", name, func(flow graph.Flow) error {
		dir := c.folder(flow)
		seen, err := dir.observe(ctx)
		switch pid = seen.Launch.PID; {
		case err != nil:
			return err
		case !seen.running():
			return connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", seen.Status.Status), "run: start %s", flow.Name)
		case pid <= 0:
			return errors.New("the flow has no process on this machine")
		}
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			return err
		}
		_, err = dir.awaitEnd(ctx, seen.Launch)
		return err
	})
	return pid, err
}
