package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/preflight"
)

// SaveOptions say what becomes of a saved flow's progress when its logic changes.
type SaveOptions struct {
	// Reset discards the progress, so that the target is rebuilt.
	Reset bool
	// KeepProgress applies the new logic from now on.
	KeepProgress bool
	// Reload changes the flow in place, and reloads what the change affects.
	Reload bool
	// Afresh adds that its data sources lead elsewhere, so that it keeps its tables but no progress.
	Afresh bool
	// Agreed has the [Change.Losses] that the user has agreed to.
	Agreed []graph.Loss
	// Project is [home.SavedFlow.Project]. Without one, a flow stays in the project that it is in.
	Project string
}

func (o SaveOptions) validate() error {
	var chosen []string
	for name, isSet := range map[string]bool{"reset=True": o.Reset, "keep_progress=True": o.KeepProgress, "reload=True": o.Reload} {
		if isSet {
			chosen = append(chosen, name)
		}
	}
	if slices.Sort(chosen); len(chosen) > 1 {
		return fmt.Errorf("%s and %s exclude each other; choose one", chosen[1], chosen[0])
	}
	return nil
}

func (o SaveOptions) agrees(table, column string) bool {
	return slices.Contains(graph.Revision{Agreed: o.Agreed}.AgreedIn(table), column)
}

// Save checks a flow, reporting every problem at once, and stores it. A running
// flow is restarted if it has changed, and otherwise left alone.
func (c *Controller) Save(ctx context.Context, flow graph.Flow, options SaveOptions) (warnings []string, err error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	next, inputs, warnings, err := c.check(ctx, flow, options)
	if err == nil && (options.Reload || options.Afresh) {
		_, err = c.foresee(ctx, next, options, options.agrees)
	}
	if err != nil {
		return warnings, err
	}
	next.Project = options.Project
	more, err := c.backend.Save(ctx, next, inputs, options)
	if failed, ok := errors.AsType[*RestartError](err); ok && failed.Revises && !failed.IsAfresh && ctx.Err() == nil {
		err = c.rollBack(ctx, failed)
	}
	return append(warnings, more...), err
}

// RestartError is about a running flow that has been saved anew, and did not start again.
type RestartError struct {
	Decision
	Earlier home.SavedFlow
	Err     error
}

func (e *RestartError) Error() string {
	return fmt.Sprintf("%s is saved, but did not start again: %v", e.Earlier.Name, e.Err)
}

func (e *RestartError) Unwrap() error { return e.Err }

// rollBack goes back by another revision, so it also undoes whatever the failed one has committed.
func (c *Controller) rollBack(ctx context.Context, failed *RestartError) error {
	name := failed.Earlier.Name
	_, err := c.backend.Save(ctx, failed.Earlier, nil, SaveOptions{Reload: true})
	if err == nil {
		err = act(ctx, c.backend, "start", name, Job.Resume)
	}
	if err != nil {
		return fmt.Errorf("the change to %s failed: %w\nits earlier definition did not start again either: %w", name, failed.Err, err)
	}
	return fmt.Errorf("the change to %s failed, so it runs as it did before: %w", name, failed.Err)
}

// DryRun is Save in a home from [home.OpenDry]: it runs every check, and
// touches no flow's folder. status is what the dry run has made of the flow so
// far, or empty if its status file still tells. A flow that is refused is stored
// all the same if it can be, so that later mentions of it do not fail too.
func (c *Controller) DryRun(ctx context.Context, flow graph.Flow, options SaveOptions, status string) (warnings []string, err error) {
	if !c.home.IsDry() {
		return nil, errors.New("a check needs a home that keeps nothing")
	}
	if err := options.validate(); err != nil {
		return nil, err
	}
	next, _, warnings, err := c.check(ctx, flow, options)
	saved, unsaved := c.backend.Find(ctx, flow.Name)
	switch {
	case err != nil:
		_, _, _ = c.home.AddFlow(home.SavedFlow{Flow: flow}) // err says why, if it cannot be
		return warnings, err
	case unsaved != nil:
		_, _, err = c.home.AddFlow(next)
		return warnings, err
	}
	stored, err := saved.Recorded()
	if status != "" {
		stored.Observed = Observation{Status: Status{Status: status}, HasProgress: status != StatusEdit}
	}
	if err == nil {
		_, err = options.Decide(stored.SavedFlow, next, stored.Observed)
	}
	if err != nil {
		return warnings, err
	}
	return warnings, c.home.ReplaceFlow(next)
}

// check runs every check of Save, and stores nothing.
func (c *Controller) check(ctx context.Context, flow graph.Flow, options SaveOptions) (checked home.SavedFlow, inputs []plan.Input, warnings []string, err error) {
	flow.Version = graph.Version
	if flow.ID, err = c.home.FlowID(flow.Name); err != nil {
		return checked, nil, nil, err
	}
	if err := flow.Validate(); err != nil {
		return checked, nil, nil, err
	}
	roles := c.home.CheckRoles(flow)
	toCheck := flow
	if saved, err := c.home.Flow(flow.ID); err == nil && saved.CDCStart.Equal(flow.CDCStart) {
		// The flow may have passed its start time long ago, and the log has let it go since.
		toCheck.CDCStart = time.Time{}
	}
	expected, warnings, err := c.checkDepends(ctx, flow, options)
	if err != nil {
		return checked, nil, warnings, err
	}
	found := preflight.Check(ctx, toCheck, c.home.Connector(nil), preflight.Fits(c.fittedTables(ctx, flow.Name, options)), preflight.Expects(expected))
	if ctx.Err() != nil {
		return checked, nil, nil, ctx.Err()
	}
	if options.Reset && found.Err() == nil {
		found.Refuse(preflight.CheckDrops(ctx, flow, c.home.Connector(nil)))
	}
	checked = home.SavedFlow{Flow: flow, Targets: found.Writes, Locations: locationsOf(c.home, found.Identities)}
	if found.Err() == nil {
		remote, err := c.backend.Remote(ctx)
		if err == nil {
			err = CheckCycles(ctx, c.home, remote, checked, found.Inputs)
		}
		found.Refuse(err)
	}
	err = errors.Join(roles.Err(), found.Err(), checkSlots(ctx, c.home, flow), checkDeleted(ctx, c.home, checked))
	return checked, found.Inputs, slices.Concat(warnings, found.Warnings, sharingWarnings(c.home, checked)), err
}

// fittedTables picks those that a saved flow owns, and so would alter to fit its new definition.
func (c *Controller) fittedTables(ctx context.Context, name string, options SaveOptions) func(graph.TableRef) bool {
	stored, _ := c.stored(ctx, name) // the save itself meets any fault
	owned, err := deliver.LoadOwnership(&stored.Ledger)
	return func(table graph.TableRef) bool {
		return err == nil && (!options.KeepProgress || !stored.Observed.Began()) && owned.Enter(table).Owned
	}
}

// Decision is what a back end is to do with a flow that is saved again.
type Decision struct {
	// Next is what to store.
	Next home.SavedFlow
	// Replaces means that the flow is to be restarted, if it runs, and Resets that its progress is discarded first.
	Replaces, Resets bool
	// Revises means that Next has a new [graph.Revision], and IsAfresh that this keeps no progress.
	Revises, IsAfresh bool
}

// ErrLogicChanged is wrapped by the refusal of a change that needs one of the [SaveOptions].
var ErrLogicChanged = errors.New("its logic has changed")

// Decide applies the rules for saving again.
func (o SaveOptions) Decide(saved, next home.SavedFlow, seen Observation) (Decision, error) {
	next.ID, next.Revision, next.Project = saved.ID, saved.Revision, cmp.Or(next.Project, saved.Project)
	isOutdated := seen.Running() && seen.Revision != saved.Revision.Number
	d := Decision{Next: next, Replaces: o.Reset || o.Afresh || isOutdated || !Identical(saved.Flow, next.Flow)}
	const inPlace = "use save(reload=True) or tap apply to change it in place, or save(reset=True) to rebuild the target"
	switch change := graph.Compare(saved.Flow, next.Flow); {
	case o.Reset:
		d.Resets = true
	case change == graph.SameLogic && !o.Afresh, seen.Status.Status == StatusEdit:
	case !seen.Began():
		// A start that failed may have left state that was made for the old logic.
		d.Resets = true
	case o.Reload || o.Afresh:
		d.Revises, d.IsAfresh = true, o.Afresh || saved.Sync != next.Sync || !saved.CDCStart.Equal(next.CDCStart)
		revision := &d.Next.Revision
		revision.Number, revision.Agreed = revision.Number+1, o.Agreed
		if d.IsAfresh {
			revision.Afresh = revision.Number
		}
	case change == graph.ShapeChanged:
		changed := fmt.Errorf("the flow %s has progress, and %w: the change to its sources, keys, lookups, summaries, masks or targets cannot be applied from now on", next.Name, ErrLogicChanged)
		return d, connectors.WithRemedy(changed, inPlace)
	case !o.KeepProgress:
		changed := fmt.Errorf("the flow %s has progress, and %w", next.Name, ErrLogicChanged)
		return d, connectors.WithRemedy(changed, inPlace+", or save(keep_progress=True) to apply the change from now on")
	}
	if seen.Began() && !d.Resets && !d.IsAfresh {
		d.Next.Locations = keepLocations(saved.Locations, next.Locations)
	}
	return d, nil
}

// Identical compares flows as they are stored.
func Identical(a, b graph.Flow) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// Overlap is a target table that another saved flow writes too.
type Overlap struct {
	Table graph.TableRef
	Other graph.Flow
}

// Overlaps finds the flows, beside the one with this id, that write any of the tables.
func Overlaps(saved []home.SavedFlow, id string, tables []graph.TableRef) []Overlap {
	var found []Overlap
	for _, other := range saved {
		for _, table := range tables {
			if other.ID != id && slices.Contains(other.Targets, table) {
				found = append(found, Overlap{table, other.Flow})
			}
		}
	}
	return found
}

func sharingWarnings(h *home.Home, flow home.SavedFlow) (warnings []string) {
	saved, _ := h.SavedFlows() // an unreadable flow is reported on starting
	for _, shared := range Overlaps(saved, flow.ID, flow.Targets) {
		warnings = append(warnings, fmt.Sprintf(
			"the flow %q also writes the table %s, so it is shared: each flow sets only its own fields, and deletes only under keys that it has written",
			shared.Other.Name, shared.Table.Table))
	}
	return warnings
}
