package deliver

import (
	"context"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// rebuild has the sink start a table anew, if the load to come leaves none of its rows as they are,
// or if a new definition or DDL gives it rows that it is not made for.
func (t *Target) rebuild(ctx context.Context) error {
	sink, rebuilds := t.sink.(connectors.Rebuilder)
	if !rebuilds || t.footprint.Shared() || t.feed.Seeded || !loadsEveryRow(t.config.Flow, t.Target) {
		return nil
	}
	if t.resumes {
		if !t.feed.Revised && len(t.Alterations) == 0 {
			return nil
		}
		needed, err := sink.NeedsRebuild(ctx, t.footprint.Spec())
		if !needed || err != nil {
			return err
		}
	}
	rebuilt, err := sink.Rebuild(ctx, t.footprint.Spec())
	if rebuilt && err == nil {
		t.FoundEmpty, t.Sweep, t.needsAllRows = true, false, t.resumes
		t.footprint.Probe.Forget()
		t.config.Log.Info("the rows are loaded beside the table, and take its place when all are there", "table", t.Name)
	}
	return err
}

// loadsEveryRow reports whether a load brings back every row that the flow's own table is to have.
func loadsEveryRow(flow graph.Flow, target *plan.Target) bool {
	return !target.IsJournal() && target.Write.OnDelete == graph.OnDeleteRemove && flow.Sync != graph.SyncCDC
}

// describeRebuild is for a table of the flow's own, whose definition changes.
func (f *forecast) describeRebuild(ctx context.Context, sink connectors.Rebuilder, entry *Entry) error {
	spec := entry.Complete(f.after.Spec(), false)
	rebuilds, err := sink.NeedsRebuild(ctx, spec)
	if err != nil {
		return err
	}
	if rebuilds {
		f.Statements = append(f.Statements, "load every row into a new table, which then takes this one's place")
		f.Notes = append(f.Notes, "until the load is done, readers see the rows as they are now")
	} else {
		f.describeRekeying(sink, true)
	}
	f.describeFields(sink, true)
	return nil
}

// Refresh returns once the tables' readers see every batch that has committed.
func (ts *Targets) Refresh(ctx context.Context) error {
	for _, t := range ts.All {
		if table, lags := t.handle.(connectors.Refresher); lags {
			if err := ts.Auditor.call(ctx, t.Name.String(), table.Refresh); err != nil {
				return err
			}
		}
	}
	return nil
}
