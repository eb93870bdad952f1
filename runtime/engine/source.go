package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// defaultLogBatch is the most changes in a batch. Batches are smaller unless the log is backed up.
const defaultLogBatch = 10_000

// source is a data source that a session reads.
type source struct {
	sourceProgress
	name string
	conn connectors.Source
	// reader is nil unless the flow follows this source's log.
	reader *logReader
	// cascades is nil unless that log may leave out what foreign keys do.
	cascades *cascades
	// moved means that the source has not been told of the position.
	moved bool
	// elsewhere means that the server is not the one of the last session.
	elsewhere bool
	// firstCapture is set if this session has begun to follow the log.
	firstCapture connectors.LogSource
}

func (s *source) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}

func (s *source) save(txn *state.Txn) {
	save(txn, sourcesSpace, s.name, s.sourceProgress)
	if s.cascades != nil {
		s.cascades.Save(txn)
	}
}

func (s *source) closeLog() error {
	if s.reader == nil {
		return nil
	}
	return s.reader.close()
}

func (s *session) openSources(ctx context.Context, txn *state.Txn) error {
	for _, name := range s.Flow.Reads() {
		conn, err := s.conns.Source(ctx, name)
		if err != nil {
			return err
		}
		identity, err := s.conns.Identity(ctx, name)
		if err != nil {
			return err
		}
		progress, resumes := load[sourceProgress](txn, sourcesSpace, name)
		if resumes && progress.Identity.Database != identity.Database {
			return progress.Hold.explain(s.errElsewhere(name, identity), identity)
		}
		elsewhere := resumes && progress.Identity != identity
		progress.Identity = identity
		s.sources = append(s.sources, &source{sourceProgress: progress, name: name, conn: conn, elsewhere: elsewhere})
	}
	return nil
}

func (s *session) errElsewhere(dataSource string, now connectors.Identity) error {
	return s.needsReset("%s now leads to %s, which is not the database that the flow has read so far", dataSource, now.Database)
}

// captureTables starts to follow the tables that are new to the flow.
func (s *session) captureTables(ctx context.Context, txn *state.Txn) error {
	for _, source := range s.sources {
		// A log knows best whether it can go on at another server, such as a promoted replica.
		if s.plan.LogTables(source.name) != nil {
			if err := s.capture(ctx, source); err != nil {
				return source.Hold.explain(source.fault(err), source.Identity)
			}
			source.noteHold(s.Flow.ID)
		} else if source.elsewhere {
			return source.Hold.explain(s.errElsewhere(source.name, source.Identity), source.Identity)
		} else {
			source.Position, source.Hold = nil, nil
		}
		for _, t := range s.catalog.of(source.name) {
			if t.isNew {
				save(txn, tablesSpace, entryName(t.Name), t.tableProgress)
			}
		}
		source.save(txn)
	}
	return nil
}

func (s *session) capture(ctx context.Context, source *source) error {
	log, err := s.conns.LogSource(ctx, source.name)
	if err != nil {
		return err
	}
	// Only a new table is sure to be as its schema says, so only those are checked.
	request := s.logRequest(source)
	schemas := plan.Schemas(request.Tables)
	request.Tables = slices.DeleteFunc(request.Tables, func(t connectors.LogTable) bool { return t.Since != nil })
	if findings := log.CheckLog(ctx, request); findings.Err() != nil {
		s.releaseIfLost(ctx, source, log, findings.Err())
		return findings.Err()
	}
	if source.Position != nil && len(request.Tables) == 0 {
		return nil
	}
	since, err := log.Capture(ctx, s.Flow.ID, schemas)
	if err == nil && source.Position == nil {
		source.firstCapture = log
	}
	if err == nil && !s.progress.Started && !s.Flow.CDCStart.IsZero() {
		since, err = s.conns.PositionAt(ctx, source.name, request.Tables)
	}
	if err != nil {
		return err
	}
	if source.Position == nil {
		source.Position = since
	}
	for _, t := range s.catalog.of(source.name) {
		if t.isNew {
			if t.Since = since; !isUnchanged(ctx, source, t.Schema) {
				return connectors.Transient(fmt.Errorf("%s changed while the flow was starting\n  start it again", t.Name.Table))
			}
		}
	}
	return nil
}

// isUnchanged makes sure that no DDL fell between a table's description and the
// position that it is followed from.
func isUnchanged(ctx context.Context, source *source, schema connectors.Table) bool {
	if schema.Open {
		return true
	}
	now, err := source.conn.Describe(ctx, schema.Name)
	return err == nil && slices.EqualFunc(now.Columns, schema.Columns, connectors.Column.Equal)
}

func (s *session) logRequest(source *source) connectors.LogRequest {
	tables := s.plan.LogTables(source.name)
	for i := range tables {
		t := s.catalog.tables[plan.TableName{DataSource: source.name, Table: tables[i].Table.Name}]
		tables[i].Table, tables[i].Since = t.Schema, t.Since
	}
	return connectors.LogRequest{Consumer: s.Flow.ID, From: source.Position, Tables: tables}
}

// openLog comes after the commit of the session's plan.
func (s *session) openLog(ctx context.Context, source *source) error {
	if s.releaseUnread(ctx, source); source.Position == nil {
		return nil
	}
	conn, err := s.conns.LogSource(ctx, source.name)
	if err != nil {
		return err
	}
	request := s.logRequest(source)
	if source.cascades != nil {
		request = source.cascades.Request(request)
	}
	log, err := conn.OpenLog(ctx, request)
	if err != nil {
		s.releaseIfLost(ctx, source, conn, err)
		return source.fault(err)
	}
	limit := 0
	for _, in := range s.inputs {
		if size := in.Read.Tuning.LogBatch; in.source == source && size > 0 && (limit == 0 || size < limit) {
			limit = size
		}
	}
	source.reader = startLogReader(ctx, log, cmp.Or(limit, defaultLogBatch), s.notify)
	return nil
}

// acknowledge commits the positions that have moved, and then tells their sources.
func (s *session) acknowledge(ctx context.Context) error {
	for _, source := range s.sources {
		if !source.moved {
			continue
		}
		b, position := s.begin(), source.Position
		source.save(b.txn)
		source.moved = false
		b.afterCommit = func(ctx context.Context) error { return s.releaseLog(ctx, source, position) }
		if err := s.submit(ctx, b); err != nil {
			return err
		}
	}
	return nil
}
