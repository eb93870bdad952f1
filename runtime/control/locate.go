package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// UseCluster makes the controller act on a cluster's flows, in place of running
// them here. It is called before any other method.
func (c *Controller) UseCluster(cluster Cluster) { c.cluster = cluster }

// Flow finds the definition that the controller's methods act on.
func (c *Controller) Flow(ctx context.Context, name string) (graph.Flow, error) {
	if c.cluster == nil {
		return c.home.Flow(name)
	}
	placed, _, err := c.locate(ctx, name)
	return placed.Flow, err
}

// Flows lists the flows that the controller acts on: those of its cluster, or
// else the saved ones that no cluster has. With an error, it still gives some.
func (c *Controller) Flows(ctx context.Context) (flows []graph.Flow, err error) {
	if c.cluster == nil {
		flows, err = c.home.Flows()
		return slices.DeleteFunc(flows, func(flow graph.Flow) bool { return errors.As(c.folder(flow).checkNotPlaced(), new(elsewhereError)) }), err
	}
	all, err := c.cluster.List(ctx)
	for _, placed := range all {
		c.names.Store(placed.ID, placed.Name)
		flows = append(flows, placed.Flow)
	}
	return flows, err
}

// locate finds a flow on the cluster, or else one that is only saved here.
func (c *Controller) locate(ctx context.Context, nameOrID string) (placed Placed, onCluster bool, err error) {
	name := nameOrID
	saved, notSaved := c.home.Flow(nameOrID)
	if notSaved == nil {
		name = saved.Name
	} else if known, isID := c.names.Load(nameOrID); isID {
		name = known.(string)
	}
	if placed, err = c.cluster.Find(ctx, name); err == nil {
		c.names.Store(placed.ID, placed.Name)
		return placed, true, nil
	} else if !errors.Is(err, home.ErrNotFound) {
		return placed, false, err
	}
	if notSaved == nil {
		return unplaced(saved), false, nil
	}
	all, err := c.cluster.List(ctx)
	if i := slices.IndexFunc(all, func(p Placed) bool { return p.ID == nameOrID }); i >= 0 {
		return all[i], true, nil
	} else if err != nil {
		return placed, false, err
	}
	return placed, false, notSaved
}

func unplaced(flow graph.Flow) Placed {
	status := Status{ID: flow.ID, Name: flow.Name, Sync: flow.Sync, Status: StatusEdit}
	if flow.Schedule != "" {
		status.Schedule = &Schedule{Cron: flow.Schedule, Suspended: true}
	}
	return Placed{Definition: Definition{SavedFlow: home.SavedFlow{Flow: flow}}, Status: status}
}

// actOnCluster is act for a controller with a cluster. A flow that is only saved
// here comes to do as one that has never run, unless it has run here.
func (c *Controller) actOnCluster(ctx context.Context, verb, name string, do func(placed Placed, onCluster bool) error) error {
	placed, onCluster, err := c.locate(ctx, name)
	if err != nil {
		return fmt.Errorf("%s: %w", verb, err)
	}
	if !onCluster {
		err = c.checkNotRunHere(ctx, placed.Flow)
	}
	if err == nil {
		err = do(placed, onCluster)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, placed.Name, err)
	}
	return nil
}

// errNotOnCluster refuses a command that needs the flow's folder.
func errNotOnCluster(verb string) error {
	refusal := fmt.Errorf("%s: this is not available for flows on a cluster", verb)
	if verb == "logs" {
		return connectors.WithRemedy(refusal, "a flow logs to the standard error of its worker, which status names")
	}
	return connectors.WithRemedy(refusal, "it works on a flow that runs on this machine, without --temporal")
}
