// Package incremental reads a table by a replication key, for flows and for the
// Singer commands alike.
//
// A [Pass] reads the rows at or past a bookmark, and says when a later bookmark
// may be stored. A bookmark is the JSON object
//
//	{"replication_key": K, "replication_key_value": V}
//
// A [connectors.SortedSource] filters and sorts the rows itself, and its order is
// trusted, since only it knows its collations. The rows of any other source are
// filtered here, with ISO 8601 text compared as instants.
//
// A row whose key is null, or cannot be compared with the bookmark, is sent in
// every pass and never moves the bookmark.
//
// A flow also has a [Reconciler], which finds the rows that were committed behind
// the bookmark, and those that were deleted.
package incremental

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/node/convert"
)

// Pass is one reading of a table, from a bookmark to the end. After an error,
// begin another from the stored bookmark.
type Pass struct {
	source connectors.Source
	table  connectors.Table
	field  field
	log    *slog.Logger
	sorted bool
	// dateOption names the setting, if any, that needs the key to be a date.
	dateOption string
	started    time.Time
	// bookmark is the one that the pass began with, and from is where it reads from.
	bookmark, from mark

	cursor connectors.Cursor
	// highest starts as the bookmark, and moved says that it has not been emitted.
	highest mark
	moved   bool
	// previous has the last row's value in each family, to check the order.
	previous [families]mark
	// odd is a value that could not be compared with the bookmark.
	odd        connectors.Value
	warnedNull bool
}

// Begin prepares a pass by stream.ReplicationKey, and reads nothing, so it also
// serves to validate a bookmark. That is nil for none.
func Begin(source connectors.Source, table connectors.Table, stream graph.Stream, bookmark json.RawMessage, log *slog.Logger) (*Pass, error) {
	f := newField(source, table, stream.ReplicationKey)
	if err := checkExists(table, f.name); err != nil && !table.Open {
		return nil, err
	}
	if err := f.checkSettings(stream); err != nil {
		return nil, err
	}
	stored, otherKey, err := f.decode(bookmark)
	if err != nil {
		return nil, err
	}
	if otherKey != "" {
		log.Warn(fmt.Sprintf("the replication key of %s has changed from %s to %s, so its bookmark is discarded", f.table, otherKey, f.name))
	}
	p := &Pass{
		source: source, table: table.Keeping(f.name), field: f, log: log, sorted: f.serverSorts || table.Sorted,
		dateOption: dateOption(stream), started: time.Now(), bookmark: stored, highest: stored,
	}
	if stream.Sorted != nil {
		p.sorted = *stream.Sorted
	}
	if p.dateOption != "" && stored.family != unordered && stored.family != dates {
		return nil, f.noDate(p.dateOption, "has the bookmark "+stored.String())
	}
	p.from = f.spelledLike(f.startingPoint(stored, stream), stored)
	return p, nil
}

// IsFromStart reports whether the pass began with no bookmark.
func (p *Pass) IsFromStart() bool { return p.bookmark.family == unordered }

// startingPoint is the later of start_date and the bookmark less the lookback.
func (f field) startingPoint(bookmark mark, stream graph.Stream) mark {
	if bookmark.family == dates {
		bookmark = f.beforeRepeatedHour(f.rewind(bookmark, stream.Lookback))
	}
	if date, ok := connectors.ParseMoment(stream.StartDate, f.zone); ok {
		if start := f.dateMark(date); bookmark.family == unordered || f.compare(start, bookmark) > 0 {
			return start
		}
	}
	return bookmark
}

// Next reads one chunk. emit gets rows, and the bookmark that may be stored once
// they are in the target, or nil if that is unchanged. The last emit of a pass
// may have no rows. Next returns an error from emit as it is.
func (p *Pass) Next(ctx context.Context, chunkRows, batchRows int, emit func(rows []connectors.Record, bookmark json.RawMessage) error) (done bool, err error) {
	request := connectors.ScanRequest{
		Table: p.table, After: p.cursor, ChunkRows: chunkRows, BatchRows: batchRows,
		Range: &connectors.KeyRange{Field: p.field.name, From: p.from.asSent()},
	}
	p.cursor, err = p.source.Scan(ctx, request, func(rows []connectors.Record) error {
		rows, disorder := p.admit(rows)
		var bookmark json.RawMessage
		// Once the order is in doubt, a later bookmark could hide rows that are still to come.
		if p.sorted && p.moved && disorder == nil {
			bookmark, p.moved = p.field.encode(p.highest), false
		}
		if len(rows) > 0 {
			if err := emit(rows, bookmark); err != nil {
				return err
			}
		}
		return disorder
	})
	if err != nil || p.cursor != nil {
		return false, err
	}
	err = p.finish(emit)
	return err == nil, err
}

// admit keeps the rows that are to be sent, up to the first that is out of order.
func (p *Pass) admit(rows []connectors.Record) ([]connectors.Record, error) {
	kept := make([]connectors.Record, 0, len(rows))
	for _, row := range rows {
		v := row.Get(p.field.name)
		m := p.field.markOf(v)
		if err := p.checkText(m); err != nil {
			return kept, err
		}
		if !p.field.serverSorts {
			if err := p.checkOrder(m); err != nil {
				return kept, err
			}
			if p.field.isBefore(m, p.from) {
				continue
			}
		}
		p.advance(v, m)
		kept = append(kept, row)
	}
	return kept, nil
}

func (p *Pass) checkOrder(m mark) error {
	if !p.sorted || m.family == unordered {
		return nil
	}
	if previous := p.previous[m.family]; previous.family != unordered && p.field.compare(m, previous) < 0 {
		return connectors.WithRemedy(fmt.Errorf("%s is not sorted by %s: %.100s comes after %.100s", p.field.table, p.field.name, m, previous),
			"set is_sorted to false, and reset the bookmark, which may be past rows that were not read")
	}
	p.previous[m.family] = m
	return nil
}

// advance takes note of a row that is sent. The bookmark may pass to another
// family at any row, since a pass reads all the rows of the families that it is not of.
func (p *Pass) advance(v connectors.Value, m mark) {
	switch {
	case v.IsNull():
		if !p.warnedNull {
			p.warnedNull = true
			p.log.Warn(fmt.Sprintf("the replication key %s is null in some rows, which are sent in every pass", p.field))
		}
	case m.family == unordered || m.family < p.highest.family || p.dateOption != "" && m.family != dates:
		p.warnOdd(v)
	case m.family > p.highest.family:
		if p.highest.family != unordered {
			p.warnOdd(p.highest.value)
		}
		p.highest, p.moved = m, true
	case m.family == texts && p.field.serverSorts:
		p.highest, p.moved = m, p.moved || m != p.highest
	case p.field.compare(m, p.highest) > 0:
		p.highest, p.moved = m, true
	}
}

func (p *Pass) warnOdd(v connectors.Value) {
	if p.odd.IsNull() {
		p.odd = v
		p.log.Warn(fmt.Sprintf("the replication key %s has values that cannot be compared with the others, such as %s; their rows are sent in every pass",
			p.field, convert.Describe(v)))
	}
}

// finish moves the bookmark of an unsorted pass. A row that changed during the
// pass may have been missed, so a date goes no further than its start.
func (p *Pass) finish(emit func([]connectors.Record, json.RawMessage) error) error {
	if p.dateOption != "" && p.highest.family != dates && !p.odd.IsNull() && !p.field.kind.IsDate() {
		return p.field.noDate(p.dateOption, "holds "+convert.Describe(p.odd))
	}
	if !p.moved {
		return nil
	}
	last := p.highest
	if start := p.field.dateMark(connectors.Instant(p.started)); last.family == dates && p.field.compare(last, start) > 0 {
		last = start
		if p.bookmark.family == dates && p.field.compare(last, p.bookmark) <= 0 {
			return nil
		}
	}
	return emit(nil, p.field.encode(p.field.spelledLike(last, p.highest)))
}

// StreamOf says how a catalog's stream is replicated. Of shared, which has the
// settings for all streams, it takes those that can apply to this one.
func StreamOf(source connectors.Source, selection protocol.Selection, shared graph.Stream) graph.Stream {
	stream := graph.Stream{
		Method: graph.Method(selection.Method), ReplicationKey: selection.ReplicationKey,
		KeyProperties: selection.KeyProperties, Unselected: selection.Unselected,
	}
	if _, keepsOwnPlace := source.(connectors.Streamer); keepsOwnPlace {
		stream.StartDate = shared.StartDate
	} else if stream.ReplicationKey != "" {
		stream.Sorted = shared.Sorted
		stream.DetectDeletes = shared.DetectDeletes && stream.Method != graph.MethodFullTable && stream.Method != graph.MethodLogBased
		if takesDates(source, selection.Table, stream.ReplicationKey) {
			stream.StartDate, stream.Lookback = shared.StartDate, shared.Lookback
		}
	}
	return stream
}

// sampleRows is how many rows Check reads to see whether text holds dates.
const sampleRows = 100

var errSampled = errors.New("the sample is complete")

// Check finds what is wrong with reading a table by stream.ReplicationKey.
func Check(ctx context.Context, source connectors.Source, table connectors.Table, stream graph.Stream) connectors.Findings {
	var findings connectors.Findings
	f := newField(source, table, stream.ReplicationKey)
	if err := checkExists(table, f.name); err != nil {
		findings.RefuseIfCertain(!table.Open, err)
		if !table.Open {
			return findings
		}
	}
	findings.Refuse(f.checkSettings(stream))
	if findings.Err() != nil {
		return findings
	}
	if option := dateOption(stream); option != "" && (!f.kind.IsDate() || f.loose) {
		findings.Refuse(f.checkSample(ctx, source, table, option))
	}
	if sorted, ok := source.(connectors.SortedSource); ok {
		indexed, err := sorted.IsIndexed(ctx, table, f.name)
		findings.Refuse(err)
		if err == nil && !indexed {
			findings.Warn("no index is known to serve the replication key %s, so every pass may read the whole table", f)
		}
	}
	if f.kind == connectors.KindText && !f.readsDateText() {
		findings.Warn("the replication key %s is text, and is compared as text: any dates in it need one spelling and one zone", f)
	}
	return findings
}

// takesDates reports whether start_date and lookback can apply to a replication key.
func takesDates(source connectors.Source, table connectors.Table, replicationKey string) bool {
	return newField(source, table, replicationKey).holds(dates)
}

func checkExists(table connectors.Table, name string) error {
	if connectors.ColumnIndex(table.Columns, name) >= 0 || table.Open && len(table.Columns) == 0 {
		return nil
	}
	return fmt.Errorf("%s has no field %q to be the replication key%s", table.Name, name, spell.Hint(name, connectors.ColumnNames(table.Columns)))
}

// checkSettings makes the checks that need no rows.
func (f field) checkSettings(stream graph.Stream) error {
	if f.kind != connectors.KindAny && familyOf(f.kind) == unordered {
		return connectors.WithRemedy(fmt.Errorf("%s is of type %s, which cannot be a replication key", f, f.kind),
			"choose a date-time or a number that grows whenever a row changes")
	}
	if stream.Lookback < 0 {
		return fmt.Errorf("lookback is %s, and cannot be negative", stream.Lookback)
	}
	if _, ok := connectors.ParseMoment(stream.StartDate, time.UTC); !ok && stream.StartDate != "" {
		return fmt.Errorf("start_date is %.100q: want an ISO 8601 date or date-time, such as 2025-01-31 or 2025-01-31T08:30:00Z", stream.StartDate)
	}
	if option := dateOption(stream); option != "" && !f.holds(dates) {
		return f.noDate(option, "is of type "+f.kind.String())
	}
	return nil
}

// dateOption names a setting that needs the key to be a date, if one is given.
func dateOption(stream graph.Stream) string {
	switch {
	case stream.StartDate != "":
		return "start_date"
	case stream.Lookback != 0:
		return "lookback"
	default:
		return ""
	}
}

func (f field) noDate(option, found string) error {
	return connectors.WithRemedy(fmt.Errorf("%s needs a replication key that is a date, and %s %s", option, f, found),
		"leave out %s, or choose another replication key", option)
}

// checkSample refuses a field whose first rows have values, of which none is a date.
func (f field) checkSample(ctx context.Context, source connectors.Source, table connectors.Table, option string) error {
	var refusal error
	request := connectors.ScanRequest{Table: table.Keeping(f.name), ChunkRows: sampleRows, BatchRows: sampleRows}
	_, err := source.Scan(ctx, request, func(rows []connectors.Record) error {
		for _, row := range rows {
			v := row.Get(f.name)
			if f.markOf(v).family == dates {
				refusal = nil
				break
			}
			if !v.IsNull() && v.String() != "" {
				refusal = f.noDate(option, "holds "+convert.Describe(v))
			}
		}
		return errSampled
	})
	if err != nil && !errors.Is(err, errSampled) {
		return err
	}
	return refusal
}
