package flowdsl

import (
	"context"
	"errors"
	"math"
	"time"

	"go.starlark.net/starlark"

	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/home"
	"tap/runtime/script/stdlib"
)

// watchMethods mirror the commands that report on a flow.
func watchMethods() []declaration {
	return []declaration{
		{
			name: "status", summary: "Gives edit, running, stop, complete or error.",
			example: `get_flow("orders").status() == "running"`,
			run:     func(c *call) starlark.Value { return starlark.String(c.status(c.ctx()).Status) },
		},
		{
			name: "stats", summary: "Gives the status line, whose fields are id, name, status, phase, sync, qps, total_rows, delay_ms, pid, error, retries, set_aside, loaded and waiting_for.",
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
				lines, follow := c.between("n", 0, math.MaxInt32), c.flag("follow")
				if c.err == nil {
					c.checkLabelled(c.session.control.Logs(c.ctx(), f.name, lines, follow, c.session.options.Stdout))
				}
			}),
		},
		{
			name: "delay", aliases: []string{"replicate_lag"}, summary: "Gives the delay that status shows, in milliseconds.",
			example: `get_flow("orders").delay() < 5000`,
			run:     func(c *call) starlark.Value { return starlark.MakeInt64(c.status(c.ctx()).DelayMillis) },
		},
		{
			name: "monitor", summary: "Prints the status line each second, until the flow no longer runs or the time is up.",
			params:  []param{optional("t", starlark.MakeInt(30), "Seconds", "timeout")},
			example: `get_flow("orders").monitor(t=0.1)`,
			run:     onFlow(monitorFlow),
		},
	}
}

func monitorFlow(c *call, _ *flow) {
	end := time.Now().Add(c.timeout())
	for c.err == nil {
		status := c.status(c.ctx())
		if c.err != nil {
			return
		}
		c.session.say("%s", status.Summary())
		if !status.Running() || !c.check(await.Sleep(c.ctx(), min(time.Second, time.Until(end)))) || !time.Now().Before(end) {
			return
		}
	}
}

func showFlow(c *call, f *flow) {
	s := c.session
	picture, warnings, err := s.control.Diagram(c.ctx(), f.graph())
	s.warn(warnings)
	if c.check(err) {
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

// stats prints as the status line. Its fields can be read as attributes or by key.
type stats struct {
	object
	status control.Status
}

func (s stats) Type() string        { return "stats" }
func (s stats) String() string      { return s.status.Summary() }
func (s stats) AttrNames() []string { return s.fields().Keys() }

func (s stats) fields() starlark.StringDict {
	status := s.status
	var awaited []starlark.Value
	for _, event := range status.WaitingFor {
		awaited = append(awaited, starlark.String(event.Dependency.String()))
	}
	return starlark.StringDict{
		"id": starlark.String(status.ID), "name": starlark.String(status.Name), "status": starlark.String(status.Status),
		"phase": starlark.String(status.Phase), "sync": starlark.String(status.Sync), "qps": starlark.Float(status.QPS),
		"total_rows": starlark.MakeInt64(status.TotalRows), "delay_ms": starlark.MakeInt64(status.DelayMillis),
		"pid": starlark.MakeInt(status.PID), "error": starlark.String(status.Error),
		"retries": starlark.MakeInt(status.Retries), "set_aside": starlark.MakeInt(status.SetAside), "loaded": starlark.Bool(status.Loaded),
		"waiting_for": starlark.NewList(awaited),
	}
}

func (s stats) Attr(name string) (starlark.Value, error) {
	if v, ok := s.fields()[name]; ok {
		return v, nil
	}
	return nil, stdlib.NoAttr(s.Type(), name, s.AttrNames())
}

func (s stats) Get(key starlark.Value) (v starlark.Value, found bool, err error) {
	v, err = s.Attr(stdlib.Str(key))
	return v, err == nil, err
}

func verifyMethods() []declaration {
	return []declaration{{
		name: "verify", summary: "Compares the flow's targets with a fresh run, prints the rows that differ, and gives True if every row was judged and none differs.",
		params: []param{
			optional("repair", starlark.False, "Have the flow reload the tables behind the differences, and check again"),
			optional("ignore", starlark.None, "A field of the target to leave out, or a list of them"),
			optional("delete_extra", starlark.False, "Let a repair delete extra rows from a shared table without asking"),
		},
		example: `get_flow("orders").verify()`,
		run:     verifyFlow,
	}}
}

func verifyFlow(c *call) starlark.Value {
	s, deleteExtra := c.session, c.flag("delete_extra")
	options := control.VerifyOptions{
		Repair: c.flag("repair"), Ignore: c.optionalWords("ignore"),
		Progress: s.options.Stderr,
		Confirm:  func(question string) (bool, error) { return deleteExtra || s.confirmDeletion(question), nil },
	}
	if deleteExtra && !options.Repair {
		c.fail("delete_extra needs repair=True")
	}
	if c.err != nil {
		return nil
	}
	report, err := s.control.Verify(c.ctx(), c.receiver.(*flow).name, options)
	c.report(err, report.String())
	return starlark.Bool(report.Err() == nil)
}

func (s *Session) confirmDeletion(question string) bool {
	if s.options.Interactive && s.options.Confirm != nil {
		return s.options.Confirm(question)
	}
	s.warn([]string{"the extra rows of a shared table are left, as nobody can confirm; pass delete_extra=True to delete them"})
	return false
}
