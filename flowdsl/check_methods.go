package flowdsl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// checkable has a flow's methods run through instead while a check is under way.
func checkable(methods []declaration, instead func(*Check, *call, *flow, declaration) starlark.Value) []declaration {
	for i, d := range methods {
		methods[i].run = func(c *call) starlark.Value {
			if k := CheckOf(c.ctx()); k != nil {
				return instead(k, c, c.receiver.(*flow), d)
			}
			return d.run(c)
		}
	}
	return methods
}

// build runs a method that only builds or reads, and records its failure.
func (k *Check) build(c *call, f *flow, d declaration) starlark.Value {
	if f.broken && d.name == "preview" {
		return f
	}
	if d.run(c); c.err != nil {
		err := c.err
		if !errors.As(err, new(placedError)) {
			err = fmt.Errorf("%s%w", c.label, err)
		}
		c.err, f.broken = nil, true
		verdictOf(&k.Flows, f.name).refuse(c, err)
	}
	return f
}

// act skips a method that needs a running flow, and gives what it would if all went well.
func (k *Check) act(c *call, f *flow, d declaration) starlark.Value {
	if d.name == "save" {
		return d.run(c)
	}
	if d.name == "start" && f.changed() {
		f.save(c, control.SaveOptions{})
	}
	if c.check(k.skip(c.origin(), d.name+" "+f.name)) && (d.name != "reset" || !c.given("table")) {
		c.check(k.pretend(c.session.control.Home(), d.name, f.name))
	}
	status := cmp.Or(k.statuses[f.name], control.StatusEdit)
	switch {
	case d.name == "status":
		return starlark.String(status)
	case d.name == "stats":
		return stats{status: control.Status{Name: f.name, Status: status, Sync: f.sync, Loaded: status != control.StatusEdit}}
	case d.name == "delete":
		f.stored = graph.Flow{}
	case d.name == "verify", strings.HasPrefix(d.name, "wait_"):
		return starlark.True
	}
	return f
}

// SkipCommand stands in for a shell command. flow is the name of the saved flow
// whose status it would change, or empty.
func (k *Check) SkipCommand(h *home.Home, verb, line, flow string) error {
	if err := k.skip("", line); err != nil || flow == "" {
		return err
	}
	return k.pretend(h, verb, flow)
}

// pretend notes what a skipped action would have done, for the saves that follow.
func (k *Check) pretend(h *home.Home, verb, name string) error {
	status := map[string]string{"start": control.StatusRunning, "stop": control.StatusStop, "reset": control.StatusEdit, "delete": control.StatusEdit}[verb]
	if status == "" {
		return nil
	}
	flow, err := h.Flow(name)
	switch {
	case err != nil && k.Failed(): // it may be missing for a reason that is already known
		return nil
	case err != nil:
		return err
	case verb == "stop" && k.statuses[name] != control.StatusRunning:
		return nil
	case verb == "start" && !flow.FollowsChanges():
		status = control.StatusComplete
	case verb == "delete" && h.IsDry():
		err = h.RemoveFlow(flow.ID)
	}
	for _, s := range flow.Steps {
		if verb == "start" && s.Write != nil {
			k.written = append(k.written, s.Write.DataSource)
		}
	}
	k.statuses[name] = status
	return err
}
