package control

import (
	"context"

	"tap/runtime/engine"
)

// Guest is a flow that runs in this process on a cluster's behalf. It has the
// limits of any flow's process, but no folder in the home.
type Guest struct {
	*engine.Engine
	process *process
}

// NewGuest makes a guest that stops cleanly when ctx ends.
func NewGuest(ctx context.Context, config engine.Config) *Guest {
	p := &process{flow: config.Flow, log: config.Log, store: config.Store, engine: engine.New(config), opened: make(chan struct{})}
	p.ctx, p.stop = context.WithCancel(ctx)
	p.published.Phase = string(engine.PhaseConnecting)
	close(p.opened)
	return &Guest{p.engine, p}
}

// Run runs the flow to its end. After an error the engine may still be at work,
// so the process must then exit without closing the store.
func (g *Guest) Run() error {
	defer g.process.stop()
	paceCollector(g.process.engine.Flow)
	outOfMemory, err := watchMemory(g.process.ctx)
	if err != nil {
		return err
	}
	return g.process.drive(outOfMemory, func() {})
}

// Measure gives the engine's figures, which it has once it is ready.
func (g *Guest) Measure() (status Status, ready bool) {
	now := g.process.measure()
	return now.Status, now.Ready
}
