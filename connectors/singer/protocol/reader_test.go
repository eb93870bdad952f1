package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func schemaLine(schema string) string {
	return `{"type": "SCHEMA", "stream": "s", "key_properties": ["id"], "schema": {"properties": {"v": ` + schema + `}}}`
}

func recordLine(value string) string {
	return `{"type": "RECORD", "stream": "s", "record": {"v": ` + value + `}}`
}

func TestAnotherTapsValuesAreTypedByTheirSchema(t *testing.T) {
	const moment = `{"type": ["null", "string"], "format": "date-time"}`
	for _, c := range [][3]string{
		{`{"type": "number"}`, `12345678901234567890.123456789010`, "decimal: decimal 12345678901234567890.123456789010"},
		{`{"type": "number"}`, `7`, "decimal: decimal 7"},
		{`{"type": "string", "format": "singer.decimal"}`, `"1.50"`, "decimal: decimal 1.50"},
		{`{"type": "integer"}`, `9007199254740993`, "int: int 9007199254740993"},
		{`{"type": "integer"}`, `18446744073709551615`, "int: uint 18446744073709551615"},
		{`{"type": "integer"}`, `1.20e2`, "int: int 120"},
		{`{"type": "integer"}`, `"12"`, "int: int 12"},
		{`{"type": "integer"}`, `null`, "int: null null"},
		{`{"type": "string"}`, `0.10`, "text: text 0.10"},
		{`{"type": "string"}`, `"a\\\"\u00e9\\"`, `text: text a\"é\`},
		{`{"type": ["integer", "string"]}`, `"007"`, "any: text 007"},
		{`{"type": "boolean"}`, `1`, "bool: bool true"},
		{moment, `"2025-03-01T12:00:00.000001+02:00"`, "instant: instant 2025-03-01T10:00:00.000001Z"},
		{moment, `"2025-03-01 12:00:00.5"`, "instant: instant 2025-03-01T12:00:00.5Z"},
		{moment, `"2025-03-01T12:00:00-0130"`, "instant: instant 2025-03-01T13:30:00Z"},
		{`{"anyOf": [` + moment + `, {"type": "string"}]}`, `"2025-03-01"`, "instant: instant 2025-03-01T00:00:00Z"},
		{`{"type": "string", "format": "date"}`, `"2025-03-01T00:00:00Z"`, "date: date 2025-03-01"},
		{`{"type": "array", "items": ` + moment + `}`, `["2025-03-01"]`, `array: array ["2025-03-01T00:00:00Z"]`},
		{`{}`, `0.1`, "any: float 0.1"},
		{`{"$ref": "#/x"}`, `{"a": 0.10000000000000000001}`, `any: object {"a":0.10000000000000000001}`},
	} {
		messages, err := readLines(schemaLine(c[0]), recordLine(c[1]))
		expect.NoError(t, err)
		v := messages[1].Record.Get("v")
		expect.Printed(t, fmt.Sprintf("%s: %s %s", messages[1].Table.Columns[0].Kind, v.Kind(), v), c[2])
	}
}

func TestDigitsPastMicrosecondsAreDroppedWithOneWarning(t *testing.T) {
	var log bytes.Buffer
	lines := []string{schemaLine(`{"type": "string", "format": "date-time"}`)}
	for _, fraction := range []string{"123456000+01:00", "1234567Z", "123456789Z"} {
		lines = append(lines, recordLine(`"2025-03-01T12:00:00.`+fraction+`"`))
	}
	reader := NewReader(strings.NewReader(strings.Join(lines, "\n")), "input", slog.New(slog.NewTextHandler(&log, nil)))
	var last Message
	for range lines {
		var err error
		last, err = reader.Next()
		expect.NoError(t, err)
	}
	expect.Printed(t, last.Record.Get("v"), "2025-03-01T12:00:00.123456Z")
	_, warning, _ := strings.Cut(log.String(), "msg=")
	expect.Printed(t, warning, `"date-times lose their digits past microseconds" stream=s from=input line=3`+"\n")
}

func TestALenientRead(t *testing.T) {
	var log bytes.Buffer
	reader := NewReader(strings.NewReader(strings.Join([]string{
		schemaLine(`{"type": "integer"}`), "", `{"type": "METRIC"}`, `{"type": "METRIC"}`, recordLine("1") + "\r",
		`{"type": "RECORD", "stream": "other", "record": 1}`, schemaLine(`{"type": "string"}`),
		`{"type": "record", "stream": "s", "version": 17, "record": {"v": 1, "more": 2, "_sdc_deleted_at": null}}`,
		`{"type": "RECORD", "stream": "s", "record": {"id": 1, "_sdc_deleted_at": "2025-01-01T00:00:00Z"}}`,
		`{"type": "ACTIVATE_VERSION", "stream": "s", "version": 17}`, `{"type": "STATE", "value": {"z": 1.10, "a": 9007199254740993}}`,
	}, "\n")), "input", slog.New(slog.NewTextHandler(&log, nil)))
	reader.Wanted = func(stream string) bool { return stream == "s" }
	for _, want := range []string{
		`1 SCHEMA {} false  `, `5 RECORD {"v":1} false  `, `7 SCHEMA {} false  `, `8 RECORD {"v":"1","more":2} false 17 `,
		`9 RECORD {"id":1} true  `, `10 ACTIVATE_VERSION {} false 17 `, `11 STATE {} false  {"z":1.10,"a":9007199254740993}`,
	} {
		m, err := reader.Next()
		expect.NoError(t, err)
		expect.Printed(t, fmt.Sprintf("%d %s %s %t %s %s", m.Line, m.Type, m.Record, m.Deleted, m.Version, m.State), want)
	}
	_, err := reader.Next()
	expect.Printed(t, []any{err, strings.Count(log.String(), "METRIC")}, "[EOF 1]")
}

func malformedMessages() map[string]string {
	return map[string]string{
		`{"type": "RECORD", "stre`:          "invalid JSON: the text ends too early",
		`INFO starting`:                     "invalid JSON: invalid character 'I'",
		`[1]`:                               "not a Singer message",
		`{"type": "STATE"}`:                 `a STATE needs a "value"`,
		`{"type": "RECORD", "record": {}}`:  `a message of type RECORD needs the name of its "stream"`,
		`{"type": "RECORD", "stream": "t"}`: `stream "t": a RECORD came before the stream's SCHEMA`,
		`{"type": "RECORD", "stream": "s"}`: `stream "s": "record" is null, and must be an object`,
		`{"type": "SCHEMA", "stream": "s"}`: `stream "s": "schema" is null`,
		`{"type": "BATCH", "stream": "s"}`:  "stream \"s\": a BATCH message keeps its rows in files, which are not read\n  turn batching off",

		`{"type": "ACTIVATE_VERSION", "stream": "s"}`:                          `stream "s": an ACTIVATE_VERSION needs a "version"`,
		`{"type": "SCHEMA", "stream": "s", "schema": {}, "key_properties": 1}`: `stream "s": "key_properties" must be a list of names`,

		schemaLine(`{"type": 1}`):             `stream "s": field "v": 1 is not the name of a type`,
		schemaLine(`{"x-tap": {"bits": -1}}`): `stream "s": field "v": "x-tap" is {"bits":-1}`,
		recordLine(`1.5`):                     `stream "s": field "v": 1.5 is not an integer`,
		recordLine(`{}`):                      `stream "s": field "v": {} is not an integer`,
		recordLine(`1e999999999`):             "invalid JSON: the number 1e999999999 is out of range",
		recordLine("\"\xff\""):                "invalid JSON: text is not UTF-8",
	}
}

func TestAMalformedMessageNamesItsLineAndCause(t *testing.T) {
	for line, want := range malformedMessages() {
		messages, err := readLines(schemaLine(`{"type": "integer"}`), line, recordLine("1"))
		expect.Error(t, err, "input, line 2: "+want)
		expect.Printed(t, len(messages), "1")
	}
	_, err := readLines(schemaLine(`{"type": "string", "format": "date-time"}`), recordLine(`"2025-02-30T00:00:00Z"`))
	expect.Error(t, err, `line 2: stream "s": field "v": "2025-02-30T00:00:00Z" is not a date-time`)
}

func TestANativeTypeThatSaysMoreIsDropped(t *testing.T) {
	for annotation, want := range map[string]string{
		`"native": "enum('a','it''s')", "charset": "latin1"`: "enum('a','it''s')latin1",
		`"native": "int unsigned"`:                           "int unsigned",
		`"native": "int, other int"`:                         "",
		`"native": "enum('a\\','), b int --')"`:              "",
		`"native": "text", "charset": "latin1, other int"`:   "",
	} {
		messages, err := readLines(schemaLine(`{"type": "string", "x-tap": {"kind": "text", "driver": "mysql", ` + annotation + `}}`))
		expect.NoError(t, err)
		expect.Printed(t, messages[0].Table.Columns[0].Native+messages[0].Table.Columns[0].Charset, want)
	}
}

// endless never ends its line.
type endless struct{ read int }

func (e *endless) Read(buffer []byte) (int, error) {
	e.read += len(buffer)
	return len(buffer), nil
}

func TestALongLineIsReadAndAnEndlessOneRefused(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	messages, err := readLines(schemaLine(`{"type": "string"}`), recordLine(`"`+strings.Repeat("x", size)+`"`))
	expect.NoError(t, err)
	expect.Printed(t, len(messages[1].Record.Get("v").Text()), fmt.Sprint(size))

	source := new(endless)
	_, err = readAll(source)
	expect.Error(t, err, "input, line 1: the line is longer than 128 MB")
	expect.Printed(t, source.read < MaxBytes+1<<20, "true")
}

func TestDeepNestingIsReadUpToTheLimit(t *testing.T) {
	nest := func(open, inner, closing string, levels int) string {
		return strings.Repeat(open, levels) + inner + strings.Repeat(closing, levels)
	}
	const most = connectors.MaxDepth - 1
	value := nest(`{"a":`, "1", "}", most)
	messages, err := readLines(schemaLine(nest(`{"type": "object", "properties": {"a":`, "{}", "}}", most)), recordLine(value))
	expect.NoError(t, err)
	expect.Printed(t, messages[1].Record.Get("v"), value)
	for _, levels := range []int{most + 1, 5000, 900_000} {
		_, err := readLines(schemaLine("{}"), recordLine(nest("[", "", "]", levels)))
		expect.Error(t, err, "line 2", "nested more than 200 levels deep")
	}
}

func FuzzMessages(f *testing.F) {
	for line := range malformedMessages() {
		f.Add(schemaLine(`{"type": "integer"}`) + "\n" + line)
	}
	f.Add(schemaLine(`{"anyOf": [{"type": "string", "format": "date"}, {"type": "array", "items": {"type": "number"}}]}`) + "\n" + recordLine("[1.50]"))
	f.Fuzz(func(t *testing.T, text string) {
		messages, err := readLines(text)
		if err != nil {
			expect.Error(t, err, "input, line ")
		}
		for _, m := range messages {
			if m.Type == TypeRecord {
				writer := NewWriter(io.Discard)
				expect.NoError(t, writer.Schema("s", m.Table))
				expect.NoError(t, writer.Record("s", m.Record))
				expect.Printed(t, json.Valid([]byte(m.Record.String())), "true")
			}
		}
	})
}

func FuzzExactJSON(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -0.50, 1E+3, true, null], "": {"\"\\": "\ud83d\ude00"}}`, ` 7 `, `"\\"`, `[[],{}]`, `{"a"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got any
		if v, err := parseExact(data); err == nil && json.Unmarshal(data, &want) == nil {
			expect.NoError(t, json.Unmarshal(connectors.AppendJSON(nil, v), &got))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, and encoding/json %v", got, want)
			}
		}
	})
}

func TestABareNaNIsReportedWithItsField(t *testing.T) {
	for record, want := range map[string]string{
		`{"a": {"b": [1]}, "note": "NaN", "score": NaN}`: `line 1: field "score" is a bare NaN`,
		`{"a": [{"b": 1}, {"c": [2, -Infinity]}]}`:       `field "a.1.c.1" is a bare -Infinity`,
		`{"a": Nope}`: "invalid JSON",
	} {
		_, err := readLines(`{"type": "RECORD", "stream": "t", "record": ` + record + `}`)
		expect.Error(t, err, want)
	}
}
