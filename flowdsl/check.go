package flowdsl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/script/stdlib"
)

// maxRepeats is how often a call may be skipped before its loop is taken to be endless.
const maxRepeats = 100

// Check is a dry run of a script, in a home that keeps nothing. Under its
// context, save runs its checks and the script goes on whatever they find, while
// all that would act on a flow or wait for one is skipped.
type Check struct {
	// DataSources and Flows have a verdict for each one that the script saves.
	DataSources []*Verdict `json:"data_sources"`
	Flows       []*Verdict `json:"flows"`

	notes io.Writer
	// skipped counts the calls by their notes.
	skipped map[string]int
	// statuses has what the skipped calls would have made of each flow.
	statuses map[string]string
	// written names the data sources that the skipped starts would have written to.
	written []string
	// declared is nil unless the check comes from [NewDeclaration].
	declared *Declared
}

// Verdict lists what is wrong with a data source or a flow.
type Verdict struct {
	Name     string   `json:"name"`
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
}

type checkKey struct{}

// NewCheck gives the context to run a script under. notes hears what is skipped.
func NewCheck(ctx context.Context, notes io.Writer) (context.Context, *Check) {
	k := &Check{DataSources: []*Verdict{}, Flows: []*Verdict{}, notes: notes, skipped: map[string]int{}, statuses: map[string]string{}}
	ctx = stdlib.WithoutSleep(ctx, func(thread *starlark.Thread) error { return k.skip((&call{thread: thread}).origin(), "time.sleep") })
	return context.WithValue(ctx, checkKey{}, k), k
}

// CheckOf is the check that a context is under, or nil.
func CheckOf(ctx context.Context) *Check {
	k, _ := ctx.Value(checkKey{}).(*Check)
	return k
}

// Failed reports whether any verdict has a problem.
func (k *Check) Failed() bool {
	return slices.ContainsFunc(slices.Concat(k.DataSources, k.Flows), func(v *Verdict) bool { return len(v.Problems) > 0 })
}

// WouldHaveWritten reports whether a flow whose start was skipped has a target in a data source.
func (k *Check) WouldHaveWritten(dataSource string) bool {
	return slices.Contains(k.written, dataSource)
}

func verdictOf(verdicts *[]*Verdict, name string) *Verdict {
	if i := slices.IndexFunc(*verdicts, func(v *Verdict) bool { return v.Name == name }); i >= 0 {
		return (*verdicts)[i]
	}
	*verdicts = append(*verdicts, &Verdict{Name: name, Problems: []string{}, Warnings: []string{}})
	return (*verdicts)[len(*verdicts)-1]
}

// refuse records each line of err that is not a remedy as a problem, with its place.
func (v *Verdict) refuse(c *call, err error) {
	if err == nil || !c.check(c.ctx().Err()) {
		return
	}
	file := c.position().Filename()
	for line := range strings.SplitSeq(maskURLs(err.Error()), "\n") {
		if last := len(v.Problems) - 1; last >= 0 && strings.HasPrefix(line, " ") {
			v.Problems[last] += "\n" + line
		} else if isPlaced := strings.HasPrefix(line, file+":") || errors.As(err, new(placedError)); isPlaced {
			v.Problems = append(v.Problems, line)
		} else {
			v.Problems = append(v.Problems, c.origin()+": "+line)
		}
	}
}

func (k *Check) noteDataSource(c *call, name string, saved graph.DataSource, err error) {
	if c.session.isOffline() {
		c.check(err)
		return
	}
	if err == nil && k.declared != nil {
		err = k.declared.addDataSource(c.origin(), saved)
	}
	verdictOf(&k.DataSources, maskURLs(name)).refuse(c, err)
}

// save leaves out a flow that lacks a step, whose checks would only mislead.
func (k *Check) save(c *call, f *flow, options control.SaveOptions) {
	f.stored = f.graph()
	if c.session.isOffline() {
		c.check(f.placed(c.session.saveOffline(f.stored)))
		return
	}
	if f.isBroken() {
		return
	}
	verdict := verdictOf(&k.Flows, f.name)
	if k.declared != nil {
		verdict.refuse(c, k.declared.addFlow(c.origin(), f.stored, options))
		return
	}
	warnings, err := c.session.control.DryRun(c.ctx(), f.stored, options, k.statuses[f.name])
	verdict.Warnings = append(verdict.Warnings, warnings...)
	verdict.refuse(c, f.placed(err))
	if options.Reset && k.statuses[f.name] != control.StatusRunning {
		k.statuses[f.name] = control.StatusEdit
	}
}

// skip says once that something is not done, and fails if the script keeps asking.
func (k *Check) skip(origin, what string) error {
	note := strings.TrimPrefix(origin+": "+what, ": ")
	k.skipped[note]++
	if k.skipped[note] == 1 {
		fmt.Fprintln(k.notes, "skipped:", canvas.Printable(note))
	} else if k.skipped[note] > maxRepeats {
		return connectors.WithRemedy(errors.New("the script keeps waiting here, and a check runs no flow, so the rest cannot be checked"),
			"wait with wait_synced() or wait_status() instead of a loop")
	}
	return nil
}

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
	if d.name == "preview" && (f.isBroken() || c.session.isOffline()) {
		return f
	}
	if c.session.isOffline() { // a test fails at its first fault
		return d.run(c)
	}
	d.run(c)
	if c.err != nil {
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
	case d.name == "delay":
		return starlark.MakeInt(0)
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
	if verb == "restart" {
		verb = "start"
	}
	status := map[string]string{"start": control.StatusRunning, "stop": control.StatusStop, "cutover": control.StatusStop, "reset": control.StatusEdit, "delete": control.StatusEdit}[verb]
	if status == "" {
		return nil
	}
	find := h.Flow
	if k.declared != nil {
		find = k.declared.graphOf
	}
	flow, err := find(name)
	switch {
	case err != nil && k.Failed(): // it may be missing for a reason that is already known
		return nil
	case err != nil:
		return err
	case verb == "stop" && k.statuses[name] != control.StatusRunning:
		return nil
	case verb == "start" && !flow.FollowsChanges():
		status = control.StatusComplete
	case verb == "delete" && h.IsDry() && k.declared == nil:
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
