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
	"sync"
	"time"

	"tap/runtime/control"
	"tap/runtime/home"
)

// roundInterval is how often the home is looked at.
const roundInterval = 500 * time.Millisecond

// supervisor makes rounds on one goroutine. The HTTP handlers read it under mu.
type supervisor struct {
	control *control.Controller
	log     *slog.Logger
	starts  sync.WaitGroup

	mu sync.Mutex
	// wards are by flow id.
	wards map[string]*ward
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
	flows, problem := s.control.Home().Flows()
	saved := map[string]bool{}
	for _, flow := range flows {
		saved[flow.ID] = true
		standing, err := s.control.Standing(flow)
		if err != nil {
			problem = errors.Join(problem, s.unlessDeleted(flow.ID, fmt.Errorf("%s: %w", flow.Name, err)))
			continue
		}
		w := s.wards[flow.ID]
		if w == nil {
			w = newWard(s.log.With("flow", flow.Name), standing)
			s.wards[flow.ID] = w
			if standing.Unclaimed {
				w.log.Warn("flow is not looked after, since an earlier tap left no record of whether it should run",
					"remedy", fmt.Sprintf("to keep it alive, run: start %s; to leave it down, run: stop %[1]s", flow.Name))
			}
		}
		if occasion, due := w.due(standing, flow.Schedule, now); due {
			s.starts.Go(func() {
				err := s.control.StartOn(ctx, flow, occasion)
				s.mu.Lock()
				defer s.mu.Unlock()
				w.started(occasion, s.unlessDeleted(flow.ID, err), ctx.Err() != nil)
			})
		}
	}
	maps.DeleteFunc(s.wards, func(id string, _ *ward) bool { return !saved[id] })
	if problem != nil && (s.problem == nil || problem.Error() != s.problem.Error()) {
		s.log.Error("cannot read all of the home", "error", problem)
	}
	s.problem = problem
}

func (s *supervisor) unlessDeleted(id string, err error) error {
	if err == nil {
		return nil
	}
	if _, lookup := s.control.Home().Flow(id); errors.Is(lookup, home.ErrNotFound) {
		return nil
	}
	return err
}
