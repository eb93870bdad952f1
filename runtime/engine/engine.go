// Package engine runs one flow: it keeps the targets equal to what a fresh full
// run would write.
//
// Work is done in sessions. A session connects, plans the flow from the stored
// progress, and runs until the flow stops, a connection fails or the plan is
// out of date; the next session starts again from what was committed. So
// recovery from a crash, a lost connection and DDL is one code path.
//
// In a session, one goroutine decides what to read next, and turns it into a
// batch of target writes and state changes. A second one delivers each batch,
// in the order given at [writer.deliver]. A third for each source reads its log
// ahead.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// The waits between sessions that fail for a passing reason.
const (
	firstRetryWait   = 100 * time.Millisecond
	longestRetryWait = 15 * time.Second
)

// errRestart ends a session whose plan is out of date.
var errRestart = errors.New("the flow must be planned again")

// Config is all that an engine needs.
type Config struct {
	Flow    graph.Flow
	Store   *state.Store
	Log     *slog.Logger
	Connect plan.Connect
	Ledger  deliver.Ledger
	// Peers is nil for a flow that is alone.
	Peers Peers
	// CheckPlan may refuse a session's plan, before anything is captured or written. It may be nil.
	CheckPlan func(context.Context, *plan.Plan) error
	// Checkpoints is the last [Stats.Checkpoints] since the flow's reset, kept apart from its store.
	Checkpoints int64
	// StallLimit is how long a read or write may make no progress before it is retried. Zero means 30 seconds.
	StallLimit time.Duration
	// AuditInterval is the least time between routine checks of the targets. Zero means as little as is cheap.
	AuditInterval time.Duration
	// Samples keeps what mass removals are judged by, past a reset. It may be nil.
	Samples removal.Store
	// ConfirmPeriod is how long a mass removal is doubted. Zero means 10 seconds.
	ConfirmPeriod time.Duration
	// Portable is nil for a flow that stays with its store.
	Portable *Portable
}

// Peers are the other flows, as far as they write the same tables.
type Peers interface {
	// Tables lists those that they write.
	Tables() ([]graph.TableRef, error)
	// Share asks the flows that own a table to give it up, and reports whether none owns it now.
	Share(ctx context.Context, table graph.TableRef, sink connectors.Sink) (bool, error)
}

// Engine runs a flow once. Its other methods may be called while Run does.
type Engine struct {
	Config
	meter   meter
	tally   tally
	dog     *watchdog
	aside   asideRows
	scripts scriptWorkers
	keyless atomic.Pointer[[]string]

	removals *removal.Guard

	ready     chan struct{}
	readyOnce sync.Once
	// done is closed once result is set.
	done   chan struct{}
	result error
	// wake tells an idle session that there is work.
	wake chan struct{}

	mu      sync.Mutex
	waiters []chan struct{}
	restart bool
	// sessionEnded is closed while no session runs.
	sessionEnded chan struct{}

	// dropped has the source tables that the next session waits for.
	dropped map[plan.TableName]*droppedTable
	// rekeyed has the targets found to need their keys remembered, for the next session.
	rekeyed map[plan.TableName]bool
	// reloads limits those that make up for what a target has lost.
	reloads *rate.Limiter
}

// New makes an engine for a valid flow.
func New(config Config) *Engine {
	noSession := make(chan struct{})
	close(noSession)
	return &Engine{
		dropped: map[plan.TableName]*droppedTable{},
		Config:  config, sessionEnded: noSession, meter: meter{phase: PhaseConnecting}, rekeyed: map[plan.TableName]bool{},
		dog: newWatchdog(config.StallLimit), ready: make(chan struct{}), done: make(chan struct{}), wake: make(chan struct{}, 1),
		removals: removal.NewGuard(config.Samples, config.ConfirmPeriod),
		reloads:  rate.NewLimiter(rate.Every(reloadInterval), reloadBurst),
	}
}

// Run runs the flow until it fails, ctx ends, or a full_sync pass is complete.
// Once the flow has been ready, it retries transient errors without limit.
// Before that it retries only a wait for a lock.
func (e *Engine) Run(ctx context.Context) error {
	defer close(e.done)
	e.result = e.runSessions(connectors.WithWaitListener(ctx, e.dog.explain))
	return e.result
}

func (e *Engine) runSessions(ctx context.Context) error {
	if err := e.checkStateIsCurrent(); err != nil {
		return err
	}
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = firstRetryWait, longestRetryWait
	for {
		err := e.runSession(ctx)
		switch {
		case err == nil:
			e.meter.setPhase(PhaseComplete)
			return nil
		case ctx.Err() != nil:
			return nil //nolint:nilerr // a stop is no failure, and the next start repeats what it cut short
		case errors.Is(err, errRestart):
			continue
		case errors.Is(err, connectors.ErrLeaseLost): // the next session finds out why
		case !connectors.IsTransient(err) || !await.IsClosed(e.ready) && !connectors.IsLocked(err):
			return err
		}
		if first := e.meter.failed(err); first {
			waits.Reset()
		}
		e.dog.setEnding(nil)
		wait := waits.NextBackOff()
		e.Log.Warn("retrying", "in", wait.Round(time.Millisecond), "error", err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// Ready is closed once the flow is connected and holds its log positions.
func (e *Engine) Ready() <-chan struct{} { return e.ready }

// Stats says how the flow is doing.
func (e *Engine) Stats() Stats {
	stats := e.meter.read()
	e.dog.report(&stats)
	stats.SetAside = e.aside.count()
	if keyless := e.keyless.Load(); keyless != nil {
		stats.LeftOut = *keyless
	}
	stats.Tables, stats.Steps = e.tally.read()
	return stats
}

// Wait returns once the initial load is done, and all that was committed at the
// sources before the call is in the targets.
func (e *Engine) Wait(ctx context.Context) error {
	caughtUp := make(chan struct{})
	e.mu.Lock()
	e.waiters = append(e.waiters, caughtUp)
	e.mu.Unlock()
	e.notify()
	select {
	case <-caughtUp:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.done:
	}
	if e.result == nil && e.Stats().Phase != PhaseComplete && !await.IsClosed(caughtUp) {
		return errors.New("the flow was stopped before it caught up")
	}
	return e.result
}

// Restart makes the flow reconnect and plan again, which picks up
// [RequestReload] and a changed answer from [Peers.Tables]. A later Wait also
// waits for that. The result is closed once nothing is written by the old plan.
func (e *Engine) Restart() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.restart = true
	e.notify()
	return e.sessionEnded
}

// enterSession answers every Restart so far.
func (e *Engine) enterSession() (leave func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	ended := make(chan struct{})
	e.restart, e.sessionEnded = false, ended
	return func() { close(ended) }
}

// requests reports a pending Restart, and counts the calls of Wait so far.
func (e *Engine) requests() (restart bool, waiters int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.restart, len(e.waiters)
}

// release ends the oldest calls of Wait.
func (e *Engine) release(waiters int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, waiter := range e.waiters[:waiters] {
		close(waiter)
	}
	e.waiters = e.waiters[waiters:]
}

func (e *Engine) notify() { signal(e.wake) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
