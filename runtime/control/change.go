package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
)

// Action is what a save does to a flow.
type Action string

// The actions, from the mildest.
const (
	ActionNone   Action = "none"
	ActionCreate Action = "create"
	// ActionUpdate reads no table again.
	ActionUpdate Action = "update"
	// ActionReload reads some again, and ActionRebuild keeps no progress.
	ActionReload  Action = "reload"
	ActionRebuild Action = "rebuild"
)

// Change is what a save would do.
type Change struct {
	Flow    string              `json:"flow"`
	Action  Action              `json:"action"`
	Loads   []Load              `json:"loads,omitempty"`
	Targets []deliver.Migration `json:"targets,omitempty"`
	Notes   []string            `json:"notes,omitempty"`
}

// Load is a source table that would be read whole.
type Load struct {
	Table string `json:"table"`
	// Rows is the source's estimate, and nil if it has none.
	Rows *int64 `json:"rows"`
}

// Losses lists the columns that the change would drop or narrow, once they are agreed.
func (c Change) Losses() (losses []graph.Loss) {
	for _, target := range c.Targets {
		for _, loss := range target.Losses {
			losses = append(losses, graph.Loss{Table: target.Table, Column: loss.Column, What: loss.What})
		}
	}
	return losses
}

// Lines words the reads and the statements for a reader.
func (c Change) Lines() (lines []string) {
	verb := "reload"
	if c.Action == ActionCreate {
		verb = "load"
	}
	for _, load := range c.Loads {
		line := verb + " " + load.Table
		if load.Rows != nil {
			line += fmt.Sprintf(": about %d rows", *load.Rows)
		}
		lines = append(lines, line)
	}
	for _, target := range c.Targets {
		switch {
		case target.Creates:
			lines = append(lines, "create "+target.Table)
		case target.Cleans == graph.CleanTable:
			lines = append(lines, "replace "+target.Table, "  ! clean_table() drops the table, with its rows and indexes, and makes it again")
		case target.Cleans == graph.CleanData:
			lines = append(lines, "refill "+target.Table, "  ! clean_data() empties the table first")
		case c.Action == ActionCreate:
			lines = append(lines, "write into "+target.Table+", which exists")
		default:
			lines = append(lines, "rewrite "+target.Table+" in place")
		}
		for _, statement := range target.Statements {
			lines = append(lines, "    "+strings.ReplaceAll(statement, "\n", "\n    "))
		}
		for _, loss := range target.Losses {
			lines = append(lines, fmt.Sprintf("  ! the column %s is %s", loss.Column, loss.What))
		}
		for _, note := range target.Notes {
			lines = append(lines, "  "+note)
		}
	}
	return append(lines, c.Notes...)
}

// Foresee runs the checks of Save, but for those of [Controller.Rehearse], and says what it would do
// if every loss were agreed to. It changes nothing.
func (c *Controller) Foresee(ctx context.Context, flow graph.Flow, options SaveOptions) (change Change, warnings []string, err error) {
	if err := options.validate(); err != nil {
		return change, nil, err
	}
	next, _, warnings, err := c.check(ctx, flow, options)
	if err == nil {
		change, err = c.foresee(ctx, next, options, func(string, string) bool { return true })
	}
	return change, warnings, err
}

// Rehearse runs the back end's own checks of a save, in a home from [home.OpenDry].
// The checks of later flows then find this one as an apply would have left it.
func (c *Controller) Rehearse(ctx context.Context, flow home.SavedFlow, options SaveOptions) (err error) {
	if flow.ID, err = c.home.FlowID(flow.Name); err != nil {
		return err
	}
	flow.Project = options.Project
	if err := c.backend.Rehearse(ctx, flow, options); err != nil {
		return err
	}
	if _, added, err := c.home.AddFlow(flow); err != nil || added {
		return err
	}
	return c.home.ReplaceFlow(flow)
}

// RehearseDelete has later checks in a home from [home.OpenDry] go without a flow.
func (c *Controller) RehearseDelete(name string) error {
	c.backend.RehearseDelete(name)
	saved, err := c.home.Flow(name)
	if errors.Is(err, home.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return c.home.RemoveFlow(saved.ID)
}

func (c *Controller) foresee(ctx context.Context, next home.SavedFlow, options SaveOptions, agrees func(table, column string) bool) (Change, error) {
	stored, err := c.stored(ctx, next.Name)
	if err != nil {
		return Change{}, err
	}
	change := Change{Flow: next.Name, Action: ActionCreate}
	var decision Decision
	if stored.ID != "" {
		if decision, err = options.Decide(stored.SavedFlow, next, stored.Observed); err != nil {
			return change, err
		}
		next.ID, change.Action = stored.ID, ActionUpdate
		if !decision.Replaces {
			change.Action = ActionNone
			return change, nil
		}
	}
	conns := plan.NewConnections(next.Flow, c.home.Connector(nil))
	defer func() { _ = conns.Close() }() // nothing was written
	after, findings := plan.Build(ctx, next.Flow, conns)
	if findings.Err() != nil {
		return change, nil //nolint:nilerr // the check has put these off until the flow starts
	}
	if findings := after.ReadSchemas(ctx, conns); findings.Err() != nil {
		return change, findings.Err()
	}
	f := forecast{Change: change, conns: conns, ledger: &stored.Ledger, before: new(plan.Plan), flow: next.Flow}
	f.resumes = stored.Observed.Began() && !decision.Resets
	if f.resumes {
		f.before, _ = plan.Build(ctx, stored.Flow, conns) // its faults may be why it is changed
	}
	reloads := f.reloads(after, decision, stored.Observed.Began())
	// A flow that is new to the home has no table of its own yet, unless it takes a deleted one's place.
	f.needsOwnTables = !c.backend.KeepsState() && stored.ID == "" && deletedWriters(c.home, next.Targets) == nil
	f.addLoads(ctx, reloads.Inputs)
	return f.Change, f.addTargets(ctx, after.Targets, reloads, func(table, column string) bool { return decision.Revises && agrees(table, column) })
}

// stored has no ID for a flow that is not saved.
func (c *Controller) stored(ctx context.Context, name string) (Placed, error) {
	job, err := c.backend.Find(ctx, name)
	if errors.Is(err, home.ErrNotFound) {
		return Placed{}, nil
	} else if err != nil {
		return Placed{}, err
	}
	return job.Recorded()
}

// forecast is a [Change] in the making.
type forecast struct {
	Change
	flow   graph.Flow
	conns  *plan.Connections
	ledger deliver.Ledger
	// resumes means that the flow has progress, and is not reset. If not, before is empty.
	resumes bool
	before  *plan.Plan
	// needsOwnTables means that a flow with state would fail to start on a table that it neither creates nor cleans.
	needsOwnTables bool
}

func (f *forecast) reloads(after *plan.Plan, decision Decision, began bool) plan.Reloads {
	switch {
	case !began:
		return after.ReloadsAfter(f.before)
	case decision.Resets || decision.IsAfresh:
		f.Action = ActionRebuild
		return after.ReloadsAfter(new(plan.Plan))
	case decision.Revises:
		reloads := after.ReloadsAfter(f.before)
		if len(reloads.Targets) > 0 {
			f.Action = ActionReload
		}
		return reloads
	}
	// Only the tables that join the flow are loaded.
	reloads := plan.Reloads{Targets: map[*plan.Target]plan.TargetReload{}}
	reloads.Inputs = slices.DeleteFunc(after.Inputs(), func(in plan.Input) bool {
		return slices.ContainsFunc(f.before.Inputs(), func(old plan.Input) bool { return old.ID == in.ID })
	})
	for _, target := range after.Targets {
		if f.earlier(target) == nil {
			reloads.Targets[target] = plan.Rebuilt
		}
	}
	return reloads
}

func (f *forecast) earlier(target *plan.Target) *plan.Target {
	if i := slices.IndexFunc(f.before.Targets, func(old *plan.Target) bool { return old.Name == target.Name }); i >= 0 {
		return f.before.Targets[i]
	}
	return nil
}

func (f *forecast) addLoads(ctx context.Context, inputs []plan.Input) {
	if f.flow.Sync == graph.SyncCDC && inputs != nil {
		f.Notes = append(f.Notes, "under only_cdc(), a table is read only for lookups and summaries, and the flow's logic applies to later changes")
	}
	for _, in := range inputs {
		load := Load{Table: in.Name.String()}
		if slices.ContainsFunc(f.Loads, func(listed Load) bool { return listed.Table == load.Table }) {
			continue
		}
		// Only a database can tell cheaply. The load itself reports any fault.
		source, _ := f.conns.SourceOf(ctx, in)
		if _, isDatabase := source.(connectors.LogSource); isDatabase && !in.Table.View && in.Read.Query == "" {
			if rows, err := source.Count(ctx, in.Name.Table, false); err == nil {
				load.Rows = &rows
			}
		}
		f.Loads = append(f.Loads, load)
		if f.Action != ActionCreate && in.Parent == "" && in.Mode == plan.ByKey && !in.Stream.DetectDeletes {
			f.Notes = append(f.Notes, fmt.Sprintf("rows that %s has deleted, and that its replication key has left in the target, go with the reload", in.Name))
		}
	}
}

func (f *forecast) addTargets(ctx context.Context, targets []*plan.Target, reloads plan.Reloads, agrees func(table, column string) bool) error {
	var findings connectors.Findings
	for _, target := range targets {
		if reloads.Targets[target] == plan.Untouched {
			continue
		}
		terms := deliver.Terms{Resumes: f.resumes, Agrees: func(column string) bool { return agrees(target.Name.String(), column) }}
		migration, err := deliver.Foresee(ctx, f.conns, f.ledger, f.earlier(target), target, terms)
		if err == nil && f.needsOwnTables && target.Stateful && !migration.Creates && migration.Cleans == graph.KeepData {
			err = connectors.WithRemedy(fmt.Errorf("the flow keeps state on its worker's disk, so a new worker must reload %s, which it does not own", target.Name),
				"write to a new table, or to one that no other flow writes with clean_data(); or run the flow on one machine")
		}
		findings.Add(target.Label, connectors.Problem(err))
		f.Targets = append(f.Targets, migration)
	}
	for _, old := range f.before.Targets {
		if !slices.ContainsFunc(targets, func(t *plan.Target) bool { return t.Name == old.Name }) {
			f.Notes = append(f.Notes, fmt.Sprintf("%s is no longer written, and keeps its rows", old.Name))
		}
	}
	return findings.Err()
}
