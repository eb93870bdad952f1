package mongodb_test

import (
	"context"
	"errors"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func TestAShardedTargetTakesANewShardKey(t *testing.T) {
	for name, c := range map[string]struct {
		template connectors.Write
		rows     int
		// ownIDs starts the collection with a document that makes it match on the key's fields.
		ownIDs, replace bool
	}{
		"alone":             {template: asUpsert, rows: 1},
		"in a group":        {template: asUpsert, rows: 20},
		"a replayed insert": {template: asInsert, rows: 2},
		"a partial update":  {template: connectors.Write{Only: []string{"k", "gone"}}, rows: 2},
		"by fields":         {template: asUpsert, rows: 2, ownIDs: true},
		"replacing":         {template: asUpsert, rows: 2, replace: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newShardedFixture(t)
			if c.ownIDs {
				f.insert("t", bson.M{"_id": "own", "id": 0, "label": "row 0", "k": 1})
			}
			spec := keyedBy("id", "label")
			spec.Written, spec.Replace = []string{"id", "label", "k", "gone"}, c.replace
			w := f.open(spec)
			w.apply(asInsert, numbered(0, c.rows, "k", 1, "gone", true)...)
			f.run(`{"update": "t", "updates": [{"q": {}, "u": {"$set": {"theirs": true}}, "multi": true}]}`)
			before := f.documents("t")
			// Across shards, within one, and unchanged.
			for _, k := range []int{-1, -2, -2, 1} {
				w.apply(c.template, numbered(0, c.rows, "k", k)...)
				after := f.documents("t")
				expect.Equal(t, len(after), c.rows)
				for i, document := range after {
					if !document.Lookup("_id").Equal(before[i].Lookup("_id")) || document.Lookup("k").AsInt64() != int64(k) ||
						!document.Lookup("gone").IsZero() || document.Lookup("theirs").IsZero() != c.replace {
						t.Fatalf("with k=%d, %s became %s", k, before[i], document)
					}
				}
			}
			w.deleteKeys(w.keys())
			f.expect("t")
		})
	}
}

func TestAShardedTargetRejectsOnlyTheRowThatNoShardTakes(t *testing.T) {
	f := newShardedFixture(t)
	w := f.open(keyedBy("_id"))
	array := connectors.Array([]connectors.Value{connectors.Int(1)})
	w.apply(asInsert, row("_id", 1, "k", 1), row("_id", 2, "k", 1))
	w.expectRejection(asUpsert, "array", row("_id", 1, "k", -1), row("_id", 2, "k", array))
	w.expectRejection(asInsert, "array", row("_id", 3), row("_id", 4, "k", array))
	f.expect("t", `{"_id":1,"k":-1}`, `{"_id":2,"k":1}`, `{"_id":3}`)
}

func TestAShardedTargetLosesNoWriteToAMigration(t *testing.T) {
	f := newShardedFixture(t)
	spec := keyedBy("id")
	w := f.open(spec)
	w.apply(asInsert, numbered(0, 40, "k", -1, "v", 0)...)
	migrating, moved := context.WithCancel(t.Context())
	go func() {
		defer moved()
		f.MoveChunk(t, "t", bson.M{"k": -1})
	}()
	var rows []connectors.Record
	for v, last := 1, false; !last; v++ {
		last = migrating.Err() != nil
		rows = numbered(v, v+40, "k", -1, "v", v)
		for _, step := range []struct {
			template connectors.Write
			rows     []connectors.Record
		}{{asDelete, numbered(v-1, v)}, {asUpsert, rows[:30]}, {asUpsert, rows[30:]}} {
			for {
				rejected, err := w.try(step.template, step.rows...)
				if !connectors.IsTransient(err) {
					expect.NoError(t, err)
					expect.Equal(t, len(rejected), 0)
					break
				}
			}
		}
		current, err := f.DB.Collection("t").CountDocuments(t.Context(), bson.M{"v": v})
		expect.NoError(t, err)
		expect.Equal(t, current, 40)
	}
	f.expectAsInserted(spec, rows)
	expect.Equal(t, len(w.keys()), 40)
}

func TestEveryShardRefusesTheWriteOfAnEarlierEpoch(t *testing.T) {
	// The lease is on one shard, and the rows on either.
	for _, k := range []int{-1, 1} {
		for _, heldAt := range []string{aWrite, "commitTransaction"} {
			t.Run(heldAt, func(t *testing.T) {
				f := newShardedFixture(t)
				late := lateWrite{asInsert, numbered(20, 21, "k", k), heldAt}
				_, held, result := late.start(f)
				newer := f.writeNewer()
				held.deliver()
				if err := <-result; !errors.Is(err, connectors.ErrLeaseLost) {
					t.Errorf("the writer that woke got %v", err)
				}
				f.expectAsInserted(keyedBy("id"), newer)
			})
		}
	}
}

func TestTheDocumentedRolesSufficeOnACluster(t *testing.T) {
	testserver.NeedShards(t)
	t.Parallel()
	server := withRoot(t, testserver.PrivateMongoCluster(t, keyFileArg(t)))
	server.Shard(t, "t", "k", 0)
	reader, writer := fixtureAs(t, *server, "reader", "read"), fixtureAs(t, *server, "writer", "readWrite")
	m := reader.mirror()
	for _, k := range []int{1, -1} {
		writer.open(keyedBy("id")).apply(asUpsert, row("id", 1, "k", k))
		m.expectEqual()
		expect.Equal(t, m.rows[connectors.Key{connectors.Int(1)}.ID()].Get("k").Int(), int64(k))
	}
}
