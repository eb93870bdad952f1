package e2e

import (
	"context"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/internal/expect"
	"tap/internal/testserver"
)

func TestAFlowBetweenShardedCollections(t *testing.T) {
	testserver.NeedShards(t)
	from, to, s := testserver.MongoDB(t), testserver.MongoDB(t), newShell(t)
	from.Shard(t, "t", "k", 0)
	to.Shard(t, "t", "v", 1)
	source, target := &database{t: t, mongo: from.DB}, &database{t: t, mongo: to.DB}
	collection := from.DB.Collection("t")
	expectEqual := func() {
		t.Helper()
		s.eval("wait f")
		expectRows(t, target.table("t"), source.table("t"))
	}
	// Each transaction writes to both of the source's shards, and moves a document between the target's.
	transactions := func(first, end int) {
		for n := first; n < end; n++ {
			expect.NoError(t, from.DB.Client().UseSession(t.Context(), func(ctx context.Context) error {
				_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
					if _, err := collection.UpdateOne(ctx, bson.M{"_id": 2*n - 2}, bson.M{"$inc": bson.M{"v": 1}}); err != nil {
						return nil, err
					}
					return collection.InsertMany(ctx, []bson.M{{"_id": 2 * n, "n": n, "k": -1, "v": 0}, {"_id": 2*n + 1, "n": n, "k": 1, "v": 0}})
				})
				return err
			}))
		}
	}
	transactions(0, 5)
	s.eval(declare("mongodb", "Shop", from.Options) + "\n" + declare("mongodb", "Views", to.Options))
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`)
	transactions(5, 65)
	expectEqual()

	s.kill("f")
	for id, k := range map[int]int{1: 2, 3: -1} {
		_, err := collection.UpdateOne(t.Context(), bson.M{"_id": id, "k": 1}, bson.M{"$set": bson.M{"k": k}})
		expect.NoError(t, err)
	}
	s.eval("start f")
	from.MoveChunk(t, "t", bson.M{"k": -1})
	to.MoveChunk(t, "t", bson.M{"v": 0})
	source.command(`{"delete": "t", "deletes": [{"q": {"n": {"$gt": 60}}, "limit": 0}]}`)
	expectEqual()
	s.verify("f")

	from.Shard(t, "twins", "k", 0)
	source.command(`{"insert": "twins", "documents": [{"_id": 1, "k": -1}]}`)
	s.eval(`Flow("twins").read_from("Shop.twins").write_to("Views.twins").save().start().wait_synced()`)
	source.command(`{"insert": "twins", "documents": [{"_id": 1, "k": 1}]}`)
	s.fails("wait twins", "two documents with _id=1")
	target.expect("twins", `[{"k": -1}]`)
	source.command(`{"delete": "twins", "deletes": [{"q": {"k": -1}, "limit": 0}]}`)
	s.eval("start twins\nwait twins")
	target.expect("twins", `[{"k": 1}]`)
}
