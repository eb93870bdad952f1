package engine

import (
	"context"
	"slices"
	"time"
)

const (
	// housekeepingInterval paces acknowledgements, and the checkpoints of a log
	// that moves with no changes for this flow.
	housekeepingInterval = time.Second
	// logTurns is how many batches of a backed-up log go before other work gets a turn.
	logTurns = 20
)

// run is the session's main loop. Each round gives every kind of work one turn.
func (s *session) run(ctx context.Context) error {
	housekeeping := time.NewTicker(housekeepingInterval)
	defer housekeeping.Stop()
	for {
		restart, waiters := s.requests()
		if restart {
			return errRestart
		}
		if s.auditor.isDue() {
			if err := s.auditor.audit(ctx, s.writer, false); err != nil {
				return err
			}
		}
		if err := s.work(ctx, waiters); err != nil {
			return err
		}
		// A child that keeps changing would keep the backlog, and so Wait, from ever ending.
		if waiters > 0 && s.nextRefresh() == nil {
			if err := s.finishBacklog(ctx); err != nil {
				return err
			}
		}
		if !s.isBusy() {
			if err := s.settle(ctx, waiters); err != nil || s.progress.Complete {
				return err
			}
		}
		if s.isBusy() {
			s.notify()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.wake:
		case <-s.nextPoll():
		case <-housekeeping.C:
			if err := s.keepHouse(ctx); err != nil {
				return err
			}
		}
	}
}

func (s *session) work(ctx context.Context, waiters int) error {
	// Under only_cdc, a change can be passed on only once the state is loaded.
	loadingSilently := slices.ContainsFunc(s.inputs, (*input).isLoadingSilently)
	for turn := 0; turn < logTurns && !loadingSilently; turn++ {
		if applied, err := s.applyLogs(ctx); err != nil {
			return err
		} else if !applied || !slices.ContainsFunc(s.sources, (*source).isBackedUp) {
			break
		}
	}
	if err := s.drainBacklog(ctx); err != nil {
		return err
	}
	if i := slices.IndexFunc(s.sources, (*source).hasUnsettledCascades); i >= 0 && !loadingSilently {
		return s.sources[i].cascades.settle(ctx)
	}
	// Polls go in rounds, so that a frequent one cannot starve the others, a
	// recheck, or Wait, which has a round of its own.
	if s.nextRefresh() == nil && !s.polledToRecheck && waiters == 0 {
		if err := s.startPolls(ctx, (*input).isDue); err != nil {
			return err
		}
	}
	if s.recheckDue.Load() {
		if err := s.recheckAfterPolls(ctx); err != nil {
			return err
		}
	}
	if in := s.nextRefresh(); in != nil {
		if loadingSilently {
			s.notify() // the log's own signal may have been taken meanwhile
		}
		return s.refreshChunk(ctx, in)
	}
	return nil
}

// isBusy reports whether there is work that needs no news from a log.
func (s *session) isBusy() bool {
	return s.nextRefresh() != nil || s.recheckDue.Load() || s.hasBacklog() || slices.ContainsFunc(s.sources, (*source).hasUnsettledCascades)
}

// settle ends a load, and then a full_sync pass or the oldest calls of Wait.
func (s *session) settle(ctx context.Context, waiters int) error {
	if err := s.finishTargets(ctx); err != nil {
		return err
	}
	if s.Flow.FollowsChanges() && waiters == 0 && !s.meter.isRetrying() && !s.auditor.wantsCatchUp() {
		return nil
	}
	if s.polledFor == 0 && waiters > 0 {
		s.polledFor = waiters
		if err := s.startPolls(ctx, (*input).isPolled); err != nil || s.isBusy() {
			return err
		}
	}
	if err := s.discoverTables(ctx); err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil || s.isBusy() {
		return err
	}
	if err := s.auditor.audit(ctx, s.writer, true); err != nil {
		return err
	}
	s.meter.caughtUp()
	s.dog.relax()
	if s.Flow.FollowsChanges() {
		s.release(s.polledFor)
		if waiters > s.polledFor {
			s.notify()
		}
		s.polledFor = 0
		return nil
	}
	b := s.begin()
	s.progress.Complete = true
	s.checkpoint(b)
	return s.submitAndFlush(ctx, b)
}

// catchUp delivers all that the sources have committed so far.
func (s *session) catchUp(ctx context.Context) error {
	for _, source := range s.sources {
		if err := s.readToHead(ctx, source); err != nil {
			return err
		}
	}
	if err := s.finishBacklog(ctx); err != nil {
		return err
	}
	// A flow that is stopped after Wait must not need the log before this point.
	if err := s.acknowledge(ctx); err != nil {
		return err
	}
	return s.writer.flush(ctx)
}

// finishBacklog rebuilds every stale document, with the logs paused.
func (s *session) finishBacklog(ctx context.Context) error {
	for s.hasBacklog() {
		if err := s.drainBacklog(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) keepHouse(ctx context.Context) error {
	if err := s.acknowledge(ctx); err != nil {
		return err
	}
	if time.Since(s.lastDiscovery) < discoveryInterval {
		return nil
	}
	return s.discoverTables(ctx)
}

func (s *session) hasBacklog() bool { return slices.ContainsFunc(s.routes, (*route).hasBacklog) }

// drainBacklog rebuilds a batch of the documents that earlier changes left stale.
func (s *session) drainBacklog(ctx context.Context) error {
	i := slices.IndexFunc(s.routes, (*route).hasBacklog)
	if i < 0 {
		s.meter.rebuilt(false) // a batch of changes may have taken the last of them along
		return nil
	}
	b := s.begin()
	if err := s.routes[i].process(ctx, b, nil); err != nil {
		return err
	}
	b.committed = s.meter.rebuilt(s.hasBacklog())
	s.checkpoint(b)
	return s.submit(ctx, b)
}
