package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/cascade"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// ErrCascadeLost says that a cascade could not be followed. The next session reloads its tables.
var ErrCascadeLost = errors.New("a foreign key's changes could not be followed")

// openCascades starts the tracker of a source whose log leaves out what foreign keys do.
func (s *source) openCascades(ctx context.Context, txn *state.Txn) (err error) {
	conn, hasCascades := s.conn.(connectors.Cascader)
	if !hasCascades || s.Position == nil {
		return nil
	}
	var reload []string
	for _, name := range state.LoadAll[plan.TableName](txn, reloadsSpace) {
		if name.DataSource == s.name {
			reload = append(reload, name.Table)
		}
	}
	request := s.request()
	request.EveryVersion = s.keepsVersions
	if s.cascades, err = cascade.Open(ctx, txn, s.name, conn, request, reload); err != nil {
		return err
	}
	// These are the inputs of a session that is taking in new tables.
	for _, in := range s.inputs {
		if s.cascades.NeedsReload(in.Name.Table) {
			return plan.ErrEntangled
		}
	}
	return nil
}

// resumeCascades finishes those that the last session was in the middle of. Under only_cdc
// no load will make up for a cascade into a row that has not been scanned, so the flow is not ready before.
func (l *Logs) resumeCascades(ctx context.Context, s *source) error {
	err := s.followCascades(ctx)
	for err == nil && s.cascades != nil && l.config.Flow.Sync == graph.SyncCDC && s.cascades.Unscanned() != "" {
		err = l.settle(ctx, s)
	}
	return err
}

// admitLogged gives the changes of a batch, and its edits to the tracker.
func (s *source) admitLogged(log connectors.LogBatch) []connectors.Change {
	if s.cascades == nil {
		return log.Changes
	}
	s.cascades.Take(log)
	return s.admit(log.Changes)
}

// admit leaves out the rows that might vanish unnoticed. The load that follows brings them.
func (s *source) admit(changes []connectors.Change) []connectors.Change {
	if s.config.Flow.Sync == graph.SyncCDC || s.cascades.IsSettled() {
		return changes
	}
	return slices.DeleteFunc(changes, func(change connectors.Change) bool {
		return change.Op != connectors.OpDelete && s.cascades.IsSettling(change.Table)
	})
}

// absorb applies the edits of a batch up to their first cascade. Those before DDL wait until the position passes it.
func (s *source) absorb(ctx context.Context, b *dataflow.Batch, log connectors.LogBatch) error {
	if s.cascades == nil || len(log.Altered) > 0 {
		return nil
	}
	return s.fault(s.cascades.Absorb(ctx, b.Txn))
}

// followCascades submits all that the changes so far have set off.
func (s *source) followCascades(ctx context.Context) error {
	rows, ahead := rereads{}, false
	for s.cascades != nil && s.cascades.IsPending() {
		b := s.config.Pipeline.Begin()
		reading, call := s.config.Watchdog.Begin(ctx, "follow the foreign keys of "+s.name, true)
		step, err := s.cascades.Step(reading, b.Txn)
		call.End()
		if err != nil {
			return s.fault(err)
		}
		if !ahead {
			rows.add(step.Changes)
			ahead = step.Ahead || step.Lost || len(rows) > s.reader.limit || len(rows) > 0 && s.InTransaction
		}
		if ahead || len(rows) > 0 {
			if err := s.checkCascaded(ctx, b.Txn, rows, ahead); err != nil {
				return err
			}
		}
		compacted, _, _ := compact(s.admit(step.Changes))
		b.Checkpoint = true
		if err := s.config.Pipeline.Submit(ctx, s.put(b, compacted)); err != nil {
			return err
		}
		if step.Lost {
			return ErrCascadeLost
		}
	}
	return nil
}

// checkCascaded finds out, at the last step, whether the rows that cascades have reached were read ahead of the log.
func (s *source) checkCascaded(ctx context.Context, txn *state.Txn, rows rereads, ahead bool) error {
	stored := s.sourceProgress
	stored.Ahead = true // a later session has no record of the rows
	if !s.cascades.IsPending() {
		mark, err := s.head(ctx)
		if err != nil {
			return err
		}
		if ahead || !s.areUnchanged(ctx, rows, mark) {
			s.Ahead, s.end = true, mark
			s.passHorizon()
		}
		stored = s.sourceProgress
	}
	state.Save(txn, sourcesSpace, s.name, stored)
	return nil
}

func (s *source) isUnsettled() bool { return s.cascades != nil && !s.cascades.IsSettled() }

// HasUnsettledCascades reports whether tables must wait for SettleCascades before they are loaded.
func (l *Logs) HasUnsettledCascades() bool {
	return slices.ContainsFunc(l.sources, (*source).isUnsettled)
}

// SettleCascades reads one more chunk of the foreign keys, or catches up with the log once all are read.
func (l *Logs) SettleCascades(ctx context.Context) error {
	return l.settle(ctx, l.sources[slices.IndexFunc(l.sources, (*source).isUnsettled)])
}

func (l *Logs) settle(ctx context.Context, s *source) error {
	l.config.Meter.SetPhase(meter.PhaseLoading)
	commit := func(fill func(*state.Txn) error) error {
		b := l.config.Pipeline.Begin()
		if err := fill(b.Txn); err != nil {
			return err
		}
		s.save(b.Txn) // the versions may be exact only from here on
		return l.config.Pipeline.Submit(ctx, b)
	}
	name := plan.TableName{DataSource: s.name, Table: s.cascades.Unscanned()}
	if name.Table == "" {
		return s.cascades.Settle(func() error { return s.catchUp(ctx) }, commit)
	}
	reading, call := l.config.Watchdog.Begin(ctx, "read the foreign keys of "+name.String(), true)
	err := s.cascades.Scan(reading, func(fill func(*state.Txn) error) error {
		defer call.Pause()()
		return commit(fill)
	})
	call.End()
	if isDDL(err) {
		if err := s.catchUp(ctx); err != nil {
			return err // the log has told of the DDL
		}
		err = connectors.Transient(err)
	}
	if err != nil {
		return fmt.Errorf("read the foreign keys of %s: %w", name, err)
	}
	return nil
}
