package engine

import (
	"context"
	"time"

	"tap/runtime/deliver"
	"tap/runtime/meter"
)

const (
	// housekeepingInterval paces acknowledgements, and the checkpoints of a log
	// that moves with no changes for this flow.
	housekeepingInterval = time.Second
	// discoveryInterval paces the check that the plan still holds.
	discoveryInterval = 3 * time.Second
	// logTurns is how many batches of a backed-up log go before other work gets a turn.
	logTurns = 20
)

// loop runs a session that has been opened.
type loop struct {
	*session
	lastDiscovery time.Time
	// polledFor counts the calls of Wait that came before the latest round of polls.
	polledFor int
}

// run goes in rounds, each of which gives every kind of work one turn.
func (l *loop) run(ctx context.Context) error {
	housekeeping := time.NewTicker(housekeepingInterval)
	defer housekeeping.Stop()
	for {
		restart, waiters := l.requests.pending()
		if restart {
			return errRestart
		}
		if l.logs.IsPastIsolation() && !l.isBusy() && !l.targets.IsHolding() {
			l.refusals.endIsolation()
			return errRestart
		}
		if l.targets.Auditor.IsDue() {
			if err := l.audit(ctx, false); err != nil {
				return err
			}
		}
		if err := l.work(ctx, waiters); err != nil {
			return err
		}
		// A child that keeps changing would keep the backlog, and so Wait, from ever ending.
		if waiters > 0 && !l.scheduler.HasSnapshot() {
			if err := l.pipeline.DrainAll(ctx); err != nil {
				return err
			}
		}
		if !l.isBusy() {
			if err := l.settle(ctx, waiters); err != nil || l.pipeline.progress.Complete {
				return err
			}
		}
		if l.isBusy() {
			l.requests.wake.Notify()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.requests.wake:
		case <-l.scheduler.NextPoll():
		case <-housekeeping.C:
			if err := l.housekeep(ctx); err != nil {
				return err
			}
		}
	}
}

func (l *loop) work(ctx context.Context, waiters int) error {
	logsWait := l.scheduler.IsLoadingSilently()
	for turn := 0; turn < logTurns && !logsWait; turn++ {
		if l.pipeline.drainsFirst() {
			if err := l.pipeline.DrainAll(ctx); err != nil {
				return err
			}
		}
		applied := false
		err := l.readLogs(ctx, func(ctx context.Context) (err error) {
			applied, err = l.logs.Apply(ctx)
			return err
		})
		if err != nil {
			return err
		}
		if !applied || !l.logs.IsBackedUp() {
			break
		}
	}
	if err := l.pipeline.drain(ctx); err != nil {
		return err
	}
	if err := l.pipeline.release(ctx, deliver.Routine); err != nil {
		return err
	}
	if logsWait {
		l.requests.wake.Notify() // the log's own signal may have been taken meanwhile
	} else if l.logs.HasUnsettledCascades() {
		return l.logs.SettleCascades(ctx)
	}
	// Wait has a round of polls of its own.
	if waiters == 0 {
		if err := l.scheduler.PollDue(ctx); err != nil {
			return err
		}
	}
	if err := l.retry(ctx); err != nil {
		return err
	}
	return l.scheduler.ReadChunk(ctx, l.polledFor > 0 || !l.Flow.FollowsChanges())
}

// isBusy reports whether there is work that needs no news from a log.
func (l *loop) isBusy() bool {
	return l.scheduler.HasSnapshot() || l.deadLetters.IsRetryDue() || l.pipeline.flow.HasBacklog() || l.logs.HasUnsettledCascades()
}

// retry reads rejected rows again, after the changes that may have mended them.
func (l *loop) retry(ctx context.Context) error {
	if ready, err := l.scheduler.PrepareRetry(ctx); err != nil {
		return err
	} else if !ready {
		return l.pipeline.release(ctx, deliver.Routine) // the last retry may just have ended
	}
	wasLoading := l.scheduler.IsLoading()
	if err := l.catchUp(ctx); err != nil || l.scheduler.IsLoading() != wasLoading { // a reload may have to come first
		return err
	}
	l.scripts.Resume()
	return l.scheduler.Retry(ctx)
}

// settle ends a load, and then a full_sync pass or the oldest calls of Wait.
func (l *loop) settle(ctx context.Context, waiters int) error {
	if err := l.endLoad(ctx); err != nil || l.isBusy() {
		return err
	}
	if l.Flow.FollowsChanges() {
		l.meter.SetPhase(meter.PhaseCDC)
		if waiters == 0 && !l.meter.IsRetrying() && !l.targets.Auditor.WantsCatchUp() {
			return nil
		}
	}
	if l.polledFor == 0 && waiters > 0 {
		l.polledFor = waiters
		if err := l.scheduler.PollAll(ctx); err != nil || l.isBusy() {
			return err
		}
	}
	if err := l.discover(ctx); err != nil {
		return err
	}
	if waiters > 0 {
		if err := l.checkSchemas(ctx); err != nil {
			return err
		}
	}
	if err := l.catchUp(ctx); err != nil || l.isBusy() {
		return err
	}
	if err := l.audit(ctx, true); err != nil {
		return err
	}
	if err := l.targets.Refresh(ctx); err != nil {
		return err
	}
	l.meter.CaughtUp()
	l.watchdog.Relax()
	if !l.Flow.FollowsChanges() {
		l.pipeline.progress.Complete = true
		return l.pipeline.checkpoint(ctx, l.pipeline.Begin())
	}
	l.requests.release(l.polledFor)
	if waiters > l.polledFor {
		l.requests.wake.Notify()
	}
	l.polledFor = 0
	return nil
}

// catchUp delivers all that the sources have committed so far.
func (l *loop) catchUp(ctx context.Context) error {
	if err := l.readLogs(ctx, l.logs.CatchUp); err != nil {
		return err
	}
	if err := l.pipeline.DeliverAll(ctx); err != nil {
		return err
	}
	// A flow that is stopped after Wait must not need the log before this point.
	if err := l.acknowledge(ctx); err != nil {
		return err
	}
	return l.pipeline.Flush(ctx)
}

func (l *loop) audit(ctx context.Context, caughtUp bool) error {
	if err := l.pipeline.Flush(ctx); err != nil {
		return err
	}
	changed, err := l.targets.Auditor.Audit(ctx, caughtUp)
	if changed && err == nil {
		return errRestart
	}
	return err
}

func (l *loop) housekeep(ctx context.Context) error {
	if err := l.acknowledge(ctx); err != nil || time.Since(l.lastDiscovery) < discoveryInterval {
		return err
	}
	return l.discover(ctx)
}

// acknowledge waits while the checkpoints of a portable flow stay behind its outboxes.
func (l *loop) acknowledge(ctx context.Context) error {
	if l.Portable != nil && l.targets.IsHolding() {
		return nil
	}
	return l.logs.Acknowledge(ctx)
}

// discover ends the session if its plan is outdated, and takes in the new tables that match a table_re.
func (l *loop) discover(ctx context.Context) error {
	l.lastDiscovery = time.Now()
	describing, call := l.watchdog.Begin(ctx, "describe the source tables", true)
	change, err := l.plan.Outdated(describing, l.conns)
	call.End()
	if change != "" {
		l.Log.Info(change + ", so the flow is planned again")
		return errRestart
	}
	if err != nil || !l.Flow.FollowsChanges() {
		return err
	}
	found, err := l.catalog.FindNew(ctx, l.Flow)
	if found == nil || err != nil {
		return err
	}
	for _, name := range found {
		l.Log.Info("found a new table", "table", name)
	}
	return l.grow(ctx, found)
}
