package protocol

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tap/connectors"
	"tap/internal/expect"
)

func malformedCatalogs() map[string]string {
	stream := func(rest string) string { return "{\"streams\": [\n{\"stream\": \"a\",\n" + rest + "}]}" }
	return map[string]string{
		"":                          "line 1: invalid JSON: the text ends too early",
		"{\n\"streams\": [\n}":      "line 3: invalid JSON: invalid character '}'",
		`7`:                         "line 1: a catalog must be an object",
		`{}`:                        `line 1: a catalog needs a list of "streams"`,
		"{\n\"streams\": {}}":       `line 2: "streams" must be a list`,
		"[\n{\"schema\": {}}]":      `line 2: stream number 1: it needs a "tap_stream_id"`,
		strings.Repeat("[", 20_000): "nested more than 200 levels",

		stream(`"stream": "b"`):                      `line 3: invalid JSON: an object has the field "stream" twice`,
		stream(`"key_properties": [1]`):              `stream "a": "key_properties" must be a list of names`,
		stream(`"schema": {"properties": {"x": 1}}`): `line 2: stream "a": field "x": 1 is not a JSON Schema`,
		stream(`"metadata": "x"`):                    `line 3: stream "a": "metadata" must be a list`,
		stream(`"metadata": [{"metadata": {}}]`):     `line 3: stream "a": an entry of metadata needs a "breadcrumb"`,
		stream(`"metadata": {"inclusion": "yes"}`):   `line 3: stream "a": "inclusion" is "yes"`,

		stream(`"metadata": [{"breadcrumb": ["x"], "metadata": {}}]`):                                               `line 3: stream "a": the breadcrumb ["x"]`,
		stream("\"metadata\": [{\"breadcrumb\": [\"properties\", \"x\"], \"metadata\": {\n\"selected\": \"no\"}}]"): `line 4: stream "a": field "x": "selected" must be true or false`,
	}
}

func TestAMalformedCatalogNamesItsLineAndCause(t *testing.T) {
	for text, want := range malformedCatalogs() {
		_, err := ParseCatalog("k.json", []byte(text))
		expect.Error(t, err, "k.json, line", want)
	}
	_, err := ReadCatalog(filepath.Join(t.TempDir(), "k.json"))
	expect.Error(t, err, "k.json", "no such file")
}

func malformedStates() map[string]string {
	return map[string]string{
		"{\n\"bookmarks\": {":   "line 2: invalid JSON: the text ends too early",
		`[]`:                    "line 1: a state must be an object",
		"{\n\"bookmarks\": []}": `line 2: "bookmarks" must be an object`,
		"{\"a\": 1, \"bookmarks\": {\n\n\"a\": 1}}":            `line 3: stream "a": a bookmark must be an object`,
		"{\"bookmarks\": {\n\"a\": {\"replication_key\": 1}}}": `line 2: stream "a": "replication_key" must be text`,
	}
}

func TestAMalformedStateNamesItsLineAndCause(t *testing.T) {
	for text, want := range malformedStates() {
		_, err := ParseState("s.json", []byte(text))
		expect.Error(t, err, "s.json, "+want)
	}
	_, err := ParseState("s.json", make([]byte, MaxBytes+1))
	expect.Error(t, err, "s.json is larger than 128 MB")
}

func TestACatalogInUTF16IsRead(t *testing.T) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte("{\r\n" + `"streams": [{"stream": "café", "schema": {}}]}`))
	expect.NoError(t, err)
	path := filepath.Join(t.TempDir(), "catalog.json")
	expect.NoError(t, os.WriteFile(path, text, 0o600))
	catalog, err := ReadCatalog(path)
	expect.NoError(t, err)
	expect.Equal(t, catalog.streams[0].Name, "café")
}

func TestAStateIsReadBareOrWrapped(t *testing.T) {
	const bookmarks = `{"bookmarks": {"a": {"replication_key_value": 9007199254740993}, "b": null}, "currently_syncing": null}`
	for _, form := range []string{"%s", "\uFEFF%s", `{"type": "STATE", "value": %s}`, `{"singer_state": %s}`} {
		state, err := ParseState("s.json", fmt.Appendf(nil, form, bookmarks))
		expect.NoError(t, err)
		expect.Printed(t, fmt.Sprintf("%s", state.Bookmarks), `map[a:{"replication_key_value": 9007199254740993}]`)
	}
	state, err := ParseState("s.json", []byte("\n"))
	expect.Printed(t, []any{state.Bookmarks, err}, "[map[] <nil>]")
}

func TestAStateOfAnotherFormGetsAWarning(t *testing.T) {
	for text, want := range map[string]string{
		`{"a": "2025-01-01"}`:                `[the state has ["a"] but no "bookmarks", so every table starts over]`,
		`{"singer_state": {"bookmark": {}}}`: `[the state has ["bookmark"] but no "bookmarks", so every table starts over]`,
		`{"currently_syncing": null}`:        "[]",
		`{"bookmarks": {}, "own": 1}`:        "[]",
	} {
		state, err := ParseState("s.json", []byte(text))
		expect.NoError(t, err)
		_, warnings := state.ByTable([]string{"a"})
		expect.Printed(t, warnings, want)
	}
}

func TestBookmarksFindTheirTables(t *testing.T) {
	state, err := ParseState("s.json", []byte(`{"bookmarks": {"db-a": {"n":1}, "db-main-x-a": {"n":2}, "b": {"n":3}, "db-b": {"n":4},
		"one-c": {"n":5}, "two-c": {"n":6}, "gone": {"n":7}}}`))
	expect.NoError(t, err)
	bookmarks, warnings := state.ByTable([]string{"a", "x-a", "b", "c"})
	expect.Printed(t, fmt.Sprintf("%s", bookmarks), `map[a:{"n":1} b:{"n":3} x-a:{"n":2}]`)
	expect.Printed(t, strings.Join(warnings, "\n"), `the bookmark "gone" matches no stream
the bookmarks ["b" "db-b"] all match "b", so only the one of that name is used
the bookmarks ["one-c" "two-c"] all match "c", so none is used`)
}

const offered = `{"tap_stream_id": "db-a", "stream": "a", "own": 1.10, "key_properties": ["id"], "schema": {"properties": {"id": {}, "at": {}, "odd": {},
	"lines": {"items": {"properties": {"cost": {}}}}}}, "metadata": [{"breadcrumb": [], "metadata": {"valid-replication-keys": ["at"]}},
	{"breadcrumb": ["properties", "odd"], "metadata": {"inclusion": "unsupported"}}]}`

func TestARequestSelectsOneStreamInBothSpellings(t *testing.T) {
	catalog := catalogOf(t, offered, entry("b", ""))
	data, names, err := catalog.Request(connectors.StreamRequest{Table: catalog.Tables()[0], ReplicationKey: "at", Unselected: [][]string{{"lines", "cost"}, {"id"}}})
	expect.NoError(t, err)
	expect.Printed(t, names, "[a db-a]")
	for _, part := range []string{
		`"own":1.10`, `"replication_method":"INCREMENTAL","replication_key":"at"`,
		`{"valid-replication-keys":["at"],"selected":true,"replication-method":"INCREMENTAL","replication-key":"at"}`,
		`["properties","lines","items","properties","cost"],"metadata":{"selected":false}`, `"id"],"metadata":{"selected":true}`,
		`"lines"],"metadata":{"selected":true}`, `{"inclusion":"unsupported","selected":false}`,
		`"b","metadata":[{"breadcrumb":[],"metadata":{"selected":false}}]`,
	} {
		if !strings.Contains(string(data), part) {
			t.Errorf("%s\nlacks %s", data, part)
		}
	}
}

func TestARequestThatTheTapForbidsIsRefused(t *testing.T) {
	catalog := catalogOf(t, entry("a", `"forced-replication-method": "FULL_TABLE", "valid-replication-keys": []`, "x", `"fieldExclusions": [["properties", "y"]]`, "y", ""))
	_, _, err := catalog.Request(connectors.StreamRequest{Table: catalog.Tables()[0], ReplicationKey: "x"})
	expect.Error(t, err, `stream "a"`, "not among", "contradicts", "cannot both")
}

func FuzzCatalog(f *testing.F) {
	for text := range malformedCatalogs() {
		f.Add([]byte(text))
	}
	f.Add([]byte(offered))
	f.Add([]byte(entry("orders", `"replication-key": "id"`, "note", `"fieldExclusions": [["properties", "id"]]`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		catalog, err := ParseCatalog("k.json", data)
		if err != nil {
			expect.Error(t, err, "k.json, line ")
			return
		}
		if _, _, err := catalog.Select(t.Context(), shop{}); err != nil {
			expect.Error(t, err, "k.json: stream ")
		}
		for _, table := range catalog.Tables() {
			if request, _, err := catalog.Request(connectors.StreamRequest{Table: table}); err == nil {
				_, err = parseExact(request)
				expect.NoError(t, err)
			}
		}
	})
}

func FuzzState(f *testing.F) {
	for text := range malformedStates() {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"type": "STATE", "value": {"bookmarks": {"db-a": {"replication_key": "id", "replication_key_value": 0}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := ParseState("s.json", data)
		if err != nil {
			expect.Error(t, err, "s.json, line ")
		} else if found, warnings := state.ByTable([]string{"a"}); len(found) < len(state.Bookmarks) && warnings == nil {
			t.Error("a bookmark was dropped with no warning")
		}
	})
}
