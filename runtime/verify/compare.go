package verify

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/meter"
	"tap/runtime/progress"
	"tap/runtime/state"
)

// compare takes the place of a write.
func (t *table) compare(ctx context.Context, writes []connectors.Write) error {
	return t.store.Update(func(txn *state.Txn) error {
		if t.isKeyless() {
			t.countExpected(txn, writes)
			return nil
		}
		seen := t.seen()
		var rows []*suspect
		for _, write := range writes {
			s := &suspect{key: write.Key, copies: 1}
			if t.stored != nil {
				s.key = t.stored.StoredKey(write.Key)
			}
			s.id = s.key.ID()
			if !t.isOfInterest(txn, s.id) {
				continue
			}
			if write.Delete {
				txn.Delete(seen, "", s.id)
				txn.Delete(t.suspects(), "", s.id)
				continue
			}
			txn.Set(seen, "", s.id, nil)
			t.expect(s, write)
			rows = append(rows, s)
		}
		return t.examine(ctx, txn, rows)
	})
}

func (t *table) expect(s *suspect, write connectors.Write) {
	row := write.Row
	if t.stored != nil {
		var err error
		if row, err = t.stored.StoredRow(write); err != nil {
			s.cause = firstLine(err.Error())
			return
		}
	}
	s.want = connectors.Object(t.withoutIgnored(row))
}

func (t *table) examine(ctx context.Context, txn *state.Txn, rows []*suspect) error {
	err := t.read(ctx, rows)
	t.judge(txn, rows)
	return err
}

// read sets what each row has in the table now.
func (t *table) read(ctx context.Context, rows []*suspect) error {
	byID := make(map[string]*suspect, len(rows))
	var keys []connectors.Key
	for _, s := range rows {
		s.have = connectors.Null()
		if s.cause == "" {
			byID[s.id], keys = s, append(keys, s.key)
		}
	}
	if keys == nil || t.stored == nil {
		return nil
	}
	return t.stored.Rows(ctx, keys, func(key connectors.Key, row connectors.Record) error {
		// Documents that are matched on fields may share a key, and then a wrong one counts.
		if s := byID[key.ID()]; s != nil && (s.have.IsNull() || t.kindOf(s) == "") {
			s.have = t.comparedPart(row, s.want)
		}
		return nil
	})
}

// reread is read, and reports for each row whether it has changed.
func (t *table) reread(ctx context.Context, rows []*suspect) (changed []bool, err error) {
	changed, before := make([]bool, len(rows)), make([]connectors.Value, len(rows))
	if t.isKeyless() {
		return changed, nil
	}
	for i, s := range rows {
		before[i] = s.have
	}
	err = t.read(ctx, rows)
	for i, s := range rows {
		changed[i] = !t.alike(before[i], s.have)
	}
	return changed, err
}

// finishPass examines the rows that the pass has not produced.
func (t *table) finishPass(ctx context.Context, board *progress.Board) error {
	if t.isKeyless() {
		return t.compareCounts(ctx)
	}
	if t.pass > 1 {
		return t.inBatches(t.earlier(), func(txn *state.Txn, batch []*suspect) error {
			keys := make([]connectors.Key, len(batch))
			for i, s := range batch {
				keys[i] = s.key
			}
			return t.examineUnseen(ctx, txn, keys)
		})
	}
	err := t.store.Update(func(txn *state.Txn) error {
		for range txn.Scan(t.seen(), "", "") {
			t.produced++
		}
		return nil
	})
	if err != nil || t.stored == nil || t.keepsDeleted() {
		return err
	}
	var gauge progress.Gauge
	var listed int64
	return t.stored.Keys(ctx, func(keys []connectors.Key) error {
		listed += int64(len(keys))
		searched := gauge.Measure(time.Now(), []meter.TableProgress{{Read: listed, Estimate: max(listed, int64(t.produced))}})
		board.Update(progress.Line{Text: fmt.Sprintf("searching %s for extra rows", t.name), Load: searched})
		// A document without the key's fields cannot be the flow's.
		keys = slices.DeleteFunc(keys, func(key connectors.Key) bool {
			return t.spec.Shared && t.spec.ForbiddenNull(t.spec.Table.Key, key) >= 0
		})
		return t.store.Update(func(txn *state.Txn) error { return t.examineUnseen(ctx, txn, keys) })
	})
}

func (t *table) examineUnseen(ctx context.Context, txn *state.Txn, keys []connectors.Key) error {
	var unseen []*suspect
	seen := t.seen()
	for _, key := range keys {
		id := key.ID()
		if !txn.Has(seen, "", id) {
			unseen = append(unseen, &suspect{id: id, key: key, copies: 1})
		}
	}
	return t.examine(ctx, txn, unseen)
}

// tally counts suspects, and those of them that are not steady.
type tally struct{ suspects, unsure int }

// rereadSuspects clears the suspects whose stored rows have come right, and notes those that moved.
func (t *table) rereadSuspects(ctx context.Context, total *tally) error {
	if t.versions != nil {
		if err := t.versions.Load(ctx); err != nil {
			return err
		}
	}
	return t.inBatches(t.suspects(), func(txn *state.Txn, batch []*suspect) error {
		changed, err := t.reread(ctx, batch)
		if err != nil {
			return err
		}
		for i, s := range batch {
			if t.kindOf(s) == "" {
				txn.Delete(t.suspects(), "", s.id)
				continue
			}
			if changed[i] {
				s.moved, s.steady = true, false
				txn.Set(t.suspects(), "", s.id, s.pack())
			}
			total.suspects++
			if !s.steady {
				total.unsure++
			}
		}
		return nil
	})
}

// Rows with no key are known by their content. For each, seen has a suspect
// whose copies are those expected less those stored. So a changed row shows as
// one that is missing and one that is extra.

func (t *table) countExpected(txn *state.Txn, writes []connectors.Write) {
	for _, write := range writes {
		s := new(suspect)
		t.expect(s, write)
		if s.cause != "" {
			s.want = connectors.Object(write.Row)
		} else if t.tabular {
			for _, name := range s.want.Object().Names {
				t.columns[name] = true
			}
		}
		t.count(txn, s, 1)
	}
}

func (t *table) count(txn *state.Txn, s *suspect, copies int) {
	row := s.want.Object()
	if t.tabular {
		row = keepFields(row, func(name string, v connectors.Value) bool {
			return !v.IsSQLNull() && (t.columns[name] || s.cause != "")
		})
	}
	sum := sha256.Sum256(t.appendForm(nil, connectors.Object(row).WithSortedFields()))
	if known := load(txn, t.seen(), string(sum[:])); known != nil {
		s = known
	}
	s.copies += copies
	txn.Set(t.seen(), "", string(sum[:]), s.pack())
}

func (t *table) compareCounts(ctx context.Context) error {
	t.produced = 0
	err := t.inBatches(t.seen(), func(_ *state.Txn, batch []*suspect) error {
		for _, s := range batch {
			t.produced += s.copies
		}
		return nil
	})
	if err == nil && t.stored != nil {
		err = t.countStored(ctx)
	}
	if err != nil {
		return err
	}
	return t.inBatches(t.seen(), func(txn *state.Txn, batch []*suspect) error {
		var uneven []*suspect
		for _, s := range batch {
			if s.copies < 0 {
				s.want, s.have, s.copies = s.have, s.want, -s.copies
			}
			if s.copies > 0 && t.isOfInterest(txn, s.id) {
				uneven = append(uneven, s)
			}
		}
		t.judge(txn, uneven)
		return nil
	})
}

func (t *table) countStored(ctx context.Context) error {
	var held []connectors.Record
	size := 0
	flush := func() error {
		return t.store.Update(func(txn *state.Txn) error {
			for _, row := range held {
				t.count(txn, &suspect{want: connectors.Object(t.withoutIgnored(row))}, -1)
			}
			held, size = nil, 0
			return nil
		})
	}
	err := t.stored.Rows(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		held = append(held, row)
		size += row.Size()
		if size >= connectors.MaxBatchBytes {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// suspect is a row as it should be and as it is.
type suspect struct {
	id  string
	key connectors.Key
	// want and have are objects, or null for no row.
	want, have connectors.Value
	// cause says why the table cannot hold the row, if it cannot.
	cause string
	// copies is above one only in a table with no key.
	copies int
	// moved means that the stored row has changed since this pass compared it.
	moved bool
	// steady means that nothing about the row has changed since the last pass compared it.
	steady bool
}

func (s *suspect) pack() []byte {
	return state.Pack(connectors.Array(s.key), s.want, s.have, connectors.Text(s.cause),
		connectors.Int(int64(s.copies)), connectors.Bool(s.moved), connectors.Bool(s.steady))
}

// unpack spoils the transaction if the entry is damaged.
func unpack(txn *state.Txn, id string, packed []byte) *suspect {
	v, ok := txn.Unpack(packed)
	if !ok {
		return &suspect{id: id}
	}
	return &suspect{id, v[0].Array(), v[1], v[2], v[3].Text(), int(v[4].Int()), v[5].Bool(), v[6].Bool()}
}

func load(txn *state.Txn, space state.Space, id string) *suspect {
	if packed, found := txn.Get(space, "", id); found {
		return unpack(txn, id, packed)
	}
	return nil
}

// isOfInterest reports whether this pass compares a row.
func (t *table) isOfInterest(txn *state.Txn, id string) bool {
	return t.pass == 1 || txn.Has(t.earlier(), "", id)
}

// judge keeps the rows that differ as this pass's suspects.
func (t *table) judge(txn *state.Txn, rows []*suspect) {
	suspects, earlier := t.suspects(), t.earlier()
	for _, s := range rows {
		if t.kindOf(s) == "" {
			// A pass may produce a key twice, and the later row counts.
			if txn.Has(suspects, "", s.id) {
				txn.Delete(suspects, "", s.id)
			}
			continue
		}
		last := load(txn, earlier, s.id)
		s.steady = last != nil && !last.moved && last.copies == s.copies && t.alike(last.want, s.want) && t.alike(last.have, s.have)
		txn.Set(suspects, "", s.id, s.pack())
	}
}
