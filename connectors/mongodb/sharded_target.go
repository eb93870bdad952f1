package mongodb

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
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
	// Both lists are in ascending order.
	present := slices.DeleteFunc(slices.Clone(indexes), func(i int) bool {
		_, isAbsent := slices.BinarySearch(absent, i)
		return isAbsent
	})
	gone, present, err := t.replace(ctx, writes, present)
	if err != nil {
		return nil, err
	}
	failed, err := t.upsert(ctx, writes, present)
	if err != nil {
		return nil, err
	}
	var rejected []connectors.Rejection
	for _, rejection := range failed {
		if hasCode(rejection.Cause, shardKeyCodes...) {
			if rejection.Cause, err = t.move(ctx, &writes[rejection.Index]); err != nil {
				return nil, err
			}
		}
		if rejection.Cause != nil {
			rejected = append(rejected, rejection)
		}
	}
	uninserted, err := t.sendEach(ctx, insertCommand, writes, append(absent, gone...), t.appendInsert)
	return append(rejected, uninserted...), err
}

// move changes a document's shard key, by deleting it and inserting its
// successor in one transaction. refusal says why the row cannot be written.
func (t *target) move(ctx context.Context, w *connectors.Write) (refusal, err error) {
	for {
		_, err = t.leaser.transact(ctx, func(run runner) (bson.Raw, error) { return nil, t.moveWith(run, w) })
		if unfit, ok := errors.AsType[unfitError](err); ok {
			return unfit.error, nil
		}
		if failure, ok := firstWriteError(err); ok && hasCode(failure, rowCodes...) {
			return failure, nil
		}
		if !errors.Is(err, errAborted) || !hasCode(err, contentionCodes...) {
			return nil, t.explain(err)
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// unfitError is that of a row which BSON cannot hold.
type unfitError struct{ error }

func (t *target) moveWith(run runner, w *connectors.Write) error {
	name, guard := t.spec.Table.Name, t.info.Info.UUID
	var filter encoder
	filter.begin()
	filter.match(t.filterFields(), t.locate(w.Key))
	filter.end(0)
	reply, err := run(part("find", name, bson.M{"filter": bson.Raw(filter.buf), "limit": 1, "singleBatch": true}))
	if err != nil {
		return err
	}
	var stored connectors.Record
	if document, found := reply.Lookup("cursor", "firstBatch", "0").DocumentOK(); found {
		if stored, err = new(decoder).decode(document); err != nil {
			return err
		}
	}
	var successor encoder
	t.appendMerged(&successor, stored, w)
	if successor.err != nil {
		return unfitError{successor.err}
	}
	deletes := bson.A{bson.M{"q": bson.Raw(filter.buf), "limit": 0}}
	if _, err := run(part("delete", name, bson.M{"deletes": deletes, "collectionUUID": guard})); err != nil {
		return err
	}
	insert := bson.M{"documents": bson.A{bson.Raw(successor.buf)}, "collectionUUID": guard}
	if successor.zeroTimestamp {
		insert[keepZeroTimestamps] = true
	}
	_, err = run(part("insert", name, insert))
	return err
}

// appendMerged appends the document that an upsert would make of a stored one.
func (t *target) appendMerged(e *encoder, stored connectors.Record, w *connectors.Write) {
	start := e.begin()
	if t.byFields && stored.Index(idField) >= 0 {
		e.value(idField, stored.Get(idField))
	}
	t.appendID(e, w)
	sets, removed := everyField, t.lacking(w.Row.Names)
	if w.Only != nil && len(stored.Names) > 0 {
		p := t.patchOf(w)
		sets, removed = p.sets, p.removed
	} else if t.spec.Replace {
		removed = stored.Names
	}
	t.appendFields(e, w, sets)
	replaced := []string{idField}
	for _, name := range w.Row.Names {
		if sets(name) {
			replaced = append(replaced, t.storedName(name))
		}
	}
	for i, name := range stored.Names {
		if !slices.Contains(replaced, name) && !slices.Contains(removed, name) {
			e.value(name, stored.Values[i])
		}
	}
	e.endStored(start)
}
