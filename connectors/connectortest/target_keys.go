package connectortest

import (
	"fmt"
	"slices"
	"time"

	"tap/connectors"
)

func (w writer) keys() []connectors.Key {
	w.f.Helper()
	var keys []connectors.Key
	w.f.must(connectors.Keys(w.f.ctx, w.Target, func(batch []connectors.Key) error {
		keys = append(keys, batch...)
		return nil
	}))
	return keys
}

// expectKeys checks that the table has just these keys, in their stored form.
func (w writer) expectKeys(want ...connectors.Key) {
	w.f.Helper()
	var gotIDs, wantIDs []string
	got := w.keys()
	for _, key := range got {
		gotIDs = append(gotIDs, key.ID())
	}
	for _, key := range want {
		wantIDs = append(wantIDs, connectors.StoredKey(w.Target, key).ID())
	}
	slices.Sort(gotIDs)
	slices.Sort(wantIDs)
	if rows := len(w.rows()); rows != len(want) || !slices.Equal(gotIDs, wantIDs) {
		w.f.Fatalf("table %s has %d rows, and the keys %v; want the stored form of %v", w.table.Name, rows, got, want)
	}
}

func keepsCloseKeysApart(f targetFixture) {
	for _, c := range []struct {
		column connectors.Column
		values connectors.Key
	}{
		{textColumn("id"), keyOf("a", "A", "a ", "á", "", "$id", "1", "01")},
		{intColumn("id"), keyOf(1<<53, 1<<53+1, 1<<63-2, 1<<63-1)},
		{dateTimeColumn("id"), keyOf(noonAnd(time.Microsecond), noonAnd(0), noonAnd(2*time.Microsecond), noonAnd(time.Millisecond))},
		{connectors.Column{Name: "id", Kind: connectors.KindBytes, Length: 8}, keyOf([]byte("a"), []byte("a\x00"), []byte("a "), []byte("A"))},
		{connectors.Column{Name: "id", Kind: connectors.KindDecimal, Precision: 40, Scale: 2}, keyOf(
			connectors.Decimal("12345678901234567890123456789012345678.01"), connectors.Decimal("1.50"),
			connectors.Decimal("12345678901234567890123456789012345678.02"))},
	} {
		w := f.own(tableOf("by_"+c.column.Kind.String(), 1, c.column, intColumn("n")))
		var rows []connectors.Record
		var keys []connectors.Key
		for i, v := range c.values {
			rows, keys = append(rows, Row("id", v, "n", i)), append(keys, keyOf(v))
		}
		w.write(w.upserts(true, rows...))
		f.must(connectors.Finish(f.ctx, w.Target))
		w.write(w.upserts(false, rows...))
		w.expectKeys(keys...)
		w.write(deletes(keys[0]))
		w.expectKeys(keys[1:]...)
		w.write(deletes(w.keys()...))
		w.expectKeys()
	}
}

func deletesByTheWholeCompositeKey(f targetFixture) {
	w := f.own(tableOf("stock", 2, textColumn("region"), intColumn("shelf"), intColumn("qty")))
	stock := func(region string, shelf, qty int) connectors.Record {
		return Row("region", region, "shelf", shelf, "qty", qty)
	}
	w.write(w.upserts(true, stock("eu", 1, 1), stock("eu", 2, 2), stock("us", 1, 3), stock("us", 2, 4)))
	f.must(connectors.Finish(f.ctx, w.Target))
	w.write(deletes(keyOf("eu", 1), keyOf("us", 2)), w.upserts(false, stock("us", 1, 30)))
	w.expect(stock("eu", 2, 2), stock("us", 1, 30))
	w.expectKeys(keyOf("eu", 2), keyOf("us", connectors.Int32(1)))
}

func sweepsWhileListingKeys(f targetFixture) {
	w := f.own(itemsTable())
	rows := make([]connectors.Record, 12_000)
	for i := range rows {
		rows[i] = item(i, "x", i)
	}
	w.write(w.upserts(true, rows...))
	kept, listed := connectors.StoredKey(w.Target, keyOf(7000)).ID(), 0
	f.must(connectors.Keys(f.ctx, w.Target, func(batch []connectors.Key) error {
		listed += len(batch)
		_, err := w.Write(f.ctx, deletes(slices.DeleteFunc(batch, func(key connectors.Key) bool { return key.ID() == kept })...))
		return err
	}))
	w.expect(rows[7000])
	if listed != len(rows) {
		f.Errorf("Keys listed %d keys, want %d", listed, len(rows))
	}
}

// updatesByAStoredKey closes a version as a history does, once it has read that from the table.
func updatesByAStoredKey(f targetFixture) {
	for i, id := range keyOf(connectors.ObjectID([12]byte{1}), connectors.UUID([16]byte{1}), true) {
		g := f.grow(fmt.Sprint("stored", i), 1, Row("id", id, "n", 1, "v", 1))
		key := g.keys()[0]
		writes := []connectors.Write{{Key: key, Row: Row("id", key[0], "n", 2), Only: []string{"n"}, Stored: true}}
		if wider, err := g.Target.(connectors.WideningTarget).Widenings(f.ctx, writes); len(wider) > 0 || err != nil {
			f.Errorf("Widenings(%v) = %v, %v; want none", key, wider, err)
		}
		g.write(writes)
		if rows := g.rows(); len(rows) != 1 || !sameRow(rows[0].Without("id"), Row("n", 2, "v", 1)) {
			f.Errorf("after an update of %v the table has %v", key, rows)
		}
	}
}
