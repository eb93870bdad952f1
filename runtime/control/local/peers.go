package local

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/meter"
	"tap/runtime/state"
)

// peers are the other flows of a home, for the flow with this id.
type peers struct {
	home *home.Home
	id   string
}

// each visits the other flows with the tables that they write. It fails on an
// unreadable one, rather than let the engine sweep a table that might be shared.
func (p peers) each(visit func(graph.Flow, []graph.TableRef) error) error {
	saved, err := p.home.SavedFlows()
	if err != nil {
		return err
	}
	for _, other := range saved {
		if other.ID == p.id {
			continue
		}
		// Its ledger also has what a table_re has found since it was saved.
		if other.HasPattern() {
			owned, err := deliver.LoadOwnership(FolderOf(p.home, other.Flow).Ledger())
			if err != nil {
				return fmt.Errorf("the flow %s: %w", other.Name, err)
			}
			for _, entry := range owned.Tables {
				other.Targets = append(other.Targets, entry.Table)
			}
		}
		if err := visit(other.Flow, other.Targets); err != nil {
			return err
		}
	}
	return nil
}

// Tables implements [engine.Peers].
func (p peers) Tables() (all []graph.TableRef, err error) {
	err = p.each(func(_ graph.Flow, tables []graph.TableRef) error {
		all = append(all, tables...)
		return nil
	})
	return all, err
}

// Share implements [engine.Peers].
func (p peers) Share(ctx context.Context, table graph.TableRef, sink connectors.Sink) (shared bool, err error) {
	shared = true
	err = p.each(func(other graph.Flow, tables []graph.TableRef) error {
		if !slices.Contains(tables, table) {
			return nil
		}
		done, err := FolderOf(p.home, other).share(ctx, other, table, sink)
		shared = shared && done
		return err
	})
	return shared, err
}

// share has the folder's flow give up a table, and reports whether it has. A
// running flow does that as it plans again. For any other, it is done here.
func (f Folder) share(ctx context.Context, flow graph.Flow, table graph.TableRef, sink connectors.Sink) (done bool, err error) {
	if note, err := f.Placement(); err != nil {
		return false, err
	} else if note != nil && !slices.Contains(note.Shared, table) {
		return false, ErrOwnedOnCluster(flow.Name, table)
	} else if note != nil {
		return true, nil
	}
	if owned, err := deliver.LoadOwnership(f.Ledger()); err != nil || !owned.Enter(table).Owned {
		return true, err
	}
	unlock, err := f.lockCommands(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	seen, err := f.observe(ctx)
	switch {
	case err != nil:
		return false, err
	case seen.Phase == string(meter.PhaseRetrying), seen.Phase == control.PhaseUnresponsive:
		return false, connectors.WithRemedy(fmt.Errorf("the flow %q writes the table as its own, and cannot be told that it is shared now: %s", flow.Name, seen.Error),
			"stop that flow, or mend it, and start this one again")
	case seen.Running():
		limited, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = f.ask(limited, control.Request{Op: opRestart}) // its ledger tells when it is done
		return false, nil
	}
	owned, err := deliver.LoadOwnership(f.Ledger())
	if err != nil {
		return false, err
	}
	return true, f.withStore(func(store *state.Store) error {
		return owned.Share(ctx, store, table, func(string) (connectors.Sink, error) { return sink, nil })
	})
}

// checkClusters refuses to run a flow here that writes a table which a flow on a
// cluster may sweep, since that one cannot be told.
func (p peers) checkClusters() error {
	saved, _ := p.home.SavedFlows() // the engine hears of an unreadable flow from Tables
	self := slices.IndexFunc(saved, func(flow home.SavedFlow) bool { return flow.ID == p.id })
	if self < 0 {
		return nil
	}
	for _, shared := range control.Overlaps(saved, p.id, saved[self].Targets) {
		if note, err := FolderOf(p.home, shared.Other).Placement(); err != nil {
			return err
		} else if note != nil && !slices.Contains(note.Shared, shared.Table) {
			return ErrOwnedOnCluster(shared.Other.Name, shared.Table)
		}
	}
	return nil
}

// ErrOwnedOnCluster refuses a second writer of a table.
func ErrOwnedOnCluster(owner string, table graph.TableRef) error {
	return connectors.WithRemedy(fmt.Errorf("the flow %q on the cluster writes the table %s as its own", owner, table.Table),
		"write to another table; or stop that flow, and start it again from a home where both are saved")
}
