package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/runtime/control"
	"tap/runtime/graph"
)

// runMethods store a flow, and mirror the commands that act on it.
func runMethods() []declaration {
	return []declaration{
		{
			name: "save", summary: "Checks the flow against its databases, reports every problem at once, and stores it. " +
				"Saving again keeps its progress if only its tuning or list of tables changed; changed logic needs one of the arguments, except at the prompt, which shows what a reload would do and asks.",
			params: []param{
				optional("reset", starlark.False, "Discard the progress, so that the target is rebuilt"),
				optional("keep_progress", starlark.False, "Apply changed logic from now on; keys and lookups must be the same"),
				optional("reload", starlark.False, "Change the flow in place, and reload only what the change affects. No column is dropped or narrowed"),
			},
			example: `flow.write_to("Views.totals").save(reload=True)`,
			run: onFlow(func(c *call, f *flow) {
				options := control.SaveOptions{Reset: c.flag("reset"), KeepProgress: c.flag("keep_progress"), Reload: c.flag("reload")}
				if c.err == nil {
					f.save(c, options)
				}
			}),
		},
		{
			name: "start", summary: "Runs the flow in a process of its own, and returns once it is connected. Unsaved changes are saved first.",
			example: `get_flow("orders").start()`,
			run: onFlow(func(c *call, f *flow) {
				if f.changed() {
					f.save(c, control.SaveOptions{})
				}
				if c.err == nil {
					c.report(c.session.control.Start(c.ctx(), f.name), "Task start succeed")
				}
			}),
		},
		{
			name: "stop", summary: "Stops the flow cleanly. Starting it again resumes.",
			example: `get_flow("orders").stop()`,
			run:     onFlow(func(c *call, f *flow) { c.report(c.session.control.Stop(c.ctx(), f.name), "Task stop succeed") }),
		},
		{
			name: "reset", summary: "Discards a stopped flow's progress, so that its next start loads everything again.",
			params:  []param{optional("table", starlark.None, "Reload only this source table, also while the flow runs")},
			example: `get_flow("orders").stop().reset()`,
			run: onFlow(func(c *call, f *flow) {
				switch table := c.optionalWord("table"); {
				case c.err != nil:
				case table != "":
					c.report(c.session.control.ResetTable(c.ctx(), f.name, table), "Task reset success")
				default:
					warnings, err := c.session.control.Reset(c.ctx(), f.name)
					c.session.warn(warnings)
					c.report(err, "Task reset success")
				}
			}),
		},
		{
			name: "delete", summary: "Stops and removes the flow, and frees its slots and triggers. The target's data stays.",
			example: `get_flow("orders").stop().delete()`,
			run:     onFlow(deleteFlow),
		},
	}
}

// onFlow makes a method that returns its flow.
func onFlow(do func(*call, *flow)) func(*call) starlark.Value {
	return func(c *call) starlark.Value {
		do(c, c.receiver.(*flow))
		return c.receiver
	}
}

func (c *call) report(err error, success string) {
	if c.checkLabelled(err) {
		c.session.say("%s", success)
	}
}

// changed reports whether f has been built on since it was saved or fetched.
func (f *flow) changed() bool {
	built := f.graph()
	return !reflect.DeepEqual(built, f.stored) && !reflect.DeepEqual(built, graph.New(f.name))
}

func (f *flow) save(c *call, options control.SaveOptions) {
	if check := CheckOf(c.ctx()); check != nil {
		check.save(c, f, options)
		return
	}
	s, built := c.session, f.graph()
	warnings, err := s.control.Save(c.ctx(), built, options)
	s.warn(warnings)
	if errors.Is(err, control.ErrLogicChanged) && !options.KeepProgress && s.options.Interactive && s.options.Confirm != nil {
		err = s.offerChange(c.ctx(), built, err)
	}
	if !c.check(f.placed(err)) {
		return
	}
	f.stored = built
	if !slices.Contains(s.saved, f.name) {
		s.saved = append(s.saved, f.name)
	}
	s.echo("Flow saved: %s", f.name)
}

// offerChange shows what a change in place would do, and makes it if the user agrees. If not, it gives the refusal back.
func (s *Session) offerChange(ctx context.Context, built graph.Flow, refusal error) error {
	options := control.SaveOptions{Reload: true}
	change, _, err := s.control.Foresee(ctx, built, options) // the save has given its warnings
	if err != nil {
		return err
	}
	s.say("The flow %s has changed:", built.Name)
	for _, line := range change.Lines() {
		s.say("  %s", line)
	}
	if !s.options.Confirm("Change it in place (y/[n]):") {
		return refusal
	}
	options.Agreed = change.Losses()
	_, err = s.control.Save(ctx, built, options)
	return err
}

// placed marks an error that starts with the position of one of the flow's steps.
func (f *flow) placed(err error) error {
	if err != nil && f.hasStep(func(s step) bool { return s.Origin != "" && strings.HasPrefix(err.Error(), s.Origin+": ") }) {
		return placedError{err}
	}
	return err
}

func deleteFlow(c *call, f *flow) {
	s := c.session
	question := fmt.Sprintf("Are you sure you want to delete flow %s (y/[n]):", f.name)
	if s.options.Interactive && s.options.Confirm != nil && !s.options.Confirm(question) {
		return
	}
	warnings, err := s.control.Delete(c.ctx(), f.name)
	s.warn(warnings)
	c.report(err, "Task deleted successfully")
	if err == nil {
		f.stored = graph.Flow{}
		s.saved = slices.DeleteFunc(s.saved, func(name string) bool { return name == f.name })
	}
}
