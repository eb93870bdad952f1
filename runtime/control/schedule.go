package control

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/runtime/graph"
)

// serveLock is held by the home's supervisor for as long as it lives.
const serveLock = "serve.lock"

// probeGrace is how long a supervisor waits for its lock, which a status holds shared for a moment.
const probeGrace = time.Second

// Schedule is how a flow's schedule stands.
type Schedule struct {
	Cron string `json:"cron"`
	// Suspended means that no pass is made until the flow is next started.
	Suspended bool `json:"suspended"`
	// Unattended means that no tap serve is running to start the passes. On a cluster it is false.
	Unattended bool `json:"unattended"`
	// NextRun is zero while the schedule is suspended or unattended.
	NextRun time.Time `json:"next_run,omitzero"`
}

// Planned gives the schedule with its next run, as of now.
func (s Schedule) Planned() *Schedule {
	if !s.Suspended && !s.Unattended {
		s.NextRun, _ = graph.NextRun(s.Cron, time.Now()) // save() has checked it
	}
	return &s
}

// schedule is that of a flow on this machine, and nil if it has none.
func (c *Controller) schedule(flow graph.Flow) (*Schedule, error) {
	if flow.Schedule == "" {
		return nil, nil
	}
	asked, err := c.folder(flow).intent()
	if err != nil {
		return nil, err
	}
	lock := c.supervisorLock()
	free, err := lock.TryRLock()
	return Schedule{Cron: flow.Schedule, Suspended: asked == intentStop, Unattended: free}.Planned(), errors.Join(err, lock.Close())
}

func (c *Controller) supervisorLock() *flock.Flock {
	return flock.New(filepath.Join(c.home.Dir(), serveLock))
}

// Supervise makes this process the home's only supervisor, until it calls release.
func (c *Controller) Supervise(ctx context.Context) (release func(), err error) {
	limited, cancel := context.WithTimeout(ctx, probeGrace)
	defer cancel()
	lock := c.supervisorLock()
	if _, err = lock.TryLockContext(limited, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		err = connectors.WithRemedy(fmt.Errorf("another tap serve is looking after %s", c.home.Dir()), "stop that one first, or name another home with --home")
	}
	return func() { _ = lock.Close() }, err
}
