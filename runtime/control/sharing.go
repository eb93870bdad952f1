package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/state"
)

// overlap is a target table that another saved flow writes too.
type overlap struct {
	table graph.TableRef
	other graph.Flow
}

func overlaps(saved []home.SavedFlow, id string, tables []graph.TableRef) []overlap {
	var found []overlap
	for _, other := range saved {
		for _, table := range tables {
			if other.ID != id && slices.Contains(other.Targets, table) {
				found = append(found, overlap{table, other.Flow})
			}
		}
	}
	return found
}

// savedOverlaps passes over an unreadable flow, of which the engine hears from its peers.
func (c *Controller) savedOverlaps(id string) []overlap {
	saved, _ := c.home.SavedFlows()
	self := slices.IndexFunc(saved, func(flow home.SavedFlow) bool { return flow.ID == id })
	if self < 0 {
		return nil
	}
	return overlaps(saved, id, saved[self].Targets)
}

func (c *Controller) sharingWarnings(flow home.SavedFlow) []string {
	saved, _ := c.home.SavedFlows() // an unreadable flow is reported on starting
	var warnings []string
	for _, shared := range overlaps(saved, flow.ID, flow.Targets) {
		warnings = append(warnings, fmt.Sprintf(
			"the flow %q also writes the table %s, so it is shared: each flow sets only its own fields, and deletes only under keys that it has written",
			shared.other.Name, shared.table.Table))
	}
	return warnings
}

// peers are the other flows of a home, for the flow with this id.
type peers struct {
	control *Controller
	id      string
}

// each visits the other flows with the tables that they write. It fails on an
// unreadable one, rather than let the engine sweep a table that might be shared.
func (p peers) each(visit func(graph.Flow, []graph.TableRef) error) error {
	saved, err := p.control.home.SavedFlows()
	if err != nil {
		return err
	}
	for _, other := range saved {
		if other.ID == p.id {
			continue
		}
		// Its ledger also has what a table_re has found since it was saved.
		if slices.ContainsFunc(other.Steps, func(step graph.Step) bool { return step.Read != nil && step.Read.Pattern != "" }) {
			owned, err := p.control.folder(other.Flow).ownership()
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
		done, err := p.control.folder(other).share(ctx, other, table, sink)
		shared = shared && done
		return err
	})
	return shared, err
}

// share has the folder's flow give up a table, and reports whether it has. A
// running flow does that as it plans again. For any other, it is done here.
func (f folder) share(ctx context.Context, flow graph.Flow, table graph.TableRef, sink connectors.Sink) (done bool, err error) {
	if note, err := f.placement(); err != nil {
		return false, err
	} else if note != nil && !slices.Contains(note.Shared, table) {
		return false, errOwnedOnCluster(flow.Name, table)
	} else if note != nil {
		return true, nil
	}
	if owned, err := f.ownership(); err != nil || !owned.Enter(table).Owned {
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
	case seen.Phase == string(engine.PhaseRetrying), seen.Phase == phaseUnresponsive:
		return false, connectors.WithRemedy(fmt.Errorf("the flow %q writes the table as its own, and cannot be told that it is shared now: %s", flow.Name, seen.Error),
			"stop that flow, or mend it, and start this one again")
	case seen.running():
		limited, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = f.ask(limited, request{Op: opRestart}) // its ledger tells when it is done
		return false, nil
	}
	owned, err := f.ownership()
	if err != nil {
		return false, err
	}
	return true, f.withStore(func(store *state.Store) error {
		return owned.Share(ctx, store, table, func(string) (connectors.Sink, error) { return sink, nil })
	})
}
