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
	"tap/runtime/watchdog"
)

const (
	// restorePoll paces the wait for a dropped table, and sharingPoll that for another flow to give one up.
	restorePoll = 250 * time.Millisecond
	sharingPoll = 50 * time.Millisecond
)

// session is a flow from one connection to the next. It makes the three parts and
// wires them together. Only the goroutine in Run touches it.
type session struct {
	*resources
	conns  *plan.Connections
	plan   *plan.Plan
	ledger *deliver.Ownership
	// reviser is used only while the session opens.
	reviser *reviser

	catalog   *ingest.Catalog
	logs      *ingest.Logs
	scheduler *ingest.Scheduler
	pipeline  *pipeline
	targets   *deliver.Targets
}

// runSession returns nil only when a full_sync pass is complete.
func (r *resources) runSession(ctx context.Context) error {
	defer r.requests.enterSession()()
	if err := r.beginAfresh(ctx); err != nil {
		return err
	}
	if err := beginPass(r.Store, r.Flow); err != nil {
		return err
	}
	working, stopWorking := context.WithCancel(ctx)
	defer stopWorking()
	monitor := r.watchdog.Monitor(ctx, r.Store.Err, stopWorking)
	s := &session{resources: r, conns: plan.NewConnections(r.Flow, r.watched(monitor))}
	s.targets = deliver.Start(working, deliver.Config{
		Flow: r.Flow, Log: r.Log, Store: r.Store, Conns: s.conns, Watchdog: r.watchdog, Meter: r.meter, DeadLetters: r.deadLetters,
		Wake: r.requests.wake, Reloads: r.reloads, AuditInterval: r.AuditInterval, Portable: r.Portable != nil, Keep: r.Portable.keep,
	}, stopWorking)
	s.pipeline = newPipeline(r, s.targets)
	reading := &ingest.Config{
		Flow: r.Flow, Log: r.Log, Conns: s.conns, Connect: r.Connect, Pipeline: s.pipeline, Watchdog: r.watchdog, Meter: r.meter, DeadLetters: r.deadLetters,
		Removals: r.removals, Dropped: r.dropped, Wake: r.requests.wake, MayAcknowledge: r.Portable.mayAcknowledge,
		Isolation: r.refusals.isolation, Unwritten: r.refusals.unwritten,
	}
	s.logs = ingest.NewLogs(reading)
	s.pipeline.logs = s.logs

	err := s.open(working, reading)
	opened := err == nil
	if opened {
		r.requests.setReady()
		err = (&loop{session: s, lastDiscovery: time.Now()}).run(working)
	}
	err = r.Flow.Redact(s.react(working, err))

	// A batch that was handed over is whole, so it is delivered whatever came after.
	stopWorking()
	if connectors.IsTransient(err) {
		r.watchdog.SetEnding(err)
	}
	if writeErr := s.targets.Close(); writeErr != nil {
		err = writeErr
	} else if opened && !connectors.IsTransient(err) && !s.pipeline.releasing && s.targets.Auditor.Settle(ctx) {
		_ = editProgress(r.Store, func(progress *flowProgress) { progress.Settled = true }) // else the next session goes on as after a crash
	}
	if refused, ok := errors.AsType[*deliver.RefusedError](err); ok {
		r.Log.Info("a batch has a row that cannot be written, and is taken again with more care", "error", refused.Cause)
		r.refusals.note(refused)
		err = errRestart
	}
	err = monitor.Stop(err)
	r.watchdog.SetEnding(err)
	s.pipeline.chain.Close()
	if closeErr := errors.Join(s.logs.Close(), s.conns.Close()); closeErr != nil {
		r.Log.Debug("closing connections", "error", closeErr)
	}
	return err
}

// watched is Connect with a heartbeat for each connection.
func (r *resources) watched(monitor *watchdog.Monitor) plan.Connect {
	return func(ctx context.Context, dataSource string, maxConnections int) (connectors.Conn, error) {
		conn, err := r.Connect(ctx, dataSource, maxConnections)
		if err == nil {
			monitor.Watch(dataSource, conn)
		}
		return conn, err
	}
}

// react turns what ingest or deliver has found into a restart, where a new plan mends it.
func (s *session) react(ctx context.Context, err error) error {
	if change, ok := errors.AsType[*ingest.SchemaChange](err); ok {
		return s.react(ctx, s.followDDL(ctx, change))
	}
	if found, ok := errors.AsType[*deliver.OwnKeysError](err); ok {
		s.Log.Info("rows have keys of their own, which are remembered from now on", "table", found.Table)
		s.ownKeys[found.Table] = true
		return errRestart
	}
	if errors.Is(err, deliver.ErrMarksVoid) || errors.Is(err, deliver.ErrFitted) || errors.Is(err, ingest.ErrCascadeLost) {
		return errRestart
	}
	return err
}

// followDDL commits the new schemas, the reads that they call for and the log's position together.
func (s *session) followDDL(ctx context.Context, change *ingest.SchemaChange) error {
	change, err := s.logs.Reach(ctx, change)
	if err != nil {
		return err
	}
	b := change.Batch
	if b == nil {
		b = s.pipeline.Begin()
	}
	for _, table := range change.Tables {
		name := plan.TableName{DataSource: change.DataSource, Table: table.Table.Name}
		err := s.scheduler.Alter(ctx, b.Txn, name, table, s.ledger.Baselines, func(alteration plan.Alteration) error {
			if table.Truncated {
				if err := s.checkTruncation(name); err != nil {
					return err
				}
			}
			return s.targets.Alter(b.Txn, alteration)
		})
		// The baselines remember DDL that was refused, too.
		if err := errors.Join(s.ledger.Save(), err); err != nil {
			return err
		}
	}
	s.logs.Pass(b.Txn, change)
	if err := s.pipeline.checkpoint(ctx, b); err != nil {
		return err
	}
	// The next plan may lack a table that has been dropped, and so its outbox.
	return cmp.Or(s.pipeline.release(ctx, deliver.Awaited), errRestart)
}

func (s *session) checkTruncation(name plan.TableName) error {
	for _, route := range s.plan.Routes {
		if route.Root.Name != name {
			continue
		}
		if err := s.targets.Of(route).CheckTruncation(name); err != nil {
			return err
		}
	}
	return nil
}

// readLogs calls read again after each truncation that the session can follow. It cannot
// during a table's first load, for which that may have been opened for rows that are all new.
func (s *session) readLogs(ctx context.Context, read func(context.Context) error) error {
	for err := read(ctx); ; {
		change, isDDL := errors.AsType[*ingest.SchemaChange](err)
		if !isDDL || !s.logs.OnlyTruncates(change, s.catalog) || !deliver.Group(s.targets.All).AreFinished() {
			return err
		}
		if err = s.followTruncation(ctx, change); err == nil {
			err = read(ctx)
		}
	}
}

func (s *session) followTruncation(ctx context.Context, change *ingest.SchemaChange) error {
	b := s.pipeline.Begin()
	for _, table := range change.Tables {
		name := plan.TableName{DataSource: change.DataSource, Table: table.Table.Name}
		if err := s.checkTruncation(name); err != nil {
			return err
		}
		s.scheduler.Truncate(b.Txn, name)
	}
	s.logs.PassTruncation(b.Txn, change)
	if err := s.pipeline.checkpoint(ctx, b); err != nil {
		return err
	}
	return s.logs.Continue(ctx, change)
}

// open plans the flow, commits whatever is new in that plan, and opens the logs.
func (s *session) open(ctx context.Context, reading *ingest.Config) error {
	if err := s.Portable.keep(ctx); err != nil {
		return err
	}
	b := s.pipeline.Begin()
	past := s.pipeline.resume(b.Txn)
	if err := s.prepare(ctx, b.Txn, reading, past); err != nil {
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

func (s *session) prepare(ctx context.Context, txn *state.Txn, reading *ingest.Config, past flowProgress) error {
	if err := s.logs.Connect(ctx, txn); err != nil {
		return err
	}
	if err := s.awaitRestores(ctx); err != nil {
		return err
	}
	s.reviser = newReviser(txn, s.Revision, past)
	reading.Revised = s.reviser.isPending
	if err := s.makePlan(ctx, txn); err != nil {
		return err
	}
	if err := s.conns.CheckCutOver(ctx, s.plan.Targets...); err != nil {
		return err
	}
	if findings := preflight.CheckGenerated(ctx, s.conns, s.plan); findings.Err() != nil {
		return findings.Err()
	}
	if findings := s.plan.ReadSchemas(ctx, s.conns); findings.Err() != nil {
		return findings.Err()
	}
	s.reviser.revise(txn, s.plan)
	if err := s.logs.Capture(ctx, txn, s.plan, s.catalog, !past.Started); err != nil {
		return err
	}
	if err := s.openTargets(ctx, txn, past); err != nil {
		return err
	}
	if err := s.wire(ctx, reading); err != nil {
		return err
	}
	s.scheduleReloads(txn)
	moved, repaired := takeMoved(txn), s.summariesToRepair(txn)
	if moved && s.targets.TakesTransactions() {
		s.logs.FallBehind(txn)
	}
	if err := s.scheduler.Resume(txn, ingest.Past{Started: past.Started, Complete: past.Complete, Incremental: past.Incremental, Moved: moved}); err != nil {
		return err
	}
	for _, route := range s.plan.Routes {
		root, targets := s.scheduler.Input(route.Root), s.targets.Of(route)
		if targets.StartsTracking() {
			root.Reread(txn)
		}
		if err := s.Portable.resume(txn, s.Flow, root, targets, moved && past.Started); err != nil {
			return err
		}
	}
	return s.reloadTargets(ctx, txn, repaired, past.TotalRows > 0)
}

// summariesToRepair lists the targets of summaries with an input that the user has asked to have
// read again. That read alone would write only the groups that it changes.
func (s *session) summariesToRepair(txn *state.Txn) (repaired deliver.Group) {
	for _, t := range s.targets.All {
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

func (s *session) makePlan(ctx context.Context, txn *state.Txn) error {
	s.catalog = ingest.LoadCatalog(txn, s.conns)
	if err := s.reviser.refreshTables(ctx, txn, s.Flow, s.conns, s.catalog); err != nil {
		return err
	}
	built, findings := plan.Build(ctx, s.Flow, s.catalog)
	findings.Problems = append(findings.Problems, built.CheckMaskKeys().Problems...)
	if findings.Err() != nil {
		return findings.Err()
	}
	if err := migrate.State(s.Store, built); err != nil {
		return err
	}
	if err := s.Portable.takeShare(built); err != nil {
		return err
	}
	s.plan = built
	var leftOut []string
	for _, in := range built.Keyless {
		s.Log.Warn("the table has no primary key, so it is left out until it gets one", "table", in.Name)
		leftOut = append(leftOut, in.Name.String())
	}
	s.meter.SetLeftOut(leftOut)
	s.catalog.KeepOnly(txn, built.Inputs())
	if err := checkBaselines(s.Ledger, s.Flow, built.Inputs(), s.catalog); err != nil {
		return err
	}
	if !await.IsClosed(s.requests.ready) {
		if err := s.catalog.CheckPresent(ctx, built.Inputs()); err != nil {
			return err
		}
	}
	loops := s.conns.CheckLoops(ctx, built)
	if err := loops.Err(); err != nil || s.CheckPlan == nil {
		return err
	}
	return s.CheckPlan(ctx, built)
}

func (s *session) openTargets(ctx context.Context, txn *state.Txn, past flowProgress) (err error) {
	if s.ledger, err = deliver.LoadOwnership(s.Ledger); err != nil {
		return err
	}
	feedOf := func(t *plan.Target) deliver.Feed {
		feed := deliver.Feed{
			IsNew: s.catalog.AreNew(t.Roots), Seeded: ingest.HasSeed(txn, t.Roots), ReloadAsked: ingest.AreReloadsAsked(txn, t.Roots),
			OwnKeys: s.ownKeys[t.Name], HoldsLoad: s.refusals.conflicts[t.Name.DataSource], Renamed: s.catalog.RenamesAmong(t.Table.Columns),
		}
		s.reviser.describe(&feed, t)
		return feed
	}
	if err := s.targets.Find(ctx, txn, s.ledger, s.plan.Targets, deliver.Past{Repeats: past.Repeat, Settled: past.Settled || !past.Started}, feedOf); err != nil {
		return err
	}
	others, err := s.shareTables(ctx)
	if err != nil {
		return err
	}
	return s.targets.Open(ctx, txn, others)
}

// shareTables gives up the flow's tables that others write too, waits until those
// have done the same, and lists the tables that they write.
func (s *session) shareTables(ctx context.Context) (others []graph.TableRef, err error) {
	if s.Peers == nil {
		return nil, nil
	}
	if others, err = s.Peers.Tables(); err != nil {
		return nil, err
	}
	if err := s.targets.Share(ctx, others); err != nil {
		return nil, err
	}
	for _, t := range s.targets.All {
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

// wire builds the dataflow, with an input before each of its sources and a target after each write.
func (s *session) wire(ctx context.Context, reading *ingest.Config) error {
	env := dataflow.Env{Env: node.Env{Log: cmp.Or(s.ScriptLog, s.Log), Connect: s.conns.Conn}, Scripts: &s.scripts, SkipsErrors: s.Flow.SkipErrors > 0, Call: s.watchdog.Do}
	s.scripts.Resume()
	s.scheduler = ingest.NewScheduler(reading, s.catalog)
	s.pipeline.scheduler, s.pipeline.summarises = s.scheduler, s.plan.Summarises()
	parentsFirst := slices.SortedStableFunc(slices.Values(s.plan.Routes), func(a, b *plan.Route) int {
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
func (s *session) reloadTargets(ctx context.Context, txn *state.Txn, repaired deliver.Group, hasWritten bool) error {
	for _, t := range s.targets.All {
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
