package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// startOnCluster hands over the flow that is saved here, with its data sources
// as they are now. With none saved, the cluster goes by what it has.
func (c *Controller) startOnCluster(ctx context.Context, placed Placed, onCluster bool) error {
	all, err := c.home.SavedFlows()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(saved home.SavedFlow) bool { return saved.Name == placed.Name })
	if i < 0 {
		return c.cluster.Start(ctx, placed.Definition, placed.Ledger)
	}
	saved := all[i]
	if placed.ID = saved.ID; onCluster && !identical(saved.Flow, placed.Flow) {
		return connectors.WithRemedy(errors.New("the cluster has another definition of the flow than this home"),
			"to replace that one, save the flow again with --temporal; to run it, use a home that lacks the flow")
	} else if !onCluster {
		if err := c.checkNotOnAnother(saved.Flow); err != nil {
			return err
		}
	}
	definition, err := c.define(ctx, saved)
	if err != nil {
		return err
	}
	if placed.Status.Status == StatusRunning {
		definition.Shared = placed.Shared // it goes on as it was started
	} else if err := c.checkCyclesOnHandOver(ctx, saved); err != nil {
		return err
	}
	return c.handOver(ctx, definition)
}

func (c *Controller) handOver(ctx context.Context, definition Definition) error {
	dir := c.folder(definition.Flow)
	if err := c.deleted().bequeath(definition.ID); err != nil {
		return err
	}
	owned, err := ledger(dir.path(ledgerFile)).Load()
	if err != nil {
		return err
	}
	if err := c.whileNotRunHere(ctx, definition.Flow, func() error { return c.notePlacement(definition) }); err != nil {
		return err
	}
	if err = c.cluster.Start(ctx, definition, owned); err != nil {
		if _, missing := c.cluster.Find(context.WithoutCancel(ctx), definition.Name); errors.Is(missing, home.ErrNotFound) {
			err = errors.Join(err, os.Remove(dir.path(placementFile)))
		}
	}
	return err
}

// define gathers what the cluster needs of a flow, and checks that it can run there.
func (c *Controller) define(ctx context.Context, flow home.SavedFlow) (Definition, error) {
	definition := Definition{SavedFlow: flow}
	sources, err := c.home.DataSources()
	if err != nil {
		return definition, err
	}
	definition.DataSources = slices.DeleteFunc(sources, func(source graph.DataSource) bool { return !connectsTo(flow.Flow, source.Name) })
	if err := c.cluster.Check(definition); err != nil {
		return definition, err
	}
	definition.Shared, err = c.sharedTargets(ctx, flow)
	return definition, err
}

// connectsTo also counts a data source that a script names, and so may query.
func connectsTo(flow graph.Flow, dataSource string) bool {
	return slices.Contains(flow.Reads(), dataSource) || slices.Contains(flow.Writes(), dataSource) ||
		slices.ContainsFunc(flow.Steps, func(step graph.Step) bool {
			return step.JS != nil && step.JS.Enhanced && strings.Contains(strings.NewReplacer("'", `"`, "`", `"`).Replace(step.JS.Code), `"`+dataSource+`"`)
		})
}

// sharedTargets lists the flow's targets that flows here or on the cluster write
// too, and refuses one that a flow on the cluster takes for its own.
func (c *Controller) sharedTargets(ctx context.Context, flow home.SavedFlow) (shared []graph.TableRef, err error) {
	saved, err := c.home.SavedFlows()
	if err != nil {
		return nil, err
	}
	placed, err := c.cluster.List(ctx)
	if err != nil {
		return nil, err
	}
	declared := !slices.ContainsFunc(flow.Steps, func(step graph.Step) bool { return step.Write != nil && !step.Write.Shared })
	for _, table := range flow.Targets {
		others := overlaps(saved, flow.ID, []graph.TableRef{table}) != nil
		for _, other := range placed {
			if other.Name == flow.Name || !slices.Contains(other.Targets, table) {
				continue
			}
			if others = true; !slices.Contains(other.Shared, table) {
				return nil, errOwnedOnCluster(other.Name, table)
			}
		}
		if declared || others {
			shared = append(shared, table)
		}
	}
	return shared, nil
}

// saveForCluster stores a checked flow in the home, and on the cluster if that has one of its name.
func (c *Controller) saveForCluster(ctx context.Context, next home.SavedFlow, options SaveOptions) (warnings []string, err error) {
	definition, err := c.define(ctx, next)
	if err != nil {
		return nil, err
	}
	placed, err := c.cluster.Find(ctx, next.Name)
	onCluster := err == nil
	if errors.Is(err, home.ErrNotFound) {
		err = c.checkNotOnAnother(next.Flow)
	}
	if _, notSaved := c.home.Flow(next.ID); err == nil && notSaved == nil {
		err = c.checkNotRunHere(ctx, next.Flow)
	}
	if err != nil {
		return nil, err
	}
	placed.ID = next.ID
	replaces := onCluster && (options.Reset || !identical(placed.Flow, next.Flow))
	if !replaces {
		definition.Shared = placed.Shared
	} else if warnings, err = c.replaceOnCluster(ctx, placed, definition, options); err != nil {
		return warnings, err
	}
	if err := c.storeForCluster(ctx, definition, onCluster); err != nil || !replaces || placed.Status.Status != StatusRunning {
		return warnings, err
	}
	if err := c.cluster.Start(ctx, definition, placed.Ledger); err != nil {
		return warnings, fmt.Errorf("%s is saved, but did not start again: %w", next.Name, err)
	}
	return warnings, nil
}

func (c *Controller) replaceOnCluster(ctx context.Context, placed Placed, next Definition, options SaveOptions) ([]string, error) {
	reset, err := needsReset(graph.Compare(placed.Flow, next.Flow), placed.report(), options)
	if err != nil {
		return nil, err
	}
	if max(placed.Groups, 1) != max(next.Groups, 1) && !reset {
		if placed.HasProgress || placed.Status.Status == StatusRunning {
			return nil, connectors.WithRemedy(fmt.Errorf("the flow %s has progress, which cannot be moved between groups", next.Name), "use save(reset=True) to split it anew")
		}
		reset = true
	}
	if placed.Status.Status == StatusRunning {
		if err := c.cluster.Stop(ctx, next.Name); err != nil {
			return nil, err
		}
	}
	return c.cluster.Replace(ctx, next, reset)
}

// storeForCluster leaves the flow as if it had been stopped here, and stores its
// schedule only after that, so tap serve never makes a pass that was meant for the cluster.
func (c *Controller) storeForCluster(ctx context.Context, definition Definition, onCluster bool) (err error) {
	unscheduled := definition.SavedFlow
	unscheduled.Schedule = ""
	if definition.ID, _, err = c.home.AddFlow(unscheduled); err != nil {
		return err
	}
	return c.whileNotRunHere(ctx, definition.Flow, func() error {
		if err := c.folder(definition.Flow).setIntent(intentStop); err != nil {
			return err
		}
		// A start that failed here may have left state that was made for the old logic.
		if err := home.RemoveDir(c.folder(definition.Flow).path(stateDir)); err != nil {
			return err
		}
		if err := c.home.ReplaceFlow(definition.SavedFlow); err != nil || !onCluster {
			return err
		}
		return c.notePlacement(definition)
	})
}

// deleteOnCluster also forgets the flow here, unless the one of its name has run here.
func (c *Controller) deleteOnCluster(ctx context.Context, placed Placed, onCluster bool) (warnings []string, err error) {
	if !onCluster {
		warnings, err = c.releaseForgotten(ctx, placed.Flow)
	} else if err = c.cluster.Stop(ctx, placed.Name); err == nil {
		warnings, err = c.cluster.Delete(ctx, placed.Name)
	}
	saved, notSaved := c.home.Flow(placed.Name)
	if err != nil || notSaved != nil {
		return warnings, err
	}
	err = c.whileNotRunHere(ctx, saved, func() error {
		if placed.Ledger != nil {
			if err := ledger(c.folder(saved).path(ledgerFile)).Save(placed.Ledger); err != nil {
				return err
			}
		}
		if err := c.retire(ctx, saved); err != nil {
			return err
		}
		return c.home.RemoveFlow(saved.ID)
	})
	if errors.As(err, new(elsewhereError)) {
		return append(warnings, "the flow of that name on this machine is left as it was"), nil
	}
	return warnings, err
}
