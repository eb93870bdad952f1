package connectortest

import (
	"errors"
	"math"
	"slices"
	"time"

	"tap/connectors"
)

func (f targetFixture) openReadBack(spec connectors.TargetSpec) (connectors.ReadBack, error) {
	sink, ok := f.sink.(connectors.ReadBackSink)
	if !ok {
		f.Skip("applies only to a sink that can be read back")
	}
	return sink.OpenReadBack(f.ctx, spec)
}

// differing names the fields of a write that its stored row does not have alike.
func (f targetFixture) differing(r connectors.ReadBack, write connectors.Write) (fields []string) {
	f.Helper()
	want, err := r.StoredRow(write)
	f.must(err)
	key, found := r.StoredKey(write.Key), 0
	f.must(r.Rows(f.ctx, []connectors.Key{key}, func(stored connectors.Key, have connectors.Record) error {
		found++
		if stored.ID() != key.ID() {
			f.Errorf("Rows(%v) gave the key %v", key, stored)
		}
		for i, name := range want.Names {
			a, b := want.Values[i], have.Get(name)
			if !a.Equal(b) && (!connectors.IsTabular(f.sink) || connectors.Key{a}.ID() != connectors.Key{b}.ID()) {
				fields = append(fields, name)
			}
		}
		return nil
	}))
	if found != 1 {
		f.Fatalf("Rows(%v) gave %d rows, want 1", key, found)
	}
	return fields
}

func readsBackWhatItWrote(f targetFixture) {
	table := typedTable("id")
	if _, err := f.openReadBack(connectors.TargetSpec{Table: table}); !errors.Is(err, connectors.ErrNoTable) {
		f.Fatalf("OpenReadBack of a missing table = %v, want ErrNoTable", err)
	}
	if found, err := connectors.Inspect(f.ctx, f.sink, table.Name); found.Exists || err != nil {
		f.Fatalf("after OpenReadBack, Inspect = %+v, %v", found, err)
	}
	awkward := connectors.Array([]connectors.Value{
		connectors.Float(0.30000000000000004), connectors.Float(1e22), connectors.Float(2), connectors.Uint(math.MaxUint64),
		connectors.Decimal("1.50"), connectors.Decimal("12345678901234567890123456789012345678.01"),
		noonAnd(time.Microsecond), connectors.Bytes([]byte{0xff}), connectors.Null(),
	})
	w := f.own(table)
	writes := w.upserts(true, append(typedRows("id", 1),
		Row("id", 4, "moment", noonAnd(time.Microsecond), "fraction", 2, "amount", 7, "nested", connectors.Object(Row("list", awkward))))...)
	w.write(writes)
	r, err := f.openReadBack(connectors.TargetSpec{Table: table, Memo: connectors.Memo(w.Target)})
	f.must(err)
	for _, write := range writes {
		if fields := f.differing(r, write); fields != nil {
			f.Errorf("row %v reads back with other %q", write.Key, fields)
		}
	}
	f.Database.Update(f, table.Name, Row("id", 2), Row("words", " ", "whole", nil))
	if fields := f.differing(r, writes[1]); !slices.Equal(fields, []string{"whole", "words"}) {
		f.Errorf("the changed row differs in %q, want whole and words", fields)
	}
	for want, keys := range map[int][]connectors.Key{len(writes): nil, 1: {r.StoredKey(keyOf(1)), r.StoredKey(keyOf(99))}} {
		got := 0
		f.must(r.Rows(f.ctx, keys, func(connectors.Key, connectors.Record) error { got++; return nil }))
		if got != want {
			f.Errorf("Rows(%v) gave %d rows, want %d", keys, got, want)
		}
	}
}

func readsBackByAnInexactKey(f targetFixture) {
	amount := connectors.Column{Name: "amount", Kind: connectors.KindDecimal, Precision: 40, Scale: 2}
	w := f.own(tableOf("readings", 3, textColumn("_id"), dateTimeColumn("at"), amount, intColumn("n")))
	writes := w.upserts(true,
		Row("_id", "a", "at", noonAnd(0), "amount", connectors.Decimal("1.50"), "n", 1),
		Row("_id", "A", "at", noonAnd(0), "amount", connectors.Decimal("1.50"), "n", 2),
		Row("_id", "a", "at", noonAnd(time.Microsecond), "amount", connectors.Decimal("12345678901234567890123456789012345678.01"), "n", 3),
		Row("_id", "a", "at", noonAnd(time.Microsecond), "amount", connectors.Decimal("12345678901234567890123456789012345678.02"), "n", 4))
	w.write(writes)
	r, err := f.openReadBack(connectors.TargetSpec{Table: w.table, Memo: connectors.Memo(w.Target)})
	f.must(err)
	for _, write := range writes {
		if fields := f.differing(r, write); fields != nil {
			f.Errorf("row %v reads back with other %q", write.Key, fields)
		}
	}
}
