package singer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

// sdkCatalog is laid out as Meltano's SDK prints a stream with no replication key.
const sdkCatalog = `{"streams": [{"tap_stream_id": "s", "replication_method": "FULL_TABLE", "key_properties": ["id"], "stream": "s",
	"schema": {"type": "object", "properties": {"id": {"type": "integer"}, "day": {"type": ["string", "null"], "format": "date"}}},
	"metadata": [{"breadcrumb": ["properties", "id"], "metadata": {"inclusion": "automatic"}},
		{"breadcrumb": ["properties", "day"], "metadata": {"inclusion": "available"}},
		{"breadcrumb": [], "metadata": {"inclusion": "available", "selected": true, "table-key-properties": ["id"]}}]}]}`

func renamed(line, stream string) string {
	return strings.Replace(line, `"stream": "s"`, fmt.Sprintf(`"stream": %q`, stream), 1)
}

// catalogFlags lists how each run but the discovery got its catalog.
func (f *fixture) catalogFlags() string {
	var runs []string
	for _, r := range f.runs()[1:] {
		delete(r.Files, "--config")
		delete(r.Files, "--state")
		runs = append(runs, strings.Join(slices.Sorted(maps.Keys(r.Files)), " "))
	}
	return strings.Join(runs, ", ")
}

func TestATapThatReadsOnlyPropertiesGivesItsRows(t *testing.T) {
	const both = "--catalog, --catalog --properties, --catalog --properties"
	for withCatalog, flags := range map[string]string{
		state(`{"skipped": 9}`): both,
		schema:                  both,
		"!say 'NoneType' object is not subscriptable\n!exit 1": both,
		"!say unrecognized arguments: --catalog\n!exit 2":      "--catalog, --properties, --properties",
	} {
		f := open(t, "tap", "")
		f.script("properties", schema, record(1))
		for range 2 {
			events, err := f.read(connectors.StreamRequest{}, withCatalog)
			expect.Printed(t, []any{events, err, f.exported()}, "[new 1 whole <nil> {}]")
		}
		expect.Equal(t, f.catalogFlags(), flags)
	}
}

func TestATapFromBeforeMetadataFindsItsSelectionInTheSchema(t *testing.T) {
	f := open(t, "tap", "")
	f.script("discover", `{"streams": [{"stream": "s", "schema": {"properties": {"id": {"inclusion": "available"}, "note": {"inclusion": "available"}}}}]}`)
	_, err := f.read(connectors.StreamRequest{Unselected: [][]string{{"note"}}}, schema, record(1))
	expect.NoError(t, err)
	const want = `{"id":{"inclusion":"available","selected":true},"note":{"inclusion":"available","selected":false}},"selected":true}`
	if given := f.runs()[1].Files["--catalog"]; !strings.Contains(given, want) {
		t.Errorf("the tap got %s", given)
	}
}

func TestAnEmptyStreamIsAskedForWithPropertiesOnlyOnce(t *testing.T) {
	f := open(t, "tap", "")
	f.script("properties", "!say Error: No such option: --properties", "!exit 2")
	for range 2 {
		events, err := f.read(connectors.StreamRequest{}, schema)
		expect.Printed(t, []any{events, err}, "[new whole <nil>]")
	}
	expect.Equal(t, f.catalogFlags(), "--catalog, --catalog --properties, --catalog")
}

func TestAFailureUnderPropertiesIsNotTakenForAnEmptyStream(t *testing.T) {
	f := open(t, "tap", "")
	f.script("properties", "!say login refused", "!exit 1")
	events, err := f.read(connectors.StreamRequest{}, schema)
	expect.Error(t, err, "login refused")
	expect.Equal(t, events, "")
}

func TestARenamedStreamGivesItsRowsOrStops(t *testing.T) {
	run := []string{renamed(schema, "people"), renamed(record(1), "people"), state(7)}
	events, err := open(t, "tap", `{"stream_maps": {"s": {"__alias__": "people"}, "other": null}}`).read(connectors.StreamRequest{}, run...)
	expect.Printed(t, []any{events, err}, "[new 1 whole <nil>]")

	f := open(t, "tap", "")
	events, err = f.read(connectors.StreamRequest{ReplicationKey: "id"}, run...)
	expect.Error(t, err, `asked for the stream "s", and sent records of "people"`, `{"s": {"__alias__": "people"}}`)
	expect.Printed(t, []any{events, f.exported()}, "[ {}]")
}

func TestRecordsOfOtherStreamsAreReportedOnce(t *testing.T) {
	f := open(t, "tap", "")
	for range 2 {
		events, err := f.read(connectors.StreamRequest{}, renamed(record(8), "copy"), schema, record(1), renamed(record(9), "other"))
		expect.Printed(t, []any{events, err}, "[new 1 whole <nil>]")
	}
	expect.Equal(t, strings.Count(f.logged.String(), "also sends records of"), 2)
}

func TestAFullTablePassWithNoVersionsIsWhole(t *testing.T) {
	const blank, bookmark = `{"currently_syncing": "s", "bookmarks": {"s": {}}}`, `{"at":5}`
	type pass struct {
		lines         []string
		events, given string
	}
	for name, c := range map[string]struct {
		catalog string
		passes  []pass
	}{
		"stated, so it starts with no state, unless it resumes": {sdkCatalog, []pass{
			{[]string{schema, record(1), state(bookmark)}, "new 1 whole", ""},
			{[]string{schema, record(1), state(bookmark), "!exit 1"}, "new 1", ""},
			{[]string{schema, record(2)}, "2 whole", bookmark},
			{[]string{schema}, "new whole", ""},
			{[]string{state(blank)}, "", ""},
		}},
		"not stated, so it is whole only until it keeps a bookmark": {catalog, []pass{
			{[]string{schema, record(1), state(blank)}, "new 1 whole", ""},
			{[]string{schema, record(1), state(bookmark)}, "new 1 whole", ""},
			{[]string{schema, record(2)}, "2", bookmark},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, "tap", "")
			f.script("discover", c.catalog)
			for _, p := range c.passes {
				events, err := f.read(connectors.StreamRequest{}, p.lines...)
				runs := f.runs()
				expect.Equal(t, []string{events, runs[len(runs)-1].Files["--state"]}, []string{p.events, p.given})
				expect.Equal(t, err != nil, slices.Contains(p.lines, "!exit 1"))
			}
		})
	}
}

func TestAFullTableStreamThatHadRowsMayNotFallSilent(t *testing.T) {
	f := open(t, "tap", "")
	f.script("discover", sdkCatalog)
	events, err := f.read(connectors.StreamRequest{HadRows: true}, state("{}"))
	expect.Error(t, err, `no message for the stream "s"`, "reset FLOW --table s")
	expect.Equal(t, events, "")
	events, err = f.read(connectors.StreamRequest{HadRows: true}, schema)
	expect.NoError(t, err)
	expect.Equal(t, events, "new whole")
}

func TestARecordWithNoSchemaIsReadByTheCatalog(t *testing.T) {
	f := open(t, "tap", "")
	f.script("discover", sdkCatalog)
	events, err := f.read(connectors.StreamRequest{}, record(`"1", "day": "2025-02-05T00:00:00Z"`), record(`2, "day": "soon"`))
	expect.Equal(t, events, "new 1 2025-02-05")
	expect.Error(t, err, `line 2: stream "s": field "day"`)
}
