package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// MaxGroups is the most that a flow may be split into, since all share one record on the cluster.
const MaxGroups = 32

// Cluster runs flows on other machines, and knows them by name. A method wraps
// [home.ErrNotFound] for a flow that the cluster does not have.
type Cluster interface {
	// Flags are those of the command line that lead to this cluster.
	Flags() string
	// Check refuses a flow that cannot run on a cluster. It makes no connection.
	Check(Definition) error
	Find(ctx context.Context, name string) (Placed, error)
	// List may lack a flow that was added a moment ago.
	List(ctx context.Context) ([]Placed, error)
	// Start adds the flow, with the ledger, if it is missing, and takes it out
	// again if no worker can begin it. A running flow is left as it is.
	Start(ctx context.Context, definition Definition, ledger engine.MemoryLedger) error
	Stop(ctx context.Context, name string) error
	Wait(ctx context.Context, name string) error
	// Replace, Reset and Delete are for a flow that is not running. Their
	// warnings tell of what could not be freed at its sources.
	Replace(ctx context.Context, definition Definition, reset bool) (warnings []string, err error)
	Reset(ctx context.Context, name string) (warnings []string, err error)
	Delete(ctx context.Context, name string) (warnings []string, err error)
	// Read calls read with a copy of the stored progress of each group.
	Read(ctx context.Context, name string, read func(*state.Store) error) error
	// Reread returns once the request is stored, whether the flow runs or not.
	Reread(ctx context.Context, name string, request Reread) error
}

// Definition is all that a machine with an empty home needs to run a flow.
type Definition struct {
	home.SavedFlow
	DataSources []graph.DataSource `json:"data_sources"`
	// Shared has the targets that other flows write too.
	Shared []graph.TableRef `json:"shared,omitempty"`
}

// Placed is a flow on a cluster.
type Placed struct {
	Definition
	Status Status
	// HasProgress means that some run since the last reset has been ready.
	HasProgress bool
	Ledger      engine.MemoryLedger
}

func (p Placed) report() report { return report{Status: p.Status, HasProgress: p.HasProgress} }

// Reread asks for rows to be read again: those that are set aside, those of
// some inputs, or else those of a table.
type Reread struct {
	SetAside bool             `json:"set_aside,omitempty"`
	Inputs   []plan.TableName `json:"inputs,omitempty"`
	Table    string           `json:"table,omitempty"`
}

// Note stores the request, for the engine's next session.
func (r Reread) Note(store *state.Store) error {
	switch {
	case r.SetAside:
		return engine.RequestRetry(store)
	case r.Inputs != nil:
		return engine.RequestReloads(store, r.Inputs)
	}
	return engine.RequestReload(store, r.Table)
}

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
