package mongodb_test

import (
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
)

func TestKeyBecomesIDAndIsIndexedAfterTheLoad(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("_id", "n"))
	w.apply(asInsert, row("_id", "a", "n", 1, "v", "x"))
	w.apply(asUpsert, row("_id", "a", "n", 2))
	f.expect("t", `{"_id":{"_id":"a","n":1},"_source_id":"a","n":1,"v":"x"}`, `{"_id":{"_id":"a","n":2},"_source_id":"a","n":2}`)
	f.expectIndexes()
	expect.NoError(t, connectors.Finish(t.Context(), w.Target))
	f.expectIndexes("_source_id_1_n_1")
	w.expectRejection(asInsert, "_source_id", row("_id", "b", "n", 1, "_source_id", "taken"))
}

func TestFinishAcceptsTheUsersOwnKeyIndex(t *testing.T) {
	f := newFixture(t)
	f.run(`{"createIndexes": "t", "indexes": [{"key": {"id": 1}, "name": "id_1", "unique": true}, {"key": {"n": 1}, "name": "mine"}]}`)
	expect.NoError(t, connectors.Finish(t.Context(), f.open(keyedBy("id"))))
	expect.NoError(t, connectors.Finish(t.Context(), f.open(keyedBy("n"))))
	f.expectIndexes("id_1", "mine")
}

func TestDocumentsWithOtherIDsAreMatchedOnKeyFields(t *testing.T) {
	f := newFixture(t)
	f.insert("t", parse(t, `{"_id": "x", "id": 1, "theirs": true}`), parse(t, `{"_id": "y", "id": 2}`))
	spec := keyedBy("id")
	spec.Shared = true
	w := f.open(spec)
	f.expectIndexes("id_1")
	w.apply(asInsert, row("id", 1, "v", "a"))
	w.apply(asDelete, row("id", 2))
	f.expect("t", `{"_id":"x","id":1,"v":"a","theirs":true}`)
	if keys := w.keys(); len(keys) != 1 || keys[0][0].Int() != 1 {
		t.Errorf("Keys = %v", keys)
	}

	// The choice stands, though the only id left now equals its key.
	f.run(`{"insert": "t", "documents": [{"_id": 5, "id": 5}]}`)
	w.apply(asDelete, row("id", 1))
	spec.Memo, spec.Resume = connectors.Memo(w.Target), true
	w = f.open(spec)
	f.run(`{"insert": "t", "documents": [{"_id": "z", "id": 3}]}`)
	w.apply(asInsert, row("id", 3, "a.b", "c"))
	f.expect("t", `{"_id":5,"id":5}`, `{"_id":"z","id":3,"a.b":"c"}`)
}

func TestAnotherFlowsIDsAreRecognised(t *testing.T) {
	f := newFixture(t)
	at := connectors.Instant(time.UnixMicro(1_000_001))
	f.open(keyedBy("id", "at")).apply(asInsert, row("id", 1, "at", at, "first", true))
	spec := keyedBy("id", "at")
	spec.Shared = true
	f.open(spec).apply(asInsert, row("id", 1, "at", at, "second", true))
	f.expect("t", `{"_id":{"id":1,"at":"1970-01-01T00:00:01.000001Z"},"id":1,"at":{"$date":"1970-01-01T00:00:01Z"},"second":true,"first":true}`)
}

func TestRenamedKeyColumnFindsTheSameDocuments(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("a", "b"))
	w.apply(asInsert, row("a", 1, "b", 2))
	renamed := keyedBy("a", "c")
	renamed.Memo, renamed.Resume, renamed.Written = connectors.Memo(w.Target), true, []string{"a", "b", "c"}
	f.open(renamed).apply(asUpsert, row("a", 1, "c", 2))
	f.expect("t", `{"_id":{"a":1,"b":2},"a":1,"c":2}`)
}

func TestIDsOfAnEarlierKeyCanBeSwept(t *testing.T) {
	f := newFixture(t)
	var memo []byte
	for _, key := range [][]string{{"a"}, {"a", "b"}, {"b", "$c"}, {"b"}} {
		spec := keyedBy(key...)
		spec.Memo = memo
		w := f.open(spec)
		stale := w.keys()
		w.apply(asInsert, row("a", 1, "b", 2, "$c", 3))
		w.deleteKeys(stale)
		if keys := w.keys(); len(keys) != 1 || len(keys[0]) != len(key) {
			t.Fatalf("with the key %q, Keys = %v", key, keys)
		}
		memo = connectors.Memo(w.Target)
	}
	f.expect("t", `{"_id":2,"a":1,"b":2,"$c":3}`)
}

func TestDistinctKeysNeverCollapse(t *testing.T) {
	f := newFixture(t)
	rows := []connectors.Record{
		row("id", connectors.Object(row("at", connectors.Instant(time.UnixMicro(1))))),
		row("id", connectors.Object(row("at", connectors.Instant(time.UnixMicro(2))))),
		row("id", connectors.Uint(1<<64-1)), row("id", connectors.Uint(1<<64-2)),
	}
	// In each zone, the clocks skip an hour of this night.
	for _, name := range []string{"Europe/London", "Europe/Berlin"} {
		zone, err := time.LoadLocation(name)
		expect.NoError(t, err)
		for hour := range 4 {
			for _, nanos := range []int{0, 1000} {
				rows = append(rows, row("id", connectors.DateTime(time.Date(2024, 3, 31, hour, 30, 0, nanos, time.UTC), zone)))
			}
		}
	}
	w, distinct := f.open(keyedBy("id")), map[string]bool{}
	for _, r := range rows {
		w.apply(asUpsert, r)
		distinct[r.Key(w.key).ID()] = true
	}
	if got := len(f.documents("t")); got != len(distinct) {
		t.Fatalf("%d distinct keys gave %d documents", len(distinct), got)
	}
	w.deleteKeys(w.keys())
	f.expect("t")
}

func TestKeysAreNeverReadAsConditions(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("id"))
	w.apply(asInsert, row("id", "kept"))
	for _, id := range []connectors.Value{connectors.Object(row("$ne", nil)), connectors.BSON(byte(bson.TypeRegex), []byte(".*\x00\x00"))} {
		w.apply(asDelete, row("id", id), row("id", 7))
		w.expectRejection(asUpsert, "_id", row("id", id))
	}
	f.expect("t", `{"_id":"kept","id":"kept"}`)
}

func TestTextNeverTakesTheIDOfADateOrADecimal(t *testing.T) {
	const digits = "1234567890123456789012345678901234567"
	f := newFixture(t)
	for _, pair := range [][2]connectors.Value{
		{connectors.Instant(time.UnixMicro(5)), connectors.Text("1970-01-01T00:00:00.000005Z")},
		{connectors.Decimal(digits), connectors.Text(digits)},
	} {
		spec := keyedBy("id")
		spec.Table.Columns = []connectors.Column{{Name: "id", Kind: pair[0].Kind()}}
		w := f.open(spec)
		w.apply(asInsert, row("id", pair[0]))

		// The ids that are there keep their form on a resume, and a reload sweeps them away.
		spec.Table.Columns[0].Kind, spec.Memo, spec.Resume = connectors.KindAny, connectors.Memo(w.Target), true
		f.open(spec).expectRejection(asUpsert, "the same _id", row("id", pair[1]))
		spec.Resume = false
		w = f.open(spec)
		w.deleteKeys(w.keys())
		w.apply(asUpsert, row("id", pair[0]), row("id", pair[1]))
		if keys := w.keys(); len(keys) != 2 {
			t.Fatalf("%v gave the keys %v", pair, keys)
		}
		w.deleteKeys(w.keys())
		f.expect("t")
	}
}

func TestAnIDTakesTheSpellingOfItsKey(t *testing.T) {
	for name, c := range map[string]struct {
		key     []string
		rows    int
		replace bool
	}{
		"alone":      {[]string{"n"}, 1, false},
		"replacing":  {[]string{"n"}, 1, true},
		"in a group": {[]string{"n", "id"}, 20, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			spec := keyedBy(c.key...)
			spec.Replace = c.replace
			w := f.open(spec)
			w.apply(asInsert, numbered(0, c.rows, "n", connectors.Decimal("1.0"))...)
			respelled := numbered(0, c.rows, "n", connectors.Decimal("1.00"))
			w.apply(asUpsert, respelled...)
			f.expectAsInserted(spec, respelled)
		})
	}
}

func TestAKeyFieldMatchesNoArrayThatContainsIt(t *testing.T) {
	f := newFixture(t)
	const theirs = `{"_id":"theirs","id":[1,[2]]}`
	f.insert("t", parse(t, theirs))
	w := f.open(keyedBy("id"))
	for _, id := range []connectors.Value{connectors.Int(1), connectors.Array([]connectors.Value{connectors.Int(2)})} {
		w.apply(asUpsert, row("id", id, "v", 1))
		w.apply(asUpsert, row("id", id, "v", 2))
		expect.Equal(t, len(f.documents("t")), 2)
		w.apply(asDelete, row("id", id))
		f.expect("t", theirs)
	}
}
