package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/dataflow"
	"tap/runtime/incremental"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
	"tap/runtime/watchdog"
)

// Reader reads one input's table, in whichever way its source and mode call for.
type Reader struct {
	plan.Input
	ReaderOptions
	Source connectors.Source
	// Schema is the table as the source is asked for it.
	Schema connectors.Table
	// limiter is nil unless max_rows_per_second is set.
	limiter *rate.Limiter
}

// ReaderOptions are a reader's settings.
type ReaderOptions struct {
	Log *slog.Logger
	// BatchRows is the most rows in a batch.
	BatchRows int
	// Watchdog may be nil.
	Watchdog *watchdog.Watchdog
	// table is nil for one that the flow sees just as the plan describes it.
	table *table
}

// NewReader reads nothing yet.
func NewReader(in plan.Input, source connectors.Source, options ReaderOptions) *Reader {
	options.Watchdog = cmp.Or(options.Watchdog, watchdog.New(0))
	options.table = cmp.Or(options.table, &table{tableProgress: tableProgress{Name: in.Name, Schema: in.Table}})
	r := &Reader{Input: in, ReaderOptions: options, Source: source, Schema: options.table.Schema}
	r.Schema.Omit = in.Omit
	if in.Mode != plan.ByLog && in.Table.KeyDeclared {
		r.Schema.Key, r.Schema.KeyDeclared = in.Table.Key, true
	}
	if perSecond := in.Read.Tuning.MaxRowsPerSecond; perSecond > 0 {
		r.limiter = rate.NewLimiter(rate.Limit(perSecond), options.BatchRows)
	}
	return r
}

// Range is a part of a table in key order. The zero value is all of it.
type Range struct {
	After connectors.Cursor `json:"after,omitempty"`
	Until connectors.Cursor `json:"until,omitempty"`
}

// Pass is a read of a table from some point to its end. The zero value reads it all.
type Pass struct {
	// Range is what a scan has yet to read. Each chunk moves it on.
	Range
	// Bookmark is where an incremental input begins.
	Bookmark json.RawMessage
	// InKeyOrder asks for a scan even of a table that has a replication key.
	InKeyOrder bool
	// CanWait is [connectors.ScanRequest.CanWait], and HadRows [connectors.StreamRequest.HadRows].
	CanWait, HadRows bool

	byKey *incremental.Pass
}

// Rows is one batch of a pass. A key may come twice where [Reader.MayRepeat].
type Rows struct {
	Changes []dataflow.Change
	// Bookmark, unless nil, may be stored once the changes are in the targets.
	Bookmark json.RawMessage
	// NewVersion and Whole are those of a [connectors.StreamBatch].
	NewVersion, Whole bool
	// records is the rows as the source gave them, in a pass by key.
	records []connectors.Record
}

// Begin vets a pass's bookmark, and reads nothing. Next calls it if need be.
func (r *Reader) Begin(pass *Pass) (err error) {
	if r.Mode == plan.ByKey && !pass.InKeyOrder && pass.byKey == nil {
		pass.byKey, err = incremental.Begin(r.Source, r.Schema, r.Stream, pass.Bookmark, r.Log)
	}
	return err
}

// Next reads a chunk of about that many rows, and reports whether that was the last.
// It returns an error from emit as it is. Scans of different ranges may overlap.
func (r *Reader) Next(ctx context.Context, pass *Pass, chunkRows int, emit func(Rows) error) (last bool, err error) {
	if err := r.Begin(pass); err != nil {
		return false, err
	}
	reading, call := r.watch(ctx)
	defer call.End()
	hand := func(rows Rows) error {
		defer call.Pause()()
		if err := r.throttle(ctx, len(rows.Changes)); err != nil {
			return err
		}
		return emit(rows)
	}
	switch {
	case r.Mode == plan.ByStream:
		return true, r.readStream(reading, pass, hand)
	case pass.byKey != nil:
		return pass.byKey.Next(reading, chunkRows, r.BatchRows, func(records []connectors.Record, bookmark json.RawMessage) error {
			return hand(Rows{Changes: r.Changes(records), Bookmark: bookmark, records: records})
		})
	}
	request := connectors.ScanRequest{Table: r.Schema, After: pass.After, Until: pass.Until, ChunkRows: chunkRows, BatchRows: r.BatchRows, CanWait: pass.CanWait}
	next, err := r.Source.Scan(reading, request, func(records []connectors.Record) error { return hand(Rows{Changes: r.Changes(records)}) })
	if err != nil {
		return false, err
	}
	pass.After = next
	return next == nil, nil
}

func (r *Reader) readStream(ctx context.Context, pass *Pass, emit func(Rows) error) error {
	request := connectors.StreamRequest{
		Table: r.Schema, Method: string(r.Stream.Method), ReplicationKey: r.Stream.ReplicationKey, StartDate: r.Stream.StartDate,
		Unselected: r.Stream.Unselected, State: pass.Bookmark, BatchRows: r.BatchRows, HadRows: pass.HadRows,
	}
	return r.Source.(connectors.Streamer).ReadStream(ctx, request, func(batch connectors.StreamBatch) error {
		rows := Rows{Changes: make([]dataflow.Change, len(batch.Changes)), Bookmark: batch.State, NewVersion: batch.NewVersion, Whole: batch.Whole}
		for i, change := range batch.Changes {
			rows.Changes[i] = ChangeOf(change)
		}
		return emit(rows)
	})
}

// fetch reads some rows again, which are given as deletes. Each comes back as it is now, or as it was given.
func (r *Reader) fetch(ctx context.Context, wanted []dataflow.Change) ([]dataflow.Change, error) {
	keys := make([]connectors.Key, len(wanted))
	missing := make(map[string]dataflow.Change, len(wanted))
	for i, change := range wanted {
		keys[i], missing[change.ID] = change.Key, change
	}
	ctx, call := r.watch(ctx)
	defer call.End()
	records, err := r.Source.Fetch(ctx, r.Schema, keys)
	if err != nil {
		return nil, err
	}
	// A row whose key the server only takes for equal has its own change to come.
	var changes []dataflow.Change
	for _, change := range r.Changes(records) {
		if asked, ok := missing[change.ID]; ok {
			change.Attempts = asked.Attempts
			changes = append(changes, change)
			delete(missing, change.ID)
		}
	}
	for _, change := range missing {
		if r.Table.KeyDeclared && change.Key.HasNull() {
			return nil, r.errNullKey(change.Key)
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// watch notes a read. Only one that resumes by key is given up if it stalls.
func (r *Reader) watch(ctx context.Context) (context.Context, *watchdog.Call) {
	return r.Watchdog.Begin(ctx, "read "+r.Name.String(), !r.isKeyless() && !r.Table.Sequential && !r.Table.KeyDeclared)
}

func (r *Reader) throttle(ctx context.Context, rows int) error {
	for ; r.limiter != nil && rows > 0; rows -= r.limiter.Burst() {
		if err := await.Sleep(ctx, r.limiter.ReserveN(time.Now(), min(rows, r.limiter.Burst())).Delay()); err != nil {
			return err
		}
	}
	return nil
}

// Changes makes upserts of rows that were read from the table.
func (r *Reader) Changes(records []connectors.Record) []dataflow.Change {
	changes, rows := make([]dataflow.Change, len(records)), make([]node.Row, len(records))
	for i, record := range records {
		c := &changes[i]
		c.Key = record.Key(r.Schema.Key)
		rows[i].Record = r.table.view(record)
		c.ID, c.Rows, c.Event.Op = c.Key.ID(), rows[i:i+1:i+1], connectors.OpRead
	}
	return changes
}

// ChangeOf converts a change from a log or a stream.
func ChangeOf(change connectors.Change) dataflow.Change {
	c := dataflow.Change{
		ID: change.Key.ID(), Key: change.Key, Changed: change.Changed, New: change.Op == connectors.OpInsert,
		Event: node.Event{Op: change.Op, Before: change.Before},
	}
	if change.Op != connectors.OpDelete {
		c.Rows = []node.Row{{Record: change.Row}}
	}
	return c
}

// Identify numbers rows that have no key, and checks a key that no index vouches
// for. before counts the rows that the pass has given so far, whose keys txn has.
func (r *Reader) Identify(txn *state.Txn, changes []dataflow.Change, before int64) error {
	switch {
	case r.isKeyless():
		for i := range changes {
			c := &changes[i]
			c.Key = connectors.Key{connectors.Int(before + int64(i) + 1)}
			c.ID = c.Key.ID()
		}
		return nil
	case !r.Table.KeyDeclared && !r.Table.Sequential:
		return nil
	}
	scanned, mayRepeat := state.Named(r.ID+"/scanned"), r.MayRepeat()
	if before == 0 && len(changes) > 0 && !mayRepeat {
		txn.Clear(scanned)
	}
	for i := range changes {
		c := &changes[i]
		if c.Key.HasNull() {
			return r.errNullKey(c.Key)
		}
		if mayRepeat {
			continue
		}
		if txn.Has(scanned, "", c.ID) {
			return connectors.WithRemedy(fmt.Errorf("%s has two rows with %s", r.Name, r.Relation().DescribeKey(c.Key)), "remove one of them, or name a key that is unique")
		}
		txn.Set(scanned, "", c.ID, nil)
	}
	return nil
}

func (r *Reader) errNullKey(key connectors.Key) error {
	return connectors.WithRemedy(fmt.Errorf("%s: the key is null or missing", r.Relation().Describe(key)), "mend the row and start the flow again, or name another key")
}

// MayRepeat reports whether a pass may give a row again, in a later version. A
// file or a query is read at one moment, so a repeat there is another row.
func (r *Reader) MayRepeat() bool { return r.Mode.IsIncremental() || r.isRemoteStream() }

// isRemoteStream is true of an API's or a tap's stream.
func (r *Reader) isRemoteStream() bool {
	return r.Table.Sequential && !r.isFile() && r.Read.Query == ""
}

func (r *Reader) isFile() bool {
	_, versioned := r.Source.(connectors.Versioned)
	return versioned
}

// isKeyless means that rows are known only by their place in a scan.
func (r *Reader) isKeyless() bool { return len(r.Table.Key) == 0 }

// version is empty for a source that cannot tell whether a table has changed.
func (r *Reader) version(ctx context.Context) (string, error) {
	versioned, ok := r.Source.(connectors.Versioned)
	if !ok {
		return "", nil
	}
	version, err := versioned.Version(ctx, r.Name.Table)
	if err != nil {
		return "", fmt.Errorf("look for changes: %w", err)
	}
	return version, nil
}

// LastOfEach keeps each key's last change, in the place of its first.
func LastOfEach(changes []dataflow.Change) []dataflow.Change {
	index := make(map[string]int, len(changes))
	kept := changes[:0]
	for _, c := range changes {
		if i, again := index[c.ID]; again {
			kept[i] = c
		} else {
			index[c.ID], kept = len(kept), append(kept, c)
		}
	}
	return kept
}
