package mongodb_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
)

func TestPatchKeepsNestedOperatorsAsData(t *testing.T) {
	f := newFixture(t)
	spec := keyedBy("id")
	spec.Shared, spec.MarkDeleted = true, true
	w := f.open(spec)
	nested := connectors.Object(row("$add", "$id", "a.b", 1))
	w.apply(asUpsert, row("id", 1, "v", nested))
	w.apply(connectors.Write{Only: []string{"v"}}, row("v", nested, "id", 2, "$new", "$$ROOT", "", 1))
	w.apply(asDelete, row("id", 1), row("id", 2))
	w.apply(asUpsert, row("id", 1))
	w.apply(connectors.Write{Only: []string{"$new"}}, row("id", 2, "ignored", true))
	f.expect("t", `{"_id":1,"id":1,"v":{"$add":"$id","a.b":1}}`, `{"_id":2,"v":{"$add":"$id","a.b":1},"id":2,"":1}`)
}

func nestedLevels(levels int) connectors.Value {
	v := connectors.Int(1)
	for range levels {
		v = connectors.Object(row("n", v))
	}
	return v
}

func TestDocumentsPastALimitAreRejected(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("id"))
	for i, template := range []connectors.Write{asInsert, asUpsert, {Only: []string{"v"}}} {
		good := row("id", i, "v", nestedLevels(170))
		w.expectRejection(template, "limit is 16 MB", good, row("id", 9, "v", strings.Repeat("x", 17<<20)))
		w.expectRejection(template, "180 levels", good, row("id", 9, "v", nestedLevels(180)))
		w.expectRejection(template, "zero byte", good, row("id", 9, "a\x00b", 1))
		w.expectRejection(template, "", good, row("id", 9, "v", strings.Repeat("x", 16<<20)))
	}
	if got := len(f.documents("t")); got != 3 {
		t.Errorf("the collection has %d documents, want 3", got)
	}
}

func TestLargeBatchesAreSplit(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("id"))
	rows := []connectors.Record{row("id", -1, "v", strings.Repeat("x", 16<<20-100)), row("id", -2, "v", strings.Repeat("y", 9<<20))}
	w.apply(asUpsert, rows...)
	for i := range 21_000 {
		rows = append(rows, row("id", i))
	}
	w.expectRejection(asInsert, "_id", append(rows, row("id", connectors.BSON(byte(bson.TypeRegex), []byte("a\x00\x00"))))...)
	if n, err := f.DB.Collection("t").CountDocuments(t.Context(), bson.D{}); n != int64(len(rows)) || err != nil {
		t.Errorf("the collection has %d documents (%v), want %d", n, err, len(rows))
	}
}

func TestIndexesAndValidatorsRejectOnlyTheirRows(t *testing.T) {
	f := newFixture(t)
	f.run(`{"create": "t", "validator": {"$or": [{"_deleted_at": null}, {"mail": {"$ne": "vip"}}]}}`)
	f.run(`{"createIndexes": "t", "indexes": [{"key": {"mail": 1}, "name": "mail", "unique": true}]}`)
	spec := keyedBy("_id")
	spec.MarkDeleted = true
	w := f.open(spec)
	w.expectRejection(asInsert, "duplicate key", row("_id", 1, "mail", "vip"), row("_id", 2, "mail", "b"), row("_id", 3, "mail", "b"))
	// Row 2 takes the value that row 1 gives up later in the batch.
	w.apply(asUpsert, row("_id", 2, "mail", "vip"), row("_id", 1, "mail", "a"))
	f.expect("t", `{"_id":1,"mail":"a"}`, `{"_id":2,"mail":"vip"}`)
	w.apply(asInsert, row("_id", 3, "mail", "c"))
	w.expectRejection(asDelete, "validation", row("_id", 1), row("_id", 3), row("_id", 2))
	if n, err := f.DB.Collection("t").CountDocuments(t.Context(), bson.M{"_deleted_at": nil}); n != 1 || err != nil {
		t.Errorf("%d documents are unmarked (%v), want 1", n, err)
	}
}

func TestDroppedCollectionIsNeverRefilledInPart(t *testing.T) {
	f := newFixture(t)
	spec := keyedBy("id")
	w := f.open(spec)
	f.run(`{"drop": "t"}`)
	for _, template := range []connectors.Write{asInsert, asUpsert, asDelete} {
		if _, err := w.try(template, row("id", 1)); !errors.Is(err, connectors.ErrNoTable) {
			t.Errorf("Write(%+v) = %v, want ErrNoTable", template, err)
		}
	}
	f.expect("t")
	f.insert("t", bson.M{"id": 1})
	spec.Memo, spec.Resume = connectors.Memo(w.Target), true
	_, err := f.conn.OpenTarget(t.Context(), spec)
	expect.Error(t, err, "dropped or replaced", "reset")
}

func TestCheckTargetRefusesWhatWouldLoseRows(t *testing.T) {
	f := newFixture(t)
	f.run(`{"create": "folded", "collation": {"locale": "en", "strength": 1}}`)
	f.run(`{"create": "capped", "capped": true, "size": 4096}`)
	f.run(`{"create": "shown", "viewOn": "capped"}`)
	f.run(`{"create": "series", "timeseries": {"timeField": "at"}}`)
	f.insert("theirs", bson.M{"a.b": 1})
	for name, phrase := range map[string]string{
		"folded": "collation", "capped": "capped", "shown": "view", "series": "time series", "theirs": "cannot index",
		"a$b": "does not allow", "system.x": "does not allow", strings.Repeat("n", 255): "does not allow",
	} {
		spec := connectors.TargetSpec{Table: connectors.Table{Name: name, Key: []string{"a.b"}}, Shared: true}
		findings := connectors.CheckTarget(t.Context(), f.conn, spec)
		expect.Error(t, findings.Err(), phrase, "\n  ")
		spec.Recreate = true
		if phrase != "does not allow" {
			findings = connectors.CheckTarget(t.Context(), f.conn, spec)
			expect.NoError(t, findings.Err())
		}
	}
}

func TestCheckTargetNamesColumnsThatLoseDetail(t *testing.T) {
	f := newFixture(t)
	spec := keyedBy("id")
	spec.Table.Columns = []connectors.Column{
		{Name: "millis", Kind: connectors.KindDateTime, Scale: 3},
		{Name: "money", Kind: connectors.KindDecimal, Precision: 34},
		{Name: "wide", Kind: connectors.KindDecimal, Precision: 65},
		{Name: "items", Kind: connectors.KindArray, Fields: []connectors.Column{{Name: "at", Kind: connectors.KindInstant, Scale: 6}}},
	}
	findings := connectors.CheckTarget(t.Context(), f.conn, spec)
	expect.NoError(t, findings.Err())
	if got := findings.Warnings; len(got) != 2 || !strings.HasPrefix(got[0], "wide ") || !strings.HasPrefix(got[1], "items.at ") {
		t.Errorf("warnings = %q", got)
	}
}

func TestSQLValuesGetTheirBSONTypes(t *testing.T) {
	f := newFixture(t)
	wall, wide := time.Date(1969, 3, 1, 8, 0, 0, 999_999_000, time.UTC), strings.Repeat("9", 35)+".5"
	f.open(keyedBy("_id")).apply(asInsert, row("_id", connectors.Int32(1), "long", 1, "huge", connectors.Uint(1<<64-2),
		"money", connectors.Decimal("-12.50"), "wide", connectors.Decimal(wide), "time", connectors.Time("-800:10:05.50"),
		"day", connectors.Date(wall), "local", connectors.DateTime(wall, time.FixedZone("", 8*3600))))
	want := parse(t, fmt.Sprintf(`{"_id": 1, "long": {"$numberLong": "1"}, "huge": {"$numberDecimal": "18446744073709551614"},
		"money": {"$numberDecimal": "-12.50"}, "wide": %q, "time": "-800:10:05.50",
		"day": {"$date": "1969-03-01T00:00:00Z"}, "local": {"$date": "1969-03-01T00:00:00.999Z"}}`, wide))
	if got := f.documents("t")[0]; !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
