package verify

import (
	"context"
	"crypto/sha256"

	"tap/connectors"
	"tap/runtime/state"
)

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
	sum := sha256.Sum256(t.appendForm(nil, sortedFields(connectors.Object(row))))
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
