package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/incremental"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
)

// A scan starts with a chunk of one batch, and asks for more at a time as it goes on.
const (
	batchRows    = 500
	maxChunkRows = 32_000
)

var (
	// errEnough ends a read that has found what it was for.
	errEnough = errors.New("enough rows")
	// errBound ends a read at Options.Scan.
	errBound = errors.New("too many rows")
)

// sourceRow is a row as it was read. A stream may also say that one is gone.
type sourceRow struct {
	id      string
	key     connectors.Key
	record  connectors.Record
	deleted bool
}

// reader reads one input.
type reader struct {
	plan.Input
	run    *run
	source connectors.Source
	// count numbers the rows of a table that has no key.
	count int64
}

func (r *run) newReader(ctx context.Context, in plan.Input) (*reader, error) {
	source, err := r.conns.SourceOf(ctx, in)
	in.Table.Omit = in.Omit
	return &reader{Input: in, run: r, source: source}, err
}

func (r *reader) describe(key connectors.Key) string {
	if len(r.Table.Key) == 0 {
		return fmt.Sprintf("%s row %s", r.Name, key.Describe(nil))
	}
	return r.Name.String() + " " + key.Describe(r.Table.Key)
}

func (r *reader) identify(records []connectors.Record) []sourceRow {
	rows := make([]sourceRow, len(records))
	for i, record := range records {
		key := record.Key(r.Table.Key)
		if r.count++; len(key) == 0 {
			key = connectors.Key{connectors.Int(r.count)}
		}
		rows[i] = sourceRow{id: key.ID(), key: key, record: record}
	}
	return rows
}

// mayRepeat reports whether a row may come again, in a later version.
func (r *reader) mayRepeat() bool {
	_, isFile := r.source.(connectors.Versioned)
	return r.Mode.IsIncremental() || r.Table.Sequential && !isFile && r.Read.Query == ""
}

// checkKeys refuses what the flow would of a key that no index vouches for.
func (r *reader) checkKeys(rows []sourceRow, seen map[string]bool) error {
	for i := 0; i < len(rows) && (r.Table.KeyDeclared || r.Table.Sequential) && len(r.Table.Key) > 0; i++ {
		switch row := rows[i]; {
		case row.key.HasNull():
			return connectors.WithRemedy(errors.New("the key of a row is null or missing"), "mend the row, or name another key")
		case r.mayRepeat():
		case seen[row.id]:
			return connectors.WithRemedy(fmt.Errorf("two rows have %s", row.key.Describe(r.Table.Key)), "remove one of them, or name a key that is unique")
		default:
			seen[row.id] = true
		}
	}
	return nil
}

// scan reads the table from its start, as a first load would. It ends with
// errBound if the table has more rows than may be read.
func (r *reader) scan(ctx context.Context, emit func([]sourceRow) error) error {
	left, seen, limiter := r.run.Scan, map[string]bool{}, rate.NewLimiter(rate.Inf, batchRows)
	if perSecond := r.Read.Tuning.MaxRowsPerSecond; perSecond > 0 {
		limiter = rate.NewLimiter(rate.Limit(perSecond), batchRows)
	}
	return r.pass(ctx, func(rows []sourceRow) error {
		if err := await.Sleep(ctx, limiter.ReserveN(time.Now(), min(len(rows), batchRows)).Delay()); err != nil {
			return err
		}
		allowed := rows[:min(len(rows), left)]
		if err := r.checkKeys(allowed, seen); err != nil {
			return err
		}
		left -= len(allowed)
		if err := emit(allowed); err != nil || len(allowed) == len(rows) {
			return err
		}
		return errBound
	})
}

func (r *reader) pass(ctx context.Context, emit func([]sourceRow) error) (err error) {
	emitRecords := func(records []connectors.Record) error { return emit(r.identify(records)) }
	switch {
	case r.Mode == plan.ByStream:
		return r.stream(ctx, emit)
	case r.skipsOldRows():
		pass, err := incremental.Begin(r.source, r.Table, r.Stream, nil, r.run.log)
		for done := false; err == nil && !done; {
			done, err = pass.Next(ctx, batchRows, batchRows, func(records []connectors.Record, _ json.RawMessage) error { return emitRecords(records) })
		}
		return err
	}
	request := connectors.ScanRequest{Table: r.Table, ChunkRows: batchRows, BatchRows: batchRows}
	for more := true; more; more = err == nil && request.After != nil {
		request.After, err = r.source.Scan(ctx, request, emitRecords)
		request.ChunkRows = min(request.ChunkRows*growth, maxChunkRows)
	}
	return err
}

func (r *reader) skipsOldRows() bool { return r.Mode == plan.ByKey && r.Stream.StartDate != "" }

func (r *reader) stream(ctx context.Context, emit func([]sourceRow) error) error {
	request := connectors.StreamRequest{
		Table: r.Table, Method: string(r.Stream.Method), ReplicationKey: r.Stream.ReplicationKey, StartDate: r.Stream.StartDate,
		Unselected: r.Stream.Unselected, BatchRows: batchRows,
	}
	return r.source.(connectors.Streamer).ReadStream(ctx, request, func(batch connectors.StreamBatch) error {
		var rows []sourceRow
		for _, change := range batch.Changes {
			if change.Op == connectors.OpDelete {
				rows = append(rows, sourceRow{id: change.Key.ID(), key: change.Key, deleted: true})
			} else {
				rows = append(rows, r.identify([]connectors.Record{change.Row})...)
			}
		}
		return emit(rows)
	})
}

// matcher gives the source's own search, if that finds what a load would read.
func (r *reader) matcher() (connectors.Matcher, bool) {
	matcher, ok := r.source.(connectors.Matcher)
	return matcher, ok && !r.skipsOldRows()
}

// search finds the rows that meet the conditions, and perhaps others. It ends
// with errBound if the source has passed too many.
func (r *reader) search(ctx context.Context, matcher connectors.Matcher, searches []lookup.Search) (found []sourceRow, err error) {
	widest := slices.MaxFunc(searches, func(a, b lookup.Search) int { return len(a.Values) - len(b.Values) })
	var others []connectors.Condition
	for _, other := range searches {
		if other.Field != widest.Field && len(other.Values) <= connectors.MaxConditionValues {
			others = append(others, spell(other))
		}
	}
	var short error
	for values := range slices.Chunk(widest.Values, connectors.MaxConditionValues) {
		part := widest
		part.Values = values
		request := connectors.MatchRequest{Table: r.Table, Conditions: append(slices.Clip(others), spell(part)), Limit: r.run.Scan + 1}
		meets, read := test(part), 0
		err := matcher.Match(ctx, request, func(records []connectors.Record) error {
			read += len(records)
			found = append(found, slices.DeleteFunc(r.identify(records), func(row sourceRow) bool { return !meets(row.record) })...)
			return nil
		})
		if err != nil {
			return nil, err
		} else if read == request.Limit {
			short = errBound
		}
	}
	if err := r.checkKeys(found, map[string]bool{}); err != nil {
		return nil, err
	}
	return found, short
}

func spell(search lookup.Search) connectors.Condition {
	if search.Spell != nil {
		search.Where = search.Spell(search.Values)
	}
	return search.Condition
}

// test applies a condition exactly, unless only the source can.
func test(condition lookup.Search) func(connectors.Record) bool {
	if condition.Spell != nil {
		return func(connectors.Record) bool { return true }
	}
	ids := map[string]bool{}
	for _, v := range condition.Values {
		ids[connectors.Key{v}.ID()] = true
	}
	return func(record connectors.Record) bool {
		return ids[connectors.Key{node.Get(record, condition.Field)}.ID()]
	}
}
