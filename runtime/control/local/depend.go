package local

import (
	"context"
	"fmt"

	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/meter"
)

// awaitEvents holds back a flow that has not begun. Only the goroutine in host calls it.
func (p *process) awaitEvents(h *home.Home) (open bool, err error) {
	if p.lastPublished().HasProgress {
		return true, nil
	}
	return control.Gate{
		Flow: p.flow, Connect: p.connect, Log: p.log,
		Observe: func(ctx context.Context, name string) (control.Observation, error) {
			return control.ObserveSaved(ctx, New(h, ""), name)
		},
		Report: func(awaited []control.Awaited) {
			now := p.lastPublished()
			now.Phase, now.WaitingFor, now.HasWaited = string(meter.PhaseConnecting), awaited, true
			if now.Waiting() {
				now.Phase = control.PhaseWaiting
			}
			if err := p.publish(now); err != nil {
				p.log.Warn("cannot write the status file", "error", err)
			}
		},
	}.Pass(p.ctx)
}

func (j job) End(ctx context.Context) error {
	if err := j.Stop(ctx); err != nil {
		return err
	}
	return j.whileStopped(ctx, nil, job.noteEnd)
}

// noteEnd is for the holder of the command lock, once it has found no owner.
func (j job) noteEnd() error {
	last, err := j.dir.storedReport()
	if err != nil || !last.EndsByStop() {
		return nil //nolint:nilerr // a flow whose status cannot be read is stopped all the same
	}
	last.HasEnded = true
	return home.WriteFile(j.dir.path(statusFile), last)
}

// stranded says why a flow of a foreground run would wait for ever, now that another of them has failed. It is nil if it would not.
func (b *Backend) stranded(ctx context.Context, flow, failed graph.Flow) error {
	for _, dependency := range flow.Depends {
		if dependency.Flow != failed.Name {
			continue
		}
		own, ownErr := b.job(flow).Recorded()
		other, otherErr := b.job(failed).Status(ctx)
		if ownErr == nil && otherErr == nil && !own.Observed.HasProgress && !other.Running() && !other.Reached(dependency.Event) {
			return strandedError{dependency}
		}
	}
	return nil
}

type strandedError struct{ graph.Dependency }

func (e strandedError) Error() string {
	return fmt.Sprintf("it did not begin, as %s failed before %s", e.Flow, e.Event)
}
