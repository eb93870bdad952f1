package connectortest

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/expect"
)

// nullKeyed describes a table in which every part of the key may be null.
func nullKeyed(table connectors.Table) connectors.TargetSpec {
	table.Columns = slices.Clone(table.Columns)
	for i := range table.Columns {
		table.Columns[i].Nullable = true
	}
	return connectors.TargetSpec{Table: table, NullKeys: true, Written: connectors.ColumnNames(table.Columns)}
}

func totalsTable(name string) connectors.Table {
	return tableOf(name, 2, textColumn("coupon"), intColumn("customer"), intColumn("n"), textColumn("note"))
}

func total(coupon, customer any, n int) connectors.Record {
	return Row("coupon", coupon, "customer", customer, "n", n, "note", "first")
}

func (w writer) keysOf(rows []connectors.Record) (keys []connectors.Key) {
	for _, row := range rows {
		keys = append(keys, row.Key(w.table.Key))
	}
	return keys
}

func keepsOneRowForAKeyWithNulls(f targetFixture) {
	for _, c := range []struct {
		table connectors.Table
		rows  []connectors.Record
	}{
		{totalsTable("pairs"), []connectors.Record{total(nil, nil, 1), total(nil, 0, 2), total("", nil, 3), total("null", nil, 4), total("", 0, 5), total(nil, 1, 6)}},
		{tableOf("singles", 1, totalsTable("").Columns...), []connectors.Record{total(nil, 1, 1), total("", 1, 2), total("null", 1, 3)}},
	} {
		spec, rows := nullKeyed(c.table), c.rows
		w := f.open(spec)
		for _, isNew := range []bool{true, true, false} {
			w.write(w.upserts(isNew, rows...))
			w.expect(rows...)
			f.must(connectors.Finish(f.ctx, w.Target))
		}
		w.expectKeys(w.keysOf(rows)...)
		var partial []connectors.Write
		for i, row := range rows {
			rows[i] = row.With("n", connectors.Int(int64(10+i)))
			partial = append(partial, connectors.Write{Key: row.Key(c.table.Key), Row: rows[i].With("note", connectors.Text("second")), Only: []string{"n"}})
		}
		if connectors.HasTopics(f.sink) {
			partial = w.upserts(false, rows...)
		}
		w.write(partial)
		w.expect(rows...)
		r, err := f.openReadBack(spec)
		f.must(err)
		for _, write := range w.upserts(false, rows...) {
			if fields := f.differing(r, write); fields != nil {
				f.Errorf("row %v reads back with other %q", write.Key, fields)
			}
		}
		for i, key := range w.keysOf(rows) {
			w.write(deletes(key))
			w.expect(rows[i+1:]...)
		}
	}
}

func writesValuesUnderKeysWithNulls(f targetFixture) {
	table := typedTable("id")
	table.Columns, table.Key = append(table.Columns, textColumn("kind")), []string{"kind", "id"}
	spec := nullKeyed(table)
	w := f.open(spec)
	exact := connectors.Object(Row("sum", connectors.Decimal("12345678901234567890123456789012345678.01")))
	rows := append(typedRows("id", 0), Row("id", 3, "nested", exact))
	for range rows {
		for i, row := range rows {
			rows[i] = row.With("kind", connectors.Null()).With("id", connectors.Int((row.Get("id").Int()+1)%4))
		}
		w.write(w.upserts(false, rows...))
		r, err := f.openReadBack(spec)
		f.must(err)
		for _, write := range w.upserts(false, rows...) {
			if fields := f.differing(r, write); fields != nil {
				f.Errorf("row %v reads back with other %q", write.Key, fields)
			}
		}
	}
}

func marksAKeyWithNulls(f targetFixture) {
	const mark = connectors.DeletedAtField
	spec := nullKeyed(tableOf("totals", 2, textColumn("coupon"), intColumn("customer"), connectors.Column{Name: mark, Kind: connectors.KindInstant, Scale: 6}))
	spec.MarkDeleted = true
	w := f.open(spec)
	live := []connectors.Record{Row("coupon", nil, "customer", 1, mark, nil), Row("coupon", nil, "customer", nil, mark, nil)}
	w.write(w.upserts(true, live...))
	w.write(deletes(keyOf(nil, nil), keyOf(nil, 2)))
	for _, row := range w.rows() {
		if row.Get(mark).IsNull() == row.Get("customer").IsNull() {
			f.Errorf("after a delete the table has %v", row)
		}
	}
	w.write(w.upserts(true, live...))
	w.expect(live...)
}

// findsManyKeysWithNulls has enough rows for a wrong hint to be believed, and for several pages of keys.
func findsManyKeysWithNulls(f targetFixture) {
	spec := nullKeyed(totalsTable("totals"))
	w := f.open(spec)
	rows := make([]connectors.Record, 3000)
	for n := range 2 {
		for i := range rows {
			rows[i] = total(nil, i, n+i)
			if i%10 == 0 {
				rows[i] = total(fmt.Sprint(i), nil, n+i)
			}
		}
		w.write(w.upserts(true, rows...))
	}
	w.expectKeys(w.keysOf(rows)...)
	r, err := f.openReadBack(spec)
	f.must(err)
	found := 0
	f.must(r.Rows(f.ctx, w.keysOf(rows[100:]), func(connectors.Key, connectors.Record) error { found++; return nil }))
	expect.Equal(f, found, len(rows)-100)
	kept := keyOf(nil, 2001).ID()
	f.must(connectors.Keys(f.ctx, w.Target, func(batch []connectors.Key) error {
		w.write(deletes(slices.DeleteFunc(batch, func(key connectors.Key) bool { return key.ID() == kept })...))
		return nil
	}))
	w.expect(rows[2001])
}

// tellsANullKeyFromOthersRows is for a table that the user has made.
func tellsANullKeyFromOthersRows(f targetFixture) {
	table := tableOf("totals", 1, intColumn("coupon"), intColumn("n"))
	spec := nullKeyed(table)
	spec.Shared = true
	null, other := Row("coupon", nil, "n", 1), Row("coupon", 0, "n", 2)
	if f.Schemaless {
		theirs := Row("n", 7) // which a filter on null would match
		f.create(table, theirs)
		w := f.open(spec)
		w.write(w.upserts(true, null, other))
		w.write(w.upserts(true, null))
		w.expect(theirs, null, other)
		w.write(deletes(keyOf(nil)))
		w.expect(theirs, other)
		return
	}
	f.create(table)
	if warnings := fmt.Sprint(connectors.CheckTarget(f.ctx, f.sink, spec).Warnings); !strings.Contains(warnings, `"coupon" is NOT NULL`) {
		f.Errorf("the warnings are %s, and want one of NOT NULL", warnings)
	}
	w := f.open(spec)
	if rejections, err := w.Write(f.ctx, w.upserts(true, null, other)); err != nil || len(rejections) != 1 || rejections[0].Index != 0 {
		f.Errorf("Write = %v, %v; want the null key rejected", rejections, err)
	}
	w.write(deletes(keyOf(nil)))
	w.expect(other)
}

func widensAKeyWithNulls(f targetFixture) {
	f.needSchema()
	spec := nullKeyed(tableOf("totals", 2, connectors.Widest("a", connectors.KindText), connectors.Widest("b", connectors.KindText), intColumn("n")))
	spec.Table.Open = true
	g := &grower{writer: f.open(spec), spec: spec}
	var want []connectors.Key
	for _, key := range []connectors.Key{keyOf(nil, nil), keyOf(1, nil), keyOf(nil, "x"), keyOf("1", nil), keyOf("null", nil), keyOf(nil, 2)} {
		g.add(Row("a", key[0], "b", key[1], "n", len(want)))
		want = append(want, key)
	}
	g.write(g.written)
	g.verify()
	g.expectKeys(want...)
}

// untanglesKeysWithNulls swaps unique values that have no spare, in rows that refer to each other.
func untanglesKeysWithNulls(f *transactionFixture) {
	f.create([]string{
		"totals (a INT, b INT, place INT NOT NULL UNIQUE CHECK (place BETWEEN 1 AND 5), rival INT, note INT, UNIQUE (a, b))",
		"(rival) REFERENCES totals (place)",
	})
	f.exec("INSERT INTO totals VALUES (NULL, NULL, 1, NULL, 7), (NULL, 1, 2, NULL, 7), (1, NULL, 3, NULL, 7), (NULL, 2, 4, NULL, 7), (2, NULL, 5, NULL, 7)")
	f.open([]string{"totals"})
	table := f.targets[0].table
	table.Key = []string{"a", "b"}
	target, err := f.sink.OpenTarget(f.ctx, connectors.TargetSpec{Table: table, NullKeys: true})
	expect.NoError(f, err)
	f.targets[0] = writer{Target: target, table: table}
	for range 2 {
		f.transact([]change{
			f.put("totals", nil, nil, 2, 4), f.put("totals", nil, 1, 1, 2), f.put("totals", nil, 3, 4, 1), f.put("totals", 2, nil, 5, 3),
			f.put("totals", 3, nil, 3, 5), remove("totals", 1, nil), remove("totals", nil, 2),
		})
		f.expect("totals", "2,null,5,3,7 3,null,3,5,null null,1,1,2,7 null,3,4,1,null null,null,2,4,7")
	}
	f.expectConflict(f.transact([]change{f.put("totals", nil, nil, 1, nil)}, 0)[0])
}
