package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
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
}

func (o SaveOptions) validate() error {
	if o.Reset && o.KeepProgress {
		return errors.New("reset=True and keep_progress=True exclude each other; choose one")
	}
	return nil
}

// Save checks a flow, reporting every problem at once, and stores it. A running
// flow is restarted if it has changed, and otherwise left alone.
func (c *Controller) Save(ctx context.Context, flow graph.Flow, options SaveOptions) (warnings []string, err error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	next, inputs, warnings, err := c.check(ctx, flow)
	if err == nil && options.Reset {
		err = preflight.CheckDrops(ctx, next.Flow, c.home.Connector(nil))
	}
	if err != nil {
		return warnings, err
	}
	more, err := c.backend.Save(ctx, next, inputs, options)
	return append(warnings, more...), err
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
	next, _, warnings, err := c.check(ctx, flow)
	saved, unsaved := c.backend.Find(ctx, flow.Name)
	switch {
	case err != nil:
		_, _, _ = c.home.AddFlow(home.SavedFlow{Flow: flow}) // err says why, if it cannot be
		return warnings, err
	case unsaved != nil:
		_, _, err = c.home.AddFlow(next)
		return warnings, err
	}
	seen := Observation{Status: Status{Status: status}, HasProgress: status != StatusEdit}
	if status == "" {
		seen, err = saved.Recorded()
	}
	if err == nil {
		_, err = options.NeedsReset(saved.Flow(), next.Flow, seen)
	}
	if err != nil {
		return warnings, err
	}
	return warnings, c.home.ReplaceFlow(next)
}

// check runs every check of Save, and stores nothing.
func (c *Controller) check(ctx context.Context, flow graph.Flow) (checked home.SavedFlow, inputs []plan.Input, warnings []string, err error) {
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
	found := preflight.Check(ctx, toCheck, c.home.Connector(nil))
	if ctx.Err() != nil {
		return checked, nil, nil, ctx.Err()
	}
	checked = home.SavedFlow{Flow: flow, Targets: found.Writes}
	if found.Err() == nil {
		remote, err := c.backend.Remote(ctx)
		if err == nil {
			err = CheckCycles(ctx, c.home, remote, checked, found.Inputs)
		}
		found.Refuse(err)
	}
	err = errors.Join(roles.Err(), found.Err(), checkSlots(ctx, c.home, flow), checkDeleted(ctx, c.home, checked))
	return checked, found.Inputs, append(found.Warnings, sharingWarnings(c.home, checked)...), err
}

// NeedsReset applies the rules for saving again.
func (o SaveOptions) NeedsReset(saved, next graph.Flow, seen Observation) (bool, error) {
	change := graph.Compare(saved, next)
	switch {
	case o.Reset:
		return true, nil
	case change == graph.SameLogic, seen.Status.Status == StatusEdit:
		return false, nil
	case !seen.Began():
		// A start that failed may have left state that was made for the old logic.
		return true, nil
	case change == graph.ShapeChanged:
		changed := fmt.Errorf("the flow %s has progress, and the change to its sources, keys, lookups, summaries or targets cannot be applied from now on", next.Name)
		return false, connectors.WithRemedy(changed, "use save(reset=True) to rebuild the target")
	case !o.KeepProgress:
		changed := fmt.Errorf("the flow %s has progress, and its logic has changed", next.Name)
		return false, connectors.WithRemedy(changed, "use save(reset=True) to rebuild the target, or save(keep_progress=True) to apply the change from now on")
	}
	return false, nil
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
