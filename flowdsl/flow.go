package flowdsl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
)

// flow is a Flow under construction.
type flow struct {
	object
	name       string
	sync       graph.Sync
	cdcStart   time.Time
	skipErrors int
	groups     int
	schedule   string
	depends    []graph.Dependency
	steps      []step
	// stored is the graph as this value last saved or fetched it.
	stored graph.Flow
	// broken means that a check went on past a call that failed to add its step.
	broken bool
}

// step is a graph.Step whose Source, Sink or child Flow, if it has one, may still be configured.
type step struct {
	graph.Step
	source *source
	sink   *sink
	chain  *flow
}

func newFlow(s *Session, name string) *flow {
	return &flow{object: object{s}, name: name, sync: graph.New(name).Sync}
}

func getFlow(c *call) starlark.Value {
	name := c.word("name")
	saved, err := c.savedFlow(name)
	if !c.check(err) {
		return nil
	}
	return savedFlow(c.session, saved)
}

func listFlows(c *call) starlark.Value {
	saved, err := c.session.control.Flows(c.ctx())
	c.check(err)
	slices.SortFunc(saved, func(a, b graph.Flow) int { return strings.Compare(a.Name, b.Name) })
	flows := make([]starlark.Value, len(saved))
	for i, one := range saved {
		flows[i] = savedFlow(c.session, one)
	}
	return starlark.NewList(flows)
}

func savedFlow(s *Session, saved graph.Flow) *flow {
	f := newFlow(s, saved.Name)
	f.sync, f.cdcStart, f.skipErrors = saved.Sync, saved.CDCStart, saved.SkipErrors
	f.groups, f.schedule = saved.Groups, saved.Schedule
	f.depends = saved.Depends
	for _, s := range saved.Steps {
		f.steps = append(f.steps, step{Step: s})
	}
	f.stored = f.graph()
	return f
}

func (f *flow) Type() string        { return "Flow" }
func (f *flow) AttrNames() []string { return methodNames(f.methods()) }

func (f *flow) Attr(name string) (starlark.Value, error) {
	if name == "name" {
		return starlark.String(f.name), nil
	}
	method, err := f.method(f, name)
	if instead := Habit(name); err != nil && instead != "" {
		return nil, connectors.WithRemedy(fmt.Errorf("%s has no method %q", f.Type(), name), "%s", instead)
	}
	return method, err
}

func (f *flow) methods() []declaration {
	building := slices.Concat(endpointMethods(), rowMethods(), fieldMethods(), reshapeMethods(), summaryMethods(), syncMethods(), splitMethods(), dependMethods(), undoMethods(), previewMethods())
	return slices.Concat(checkable(building, (*Check).build), copyMethods(), simulateMethods(), checkable(slices.Concat(runMethods(), watchMethods(), waitMethods(), verifyMethods()), (*Check).act))
}

func (f *flow) String() string {
	methods := make([]string, len(f.steps))
	for i, s := range f.steps {
		methods[i] = s.Method()
	}
	if len(methods) == 0 {
		return fmt.Sprintf("<Flow %q>", f.name)
	}
	return fmt.Sprintf("<Flow %q: %s>", f.name, strings.Join(methods, ", "))
}

// graph is the flow as it stands now. It shares nothing that a later call changes.
func (f *flow) graph() graph.Flow {
	built := graph.New(f.name)
	built.Sync, built.CDCStart, built.SkipErrors = f.sync, f.cdcStart, f.skipErrors
	built.Groups, built.Schedule = f.groups, f.schedule
	built.Depends = f.depends
	for _, s := range f.steps {
		if s.chain != nil {
			s.Lookup = withChain(*s.Lookup, s.chain.graph())
		} else if s.source != nil && s.Lookup != nil {
			child := *s.Lookup
			child.Tuning = s.source.read.Tuning
			s.Lookup = &child
		} else if s.source != nil {
			read := s.source.read
			read.Query = s.Read.Query
			s.Read = &read
		} else if s.sink != nil {
			write := s.sink.write
			write.Key, write.OnDelete, write.Shared = s.Write.Key, s.Write.OnDelete, s.Write.Shared
			write.Mode, write.Atomic = s.Write.Mode, s.Write.Atomic
			s.Write = &write
		}
		built.Steps = append(built.Steps, s.Step)
	}
	return built
}

// hasStep searches the steps of the flow, and of the flows that it looks up.
func (f *flow) hasStep(matches func(step) bool) bool {
	return slices.ContainsFunc(f.steps, func(s step) bool { return matches(s) || s.chain != nil && s.chain.hasStep(matches) })
}

func (f *flow) isBroken() bool {
	return f.broken || f.hasStep(func(s step) bool { return s.chain != nil && s.chain.broken })
}

// add appends steps to the receiver, unless the call has failed.
func (c *call) add(what string, steps ...step) starlark.Value {
	f := c.receiver.(*flow)
	if c.err != nil {
		return f
	}
	for _, s := range steps {
		s.Origin = c.origin()
		if s.source != nil && s.Lookup != nil {
			s.source.isChild = true
		}
		f.steps = append(f.steps, s)
	}
	c.session.echo("Flow updated: %s", what)
	return f
}

// addNode makes a method that adds one step.
func addNode(what string, build func(*call) graph.Step) func(*call) starlark.Value {
	return func(c *call) starlark.Value { return c.add(what, step{Step: build(c)}) }
}

func undoMethods() []declaration {
	return []declaration{{
		name: "undo", summary: "Takes the last source, node or target off the flow, to mend a mistake at the prompt. A saved flow changes only with the next save.",
		example: `flow.filter("total > 1000").undo().filter("total > 10")`,
		run:     undo,
	}}
}

func undo(c *call) starlark.Value {
	f := c.receiver.(*flow)
	if len(f.steps) == 0 {
		c.check(connectors.WithRemedy(errors.New("the flow has no steps"), `begin it with read_from("DB.table")`))
		return f
	}
	last := f.steps[len(f.steps)-1]
	f.steps = f.steps[:len(f.steps)-1]
	return c.add(last.Method() + " removed")
}

func copyMethods() []declaration {
	return []declaration{{
		name: "copy", summary: "Gives a new flow with the same steps and settings, which is not saved and has no progress. " +
			"Changing either, or their Source or Sink, leaves the other as it is.",
		params:  []param{optional("name", starlark.None, `Its name; by default this flow's, followed by " - Copy"`)},
		example: `flow.copy("large").filter("total > 10").write_to("Views.large").save()`,
		run:     copyFlow,
	}}
}

func copyFlow(c *call) starlark.Value {
	f := c.receiver.(*flow)
	built := f.graph()
	built.Name = c.optionalWord("name")
	if built.Name == f.name {
		c.fail("the copy needs another name than %q", f.name)
	}
	for n := 1; built.Name == ""; n++ {
		name := strings.TrimSuffix(fmt.Sprintf("%s - Copy %d", f.name, n), " 1")
		if _, err := c.session.control.Flow(c.ctx(), name); err != nil { // save reports any other fault
			built.Name = name
		}
	}
	copied := savedFlow(c.session, built)
	copied.stored, copied.broken = graph.Flow{}, f.isBroken()
	if c.err == nil {
		c.session.echo("Flow copied: %s, which is not saved yet", copied.name)
	}
	return copied
}
