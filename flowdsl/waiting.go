package flowdsl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
)

const (
	statusInterval = 50 * time.Millisecond
	maxWaitSeconds = 1e9
)

// waitMethods give True, or fail.
func waitMethods() []declaration {
	timeout := func(seconds int) param {
		return optional("t", starlark.MakeInt(seconds), "Seconds after which the wait fails", "timeout")
	}
	quiet := optional("quiet", starlark.True, "Has no effect, as in TapFlow")
	idle := []string{control.StatusError, control.StatusStop, control.StatusEdit}
	return []declaration{
		{
			name: "wait_synced", summary: "Gives True once the load is done, and all that was committed at the sources before the call is in the target.",
			params:  []param{timeout(300)},
			example: `get_flow("orders").start().wait_synced(t=60)`,
			run: func(c *call) starlark.Value {
				return c.wait(func(ctx context.Context) error { return c.session.control.Wait(ctx, c.receiver.(*flow).name) })
			},
		},
		{
			name: "wait_initial_sync", aliases: []string{"wait_initial_complete"}, summary: "Gives True once the initial load is done.",
			params:  []param{timeout(300), quiet},
			example: `get_flow("orders").start().wait_initial_sync()`,
			run:     func(c *call) starlark.Value { return c.waitUntil(isLoaded, idle...) },
		},
		{
			name: "wait_status", summary: "Gives True once the flow has a status. An error that is not awaited ends the wait.",
			params:  []param{required("status", "A status, or a list of them"), timeout(30), quiet},
			example: `get_flow("orders").start().wait_status("running")`,
			run:     waitStatus,
		},
		{
			name: "wait_stats", summary: "Gives True once some fields of stats() have the given values. An error that is not awaited ends the wait.",
			params:  []param{required("stats", "A dict from field to value"), timeout(30), quiet},
			example: `get_flow("orders").start().wait_stats({"loaded": True, "set_aside": 0})`,
			run:     waitStats,
		},
		{
			name: "wait_delay", summary: "Gives True once the initial load is done, and the delay is below a limit.",
			params:  []param{optional("delay", starlark.MakeInt(10_000), "The limit, in milliseconds"), timeout(120)},
			example: `get_flow("orders").start().wait_delay(5000)`,
			run: func(c *call) starlark.Value {
				limit := int64(c.count("delay", maxWaitSeconds))
				return c.waitUntil(func(s control.Status) bool { return isLoaded(s) && s.Error == "" && s.DelayMillis < limit }, idle...)
			},
		},
		{
			name: "wait_cdc_delay", summary: "Gives True once the flow has caught up, and no row has come for a second.",
			params:  []param{timeout(30), quiet},
			example: `get_flow("orders").start().wait_cdc_delay()`,
			run:     func(c *call) starlark.Value { return c.waitForLull(time.Second) },
		},
		{
			name: "wait_cdc_0", summary: "Gives True once the flow has caught up, and no row has come for a while.",
			params:  []param{timeout(100), optional("threshold", starlark.MakeInt(20), "That while, in seconds")},
			example: `get_flow("orders").start().wait_cdc_0(threshold=0)`,
			run: func(c *call) starlark.Value {
				lull := time.Duration(c.between("threshold", 0, maxWaitSeconds)) * time.Second
				if lull >= c.timeout() {
					c.fail("threshold must be less than t")
				}
				return c.waitForLull(lull)
			},
		},
	}
}

func isLoaded(s control.Status) bool { return s.Loaded || s.Status == control.StatusComplete }

func waitStats(c *call) starlark.Value {
	wanted, ok := c.values["stats"].(*starlark.Dict)
	if !ok {
		c.want("stats", "a dict", c.values["stats"])
		return nil
	}
	for _, key := range wanted.Keys() {
		_, err := stats{}.Attr(c.asText("a key of stats", key))
		c.check(err)
	}
	return c.waitUntil(func(s control.Status) bool {
		fields := stats{status: s}.fields()
		for key, want := range wanted.Entries() {
			if equal, _ := starlark.Equal(fields[string(key.(starlark.String))], want); !equal { // what cannot be compared differs
				return false
			}
		}
		return true
	}, control.StatusError)
}

// waitForLull waits until the flow has caught up, and has then taken no row for a time.
func (c *call) waitForLull(lull time.Duration) starlark.Value {
	flows, name := c.session.control, c.receiver.(*flow).name
	return c.wait(func(ctx context.Context) error {
		if err := flows.Wait(ctx, name); err != nil {
			return err
		}
		for rows, since := int64(-1), time.Now(); ; {
			status, err := flows.Status(ctx, name)
			switch {
			case err != nil:
				return err
			case !status.Running():
				return flows.Wait(ctx, name)
			case status.TotalRows != rows:
				rows, since = status.TotalRows, time.Now()
			case time.Since(since) >= lull: // a flow that has lost its source takes no rows either
				return flows.Wait(ctx, name)
			}
			if err := await.Sleep(ctx, statusInterval); err != nil {
				return err
			}
		}
	})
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
	timeout := c.timeout()
	if c.err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx(), timeout)
	defer cancel()
	defer c.session.control.ShowProgress(ctx, c.receiver.(*flow).name, c.session.options.Stderr)()
	if err := await(ctx); err != nil && ctx.Err() != nil && c.ctx().Err() == nil {
		status := c.status(c.ctx())
		late := fmt.Errorf("timed out after %v seconds; %s", timeout.Seconds(), status.Summary())
		if status.Waiting() {
			late = fmt.Errorf("timed out after %v seconds; the flow still waits for %s", timeout.Seconds(), status.Awaits())
		}
		c.check(connectors.WithRemedy(late, "give a larger t, or read the flow's logs"))
	} else {
		c.checkLabelled(err)
	}
	return starlark.True
}

// timeout reads the argument t.
func (c *call) timeout() time.Duration {
	seconds := c.number("t")
	if seconds <= 0 || seconds > maxWaitSeconds {
		c.fail("t is %v; want a positive number of seconds", seconds)
	}
	return time.Duration(seconds * float64(time.Second))
}
