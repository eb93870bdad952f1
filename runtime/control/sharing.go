package control

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"tap/runtime/graph"
	"tap/runtime/home"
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

// writtenByOthers fails on an unreadable flow, rather than let the engine sweep
// a table that might be shared.
func (c *Controller) writtenByOthers(id string, table graph.TableRef) (bool, error) {
	saved, err := c.home.SavedFlows()
	return overlaps(saved, id, []graph.TableRef{table}) != nil, err
}

// savedOverlaps passes over an unreadable flow, of which the engine hears from writtenByOthers.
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
			"the flow %q also writes the table %s, so it is shared: each flow sets only its own fields, and deletes only by key",
			shared.other.Name, shared.table.Table))
	}
	return warnings
}

// restartSharers tells the running flows that write one of this flow's tables to
// look again at who owns it, and waits until they have stopped replacing whole rows.
func (c *Controller) restartSharers(ctx context.Context, id string, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	sameFlow := func(a, b overlap) bool { return a.other.ID == b.other.ID }
	for _, shared := range slices.CompactFunc(c.savedOverlaps(id), sameFlow) {
		dir := c.folder(shared.other)
		owned, err := dir.owned()
		if owned {
			_, err = dir.ask(ctx, request{Op: opRestart})
		}
		if err != nil {
			log.Warn("cannot tell a flow that its table is shared", "flow", shared.other.Name, "table", shared.table.Table, "error", err)
		}
	}
}
