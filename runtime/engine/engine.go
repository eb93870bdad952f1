// Package engine runs one flow: it keeps the targets equal to what a fresh full
// run would write.
//
// Work is done in sessions. A session connects, plans the flow from the stored
// progress, and runs until the flow stops, a connection fails or the plan is
// out of date; the next session starts again from what was committed. So
// recovery from a crash, a lost connection and DDL is one code path.
//
// A session has three parts, which pass keyed changes one way: [ingest] reads the
// sources, a [dataflow.Flow] runs the operators, and [deliver] writes the targets.
// The engine's loop gives each kind of work its turn, and decides when to restart.
// One goroutine runs the loop, ingest and the dataflow, a second delivers, and one
// more for each source reads its log ahead.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
	"tap/runtime/watchdog"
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
	// Revision is that of Flow.
	Revision graph.Revision
	// Secrets gives a value that changes when Connect would use a rotated secret. It may be nil.
	Secrets func() string
	// ScriptLog, unless nil, takes what scripts print in the place of Log.
	ScriptLog *slog.Logger
	// Peers is nil for a flow that is alone.
	Peers Peers
	// CheckPlan may refuse a session's plan, before anything is captured or written. It may be nil.
	CheckPlan func(context.Context, *plan.Plan) error
	// Checkpoints is the last [meter.Stats.Checkpoints] since the flow's reset, kept apart from its store.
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
	resources
	// done is closed once result is set.
	done   chan struct{}
	result error
}

// resources is what outlasts a session.
type resources struct {
	Config
	requests    *requests
	meter       *meter.Meter
	watchdog    *watchdog.Watchdog
	deadLetters *deadletter.Queue
	scripts     dataflow.Scripts
	removals    *removal.Guard
	reloads     *rate.Limiter
	dropped     ingest.DroppedTables
	// ownKeys has the targets found to need their keys remembered.
	ownKeys  map[plan.TableName]bool
	refusals refusals
}

// New makes an engine for a valid flow.
func New(config Config) *Engine {
	return &Engine{done: make(chan struct{}), resources: resources{
		Config: config, requests: newRequests(), meter: meter.New(), watchdog: watchdog.New(config.StallLimit),
		deadLetters: deadletter.NewQueue(config.Flow, config.Log), removals: removal.NewGuard(config.Samples, config.ConfirmPeriod),
		reloads: deliver.NewReloadLimit(), dropped: ingest.DroppedTables{}, ownKeys: map[plan.TableName]bool{},
		refusals: refusals{skips: config.Flow.SkipErrors > 0, conflicts: map[string]bool{}},
	}}
}

// Run runs the flow until it fails, ctx ends, or a full_sync pass is complete.
// Once the flow has been ready, it retries transient errors without limit.
// Before that it retries only a wait for a lock, and a plan that DDL has overtaken.
func (e *Engine) Run(ctx context.Context) error {
	defer close(e.done)
	e.result = e.runSessions(connectors.WithWaitListener(ctx, e.watchdog.Explain))
	return e.result
}

func (e *Engine) runSessions(ctx context.Context) error {
	if err := checkStateIsCurrent(e.Store, e.Flow, e.Checkpoints); err != nil {
		return err
	}
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = firstRetryWait, longestRetryWait
	for {
		secrets := e.secrets()
		err := e.runSession(ctx)
		switch {
		case err == nil:
			e.meter.SetPhase(meter.PhaseComplete)
			return nil
		case ctx.Err() != nil:
			return nil //nolint:nilerr // a stop is no failure, and the next start repeats what it cut short
		case errors.Is(err, errRestart):
			continue
		case errors.Is(err, connectors.ErrLeaseLost): // the next session finds out why
		case errors.Is(err, ingest.ErrNewTableChanged):
		case e.secrets() != secrets: // a pool goes on dialling with the one that it was opened with
		case !connectors.IsTransient(err) || !await.IsClosed(e.requests.ready) && !connectors.IsLocked(err):
			return err
		}
		if first := e.meter.Failed(err); first {
			waits.Reset()
		}
		e.watchdog.SetEnding(nil)
		wait := waits.NextBackOff()
		e.Log.Warn("retrying", "in", wait.Round(time.Millisecond), "error", err)
		if await.Sleep(ctx, wait) != nil {
			return nil //nolint:nilerr // as above
		}
	}
}

func (e *Engine) secrets() string {
	if e.Secrets == nil {
		return ""
	}
	return e.Secrets()
}

// Ready is closed once the flow is connected and holds its log positions.
func (e *Engine) Ready() <-chan struct{} { return e.requests.ready }

// Stats says how the flow is doing.
func (e *Engine) Stats() meter.Stats {
	stats := e.meter.Read()
	e.watchdog.Report(&stats)
	stats.SetAside = e.deadLetters.Count()
	return stats
}

// RunningScript names a row and the script that is working on it, or is empty.
func (e *Engine) RunningScript() string { return e.scripts.Running() }

// Wait returns once the initial load is done, and all that was committed at the
// sources before the call is in the targets.
func (e *Engine) Wait(ctx context.Context) error {
	caughtUp := e.requests.addWaiter()
	select {
	case <-caughtUp:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.done:
	}
	if e.result == nil && e.Stats().Phase != meter.PhaseComplete && !await.IsClosed(caughtUp) {
		return errors.New("the flow was stopped before it caught up")
	}
	return e.result
}

// Restart makes the flow reconnect and plan again, which picks up
// [ingest.RequestReload] and a changed answer from [Peers.Tables]. A later Wait also
// waits for that. The result is closed once nothing is written by the old plan.
func (e *Engine) Restart() <-chan struct{} { return e.requests.askRestart() }

// requests is what other goroutines have asked of the loop.
type requests struct {
	// wake tells an idle loop that there is work.
	wake     await.Signal
	ready    chan struct{}
	setReady func()

	mu      sync.Mutex
	waiters []chan struct{}
	restart bool
	// sessionEnded is closed while no session runs.
	sessionEnded chan struct{}
}

func newRequests() *requests {
	r := &requests{wake: await.NewSignal(), ready: make(chan struct{}), sessionEnded: make(chan struct{})}
	r.setReady = sync.OnceFunc(func() { close(r.ready) })
	close(r.sessionEnded)
	return r
}

func (r *requests) addWaiter() (caughtUp chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	caughtUp = make(chan struct{})
	r.waiters = append(r.waiters, caughtUp)
	r.wake.Notify()
	return caughtUp
}

func (r *requests) askRestart() (sessionEnded <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restart = true
	r.wake.Notify()
	return r.sessionEnded
}

// enterSession answers every restart so far.
func (r *requests) enterSession() (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended := make(chan struct{})
	r.restart, r.sessionEnded = false, ended
	return func() { close(ended) }
}

// pending reports whether a restart is asked for, and counts the waiters.
func (r *requests) pending() (restart bool, waiters int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.restart, len(r.waiters)
}

// release lets the oldest waiters go.
func (r *requests) release(waiters int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, waiter := range r.waiters[:waiters] {
		close(waiter)
	}
	r.waiters = r.waiters[waiters:]
}
