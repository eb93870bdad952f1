package engine

import (
	"context"

	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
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
}

// observer is the [dataflow.Observer] of a session.
type observer struct {
	*deadletter.Queue
	*meter.Meter
}

func newPipeline(chain *state.Chain, targets *deliver.Targets, m *meter.Meter, deadLetters *deadletter.Queue) *pipeline {
	return &pipeline{chain: chain, flow: dataflow.New(observer{deadLetters, m}), targets: targets, meter: m, deadLetters: deadLetters}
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
	if err := p.flow.Run(ctx, b.Txn); err != nil {
		return err
	}
	if b.Logged && p.flow.HasBacklog() {
		p.meter.LeftBacklog(b.Committed)
	}
	return p.deliver(ctx, b)
}

func (p *pipeline) Flush(ctx context.Context) error { return p.targets.Flush(ctx) }

func (p *pipeline) IsWritingChanges() bool { return p.targets.IsWritingChanges() }

func (p *pipeline) deliver(ctx context.Context, b *dataflow.Batch) error {
	p.progress.TotalRows += int64(p.targets.Pending())
	if !b.Checkpoint {
		return p.targets.Submit(ctx, b, 0)
	}
	p.progress.Checkpoints++
	state.Save(b.Txn, flowSpace, "", p.progress)
	return p.targets.Submit(ctx, b, p.progress.Checkpoints)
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
	b.Committed, b.Checkpoint = p.meter.Drained(p.flow.HasBacklog()), true
	if !worked && !b.Txn.HasChanges() {
		return b.Txn.Seal()
	}
	return p.deliver(ctx, b)
}

// drainAll delivers the whole backlog, and takes nothing from the logs meanwhile.
func (p *pipeline) drainAll(ctx context.Context) error {
	for p.flow.HasBacklog() {
		if err := p.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}
