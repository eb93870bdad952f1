package protocol

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"tap/connectors"
	"tap/internal/expect"
)

type sample struct {
	column connectors.Column
	values []connectors.Value
}

func samples(t testing.TB) []sample {
	berlin, err := time.LoadLocation("Europe/Berlin")
	expect.NoError(t, err)
	document, err := connectors.ParseJSON(`{"a": [1, 5000000000, 2.0, 1e-9, "2025-01-01", null], "b": {}, "c": 123456789012345678901234567890}`)
	expect.NoError(t, err)
	moment, text := time.Date(2025, 7, 1, 23, 59, 59, 999_999_000, time.UTC), connectors.Text
	fields := []connectors.Column{{Name: "at", Kind: connectors.KindDateTime, Scale: 6}, {Name: "cost", Kind: connectors.KindDecimal, Precision: 4, Scale: 2}}
	nested := connectors.Object(connectors.Record{Names: []string{"at", "cost"}, Values: []connectors.Value{connectors.DateTime(moment, berlin), connectors.Decimal("1.50")}})
	of := func(column connectors.Column, values ...connectors.Value) sample { return sample{column, values} }
	return []sample{
		of(connectors.Column{Kind: connectors.KindBool, Nullable: true}, connectors.Bool(true), connectors.Bool(false), connectors.Null()),
		of(connectors.Column{Kind: connectors.KindInt, Bits: 8, Native: "tinyint(1)", Driver: "mysql"}, connectors.Int32(-128), connectors.Int32(127)),
		of(connectors.Column{Kind: connectors.KindInt, Bits: 32, Unsigned: true}, connectors.Int(1), connectors.Int(math.MaxUint32)),
		of(connectors.Column{Kind: connectors.KindInt}, connectors.Int(math.MinInt64), connectors.Int(math.MaxInt64)),
		of(connectors.Column{Kind: connectors.KindInt, Bits: 64, Unsigned: true}, connectors.Int(0), connectors.Uint(math.MaxUint64)),
		of(connectors.Column{Kind: connectors.KindFloat, Bits: 64}, connectors.Float(0.1), connectors.Float(3), connectors.Float(5e-324), connectors.Float(-math.MaxFloat64)),
		of(connectors.Column{Kind: connectors.KindDecimal, Precision: 65, Scale: 30, Native: "decimal(65,30)", Driver: "mysql"},
			connectors.Decimal("-12345678901234567890123456789012345.123456789012345678901234567890"), connectors.Decimal("1.50"), connectors.Decimal("7")),
		of(connectors.Column{Kind: connectors.KindText, Length: 6, Charset: "utf8mb4"}, text(""), text("é\n\"\x00😀\u2028"), text("007"), text("NaN")),
		of(connectors.Column{Kind: connectors.KindBytes, Length: 3}, connectors.Bytes(nil), connectors.Bytes([]byte{0, 0xFF, '\n'})),
		of(connectors.Column{Kind: connectors.KindDate}, connectors.Date(moment), connectors.Date(time.Time{})),
		of(connectors.Column{Kind: connectors.KindTime, Scale: 6}, connectors.Time("-838:59:58.000001")),
		of(connectors.Column{Kind: connectors.KindDateTime, Scale: 6}, connectors.DateTime(moment, time.UTC), connectors.DateTime(moment, berlin)),
		of(connectors.Column{Kind: connectors.KindInstant, Scale: 6}, connectors.Instant(moment)),
		of(connectors.Column{Kind: connectors.KindObjectID}, connectors.ObjectID([12]byte{1, 11: 0xFF})),
		of(connectors.Column{Kind: connectors.KindBSON}, connectors.BSON(5, []byte("\x10\x00\x00\x00\x040123456789abcdef")), connectors.BSON(0x11, []byte{1, 0, 0, 0, 2, 0, 0, 0})),
		of(connectors.Column{Kind: connectors.KindObject, Fields: fields}, nested),
		of(connectors.Column{Kind: connectors.KindArray, Fields: fields}, connectors.Array([]connectors.Value{nested, connectors.Null()})),
		of(connectors.Column{Kind: connectors.KindAny, Native: "json", Driver: "mysql"}, document, text("1"), connectors.Float(1), connectors.Bool(true)),
	}
}

// roundTrip writes a row for each value, has a JSON Schema library judge them, and reads them back.
func roundTrip(t *testing.T, column connectors.Column, values ...connectors.Value) (records []Message, schemas int) {
	t.Helper()
	var out bytes.Buffer
	writer := NewWriter(&out)
	column.Name = "v"
	expect.NoError(t, writer.Schema("s", connectors.Table{Columns: []connectors.Column{column}}))
	for _, v := range values {
		expect.NoError(t, writer.Record("s", connectors.Record{Names: []string{"v"}, Values: []connectors.Value{v}}))
	}
	expect.NoError(t, writer.Flush())
	validate(t, out.String())
	messages, err := readAll(&out)
	expect.NoError(t, err)
	total := len(messages)
	records = slices.DeleteFunc(messages, func(m Message) bool { return m.Type == TypeSchema })
	return records, total - len(records)
}

func validate(t *testing.T, output string) {
	t.Helper()
	var schema *jsonschema.Schema
	var fields map[string]any
	for line := range strings.Lines(output) {
		parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(line))
		expect.NoError(t, err)
		switch message := parsed.(map[string]any); message["type"] {
		case "SCHEMA":
			compiler := jsonschema.NewCompiler()
			compiler.DefaultDraft(jsonschema.Draft7)
			compiler.AssertFormat()
			compiler.AssertContent()
			expect.NoError(t, compiler.AddResource("urn:stream", message["schema"]))
			schema, err = compiler.Compile("urn:stream")
			expect.NoError(t, err)
			fields = message["schema"].(map[string]any)["properties"].(map[string]any)
		case "RECORD":
			for name, value := range message["record"].(map[string]any) {
				expectSDKTakes(t, fields[name].(map[string]any), value)
			}
			if err := schema.Validate(message["record"]); err != nil {
				t.Errorf("%s%v", line, err)
			}
		}
	}
}

// expectSDKTakes parses a value as a date if any alternative of its schema is one, as targets on Meltano's SDK do.
func expectSDKTakes(t *testing.T, field map[string]any, value any) {
	t.Helper()
	alternatives, _ := field["anyOf"].([]any)
	for _, form := range append(alternatives, field) {
		format, _ := form.(map[string]any)["format"].(string)
		if layout := map[string]string{"date": time.DateOnly, "date-time": time.RFC3339}[format]; layout != "" && value != nil {
			_, err := time.Parse(layout, fmt.Sprint(value))
			expect.NoError(t, err)
		}
	}
}

func TestEveryKindComesBackExactly(t *testing.T) {
	for _, s := range samples(t) {
		records, schemas := roundTrip(t, s.column, s.values...)
		s.column.Name = "v"
		if schemas != 1 || !records[0].Table.Columns[0].Equal(s.column) {
			t.Errorf("after %d schemas got %+v\nwant %+v", schemas, records[0].Table.Columns[0], s.column)
		}
		for i, want := range s.values {
			if got := records[i].Record.Get("v"); !got.Equal(want) {
				t.Errorf("got the %s %s, want the %s %s", got.Kind(), got, want.Kind(), want)
			}
		}
	}
}

func TestAnyValueInAnyColumnIsValidAndKeepsItsValue(t *testing.T) {
	values := []connectors.Value{connectors.Float(math.NaN()), connectors.Float(math.Inf(-1)), connectors.Decimal("Infinity"), connectors.Text("a longer text"), connectors.Text("2025-01-01")}
	for _, s := range samples(t) {
		values = append(values, s.values...)
	}
	for _, s := range samples(t) {
		records, _ := roundTrip(t, s.column, values...)
		for i, want := range values {
			got := records[i].Record.Get("v")
			if sameKind := got.Kind() == want.Kind() || got.Kind().IsNumber() && want.Kind().IsNumber(); !sameKind || (connectors.Key{got}).ID() != (connectors.Key{want}).ID() {
				t.Errorf("in a %s column got the %s %s, want the %s %s", s.column.Kind, got.Kind(), got, want.Kind(), want)
			}
		}
		slices.Reverse(values)
	}
}

func TestADateWithNoStandardFormIsText(t *testing.T) {
	records, _ := roundTrip(t, connectors.Column{Kind: connectors.KindInstant}, connectors.Instant(time.Date(12345, 1, 1, 0, 0, 0, 0, time.UTC)))
	expect.Printed(t, []any{records[0].Record, records[0].Table.Columns[0].Kind}, `[{"v":"12345-01-01T00:00:00Z"} any]`)
}

func TestAnObjectUsedAsAMapDoesNotRepeatTheSchema(t *testing.T) {
	var values []connectors.Value
	for _, name := range []string{"a", "b", "c"} {
		values = append(values, connectors.Object(connectors.Record{Names: []string{name}, Values: []connectors.Value{connectors.Text("x")}}))
	}
	_, schemas := roundTrip(t, connectors.Column{Kind: connectors.KindObject, Open: true}, values...)
	expect.Printed(t, schemas, "1")
}

func TestTheFormOfEachMessage(t *testing.T) {
	var out bytes.Buffer
	writer := NewWriter(&out)
	row := connectors.Record{Names: []string{"id"}, Values: []connectors.Value{connectors.Int(1)}}
	expect.Error(t, writer.Record("s", row), "no schema yet")
	expect.NoError(t, writer.Schema("s", connectors.Table{Columns: []connectors.Column{{Name: "id", Kind: connectors.KindInt}}, Key: []string{"id"}}, "id"))
	expect.NoError(t, writer.Delete("s", row, time.Unix(0, 1000)))
	expect.NoError(t, writer.State([]byte("{\n\"n\": 1.0}")))
	const schema = `{"type":"SCHEMA","stream":"s","schema":{"type":"object","properties":{"id":{"type":["integer"],"x-tap":{"kind":"int"}}`
	const keys = `}},"key_properties":["id"],"bookmark_properties":["id"]}` + "\n"
	expect.Printed(t, &out, schema+keys+schema+`,"_sdc_deleted_at":{"type":["string","null"],"format":"date-time","x-tap":{"kind":"instant","scale":6}}`+keys+
		`{"type":"RECORD","stream":"s","record":{"id":1,"_sdc_deleted_at":"1970-01-01T00:00:00.000001Z"}}`+"\n"+`{"type":"STATE","value":{"n":1.0}}`+"\n")
}
