package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
	"tap/runtime/engine"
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
func (c *Controller) Save(ctx context.Context, flow graph.Flow, options SaveOptions) (saved graph.Flow, warnings []string, err error) {
	if err := options.validate(); err != nil {
		return saved, nil, err
	}
	next, inputs, warnings, err := c.check(ctx, flow)
	if err != nil {
		return saved, warnings, err
	}
	if options.Reset {
		if err := preflight.CheckDrops(ctx, next.Flow, c.connector()); err != nil {
			return saved, warnings, err
		}
	}
	if c.cluster != nil {
		more, err := c.saveForCluster(ctx, next, options)
		if err == nil {
			err = c.noteBaselines(ctx, next.Name, inputs)
		}
		return next.Flow, append(warnings, more...), err
	}
	var added bool
	if next.ID, added, err = c.home.AddFlow(next); err == nil && !added {
		var more []string
		more, err = c.replace(ctx, next, options)
		warnings = append(warnings, more...)
	}
	if err == nil {
		err = c.noteBaselines(ctx, next.Name, inputs)
	}
	if err != nil {
		return saved, warnings, err
	}
	return next.Flow, warnings, nil
}

// noteBaselines leaves alone a flow that has begun, here or on a cluster, as its engine keeps them.
func (c *Controller) noteBaselines(ctx context.Context, name string, inputs []plan.Input) error {
	flow, err := c.home.Flow(name)
	if err != nil {
		return err
	}
	err = c.whileNotRunHere(ctx, flow, func() error {
		return engine.NoteBaselines(ledger(c.folder(flow).path(ledgerFile)), flow, inputs)
	})
	if errors.As(err, new(elsewhereError)) {
		return nil
	}
	return err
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
	found := preflight.Check(ctx, toCheck, c.connector())
	if ctx.Err() != nil {
		return checked, nil, nil, ctx.Err()
	}
	checked = home.SavedFlow{Flow: flow, Targets: found.Writes}
	if found.Err() == nil {
		found.Refuse(c.checkCycles(ctx, checked, found.Inputs))
	}
	err = errors.Join(roles.Err(), found.Err(), c.checkHolds(ctx, flow), c.deleted().check(ctx, checked, c.connector()))
	return checked, found.Inputs, append(found.Warnings, c.sharingWarnings(checked)...), err
}

// replace saves a flow again.
func (c *Controller) replace(ctx context.Context, next home.SavedFlow, options SaveOptions) (warnings []string, err error) {
	dir := c.folder(next.Flow)
	var restart bool
	err = c.exclusively(ctx, next.ID, func(saved graph.Flow) error {
		if !options.Reset && identical(saved, next.Flow) {
			return c.home.ReplaceFlow(next) // its data sources may lead to other tables now
		}
		seen, err := dir.observe(ctx)
		if err != nil {
			return err
		}
		reset, err := needsReset(graph.Compare(saved, next.Flow), seen, options)
		if err != nil {
			return err
		}
		restart = seen.running() && seen.Phase != phaseStopping
		if err := dir.stop(ctx); err != nil {
			return err
		}
		if reset {
			if warnings, err = c.discardAndWarn(ctx, saved); err != nil {
				return err
			}
		}
		return c.home.ReplaceFlow(next)
	})
	if err == nil && restart {
		if err = c.start(ctx, next.Flow); err != nil {
			err = fmt.Errorf("%s is saved, but did not start again: %w", next.Name, err)
		}
	}
	return warnings, err
}

// needsReset applies the rules for saving again.
func needsReset(change graph.Difference, seen report, options SaveOptions) (bool, error) {
	switch {
	case options.Reset:
		return true, nil
	case change == graph.SameLogic, seen.Status.Status == StatusEdit:
		return false, nil
	case !seen.HasProgress && !seen.running():
		// A start that failed may have left state that was made for the old logic.
		return true, nil
	case change == graph.ShapeChanged:
		changed := fmt.Errorf("the flow %s has progress, and the change to its sources, keys, lookups or targets cannot be applied from now on", seen.Name)
		return false, connectors.WithRemedy(changed, "use save(reset=True) to rebuild the target")
	case !options.KeepProgress:
		changed := fmt.Errorf("the flow %s has progress, and its logic has changed", seen.Name)
		return false, connectors.WithRemedy(changed, "use save(reset=True) to rebuild the target, or save(keep_progress=True) to apply the change from now on")
	}
	return false, nil
}

// identical compares flows as they are stored.
func identical(a, b graph.Flow) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}
