package engine

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/plan"
)

// endLoad is called when no table is being read. It sweeps the targets, releases the loads
// that they hold, and lets them build their indexes. It may leave the loop busy, and is then called again.
//
// The last rows of a load are ahead of the logs. So the flow counts as loading until those have caught up.
func (l *loop) endLoad(ctx context.Context) error {
	all := deliver.Group(l.targets.All)
	if l.targets.HoldsLoad() || (all.IsSweeping() || all.IsFitting()) && (l.targets.IsHolding() || l.logs.IsTorn()) {
		if err := l.catchUp(ctx); err != nil || l.isBusy() {
			return err
		}
	}
	if l.targets.HoldsLoad() {
		if err := l.releaseLoads(ctx); err != nil || l.isBusy() {
			return err
		}
	}
	if err := l.rewriteSummaries(ctx); err != nil {
		return err
	}
	for _, t := range l.targets.All {
		if err := l.finish(ctx, t); err != nil {
			return err
		}
		if t.HoldsLoad() { // its sweep has met a constraint
			return l.endLoad(ctx)
		}
	}
	if err := l.endFits(ctx); err != nil || l.isBusy() {
		return err
	}
	if !l.pipeline.progress.Loading {
		return nil
	}
	// The rows that the logs then bring satisfy all that was declared before.
	if err := l.checkSchemas(ctx); err != nil {
		return err
	}
	if err := l.catchUp(ctx); err != nil || l.isBusy() {
		return err
	}
	// Foreign keys have had those changes held too.
	if err := l.pipeline.release(ctx, deliver.EndOfLoad); err != nil || l.isBusy() {
		return err
	}
	builds := l.targets.Schemas.IsDue()
	if builds {
		if err := l.buildSchemas(ctx); err != nil {
			return err
		}
	}
	l.pipeline.progress.Loading = false
	if err := l.pipeline.checkpoint(ctx, l.pipeline.Begin()); err != nil || !builds {
		return err
	}
	return errRestart // the tables must be opened with their constraints
}

// checkSchemas ends the session if a table under copy_schema() declares something else by now.
func (l *loop) checkSchemas(ctx context.Context) error {
	name, changed, err := l.plan.ChangedSchema(ctx, l.conns)
	if changed {
		l.Log.Info("the table's schema has changed, so the flow is planned again", "table", name)
		return errRestart
	}
	return err
}

// buildSchemas takes nothing from the logs meanwhile, so the tables stay whole.
func (l *loop) buildSchemas(ctx context.Context) error {
	if err := l.pipeline.checkpoint(ctx, l.pipeline.Begin()); err != nil {
		return err
	}
	return l.targets.Schemas.Build(ctx)
}

// endFits gives the tables the form that waited for their loads. Each that takes one ends the session.
func (l *loop) endFits(ctx context.Context) error {
	if !deliver.Group(l.targets.All).IsFitting() {
		return nil
	}
	if err := l.pipeline.release(ctx, deliver.EndOfLoad); err != nil || l.isBusy() {
		return err
	}
	if err := l.pipeline.checkpoint(ctx, l.pipeline.Begin()); err != nil {
		return err
	}
	if err := l.pipeline.Flush(ctx); err != nil {
		return err
	}
	for _, t := range l.targets.All {
		if err := t.EndFit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// rewriteSummaries replaces the files of plain rows that have the totals of an earlier pass.
func (l *loop) rewriteSummaries(ctx context.Context) error {
	cleared, err := deliver.Group(l.targets.All).ClearStaleSummaries(ctx)
	if len(cleared) == 0 {
		return err
	}
	b := l.pipeline.Begin()
	for _, t := range cleared {
		l.refreshSummaries(b.Txn, t)
	}
	if err := l.pipeline.Submit(ctx, b); err != nil {
		return err
	}
	return l.pipeline.DrainAll(ctx)
}

// releaseLoads writes each held load, and its sweeps, in one transaction.
func (l *loop) releaseLoads(ctx context.Context) error {
	for _, t := range l.targets.All {
		if t.HoldsLoad() && t.IsUnfinished() && t.Sweep {
			if err := l.sweep(ctx, t); err != nil {
				return err
			}
		}
	}
	return l.pipeline.release(ctx, deliver.EndOfLoad)
}

// finish ends a target's load: it sweeps the table, and lets it build its indexes.
func (l *loop) finish(ctx context.Context, t *deliver.Target) error {
	if t.MayCreateEmpty() && slices.ContainsFunc(t.Roots, func(root plan.Input) bool { return l.scheduler.Input(root).IsLoadedFile() }) {
		b := l.pipeline.Begin()
		if err := t.CreateEmpty(ctx, b.Txn); err != nil {
			return err
		}
		if err := l.pipeline.Submit(ctx, b); err != nil {
			return err
		}
	}
	if !t.IsUnfinished() {
		return nil
	}
	if err := l.pipeline.Flush(ctx); err != nil {
		return err
	}
	if t.Sweep {
		if err := l.sweep(ctx, t); err != nil || t.HoldsLoad() {
			return err
		}
		b := l.pipeline.Begin()
		if err := t.EndSweep(b.Txn); err != nil {
			return err
		}
		if err := l.pipeline.checkpoint(ctx, b); err != nil {
			return err
		}
	}
	return t.Finish(ctx)
}

func (l *loop) sweep(ctx context.Context, t *deliver.Target) error {
	removed := 0
	err := t.Keys(ctx, func(keys []connectors.Key) error {
		b := l.pipeline.Begin()
		removed += t.DeleteUnmarked(b.Txn, keys)
		if err := l.pipeline.Submit(ctx, b); err != nil {
			return err
		}
		return l.pipeline.Flush(ctx)
	})
	if err != nil {
		return err
	}
	if removed > 0 {
		l.Log.Info("removed the rows that are no longer produced", "table", t.Name, "rows", removed)
	}
	return nil
}
