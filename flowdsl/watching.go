package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/home"
)

const (
	statusInterval = 50 * time.Millisecond
	maxWaitSeconds = 1e9
)

// watchMethods mirror the commands that report on a flow or wait for it.
func watchMethods() []declaration {
	timeout := func(seconds int) param {
		return optional("t", starlark.MakeInt(seconds), "Seconds after which the wait fails", "timeout")
	}
	return []declaration{
		{
			name: "status", summary: "Gives edit, running, stop, complete or error.",
			example: `get_flow("orders").status() == "running"`,
			run:     func(c *call) starlark.Value { return starlark.String(c.status(c.ctx()).Status) },
		},
		{
			name: "stats", summary: "Gives the status line, whose fields are id, name, status, phase, sync, qps, total_rows, delay_ms, pid, error, retries, set_aside and loaded.",
			example: `print(f"{get_flow('orders').stats().total_rows:,} rows so far")`,
			run:     func(c *call) starlark.Value { return stats{status: c.status(c.ctx())} },
		},
		{
			name: "show", summary: "Draws the flow's graph with its keys and row counts, whether it is saved or not.",
			example: `get_flow("orders").show()`,
			run:     onFlow(showFlow),
		},
		{
			name: "logs", summary: "Prints the end of the flow's log.",
			params: []param{
				optional("n", starlark.MakeInt(50), "Lines", "limit"),
				optional("follow", starlark.False, "Go on printing new lines until interrupted", "tail"),
			},
			example: `get_flow("orders").logs(n=5)`,
			run: onFlow(func(c *call, f *flow) {
				if lines, follow := c.between("n", 0, math.MaxInt32), c.flag("follow"); c.err == nil {
					c.checkLabelled(c.session.control.Logs(c.ctx(), f.name, lines, follow, c.session.options.Stdout))
				}
			}),
		},
		{
			name: "wait_synced", summary: "Gives True once the load is done, and all that was committed at the sources before the call is in the target.",
			params:  []param{timeout(300)},
			example: `get_flow("orders").start().wait_synced(t=60)`,
			run: func(c *call) starlark.Value {
				return c.wait(func(ctx context.Context) error { return c.session.control.Wait(ctx, c.receiver.(*flow).name) })
			},
		},
		{
			name: "wait_initial_sync", summary: "Gives True once the initial load is done.",
			params:  []param{timeout(300)},
			example: `get_flow("orders").start().wait_initial_sync()`,
			run: func(c *call) starlark.Value {
				return c.waitUntil(func(s control.Status) bool { return s.Loaded || s.Status == control.StatusComplete },
					control.StatusError, control.StatusStop, control.StatusEdit)
			},
		},
		{
			name: "wait_status", summary: "Gives True once the flow has a status. An error that is not awaited ends the wait.",
			params:  []param{required("status", "A status, or a list of them"), timeout(30)},
			example: `get_flow("orders").start().wait_status("running")`,
			run:     waitStatus,
		},
	}
}

func showFlow(c *call, f *flow) {
	s := c.session
	picture, warnings, err := s.control.Diagram(c.ctx(), f.graph())
	if s.warn(warnings); c.check(err) {
		picture.Print(s.options.Stdout)
	}
}

// status is edit for a flow that has been built but not saved.
func (c *call) status(ctx context.Context) control.Status {
	f := c.receiver.(*flow)
	status, err := c.session.control.Status(ctx, f.name)
	if errors.Is(err, home.ErrNotFound) && f.changed() {
		return control.Status{Name: f.name, Status: control.StatusEdit, Sync: f.sync}
	}
	c.checkLabelled(err)
	return status
}

func waitStatus(c *call) starlark.Value {
	statuses := []string{control.StatusEdit, control.StatusRunning, control.StatusStop, control.StatusComplete, control.StatusError}
	var wanted []string
	for _, v := range c.flattened("status") {
		wanted = append(wanted, c.asChoice("status", v, statuses))
	}
	return c.waitUntil(func(s control.Status) bool { return slices.Contains(wanted, s.Status) }, control.StatusError)
}

// waitUntil polls the flow's status, and fails at once on a hopeless one.
func (c *call) waitUntil(done func(control.Status) bool, hopeless ...string) starlark.Value {
	return c.wait(func(ctx context.Context) error {
		for {
			status, err := c.session.control.Status(ctx, c.receiver.(*flow).name)
			switch {
			case err != nil || done(status):
				return err
			case slices.Contains(hopeless, status.Status) && status.Error != "":
				return fmt.Errorf("wait %s: %s", status.Name, status.Error)
			case slices.Contains(hopeless, status.Status):
				return connectors.WithRemedy(fmt.Errorf("wait %s: its status is %s", status.Name, status.Status), "start it first")
			}
			if err := await.Sleep(ctx, statusInterval); err != nil {
				return err
			}
		}
	})
}

// wait runs await under the call's timeout.
func (c *call) wait(await func(context.Context) error) starlark.Value {
	seconds := c.number("t")
	if seconds <= 0 || seconds > maxWaitSeconds {
		c.fail("t is %v; want a positive number of seconds", seconds)
	}
	if c.err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx(), time.Duration(seconds*float64(time.Second)))
	defer cancel()
	defer c.session.control.ShowProgress(ctx, c.receiver.(*flow).name, c.session.options.Stderr)()
	if err := await(ctx); err != nil && ctx.Err() != nil && c.ctx().Err() == nil {
		late := fmt.Errorf("timed out after %v seconds; %s", seconds, c.status(c.ctx()).Summary())
		c.check(connectors.WithRemedy(late, "give a larger t, or read the flow's logs"))
	} else {
		c.checkLabelled(err)
	}
	return starlark.True
}
