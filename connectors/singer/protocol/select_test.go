package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

const off = `"selected": false`

func TestEveryCombinationOfTheSelectionTable(t *testing.T) {
	settings := []string{"true", "false", "null"}
	// A group for each value of selected, and a letter for each of selected-by-default.
	for inclusion, outcomes := range map[string]string{"automatic": "yyy yyy yyy", "unsupported": "nnn nnn nnn", "available": "yyy nnn ynn"} {
		for i, selected := range settings {
			for j, byDefault := range settings {
				metadata := fmt.Sprintf(`"inclusion": %q, "selected": %s, "selected-by-default": %s`, inclusion, selected, byDefault)
				want := strings.Fields(outcomes)[i][j] == 'y'
				undecided := inclusion == "available" && selected == "null" && byDefault == "null"
				if selection, _ := selectOne(t, entry("orders", "", "note", metadata)); (selection.Unselected == nil) != (want || undecided) {
					t.Errorf("a field with %s: want replicated %t", metadata, want || undecided)
				}
				streams, _, err := catalogOf(t, `{"stream": "orders", "metadata": {`+metadata+`}}`).Select(t.Context(), shop{})
				expect.NoError(t, err)
				if (len(streams) == 1) != want {
					t.Errorf("a stream with %s: want replicated %t", metadata, want)
				}
			}
		}
	}
}

func TestAFieldThatSaysNothingFollowsItsStream(t *testing.T) {
	selection, _ := selectOne(t, entry("orders", "", "note", `"sql-datatype": "text"`, "email", `"inclusion": "available"`))
	expect.Printed(t, selection.Unselected, "[]")
}

func TestKeysAreAlwaysReplicated(t *testing.T) {
	fields := []string{"id", off, "changed", `"inclusion": "unsupported"`, "note", off}
	selection, _ := selectOne(t, entry("orders", `"replication-method": "INCREMENTAL", "replication-key": "changed"`, fields...))
	expect.Printed(t, []any{selection.Unselected, selection.KeyProperties, selection.Table.KeyDeclared}, "[[[note]] [] false]")
	selection, _ = selectOne(t, entry("totals", `"view-key-properties": ["note"], "replication-method": "FULL_TABLE", "replication-key": "changed"`, fields...))
	expect.Printed(t, []any{selection.Unselected, selection.Table.Key, selection.Table.KeyDeclared, selection.ReplicationKey}, "[[[id] [changed]] [note] true ]")
}

func TestNestedBreadcrumbsReachThroughArrays(t *testing.T) {
	const cost = `["properties", "lines", "items", "properties", "cost"]`
	selection, _ := selectOne(t, entry("orders", "", cost, off, "email", off))
	expect.Printed(t, selection.Unselected, "[[lines cost] [email]]")
	columns := OmitColumns(selection.Table.Columns, selection.Unselected)
	expect.Printed(t, []any{connectors.ColumnNames(columns), connectors.ColumnNames(columns[3].Fields)}, "[[id changed note lines] [sku]]")
	const text = `{"id":1,"email":"a","lines":[{"sku":"x","cost":1},7,[{"cost":2}]],"cost":3}`
	row, err := connectors.ParseJSON(text)
	expect.NoError(t, err)
	expect.Printed(t, OmitFields(row.Object(), selection.Unselected), `{"id":1,"lines":[{"sku":"x"},7,[{}]],"cost":3}`)
	expect.Printed(t, row, text)

	selection, _ = selectOne(t, entry("orders", "", cost, off, "lines", off, `["properties", "lines", "properties", "sku"]`, `"selected": true`))
	expect.Printed(t, selection.Unselected, "[[lines]]")
}

func TestEachRefusalAloneAndAllInOneMessage(t *testing.T) {
	const excludesEmail = `[["properties", "email"]]`
	for _, c := range [][2]string{
		{entry("totals", ""), "it is a view, and has no key"},
		{entry("orders", `"is-view": true, "table-key-properties": []`), "view-key-properties"},
		{entry("totals", `"view-key-properties": ["ib"]`), `the key "ib" is not a column; did you mean "id"?`},
		{entry("orders", `"replication-method": "INCREMENTAL", "replication-key": null`), "has no replication-key"},
		{entry("orders", `"replication-key": "note", "valid-replication-keys": ["changed"]`), `"note" is not among its valid-replication-keys ["changed"]`},
		{entry("orders", `"replication-key": "chaged"`), `did you mean "changed"?`},
		{entry("orders", `"replication-method": "FULL_TABLE", "forced-replication-method": "LOG_BASED"`), "FULL_TABLE contradicts its forced-replication-method LOG_BASED"},
		{entry("orders", `"replication-method": "OFTEN"`), `is "OFTEN", and must be`},
		{entry("orders", "", "note", `"fieldExclusions": `+excludesEmail), `"email" and "note" cannot both be selected`},
		{entry("orders", "", "note", `"fieldExclusion": `+excludesEmail), `"email" and "note" cannot both be selected`},
		{entry("order", ""), `no such table; did you mean "orders"?`},
		{entry("old-orders", `"database-name": "shop"`), "no such table"},
		{entry("a-orders", "") + "," + entry("b-orders", ""), `and so is the stream "a-orders"`},
	} {
		_, _, err := catalogOf(t, c[0]).Select(t.Context(), shop{})
		expect.Error(t, err, `catalog.json: stream "`, c[1])
	}
	_, _, err := catalogOf(t, entry("totals", `"replication-method": "INCREMENTAL"`),
		entry("orders", "", "note", `"fieldExclusions": `+excludesEmail, "email", `"fieldExclusions": [["properties", "note"]]`)).Select(t.Context(), shop{})
	expect.Error(t, err, "has no key", "has no replication-key", "cannot both")
	expect.Printed(t, strings.Count(err.Error(), "catalog.json"), "3")
}

func TestWhatIsNotSelectedIsNotRefused(t *testing.T) {
	selections, _, err := catalogOf(t, `{"stream": "totals"}`, `{"stream": "gone"}`,
		entry("orders", "", "note", `"fieldExclusions": [["properties", "email"], ["properties", "absent"]]`, "email", off)).Select(t.Context(), shop{})
	expect.NoError(t, err)
	expect.Printed(t, len(selections), "1")
}

func TestMethodsAreReadInEverySpelling(t *testing.T) {
	for given, want := range map[string]string{
		entry("orders", `"replication-method": ""`):                                                                        " ",
		entry("orders", `"replication-method": "log_based"`):                                                               "LOG_BASED ",
		entry("orders", `"replication-key": "id"`):                                                                         "INCREMENTAL id",
		entry("orders", `"forced-replication-method": {"replication-method": "FULL_TABLE"}`):                               "FULL_TABLE ",
		entry("orders", `"forced-replication-method": "INCREMENTAL", "valid-replication-keys": ["changed"]`):               "INCREMENTAL changed",
		`{"stream": "orders", "schema": {"selected": true}, "replication_method": "INCREMENTAL", "replication_key": "id"}`: "INCREMENTAL id",
	} {
		selection, warnings := selectOne(t, given)
		expect.Printed(t, selection.Method+" "+selection.ReplicationKey+strings.Join(warnings, ""), want)
	}
}

func TestAStitchStreamObject(t *testing.T) {
	selection, warnings := selectOne(t, `{"selected": true, "stream_id": 5, "tap_stream_id": "eu-1-main-totals", "stream_name": "totals", "metadata": {
		"selected": null, "database-name": "eu-1", "schema-name": "main", "is-view": true, "row-count": 3, "forced-replication-method": null,
		"replication-method": "changed", "replication-key": "changed", "table-key-properties": [], "view-key-properties": ["id"]}}`)
	expect.Printed(t, []any{selection.Stream, selection.Table.Name, selection.Method, selection.ReplicationKey, selection.KeyProperties}, "[totals totals INCREMENTAL changed [id]]")
	expect.Printed(t, warnings, `[catalog.json: stream "eu-1-main-totals": its replication-method is its replication key "changed", which is read as INCREMENTAL]`)
}

func TestAMisspeltUnselectedFieldIsAWarning(t *testing.T) {
	_, warnings := selectOne(t, entry("shop-orders", "", "emial", off))
	expect.Printed(t, warnings, `[catalog.json: stream "shop-orders": the unselected field "emial" is not a column; did you mean "email"?]`)
}

func TestADiscoveredCatalogSelectsTheStreamsThatAreSwitchedOn(t *testing.T) {
	data, err := Discover(t.Context(), shop{})
	expect.NoError(t, err)
	var plain struct {
		Streams []struct {
			Metadata []struct{ Metadata map[string]any }
		}
	}
	expect.NoError(t, json.Unmarshal(data, &plain))
	expect.Printed(t, plain.Streams[0].Metadata[:2], "[{map[database-name:shop inclusion:available is-view:false row-count:12 schema-name:shop selected-by-default:false "+
		"table-key-properties:[id] valid-replication-keys:[id changed]]} {map[inclusion:automatic selected-by-default:true sql-datatype:int]}]")
	for switched, want := range []string{"0 1", "1 0"} {
		catalog, err := ParseCatalog("catalog.json", bytes.Replace(data, []byte(`"is-view"`), []byte(`"selected": true, "is-view"`), switched))
		expect.NoError(t, err)
		selections, warnings, err := catalog.Select(t.Context(), shop{})
		expect.NoError(t, err)
		expect.Printed(t, fmt.Sprint(len(selections), len(warnings)), want)
		if orders, _ := (shop{}).Describe(t.Context(), "orders"); !catalog.Tables()[0].Equal(orders) {
			t.Errorf("got %+v", catalog.Tables()[0])
		}
	}
}
