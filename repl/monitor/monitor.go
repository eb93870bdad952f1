// Package monitor watches flows over time, and draws their progress, rate, lag and errors.
package monitor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
)

// Interval is the time between two samples, and so what a column of a sparkline stands for.
const Interval = time.Second

// Monitor watches one flow, or all of a home. It is safe for concurrent use.
type Monitor struct {
	control *control.Controller
	// only is the id of the one flow, or empty.
	only    string
	palette canvas.Palette
	changed chan struct{}
	asking  sync.WaitGroup

	mu    sync.Mutex
	flows []*history
	// problem is what went wrong in the latest sample.
	problem error
	// scrolled is how many lines of the body are above the window, and page how many are in it.
	scrolled, page int
}

// New watches the flow with the id only, or with none every flow, also those saved later.
func New(c *control.Controller, only string, palette canvas.Palette) *Monitor {
	return &Monitor{control: c, only: only, palette: palette, changed: make(chan struct{}, 1)}
}

// Follow samples in the background until end is called.
func (m *Monitor) Follow(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	m.askAll(ctx)
	m.asking.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(Interval):
				m.askAll(ctx)
			}
		}
	})
	return func() {
		cancel()
		m.asking.Wait()
	}
}

// Sample looks at the flows once. Even with an error, it reports those that could be read.
func (m *Monitor) Sample(ctx context.Context) ([]Report, error) {
	m.askAll(ctx)
	m.asking.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	reports := []Report{}
	for _, h := range m.flows {
		if h.status.Status != "" {
			reports = append(reports, h.report())
		}
	}
	return reports, m.problem
}

// Changed signals each new sample.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

func (m *Monitor) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// askAll asks each flow on its own, so that one that is frozen holds no other up.
func (m *Monitor) askAll(ctx context.Context) {
	flows, err := m.list(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.signal()
	earlier := m.flows
	m.flows, m.problem = nil, err
	for _, flow := range flows {
		h := &history{}
		if i := slices.IndexFunc(earlier, func(known *history) bool { return known.flow.ID == flow.ID }); i >= 0 {
			h = earlier[i]
		}
		h.flow, m.flows = flow, append(m.flows, h)
		if !h.asking {
			h.asking = true
			retries := h.status.Retries
			m.asking.Go(func() { m.ask(ctx, h, flow.ID, retries) })
		}
	}
}

func (m *Monitor) list(ctx context.Context) ([]graph.Flow, error) {
	if m.only == "" {
		return m.control.Flows(ctx)
	}
	flow, err := m.control.Flow(ctx, m.only)
	if err != nil {
		return nil, err
	}
	return []graph.Flow{flow}, nil
}

func (m *Monitor) ask(ctx context.Context, h *history, id string, knownRetries int) {
	status, err := m.control.Status(ctx, id)
	var missed failure
	if status.Retries > knownRetries && status.Error == "" {
		missed = loggedFailure(ctx, m.control, id)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.signal()
	h.asking = false
	if err != nil {
		m.problem = errors.Join(m.problem, err)
		return
	}
	h.record(time.Now(), status)
	if missed.cause != "" {
		h.lastError = missed
	}
}
