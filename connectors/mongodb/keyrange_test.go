package mongodb_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func TestSortedSuite(t *testing.T) { t.Parallel(); connectortest.Sorted(t, newHarness) }

func (d database) CreateIndex(t testing.TB, table, column string) {
	_, err := d.Collection(table).Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{column: 1}})
	expect.NoError(t, err)
}

func (d database) CreateView(t testing.TB, view, table string) {
	expect.NoError(t, d.Database.CreateView(t.Context(), view, table, bson.A{}))
}

// scanRange gives the ids of a collection's documents by the field k.
func (f fixture) scanRange(name string, from connectors.Value, chunkRows int) (ids []int64) {
	f.Helper()
	table := connectors.Table{Name: name, Key: []string{"_id"}, Open: true}
	request := connectors.ScanRequest{Table: table, ChunkRows: chunkRows, BatchRows: 1000, Range: &connectors.KeyRange{Field: "k", From: from}}
	for {
		next, err := f.conn.Scan(f.Context(), request, func(batch []connectors.Record) error {
			for _, row := range batch {
				ids = append(ids, row.Get("_id").Int())
			}
			return nil
		})
		expect.NoError(f, err)
		if next == nil {
			return ids
		}
		request.After = next
	}
}

func TestARangeSkipsOnlyLowerValuesOfItsOwnType(t *testing.T) {
	f := newFixture(t)
	values := []string{
		`null`, `{"$numberDouble": "NaN"}`, `1`, `{"$numberDecimal": "2.5"}`, `"a"`, `"b"`, `{"a": 1}`, `[]`, `[0, {"$date": "2030-01-01T00:00:00Z"}]`,
		`{"$oid": "65e000000000000000000001"}`, `{"$oid": "65e000000000000000000002"}`, `true`,
		`{"$date": "2024-01-01T00:00:00Z"}`, `{"$date": "2024-01-02T00:00:00Z"}`, `{"$timestamp": {"t": 1, "i": 1}}`,
	}
	all := []int64{-1}
	f.insert("mixed", bson.M{"_id": -1})
	for id, value := range values {
		f.insert("mixed", parse(t, fmt.Sprintf(`{"_id": %d, "k": %s}`, id, value)))
		all = append(all, int64(id))
	}
	for range 2 {
		for skipped, from := range map[int64]connectors.Value{
			99: connectors.Null(), 2: connectors.Int(2), 4: connectors.Text("b"), 9: connectors.ObjectID([12]byte{0: 0x65, 1: 0xe0, 11: 2}),
			12: connectors.Instant(time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)),
		} {
			want := slices.DeleteFunc(slices.Clone(all), func(id int64) bool { return id == skipped })
			for _, chunkRows := range []int{1, 4, 100} {
				if got := f.scanRange("mixed", from, chunkRows); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
					t.Errorf("from %v in chunks of %d gave %v", from, chunkRows, got)
				}
			}
		}
		database{f.DB}.CreateIndex(t, "mixed", "k")
	}
}

func TestARangeExaminesLittleMoreThanItReads(t *testing.T) {
	needProfiler(t)
	f := newFixture(t)
	const rows = 6000
	var documents []any
	for id := range rows {
		documents = append(documents, bson.M{"_id": id, "k": id})
	}
	f.insert("distinct", documents...)
	for _, document := range documents {
		document.(bson.M)["k"] = 1
	}
	f.insert("tied", documents...)
	for _, c := range []struct {
		name       string
		from, want int
	}{{"distinct", 0, rows}, {"distinct", rows - 5, 5}, {"tied", 1, rows}} {
		database{f.DB}.CreateIndex(t, c.name, "k")
		f.run(`{"profile": 2}`)
		got := len(f.scanRange(c.name, connectors.Int(int64(c.from)), 300))
		f.run(`{"profile": 0}`)
		var examined int64
		for _, operation := range f.documents("system.profile") {
			keys, _ := operation.Lookup("keysExamined").AsInt64OK()
			fetched, _ := operation.Lookup("docsExamined").AsInt64OK()
			examined += max(keys, fetched)
		}
		f.run(`{"drop": "system.profile"}`)
		if got != c.want || examined < int64(got) || examined > int64(3*got+20) {
			t.Errorf("%s from %d: the server examined %d to give %d, want %d", c.name, c.from, examined, got, c.want)
		}
	}
}

func TestARangeNeedsNoReplicaSet(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, false))
	f.insert("c", bson.M{"_id": 1, "k": 5}, bson.M{"_id": 2, "k": 4}, bson.M{"_id": 3, "k": 3})
	if got := f.scanRange("c", connectors.Int(4), 1); !slices.Equal(got, []int64{2, 1}) {
		t.Errorf("the range is %v", got)
	}
	_, err := f.conn.(connectors.SortedSource).IsIndexed(t.Context(), f.describe("c"), "a.b")
	expect.Error(t, err, `cannot be sorted by "a.b"`)
}
