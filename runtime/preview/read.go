package preview

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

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
	// errFull ends one at maxHeldBytes.
	errFull         = errors.New("a preview holds no more in memory")
	errUnsearchable = errors.New("the source cannot be searched")
)

// maxHeldBytes bounds the rows that are kept of a search, or of a child that cannot be searched.
const maxHeldBytes = 256 << 20

func sizeOf(changes []dataflow.Change) (bytes int) {
	for _, change := range changes {
		for _, row := range change.Rows {
			bytes += row.Record.Size()
		}
	}
	return bytes
}

// emitter takes the rows of a read, and ends it with an error.
type emitter = func([]dataflow.Change) error

// reading is one way to read a feed.
type reading func(context.Context, emitter) error

// feed is where a route's rows come from: a table, or a summary of other routes.
type feed interface {
	// scan gives all of them.
	scan(ctx context.Context, emit emitter) error
	// pick gives those that Options.Key or Options.Steps may follow.
	pick(ctx context.Context, emit emitter) error
	// search gives those that come of the table's rows which meet the conditions, and perhaps others.
	search(ctx context.Context, searches []lookup.Search, emit emitter) error
	// mayRepeat reports whether the last read could give a key again, in a later version.
	mayRepeat() bool
}

func searching(f feed, searches []lookup.Search) reading {
	return func(ctx context.Context, emit emitter) error { return f.search(ctx, searches, emit) }
}

// table is the feed of an input. Each read has a reader of its own.
type table struct {
	run    *run
	input  plan.Input
	reader *reader
}

func (t *table) open(ctx context.Context) error {
	source, err := t.run.conns.SourceOf(ctx, t.input)
	t.reader = &reader{Reader: ingest.NewReader(t.input, source, ingest.ReaderOptions{Log: t.run.log, BatchRows: batchRows}), run: t.run}
	return err
}

func (t *table) mayRepeat() bool { return t.reader.MayRepeat() }

func (t *table) scan(ctx context.Context, emit emitter) error {
	if err := t.open(ctx); err != nil {
		return err
	}
	return t.reader.scan(ctx, emit)
}

func (t *table) pick(ctx context.Context, emit emitter) error {
	if !t.run.chooses(t.input.Name) {
		return nil
	}
	if t.run.Key == "" {
		return t.scan(ctx, emit)
	}
	if err := t.open(ctx); err != nil {
		return err
	}
	return t.reader.pick(ctx, t.run.Key, emit)
}

func (t *table) search(ctx context.Context, searches []lookup.Search, emit emitter) error {
	if err := t.open(ctx); err != nil {
		return err
	}
	matcher, ok := t.reader.matcher()
	if !ok {
		return errUnsearchable
	}
	rows, err := t.reader.search(ctx, matcher, searches)
	return cmp.Or(emit(rows), err)
}

// reader reads one input, within the bounds of a preview.
type reader struct {
	*ingest.Reader
	run *run
	// count numbers the rows of a table that has no key.
	count int64
}

// identify refuses what the flow would of the rows' keys. seen has those of the same read.
func (r *reader) identify(seen *state.Txn, rows []dataflow.Change) error {
	before := r.count
	r.count += int64(len(rows))
	return r.Identify(seen, rows, before)
}

// scan reads the table from its start, as a first load would. It ends with
// errBound if the table has more rows than may be read.
func (r *reader) scan(ctx context.Context, emit emitter) (err error) {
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
// with errBound if the source has passed too many, or with errFull.
func (r *reader) search(ctx context.Context, matcher connectors.Matcher, searches []lookup.Search) (found []dataflow.Change, err error) {
	widest := slices.MaxFunc(searches, func(a, b lookup.Search) int { return len(a.Values) - len(b.Values) })
	var others []connectors.Condition
	for _, other := range searches {
		if other.Field != widest.Field && len(other.Values) <= connectors.MaxConditionValues {
			others = append(others, spell(other))
		}
	}
	var short error
	size := 0
	for values := range slices.Chunk(widest.Values, connectors.MaxConditionValues) {
		part := widest
		part.Values = values
		request := connectors.MatchRequest{Table: r.Schema, Conditions: append(slices.Clip(others), spell(part)), Limit: r.run.Scan + 1}
		meets, read := test(part), 0
		err := matcher.Match(ctx, request, func(records []connectors.Record) error {
			read += len(records)
			changes := r.Changes(slices.DeleteFunc(records, func(row connectors.Record) bool { return !meets(row) }))
			found, size = append(found, changes...), size+sizeOf(changes)
			if size > maxHeldBytes {
				return errFull
			}
			return nil
		})
		if errors.Is(err, errFull) {
			short = errFull
			break
		} else if err != nil {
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

// pick emits the row with the key that the user wrote, if the table has it. A
// row of a table with no key is picked by its number.
func (r *reader) pick(ctx context.Context, text string, emit emitter) error {
	zone := time.UTC
	if zoned, ok := r.Source.(connectors.Zoned); ok {
		zone = zoned.Zone()
	}
	conditions := parseKey(text, r.Table.Key, zone)
	if conditions == nil {
		return nil
	}
	choose := func(rows []dataflow.Change) error {
		i := slices.IndexFunc(rows, func(row dataflow.Change) bool { return hasKey(row.Key, conditions) })
		if i < 0 {
			return nil
		}
		if err := emit(rows[i : i+1]); err != nil {
			return err
		}
		return errEnough
	}
	if _, peekOnly := r.Source.(connectors.PeekOnly); peekOnly && len(r.Table.Key) > 0 {
		records, err := r.Source.Fetch(ctx, r.Schema, keysOf(conditions))
		return cmp.Or(err, choose(r.Changes(records)))
	}
	matcher, ok := r.matcher()
	if !ok || len(r.Table.Key) == 0 {
		return r.scan(ctx, choose)
	}
	searches := make([]lookup.Search, len(conditions))
	for i, condition := range conditions {
		searches[i].Condition = condition
	}
	rows, err := r.search(ctx, matcher, searches)
	if chosen := choose(rows); chosen != nil {
		return chosen
	}
	return err
}

// keysOf lists every key that meets the conditions, of which there is one for each field.
func keysOf(conditions []connectors.Condition) (keys []connectors.Key) {
	if len(conditions) == 0 {
		return []connectors.Key{nil}
	}
	rests := keysOf(conditions[1:])
	for _, v := range conditions[0].Values {
		for _, rest := range rests {
			keys = append(keys, append(connectors.Key{v}, rest...))
		}
	}
	return keys
}

func hasKey(key connectors.Key, conditions []connectors.Condition) bool {
	for i, condition := range conditions {
		if !slices.ContainsFunc(condition.Values, func(v connectors.Value) bool { return connectors.Key{v}.ID() == key[i:i+1].ID() }) {
			return false
		}
	}
	return true
}

// parseKey reads a value for each of the key's fields, with or without its name.
// It gives nil if they do not pair up.
func parseKey(text string, fields []string, zone *time.Location) []connectors.Condition {
	if len(fields) == 0 {
		fields = []string{"row"}
	}
	parts := []string{text}
	if len(fields) > 1 {
		list := csv.NewReader(strings.NewReader(text))
		list.LazyQuotes, list.TrimLeadingSpace = true, true
		parts, _ = list.Read()
		if len(parts) != len(fields) {
			return nil
		}
	}
	conditions := make([]connectors.Condition, len(fields))
	for i, field := range fields {
		part := parts[i]
		if named := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(part, field+"=") }); named >= 0 {
			part = parts[named][len(field)+1:]
		}
		conditions[i] = connectors.Condition{Field: field, Values: meanings(part, zone)}
	}
	return conditions
}

// meanings lists the values that are printed as text.
func meanings(text string, zone *time.Location) []connectors.Value {
	values := []connectors.Value{connectors.Text(text)}
	if v, err := connectors.ParseJSON(text); err == nil && !v.IsNull() {
		values = append(values, v)
	}
	if moment, ok := connectors.ParseMoment(text, zone); ok {
		values = append(values, moment)
	}
	if id, err := hex.DecodeString(text); err == nil && len(id) == len([12]byte{}) {
		values = append(values, connectors.ObjectID([12]byte(id)))
	}
	if id, err := uuid.Parse(text); err == nil {
		values = append(values, connectors.UUID(id))
	}
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		values = append(values, connectors.Bytes(data))
	}
	return values
}

// ErrNoSuchKey is wrapped by the error for an [Options.Key] that no row has.
var ErrNoSuchKey = errors.New("no source row has the key")

func errNoSuchKey(text string, routes []*plan.Route) error {
	missing := fmt.Errorf("%w %q", ErrNoSuchKey, text)
	switch {
	case len(routes) != 1:
		return missing
	case len(routes[0].Root.Table.Key) == 0:
		return connectors.WithRemedy(missing, "%s has no key, so give a row's number, from 1", routes[0].Root.Name)
	}
	return connectors.WithRemedy(missing, "the key of %s is %s", routes[0].Root.Name, strings.Join(routes[0].Root.Table.Key, ","))
}
