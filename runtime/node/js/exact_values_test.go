package js_test

import (
	"math"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/internal/nodetest"
	"tap/runtime/node/js"
)

func everyKind() connectors.Record {
	moment := utc("1969-03-01 08:30:15.123456")
	scalars := record(
		"nothing", connectors.Null(), "yes", connectors.Bool(true), "text", connectors.Text("größe 订单"),
		"narrow", connectors.Int32(2), "wide", connectors.Int(2), "float", connectors.Float(2), "price", connectors.Decimal("2.00"),
		"zero", connectors.Int(0), "minus", connectors.Int(-2), "minus_zero", connectors.Float(math.Copysign(0, -1)),
		"big", connectors.Int(1<<53+1), "huge", connectors.Uint(math.MaxUint64), "nan", connectors.Float(math.NaN()),
		"long", connectors.Decimal("12345678901234567890.123456789012345678900"), "no_number", connectors.Decimal("NaN"),
		"bytes", connectors.Bytes([]byte{0, 0xff}), "oid", connectors.ObjectID([12]byte{1, 11: 0xab}),
		"regex", connectors.BSON(0x0b, []byte("a\x00i\x00")), "clock", connectors.Time("-800:10:05.50"),
		"day", connectors.Date(moment), "instant", connectors.Instant(moment),
		"local", connectors.DateTime(moment, time.FixedZone("", 8*60*60)),
	)
	return scalars.With("object", connectors.Object(scalars)).With("array", connectors.Array(scalars.Values))
}

func TestValuesThatAreOnlyReadOrMovedStayExact(t *testing.T) {
	for name, code := range map[string]string{
		"read":          `Object.values(record); Object.values(record.object); [...record.array]; return record`,
		"self-assigned": `for (const k in record) record[k] = record[k]; return record`,
		"spread":        `return {...record, object: {...record.object}, array: [...record.array]}`,
		"assign":        `return Object.assign({}, record)`,
		"reversed":      `record.array.reverse().reverse(); return record`,
		"cloned":        `return MapUtil.deepCloneMap(record)`,
		"through a Map": `return new Map(Object.entries(record))`,
		"deleted and put back": `for (const k of Object.keys(record)) { const v = record[k]; delete record[k]; record[k] = v }
			return record`,
	} {
		t.Run(name, func(t *testing.T) {
			row := everyKind()
			wantValue(t, connectors.Object(only(t, script(t, code), row)), connectors.Object(everyKind()))
			wantValue(t, connectors.Object(row), connectors.Object(everyKind()))
		})
	}
}

func TestRenamedValuesStayExact(t *testing.T) {
	row := everyKind()
	got := only(t, script(t, `const out = {}; for (const [k, v] of Object.entries(record)) out["new_" + k] = v; return out`), row)
	for i, name := range row.Names {
		wantValue(t, got.Get("new_"+name), row.Values[i])
	}
}

func TestUnchangedRecordIsNotCopied(t *testing.T) {
	row := everyKind()
	got := only(t, script(t, `JSON.stringify(record); record.text = record.text; return record`), row)
	if &got.Values[0] != &row.Values[0] {
		t.Error("the values were copied")
	}
}

func TestRowsShareTheirFieldNames(t *testing.T) {
	f, row := script(t, `record.added = 1; return record`), everyKind()
	if first, second := only(t, f, row), only(t, f, row); &first.Names[0] != &second.Names[0] {
		t.Error("each row has its own names")
	}
}

func TestWhatScriptsSee(t *testing.T) {
	checkExpressions(t, everyKind(), [][2]string{
		{`[record.wide, record.float, record.price].every(n => n === 2)`, `true`},
		{`record.big === 9007199254740993n && record.huge === 18446744073709551615n`, `true`},
		{`record.instant instanceof Date && record.instant.toISOString()`, `"1969-03-01T08:30:15.123Z"`},
		{`[record.day, record.local].map(d => d.toISOString())`, `["1969-03-01T00:00:00.000Z","1969-03-01T00:30:15.123Z"]`},
		{`record.bytes instanceof Uint8Array && [...record.bytes]`, `[0,255]`},
		{`[record.oid + "", record.oid.toHexString()]`, `["0100000000000000000000ab","0100000000000000000000ab"]`},
		{`[record.oid === record.object.oid, record.oid.equals(record.object.oid), record.oid === record.regex]`, `[true,true,false]`},
		{`[record.nothing === null, record.absent === undefined, typeof record.clock]`, `[true,true,"string"]`},
		{`JSON.stringify([record.big, record.oid, record.price])`, `"[9007199254740993,\"0100000000000000000000ab\",2]"`},
	})
}

func TestTypeOfAssignedValue(t *testing.T) {
	zone := time.FixedZone("", 8*60*60)
	for _, c := range []struct {
		code, field string
		want        connectors.Value
	}{
		{`record.n = record.price + 0`, "n", connectors.Int32(2)},
		{`[record.wide, record.price]; record.n = "ab".length`, "n", connectors.Int32(2)},
		{`record.n = 2 ** 40`, "n", connectors.Int(1 << 40)},
		{`record.n = 2 ** 60`, "n", connectors.Float(1 << 60)},
		{`record.n = 0.5`, "n", connectors.Float(0.5)},
		{`record.n = record.big + 1n`, "n", connectors.Int(1<<53 + 2)},
		{`record.n = record.huge - 1n`, "n", connectors.Uint(math.MaxUint64 - 1)},
		{`record.n = record.huge + 1n`, "n", connectors.Decimal("18446744073709551616")},
		{`record.n = undefined`, "n", connectors.Null()},
		{`record.narrow++`, "narrow", connectors.Int32(3)},
		{`record.narrow = 2 ** 31`, "narrow", connectors.Int(1 << 31)},
		{`record.narrow = 7n`, "narrow", connectors.Int32(7)},
		{`record.wide++`, "wide", connectors.Int(3)},
		{`record.wide = 2.5`, "wide", connectors.Float(2.5)},
		{`record.wide = record.price`, "wide", connectors.Int(2)},
		{`record.float++`, "float", connectors.Float(3)},
		{`record.float = record.long`, "float", everyKind().Get("long")},
		{`record.price *= 3`, "price", connectors.Decimal("6.00")},
		{`record.price = 0.1 + 0.2`, "price", connectors.Decimal("0.30")},
		{`record.price = 100.1 - 100`, "price", connectors.Decimal("0.10")},
		{`record.price = 0.3 - 0.1 - 0.2`, "price", connectors.Decimal("0.00")},
		{`record.price = 1.255`, "price", connectors.Decimal("1.255")},
		{`record.price = record.big`, "price", connectors.Decimal("9007199254740993.00")},
		{`record.price = 1 / 0`, "price", connectors.Float(math.Inf(1))},
		{`record = {...record, price: record.price / 4}`, "price", connectors.Decimal("0.50")},
		{`record = {long: JSON.parse(JSON.stringify(record.long))}`, "long", everyKind().Get("long")},
		{`record = {object: {price: 5}}`, "object", object("price", connectors.Decimal("5.00"))},
		{`record.instant.setFullYear(2001)`, "instant", connectors.Instant(utc("2001-03-01 08:30:15.123"))},
		{`record.day.setDate(5)`, "day", connectors.Date(utc("1969-03-05 00:00:00"))},
		{`record.day.setHours(5)`, "day", connectors.Instant(utc("1969-03-01 05:00:00"))},
		{`record.local = new Date(0)`, "local", connectors.DateTime(utc("1970-01-01 08:00:00"), zone)},
		{`record.n = new Date(1)`, "n", connectors.Instant(time.UnixMilli(1))},
		{`record.bytes[0] = 7`, "bytes", connectors.Bytes([]byte{7, 0xff})},
		{`record.n = record.bytes.subarray(1)`, "n", connectors.Bytes([]byte{0xff})},
		{`record.n = new ArrayBuffer(1)`, "n", connectors.Bytes([]byte{0})},
	} {
		t.Run(c.code, func(t *testing.T) {
			wantValue(t, only(t, script(t, c.code+"; return record"), everyKind()).Get(c.field), c.want)
		})
	}
}

func TestNullFieldTakesItsColumnsType(t *testing.T) {
	fee := connectors.Column{Name: "fee", Kind: connectors.KindDecimal, Scale: 3}
	in := node.Layout{Columns: []connectors.Column{
		fee, {Name: "ratio", Kind: connectors.KindFloat}, {Name: "big", Kind: connectors.KindInt, Bits: 32, Unsigned: true},
		{Name: "day", Kind: connectors.KindDate}, {Name: "items", Kind: connectors.KindArray, Fields: []connectors.Column{fee}},
	}}
	op, findings := js.Script(graph.JS{Code: `record.fee = record.ratio = record.big = record.items[0].fee = 1
		record.day = new Date(0); return record`}, in)
	got := only(t, start(t, op, findings, node.Env{}), nodetest.Row(t, `{"fee":null,"ratio":null,"big":null,"day":null,"items":[{"fee":null}]}`))
	wantValue(t, connectors.Object(got), object(
		"fee", connectors.Decimal("1.000"), "ratio", connectors.Float(1), "big", connectors.Int(1),
		"day", connectors.Date(utc("1970-01-01 00:00:00")), "items", array(object("fee", connectors.Decimal("1.000")))))
}

func TestDatesIgnoreTheMachinesZone(t *testing.T) {
	checkExpressions(t, record("d", connectors.Instant(utc("2024-03-01 02:03:04"))), [][2]string{
		{`(m = record.d, [m.getYear(), m.getMonth(), m.getDate(), m.getDay(), m.getHours(), m.getMinutes(), m.getTimezoneOffset()])`, `[124,2,1,5,2,3,0]`},
		{`"" + record.d`, `"Fri Mar 01 2024 02:03:04 GMT+0000 (UTC)"`},
		{`record.d.toLocaleString()`, `"03/01/2024, 02:03:04"`},
		{`(record.d.setYear(99), record.d.setHours(0, 0, 0), record.d)`, `"1999-03-01T00:00:00Z"`},
		{`new Date(2024, 0, 31, 5)`, `"2024-01-31T05:00:00Z"`},
		{`new Date("2024-01-31")`, `"2024-01-31T00:00:00Z"`},
		{`new Date("2024-01-31T05:00:00")`, `"2024-01-31T05:00:00Z"`},
		{`new Date("2024-01-31 05:00:00")`, `"2024-01-31T05:00:00Z"`},
		{`new Date(["2024-01-31 05:00:00"])`, `"2024-01-31T05:00:00Z"`},
		{`new Date("2024-01-31T05:00:00+02:00")`, `"2024-01-31T03:00:00Z"`},
		{`new Date("2024-01-31 05:00:00 +0200")`, `"2024-01-31T03:00:00Z"`},
		{`new Date(Date.parse("Jan 31, 2024 5:00 pm"))`, `"2024-01-31T17:00:00Z"`},
		{`new record.d.constructor(2024, 0)`, `"2024-01-01T00:00:00Z"`},
		{`(m = new Date(NaN), m.setFullYear(2020), m)`, `"2020-01-01T00:00:00Z"`},
		{`[String(new Date("soon")), Date().endsWith("(UTC)"), +new Date(record.d) === +record.d]`, `["Invalid Date",true,true]`},
	})
}
