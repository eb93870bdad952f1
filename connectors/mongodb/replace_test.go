package mongodb_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
)

// numbered makes rows with the ids from first up to end.
func numbered(first, end int, fields ...any) (rows []connectors.Record) {
	for id := first; id < end; id++ {
		rows = append(rows, row(append([]any{"id", id, "label", fmt.Sprint("row ", id)}, fields...)...))
	}
	return rows
}

// expectAsInserted checks that t is byte for byte what inserting the rows would make.
func (f fixture) expectAsInserted(spec connectors.TargetSpec, rows []connectors.Record) {
	f.Helper()
	spec.Table.Name = "inserted"
	f.open(spec).apply(asInsert, rows...)
	f.expectCopy("t", "inserted")
}

// expectUpdates upserts the rows, and counts the statements that the server ran. A router has no profiler to ask.
func (w writer) expectUpdates(want int64, rows []connectors.Record) {
	f := w.f
	f.Helper()
	if isSharded() {
		w.apply(asUpsert, rows...)
		return
	}
	f.run(`{"profile": 2}`)
	w.apply(asUpsert, rows...)
	f.run(`{"profile": 0}`)
	got, err := f.DB.Collection("system.profile").CountDocuments(f.Context(), bson.M{"op": "update"})
	expect.NoError(f, err)
	if got != want {
		f.Errorf("%d rows took %d update statements, want %d", len(rows), got, want)
	}
}

func TestManyUpsertsTakeFewStatementsAndInsertWhatIsAbsent(t *testing.T) {
	for _, key := range [][]string{{"id"}, {"label", "id"}} {
		t.Run(strings.Join(key, " and "), func(t *testing.T) {
			f := newFixture(t)
			spec := keyedBy(key...)
			spec.Written = []string{"id", "label", "a", "b", "gone"}
			w := f.open(spec)
			w.apply(asInsert, numbered(0, 200, "a", 1, "b", 2, "gone", true)...)
			// The fields change their order and types, but are equal to a query.
			rows := numbered(0, 250, "b", 2.0, "a", connectors.Decimal("1"))
			rows = slices.Concat(rows[220:], rows[:220])
			w.expectUpdates(3, rows)
			f.expectAsInserted(keyedBy(key...), rows)
		})
	}
}

func TestAGroupKeepsEveryTypeOfValueAndID(t *testing.T) {
	f := newFixture(t)
	if !f.keepsZeroTimestamps() {
		t.Skip("the server cannot store a zero timestamp")
	}
	deep := strings.Repeat(`{"d": `, 175) + "1" + strings.Repeat("}", 175)
	odd := []string{
		`"zero": {"$timestamp": {"t": 0, "i": 0}}`, `"$price": "$_id", "o": {"$add": [1, "$$ROOT"]}`, `"deep": ` + deep,
		`"large": "` + strings.Repeat("x", 20<<10) + `"`, `"twice": {"a": 1, "a": 2}`,
	}
	for i, id := range mixedIDs() {
		f.insert("t", parse(t, `{"_id": `+id+`, "text": 0, "array": [2], "twice": {"a": 1, "a": 1}}`))
		document := strings.Replace(everyType, `"_id": 1`, `"_id": `+id+`, `+odd[i%len(odd)], 1)
		f.run(`{"insert": "source", "bypassEmptyTsReplacement": true, "documents": [` + document + `]}`)
	}
	// One group, and a statement each for the four zero timestamps and the three large rows.
	spec := keyedBy("_id")
	spec.Written = []string{"_id", "text", "array", "twice"}
	f.open(spec).expectUpdates(1+4+3, f.scan("source"))
	f.expectCopy("t", "source")
}

func TestARowThatFailsInAGroupIsRejectedAlone(t *testing.T) {
	f := newFixture(t)
	f.run(`{"create": "t", "validator": {"v": {"$lt": 100}}}`)
	w := f.open(keyedBy("id"))
	w.apply(asInsert, numbered(0, 40, "v", 0)...)
	w.expectRejection(asUpsert, "validation", slices.Concat(numbered(1, 40, "v", 1), numbered(0, 1, "v", 100))...)
	w.expectRejection(asUpsert, "zero byte", slices.Concat(numbered(1, 20, "v", 2), numbered(0, 1, "v", 2, "a\x00", 1))...)
	f.expectAsInserted(keyedBy("id"), slices.Concat(numbered(0, 1, "v", 0), numbered(1, 20, "v", 2), numbered(20, 40, "v", 1)))
}

func TestPartialWritesAreNotGrouped(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("id"))
	w.apply(asInsert, numbered(0, 40, "a", 0, "b", 0)...)
	w.apply(connectors.Write{Only: []string{"b"}}, numbered(0, 40, "a", 1, "b", 1)...)
	f.expectAsInserted(keyedBy("id"), numbered(0, 40, "a", 0, "b", 1))
}

func TestAnUpsertRewritesTheFlowsFieldsAndKeepsOthers(t *testing.T) {
	for name, c := range map[string]struct {
		rows            int
		shared, replace bool
		gone            string
	}{
		"alone":                 {rows: 1, gone: "gone"},
		"in a group":            {rows: 20, gone: "gone"},
		"shared":                {rows: 20, shared: true, gone: "gone"},
		"a name with a dot":     {rows: 20, gone: "theirs.x"},
		"a row's own _id":       {rows: 1, gone: "_id"},
		"replacing, alone":      {rows: 1, replace: true, gone: "gone"},
		"replacing, in a group": {rows: 20, replace: true, gone: "gone"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			spec := keyedBy("id")
			spec.Shared, spec.Replace = c.shared, c.replace
			spec.Written = []string{"id", "label", "a", "b", c.gone, "never\x00stored"}
			w := f.open(spec)
			w.apply(asInsert, numbered(0, c.rows, "a", connectors.Object(row("x", 1)), "b", 1, c.gone, 1)...)
			f.run(`{"update": "t", "updates": [{"q": {}, "u": {"$set": {"theirs": {"x": true}}}, "multi": true}]}`)

			// The first rows lose one field, and the others another.
			build := func(theirs ...any) []connectors.Record {
				return slices.Concat(
					numbered(0, c.rows/2+1, append([]any{"b", nil, "a", connectors.Object(row("y", 2))}, theirs...)...),
					numbered(c.rows/2+1, c.rows, append([]any{c.gone, 2, "a", 2}, theirs...)...))
			}
			w.expectUpdates(1, build())
			if c.replace {
				f.expectAsInserted(spec, build())
			} else {
				f.expectAsInserted(spec, build("theirs", connectors.Object(row("x", true))))
			}
		})
	}
}
