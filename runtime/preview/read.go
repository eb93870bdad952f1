package preview

import (
	"context"
	"errors"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/ingest"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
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

// reader reads one input, within the bounds of a preview.
type reader struct {
	*ingest.Reader
	run *run
	// count numbers the rows of a table that has no key.
	count int64
}

func (r *run) newReader(ctx context.Context, in plan.Input) (*reader, error) {
	source, err := r.conns.SourceOf(ctx, in)
	return &reader{Reader: ingest.NewReader(in, source, ingest.ReaderOptions{Log: r.log, BatchRows: batchRows}), run: r}, err
}

// identify refuses what the flow would of the rows' keys. seen has those of the same read.
func (r *reader) identify(seen *state.Txn, rows []dataflow.Change) error {
	before := r.count
	r.count += int64(len(rows))
	return r.Identify(seen, rows, before)
}

// scan reads the table from its start, as a first load would. It ends with
// errBound if the table has more rows than may be read.
func (r *reader) scan(ctx context.Context, emit func([]dataflow.Change) error) (err error) {
	left, seen, pass := r.run.Scan, state.Scratch(), &ingest.Pass{InKeyOrder: !r.skipsOldRows()}
	take := func(rows ingest.Rows) error {
		allowed := rows.Changes[:min(len(rows.Changes), left)]
		if err := r.identify(seen, allowed); err != nil {
			return err
		}
		left -= len(allowed)
		if err := emit(allowed); err != nil || len(allowed) == len(rows.Changes) {
			return err
		}
		return errBound
	}
	for size, last := batchRows, false; !last && err == nil; size = min(size*growth, maxChunkRows) {
		last, err = r.Next(ctx, pass, size, take)
	}
	return err
}

func (r *reader) skipsOldRows() bool { return r.Mode == plan.ByKey && r.Stream.StartDate != "" }

// matcher gives the source's own search, if that finds what a load would read.
func (r *reader) matcher() (connectors.Matcher, bool) {
	matcher, ok := r.Source.(connectors.Matcher)
	return matcher, ok && !r.skipsOldRows()
}

// search finds the rows that meet the conditions, and perhaps others. It ends
// with errBound if the source has passed too many.
func (r *reader) search(ctx context.Context, matcher connectors.Matcher, searches []lookup.Search) (found []dataflow.Change, err error) {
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
		request := connectors.MatchRequest{Table: r.Schema, Conditions: append(slices.Clip(others), spell(part)), Limit: r.run.Scan + 1}
		meets, read := test(part), 0
		err := matcher.Match(ctx, request, func(records []connectors.Record) error {
			read += len(records)
			found = append(found, r.Changes(slices.DeleteFunc(records, func(row connectors.Record) bool { return !meets(row) }))...)
			return nil
		})
		if err != nil {
			return nil, err
		} else if read == request.Limit {
			short = errBound
		}
	}
	if err := r.identify(state.Scratch(), found); err != nil {
		return nil, err
	}
	return ingest.LastOfEach(found), short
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
