package pipe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/internal/singer"
	"tap/runtime/dataflow"
	"tap/runtime/ingest"
)

// logRun writes the LOG_BASED streams.
//
// A table is read only after the position that it is followed from is fixed, and
// the log is read on afterwards, so the last message for a key is its latest row.
type logRun struct {
	source   connectors.LogSource
	consumer string
	out      *output
	groups   []logGroup
	// added are the streams with no position yet.
	added []*logStream
	// stored is for the source to be told of, once.
	stored connectors.Position
}

// logGroup is streams at one position, which one reading of the log serves.
type logGroup []*logStream

func (g logGroup) position() connectors.Position { return g[0].place.Position }

func (r *logRun) join(s *logStream) {
	if i := slices.IndexFunc(r.groups, func(g logGroup) bool { return bytes.Equal(g.position(), s.place.Position) }); i >= 0 {
		r.groups[i] = append(r.groups[i], s)
	} else {
		r.groups = append(r.groups, logGroup{s})
	}
}

func (r *logRun) sync(ctx context.Context) error {
	r.stored = r.out.storedPosition()
	if err := r.capture(ctx); err != nil {
		return err
	}
	for _, group := range r.groups {
		for _, s := range group {
			r.out.changed[s.ID] = logBookmark{s.place}
			if err := s.writeSchema(singer.DeletedAtColumn()); err != nil {
				return err
			}
		}
		if err := r.syncGroup(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// capture gives the added streams their positions.
func (r *logRun) capture(ctx context.Context) error {
	if r.added == nil {
		return nil
	}
	var tables []connectors.Table
	for _, s := range slices.Concat(slices.Concat(r.groups...), r.added) {
		tables = append(tables, s.Table)
	}
	since, err := r.source.Capture(ctx, r.consumer, tables)
	if err != nil {
		return err
	}
	for _, s := range r.added {
		now, err := r.source.Describe(ctx, s.Table.Name)
		if err != nil {
			return s.fault(err)
		}
		if !now.Open && !slices.EqualFunc(now.Columns, s.Table.Columns, connectors.Column.Equal) {
			return s.fault(connectors.WithRemedy(errors.New("the table changed while the run was starting"), "run it again"))
		}
		s.place.Since, s.place.Position = since, since
		if r.groups != nil {
			s.place.Position = r.groups[0].position()
		}
		r.join(s)
	}
	return nil
}

// syncGroup catches up and loads in turn, until nothing is left to load. A load
// that meets DDL waits for the log to tell of it.
func (r *logRun) syncGroup(ctx context.Context, group logGroup) error {
	var stale error
	for {
		altered, err := r.catchUp(ctx, group)
		if err != nil {
			return err
		} else if stale != nil && !altered {
			return stale
		}
		if !slices.ContainsFunc(group, func(s *logStream) bool { return !s.place.Loaded }) {
			return nil
		}
		if stale = group.load(ctx); stale != nil && !errors.Is(stale, connectors.ErrSchemaChanged) {
			return stale
		}
	}
}

func (g logGroup) load(ctx context.Context) error {
	for _, s := range g {
		if s.place.Loaded {
			continue
		}
		err := s.scan(ctx, s.place.Cursor, func(next connectors.Cursor) error {
			s.place.Loaded, s.place.Cursor = next == nil, next
			return s.out.checkpoint()
		})
		if err != nil {
			return s.fault(err)
		}
	}
	return nil
}

// catchUp reads to the present end of the log, which it opens anew after DDL.
func (r *logRun) catchUp(ctx context.Context, group logGroup) (altered bool, err error) {
	for again := true; again && err == nil; altered = altered || again {
		request := connectors.LogRequest{Consumer: r.consumer, From: group.position()}
		for _, s := range group {
			request.Tables = append(request.Tables, connectors.LogTable{Table: s.Table, Since: s.place.Since, Deleted: true})
		}
		var log connectors.Log
		if log, err = r.source.OpenLog(ctx, request); err != nil {
			return false, logFault(err)
		}
		again, err = r.read(ctx, log, group)
		err = errors.Join(err, log.Close())
	}
	return altered, err
}

// logFault translates a connector's advice, which is worded for flows.
func logFault(err error) error {
	err = fmt.Errorf("read the change log: %w", err)
	if connectors.IsTransient(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return connectors.WithRemedy(err, "here, a reset means removing the bookmarks of the LOG_BASED streams from the state")
}

// read stops at the end of the log, or after DDL.
func (r *logRun) read(ctx context.Context, log connectors.Log, group logGroup) (altered bool, err error) {
	if stored := r.stored; stored != nil {
		r.stored = nil
		if err := log.Ack(ctx, stored); err != nil {
			return false, logFault(err)
		}
	}
	end, err := log.Head(ctx)
	if err != nil {
		return false, logFault(err)
	}
	for !altered && !log.Covers(group.position(), end) {
		batch, err := log.Read(ctx, batchRows)
		if err != nil {
			return false, logFault(err)
		}
		if err := group.write(ctx, batch); err != nil {
			return false, err
		}
		if err := r.out.checkpoint(); err != nil {
			return false, err
		}
		altered = len(batch.Altered) > 0
	}
	return altered, nil
}

// write changes no bookmark unless it can follow the whole batch.
func (g logGroup) write(ctx context.Context, batch connectors.LogBatch) error {
	byTable := make(map[string]*logStream, len(g))
	for _, s := range g {
		byTable[s.Table.Name] = s
	}
	// Changes go out in the log's order, so a batch for one stream ends where another's change comes.
	var run []dataflow.Change
	for i, change := range batch.Changes {
		run = append(run, ingest.ChangeOf(change))
		if i+1 < len(batch.Changes) && batch.Changes[i+1].Table == change.Table {
			continue
		}
		if err := byTable[change.Table].write(ctx, run, batch.Committed); err != nil {
			return err
		}
		run = nil
	}
	for _, change := range batch.Altered {
		s := byTable[change.Table.Name]
		if err := s.checkChange(change); err != nil {
			return s.fault(err)
		}
	}
	for _, s := range g {
		s.place.Position = batch.Position
	}
	var err error
	for _, change := range batch.Altered {
		err = errors.Join(err, byTable[change.Table.Name].follow(change))
	}
	return err
}
