package incremental

import (
	"encoding/json"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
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
		txn.SetEarly(r.versions.space, "", id, version{}.pack(txn, key))
	}
	next, changed := r.versions.next(r.field, last, row, now)
	if next != last {
		txn.Set(r.versions.space, "", id, next.pack(txn, key))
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
