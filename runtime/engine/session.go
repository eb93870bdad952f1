package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/watchdog"
)

// session is a flow from one connection to the next. It makes the three parts and
// wires them together. Only the goroutine in Run touches it.
type session struct {
	*resources
	conns  *plan.Connections
	plan   *plan.Plan
	ledger *deliver.Ownership
	// reviser is used only while routes are opened.
	reviser *reviser

	reading   *ingest.Config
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
	s.reading = &ingest.Config{
		Flow: r.Flow, Log: r.Log, Conns: s.conns, Connect: r.Connect, Pipeline: s.pipeline, Watchdog: r.watchdog, Meter: r.meter, DeadLetters: r.deadLetters,
		Removals: r.removals, Dropped: r.dropped, Wake: r.requests.wake, MayAcknowledge: r.Portable.mayAcknowledge,
		Isolation: r.refusals.isolation, Unwritten: r.refusals.unwritten,
	}
	s.logs = ingest.NewLogs(s.reading)
	s.pipeline.logs = s.logs

	err := s.open(working)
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
	if errors.Is(err, deliver.ErrMarksVoid) || errors.Is(err, deliver.ErrFitted) || errors.Is(err, ingest.ErrCascadeLost) || errors.Is(err, plan.ErrEntangled) {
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
		s.scheduler.Truncate(b.Txn, name, table.Table)
	}
	s.logs.PassTruncation(b.Txn, change)
	if err := s.pipeline.checkpoint(ctx, b); err != nil {
		return err
	}
	return s.logs.Continue(ctx, change)
}
