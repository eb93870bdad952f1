package engine

import (
	"context"
	"errors"

	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
	"tap/runtime/ingest"
	"tap/runtime/meter"
	"tap/runtime/state"
)

// pipeline takes each batch through the dataflow to the targets, and counts what passes.
// It is the [ingest.Pipeline] of a session.
type pipeline struct {
	chain       *state.Chain
	flow        *dataflow.Flow
	targets     *deliver.Targets
	meter       *meter.Meter
	deadLetters *deadletter.Queue
	progress    flowProgress
	// logs and scheduler say how the flow stands. scheduler is nil until the dataflow is wired.
	logs      *ingest.Logs
	scheduler *ingest.Scheduler
	// summarises is [plan.Plan.Summarises].
	summarises bool
	// refusals is how the session deals with rejected rows, and portable is nil for a flow that stays with its store.
	refusals *refusals
	portable *Portable
	store    *state.Store
	// releasing means that the targets may have some of what the outboxes still hold.
	releasing bool
}

// observer is the [dataflow.Observer] of a session.
type observer struct {
	*deadletter.Queue
	*meter.Meter
}

func newPipeline(r *resources, targets *deliver.Targets) *pipeline {
	return &pipeline{
		chain: r.Store.Chain(), flow: dataflow.New(observer{r.deadLetters, r.meter}), targets: targets, meter: r.meter, deadLetters: r.deadLetters,
		refusals: &r.refusals, portable: r.Portable, store: r.Store,
	}
}

// resume takes up the stored progress, and gives a copy.
func (p *pipeline) resume(txn *state.Txn) flowProgress {
	p.progress, _ = state.Load[flowProgress](txn, flowSpace, "")
	p.meter.SetTotalRows(p.progress.TotalRows)
	p.deadLetters.Load(txn)
	return p.progress
}

func (p *pipeline) Begin() *dataflow.Batch { return &dataflow.Batch{Txn: p.chain.Begin()} }

func (p *pipeline) Submit(ctx context.Context, b *dataflow.Batch) error {
	wasRetrying := p.deadLetters.IsRetryDue()
	if err := p.flow.Run(ctx, b.Txn); err != nil {
		return err
	}
	if !wasRetrying && p.mayIsolate(b) {
		return &deliver.RefusedError{Span: b.Span, Cause: errors.New("a node has rejected a row")}
	}
	if b.Logged && p.flow.HasBacklog() {
		p.meter.LeftBacklog(b.Committed)
	}
	if err := p.deliver(ctx, b, 0); err != nil {
		return err
	}
	return p.release(ctx, deliver.Routine)
}

// mayIsolate reports whether a batch with a rejected row may have earlier transactions, which could be written without it.
func (p *pipeline) mayIsolate(b *dataflow.Batch) bool {
	standing := p.standing()
	return standing.Retrying && !standing.Torn && !standing.Loading && p.refusals.mayNarrow(b.Span) && p.TakesTransactions() && !p.targets.IsHolding()
}

func (p *pipeline) Record(ctx context.Context, b *dataflow.Batch, commit dataflow.Commit, last bool) error {
	p.targets.BeginCommit(b.Txn, commit)
	if err := p.flow.Run(ctx, b.Txn); err != nil {
		return err
	}
	standing := p.standing()
	standing.InTransaction = !last
	_, err := p.targets.Prepare(ctx, b, standing) // the flow is torn until b is submitted, so every write is held
	return err
}

func (p *pipeline) Flush(ctx context.Context) error { return p.targets.Flush(ctx) }

func (p *pipeline) IsWritingChanges() bool { return p.targets.IsWritingChanges() }

func (p *pipeline) TakesTransactions() bool { return p.targets.TakesTransactions() }

func (p *pipeline) HasBacklog() bool { return p.flow.HasBacklog() }

func (p *pipeline) Reread(txn *state.Txn, relation string, wanted []dataflow.Change) bool {
	return p.flow.Reread(txn, relation, wanted)
}

// drainsFirst reports whether a backlog must end before more is taken in, which would add to it.
func (p *pipeline) drainsFirst() bool {
	return p.summarises || p.TakesTransactions() && !p.progress.Loading
}

func (p *pipeline) standing() deliver.Standing {
	// A total is none that the source had while a poll is half done.
	isPolling := !p.progress.Loading && p.scheduler.HasSnapshot()
	return deliver.Standing{
		Torn: p.logs.IsTorn(), InTransaction: p.logs.IsInTransaction(), Backlog: p.flow.HasBacklog() || p.summarises && isPolling, Retrying: p.deadLetters.IsRetryDue(),
		Loading: p.progress.Loading, Reading: p.progress.Loading || isPolling, Cautious: p.refusals.cautious,
	}
}

// deliver takes the count of rows that b has released.
func (p *pipeline) deliver(ctx context.Context, b *dataflow.Batch, released int) error {
	if !p.progress.Loading && p.scheduler.IsLoading() {
		p.progress.Loading, b.Checkpoint = true, true
	}
	wasHolding := p.targets.IsHolding()
	d, err := p.targets.Prepare(ctx, b, p.standing())
	if err != nil {
		return err
	}
	if !wasHolding && p.targets.IsHolding() {
		if err := p.portable.beginHold(ctx, p, b.Txn); err != nil {
			return err
		}
	}
	p.progress.TotalRows += int64(d.Rows() + released)
	if !b.Checkpoint {
		return p.targets.Submit(ctx, d, 0, released)
	}
	p.progress.Checkpoints++
	state.Save(b.Txn, flowSpace, "", p.progress)
	return p.targets.Submit(ctx, d, p.progress.Checkpoints, released)
}

// release writes what the targets hold, as far as that leaves them whole.
func (p *pipeline) release(ctx context.Context, urgency deliver.Urgency) error {
	for (p.targets.IsHolding() || urgency == deliver.EndOfLoad) && p.targets.IsReleaseDue(p.standing(), urgency) {
		if err := p.Flush(ctx); err != nil {
			return err
		}
		// A write that has just ended may have been rejected.
		standing := p.standing()
		if !p.targets.IsReleaseDue(standing, urgency) {
			return nil
		}
		b := p.Begin()
		p.releasing = true
		released, err := p.targets.Release(ctx, b.Txn, standing, urgency)
		if err != nil {
			return err
		}
		b.Committed, b.Checkpoint = released.Committed, true
		if !p.targets.IsHolding() {
			p.portable.endHold(b.Txn)
		}
		if err := p.deliver(ctx, b, released.Rows); err != nil {
			return err
		}
		p.releasing = false
		if released.Stop != nil {
			return released.Stop
		}
	}
	return nil
}

// checkpoint submits a batch as a checkpoint, and waits until it has committed.
func (p *pipeline) checkpoint(ctx context.Context, b *dataflow.Batch) error {
	b.Checkpoint = true
	if err := p.Submit(ctx, b); err != nil {
		return err
	}
	return p.Flush(ctx)
}

// drain delivers one batch of the work that operators have held back.
func (p *pipeline) drain(ctx context.Context) error {
	if !p.flow.HasBacklog() {
		p.meter.Drained(false) // a batch of changes may have taken the last of it along
		return nil
	}
	b := p.Begin()
	worked, err := p.flow.Drain(ctx, b.Txn)
	if err != nil {
		return err
	}
	b.Committed, b.Checkpoint, b.Load = p.meter.Drained(p.flow.HasBacklog()), true, p.progress.Loading
	if !worked && !b.Txn.HasChanges() {
		return b.Txn.Seal()
	}
	return p.deliver(ctx, b, 0)
}

// DrainAll delivers the whole backlog, and takes nothing from the logs meanwhile.
func (p *pipeline) DrainAll(ctx context.Context) error {
	for p.flow.HasBacklog() {
		if err := p.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) DeliverAll(ctx context.Context) error {
	if err := p.DrainAll(ctx); err != nil {
		return err
	}
	return p.release(ctx, deliver.Awaited)
}
