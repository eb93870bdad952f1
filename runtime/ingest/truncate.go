package ingest

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// DDL that only removes rows leaves the plan as it is. So the session can go on, and the other
// tables wait for no new one. It calls [Scheduler.Truncate] and [Logs.PassTruncation], commits
// those together, and then calls [Logs.Continue].

// OnlyTruncates reports whether a change from [Logs.Apply] or [Logs.CatchUp] is such DDL. Journals and cascades need a new session even so.
func (l *Logs) OnlyTruncates(change *SchemaChange, catalog *Catalog) bool {
	s := l.source(change.DataSource)
	if s.keepsVersions || s.cascades != nil && s.cascades.IsPending() {
		return false
	}
	return !slices.ContainsFunc(change.Tables, func(altered connectors.TableChange) bool {
		known := catalog.tables[plan.TableName{DataSource: s.name, Table: altered.Table.Name}]
		isSame := known != nil && !altered.Dropped && len(altered.Renamed) == 0 && known.Schema.Equal(altered.Table)
		return !altered.Truncated || !isSame || s.cascades != nil && s.cascades.IsLinked(altered.Table.Name)
	})
}

// Truncate has a table read again. It keeps the log's note of the new storage, or the next log would take that for DDL.
func (s *Scheduler) Truncate(txn *state.Txn, name plan.TableName, now connectors.Table) {
	truncated := s.catalog.tables[name]
	truncated.Schema.Storage = now.Storage
	truncated.save(txn)
	s.config.Log.Info("the table has been truncated, so it is loaded again", "table", name)
	for _, in := range s.inputs {
		if in.Name == name {
			in.Reread(txn)
		}
	}
}

// PassTruncation stores the position after a truncation.
func (l *Logs) PassTruncation(txn *state.Txn, change *SchemaChange) {
	s := l.source(change.DataSource)
	s.takeReach(txn, true) // the position has passed them
	s.save(txn)
}

// Continue reads on after a truncation, to the end of any transaction that it was in.
func (l *Logs) Continue(ctx context.Context, change *SchemaChange) error {
	s := l.source(change.DataSource)
	<-s.reader.stopped
	s.reader.stop()
	s.reader = startLogReader(ctx, s.reader.log, s.reader.limit, s.config.Wake.Notify)
	if !s.InTransaction {
		return nil
	}
	_, err := s.applyPending(ctx)
	return err
}
