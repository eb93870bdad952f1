package supervise

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tap/connectors"
	"tap/runtime/control"
)

const (
	// DefaultAddress is on loopback, since the endpoints ask for no credentials.
	DefaultAddress = "127.0.0.1:9464"

	requestTimeout = 10 * time.Second
	scrapesAtOnce  = 4
)

// Serve supervises a home until ctx ends, and leaves its flows running. It
// starts nothing unless it gets both the address and the home to itself.
func Serve(ctx context.Context, c *control.Controller, address string, log *slog.Logger) error {
	release, err := c.Supervise(ctx)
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
	s := &supervisor{control: c, log: log, wards: map[string]*ward{}}
	server := &http.Server{Handler: s.handler(ctx), ReadTimeout: requestTimeout}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		stop()
	}()
	log.Info("serving", "address", listener.Addr().String(), "home", c.Home().Dir())
	s.run(ctx)
	closed := server.Close()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return closed
}

func (s *supervisor) handler(ctx context.Context) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s, ctx})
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
