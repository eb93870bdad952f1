package control

import (
	"context"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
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
	Start(ctx context.Context, definition Definition, ledger deliver.MemoryLedger) error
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

// Tables implements [engine.Peers].
func (d Definition) Tables() ([]graph.TableRef, error) { return d.Shared, nil }

// Share implements [engine.Peers]. A flow is handed to a cluster only if no other there owns one of its tables.
func (Definition) Share(context.Context, graph.TableRef, connectors.Sink) (bool, error) {
	return true, nil
}

// Placed is a flow on a cluster.
type Placed struct {
	Definition
	Status Status
	// HasProgress means that some run since the last reset has been ready.
	HasProgress bool
	Ledger      deliver.MemoryLedger
}

func (p Placed) report() report { return report{Status: p.Status, HasProgress: p.HasProgress} }
