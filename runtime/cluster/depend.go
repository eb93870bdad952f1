package cluster

import (
	"context"
	"slices"

	"tap/runtime/control"
	"tap/runtime/meter"
	"tap/runtime/plan"
)

// runAfterEvents has the holder wait for other flows, so the workflow takes no step for that.
func (h *holder) runAfterEvents(ctx context.Context, connect plan.Connect) error {
	h.mu.Lock()
	began := h.Progress.HasProgress
	h.mu.Unlock()
	if !began {
		if open, err := h.gate(connect).Pass(ctx); !open {
			return err
		}
	}
	return h.runner.Run(ctx, func() {})
}

func (h *holder) gate(connect plan.Connect) control.Gate {
	flows := &Client{settings: h.Settings, conn: h.conn}
	return control.Gate{
		Flow: h.flow, Connect: connect, Log: h.log,
		Observe: func(ctx context.Context, name string) (control.Observation, error) {
			other, err := flows.Find(ctx, name)
			if isNotFound(err) {
				return control.Observation{Status: control.Status{Status: control.StatusNotOnCluster}}, nil
			}
			return other.Observed, err
		},
		Report: func(awaited []control.Awaited) {
			h.mu.Lock()
			figures := &h.Progress.Figures
			figures.Phase, figures.WaitingFor, h.Progress.Began = string(meter.PhaseConnecting), awaited, true
			if figures.Waiting() {
				figures.Phase = control.PhaseWaiting
			}
			h.mu.Unlock()
			_ = h.heartbeat.beat() // the engine hears of a checkpoint that cannot be taken
		},
	}
}

// observation gives a split flow the milestones that all its groups have.
func (v view) observation() control.Observation {
	seen := control.Observation{Status: v.status(), HasProgress: v.hasProgress(), Revision: v.definition.Revision.Number}
	seen.HasLoaded = len(v.Groups) > 0 && v.all(func(group progress) bool { return group.HasLoaded })
	seen.HasEnded = slices.ContainsFunc(v.Groups, func(group progress) bool { return group.HasEnded })
	return seen
}

// End leaves alone the record of a flow that was not running, since an edit takes a worker.
func (j job) End(ctx context.Context) error {
	if err := j.Stop(ctx); err != nil || !j.placed.Observed.Running() {
		return err
	}
	c, name := j.client, j.placed.Name
	return c.watch(ctx, name, func(v view) (bool, error) {
		if !v.observation().EndsByStop() {
			return true, nil
		}
		for i := range v.Groups {
			v.Groups[i].HasEnded = true
		}
		_, applied, err := c.submit(ctx, name, change{Record: v.record})
		return applied, err
	})
}
