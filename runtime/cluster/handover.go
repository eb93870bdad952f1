package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// handover keeps a home's copy of a flow in step with the cluster's, so that the flow never runs in both places.
type handover struct {
	home   *home.Home
	client *Client
}

// start hands over the flow that is saved here, with its data sources as they
// are now. With none saved, the cluster goes by what it has.
func (h handover) start(ctx context.Context, placed control.Placed, onCluster bool) error {
	all, err := h.home.SavedFlows()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(saved home.SavedFlow) bool { return saved.Name == placed.Name })
	if i < 0 {
		return h.client.Start(ctx, placed.Definition, placed.Ledger)
	}
	saved := all[i]
	placed.ID = saved.ID
	if !onCluster {
		err = h.checkNotOnAnother(saved.Flow)
	} else if !control.Identical(saved.Flow, placed.Flow) {
		err = connectors.WithRemedy(errors.New("the cluster has another definition of the flow than this home"),
			"to replace that one, save the flow again with --temporal; to run it, use a home that lacks the flow")
	}
	if err != nil {
		return err
	}
	definition, remote, err := h.define(ctx, saved)
	if err != nil {
		return err
	}
	if placed.Observed.Running() {
		definition.Shared = placed.Shared // it goes on as it was started
	} else if err := control.CheckCyclesOnHandOver(ctx, h.home, remote, saved); err != nil {
		return err
	}
	return h.place(ctx, definition)
}

// place starts a flow on the cluster, once its folder says that it is there.
func (h handover) place(ctx context.Context, definition control.Definition) error {
	dir := local.FolderOf(h.home, definition.Flow)
	if err := control.InheritTargets(h.home, definition.ID); err != nil {
		return err
	}
	ledger, err := dir.Ledger().Load()
	if err != nil {
		return err
	}
	if err := dir.WhileUnused(ctx, func() error { return dir.Place(h.client.Flags(), definition.Shared) }); err != nil {
		return err
	}
	if err = h.client.Start(ctx, definition, ledger); err != nil {
		if _, missing := h.client.Find(context.WithoutCancel(ctx), definition.Name); isNotFound(missing) {
			err = errors.Join(err, dir.Unplace())
		}
	}
	return err
}

// define gathers what the cluster needs of a flow, and checks that it can run beside the flows there.
func (h handover) define(ctx context.Context, flow home.SavedFlow) (definition control.Definition, remote []control.Placed, err error) {
	sources, err := h.home.DataSources()
	if err != nil {
		return definition, nil, err
	}
	definition.SavedFlow = flow
	definition.DataSources = slices.DeleteFunc(sources, func(source graph.DataSource) bool { return !connectsTo(flow.Flow, source.Name) })
	if err := checkDefinition(h.home, definition); err != nil {
		return definition, nil, err
	}
	saved, err := h.home.SavedFlows()
	if err == nil {
		remote, err = h.client.List(ctx)
	}
	if err == nil {
		definition.Shared, err = sharedTargets(flow, saved, remote)
	}
	return definition, remote, err
}

// connectsTo also counts a data source that a script names, and so may query.
func connectsTo(flow graph.Flow, dataSource string) bool {
	return slices.Contains(flow.Reads(), dataSource) || slices.Contains(flow.Writes(), dataSource) ||
		slices.ContainsFunc(flow.AllSteps(), func(step graph.Step) bool {
			return step.JS != nil && step.JS.Enhanced && strings.Contains(strings.NewReplacer("'", `"`, "`", `"`).Replace(step.JS.Code), `"`+dataSource+`"`)
		})
}

// sharedTargets lists the flow's targets that flows here or on the cluster write
// too, and refuses one that a flow on the cluster takes for its own.
func sharedTargets(flow home.SavedFlow, saved []home.SavedFlow, remote []control.Placed) (shared []graph.TableRef, err error) {
	declared := !slices.ContainsFunc(flow.Steps, func(step graph.Step) bool { return step.Write != nil && !step.Write.Shared })
	for _, table := range flow.Targets {
		others := control.Overlaps(saved, flow.ID, []graph.TableRef{table}) != nil
		for _, other := range remote {
			if other.Name == flow.Name || !slices.Contains(other.Targets, table) {
				continue
			}
			if !slices.Contains(other.Shared, table) {
				return nil, local.ErrOwnedOnCluster(other.Name, table)
			}
			others = true
		}
		if declared || others {
			shared = append(shared, table)
		}
	}
	return shared, nil
}

// saving is a save that the cluster would take.
type saving struct {
	definition control.Definition
	// placed has no ID if the cluster has no flow of the name.
	placed   control.Placed
	decision control.Decision
	// replaces means that the cluster's record is edited.
	replaces bool
}

// prepare makes every check that is the cluster's own, and changes nothing.
func (h handover) prepare(ctx context.Context, next home.SavedFlow, options control.SaveOptions) (s saving, err error) {
	if s.definition, _, err = h.define(ctx, next); err != nil {
		return s, err
	}
	s.placed, err = h.client.Find(ctx, next.Name)
	if isNotFound(err) {
		err = h.checkNotOnAnother(next.Flow)
	}
	if _, notSaved := h.home.Flow(next.ID); err == nil && notSaved == nil {
		err = local.FolderOf(h.home, next.Flow).CheckUnused(ctx)
	}
	placed := s.placed
	if err != nil || placed.ID == "" {
		return s, err
	}
	if s.decision, err = options.Decide(placed.SavedFlow, next, placed.Observed); err != nil {
		return s, err
	}
	if max(placed.Groups, 1) != max(next.Groups, 1) && !s.decision.Resets {
		if placed.Observed.Began() {
			return s, connectors.WithRemedy(fmt.Errorf("the flow %s has progress, which cannot be moved between groups", next.Name), "use save(reset=True) to split it anew")
		}
		s.decision.Resets = true
	}
	s.definition.SavedFlow, s.definition.ID = s.decision.Next, next.ID
	// An apply hands over new data sources at once, and a plain save leaves that to the next start.
	reconnects := options.Project != "" && !slices.EqualFunc(s.definition.DataSources, placed.DataSources, graph.DataSource.SameAs)
	// The record has the project too, and can be edited only while the flow is stopped.
	s.replaces = s.decision.Replaces || s.definition.Project != placed.Project || reconnects
	if !s.replaces {
		s.definition.Shared = placed.Shared
	}
	return s, nil
}

// save stores a checked flow in the home, and on the cluster if that has one of its name.
func (h handover) save(ctx context.Context, next home.SavedFlow, options control.SaveOptions) (warnings []string, err error) {
	s, err := h.prepare(ctx, next, options)
	if err == nil && s.replaces {
		warnings, err = h.replace(ctx, s)
	}
	if err != nil {
		return warnings, err
	}
	if err := h.store(ctx, s.definition, s.placed.ID != ""); err != nil || !s.replaces || !s.placed.Observed.Running() {
		return warnings, err
	}
	if err := h.client.Start(ctx, s.definition, s.placed.Ledger); err != nil {
		s.placed.ID = next.ID
		return warnings, &control.RestartError{Decision: s.decision, Earlier: s.placed.SavedFlow, Err: err}
	}
	return warnings, nil
}

func (h handover) replace(ctx context.Context, s saving) ([]string, error) {
	// An interrupt between the two steps would leave the old definition stopped.
	ctx = context.WithoutCancel(ctx)
	if s.placed.Observed.Running() {
		if err := h.client.Stop(ctx, s.definition.Name); err != nil {
			return nil, err
		}
	}
	return h.client.Replace(ctx, s.definition, s.decision.Resets)
}

// store saves the flow's schedule only once the flow is disabled here, so that
// tap serve never makes a pass that was meant for the cluster.
func (h handover) store(ctx context.Context, definition control.Definition, onCluster bool) (err error) {
	unscheduled := definition.SavedFlow
	unscheduled.Schedule = ""
	if definition.ID, _, err = h.home.AddFlow(unscheduled); err != nil {
		return err
	}
	dir := local.FolderOf(h.home, definition.Flow)
	return dir.WhileUnused(ctx, func() error {
		if err := dir.Disable(); err != nil {
			return err
		}
		if err := h.home.ReplaceFlow(definition.SavedFlow); err != nil || !onCluster {
			return err
		}
		return dir.Place(h.client.Flags(), definition.Shared)
	})
}

// release is [Client.Reset], and frees the sources from this machine if no worker can.
func (h handover) release(ctx context.Context, placed control.Placed, status string) ([]string, error) {
	warnings, err := h.client.Reset(ctx, placed.Name, status)
	if warnings == nil || err != nil {
		return nil, err
	}
	left, err := control.Release(ctx, placed.Flow, h.home.ConnectorOf(placed.DataSources, nil))
	if left == nil {
		return nil, err
	}
	return warnings, nil
}

// delete also forgets the flow here, unless the one of its name has run here.
func (h handover) delete(ctx context.Context, placed control.Placed, onCluster bool) (warnings []string, err error) {
	if !onCluster {
		warnings, err = h.releaseForgotten(ctx, placed.Flow)
	} else if err = h.client.Stop(ctx, placed.Name); err == nil {
		if warnings, err = h.release(ctx, placed, control.StatusEdit); err == nil {
			err = h.client.Delete(ctx, placed.Name)
		}
	}
	saved, notSaved := h.home.Flow(placed.Name)
	if err != nil || notSaved != nil {
		return warnings, err
	}
	dir := local.FolderOf(h.home, saved)
	err = dir.WhileUnused(ctx, func() error {
		if placed.Ledger != nil {
			if err := dir.Ledger().Save(placed.Ledger); err != nil {
				return err
			}
		}
		return local.Forget(ctx, h.home, saved)
	})
	if is[control.ElsewhereError](err) {
		return append(warnings, "the flow of that name on this machine is left as it was"), nil
	}
	return warnings, err
}

// checkNotOnAnother is for a flow that the cluster does not have.
func (h handover) checkNotOnAnother(flow graph.Flow) error {
	note, err := local.FolderOf(h.home, flow).Placement()
	if note == nil || err != nil || note.Flags == h.client.Flags() {
		return err
	}
	return connectors.WithRemedy(errors.New("the flow is on another cluster"), "run this with: tap %s", note.Flags)
}

// releaseForgotten is for a flow that the cluster does not have. If it was given
// the flow, Temporal may have lost it, and then no worker has freed its sources.
func (h handover) releaseForgotten(ctx context.Context, flow graph.Flow) (warnings []string, err error) {
	if note, err := local.FolderOf(h.home, flow).Placement(); note == nil || err != nil {
		return nil, err
	}
	if err := h.checkNotOnAnother(flow); err != nil {
		return nil, err
	}
	return control.Release(ctx, flow, h.home.Connector(nil))
}
