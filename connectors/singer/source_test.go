package singer

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func TestBadOptionsAreRefusedAtConnect(t *testing.T) {
	for want, options := range map[string]connectors.Options{
		`"tap-absent --fast" cannot be run: executable file not found`: {"command": `["tap-absent --fast"]`},
		"want a list of text": {"command": `[1]`},
		"want a dict":         {"command": commandFor("tap"), "config": `[]`},
		"does not exist":      {"command": commandFor("tap"), "directory": t.TempDir() + "/gone"},
	} {
		_, err := connect(t.Context(), connectors.Config{Options: options})
		expect.Error(t, err, want)
	}
}

func TestOnlyAKnownTapIsRunToTestItAndOnlyOnce(t *testing.T) {
	f := open(t, "tap", "")
	expect.NoError(t, f.Ping(t.Context()))
	expect.Printed(t, len(f.runs()), "0")
	f.isSource = true
	expect.NoError(t, f.Ping(t.Context()))
	tables, err := f.Tables(t.Context())
	table := f.table()
	expect.Printed(t, []any{tables, err, table.Key, connectors.ColumnNames(table.Columns), table.Sequential, len(f.runs())}, "[[other s] <nil> [id] [id note] true 1]")
	_, err = f.Describe(t.Context(), "absent")
	expect.Printed(t, errors.Is(err, connectors.ErrNoTable), "true")
}

func TestAFailedDiscoveryIsNotTakenForASimpleTap(t *testing.T) {
	f := open(t, "tap", "")
	f.script("sync", schema)
	for script, want := range map[string]string{"!say login refused\n!exit 1": "exit status 1\n  login refused", "{\n\"streams\": 1}": `line 2: "streams" must be a list`} {
		f.script("discover", script)
		_, err := f.Tables(t.Context())
		expect.Error(t, err, "discover the streams", want)
	}
}

func TestATapWithNoDiscoveryIsKnownByItsSchemas(t *testing.T) {
	for _, discover := range []string{schema + "\n" + record(1), "!say unknown flag --discover\n!exit 1", "!exit 2", ""} {
		f := open(t, "tap", "")
		f.script("discover", discover)
		events, err := f.read(connectors.StreamRequest{}, schema, record(1))
		runs := f.runs()
		expect.Printed(t, []any{events, err, f.table().Key, len(runs[len(runs)-1].Files)}, "[1 <nil> [id] 1]")
		_, err = f.read(connectors.StreamRequest{ReplicationKey: "id"}, schema)
		expect.Error(t, err, "has no catalog")
	}
}

func TestAPassGetsPrivateFilesAndGivesItsOwnStream(t *testing.T) {
	f := open(t, "tap", `{"big": 9007199254740993, "start_date": "2001-01-01"}`)
	request := connectors.StreamRequest{StartDate: "2025-01-01", Unselected: [][]string{{"note"}}}
	events, err := f.read(request, schema, record(`1, "note": "private"`), `{"type": "RECORD", "stream": "other", "record": {"id": 9}}`,
		record(`2, "_sdc_deleted_at": "2025-01-01T00:00:00Z"`), state(`{"z":1.10,"a":[]}`), state("null"))
	expect.Printed(t, []any{events, err, f.exported()}, `[new 1 delete[2] whole <nil> {"z":1.10,"a":[]}]`)

	_, err = f.read(request, schema)
	expect.NoError(t, err)
	second := f.runs()[2]
	expect.Printed(t, second.Files["--state"]+second.Files["--config"], `{"z":1.10,"a":[]}{"big":9007199254740993,"start_date":"2025-01-01"}`)
	expect.Printed(t, strings.Contains(second.Files["--catalog"], `"note"],"metadata":{"selected":false}`), "true")
	expect.Printed(t, second.Modes, strings.Repeat("-rw-------", 3))
	_, err = os.Stat(second.Arguments[1])
	expect.Printed(t, errors.Is(err, fs.ErrNotExist), "true")
}

func TestScanAndCountReadFromTheBeginningInBatches(t *testing.T) {
	f := open(t, "tap", "")
	f.script("sync", schema, record(1), record(2), record(3), record(`1, "_sdc_deleted_at": "2025-01-01"`))
	count, err := f.Count(t.Context(), "s", true)
	expect.Printed(t, []any{count, err}, "[3 <nil>]")
	enough := errors.New("enough")
	_, err = f.Scan(t.Context(), connectors.ScanRequest{Table: f.table(), BatchRows: 1}, func(rows []connectors.Record) error {
		expect.Printed(t, rows, `[{"id":1}]`)
		return enough
	})
	expect.Printed(t, err, "enough")
}

func TestAllBeforeAFaultIsEmittedAndNothingAfterIt(t *testing.T) {
	for fault, want := range map[string]string{
		"!torn {\"type\": \"STA\n!say first\n!say last\n!exit 7": "failed: exit status 7\n  first\n  last",
		record(`"x"`): `line 5: stream "s": field "id": "x" is not an integer`,
		"garbage":     "line 5: invalid JSON",
	} {
		f := open(t, "tap", "")
		events, err := f.read(connectors.StreamRequest{}, schema, record(1), state(1), record(2), fault, record(3), state(3), "!hang")
		expect.Error(t, err, want)
		expect.Printed(t, []any{events, f.exported(), connectors.IsTransient(err)}, "[new 1 2 1 false]")
	}
}

func TestNoSecretReachesTheLogOrAnError(t *testing.T) {
	f := open(t, "tap", `{"api_key": "hush", "pin": 4711, "deep": [{"url": "db://me:quiet@host/x"}], "header": "Bearer mum/&word\"é", "pem": "unspoken-1\nunspoken-2", "mode": "fast"}`)
	_, exit := f.read(connectors.StreamRequest{}, "!say fast with hush and 4711", "!say wrong password quiet", `!say mum%2F%26word%22%C3%A9 mum/&word\"\u00e9`, "!say unspoken-2", "!exit 1")
	_, malformed := f.read(connectors.StreamRequest{}, schema, record(`"hush"`))
	expect.Error(t, exit, "exit status 1\n  fast with *** and ***\n  wrong password ***\n  *** ***\n  ***")
	expect.Error(t, malformed, `"***" is not an integer`)
	log := f.logged.String()
	expect.Printed(t, []bool{strings.Contains(log, "fast with *** and ***"), strings.Contains(log, "hush"), strings.Contains(log, "mum")}, "[true false false]")
}

func TestAStateOfAnotherFormatIsRefused(t *testing.T) {
	f := open(t, "tap", "")
	f.stored = []byte(`{"format": 2}`)
	_, err := f.read(connectors.StreamRequest{})
	expect.Error(t, err, "not in a format")
	_, err = f.ImportState([]byte("{"))
	expect.Error(t, err, "must be JSON")
}
