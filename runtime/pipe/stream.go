package pipe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/ingest"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// bookmarkVersion is the format of what a tap keeps in a bookmark beside Singer's own fields.
const bookmarkVersion = 1

// stream is a selected stream on its way out. Its Table is the schema of the
// rows being read, which for a log may be a past one.
type stream struct {
	protocol.Selection
	settings graph.Stream
	source   connectors.Source
	out      *output
	log      *slog.Logger
	// dataflow is made at its first use, and committed is the time of the changes in it.
	dataflow  *dataflow.Flow
	committed time.Time
}

func (s *stream) label() string { return fmt.Sprintf("stream %q", s.ID) }

func (s *stream) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.label(), err)
}

// readBookmark leaves into as it is if the stream has no bookmark.
func (s *stream) readBookmark(into any) error {
	bookmark := s.out.given[s.ID]
	if bookmark == nil {
		return nil
	}
	if err := json.Unmarshal(bookmark, into); err != nil {
		return startOver(fmt.Errorf("its bookmark is damaged: %w", err))
	}
	return nil
}

// setBookmark is called after the rows that the bookmark covers are written.
func (s *stream) setBookmark(bookmark any) error {
	s.out.changed[s.ID] = bookmark
	return s.out.checkpoint()
}

func startOver(cause error) error {
	return connectors.WithRemedy(cause, "to load the stream again, remove its bookmark from the state, and empty its table at the target")
}

func checkVersion(version int) error {
	if version == bookmarkVersion {
		return nil
	}
	return startOver(fmt.Errorf("its bookmark has format %d, and this tap reads format %d", version, bookmarkVersion))
}

// wanted is the table with the unselected columns left out of its queries.
func (s *stream) wanted() connectors.Table {
	table := s.Table
	for _, path := range s.Unselected {
		if len(path) == 1 {
			table.Omit = append(table.Omit, path[0])
		}
	}
	return table
}

func (s *stream) writeSchema(more ...connectors.Column) error {
	table := s.Table
	table.Columns = slices.Concat(protocol.OmitColumns(table.Columns, s.Unselected), more)
	if s.ReplicationKey == "" {
		return s.out.Schema(s.Stream, table)
	}
	return s.out.Schema(s.Stream, table, s.ReplicationKey)
}

// read writes a pass over the table. reached is called after each chunk, and bookmarked after each batch that has a bookmark.
func (s *stream) read(ctx context.Context, mode plan.Mode, pass *ingest.Pass, bookmarked func(json.RawMessage) error, reached func() error) error {
	reader := s.reader(mode)
	for {
		last, err := reader.Next(ctx, pass, chunkRows, func(rows ingest.Rows) error {
			if err := s.write(ctx, rows.Changes, time.Time{}); err != nil || rows.Bookmark == nil {
				return err
			}
			return bookmarked(rows.Bookmark)
		})
		if err == nil && reached != nil {
			err = reached()
		}
		if err != nil || last {
			return err
		}
	}
}

func (s *stream) reader(mode plan.Mode) *ingest.Reader {
	in := plan.Input{Name: plan.TableName{Table: s.Table.Name}, Table: s.Table, Mode: mode, Stream: s.settings, Omit: s.wanted().Omit}
	if mode == plan.ByStream {
		in.Stream.Method, in.Stream.ReplicationKey, in.Stream.Unselected, in.Omit = graph.Method(s.Method), s.ReplicationKey, s.Unselected, nil
	}
	return ingest.NewReader(in, s.source, ingest.ReaderOptions{Log: s.log, BatchRows: batchRows})
}

// write sends every one of the changes, in order. It dates a delete by committed, unless that is zero.
func (s *stream) write(ctx context.Context, changes []dataflow.Change, committed time.Time) error {
	if s.dataflow == nil {
		s.wire()
	}
	s.committed = committed
	for len(changes) > 0 {
		batch := changes
		if len(s.Table.Key) > 0 {
			batch = dataflow.Distinct(changes)
		}
		changes = changes[len(batch):]
		s.dataflow.Source(s.ID).Put(batch)
		if err := s.dataflow.Run(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// wire makes the stream's dataflow, which keeps no state: the catalog's selection, and then the stream itself as the operator that writes.
func (s *stream) wire() {
	selected := &node.Op{
		ChangedFields: func(changed []string) []string { return changed },
		NewFunc: node.Stateless(func(_ context.Context, _ *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
			return append(out, protocol.OmitFields(row, s.Unselected)), nil
		}),
	}
	s.dataflow = dataflow.New(dataflow.Strict{})
	source := s.dataflow.AddSource(&dataflow.Relation{ID: s.ID, Name: s.Table.Name, Table: s.Table.Name, Key: s.Table.Key}, nil)
	selection := s.dataflow.Add(dataflow.Spec{Operator: dataflow.RowWise(dataflow.Env{}, "catalog", selected)}, &source.Node)
	s.dataflow.Add(dataflow.Spec{Operator: s}, selection)
}

// Index implements [dataflow.Operator].
func (*stream) Index(int) state.Space { return "" }

// Apply writes a RECORD for each change.
func (s *stream) Apply(_ context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	for i := range inputs[0].Changes {
		s.out.rows++
		if err := s.writeRecord(&inputs[0].Changes[i]); err != nil {
			return dataflow.Output{}, err
		}
	}
	return dataflow.Output{}, nil
}

func (s *stream) writeRecord(change *dataflow.Change) error {
	if !change.IsDelete() {
		row := change.Rows[0].Record
		if err := row.CheckReadable(nil); err != nil {
			return s.unreadable(change.Key, err)
		}
		return s.out.Record(s.Stream, row)
	}
	if change.Key.HasUnreadable() {
		return nil // no record has had this key
	}
	// A target that does not know deletes stores this as a row.
	row := connectors.Record{Names: s.Table.Key, Values: change.Key}
	if before := protocol.OmitFields(change.Event.Before, s.Unselected); change.Event.Before.Names != nil && before.CheckReadable(nil) == nil {
		row = before
	}
	return s.out.Delete(s.Stream, row, cmp.Or(s.committed, time.Now()))
}

func (s *stream) unreadable(key connectors.Key, cause error) error {
	where := strings.TrimSpace(s.Table.Name + " " + key.Describe(s.Table.Key))
	return connectors.WithRemedy(fmt.Errorf("%s: %w", where, cause),
		"deselect the column, or mend the row; a LOG_BASED stream would meet the old row again, so also remove its bookmark from the state")
}

func (s *stream) planIncremental(ctx context.Context) (job, connectors.Findings) {
	findings := incremental.Check(ctx, s.source, s.wanted(), s.settings)
	if findings.Err() != nil {
		return nil, findings
	}
	pass := &ingest.Pass{Bookmark: s.out.given[s.ID]}
	findings.Refuse(s.reader(plan.ByKey).Begin(pass))
	return func(ctx context.Context) error {
		if err := s.writeSchema(); err != nil {
			return err
		}
		return s.read(ctx, plan.ByKey, pass, func(bookmark json.RawMessage) error { return s.setBookmark(bookmark) }, nil)
	}, findings
}

// relayBookmark holds the state of a source that keeps its own place.
type relayBookmark struct {
	State json.RawMessage `json:"source_state"`
}

func (s *stream) planRelay() (job, connectors.Findings) {
	var given relayBookmark
	err := s.readBookmark(&given)
	return func(ctx context.Context) error {
		if err := s.writeSchema(); err != nil {
			return err
		}
		return s.read(ctx, plan.ByStream, &ingest.Pass{Bookmark: given.State}, func(state json.RawMessage) error { return s.setBookmark(relayBookmark{state}) }, nil)
	}, connectors.Problem(err)
}

// fullTableBookmark has a place only while a read is unfinished. Without one it
// says null, which also replaces a place where states are merged.
type fullTableBookmark struct {
	Place *fullTablePlace `json:"full_table"`
}

type fullTablePlace struct {
	Version int `json:"version"`
	// Shape stands for the columns, key and selection that Cursor was reached with.
	Shape  string            `json:"shape"`
	Cursor connectors.Cursor `json:"cursor"`
}

func (s *stream) planFullTable() (job, connectors.Findings) {
	var given fullTableBookmark
	var after connectors.Cursor
	err, shape := s.readBookmark(&given), s.shape()
	if err == nil && given.Place != nil {
		err = checkVersion(given.Place.Version)
		if given.Place.Shape == shape {
			after = given.Place.Cursor
		}
	}
	return func(ctx context.Context) error {
		if err := s.writeSchema(); err != nil {
			return err
		}
		return s.scan(ctx, after, func(next connectors.Cursor) error {
			if next == nil {
				return s.setBookmark(fullTableBookmark{})
			}
			return s.setBookmark(fullTableBookmark{&fullTablePlace{bookmarkVersion, shape, next}})
		})
	}, connectors.Problem(err)
}

func (s *stream) shape() string {
	columns := s.Table.Columns
	if s.Table.Open {
		columns = nil // a sample, which differs from run to run
	}
	described, _ := json.Marshal(connectors.Table{Name: s.Table.Name, Columns: columns, Key: s.Table.Key}) // plain data always encodes
	sum := sha256.Sum256(fmt.Appendf(described, "%q", s.Unselected))
	return fmt.Sprintf("%x", sum[:8])
}

// scan writes the rows after a cursor, and reports each later one, which is nil at the end.
func (s *stream) scan(ctx context.Context, after connectors.Cursor, reached func(connectors.Cursor) error) error {
	pass := &ingest.Pass{Range: ingest.Range{After: after}}
	return s.read(ctx, plan.ByRereading, pass, nil, func() error { return reached(pass.After) })
}
