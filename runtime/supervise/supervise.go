// Package supervise is tap serve: it starts again the flows of a home that have
// ended by accident, starts scheduled ones, and reports on all of them.
//
// It is one more user of the home. Flows are not its children in any way that
// matters, and all that it goes by is on disk, so it may come and go.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

const (
	// DefaultAddress is on loopback, since the endpoints ask for no credentials.
	DefaultAddress = "127.0.0.1:9464"

	requestTimeout = 10 * time.Second
	scrapesAtOnce  = 4
)

// Serve supervises a home until ctx ends, and leaves its flows running. It
// starts nothing unless it gets both the address and the home to itself.
func Serve(ctx context.Context, backend *local.Backend, address string, log *slog.Logger) error {
	release, err := backend.Supervise(ctx)
	if err != nil {
		return err
	}
	defer release()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return connectors.WithRemedy(err, "name a free address with --listen HOST:PORT")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &supervisor{backend: backend, log: log, schedulers: map[string]*scheduler{}}
	server := &http.Server{Handler: s.handler(ctx), ReadTimeout: requestTimeout}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		stop()
	}()
	log.Info("serving", "address", listener.Addr().String(), "home", backend.Home().Dir())
	for _, name := range backend.FlowsWithoutIntent() {
		log.Warn("flow is not looked after, since an earlier tap left no record of whether it should run", "flow", name,
			"remedy", fmt.Sprintf("to keep it alive, run: start %s; to leave it down, run: stop %[1]s", name))
	}
	s.run(ctx)
	closed := server.Close()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return closed
}

func (s *supervisor) handler(ctx context.Context) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{ctx, control.New(s.backend.Home(), s.backend), s.countersOf})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: scrapesAtOnce}))
	mux.HandleFunc("GET /healthz", s.health)
	return mux
}

// health speaks of the supervisor. A failed flow is no reason to restart that.
func (s *supervisor) health(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	problem := s.problem
	s.mu.Unlock()
	if problem != nil {
		http.Error(w, problem.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// roundInterval is how often the home is looked at.
const roundInterval = 500 * time.Millisecond

// supervisor makes rounds on one goroutine. The HTTP handlers read it under mu.
type supervisor struct {
	backend *local.Backend
	log     *slog.Logger
	starts  sync.WaitGroup

	mu sync.Mutex
	// schedulers are by flow id.
	schedulers map[string]*scheduler
	// problem is what the last round could not read.
	problem error
}

func (s *supervisor) run(ctx context.Context) {
	defer s.starts.Wait()
	for ticks := time.Tick(roundInterval); ; {
		s.round(ctx, time.Now())
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// round goes on past a flow that cannot be read.
func (s *supervisor) round(ctx context.Context, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	flows, problem := s.backend.Home().Flows()
	saved := map[string]bool{}
	for _, flow := range flows {
		saved[flow.ID] = true
		state, err := s.backend.RunState(flow)
		if err != nil {
			problem = errors.Join(problem, s.unlessDeleted(flow.ID, fmt.Errorf("%s: %w", flow.Name, err)))
			continue
		}
		w := s.schedulers[flow.ID]
		if w == nil {
			w = newScheduler(s.log.With("flow", flow.Name), state)
			s.schedulers[flow.ID] = w
		}
		if trigger, due := w.due(state, flow.Schedule, now); due {
			s.starts.Go(func() {
				err := s.backend.StartOn(ctx, flow, trigger)
				s.mu.Lock()
				defer s.mu.Unlock()
				w.started(trigger, s.unlessDeleted(flow.ID, err), ctx.Err() != nil)
			})
		}
	}
	maps.DeleteFunc(s.schedulers, func(id string, _ *scheduler) bool { return !saved[id] })
	if problem != nil && (s.problem == nil || problem.Error() != s.problem.Error()) {
		s.log.Error("cannot read all of the home", "error", problem)
	}
	s.problem = problem
}

func (s *supervisor) countersOf(id string) counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.schedulers[id]; w != nil {
		return w.counters
	}
	return counters{}
}

func (s *supervisor) unlessDeleted(id string, err error) error {
	if err == nil {
		return nil
	}
	if _, lookup := s.backend.Home().Flow(id); errors.Is(lookup, home.ErrNotFound) {
		return nil
	}
	return err
}
