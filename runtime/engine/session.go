package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// session is a flow from one connection to the next. Only the goroutine in
// run touches it, apart from the fields that say otherwise.
type session struct {
	*Engine
	conns    *plan.Connections
	chain    *state.Chain
	writer   *writer
	progress flowProgress
	owned    *deliver.Ownership
	auditor  auditor

	catalog *catalog
	plan    *plan.Plan
	sources []*source
	// readers has what each input is read from, by its id.
	readers map[string]connectors.Source
	routes  []*route
	// inputs are in the order of loading.
	inputs   []*input
	targets  []*target
	lookedUp lookup.Cache

	// recheckDue is also set by the writer.
	recheckDue atomic.Bool
	// changesInFlight counts the batches from logs that are not written yet. The writer counts them down.
	changesInFlight atomic.Int32
	// stalled is set by any worker whose script times out, and puts off the other rows.
	stalled       atomic.Bool
	lastDiscovery time.Time
	// polledFor counts the calls of Wait that came before the latest round of polls.
	polledFor int
	// polledToRecheck means that a recheck waits for a round of polls.
	polledToRecheck bool
}

// runSession returns nil only when a full_sync pass is complete.
func (e *Engine) runSession(ctx context.Context) error {
	defer e.enterSession()()
	if err := beginPass(e.Store, e.Flow); err != nil {
		return err
	}
	working, stopWorking := context.WithCancel(ctx)
	defer stopWorking()
	patrol := e.startPatrol(ctx, stopWorking)
	s := &session{Engine: e, conns: plan.NewConnections(e.Flow, patrol.connect), chain: e.Store.Chain()}
	s.writer = startWriter(working, s, stopWorking)

	err := s.open(working)
	opened := err == nil
	if opened {
		e.readyOnce.Do(func() { close(e.ready) })
		err = s.run(working)
	}

	// A batch that was handed over is whole, so it is delivered whatever came after.
	stopWorking()
	if connectors.IsTransient(err) {
		e.dog.setEnding(err)
	}
	if writeErr := s.writer.close(); writeErr != nil {
		err = writeErr
	} else if opened && !connectors.IsTransient(err) {
		s.auditor.close(ctx)
	}
	err = patrol.stop(err)
	e.dog.setEnding(err)
	s.chain.Close()
	var closeErrs []error
	for _, source := range s.sources {
		closeErrs = append(closeErrs, source.closeLog())
	}
	if closeErr := errors.Join(append(closeErrs, s.conns.Close())...); closeErr != nil {
		e.Log.Debug("closing connections", "error", closeErr)
	}
	return err
}

// open plans the flow, commits whatever is new in that plan, and opens the logs.
func (s *session) open(ctx context.Context) error {
	if err := s.keep(ctx); err != nil {
		return err
	}
	b := s.begin()
	s.progress, _ = load[flowProgress](b.txn, flowSpace, "")
	s.auditor = auditor{dog: s.dog, store: s.Store, reloads: s.reloads, sure: s.progress.Settled || !s.progress.Started}
	s.progress.Settled = false
	s.meter.setTotal(s.progress.TotalRows)
	s.recheckDue.Store(hasRechecks(b.txn))
	s.loadAside(b.txn)
	for _, prepare := range []func(context.Context, *state.Txn) error{s.openSources, s.makePlan, s.captureTables, s.openCascades, s.openTargets, s.makeRoutes, s.makeUpForMove, s.reloadTargets} {
		if err := prepare(ctx, b.txn); err != nil {
			s.releaseFirstCaptures(ctx)
			return err
		}
	}
	s.progress.Started, s.progress.Complete, s.progress.Incremental = true, false, s.plan.IsIncremental()
	s.progress.Unbroken = !s.Flow.FollowsChanges() && slices.ContainsFunc(s.targets, func(t *target) bool { return t.appends != nil })
	s.checkpoint(b)
	if err := s.submitAndFlush(ctx, b); err != nil {
		return err
	}
	if err := cmp.Or(s.auditor.reloading(), s.keep(ctx)); err != nil {
		return err
	}
	s.meter.setPhase(PhaseLoading)
	if s.Flow.FollowsChanges() && !slices.ContainsFunc(s.inputs, (*input).isLoading) && !s.hasSweep() {
		s.meter.setPhase(PhaseCDC)
	}
	for _, source := range s.sources {
		if err := s.openLog(ctx, source); err != nil {
			return err
		}
	}
	for _, source := range s.sources {
		if source.cascades == nil {
			continue
		}
		if err := source.cascades.resume(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) makePlan(ctx context.Context, txn *state.Txn) error {
	if err := s.awaitRestores(ctx, s.conns); err != nil {
		return err
	}
	s.catalog, s.lastDiscovery = loadCatalog(txn, s.conns), time.Now()
	built, findings := plan.Build(ctx, s.Flow, s.catalog)
	if s.plan = built; findings.Err() != nil {
		return findings.Err()
	}
	if err := s.takeShare(); err != nil {
		return err
	}
	s.noteKeyless()
	s.catalog.keepOnly(txn, s.plan.Inputs())
	if err := checkBaselines(s.Ledger, s.Flow, s.plan.Inputs(), s.catalog); err != nil {
		return err
	}
	s.readers = map[string]connectors.Source{}
	for _, in := range s.plan.Inputs() {
		var err error
		if s.readers[in.ID], err = s.conns.SourceOf(ctx, in); err != nil {
			return err
		}
		if err := s.checkPresent(ctx, in); err != nil {
			return err
		}
	}
	loops := s.conns.CheckLoops(ctx, s.plan)
	if err := loops.Err(); err != nil || s.CheckPlan == nil {
		return err
	}
	return s.CheckPlan(ctx, s.plan)
}

func (s *session) env() node.Env { return node.Env{Log: s.Log, Connect: s.conns.Conn} }
