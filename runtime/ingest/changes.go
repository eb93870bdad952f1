package ingest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

// apply submits batches of a log as one. DDL at their end is returned as a [SchemaChange].
func (s *source) apply(ctx context.Context, batches []connectors.LogBatch) error {
	last := batches[len(batches)-1]
	s.unacknowledged = true
	if len(batches) == 1 && isEmpty(last) {
		s.reach(ctx, batches)
		return nil
	}
	if s.keepsVersions && len(last.Altered) > 0 {
		if err := s.deliverBeforeDDL(ctx, batches[:len(batches)-1]); err != nil {
			return err
		}
		batches = batches[len(batches)-1:]
	}
	s.config.Meter.Applying(batches[0].Committed)
	defer s.config.Meter.Applying(time.Time{})
	take := s.takeLast
	if s.keepsVersions {
		take = s.takeVersions
	}
	// Whatever is submitted before the last batch is a part of the whole.
	s.InTransaction = true
	b, err := take(ctx, batches)
	if err != nil {
		return err
	}
	s.reach(ctx, batches)
	b.Span = dataflow.Span{DataSource: s.name, End: s.Position}
	for _, batch := range batches {
		b.Span.Changes += len(batch.Changes)
	}
	if s.config.Pipeline.TakesTransactions() && !s.isTorn() && !s.keepsVersions {
		s.noteReach(b.Txn, len(last.Altered) == 0)
	}
	if len(last.Altered) == 0 {
		return s.checkpoint(ctx, b)
	}
	// The position passes DDL only together with its effects. The changes before it
	// arrive either way, unless a journal would then record them twice.
	change := &SchemaChange{DataSource: s.name, Tables: last.Altered}
	if s.keepsVersions {
		change.Batch = b
		return change
	}
	return cmp.Or[error](s.config.Pipeline.Submit(ctx, b), change)
}

// reach moves the position past the batches.
func (s *source) reach(ctx context.Context, batches []connectors.LogBatch) {
	last := batches[len(batches)-1]
	s.Position, s.InTransaction = last.Position, last.Partial
	s.Ahead = s.Ahead || last.Partial // so that a later session knows
	s.checkRereads(ctx, batches)
	s.passHorizon()
}

// checkpoint submits a batch with the position, and then the cascades that it sets off.
func (s *source) checkpoint(ctx context.Context, b *dataflow.Batch) error {
	s.save(b.Txn)
	b.Logged, b.Checkpoint = true, true
	if err := s.config.Pipeline.Submit(ctx, b); err != nil {
		return err
	}
	return s.followCascades(ctx)
}

// takeLast gives a batch with each key's last change.
func (s *source) takeLast(ctx context.Context, batches []connectors.LogBatch) (*dataflow.Batch, error) {
	pipeline, log := s.config.Pipeline, joined(batches)
	changes, erased, ahead := compact(s.admitLogged(log))
	if len(erased) > 0 && s.keepsDeleted {
		ahead = append(ahead, erased)
	}
	for _, some := range ahead {
		b := s.put(pipeline.Begin(), some)
		s.Ahead = true
		state.Save(b.Txn, sourcesSpace, s.name, s.sourceProgress) // without the tracker's agenda, which is not of this position
		if err := pipeline.Submit(ctx, b); err != nil {
			return nil, err
		}
	}
	b := s.put(pipeline.Begin(), changes)
	b.Committed = log.Committed
	return b, s.absorb(ctx, b, log)
}

// byTable has changes under the names of their tables, with each key at most once.
type byTable map[string][]dataflow.Change

// rowID names a row by its table and the ID of its key.
type rowID struct{ table, id string }

// put gives each input its table's changes, for the batch that it returns.
func (s *source) put(b *dataflow.Batch, changes byTable) *dataflow.Batch {
	for _, in := range s.inputs {
		own := slices.Clone(changes[in.Name.Table])
		in.adapt(own)
		in.noteOvertaken(own)
		in.put(b.Txn, own)
	}
	return b
}

// compact keeps each key's last change. An insert and then a delete leave a
// delete, as an earlier try may have written the row. erased has the last version
// of the rows that such deletes hid.
//
// respelled has the deletes of keys that came back in another spelling, such as
// 1.0 and 1.00, which a target may take for two.
func compact(changes []connectors.Change) (last, erased byTable, respelled []byTable) {
	last, erased = byTable{}, byTable{}
	index := make(map[rowID]int, len(changes))
	hidden, spellings := map[rowID]dataflow.Change{}, map[rowID]int{}
	for _, change := range changes {
		next := ChangeOf(change)
		id := rowID{change.Table, next.ID}
		i, seen := index[id]
		if !seen {
			index[id], last[id.table] = len(last[id.table]), append(last[id.table], next)
			continue
		}
		earlier := &last[id.table][i]
		if earlier.IsDelete() && !dataflow.IsSameKey(earlier.Key, next.Key) {
			n := spellings[id]
			spellings[id]++
			if n == len(respelled) {
				respelled = append(respelled, byTable{})
			}
			respelled[n][id.table] = append(respelled[n][id.table], *earlier)
		}
		if !next.IsDelete() {
			delete(hidden, id)
		} else if !earlier.IsDelete() {
			hidden[id] = *earlier
		}
		merge(earlier, &next)
	}
	for id, change := range hidden {
		erased[id.table] = append(erased[id.table], change)
	}
	return last, erased, respelled
}

// merge makes first the one change that has the effect of both.
func merge(first, next *dataflow.Change) {
	next.New = first.New
	if next.Event.Op == connectors.OpUpdate && !first.IsDelete() {
		next.Event = first.Event
	}
	next.Changed = connectors.UniteFields(first.Changed, next.Changed)
	*first = *next
}
