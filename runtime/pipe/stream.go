package pipe

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/singer"
	"tap/runtime/graph"
	"tap/runtime/incremental"
)

// bookmarkVersion is the format of what a tap keeps in a bookmark beside Singer's own fields.
const bookmarkVersion = 1

// stream is a selected stream on its way out. Its Table is the schema of the
// rows being read, which for a log may be a past one.
type stream struct {
	singer.Selection
	settings graph.Stream
	source   connectors.Source
	out      *output
	log      *slog.Logger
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
	table.Columns = slices.Concat(singer.OmitColumns(table.Columns, s.Unselected), more)
	if s.ReplicationKey == "" {
		return s.out.Schema(s.Stream, table)
	}
	return s.out.Schema(s.Stream, table, s.ReplicationKey)
}

func (s *stream) writeRows(rows []connectors.Record) error {
	for _, row := range rows {
		if err := s.writeChange(connectors.Change{Row: row}, time.Time{}); err != nil {
			return err
		}
	}
	return nil
}

// writeChange dates a delete by committed, unless that is zero.
func (s *stream) writeChange(change connectors.Change, committed time.Time) error {
	if s.out.rows++; change.Op != connectors.OpDelete {
		row := singer.OmitFields(change.Row, s.Unselected)
		if err := row.CheckReadable(nil); err != nil {
			return s.unreadable(change.Row, err)
		}
		return s.out.Record(s.Stream, row)
	}
	if change.Key.HasUnreadable() {
		return nil // no record has had this key
	}
	if committed.IsZero() {
		committed = time.Now()
	}
	// A target that does not know deletes stores this as a row.
	row := connectors.Record{Names: s.Table.Key, Values: change.Key}
	if before := singer.OmitFields(change.Before, s.Unselected); change.Before.Names != nil && before.CheckReadable(nil) == nil {
		row = before
	}
	return s.out.Delete(s.Stream, row, committed)
}

func (s *stream) unreadable(row connectors.Record, cause error) error {
	where := strings.TrimSpace(s.Table.Name + " " + row.Key(s.Table.Key).Describe(s.Table.Key))
	return connectors.WithRemedy(fmt.Errorf("%s: %w", where, cause),
		"deselect the column, or mend the row; a LOG_BASED stream would meet the old row again, so also remove its bookmark from the state")
}

func (s *stream) planIncremental(ctx context.Context) (job, connectors.Findings) {
	findings := incremental.Check(ctx, s.source, s.wanted(), s.settings)
	if findings.Err() != nil {
		return nil, findings
	}
	pass, err := incremental.Begin(s.source, s.wanted(), s.settings, s.out.given[s.ID], s.log)
	findings.Refuse(err)
	emit := func(rows []connectors.Record, bookmark json.RawMessage) error {
		if err := s.writeRows(rows); err != nil || bookmark == nil {
			return err
		}
		return s.setBookmark(bookmark)
	}
	return func(ctx context.Context) error {
		err := s.writeSchema()
		for done := false; !done && err == nil; {
			done, err = pass.Next(ctx, chunkRows, batchRows, emit)
		}
		return err
	}, findings
}

// relayBookmark holds the state of a source that keeps its own place.
type relayBookmark struct {
	State json.RawMessage `json:"source_state"`
}

func (s *stream) planRelay(source connectors.Streamer) (job, connectors.Findings) {
	var given relayBookmark
	err := s.readBookmark(&given)
	request := connectors.StreamRequest{
		Table: s.Table, Method: s.Method, ReplicationKey: s.ReplicationKey, StartDate: s.settings.StartDate,
		Unselected: s.Unselected, State: given.State, BatchRows: batchRows,
	}
	return func(ctx context.Context) error {
		if err := s.writeSchema(); err != nil {
			return err
		}
		return source.ReadStream(ctx, request, s.relay)
	}, connectors.Problem(err)
}

func (s *stream) relay(batch connectors.StreamBatch) error {
	for _, change := range batch.Changes {
		if err := s.writeChange(change, time.Time{}); err != nil {
			return err
		}
	}
	if batch.State == nil {
		return nil
	}
	return s.setBookmark(relayBookmark{batch.State})
}
