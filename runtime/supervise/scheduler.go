package supervise

import (
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tap/runtime/control/local"
	"tap/runtime/graph"
)

const (
	firstRestartWait   = time.Second
	longestRestartWait = 5 * time.Minute
	// steadyAfter is how long a flow must run for its next restart to be prompt again.
	steadyAfter = time.Minute
)

// scheduler decides when one flow is started. It does no I/O but to log.
type scheduler struct {
	log *slog.Logger
	// starting means that a start is under way.
	starting bool
	// lastRun is the latest run whose end has been noted.
	lastRun int64

	backoff *backoff.ExponentialBackOff
	// restartAt is zero unless a restart is planned, and runningSince unless the flow runs.
	restartAt, runningSince time.Time

	schedule string
	counters
}

// counters is what the metrics say of a flow beside its status.
type counters struct {
	wanted                      bool
	failures, restarts, skipped int
	nextRun                     time.Time
}

// newScheduler restarts at once a flow that was down before it was watched, as after a reboot.
func newScheduler(log *slog.Logger, first local.RunState) *scheduler {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval, waits.Multiplier, waits.RandomizationFactor = firstRestartWait, longestRestartWait, 2, 0.2
	return &scheduler{log: log, backoff: waits, lastRun: first.Run, restartAt: time.Unix(0, 0)}
}

// due says whether to start the flow now. If so, started must follow.
func (s *scheduler) due(state local.RunState, schedule string, now time.Time) (trigger local.Trigger, due bool) {
	s.observe(state, now)
	switch {
	case s.scheduleCame(state, schedule, now):
		trigger = local.OnSchedule
	case s.restartCame(state, now):
		trigger = local.OnInterruption
	default:
		return "", false
	}
	s.starting, s.restartAt = true, time.Time{}
	return trigger, true
}

func (s *scheduler) observe(state local.RunState, now time.Time) {
	s.wanted = state.Wanted
	if state.Running {
		if s.runningSince.IsZero() {
			s.runningSince = now
		} else if now.Sub(s.runningSince) >= steadyAfter {
			s.backoff.Reset()
		}
		return
	}
	s.runningSince = time.Time{}
	if !state.Wanted {
		s.backoff.Reset()
	}
	if state.Run != s.lastRun && state.Failure != "" {
		s.failures++
		s.log.Warn("flow failed", "error", state.Failure)
	}
	s.lastRun = state.Run
}

// scheduleCame lets a time pass at which the flow is still running.
func (s *scheduler) scheduleCame(state local.RunState, schedule string, now time.Time) bool {
	if state.Paused {
		schedule = ""
	}
	came := schedule == s.schedule && !s.nextRun.IsZero() && !now.Before(s.nextRun)
	if came || schedule != s.schedule {
		s.schedule = schedule
		s.nextRun, _ = graph.NextRun(schedule, now) // only an empty one fails, since save() checks it
	}
	if came && (state.Running || s.starting) {
		s.skipped++
		s.log.Warn("skipped a scheduled pass, since the last one is still running")
		return false
	}
	return came
}

func (s *scheduler) restartCame(state local.RunState, now time.Time) bool {
	switch {
	case s.starting || !state.Allows(local.OnInterruption):
		s.restartAt = time.Time{}
		return false
	case s.restartAt.IsZero():
		wait := min(s.backoff.NextBackOff(), longestRestartWait)
		s.restartAt = now.Add(wait)
		s.log.Info("flow is down", "restart_in", wait.Round(100*time.Millisecond))
	}
	return !now.Before(s.restartAt)
}

func (s *scheduler) started(trigger local.Trigger, err error, givenUp bool) {
	s.starting = false
	if givenUp || errors.Is(err, local.ErrNotDue) {
		return
	}
	if trigger == local.OnInterruption {
		s.restarts++
	}
	if err != nil {
		s.log.Warn("flow did not start", "on", trigger, "error", err)
	} else {
		s.log.Info("flow started", "on", trigger)
	}
}
