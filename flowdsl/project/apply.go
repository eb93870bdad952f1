package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
)

// applying is an apply under way.
type applying struct {
	control        *control.Controller
	stdout, stderr io.Writer
}

// Apply carries out a plan that the user has agreed to. A flow that fails holds
// back only those that need it.
//
// Each step leaves what the next plan needs to find the rest. Flows are pruned and
// stopped while their data sources still lead where they did. Then the data
// sources are saved, and then the flows, which are started last.
func (p *Plan) Apply(ctx context.Context, c *control.Controller, stdout, stderr io.Writer) error {
	a := applying{c, stdout, stderr}
	if p.Prunes {
		if err := a.prune(ctx, p.Undeclared); err != nil {
			return err
		}
	}
	for _, f := range p.Flows {
		if err := a.disconnect(ctx, f); err != nil {
			return err
		}
	}
	for _, source := range p.DataSources {
		if err := a.saveDataSource(ctx, source); err != nil {
			return err
		}
	}
	return a.applyFlows(ctx, p)
}

func (a applying) say(format string, args ...any) {
	fmt.Fprintln(a.stdout, canvas.Printable(fmt.Sprintf(format, args...)))
}

func (a applying) prune(ctx context.Context, names []string) error {
	for _, name := range names {
		warnings, err := a.control.Delete(ctx, name)
		rowtext.Warn(a.stderr, warnings)
		if err != nil {
			return err
		}
		a.say("flow %s: deleted", name)
	}
	return nil
}

// disconnect stops a flow whose data sources change, and frees what it holds at the databases that it leaves.
func (a applying) disconnect(ctx context.Context, f *Flow) error {
	if f.stored.Observed.Running() && (f.reconnects || f.moved != nil) {
		if err := a.control.Pause(ctx, f.Flow); err != nil {
			return err
		}
	}
	left := f.stored.Flow
	left.Steps = nil
	for _, name := range f.releases {
		left.Steps = append(left.Steps, graph.Step{Read: &graph.Read{DataSource: name}})
	}
	warnings, err := control.Release(ctx, left, a.control.Home().ConnectorOf(f.stored.DataSources, nil))
	rowtext.Warn(a.stderr, warnings)
	return err
}

// saveDataSource also saves one that a cluster has as it is, if the home lacks it.
func (a applying) saveDataSource(ctx context.Context, source *DataSource) error {
	saved, _ := a.control.Home().DataSource(source.Name) // a missing one differs
	if saved.SameAs(source.next) {
		return nil
	}
	if _, err := a.control.Home().SaveDataSource(ctx, source.next); err != nil {
		return err
	}
	if source.Action != control.ActionNone {
		a.say("data source %s: saved", source.Name)
	}
	return nil
}

func (a applying) applyFlows(ctx context.Context, p *Plan) error {
	var problems []error
	failed := map[*Flow]bool{}
	for _, f := range p.Flows {
		var err error
		if i := slices.IndexFunc(f.upstream, func(up *Flow) bool { return failed[up] }); i >= 0 && f.changes() {
			err = fmt.Errorf("it is not applied, as it needs %s", f.upstream[i].Flow)
		} else if f.changes() || f.reconnects || f.stored.Project != p.Project {
			err = a.applyFlow(ctx, f)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failed[f] = err != nil; failed[f] {
			problems = append(problems, fmt.Errorf("flow %s: %w", f.Flow, err))
		}
	}
	if problems == nil {
		return nil
	}
	return errors.Join(append(problems, connectors.WithRemedy(errors.New("the rest of the plan is applied"), "mend the cause, and run tap apply again"))...)
}

func (a applying) applyFlow(ctx context.Context, f *Flow) error {
	if f.After != nil {
		if err := a.finishChecks(ctx, f); err != nil {
			return err
		}
	}
	warnings, err := a.control.Save(ctx, f.next, f.options)
	rowtext.Warn(a.stderr, slices.DeleteFunc(warnings, func(warning string) bool { return slices.Contains(f.warnings, warning) }))
	if err != nil {
		return err
	}
	if f.Starts {
		err = a.start(ctx, f)
	}
	if err == nil && f.changes() {
		a.say("flow %s: %s", f.Flow, f.outcome())
	}
	return err
}

// start makes no second pass of a running full_sync() flow that the save has started again.
func (a applying) start(ctx context.Context, f *Flow) error {
	now, err := a.control.Stored(ctx, f.Flow)
	isDone := now.Observed.Status.Status == control.StatusComplete && now.Observed.Revision == now.Revision.Number
	if err != nil || isDone && f.stored.Observed.Running() {
		return err
	}
	return a.control.Start(ctx, f.Flow)
}

// finishChecks waits for the tables that a flow reads. It refuses a loss that the plan has not shown.
func (a applying) finishChecks(ctx context.Context, f *Flow) error {
	for _, name := range f.After {
		end := a.control.ShowProgress(ctx, name, a.stderr)
		err := a.control.Wait(ctx, name)
		end()
		if err != nil {
			return err
		}
	}
	change, _, err := a.control.Foresee(ctx, f.next, f.options)
	losses := slices.DeleteFunc(change.Losses(), func(loss graph.Loss) bool { return slices.Contains(f.options.Agreed, loss) })
	if err == nil && len(losses) > 0 {
		return fmt.Errorf("the column %s of %s would be %s, which the plan could not show before the other flows had loaded", losses[0].Column, losses[0].Table, losses[0].What)
	}
	return err
}
