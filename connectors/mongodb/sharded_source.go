package mongodb

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// A sharded cluster knows a document by its shard key and _id, and a flow by _id
// alone. So two documents may have one _id, which stops the flow, and a change of
// shard key can look like a delete, which the log checks against the collection.
// The role read cannot see shard keys, so every collection is treated alike.

// maxUnconfirmed bounds the changes of a batch that may each need a document read.
const maxUnconfirmed = 64

// syncShards gives a time that no shard's latest write is after. It also has
// each idle shard write a no-op, as any causally consistent read does. A change
// stream gets no further than its slowest shard, and an idle one otherwise moves every 10 seconds.
func (c *client) syncShards(ctx context.Context) (latest clusterTime, err error) {
	err = c.db.Client().UseSession(ctx, func(ctx context.Context) error {
		if _, err := c.hello(ctx); err != nil {
			return err
		}
		// Opening a stream visits every shard, and the router takes the latest of their clocks.
		events, err := c.db.Watch(ctx, bson.A{}, options.ChangeStream().SetBatchSize(0))
		if err != nil {
			return c.explain(err)
		}
		closeCursor(events)
		router, err := c.hello(ctx)
		latest = timeOf(router.OperationTime)
		return err
	})
	return latest, err
}

// inSnapshot runs queries by _id on one snapshot of all shards. Otherwise a
// document whose shard key is changing could be seen twice, or not at all.
func (r *reader) inSnapshot(ctx context.Context, table connectors.Table, queries func(context.Context) error) error {
	if !r.client.sharded || !pagesByID(table) {
		return queries(ctx)
	}
	info, err := lookUp(ctx, r.client.db, table.Name)
	if err != nil {
		return r.client.explain(err)
	}
	if info != nil && info.Options.Capped {
		return queries(ctx) // it is on one shard, and has no snapshots before MongoDB 8
	}
	return r.client.db.Client().UseSessionWithOptions(ctx, options.Session().SetSnapshot(true), queries)
}

func errDuplicateID(table string, id connectors.Key) error {
	return connectors.WithRemedy(fmt.Errorf("%s has two documents with %s, on different shards", table, id.Describe(idOnly)),
		"delete one of them or give it another _id, and start the flow again; or, without CDC, name fields that tell them apart in key_properties")
}

// distinctIDs fails where documents in the order of _id repeat one.
func (r *reader) distinctIDs(table string, documents iter.Seq2[bson.Raw, error]) iter.Seq2[bson.Raw, error] {
	if !r.client.sharded {
		return documents
	}
	return func(yield func(bson.Raw, error) bool) {
		var decoder decoder
		var last string
		for document, err := range documents {
			if err == nil {
				key := connectors.Key{decoder.rawValue(document.Lookup(idField))}
				id := key.ID()
				if id == last {
					err = errDuplicateID(table, key)
				}
				last = id
			}
			if !yield(document, err) || err != nil {
				return
			}
		}
	}
}

// indexByID fails if two rows have one _id.
func indexByID(table string, rows []connectors.Record) (map[string]connectors.Record, error) {
	index := make(map[string]connectors.Record, len(rows))
	for _, row := range rows {
		key := row.Key(idOnly)
		if _, again := index[key.ID()]; again {
			return nil, errDuplicateID(table, key)
		}
		index[key.ID()] = row
	}
	return index, nil
}

// checkDistinct fails if several documents have one of the ids.
func (r *reader) checkDistinct(ctx context.Context, table string, ids []connectors.Key) error {
	_, err := r.fetch(ctx, keyedByID(table), ids, options.Find().SetProjection(bson.M{idField: 1}))
	return err
}

func keyedByID(name string) connectors.Table { return connectors.Table{Name: name, Key: idOnly} }

// isUnconfirmed picks the changes that a new shard key can cause. Within a shard
// that is an update with no document, since the server looks under the old key.
// Across shards it is a delete, which may come after the other shard's insert.
func isUnconfirmed(change connectors.Change) bool { return len(change.Row.Names) == 0 }

// confirm gives each unconfirmed change the document that has its _id now, if there is one.
func (r *reader) confirm(ctx context.Context, changes []connectors.Change) ([]connectors.Change, error) {
	written, unconfirmed := map[string][]connectors.Key{}, map[string][]connectors.Key{}
	for _, change := range changes {
		ids := written
		if isUnconfirmed(change) {
			ids = unconfirmed
		}
		ids[change.Table] = append(ids[change.Table], change.Key)
	}
	for table, ids := range written {
		if err := r.checkDistinct(ctx, table, ids); err != nil {
			return nil, err
		}
	}
	current := map[string]map[string]connectors.Record{}
	for table, ids := range unconfirmed {
		rows, err := r.fetch(ctx, keyedByID(table), distinctKeys(ids), options.Find())
		if err == nil {
			current[table], err = indexByID(table, rows)
		}
		if err != nil {
			return nil, err
		}
	}
	confirmed := make([]connectors.Change, 0, len(changes))
	for _, change := range changes {
		row, exists := current[change.Table][change.Key.ID()]
		switch isDelete := change.Op == connectors.OpDelete; {
		case !isUnconfirmed(change), isDelete && !exists:
			confirmed = append(confirmed, change)
		case isDelete:
			confirmed = appendUpsert(confirmed, connectors.Change{Table: change.Table, Op: connectors.OpInsert, Key: change.Key, Row: row})
		case exists:
			change.Row = row
			confirmed = appendUpsert(confirmed, change)
		}
	}
	return confirmed, nil
}

func distinctKeys(keys []connectors.Key) []connectors.Key {
	seen := map[string]bool{}
	return slices.DeleteFunc(keys, func(key connectors.Key) bool {
		again := seen[key.ID()]
		seen[key.ID()] = true
		return again
	})
}
