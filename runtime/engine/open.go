package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/dataflow"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/meter"
	"tap/runtime/migrate"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/preflight"
	"tap/runtime/state"
)

const (
	// restorePoll paces the wait for a dropped table, and sharingPoll that for another flow to give one up.
	restorePoll = 250 * time.Millisecond
	sharingPoll = 50 * time.Millisecond
)

// open plans the flow, commits whatever is new in that plan, and opens the logs.
func (s *session) open(ctx context.Context) (err error) {
	if err := s.Portable.keep(ctx); err != nil {
		return err
	}
	b := s.pipeline.Begin()
	past := s.pipeline.resume(b.Txn)
	if err := s.logs.Connect(ctx, b.Txn); err != nil {
		return err
	}
	if err := s.awaitRestores(ctx); err != nil {
		return err
	}
	if s.ledger, err = deliver.LoadOwnership(s.Ledger); err != nil {
		return err
	}
	s.reviser = newReviser(b.Txn, s.Revision, past)
	s.reading.Revised = s.reviser.isPending
	s.catalog = ingest.LoadCatalog(b.Txn, s.conns)
	if err := s.reviser.refreshTables(ctx, b.Txn, s.Flow, s.conns, s.catalog); err != nil {
		return err
	}
	if s.plan, err = s.makePlan(ctx); err != nil {
		return err
	}
	s.scripts.Resume()
	s.scheduler = ingest.NewScheduler(s.reading, s.catalog)
	s.pipeline.scheduler, s.pipeline.summarises = s.scheduler, s.plan.Summarises()
	return s.openRoutes(ctx, b, s.plan, past)
}

// grow takes in tables that have come to match a table_re. Where that leaves the other routes as they are,
// it opens only the new ones, which in a wide flow is far quicker than a new session.
func (s *session) grow(ctx context.Context, tables []plan.TableName) error {
	if err := s.pipeline.Flush(ctx); err != nil {
		return err
	}
	isAwaited := func(name plan.TableName) bool { return s.dropped[name] != nil }
	if s.logs.IsTorn() || s.targets.IsHolding() || s.targets.HoldsLoad() || s.refusals.isolation.DataSource != "" || slices.ContainsFunc(tables, isAwaited) {
		return errRestart
	}
	s.catalog.Extend(tables)
	next, err := s.makePlan(ctx)
	if err != nil {
		return err
	}
	added, isApart := s.plan.Adopt(next)
	if !isApart || slices.ContainsFunc(added.Inputs(), func(in plan.Input) bool { return isAwaited(in.Name) }) {
		return errRestart
	}
	if err := s.Portable.keep(ctx); err != nil {
		return err
	}
	if err := s.logs.Close(); err != nil {
		s.Log.Debug("closing the logs", "error", err)
	}
	b := s.pipeline.Begin()
	s.reviser = newReviser(b.Txn, s.Revision, s.pipeline.progress)
	return s.openRoutes(ctx, b, added, s.pipeline.progress)
}

func (s *session) makePlan(ctx context.Context) (*plan.Plan, error) {
	built, findings := plan.Build(ctx, s.Flow, s.catalog)
	findings.Problems = append(findings.Problems, built.CheckMaskKeys().Problems...)
	if findings.Err() != nil {
		return nil, findings.Err()
	}
	if err := migrate.State(s.Store, built); err != nil {
		return nil, err
	}
	return built, s.Portable.takeShare(built)
}

// openRoutes takes the part of the session's plan that is new to it. It commits that in b, and opens the logs.
func (s *session) openRoutes(ctx context.Context, b *dataflow.Batch, added *plan.Plan, past flowProgress) error {
	if err := s.prepare(ctx, b.Txn, added, past); err != nil {
		s.logs.Abandon(ctx)
		return err
	}
	progress, all := &s.pipeline.progress, deliver.Group(s.targets.All)
	progress.Started, progress.Complete, progress.Settled, progress.Incremental = true, false, false, s.plan.IsIncremental()
	progress.Unbroken, progress.Revision = !s.Flow.FollowsChanges() && all.HasAppendOnly(), s.Revision.Number
	progress.Loading = progress.Loading || s.scheduler.IsLoading() || all.IsSweeping() || all.IsFitting() || s.targets.Schemas.IsDue()
	if !s.targets.IsHolding() {
		s.Portable.endHold(b.Txn) // the tables that had held writes may have left the flow
	}
	// What the outboxes have is not released before the logs have said whether it is whole.
	b.Checkpoint = true
	if err := cmp.Or(s.pipeline.deliver(ctx, b, 0), s.pipeline.Flush(ctx)); err != nil {
		return err
	}
	s.refusals.opened()
	if err := s.targets.Auditor.Reloading(); err != nil {
		return err
	}
	if err := s.Portable.keep(ctx); err != nil {
		return err
	}
	if s.Flow.FollowsChanges() && !progress.Loading {
		s.meter.SetPhase(meter.PhaseCDC)
	} else {
		s.meter.SetPhase(meter.PhaseLoading)
	}
	return s.logs.Open(ctx)
}

func (s *session) prepare(ctx context.Context, txn *state.Txn, added *plan.Plan, past flowProgress) error {
	s.noteKeyless()
	s.catalog.KeepOnly(txn, s.plan.Inputs())
	if err := s.check(ctx, added); err != nil {
		return err
	}
	if findings := added.ReadSchemas(ctx, s.conns); findings.Err() != nil {
		return findings.Err()
	}
	s.reviser.revise(txn, added)
	if err := s.logs.Capture(ctx, txn, s.plan, s.catalog, !past.Started); err != nil {
		return err
	}
	targets, err := s.openTargets(ctx, txn, added, past)
	if err != nil {
		return err
	}
	if err := s.wire(ctx, added); err != nil {
		return err
	}
	s.scheduleReloads(txn)
	moved, repaired := takeMoved(txn), s.summariesToRepair(txn, targets)
	if moved && s.targets.TakesTransactions() {
		s.logs.FallBehind(txn)
	}
	if err := s.scheduler.Resume(txn, ingest.Past{Started: past.Started, Complete: past.Complete, Incremental: past.Incremental, Moved: moved}); err != nil {
		return err
	}
	for _, route := range added.Routes {
		root, written := s.scheduler.Input(route.Root), s.targets.Of(route)
		if written.StartsTracking() {
			root.Reread(txn)
		}
		if err := s.Portable.resume(txn, s.Flow, root, written, moved && past.Started); err != nil {
			return err
		}
	}
	return s.reloadTargets(ctx, txn, targets, repaired, past.TotalRows > 0)
}

func (s *session) noteKeyless() {
	var leftOut []string
	for _, in := range s.plan.Keyless {
		s.Log.Warn("the table has no primary key, so it is left out until it gets one", "table", in.Name)
		leftOut = append(leftOut, in.Name.String())
	}
	s.meter.SetLeftOut(leftOut)
}

// check comes before anything is captured or written.
func (s *session) check(ctx context.Context, added *plan.Plan) error {
	if err := checkBaselines(s.ledger, s.Flow, added.Inputs(), s.catalog); err != nil {
		return err
	}
	if !await.IsClosed(s.requests.ready) {
		if err := s.catalog.CheckPresent(ctx, added.Inputs()); err != nil {
			return err
		}
	}
	if loops := s.conns.CheckLoops(ctx, added); loops.Err() != nil {
		return loops.Err()
	}
	if s.CheckPlan != nil {
		if err := s.CheckPlan(ctx, s.plan); err != nil {
			return err
		}
	}
	if err := s.conns.CheckCutOver(ctx, added.Targets...); err != nil {
		return err
	}
	findings := preflight.CheckGenerated(ctx, s.conns, added)
	return findings.Err()
}

// summariesToRepair lists the targets of summaries with an input that the user has asked to have
// read again. That read alone would write only the groups that it changes.
func (s *session) summariesToRepair(txn *state.Txn, targets deliver.Group) (repaired deliver.Group) {
	for _, t := range targets {
		if t.Summaries != nil && slices.ContainsFunc(s.plan.InputsOf(t.Target), func(in plan.Input) bool { return ingest.AreReloadsAsked(txn, []plan.Input{in}) }) {
			repaired = append(repaired, t)
		}
	}
	return repaired
}

// waitFor polls until done, unless a restart is asked for first.
func (s *session) waitFor(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	return await.Every(ctx, interval, func() (bool, error) {
		if finished, err := done(); finished || err != nil {
			return finished, err
		}
		if restart, _ := s.requests.pending(); restart {
			return false, errRestart
		}
		return false, nil
	})
}

func (s *session) awaitRestores(ctx context.Context) error {
	told := ""
	return s.waitFor(ctx, restorePoll, func() (bool, error) {
		reason, err := s.dropped.Awaited(ctx, s.conns)
		if reason != "" && reason != told {
			told = reason
			s.Log.Warn(reason)
			s.meter.Failed(connectors.WithRemedy(errors.New(reason+"; its target is left as it was"),
				"restore the table, or stop the flow and save it without the table"))
		}
		return reason == "" && err == nil, err
	})
}

func (s *session) openTargets(ctx context.Context, txn *state.Txn, added *plan.Plan, past flowProgress) (deliver.Group, error) {
	feedOf := func(t *plan.Target) deliver.Feed {
		feed := deliver.Feed{
			IsNew: s.catalog.AreNew(t.Roots), Seeded: ingest.HasSeed(txn, t.Roots), ReloadAsked: ingest.AreReloadsAsked(txn, t.Roots),
			OwnKeys: s.ownKeys[t.Name], HoldsLoad: s.refusals.conflicts[t.Name.DataSource], Renamed: s.catalog.RenamesAmong(t.Table.Columns),
		}
		s.reviser.describe(&feed, t)
		return feed
	}
	found, err := s.targets.Find(ctx, txn, s.ledger, added.Targets, deliver.Past{Repeats: past.Repeat, Settled: past.Settled || !past.Started}, feedOf)
	if err != nil {
		return nil, err
	}
	others, err := s.shareTables(ctx, found)
	if err != nil {
		return nil, err
	}
	return found, s.targets.Open(ctx, txn, found, others)
}

// shareTables gives up the flow's tables that others write too, waits until those
// have done the same, and lists the tables that they write.
func (s *session) shareTables(ctx context.Context, found deliver.Group) (others []graph.TableRef, err error) {
	if s.Peers == nil {
		return nil, nil
	}
	if others, err = s.Peers.Tables(); err != nil {
		return nil, err
	}
	if err := s.targets.Share(ctx, others); err != nil {
		return nil, err
	}
	for _, t := range found {
		if !slices.Contains(others, t.Ref()) {
			continue
		}
		// The other flow may be waiting for this one to restart.
		if err := s.waitFor(ctx, sharingPoll, func() (bool, error) { return t.AskPeers(ctx, s.Peers.Share) }); err != nil {
			return nil, err
		}
	}
	return others, nil
}

// wire adds routes to the dataflow, with an input before each of their sources and a target after each write.
func (s *session) wire(ctx context.Context, added *plan.Plan) error {
	env := dataflow.Env{Env: node.Env{Log: cmp.Or(s.ScriptLog, s.Log), Connect: s.conns.Conn}, Scripts: &s.scripts, SkipsErrors: s.Flow.SkipErrors > 0, Call: s.watchdog.Do}
	parentsFirst := slices.SortedStableFunc(slices.Values(added.Routes), func(a, b *plan.Route) int {
		return s.targets.Of(a).Depth() - s.targets.Of(b).Depth()
	})
	for _, route := range parentsFirst {
		route.Wire(s.pipeline.flow, func(stage plan.Stage, from *dataflow.Relation) dataflow.Operator {
			if stage.Target != nil {
				return s.targets.Target(stage.Target).Materializer(from, stage.State)
			}
			return stage.New(env, stage.State)
		})
	}
	for _, route := range parentsFirst {
		if err := s.scheduler.Add(ctx, route, s.pipeline.flow, s.targets.Of(route), s.logs); err != nil {
			return err
		}
	}
	return nil
}

// reloadTargets schedules the reads that make up for what the targets have lost,
// and those that tell the flow which rows of a shared table are its own.
func (s *session) reloadTargets(ctx context.Context, txn *state.Txn, targets, repaired deliver.Group, hasWritten bool) error {
	for _, t := range targets {
		need, err := s.targets.Auditor.Assess(ctx, txn, t, hasWritten)
		if err != nil {
			return err
		}
		if slices.Contains(repaired, t) {
			need = deliver.NeedsReload
		}
		if need != deliver.NeedsNothing || t.IsReloading() {
			s.refreshSummaries(txn, t)
		}
		keepsDeleted := false
		for _, root := range t.DirectRoots {
			in := s.scheduler.Input(root)
			switch need {
			case deliver.NeedsKeys:
				in.ListKeys(txn)
			case deliver.NeedsReload:
				keepsDeleted = in.Rewrite(txn) || keepsDeleted
			}
		}
		if need == deliver.NeedsReload {
			t.BeginReload(txn, keepsDeleted)
			if err := t.Recover(ctx, txn); err != nil {
				return err
			}
		}
	}
	return nil
}

// refreshSummaries has every row of a target's summaries written again. It reads no source, since their state has those.
func (s *session) refreshSummaries(txn *state.Txn, t *deliver.Target) {
	for _, relation := range t.Summaries {
		s.pipeline.flow.Refresh(txn, relation)
	}
}
