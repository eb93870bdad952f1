package mongodb_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
)

func (f fixture) describe(name string) connectors.Table {
	f.Helper()
	table, err := f.conn.Describe(f.Context(), name)
	expect.NoError(f, err)
	return table
}

// scan reads a collection one document to a chunk.
func (f fixture) scan(name string) []connectors.Record {
	f.Helper()
	return f.scanAll(connectors.ScanRequest{Table: f.describe(name), ChunkRows: 1, BatchRows: 1})
}

func (f fixture) scanAll(request connectors.ScanRequest) (rows []connectors.Record) {
	f.Helper()
	for {
		next, err := f.conn.Scan(f.Context(), request, func(batch []connectors.Record) error {
			rows = append(rows, batch...)
			return nil
		})
		expect.NoError(f, err)
		if next == nil {
			return rows
		}
		request.After = next
	}
}

func (f fixture) expectCopy(copied, original string) {
	f.Helper()
	if got, want := f.documents(copied), f.documents(original); !slices.EqualFunc(got, want, slices.Equal) {
		f.Fatalf("the copy holds\n%.3000s\nwant\n%.3000s", got, want)
	}
}

// mixedIDs are of every type that an _id can have, in the server's order.
func mixedIDs() []string {
	return []string{
		`{"$minKey": 1}`, `null`, `{"$numberDouble": "NaN"}`, `1`, `2`, `2.5`, `{"$numberDecimal": "3.10"}`, `"$a"`, `"a"`, `{}`,
		`{"a": 1, "b": [2]}`, `{"a.b": 1}`, `{"$uuid": "0a0b0c0d-0000-4000-8000-000000000001"}`, `{"$oid": "65e000000000000000000001"}`,
		`true`, `{"$date": "2024-01-01T00:00:00Z"}`, `{"$timestamp": {"t": 1, "i": 1}}`, `{"$maxKey": 1}`,
	}
}

func TestScanAndFetchCoverMixedIDs(t *testing.T) {
	f, ids := newFixture(t), mixedIDs()
	for _, id := range slices.Backward(ids) {
		f.insert("mixed", parse(t, `{"_id": `+id+`}`))
	}
	rows := f.scan("mixed")
	var keys []connectors.Key
	for _, r := range rows {
		keys = append(keys, r.Values)
	}
	fetched, err := f.conn.Fetch(t.Context(), f.describe("mixed"), keys)
	expect.NoError(t, err)
	if len(rows) != len(ids) || len(fetched) != len(ids) {
		t.Fatalf("of %d documents, scanned %v\nand fetched %v", len(ids), rows, fetched)
	}
	w := f.open(keyedBy("_id"))
	w.apply(asUpsert, rows...)
	f.expectCopy("t", "mixed")
	w.apply(asDelete, rows...)
	f.expect("t")
}

func TestScanFollowsCollationsAndClustering(t *testing.T) {
	f := newFixture(t)
	f.run(`{"create": "folded", "collation": {"locale": "en", "strength": 1}}`)
	f.run(`{"create": "clustered", "clusteredIndex": {"key": {"_id": 1}, "unique": true}}`)
	for name, want := range map[string]string{"folded": "7 a1 B1 c1 D1 ", "clustered": "7 B1 D1 a1 c1 "} {
		f.insert(name, bson.M{"_id": "c1"}, bson.M{"_id": "B1"}, bson.M{"_id": 7}, bson.M{"_id": "a1"}, bson.M{"_id": "D1"})
		got := ""
		for _, r := range f.scan(name) {
			got += r.Get("_id").String() + " "
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", name, got, want)
		}
	}
}

const everyType = `{"_id": 1, "double": -0.0, "nan": {"$numberDouble": "NaN"}, "text": "a\u0000é", "object": {"b": 1, "a": {}},
	"array": [1, [], [null, {"x": 2}]], "bytes": {"$binary": {"base64": "AAE=", "subType": "00"}},
	"old": {"$binary": {"base64": "AAE=", "subType": "02"}}, "uuid": {"$uuid": "0a0b0c0d-0000-4000-8000-000000000001"},
	"undefined": {"$undefined": true}, "oid": {"$oid": "65e000000000000000000001"}, "bool": true, "null": null,
	"before1970": {"$date": {"$numberLong": "-1"}}, "far": {"$date": {"$numberLong": "9000000000000000"}},
	"farthest": {"$date": {"$numberLong": "9223372036854775807"}}, "regex": {"$regularExpression": {"pattern": "^a", "options": "i"}},
	"pointer": {"$dbPointer": {"$ref": "a.b", "$id": {"$oid": "65e000000000000000000001"}}}, "ref": {"$ref": "a", "$id": 1},
	"code": {"$code": "f()"}, "symbol": {"$symbol": "s"}, "scoped": {"$code": "g()", "$scope": {"x": 1}},
	"int": 1, "long": {"$numberLong": "1"}, "stamp": {"$timestamp": {"t": 5, "i": 6}},
	"decimals": [{"$numberDecimal": "1.500"}, {"$numberDecimal": "-0"}, {"$numberDecimal": "1.2E+400"}, {"$numberDecimal": "NaN"},
		{"$numberDecimal": "-Infinity"}, {"$numberDecimal": "0E-6176"}, {"$numberDecimal": "9999999999999999999999999999999999"}],
	"min": {"$minKey": 1}, "max": {"$maxKey": 1}, "a.b": 1, "": 2}`

// keepsZeroTimestamps is false for the early patches of older releases.
func (f fixture) keepsZeroTimestamps() bool {
	return f.DB.RunCommand(f.Context(), parse(f, `{"insert": "trial", "bypassEmptyTsReplacement": true, "documents": [{}]}`)).Err() == nil
}

func TestEveryBSONTypeSurvivesACopy(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "all")
	f.insert("all", parse(t, everyType), bson.D{{Key: "_id", Value: 2}, {Key: "invalid", Value: "\xff"}}, bson.M{"_id": 3})
	f.run(`{"update": "all", "updates": [{"q": {"_id": 3}, "u": {"$set": {"zero": {"$timestamp": {"t": 0, "i": 0}}}}}]}`)
	rows, changes := f.scan("all"), log.drain().Changes
	if len(changes) != 4 || !changes[0].Row.Equal(rows[0]) || !changes[1].Row.Equal(rows[1]) {
		t.Fatalf("the log gave %v\nand a scan gave %v", changes, rows)
	}
	w := f.open(keyedBy("_id"))
	for _, template := range []connectors.Write{asInsert, asUpsert} {
		expect.NoError(t, connectors.Clear(t.Context(), f.conn, "t"))
		if f.keepsZeroTimestamps() {
			w.apply(template, rows...)
		} else {
			w.expectRejection(template, "Timestamp(0, 0)", rows...)
			f.run(`{"delete": "all", "deletes": [{"q": {"_id": 3}, "limit": 1}]}`)
		}
		f.expectCopy("t", "all")
	}
}

func TestDescribeSamplesBothEndsOfACollection(t *testing.T) {
	f := newFixture(t)
	documents := []any{parse(t, `{"_id": -1, "n": 1.5, "mixed": "a", "items": [{"sku": "x"}, {"qty": 1}], "never": null}`)}
	for i := range 1100 {
		documents = append(documents, bson.D{{Key: "_id", Value: i}, {Key: "n", Value: 1}})
	}
	f.insert("t", append(documents, parse(t, `{"_id": 5000, "mixed": true, "late": {"$date": "2024-01-01T00:00:00Z"}}`))...)
	var got []string
	for _, column := range f.describe("t").Columns {
		got = append(got, fmt.Sprint(column.Name, " ", column.Kind, " (", column.Native, ") ", connectors.ColumnNames(column.Fields)))
	}
	want := []string{
		"_id int (int) []", "n float (double or int) []", "mixed any (bool or string) []",
		"items array (array) [sku qty]", "never any (null) []", "late instant (date) []",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	_, err := f.conn.Describe(t.Context(), "tt")
	expect.Error(t, err, "no such table", `"t"`)
}

func TestViewIsReadWholeAndHasNoLog(t *testing.T) {
	f := newFixture(t)
	f.insert("t", bson.M{"_id": 1, "tags": bson.A{"a", "b"}})
	f.run(`{"create": "tags", "viewOn": "t", "pipeline": [{"$unwind": "$tags"}]}`)
	view := f.describe("tags")
	if rows := f.scan("tags"); !view.View || len(view.Key) > 0 || len(rows) != 2 {
		t.Fatalf("the view is %+v, with the rows %v", view, rows)
	}
	view.Key, view.KeyDeclared = []string{"_id", "tags"}, true
	if rows, err := f.conn.Fetch(t.Context(), view, []connectors.Key{row("", 1, "", "b").Values}); len(rows) != 1 || err != nil {
		t.Errorf("Fetch = %v, %v", rows, err)
	}
	findings := f.conn.CheckLog(t.Context(), connectors.LogRequest{Tables: []connectors.LogTable{{Table: view}}})
	expect.Error(t, findings.Err(), "tags is a view", "full_sync()")
	if names, err := f.conn.Tables(t.Context()); !slices.Equal(names, []string{"t", "tags"}) {
		t.Errorf("Tables = %q, %v", names, err)
	}
}

func TestScanLetsItsCallerRead(t *testing.T) {
	f := newFixture(t)
	f.insert("t", bson.M{"_id": 1}, bson.M{"_id": 2})
	table, fetched := f.describe("t"), 0
	_, err := f.conn.Scan(t.Context(), connectors.ScanRequest{Table: table, ChunkRows: 9, BatchRows: 1}, func(rows []connectors.Record) error {
		again, err := f.conn.Fetch(t.Context(), table, []connectors.Key{rows[0].Values})
		fetched += len(again)
		return err
	})
	if err != nil || fetched != 2 {
		t.Errorf("with one connection, fetched %d rows during a scan: %v", fetched, err)
	}
}

func TestDropDuringAScanIsNotTheEndOfTheTable(t *testing.T) {
	f := newFixture(t)
	f.insert("t", bson.M{"_id": 1})
	_, err := f.conn.Scan(t.Context(), connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 9, BatchRows: 1}, func([]connectors.Record) error {
		return f.DB.Collection("t").Drop(t.Context())
	})
	if !errors.Is(err, connectors.ErrNoTable) {
		t.Errorf("Scan = %v, want ErrNoTable", err)
	}
}
