package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/rowtext"
	"tap/runtime/control"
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

func (k *Check) noteDataSource(c *call, name string, err error) {
	verdictOf(&k.DataSources, maskURLs(name)).refuse(c, err)
}

// save leaves out a flow that lacks a step, whose checks would only mislead.
func (k *Check) save(c *call, f *flow, options control.SaveOptions) {
	if f.stored = f.graph(); f.broken {
		return
	}
	verdict := verdictOf(&k.Flows, f.name)
	warnings, err := c.session.control.DryRun(c.ctx(), f.stored, options, k.statuses[f.name])
	verdict.Warnings = append(verdict.Warnings, warnings...)
	if verdict.refuse(c, f.placed(err)); options.Reset && k.statuses[f.name] != control.StatusRunning {
		k.statuses[f.name] = control.StatusEdit
	}
}

// skip says once that something is not done, and fails if the script keeps asking.
func (k *Check) skip(origin, what string) error {
	note := strings.TrimPrefix(origin+": "+what, ": ")
	if k.skipped[note]++; k.skipped[note] == 1 {
		fmt.Fprintln(k.notes, "skipped:", rowtext.Printable(note))
	} else if k.skipped[note] > maxRepeats {
		return connectors.WithRemedy(errors.New("the script keeps waiting here, and a check runs no flow, so the rest cannot be checked"),
			"wait with wait_synced() or wait_status() instead of a loop")
	}
	return nil
}
