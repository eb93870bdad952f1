package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tap/connectors"
)

const (
	// defaultStallLimit is how long a call may make no progress before it is given
	// up. The flow shows as stalled after a tenth of that.
	defaultStallLimit = 30 * time.Second
	// longestStallLimit ends the doubling that lets a merely slow call through in the end.
	longestStallLimit = time.Hour
)

// watchdog knows the calls to data sources that are under way.
type watchdog struct {
	// tick paces probes, and is how long a call may take and still look healthy.
	tick, firstLimit time.Duration

	mu    sync.Mutex
	limit time.Duration
	calls map[*call]bool
	// ending is the passing fault of a session that has yet to close its connections.
	ending error
}

// call is one wait for a data source.
type call struct {
	dog  *watchdog
	what string
	// isCause means that what is a connector's own word on why it waits.
	isCause bool
	// since is the time of the last progress, and zero while the wait is not the data source's.
	since time.Time
	// cancel is nil for a call that is never given up.
	cancel context.CancelFunc
}

func newWatchdog(limit time.Duration) *watchdog {
	limit = cmp.Or(limit, defaultStallLimit)
	return &watchdog{tick: limit / 10, firstLimit: limit, limit: limit, calls: map[*call]bool{}}
}

// begin notes a call, which must be ended. One that is costly or harmful to
// repeat is not bounded: it shows as stalled, but is waited for.
func (w *watchdog) begin(ctx context.Context, what string, bounded bool) (context.Context, *call) {
	c := &call{dog: w, what: what, since: time.Now()}
	if bounded {
		ctx, c.cancel = context.WithCancel(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[c] = true
	return ctx, c
}

// explain is the [connectors.WaitListener] of a flow.
func (w *watchdog) explain(cause string) (end func()) {
	c := &call{dog: w, what: cause, isCause: true, since: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[c] = true
	return c.end
}

func (c *call) end() {
	c.dog.mu.Lock()
	defer c.dog.mu.Unlock()
	if delete(c.dog.calls, c); c.cancel != nil {
		c.cancel()
	}
}

// pause stops the call's clock, and resume starts it from zero.
func (c *call) pause() (resume func()) {
	set := func(since time.Time) {
		c.dog.mu.Lock()
		defer c.dog.mu.Unlock()
		c.since = since
	}
	set(time.Time{})
	return func() { set(time.Now()) }
}

func (c *call) waited() time.Duration {
	if c == nil || c.since.IsZero() {
		return 0
	}
	return time.Since(c.since)
}

// complaint is called with the watchdog locked.
func (c *call) complaint() error {
	if c.isCause {
		return errors.New(c.what)
	}
	err := fmt.Errorf("%s: no progress for %s", c.what, c.waited().Round(time.Second))
	for other := range c.dog.calls {
		if other.isCause {
			return fmt.Errorf("%w: %s", err, other.what)
		}
	}
	return err
}

// report overrides the phase of a flow that only seems to work.
func (w *watchdog) report(stats *Stats) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var longest *call
	for c := range w.calls {
		if c.waited() > longest.waited() {
			longest = c
		}
	}
	switch waited := longest.waited(); {
	case stats.Phase == PhaseRetrying:
	case w.ending != nil:
		stats.Phase, stats.LastError = PhaseRetrying, w.ending.Error()
	case waited > w.tick:
		stats.Phase, stats.LastError, stats.Delay = PhaseStalled, longest.complaint().Error(), max(stats.Delay, waited)
	}
}

func (w *watchdog) setEnding(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ending = nil; connectors.IsTransient(err) {
		w.ending = err
	}
}

// giveUp cancels the calls that are past the limit, and then doubles it.
func (w *watchdog) giveUp() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.calls {
		if c.cancel != nil && c.waited() > w.limit {
			c.cancel()
			err = connectors.Transient(c.complaint())
		}
	}
	if err != nil {
		w.limit, w.ending = min(2*w.limit, longestStallLimit), err
	}
	return err
}

// relax restores the first limit, once the flow has caught up.
func (w *watchdog) relax() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limit = w.firstLimit
}
