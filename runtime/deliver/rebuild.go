package deliver

import (
	"context"

	"tap/connectors"
	"tap/runtime/graph"
)

// rebuild has the sink start a table anew, if the load to come leaves none of its rows as they are.
func (t *Target) rebuild(ctx context.Context) error {
	sink, rebuilds := t.sink.(connectors.Rebuilder)
	if !rebuilds || t.resumes || !t.mayRebuild() {
		return nil
	}
	rebuilt, err := sink.Rebuild(ctx, t.footprint.Spec())
	if rebuilt && err == nil {
		t.FoundEmpty, t.Sweep = true, false
		t.footprint.Probe.Forget()
		t.config.Log.Info("the rows are loaded beside the table, and take its place when all are there", "table", t.Name)
	}
	return err
}

// mayRebuild reports whether a load brings back every row that the table is to have.
func (t *Target) mayRebuild() bool {
	return !t.footprint.Shared() && !t.IsJournal() && !t.feed.Seeded &&
		t.Write.OnDelete == graph.OnDeleteRemove && t.config.Flow.Sync != graph.SyncCDC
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
