package watchdog

import (
	"context"
	"sync"

	"tap/connectors"
	"tap/internal/await"
)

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
