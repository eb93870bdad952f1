package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tap/connectors"
	"tap/flowdsl"
	"tap/flowdsl/export"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// Plan is what an apply would do.
type Plan struct {
	Project string `json:"project"`
	// Changes is false if an apply would do nothing.
	Changes     bool          `json:"changes"`
	DataSources []*DataSource `json:"data_sources"`
	// Flows are in the order in which they are applied.
	Flows []*Flow `json:"flows"`
	// Undeclared names the project's flows that its files no longer have. Prunes says that they are deleted.
	Undeclared []string `json:"undeclared"`
	Prunes     bool     `json:"prune"`
	Warnings   []string `json:"warnings"`
}

// DataSource is the plan for one.
type DataSource struct {
	Name   string         `json:"name"`
	Action control.Action `json:"action"`
	Diff   []string       `json:"diff,omitempty"`
	// Rebuilds names the flows for which it leads to another database.
	Rebuilds []string `json:"rebuilds,omitempty"`

	next graph.DataSource
}

// Flow is the plan for one.
type Flow struct {
	control.Change
	Diff []string `json:"diff,omitempty"`
	// Status is the one that it has now, and is empty for a new flow.
	Status string `json:"status,omitempty"`
	// Starts means that it is started, or started again.
	Starts bool `json:"starts"`
	// After names the flows that must have loaded before this one can be checked in full.
	After []string `json:"after,omitempty"`

	next    graph.Flow
	stored  control.Placed
	options control.SaveOptions
	// moved names the data sources that lead elsewhere, and releases those of them at whose earlier database it is freed.
	moved, releases []string
	// reconnects means that a data source has other settings.
	reconnects bool
	// databases has where each of its data sources leads, and writes the tables that its steps name.
	databases map[string]connectors.Identity
	writes    []graph.TableRef
	// warnings have been shown with the plan.
	warnings []string
	// upstream has the flows that write what it reads, or that it depends on.
	upstream []*Flow
	// isForeign means that the project has only its data source.
	isForeign bool
}

func (f *Flow) changes() bool { return f.Action != control.ActionNone || f.Starts }

// Planner has what a plan is made from.
type Planner struct {
	Project Project
	// Before and After are on homes from [home.OpenDry]. Declared has been evaluated in After, which so has its data sources.
	Before, After *control.Controller
	Declared      *flowdsl.Declared
	// OnCluster means that each flow has its own copy of its data sources, and the home may be empty.
	OnCluster bool
	Prune     bool
}

// planning is a [Plan] in the making.
type planning struct {
	Planner
	plan    *Plan
	locator control.Locator
	// stored has the back end's flows, and those that are declared and only saved in the home.
	stored map[string]control.Placed
}

// Plan reports the problems of every flow at once.
func (p Planner) Plan(ctx context.Context) (*Plan, error) {
	work := &planning{Planner: p, locator: control.Locator{Home: p.Before.Home()}, plan: &Plan{
		Project: p.Project.Name, Prunes: p.Prune, DataSources: []*DataSource{}, Flows: []*Flow{}, Undeclared: []string{}, Warnings: []string{},
	}}
	if err := work.readStored(ctx); err != nil {
		return nil, err
	}
	if len(p.Declared.Flows) == 0 {
		work.warn("the project declares no flow; only one that ends with .save() or .start() counts")
	}
	differ := work.differ()
	work.addDataSources(differ)
	if err := errors.Join(work.addUndeclared(), work.addFlows(ctx, differ)); err != nil {
		return nil, err
	}
	work.addForeignFlows(ctx)
	if err := work.foreseeAll(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	plan := work.plan
	plan.Changes = p.Prune && len(plan.Undeclared) > 0 || slices.ContainsFunc(plan.Flows, (*Flow).changes) ||
		slices.ContainsFunc(plan.DataSources, func(d *DataSource) bool { return d.Action != control.ActionNone })
	return plan, ctx.Err()
}

func (p *planning) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(p.plan.Warnings, warning) {
			p.plan.Warnings = append(p.plan.Warnings, warning)
		}
	}
}

func (p *planning) declares(name string) bool {
	return slices.ContainsFunc(p.Declared.Flows, func(flow flowdsl.DeclaredFlow) bool { return flow.Name == name })
}

// readStored asks for the declared flows by name too, as a cluster may not list a new one yet.
func (p *planning) readStored(ctx context.Context) error {
	flows, err := p.Before.Flows(ctx)
	if err != nil {
		return err
	}
	for _, declared := range p.Declared.Flows {
		flows = append(flows, declared.Flow)
	}
	p.stored = map[string]control.Placed{}
	for _, flow := range flows {
		if _, isRead := p.stored[flow.Name]; isRead {
			continue
		}
		stored, err := p.Before.Stored(ctx, flow.Name)
		if err != nil && (p.declares(flow.Name) || stored.ID == "") {
			return err
		} else if err == nil && stored.Name == flow.Name {
			p.stored[flow.Name] = stored
		}
	}
	return nil
}

func (p *planning) storedInOrder() (flows []control.Placed) {
	for _, name := range slices.Sorted(maps.Keys(p.stored)) {
		flows = append(flows, p.stored[name])
	}
	return flows
}

func (p *planning) differ() export.Differ {
	before, _ := p.Before.Home().DataSources() // one that cannot be read has no secret to give
	after, _ := p.After.Home().DataSources()
	for _, flow := range p.storedInOrder() {
		if p.OnCluster {
			before = append(before, flow.DataSources...)
		}
	}
	return export.NewDiffer(p.After.Home().Drivers(), append(before, after...))
}

func (p *planning) addDataSources(differ export.Differ) {
	for _, declared := range p.Declared.DataSources {
		before := p.earlier(declared.DataSource)
		source := &DataSource{Name: declared.Name, Action: control.ActionNone, next: declared.DataSource, Diff: differ.DataSources(before, declared.DataSource)}
		if before.Name == "" {
			source.Action = control.ActionCreate
		} else if source.Diff != nil {
			source.Action = control.ActionUpdate
		}
		p.plan.DataSources = append(p.plan.DataSources, source)
	}
}

// earlier gives what a data source is now. On a cluster, that is what the project's flows run with.
func (p *planning) earlier(next graph.DataSource) graph.DataSource {
	before, _ := p.Before.Home().DataSource(next.Name) // a missing one is new
	isUsed := slices.ContainsFunc(p.Declared.Flows, func(flow flowdsl.DeclaredFlow) bool { return flow.Uses(next.Name) })
	if !p.OnCluster {
		return before
	} else if !isUsed && before.Name == "" {
		return next
	}
	for _, flow := range p.storedInOrder() {
		if own := flow.DataSource(next.Name); own.Name != "" && p.declares(flow.Name) {
			before = own
			if !own.SameAs(next) {
				break
			}
		}
	}
	return before
}

func (p *planning) addUndeclared() error {
	for _, flow := range p.storedInOrder() {
		if flow.Project != p.Project.Name || p.declares(flow.Name) || p.Project.partOf != "" {
			continue
		}
		p.plan.Undeclared = append(p.plan.Undeclared, flow.Name)
		if p.Prune {
			if err := p.After.RehearseDelete(flow.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planning) addFlows(ctx context.Context, differ export.Differ) error {
	var problems []error
	for _, declared := range p.Declared.Flows {
		stored := p.stored[declared.Name]
		if isNamed(stored.Project) && stored.Project != p.Project.Name {
			taken := fmt.Errorf("%s: the flow %q belongs to the project %s", declared.Origin, declared.Name, stored.Project)
			problems = append(problems, connectors.WithRemedy(taken, "give this one another name; or, to move that one here, delete it first, which keeps its tables"))
		}
		f := &Flow{next: declared.Flow, stored: stored, Status: stored.Observed.Status.Status}
		f.Flow, f.next.ID = declared.Name, stored.ID
		if control.Identical(stored.WithoutOrigins(), f.next.WithoutOrigins()) {
			f.next = withStoredOrigins(f.next, stored.Flow)
		}
		f.Diff = differ.Flows(stored.Flow, f.next)
		p.noteDataSources(ctx, f)
		f.options = optionsFor(declared, f)
		f.options.Project = p.Project.Name
		p.plan.Flows = append(p.plan.Flows, f)
	}
	return errors.Join(problems...)
}

// withStoredOrigins makes a flow whose code has only moved identical to the stored one.
func withStoredOrigins(next, stored graph.Flow) graph.Flow {
	var functions []*graph.Py
	graph.Rewrite(stored.Steps, func(step graph.Step) (graph.Step, bool) {
		functions = append(functions, step.Py)
		return step, true
	})
	next.Steps = graph.Rewrite(next.Steps, func(step graph.Step) (graph.Step, bool) {
		step.Py, functions = functions[0], functions[1:]
		return step, true
	})
	return next
}

// optionsFor takes the arguments of a flow's save to say how it is changed, and never that it is.
func optionsFor(declared flowdsl.DeclaredFlow, f *Flow) control.SaveOptions {
	difference := graph.SameLogic
	if f.stored.ID != "" {
		difference = graph.Compare(f.stored.Flow, f.next)
	}
	switch {
	case declared.Reset && f.stored.ID != "" && (difference != graph.SameLogic || f.stored.Groups != f.next.Groups):
		return control.SaveOptions{Reset: true}
	case f.moved != nil:
		return control.SaveOptions{Afresh: true}
	case declared.KeepProgress:
		return control.SaveOptions{KeepProgress: true}
	}
	return control.SaveOptions{Reload: true}
}

// noteDataSources also looks at those that the project does not declare, as a variable may have another value now.
func (p *planning) noteDataSources(ctx context.Context, f *Flow) {
	sources, _ := p.After.Home().DataSources() // the flow's checks report one that cannot be read
	for _, next := range sources {
		if !f.next.Uses(next.Name) || !f.stored.Uses(next.Name) {
			continue
		}
		f.reconnects = f.reconnects || !f.stored.DataSource(next.Name).SameAs(next)
		if p.locator.Moves(ctx, f.stored, next) {
			p.noteMove(ctx, f, next)
		}
	}
}

func (p *planning) noteMove(ctx context.Context, f *Flow, next graph.DataSource) {
	f.moved = append(f.moved, next.Name)
	mayHold := f.stored.FollowsChanges() && slices.Contains(f.stored.Reads(), next.Name)
	if mayHold && p.locator.StillReaches(ctx, f.stored, next.Name) {
		f.releases = append(f.releases, next.Name)
	} else if mayHold {
		left := fmt.Errorf("the earlier database of %s cannot be reached with its stored settings, so any triggers and replication slots of the flow %s, with the id %s, stay there", next.Name, f.Flow, f.stored.ID)
		p.warn(connectors.WithRemedy(left, "remove them by hand; or first stop and reset the flow where the variables have their earlier values").Error())
	}
	i := slices.IndexFunc(p.plan.DataSources, func(d *DataSource) bool { return d.Name == next.Name })
	if i < 0 {
		i, p.plan.DataSources = len(p.plan.DataSources), append(p.plan.DataSources, &DataSource{Name: next.Name, next: next})
	}
	source := p.plan.DataSources[i]
	source.Action, source.Rebuilds = control.ActionUpdate, append(source.Rebuilds, f.Flow)
}

// addForeignFlows adds the other flows of the home that would stop over one of the project's data sources.
func (p *planning) addForeignFlows(ctx context.Context) {
	for _, stored := range p.storedInOrder() {
		if p.OnCluster || p.declares(stored.Name) || p.Prune && slices.Contains(p.plan.Undeclared, stored.Name) {
			continue
		}
		f := &Flow{next: stored.Flow, stored: stored, Status: stored.Observed.Status.Status, isForeign: true, options: control.SaveOptions{Afresh: true}}
		f.Flow = stored.Name
		for _, declared := range p.Declared.DataSources {
			if p.locator.Moves(ctx, stored, declared.DataSource) {
				p.noteMove(ctx, f, declared.DataSource)
			}
		}
		if f.moved != nil {
			p.plan.Flows = append(p.plan.Flows, f)
		}
	}
}

// foreseeAll checks each flow in a home that has those before it, as the apply will.
func (p *planning) foreseeAll(ctx context.Context) error {
	future := newFuture(p.After.Home())
	p.plan.Flows = future.order(ctx, p.plan.Flows)
	var problems []error
	failed := map[*Flow]bool{}
	for _, f := range p.plan.Flows {
		if failed[f] = slices.ContainsFunc(f.upstream, func(up *Flow) bool { return failed[up] }); failed[f] {
			continue
		}
		err := p.foresee(ctx, f, future)
		if failed[f] = err != nil; failed[f] {
			problems = append(problems, fmt.Errorf("flow %s: %w", f.Flow, err))
		}
	}
	return errors.Join(problems...)
}

func (p *planning) foresee(ctx context.Context, f *Flow, future *future) error {
	stoppers := future.stoppers(ctx, f)
	if stoppers != nil {
		f.options.Afresh, f.options.KeepProgress = true, false
	}
	change, warnings, err := p.After.Foresee(ctx, f.next, f.options)
	if err == nil {
		f.Change, f.warnings, f.After = change, warnings, stoppers
		p.warn(warnings...)
	} else if f.next.Validate() != nil || future.isReady(ctx, f) || !f.putOff() {
		return err
	}
	targets, err := future.add(ctx, f)
	if err != nil {
		return err
	}
	f.options.Agreed = f.Losses()
	p.noteOwner(f)
	f.Starts = f.needsStart() && control.CheckCutOver(ctx, p.After.Home().Connector(nil), f.next) == nil // its check has warned of that
	return p.After.Rehearse(ctx, home.SavedFlow{Flow: f.next, Targets: targets}, f.options)
}

// putOff leaves a flow's checks to the apply, if other flows have yet to make or change what it reads.
func (f *Flow) putOff() bool {
	for _, up := range f.upstream {
		if up.changes() && up.feeds(f) && (up.Targets != nil || up.After != nil || !up.stored.Observed.Loaded) {
			f.After = append(f.After, up.Flow)
		}
	}
	switch {
	case f.stored.ID == "":
		f.Action = control.ActionCreate
	case f.options.Reset || f.options.Afresh:
		f.Action = control.ActionRebuild
	case f.options.Reload && f.Diff != nil:
		f.Action = control.ActionReload
	default:
		f.Action = control.ActionUpdate
	}
	return f.After != nil
}

// noteOwner counts it as no change that a project with no name lies in another folder now.
func (p *planning) noteOwner(f *Flow) {
	switch owner := f.stored.Project; {
	case f.isForeign:
		f.Notes = append(f.Notes, "the project does not declare it, but declares its data source")
	case f.stored.ID == "" || owner == p.Project.Name:
	case owner == "" || isNamed(p.Project.Name):
		f.Notes = append(f.Notes, "it becomes a part of the project, which --prune may then delete")
		if f.Action == control.ActionNone {
			f.Action = control.ActionUpdate
		}
	default:
		p.warn(connectors.WithRemedy(fmt.Errorf("this project takes over the flows of the same names that were applied from %s", owner),
			"write a name for it in a file %s in its folder, so that --prune knows all its flows in any checkout", nameFile).Error())
	}
}

func (f *Flow) needsStart() bool {
	seen := f.stored.Observed
	switch {
	case f.isForeign:
		return seen.Running()
	case seen.Running():
		return f.reconnects || f.Diff != nil || f.options.Afresh || seen.Revision != f.stored.Revision.Number || seen.Phase == control.PhaseStopping
	case seen.Status.Status != control.StatusComplete:
		return true
	}
	isSuspended := seen.Schedule != nil && seen.Schedule.Suspended
	hasWork := f.Loads != nil || f.Action == control.ActionReload || f.Action == control.ActionRebuild || f.After != nil || seen.Revision != f.stored.Revision.Number
	return hasWork || isSuspended || f.next.Schedule != "" && f.stored.Schedule == ""
}
