package mongodb_test

import (
	"fmt"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
)

func (f fixture) split(table connectors.Table, ranges int) []connectors.Cursor {
	f.Helper()
	cuts, err := f.conn.(connectors.Splitter).Split(f.Context(), table, ranges)
	expect.NoError(f, err)
	return cuts
}

func TestKeyRangesShareNoDocumentAndMissNone(t *testing.T) {
	for name, settings := range map[string]string{
		"plain": ``, "folded": `, "collation": {"locale": "en", "strength": 1}`, "clustered": `, "clusteredIndex": {"key": {"_id": 1}, "unique": true}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.run(`{"create": "t"` + settings + `}`)
			var documents []any
			for n := 10; n < 260; n++ {
				for _, id := range []any{n, fmt.Sprint("a", n), fmt.Sprint("B", n), bson.D{{Key: "n", Value: n}}, bson.DateTime(n)} {
					documents = append(documents, bson.M{"_id": id})
				}
			}
			for _, id := range mixedIDs() {
				documents = append(documents, parse(t, `{"_id": `+id+`}`))
			}
			f.insert("t", documents...)
			table := f.describe("t")
			cuts := f.split(table, 8)
			if len(cuts) != 7 {
				t.Fatalf("got %d cuts for 8 ranges", len(cuts))
			}
			// The document at a cut may be gone by the time that its range is read.
			_, err := f.DB.Collection("t").DeleteOne(t.Context(), bson.M{"_id": bson.M{"$eq": bson.Raw(cuts[2][1:]).Lookup("_id")}})
			expect.NoError(t, err)

			var got []connectors.Record
			bounds := slices.Concat([]connectors.Cursor{nil}, cuts, []connectors.Cursor{nil})
			for i := range len(bounds) - 1 {
				got = append(got, f.scanAll(connectors.ScanRequest{Table: table, After: bounds[i], Until: bounds[i+1], ChunkRows: 37, BatchRows: 10})...)
			}
			want := f.scanAll(connectors.ScanRequest{Table: table, ChunkRows: 5000, BatchRows: 5000})
			if len(got) != len(documents)-1 || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("the ranges gave %d documents, one scan %d, and the collection has %d", len(got), len(want), len(documents)-1)
			}
		})
	}
}

func TestASmallCollectionAndAViewAreNotSplit(t *testing.T) {
	f := newFixture(t)
	f.insert("small", bson.M{"_id": 1}, bson.M{"_id": 2}, bson.M{"_id": 3})
	f.run(`{"create": "seen", "viewOn": "small", "pipeline": []}`)
	for _, name := range []string{"small", "seen"} {
		if cuts := f.split(f.describe(name), 2); len(cuts) > 0 {
			t.Errorf("%s has the cuts %q", name, cuts)
		}
	}
}
