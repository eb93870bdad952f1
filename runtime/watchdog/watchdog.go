// Package watchdog knows which calls to data sources are under way, and gives up those that stall.
package watchdog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/meter"
)

const (
	// defaultStallLimit is how long a call may make no progress before it is given
	// up. The flow shows as stalled after a tenth of that.
	defaultStallLimit = 30 * time.Second
	// longestStallLimit ends the doubling that lets a merely slow call through in the end.
	longestStallLimit = time.Hour
)

// Watchdog is safe for concurrent use.
type Watchdog struct {
	// tick paces probes, and is how long a call may take and still look healthy.
	tick, firstLimit time.Duration

	mu    sync.Mutex
	limit time.Duration
	calls map[*Call]bool
	// ending is the passing fault of a session that has yet to close its connections.
	ending error
}

// Call is one wait for a data source.
type Call struct {
	watchdog *Watchdog
	what     string
	// isCause means that what is a connector's own word on why it waits.
	isCause bool
	// since is the time of the last progress, and zero while the wait is not the data source's.
	since time.Time
	// extra is how much longer than the limit it may take.
	extra time.Duration
	// cancel is nil for a call that is never given up.
	cancel context.CancelFunc
}

// New takes zero for the default limit.
func New(limit time.Duration) *Watchdog {
	limit = cmp.Or(limit, defaultStallLimit)
	return &Watchdog{tick: limit / 10, firstLimit: limit, limit: limit, calls: map[*Call]bool{}}
}

// Begin notes a call, which must be ended. One that is costly or harmful to
// repeat is not bounded: it shows as stalled, but is waited for.
func (w *Watchdog) Begin(ctx context.Context, what string, bounded bool) (context.Context, *Call) {
	c := &Call{watchdog: w, what: what, since: time.Now()}
	if bounded {
		ctx, c.cancel = context.WithCancel(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[c] = true
	return ctx, c
}

// Do is one bounded call.
func (w *Watchdog) Do(ctx context.Context, what string, do func(context.Context) error) error {
	ctx, call := w.Begin(ctx, what, true)
	defer call.End()
	return do(ctx)
}

// Explain is the [connectors.WaitListener] of a flow.
func (w *Watchdog) Explain(cause string) (end func()) {
	c := &Call{watchdog: w, what: cause, isCause: true, since: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[c] = true
	return c.End
}

// End must be called once.
func (c *Call) End() {
	c.watchdog.mu.Lock()
	defer c.watchdog.mu.Unlock()
	delete(c.watchdog.calls, c)
	if c.cancel != nil {
		c.cancel()
	}
}

// Pause stops the call's clock, and resume starts it from zero.
func (c *Call) Pause() (resume func()) {
	set := func(since time.Time) {
		c.watchdog.mu.Lock()
		defer c.watchdog.mu.Unlock()
		c.since = since
	}
	set(time.Time{})
	return func() { set(time.Now()) }
}

// Extend puts off the moment at which the call is given up.
func (c *Call) Extend(by time.Duration) {
	c.watchdog.mu.Lock()
	defer c.watchdog.mu.Unlock()
	c.extra += by
}

func (c *Call) waited() time.Duration {
	if c == nil || c.since.IsZero() {
		return 0
	}
	return time.Since(c.since)
}

// complaint is called with the watchdog locked.
func (c *Call) complaint() error {
	if c.isCause {
		return errors.New(c.what)
	}
	err := fmt.Errorf("%s: no progress for %s", c.what, c.waited().Round(time.Second))
	for other := range c.watchdog.calls {
		if other.isCause {
			return fmt.Errorf("%w: %s", err, other.what)
		}
	}
	return err
}

// Report overrides the phase of a flow that only seems to work.
func (w *Watchdog) Report(stats *meter.Stats) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var longest *Call
	for c := range w.calls {
		if c.waited() > longest.waited() {
			longest = c
		}
	}
	switch waited := longest.waited(); {
	case stats.Phase == meter.PhaseRetrying:
	case w.ending != nil:
		stats.Phase, stats.LastError = meter.PhaseRetrying, w.ending.Error()
	case waited > w.tick:
		stats.Phase, stats.LastError, stats.Delay = meter.PhaseStalled, longest.complaint().Error(), max(stats.Delay, waited)
	}
}

// SetEnding notes why a session is ending, or nil once it has ended.
func (w *Watchdog) SetEnding(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ending = nil
	if connectors.IsTransient(err) {
		w.ending = err
	}
}

// giveUp cancels the calls that are past the limit, and then doubles it.
func (w *Watchdog) giveUp() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.calls {
		if c.cancel != nil && c.waited() > w.limit+c.extra {
			c.cancel()
			err = connectors.Transient(c.complaint())
		}
	}
	if err != nil {
		w.limit, w.ending = min(2*w.limit, longestStallLimit), err
	}
	return err
}

// Relax restores the first limit, once the flow has caught up.
func (w *Watchdog) Relax() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limit = w.firstLimit
}

// Monitor ends a session whose calls have stalled or whose state has failed. It
// also sends each data source a heartbeat, so that an outage shows when the flow
// is idle or in a call that may rightly take long, such as building an index.
type Monitor struct {
	watchdog *Watchdog
	ctx      context.Context
	cancel   context.CancelFunc
	group    sync.WaitGroup
	// failure is why the monitor ended the session. It is read after Stop.
	failure error
}

// Monitor starts one, which calls endSession once a call has stalled or check has given an error.
func (w *Watchdog) Monitor(ctx context.Context, check func() error, endSession func()) *Monitor {
	m := &Monitor{watchdog: w}
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	m.group.Go(func() {
		defer endSession()
		for m.failure == nil && m.pause() {
			m.failure = check()
			if m.failure == nil {
				m.failure = w.giveUp()
			}
		}
	})
	return m
}

// pause waits a little, and reports whether the monitor goes on.
func (m *Monitor) pause() bool { return await.Sleep(m.ctx, m.watchdog.tick/3) == nil }

// Watch sends heartbeats over a connection until Stop.
func (m *Monitor) Watch(dataSource string, conn connectors.Conn) {
	m.group.Go(func() {
		for m.pause() {
			m.heartbeat(dataSource, conn)
		}
	})
}

// heartbeat returns once the data source answers. A refusal is an answer, and is
// left for the flow's own calls to report.
func (m *Monitor) heartbeat(dataSource string, conn connectors.Conn) {
	ctx, call := m.watchdog.Begin(m.ctx, "reach "+dataSource, true)
	defer call.End()
	for {
		if _, err := conn.Identity(ctx); !connectors.IsTransient(err) || !m.pause() {
			return
		}
	}
}

// Stop gives the error that the session should end with, in place of err.
func (m *Monitor) Stop(err error) error {
	m.cancel()
	m.group.Wait()
	if err != nil && m.failure != nil {
		return m.failure
	}
	return err
}
