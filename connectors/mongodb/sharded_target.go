package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

// On a sharded cluster an upsert needs the shard key, and an insert is not
// refused if another shard has its _id. So a write first asks which documents
// exist, inserts the others, and updates those. The role readWrite cannot see
// shard keys, so every collection is treated alike.

// shardKeyCodes are how the servers refuse an update of the shard key.
var shardKeyCodes = []int{codeIllegalOperation, codeShardKeyNotFound, codeImmutableField, codeInvalidOptions, codeShardKeyNotInQuery}

// upsertOnShards applies the indexed writes, which have keys and are not deletes.
func (t *target) upsertOnShards(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	var absent []int
	err := t.client.db.Client().UseSession(ctx, func(ctx context.Context) (err error) {
		// With any time to follow, a read waits for the transactions that are committing.
		if err = mongo.SessionFromContext(ctx).AdvanceOperationTime(oneSecond.timestamp()); err == nil {
			absent, err = t.absent(ctx, writes, indexes)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t.updateAndInsert(ctx, writes, without(indexes, absent), absent)
}

// updateAndInsert applies upserts of which it is known whether they have a document.
func (t *target) updateAndInsert(ctx context.Context, writes []connectors.Write, present, absent []int) ([]connectors.Rejection, error) {
	gone, present, err := t.replace(ctx, writes, present)
	if err != nil {
		return nil, err
	}
	rejected, err := t.upsert(ctx, writes, present)
	if err != nil {
		return nil, err
	}
	uninserted, err := t.sendEach(ctx, insertCommand, writes, append(absent, gone...), t.appendInsert)
	return append(rejected, uninserted...), err
}
