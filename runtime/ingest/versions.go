package ingest

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
)

// A flow with a journal merges no changes, and lets no read get ahead of its log.

// takeVersions runs each transaction through the dataflow by itself, and gives the batch
// that is to be submitted last. The work that a transaction sets off is done before the next begins.
func (s *source) takeVersions(ctx context.Context, batches []connectors.LogBatch) (*dataflow.Batch, error) {
	pipeline := s.config.Pipeline
	if err := pipeline.DrainAll(ctx); err != nil {
		return nil, err
	}
	b := pipeline.Begin()
	for i, log := range batches {
		if b.Committed.IsZero() {
			b.Committed = log.Committed
		}
		changes := s.admitLogged(log)
		if err := s.absorb(ctx, b, log); err != nil {
			return nil, err
		}
		ends := !log.Partial && (s.cascades == nil || !s.cascades.IsPending())
		if err := s.record(ctx, b, changes, dataflow.Commit{ID: log.Transaction, Time: log.Committed}, ends); err != nil {
			return nil, err
		}
		if i == len(batches)-1 || ends && !pipeline.HasBacklog() {
			continue
		}
		s.Position, s.Ahead = log.Position, true
		if err := s.checkpoint(ctx, b); err != nil {
			return nil, err
		}
		if err := pipeline.DrainAll(ctx); err != nil {
			return nil, err
		}
		b = pipeline.Begin()
	}
	return b, nil
}

// deliverBeforeDDL gets the earlier versions into the journals. The DDL may stop the flow until a reset, which would lose them.
func (s *source) deliverBeforeDDL(ctx context.Context, earlier []connectors.LogBatch) error {
	if len(earlier) > 0 {
		if err := s.apply(ctx, earlier); err != nil {
			return err
		}
	}
	return s.config.Pipeline.DeliverAll(ctx)
}

// record runs changes in order, in runs that have no key twice.
func (s *source) record(ctx context.Context, b *dataflow.Batch, changes []connectors.Change, commit dataflow.Commit, ends bool) error {
	for len(changes) > 0 {
		run := distinctStart(changes)
		changes = changes[len(run):]
		if s.putEarlierRows(b, run) {
			if err := s.config.Pipeline.Record(ctx, b, commit, false); err != nil {
				return err
			}
		}
		compacted, _, _ := compact(run)
		if err := s.config.Pipeline.Record(ctx, s.put(b, compacted), commit, ends && len(changes) == 0); err != nil {
			return err
		}
	}
	return nil
}

func distinctStart(changes []connectors.Change) []connectors.Change {
	seen := map[rowID]bool{}
	for i, change := range changes {
		id := rowID{change.Table, change.Key.ID()}
		if seen[id] {
			return changes[:i]
		}
		seen[id] = true
	}
	return changes
}

// putEarlierRows gives the dataflow, silently, the rows as they were before the changes,
// where it may not have seen them. A journal of changes then has them as the flow would have written them.
func (s *source) putEarlierRows(b *dataflow.Batch, changes []connectors.Change) (put bool) {
	for _, in := range s.inputs {
		if in.Loaded && s.config.Flow.Sync != graph.SyncCDC || !in.route.RecordsChanges() {
			continue
		}
		var earlier []dataflow.Change
		for _, change := range changes {
			if change.Table == in.Name.Table && change.Before.Names != nil {
				row := dataflow.Upsert(change.Key, change.Before)
				row.Silent, row.Event.Op = true, connectors.OpRead
				earlier = append(earlier, row)
			}
		}
		in.adapt(earlier)
		in.put(b.Txn, earlier)
		put = put || earlier != nil
	}
	return put
}

// readExactly comes before a read of the table whose rows go through catchUpWithRead and withoutOvertaken, and endExactRead after it.
func (in *Input) readExactly(ctx context.Context) error {
	if in.log == nil || !in.log.keepsVersions || in.Snapshot != nil && in.Snapshot.Silent {
		return nil
	}
	if err := in.log.catchUp(ctx); err != nil {
		return err
	}
	in.overtaken = map[string]bool{}
	return nil
}

func (in *Input) isReadExactly() bool { return in.overtaken != nil }

func (in *Input) endExactRead() { in.overtaken = nil }

func (in *Input) noteOvertaken(changes []dataflow.Change) {
	for i := 0; i < len(changes) && in.overtaken != nil; i++ {
		in.overtaken[changes[i].ID] = true
	}
}

// catchUpWithRead lets the log catch up with rows that have just been read.
func (in *Input) catchUpWithRead(ctx context.Context) error {
	if err := in.log.catchUp(ctx); err != nil {
		return err
	}
	return in.config.Pipeline.DrainAll(ctx)
}

// withoutOvertaken then leaves out those that the log has changed. The others are just as they are at its position.
func (in *Input) withoutOvertaken(rows []dataflow.Change) []dataflow.Change {
	if len(in.overtaken) == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(row dataflow.Change) bool { return in.overtaken[row.ID] })
}
