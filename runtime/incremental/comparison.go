package incremental

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/removal"
	"tap/runtime/state"
)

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
			txn.Set(r.versions.space, "", id, version{stamp: stamp}.pack(txn, key))
		case differs:
			txn.Set(r.suspects, "", id, txn.Pack(connectors.Array(key), connectors.Object(row)))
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
