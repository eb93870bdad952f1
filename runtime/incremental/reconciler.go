package incremental

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// After a comparison, the next of its kind waits this long for each row that it read.
const (
	pausePerRow           = time.Millisecond
	pausePerRowForDeletes = 100 * time.Microsecond
)

// The recent rows are the last windowRows, and all that came within about windowAge.
const (
	windowRows = 250
	windowAge  = time.Minute
)

const progressFormat = 1

// Progress is what a flow stores of its comparisons, beside its bookmark.
type Progress struct {
	// Format is zero if the flow has not indexed the rows behind its bookmark.
	Format int `json:"format"`
	// Trusted is a bookmark. The next whole comparison indexes the rows before it, and does not deliver them.
	Trusted json.RawMessage `json:"trusted,omitempty"`
	// Due is the time of the next whole comparison.
	Due time.Time `json:"due,omitzero"`
	// Window is the bookmark of the recent rows. Next takes its place at NextAt.
	Window json.RawMessage `json:"window,omitempty"`
	Next   json.RawMessage `json:"next,omitempty"`
	NextAt time.Time       `json:"next_at,omitzero"`
}

// Trusting is the progress of a flow that takes the rows before a bookmark, if any, for delivered.
func Trusting(bookmark json.RawMessage) Progress {
	return Progress{Format: progressFormat, Trusted: bookmark}
}

// Polled is a table that is read by its replication key.
type Polled struct {
	Source connectors.Source
	Table  connectors.Table
	Stream graph.Stream
}

// Reconciler finds what passes from a bookmark cannot: rows that were committed
// behind it and, under detect_deletes, rows that are gone.
//
// It keeps an index on disk of each delivered row's key and replication key, and
// compares that with the source's. This needs no view of open transactions, which
// an account with only SELECT lacks. One goroutine uses it.
type Reconciler struct {
	Polled
	field    field
	progress *Progress
	versions versions
	// suspects has the rows that wait to be delivered, and seen the ids that the whole comparison has met.
	suspects, seen state.Space

	// recent goes before whole, which may be put off between its steps.
	recent, whole *comparison
	recentDue     time.Time
	running       bool
	// urgent means that the whole comparison may not be put off, and advanced that it has made a step since the last pass.
	urgent, advanced bool
	// fetchRows is how many rows are read by key at once.
	fetchRows int
}

// NewReconciler keeps its entries under a name. It updates progress, which the caller stores.
func NewReconciler(name string, table Polled, progress *Progress) *Reconciler {
	return &Reconciler{
		Polled: table, field: newField(table.Source, table.Table, table.Stream.ReplicationKey), progress: progress,
		versions: versions{space: state.Named(name + "/versions")}, suspects: state.Named(name + "/suspects"), seen: state.Named(name + "/compared"),
		fetchRows: minFetchRows,
	}
}

// Resume is called before a flow goes on from a bookmark. Without its index it
// delivers every row again, unless the stream's lookback says how late one may be.
// A flow from before there were indexes trusts what it has delivered.
func (r *Reconciler) Resume(bookmark json.RawMessage, indexLost bool) {
	switch p := r.progress; {
	case p.Format != progressFormat:
		*p = Trusting(bookmark)
	case !indexLost || p.Trusted != nil:
	case r.Stream.Lookback > 0:
		*p = Trusting(bookmark)
	default:
		*p = Trusting(nil)
	}
}

// Restart is called when the table is about to be read from its beginning. With
// sweep, that read also removes the rows that are gone.
func (r *Reconciler) Restart(txn *state.Txn, sweep bool) {
	*r.progress = Trusting(nil)
	r.recent, r.whole, r.running = nil, nil, false
	if sweep {
		txn.Clear(r.versions.space)
	}
}

// Record indexes rows in the transaction that commits once they are delivered.
// isLoad saves looking for their earlier versions.
func (r *Reconciler) Record(txn *state.Txn, rows []connectors.Record, isLoad bool, now time.Time) {
	for _, row := range rows {
		r.record(txn, row, isLoad, now)
	}
}

func (r *Reconciler) record(txn *state.Txn, row connectors.Record, isLoad bool, now time.Time) (changed bool) {
	key := row.Key(r.Table.Key)
	id := key.ID()
	var last version
	var known bool
	if !isLoad {
		last, known = r.versions.get(txn, id)
	}
	if !known && r.Stream.DetectDeletes {
		// After a crash the target may have the row, and the source no longer.
		txn.SetEarly(r.versions.space, "", id, r.versions.pack(key, version{}))
	}
	next, changed := r.versions.next(r.field, last, row, now)
	if next != last {
		txn.Set(r.versions.space, "", id, r.versions.pack(key, next))
	}
	return changed
}

// Forget is for a row that the flow deletes.
func (r *Reconciler) Forget(txn *state.Txn, id string) { txn.Delete(r.versions.space, "", id) }

// Start is called after a pass, and reports whether there are comparisons to
// step through. With urgent, all rows are compared as they are from now on.
func (r *Reconciler) Start(txn *state.Txn, urgent bool, now time.Time) bool {
	r.urgent, r.advanced = urgent, false
	if r.urgent || r.whole == nil && !now.Before(r.progress.Due) {
		r.beginWhole(txn)
	}
	if !r.urgent && r.progress.Window != nil && !now.Before(r.recentDue) {
		r.recent = &comparison{from: r.progress.Window}
	}
	r.running = r.recent != nil || r.whole != nil
	return r.running
}

func (r *Reconciler) beginWhole(txn *state.Txn) {
	r.whole = &comparison{}
	txn.ClearIfUsed(r.suspects)
	txn.ClearIfUsed(r.seen)
}

// IsRunning reports whether [Reconciler.Step] has work to do before the next pass.
func (r *Reconciler) IsRunning() bool { return r.running }

// Yield puts off the rest of a whole comparison until after the next pass, unless it is urgent.
func (r *Reconciler) Yield() {
	if r.advanced && !r.urgent {
		r.running = false
	}
}

// schedule notes a comparison that is complete.
func (r *Reconciler) schedule(c *comparison, now time.Time) {
	p := r.progress
	pause := time.Duration(c.rows) * pausePerRow
	if c == r.whole && r.Stream.DetectDeletes {
		pause = time.Duration(c.rows) * pausePerRowForDeletes
	}
	if c == r.whole {
		r.whole, p.Trusted, p.Due = nil, nil, now.Add(pause)
	} else {
		r.recent, r.recentDue = nil, now.Add(pause)
	}
	r.running = r.whole != nil
	if len(c.tail) <= windowRows || !r.field.serverSorts {
		return
	}
	start := r.field.encode(r.field.justAfter(c.tail[0]))
	switch {
	case p.Window == nil:
		p.Window = start
	case c.began.Before(p.NextAt):
		return
	default:
		p.Window = p.Next
	}
	p.Next, p.NextAt = start, now.Add(windowAge)
}

// justAfter leaves out the rows with a value, which may be all that one bulk load wrote.
func (f field) justAfter(m mark) mark {
	switch {
	case m.family == dates:
		return f.rewind(m, -time.Millisecond)
	case m.value.Kind() == connectors.KindInt:
		return mark{family: numbers, value: connectors.Int(max(m.value.Int(), m.value.Int()+1))}
	default:
		return m
	}
}

// Flow is what a [Reconciler] works for.
type Flow interface {
	// Apply calls change with the flow's next state transaction, and delivers what it gives before that commits.
	Apply(change func(*state.Txn) Changes) error
	// Believe reports whether the rows that are not among those of a sample may be deleted.
	Believe(removal.Sample) bool
}

// Changes are rows to write, and the keys of rows to delete.
type Changes struct {
	Rows    []connectors.Record
	Deleted []connectors.Key
	// Read counts the whole rows that were read to find them.
	Read int
}

// keyBatch is the most keys that one transaction compares.
const keyBatch = 5_000

// A read by key asks for between these many rows, by how large the last ones were.
const (
	minFetchRows = 100
	maxFetchRows = 3_200
)

// comparison is one reading of a table's keys, from a bookmark or from the beginning.
type comparison struct {
	from    json.RawMessage
	pass    *Pass
	began   time.Time
	trusted mark
	// rows counts those read, and tail has the replication keys of the last.
	rows   int64
	tail   []mark
	sample removal.Sample
}

// suspect is a row that may differ from the index. A source that cannot be read by key gives the row too.
type suspect struct {
	key connectors.Key
	row connectors.Record
}

// Step compares a chunk of keys, and delivers the rows that differ.
func (r *Reconciler) Step(ctx context.Context, flow Flow, chunkRows int, now func() time.Time) error {
	c := r.recent
	if c == nil {
		c, r.advanced = r.whole, true
	}
	if c.pass == nil {
		if err := r.open(c, now()); err != nil {
			return err
		}
	}
	done, err := c.pass.Next(ctx, chunkRows, keyBatch, func(rows []connectors.Record, _ json.RawMessage) error {
		return flow.Apply(func(txn *state.Txn) Changes {
			r.compare(txn, c, rows)
			if r.Table.Sequential {
				return Changes{Read: len(rows)}
			}
			return Changes{}
		})
	})
	if err == nil {
		err = r.deliverSuspects(ctx, flow, c, now())
	}
	if err != nil || !done {
		return err
	}
	if c == r.whole && r.Stream.DetectDeletes {
		if !flow.Believe(c.sample) {
			r.urgent = true // a pass in between would end the doubt unresolved
			return flow.Apply(func(txn *state.Txn) Changes {
				r.beginWhole(txn)
				return Changes{}
			})
		}
		if err := r.deleteUnseen(ctx, flow, c, now()); err != nil {
			return err
		}
	}
	r.schedule(c, now())
	return nil
}

func (r *Reconciler) open(c *comparison, now time.Time) (err error) {
	table, stream := r.Table, r.Stream
	stream.Lookback, stream.Sorted = 0, new(false)
	if !table.Sequential {
		table = table.Only(r.field.name)
	}
	if c.trusted, _, err = r.field.decode(r.progress.Trusted); err != nil {
		return err
	}
	c.began = now
	c.pass, err = Begin(r.Source, table, stream, c.from, slog.New(slog.DiscardHandler))
	return err
}

// compare notes the rows that may differ from the index.
func (r *Reconciler) compare(txn *state.Txn, c *comparison, rows []connectors.Record) {
	for _, row := range rows {
		key, value := row.Key(r.Table.Key), row.Get(r.field.name)
		id, at, stamp := key.ID(), r.field.markOf(value), r.versions.digest(value)
		c.note(at)
		if c == r.whole && r.Stream.DetectDeletes {
			c.sample.Add(id)
			txn.Set(r.seen, "", id, nil)
		}
		last, _ := r.versions.get(txn, id)
		differs := last.stamp != stamp || last.checkUntil != 0
		switch {
		case differs && r.field.isBefore(at, c.trusted):
			txn.Set(r.versions.space, "", id, r.versions.pack(key, version{stamp: stamp}))
		case differs:
			txn.Set(r.suspects, "", id, r.versions.packer.Pack(connectors.Array(key), connectors.Object(row)))
		case r.Table.Sequential:
			if txn.Has(r.suspects, "", id) {
				txn.Delete(r.suspects, "", id) // the last row with a key counts
			}
		}
	}
}

func (c *comparison) note(at mark) {
	c.rows++
	if at.family == unordered || c.pass.dateOption != "" && at.family != dates {
		return
	}
	c.tail = append(c.tail, at)
	if len(c.tail) > windowRows+1 {
		c.tail = c.tail[1:]
	}
}

// deliverSuspects reads the noted rows whole, and delivers those that have changed.
func (r *Reconciler) deliverSuspects(ctx context.Context, flow Flow, c *comparison, now time.Time) error {
	for from := ""; ; {
		var batch []suspect
		err := flow.Apply(func(txn *state.Txn) Changes {
			batch, from = r.takeSuspects(txn, from)
			return Changes{}
		})
		if err != nil || batch == nil {
			return err
		}
		rows, err := r.read(ctx, c, batch)
		if err != nil {
			return err
		}
		err = flow.Apply(func(txn *state.Txn) (changes Changes) {
			if !r.Table.Sequential {
				changes.Read = len(rows)
			}
			changes.Rows = slices.DeleteFunc(rows, func(row connectors.Record) bool { return !r.record(txn, row, false, now) })
			return changes
		})
		if err != nil {
			return err
		}
	}
}

// takeSuspects may drop a note ahead of its row's delivery, as the row differs from the index until then.
func (r *Reconciler) takeSuspects(txn *state.Txn, from string) (batch []suspect, last string) {
	size := 0
	for id, entry := range txn.Scan(r.suspects, "", from) {
		values, ok := txn.Unpack(entry, connectors.KindArray, connectors.KindObject)
		if !ok || len(batch) == r.fetchRows || size > connectors.MaxBatchBytes {
			break
		}
		batch = append(batch, suspect{values[0].Array(), values[1].Object()})
		last, size = id, size+len(entry)
		txn.Delete(r.suspects, "", id)
	}
	return batch, last
}

// read gives the rows as a load would leave them: none from before start_date, and the latest of each key.
func (r *Reconciler) read(ctx context.Context, c *comparison, batch []suspect) ([]connectors.Record, error) {
	var rows []connectors.Record
	var keys []connectors.Key
	for _, s := range batch {
		if !r.Table.Sequential && !s.key.HasNull() {
			keys = append(keys, s.key)
		} else if s.row.Names != nil {
			rows = append(rows, s.row)
		}
	}
	if keys == nil {
		return rows, nil
	}
	fetched, err := r.Source.Fetch(ctx, r.Table.Keeping(r.field.name), keys)
	c.rows += int64(len(fetched))
	start, places, size := r.field.startingPoint(mark{}, r.Stream), map[string]int{}, 0
	for _, row := range fetched {
		size += row.Size()
		id, at := row.Key(r.Table.Key).ID(), r.field.markOf(row.Get(r.field.name))
		if r.field.isBefore(at, start) {
			continue
		}
		if i, repeated := places[id]; !repeated {
			places[id] = len(rows)
			rows = append(rows, row)
		} else if other := r.field.markOf(rows[i].Get(r.field.name)); other.family < at.family || r.field.isBefore(other, at) {
			rows[i] = row
		}
	}
	if size < connectors.MaxBatchBytes/2 && len(batch) == r.fetchRows {
		r.fetchRows = min(2*r.fetchRows, maxFetchRows)
	} else if size > connectors.MaxBatchBytes {
		r.fetchRows = minFetchRows
	}
	return rows, err
}

// deleteUnseen deletes the indexed rows that a whole comparison did not meet.
// It asks for each by key first, as a row that changed meanwhile may have slipped past.
func (r *Reconciler) deleteUnseen(ctx context.Context, flow Flow, c *comparison, now time.Time) error {
	for pages := new(state.Pager); pages.More(); {
		var batch []suspect
		err := flow.Apply(func(txn *state.Txn) Changes {
			batch = r.unseen(txn, pages)
			if !pages.More() {
				txn.Clear(r.seen)
			}
			return Changes{}
		})
		if err == nil && batch != nil {
			err = r.deleteMissing(ctx, flow, c, batch, now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reconciler) unseen(txn *state.Txn, pages *state.Pager) (batch []suspect) {
	for id, entry := range pages.Next(txn, r.versions.space, keyBatch) {
		if len(batch) == r.fetchRows {
			break
		}
		if txn.Has(r.seen, "", id) {
			continue
		}
		if values, ok := txn.Unpack(entry, connectors.KindArray); ok {
			batch = append(batch, suspect{key: values[0].Array()})
		}
	}
	return batch
}

func (r *Reconciler) deleteMissing(ctx context.Context, flow Flow, c *comparison, batch []suspect, now time.Time) error {
	rows, err := r.read(ctx, c, batch)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, row := range rows {
		present[row.Key(r.Table.Key).ID()] = true
	}
	err = flow.Apply(func(txn *state.Txn) (changes Changes) {
		for _, s := range batch {
			if id := s.key.ID(); !present[id] {
				r.Forget(txn, id)
				changes.Deleted = append(changes.Deleted, s.key)
			}
		}
		return changes
	})
	if err != nil || rows == nil {
		return err
	}
	// A key may have become one that the server takes for equal. A target that does so too has just lost the row.
	return flow.Apply(func(txn *state.Txn) Changes {
		r.Record(txn, rows, false, now)
		return Changes{Rows: rows}
	})
}

// tieHorizon is how long a row is checked for a second change under the same timestamp.
const tieHorizon = 10 * time.Minute

// versions is the stored index of the rows that a flow has delivered.
type versions struct {
	space  state.Space
	packer state.Packer
	buffer []byte
}

// version is a row as it was last delivered. The zero version matches no row.
type version struct {
	// stamp is a digest of the replication key's value.
	stamp int64
	// content is a digest of the whole row, and checkUntil a Unix time. Both are
	// zero unless an open transaction may have given the row the same stamp again.
	content, checkUntil int64
}

func (v *versions) get(txn *state.Txn, id string) (_ version, known bool) {
	values, known := txn.GetValues(v.space, "", id, connectors.KindArray, connectors.KindInt, connectors.KindInt, connectors.KindInt)
	if !known {
		return version{}, false
	}
	return version{values[1].Int(), values[2].Int(), values[3].Int()}, true
}

func (v *versions) pack(key connectors.Key, of version) []byte {
	return v.packer.Pack(connectors.Array(key), connectors.Int(of.stamp), connectors.Int(of.content), connectors.Int(of.checkUntil))
}

func (v *versions) digest(value connectors.Value) int64 {
	v.buffer = connectors.AppendBinary(v.buffer[:0], value)
	return int64(xxhash.Sum64(v.buffer))
}

// next gives the version of a row that has just been read whole, and reports whether it differs from the last.
func (v *versions) next(f field, last version, row connectors.Record, now time.Time) (_ version, changed bool) {
	stamp := row.Get(f.name)
	next := version{stamp: v.digest(stamp)}
	if next.stamp == last.stamp && (last.checkUntil == 0 || last.content == v.digest(connectors.Object(row))) {
		if now.Unix() < last.checkUntil {
			return last, false
		}
		return next, false
	}
	if f.mayTie(f.markOf(stamp), now) {
		next.content, next.checkUntil = v.digest(connectors.Object(row)), now.Add(tieHorizon).Unix()
	}
	return next, true
}

// mayTie reports whether a timestamp is coarse enough for two changes of a row to
// share it, and new enough for the second to be uncommitted, in whatever zone.
func (f field) mayTie(m mark, now time.Time) bool {
	isNew := func(t time.Time) bool { return now.Sub(t).Abs() < 36*time.Hour }
	if m.value.Kind() == connectors.KindInt { // it may count seconds or milliseconds since 1970
		return isNew(time.Unix(m.value.Int(), 0)) || isNew(time.UnixMilli(m.value.Int()))
	}
	return m.family == dates && m.value.UnixMicro()%1000 == 0 && isNew(m.value.In(f.zone))
}
