package deliver

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Group is the targets of one route.
type Group []*Target

// BeginSweep is called when the route's table is about to be read again from its start.
// Where other routes write too, or between two polls, remembered keys say what to remove, and after a summary its state does.
func (g Group) BeginSweep(txn *state.Txn, isPoll bool) {
	for _, t := range g {
		if t.canSweep() && len(t.Roots) == 1 && t.Summaries == nil && (!isPoll || !t.Tracked) {
			t.Sweep = true
			txn.Clear(t.seen)
			t.save(txn)
		}
	}
}

// CancelSweep leaves the rows that are there.
func (g Group) CancelSweep(txn *state.Txn) {
	for _, t := range g {
		t.Sweep = false
		t.save(txn)
	}
}

// AreFinished reports whether every table has been told of the end of a load.
func (g Group) AreFinished() bool {
	return !slices.ContainsFunc(g, func(t *Target) bool { return t.handle != nil && !t.finished })
}

// IsSweeping reports whether a sweep waits for the end of a load.
func (g Group) IsSweeping() bool {
	return slices.ContainsFunc(g, func(t *Target) bool { return t.Sweep })
}

// Clear empties the tables whose rows a new read can neither overwrite nor sweep:
// the flow's own plain files, and those with no key if the source table has none.
func (g Group) Clear(ctx context.Context, keyless bool) error {
	for _, t := range g {
		if (!keyless || len(t.Table.Key) > 0) && !t.isOwnPlainFile() {
			continue
		}
		if err := t.clear(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ClearStaleSummaries empties the files that must be given their summaries whole at the end of a pass, and lists them.
func (g Group) ClearStaleSummaries(ctx context.Context) (cleared Group, err error) {
	for _, t := range g {
		if !t.hasStaleSummaries() || !t.IsUnfinished() {
			continue
		}
		if err := t.clear(ctx); err != nil {
			return nil, err
		}
		cleared = append(cleared, t)
	}
	return cleared, nil
}

func (t *Target) clear(ctx context.Context) error {
	if err := t.writer.flush(ctx); err != nil {
		return err
	}
	if err := t.footprint.Clear(ctx); err != nil {
		return t.fault(err)
	}
	t.outbox.obsolete = !t.outbox.isEmpty()
	if _, rebuilds := t.sink.(connectors.Rebuilder); rebuilds {
		t.finished = false
	}
	return nil
}

// MayHaveRows reports whether a table may hold rows from before this load. Those of
// a shared table count only if the source table was read before.
func (g Group) MayHaveRows(wasRead bool) bool {
	return slices.ContainsFunc(g, func(t *Target) bool { return !t.FoundEmpty && (wasRead || !t.footprint.Shared()) })
}

// IsRewritten reports whether each pass writes some file anew.
func (g Group) IsRewritten() bool { return slices.ContainsFunc(g, (*Target).isRewritten) }

// NeedsOrder reports whether a load must keep the source's order.
func (g Group) NeedsOrder() bool { return slices.ContainsFunc(g, (*Target).needsOrder) }

// StartsTracking reports whether rows have been written whose keys were not remembered, as they now are.
func (g Group) StartsTracking() bool {
	return slices.ContainsFunc(g, func(t *Target) bool { return t.startsTracking })
}

// HasAppendOnly reports whether a table can only be appended to.
func (g Group) HasAppendOnly() bool {
	return slices.ContainsFunc(g, func(t *Target) bool { return t.appends != nil })
}

// CheckReloadInPlace refuses tables that a load and a sweep cannot put right from a new store. why starts the error.
func (g Group) CheckReloadInPlace(why string) error {
	for _, t := range g {
		switch {
		case t.appends != nil:
			return connectors.WithRemedy(fmt.Errorf("%s %s, which can only be appended to", why, t.Name), "run the flow on one machine")
		case t.footprint.Shared():
			return connectors.WithRemedy(fmt.Errorf("%s %s, which it does not own", why, t.Name),
				"write to a new table, or to one that no other flow writes with clean_data(); or run the flow on one machine")
		}
	}
	return nil
}

// CheckTruncation refuses a truncated source table whose rows cannot be found in the targets.
func (g Group) CheckTruncation(source plan.TableName) error {
	for _, t := range g {
		if !t.footprint.KnowsItsRows() && t.Write.OnDelete != graph.OnDeleteIgnore {
			return connectors.WithRemedy(fmt.Errorf("%s was truncated, and the flow cannot tell its own rows from the others in %s", source, t.Name),
				"remove the flow's rows from that table yourself, then run: reset %s", t.config.Flow.Name)
		}
	}
	return nil
}
