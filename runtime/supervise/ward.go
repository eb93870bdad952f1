package supervise

import (
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tap/runtime/control"
	"tap/runtime/graph"
)

const (
	firstRestartWait   = time.Second
	longestRestartWait = 5 * time.Minute
	// steadyAfter is how long a flow must run for its next restart to be prompt again.
	steadyAfter = time.Minute
)

// ward decides when one flow is started. It does no I/O but to log.
type ward struct {
	log *slog.Logger
	// starting means that a start is under way.
	starting bool
	// lastRun is the latest run whose end has been noted.
	lastRun int64

	waits *backoff.ExponentialBackOff
	// restartAt is zero unless a restart is planned, and runningSince unless the flow runs.
	restartAt, runningSince time.Time

	schedule string
	tally
}

// tally is what the metrics say of a flow beside its status.
type tally struct {
	wanted                      bool
	failures, restarts, skipped int
	nextRun                     time.Time
}

// newWard restarts at once a flow that was down before it was watched, as after a reboot.
func newWard(log *slog.Logger, first control.Standing) *ward {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval, waits.Multiplier, waits.RandomizationFactor = firstRestartWait, longestRestartWait, 2, 0.2
	return &ward{log: log, waits: waits, lastRun: first.Run, restartAt: time.Unix(0, 0)}
}

// due says whether to start the flow now. If so, started must follow.
func (w *ward) due(standing control.Standing, schedule string, now time.Time) (occasion control.Occasion, due bool) {
	w.observe(standing, now)
	switch {
	case w.scheduleCame(standing, schedule, now):
		occasion = control.OnSchedule
	case w.restartCame(standing, now):
		occasion = control.OnInterruption
	default:
		return "", false
	}
	w.starting, w.restartAt = true, time.Time{}
	return occasion, true
}

func (w *ward) observe(standing control.Standing, now time.Time) {
	w.wanted = standing.Wanted
	if standing.Running {
		if w.runningSince.IsZero() {
			w.runningSince = now
		} else if now.Sub(w.runningSince) >= steadyAfter {
			w.waits.Reset()
		}
		return
	}
	w.runningSince = time.Time{}
	if !standing.Wanted {
		w.waits.Reset()
	}
	if standing.Run != w.lastRun && standing.Failure != "" {
		w.failures++
		w.log.Warn("flow failed", "error", standing.Failure)
	}
	w.lastRun = standing.Run
}

// scheduleCame lets a time pass at which the flow is still running.
func (w *ward) scheduleCame(standing control.Standing, schedule string, now time.Time) bool {
	if standing.Paused {
		schedule = ""
	}
	came := schedule == w.schedule && !w.nextRun.IsZero() && !now.Before(w.nextRun)
	if came || schedule != w.schedule {
		w.schedule = schedule
		w.nextRun, _ = graph.NextRun(schedule, now) // only an empty one fails, since save() checks it
	}
	if came && (standing.Running || w.starting) {
		w.skipped++
		w.log.Warn("skipped a scheduled pass, since the last one is still running")
		return false
	}
	return came
}

func (w *ward) restartCame(standing control.Standing, now time.Time) bool {
	switch {
	case w.starting || !standing.Allows(control.OnInterruption):
		w.restartAt = time.Time{}
		return false
	case w.restartAt.IsZero():
		wait := min(w.waits.NextBackOff(), longestRestartWait)
		w.restartAt = now.Add(wait)
		w.log.Info("flow is down", "restart_in", wait.Round(100*time.Millisecond))
	}
	return !now.Before(w.restartAt)
}

func (w *ward) started(occasion control.Occasion, err error, givenUp bool) {
	if w.starting = false; givenUp || errors.Is(err, control.ErrNotDue) {
		return
	}
	if occasion == control.OnInterruption {
		w.restarts++
	}
	if err != nil {
		w.log.Warn("flow did not start", "on", occasion, "error", err)
	} else {
		w.log.Info("flow started", "on", occasion)
	}
}
