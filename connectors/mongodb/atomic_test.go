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
	"tap/internal/testserver"
)

// batches gives the rows as writes, size at a time.
func (w writer) batches(size int, template connectors.Write, rows ...connectors.Record) connectors.Batches {
	return func(yield func([]connectors.Write, error) bool) {
		for chunk := range slices.Chunk(rows, size) {
			var writes []connectors.Write
			for _, row := range chunk {
				template.Key, template.Row = row.Key(w.key), row
				writes = append(writes, template)
			}
			if !yield(writes, nil) {
				return
			}
		}
	}
}

func (w writer) upserts(rows ...connectors.Record) connectors.TableWrites {
	return connectors.TableWrites{Target: w.Target, Upserts: w.batches(20, asUpsert, rows...)}
}

func (f fixture) transact(tables ...connectors.TableWrites) ([]connectors.Refusal, error) {
	return f.conn.(connectors.Transactor).Transact(f.Context(), tables, 10)
}

func (f fixture) commit(tables ...connectors.TableWrites) {
	f.Helper()
	if refusals, err := f.transact(tables...); err != nil || len(refusals) > 0 {
		f.Fatalf("Transact = %.500v, %v", refusals, err)
	}
}

func (f fixture) openOther(name string, key ...string) writer {
	spec := keyedBy(key...)
	spec.Table.Name = name
	return f.open(spec)
}

func TestATransactionShowsNothingBeforeItsEnd(t *testing.T) {
	f := newFixture(t)
	spec := keyedBy("_id")
	spec.MarkDeleted = true
	w, other, keyless := f.open(spec), f.openOther("u", "_id"), f.openOther("v")
	other.apply(asInsert, row("_id", 1), row("_id", 2))
	first := w.upserts(row("_id", 1), row("_id", 2))
	first.Deletes = w.batches(1, asDelete, row("_id", 2))
	second := connectors.TableWrites{Target: other.Target, Deletes: other.batches(1, asDelete, row("_id", 1))}
	failure := errors.New("the outbox cannot be read")
	_, err := f.transact(first, second, connectors.TableWrites{Target: keyless.Target, Upserts: func(yield func([]connectors.Write, error) bool) {
		f.expect("t")
		yield(nil, failure)
	}})
	expect.Equal(t, errors.Is(err, failure), true)
	f.expect("u", `{"_id":1}`, `{"_id":2}`)

	f.commit()
	f.commit(first, second, keyless.upserts(row("n", 1)))
	f.expect("u", `{"_id":2}`)
	expect.Equal(t, len(f.documents("v")), 1)
	for i, document := range f.documents("t") {
		expect.Equal(t, document.Lookup("_deleted_at").IsZero(), i == 0)
	}
}

func TestARefusalNamesItsWriteAndAppliesNothing(t *testing.T) {
	f := newFixture(t)
	f.run(`{"create": "t", "validator": {"v": {"$ne": "bad"}}}`)
	f.run(`{"createIndexes": "t", "indexes": [{"key": {"v": 1}, "name": "v", "unique": true}]}`)
	w, other := f.open(keyedBy("_id")), f.openOther("u", "_id")
	var rows []connectors.Record
	for i := range 50 {
		rows = append(rows, row("_id", i, "v", i))
	}
	w.apply(asInsert, rows...)
	for _, test := range []struct {
		phrase string
		v      connectors.Value
	}{
		{"validation", connectors.Text("bad")},
		{"16 MB", connectors.Text(strings.Repeat("x", 17<<20))},
		{"duplicate", connectors.Int(3)},
		{"duplicate", connectors.Int(45)},
	} {
		changed := slices.Clone(rows)
		changed[27] = row("_id", 27, "v", test.v)
		refusals, err := f.transact(other.upserts(row("_id", 1)), w.upserts(changed...))
		expect.NoError(t, err)
		expect.Equal(t, len(refusals), 1)
		expect.Error(t, refusals[0].Cause, test.phrase)
		expect.Equal(t, errors.Is(refusals[0].Cause, connectors.ErrConflict), test.phrase == "duplicate")
		expect.Equal(t, [2]int{refusals[0].Table, refusals[0].Index}, [2]int{1, 27})
		f.expect("u")
		f.expectAsInserted(keyedBy("_id"), rows)
	}
}

func TestDocumentsExchangeUniqueValues(t *testing.T) {
	t.Parallel()
	standalone := testserver.PrivateMongoDB(t, false)
	for _, way := range []string{"transaction", "write", "standalone"} {
		for _, ownIDs := range []bool{false, true} {
			t.Run(fmt.Sprint(way, " ", ownIDs), func(t *testing.T) {
				server := standalone
				if way != "standalone" {
					server = testserver.MongoDB(t)
				}
				f := fixtureOn(t, server)
				database{f.DB}.Drop(t, "t")
				f.run(`{"create": "t", "validator": {"mail": {"$type": "string"}}}`)
				f.run(`{"createIndexes": "t", "indexes": [{"key": {"seat.n": 1}, "name": "seat", "unique": true},
					{"key": {"mail": 1}, "name": "mail", "unique": true, "collation": {"locale": "en", "strength": 1}}]}`)
				if ownIDs {
					f.insert("t", bson.M{"_id": "own", "id": 0, "mail": "m0"})
				}
				exchangeValues(f, f.open(keyedBy("id")), way == "transaction")
			})
		}
	}
}

func exchangeValues(f fixture, w writer, atomic bool) {
	const count = 30
	holding := func(id, n int) connectors.Record {
		return row("id", id, "mail", fmt.Sprint("m", n), "seat", connectors.Object(row("n", n)))
	}
	arranged := func(value func(id int) int) (rows []connectors.Record) {
		for i := range count {
			id := i * 7 % count
			rows = append(rows, holding(id, value(id)))
		}
		return rows
	}
	expectValues := func(value func(id int) int) {
		f.Helper()
		documents := f.documents("t")
		expect.Equal(f, len(documents), count)
		for _, document := range documents {
			id := document.Lookup("id").AsInt64()
			n := value(int(id))
			if document.Lookup("mail").StringValue() != fmt.Sprint("m", n) || document.Lookup("seat", "n").AsInt64() != int64(n) || document.Lookup("theirs").AsInt64() != id {
				f.Fatalf("got %s, want the value %d", document, n)
			}
		}
	}
	w.apply(asUpsert, arranged(func(id int) int { return id })...)
	f.run(`{"update": "t", "updates": [{"q": {}, "u": [{"$set": {"theirs": "$id"}}], "multi": true}]}`)
	swap := func(id int) int { return id ^ 1 }
	rotate := func(id int) int { return (id + 2) % count }
	same := func(id int) int { return id }
	shift := func(id int) int { return id + 1 }
	for i, value := range []func(int) int{swap, rotate, same, shift} {
		template := []connectors.Write{asUpsert, {Only: []string{"mail", "seat"}}}[i%2]
		if atomic {
			f.commit(connectors.TableWrites{Target: w.Target, Upserts: w.batches(20, template, arranged(value)...)})
		} else {
			w.apply(template, arranged(value)...)
		}
		expectValues(value)
	}
	if atomic {
		return
	}
	// Rows 0 and 1 swap. Row 2 wants the value of row 9, so it keeps the one that row 3 wants.
	rejections, err := w.try(asUpsert, holding(0, 2), holding(1, 1), holding(2, 10), holding(3, 3), holding(99, 20))
	expect.NoError(f, err)
	var rejected []int
	for _, rejection := range rejections {
		expect.Equal(f, errors.Is(rejection.Cause, connectors.ErrConflict), true)
		rejected = append(rejected, rejection.Index)
	}
	slices.Sort(rejected)
	expect.Printed(f, rejected, "[2 3 4]")
	expectValues(func(id int) int {
		if id < 2 {
			return 2 - id
		}
		return shift(id)
	})
}

func TestATransactionIsLostWithItsLease(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("_id"))
	_, err := f.transact(connectors.TableWrites{Target: w.Target, Upserts: func(yield func([]connectors.Write, error) bool) {
		w.batches(1, asUpsert, row("_id", 1))(yield)
		fixtureOn(t, f.MongoDatabase).takeLease()
		w.batches(1, asUpsert, row("_id", 2))(yield)
	}})
	if !errors.Is(err, connectors.ErrLeaseLost) {
		t.Errorf("got %v, want ErrLeaseLost", err)
	}
	f.expect("t")
}

func TestAtomicIsRefusedWhereNoTransactionCanWrite(t *testing.T) {
	f := newFixture(t)
	f.run(`{"create": "capped", "capped": true, "size": 4096}`)
	f.run(`{"create": "series", "timeseries": {"timeField": "at"}}`)
	check := func(f fixture, name string, recreate bool) error {
		spec := connectors.TargetSpec{Table: connectors.Table{Name: name}, Atomic: true, Recreate: recreate}
		findings := connectors.CheckTarget(t.Context(), f.conn.(connectors.Sink), spec)
		return findings.Err()
	}
	expect.Error(t, check(f, "capped", false), "capped", "leave out atomic=True")
	expect.Error(t, check(f, "series", false), "time series", "leave out atomic=True")
	expect.NoError(t, check(f, "capped", true))
	expect.Error(t, check(fixtureOn(t, testserver.PrivateMongoDB(t, false)), "t", false), "standalone", "--replSet")
}

func TestATransactionThatTheServerCannotHoldFailsForGood(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, true, "--wiredTigerCacheSizeGB=0.25"))
	w := f.open(keyedBy("_id"))
	expectLasting := func(filler, remedy string) {
		t.Helper()
		_, err := f.transact(connectors.TableWrites{Target: w.Target, Upserts: func(yield func([]connectors.Write, error) bool) {
			for i := 0; yield([]connectors.Write{{Key: connectors.Key{connectors.Int(int64(i))}, Row: row("v", filler)}}, nil); i++ {
			}
		}})
		expect.Error(t, err, remedy, "leave out atomic=True")
		expect.Equal(t, connectors.IsTransient(err), false)
		f.expect("t")
	}
	expectLasting(strings.Repeat("x", 1<<20), "wiredTigerCacheSizeGB")
	f.admin(bson.D{{Key: "setParameter", Value: 1}, {Key: "transactionLifetimeLimitSeconds", Value: 1}})
	expectLasting("", "transactionLifetimeLimitSeconds")
}

func TestAVersionIsClosedByTheKeyThatWasReadBack(t *testing.T) {
	for _, key := range []string{"_id", "id"} {
		t.Run(key, func(t *testing.T) {
			f := newFixture(t)
			spec := keyedBy(key, connectors.ValidFromField)
			spec.Journal = true
			spec.Table.Columns = []connectors.Column{{Name: connectors.ValidFromField, Kind: connectors.KindInstant, Scale: 6}}
			expect.Equal(t, len(connectors.CheckTarget(t.Context(), f.conn.(connectors.Sink), spec).Warnings), 0)
			w := f.open(spec)
			at := func(micros int64) connectors.Value { return connectors.Instant(time.UnixMicro(micros)) }
			versions := map[int64]connectors.Record{}
			for _, micros := range []int64{1000, 1001, 1002} {
				versions[micros] = row(key, 7, "v", micros, connectors.ValidFromField, at(micros), connectors.ValidToField, nil)
				w.apply(asInsert, versions[micros])
			}
			expect.NoError(t, connectors.Finish(t.Context(), w.Target))
			stored, err := f.conn.(connectors.ReadBackSink).OpenReadBack(t.Context(), spec)
			expect.NoError(t, err)
			var closes []connectors.Write
			expect.NoError(t, stored.Rows(t.Context(), nil, func(key connectors.Key, got connectors.Record) error {
				written := versions[got.Get(connectors.ValidFromField).UnixMicro()]
				want, err := stored.StoredRow(connectors.Write{Key: written.Key(w.key), Row: written})
				expect.Equal(t, got.String(), want.String())
				expect.Equal(t, key.ID(), stored.StoredKey(written.Key(w.key)).ID())
				closed := got.With(connectors.ValidToField, at(5000)).With("v", connectors.Null())
				closes = append(closes, connectors.Write{Key: key, Row: closed, Only: []string{connectors.ValidToField}})
				return err
			}))
			rejections, err := w.Write(t.Context(), closes)
			expect.NoError(t, err)
			expect.Equal(t, len(rejections), 0)
			expect.Equal(t, len(f.documents("t")), 3)
			for _, document := range f.documents("t") {
				expect.Equal(t, document.Lookup(connectors.ValidToField).DateTime(), 5)
				expect.Equal(t, document.Lookup("v").Type, bson.TypeInt64)
			}
		})
	}
}
