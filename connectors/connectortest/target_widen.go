package connectortest

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
)

// grower writes rows with no schema as a flow does.
type grower struct {
	writer
	spec connectors.TargetSpec
	// written has the writes that were accepted.
	written []connectors.Write
}

// grow creates a table for a first row, whose first fields are the key.
func (f targetFixture) grow(name string, keyColumns int, first connectors.Record) *grower {
	f.Helper()
	f.needSchema()
	var columns []connectors.Column
	for i, field := range first.Names {
		var values connectors.Inference
		values.Add(first.Values[i])
		columns = append(columns, values.Column(field))
	}
	g := f.growIn(tableOf(name, keyColumns, columns...))
	g.add(first)
	return g
}

func (f targetFixture) growIn(table connectors.Table) *grower {
	f.Helper()
	table.Open = true
	spec := connectors.TargetSpec{Table: table, Written: connectors.ColumnNames(table.Columns)}
	return &grower{writer: f.open(spec), spec: spec}
}

func (g *grower) widen(writes []connectors.Write) {
	g.f.Helper()
	table := g.Target.(connectors.WideningTarget)
	wider, err := table.Widenings(g.f.ctx, writes)
	g.f.must(err)
	for _, column := range wider {
		g.f.must(table.Widen(g.f.ctx, column))
	}
}

func (g *grower) add(rows ...connectors.Record) {
	g.f.Helper()
	writes := g.upserts(true, rows...)
	g.widen(writes)
	g.write(writes)
	g.written = append(g.written, writes...)
}

// refuse checks that a row is an error whose remedy names a builder method.
func (g *grower) refuse(row connectors.Record, method string) {
	g.f.Helper()
	writes := g.upserts(true, row)
	g.widen(writes)
	rejections, err := g.Write(g.f.ctx, writes)
	if err != nil || len(rejections) != 1 || !strings.Contains(rejections[0].Cause.Error(), method) {
		g.f.Errorf("Write(%v) = %v, %v; want a rejection that names %s", row, rejections, err, method)
	}
}

// verify checks that each row is as a write of it would now leave it.
func (g *grower) verify() {
	g.f.Helper()
	r, err := g.f.openReadBack(g.spec)
	g.f.must(err)
	for _, write := range g.written {
		for _, field := range g.f.differing(r, write) {
			g.f.Errorf("in %s, %s reads back as another value than %v", g.table.Name, field, write.Row.Get(field))
		}
	}
}

// isJSONOf reports whether a driver has read a value as JSON, or as a number, that equals want.
func isJSONOf(got, want connectors.Value) bool {
	if got.IsNull() || got.Equal(want) && want.Kind() == connectors.KindBytes { // as SQLite keeps bytes
		return got.Equal(want)
	}
	text := got.String()
	if got.Kind() == connectors.KindBytes {
		text = got.Text()
	}
	if want.Kind() == connectors.KindFloat {
		f, err := strconv.ParseFloat(text, 64)
		return err == nil && f == want.Float()
	}
	parsed, err := connectors.ParseExactJSON(text)
	wanted, _ := connectors.ParseExactJSON(string(connectors.AppendJSON(nil, want))) // it is JSON
	return err == nil && connectors.Key{parsed}.ID() == connectors.Key{wanted}.ID()
}

func widensAColumnWithNoLoss(f targetFixture) {
	const long = 1<<53 + 1
	noon := noonAnd(0).Time()
	histories := []connectors.Key{
		keyOf(3, true), keyOf(true, 3), keyOf("x\"\\\n🙂", 7, "7"), keyOf(3, 3.5, "x"),
		keyOf(long, 0.30000000000000004, "x"), keyOf(0.1, -long), keyOf(1e300, long), keyOf(long, 2.5e-300),
		keyOf(-1, connectors.Uint(math.MaxUint64), connectors.Decimal("12345678901234567890.123456789010"), false),
		keyOf(noon.Add(120*time.Microsecond), connectors.Date(noon)), keyOf(connectors.Date(noon), noon), keyOf(noonAnd(0), 1),
		keyOf(slices.Repeat([]byte{0xfb, 0}, 50), "x"), keyOf(connectors.ObjectID([12]byte{1}), 1),
		keyOf(connectors.UUID([16]byte{1}), connectors.BSON(0x7f, nil), connectors.Array(keyOf(1))),
	}
	rows := []connectors.Record{Row("id", 0), Row("id", 1), Row("id", 2), Row("id", 3)}
	for i, history := range histories {
		for step, v := range history {
			rows[step] = rows[step].With(fmt.Sprint("v", i), v)
		}
	}
	g := f.grow("mixed", 1, rows[0])
	for _, row := range rows[1:] {
		g.add(row)
		g.verify()
	}
	stored := g.rows()
	if len(stored) != len(rows) || !slices.Equal(stored[0].Names, rows[0].Names) {
		f.Fatalf("the table has %v", stored)
	}
	for _, got := range stored {
		for i, name := range got.Names {
			if want := rows[got.Get("id").Int()].Get(name); !isJSONOf(got.Values[i], want) {
				f.Errorf("%s has %q, want %v", name, got.Values[i].Text(), want)
			}
		}
	}
}

// nestedTwins are keys in pairs that have the same JSON.
func nestedTwins() (keys connectors.Key) {
	for _, v := range keyOf(connectors.ObjectID([12]byte{1}), connectors.UUID([16]byte{1}), noonAnd(0).Time(), []byte{0xfb}, math.Inf(1)) {
		for _, part := range keyOf(v, v.String()) {
			keys = append(keys, connectors.Object(Row("of", part)), connectors.Object(Row("all", connectors.Array(keyOf(1, part)))))
		}
	}
	return keys
}

func widensAKey(f targetFixture) {
	for i, keys := range []connectors.Key{
		keyOf(1, -20, 2.5, true, "1"),
		keyOf("1", "01", "-0", "1.50", "-0.5", "true", "TRUE", "2\n", "{x}", 1, true),
		keyOf(connectors.ObjectID([12]byte{}), strings.Repeat("0", 24)),
		keyOf(connectors.UUID([16]byte{1}), 1),
		keyOf(noonAnd(time.Millisecond).Time(), 1),
		keyOf(true, 1),
		append(nestedTwins(), connectors.Int(1)),
		append(keyOf(1), nestedTwins()...),
	} {
		row := func(n int) connectors.Record { return Row("region", "eu", "id", keys[n], "n", n) }
		g := f.grow(fmt.Sprint("keyed", i), 2, row(0))
		want := []connectors.Key{keyOf("eu", keys[0])}
		for n := 1; n < len(keys); n++ {
			g.write(deletes(keyOf("eu", keys[n]))) // as a filter does, of a key that was never written
			g.expectKeys(want...)
			g.add(row(n))
			want = append(want, keyOf("eu", keys[n]))
		}
		g.verify()
		g.expectKeys(want...)
		g.write(deletes(want[0]))
		g.expectKeys(want[1:]...)
	}
}

func findsANestedKeyByValue(f targetFixture) {
	id := func(n any) connectors.Value {
		return connectors.Object(Row("of", connectors.ObjectID([12]byte{1}), "n", connectors.Array(keyOf(n))))
	}
	g := f.grow("nested", 1, Row("id", id(0), "v", 0))
	want := []connectors.Key{keyOf(id(0))}
	for _, spellings := range []connectors.Key{
		keyOf(connectors.Decimal("1.0"), connectors.Decimal("1.00"), 1.0, 1),
		keyOf(1e-20, connectors.Decimal("1.0E-20")),
		keyOf(connectors.Decimal("0.12345678901234567890123"), connectors.Decimal("0.123456789012345678901230")),
	} {
		want = append(want, keyOf(id(spellings[0])))
		for _, n := range spellings {
			g.write(g.upserts(false, Row("id", id(n), "v", 1)))
			g.expectKeys(want...)
		}
	}
	g.write(deletes(g.keys()...))
	g.expectKeys()
}

func typesAnEmptyColumnByItsFirstValue(f targetFixture) {
	f.needSchema()
	g := f.growIn(tableOf("late", 1, intColumn("id"), textColumn("at"), textColumn("name")))
	rows := []connectors.Record{Row("id", 1, "at", nil, "name", "a"), Row("id", 2, "at", noonAnd(0), "name", strings.Repeat("b", 101))}
	g.add(rows[0])
	g.add(rows[1])
	g.expect(rows...)
	if table, err := f.sink.Describe(f.ctx, "late"); err != nil || table.Columns[1].Kind != connectors.KindDateTime {
		f.Errorf("Describe = %+v, %v; want a date-time", table, err)
	}
}

func neitherAltersNorCoercesInAColumnOfTheUsers(f targetFixture) {
	f.needSchema()
	table := tableOf("theirs", 1, intColumn("id"), intColumn("n"), textColumn("name"))
	before := f.create(table)
	g := f.growIn(table)
	kept := Row("id", 1, "n", 3.0, "name", connectors.ObjectID([12]byte{}))
	g.add(kept)
	for _, row := range []connectors.Record{
		Row("id", 2, "n", true), Row("id", 2, "n", 3.5), Row("id", 2, "n", "3"), Row("id", true), Row("id", 2, "name", 7),
		Row("id", 2, "name", false), Row("id", 2, "name", noonAnd(0)), Row("id", 2, "name", connectors.Array(nil)),
	} {
		g.refuse(row, "type_adjust")
	}
	g.write(deletes(keyOf(true)))
	g.expect(kept.With("name", connectors.Text(strings.Repeat("0", 24))))
	if after, err := f.sink.Describe(f.ctx, table.Name); err != nil || !after.Equal(before) {
		f.Errorf("the table is now %+v, %v", after, err)
	}
}

func keepsTwoSpellingsOutOfOneColumn(f targetFixture) {
	f.needSchema()
	table := tableOf("theirs", 1, intColumn("id"), textColumn("city"))
	f.create(table)
	theirs := f.growIn(table)
	if !theirs.Target.(connectors.TabularTarget).HasColumn("CITY") {
		f.Skip("applies only where column names ignore letter case")
	}
	made := f.growIn(tableOf("made", 1, intColumn("id"), textColumn("city"), textColumn("City")))
	for _, g := range []*grower{theirs, made} {
		g.add(Row("id", 1, "city", "Oslo"))
		g.refuse(Row("id", 2, "City", "Rome"), "rename_fields")
		g.refuse(Row("id", 2, "City", 5, "city", "Rome"), "rename_fields")
		g.expect(Row("id", 1, "city", "Oslo"))
	}
}
