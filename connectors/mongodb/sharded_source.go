package mongodb

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// A sharded cluster knows a document by its shard key and _id, and a flow by _id
// alone. So two documents may have one _id, which stops the flow, and a change of
// shard key can look like a delete, which the log checks against the collection.
// The role read cannot see shard keys, so every collection is treated alike.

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

var errTwoDocuments = errors.New("two documents")

func errDuplicateID(table string, id connectors.Key) error {
	key := id.Describe(idOnly)
	return connectors.WithRemedy(connectors.Quoting(fmt.Errorf("%s has %w with %s, on different shards", table, errTwoDocuments, key), key),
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

// checkRowIDs fails if two rows have one _id.
func checkRowIDs(table string, rows []connectors.Record) error {
	seen := make(map[string]bool, len(rows))
	for _, row := range rows {
		key := row.Key(idOnly)
		if seen[key.ID()] {
			return errDuplicateID(table, key)
		}
		seen[key.ID()] = true
	}
	return nil
}

// checkDistinct fails if several documents have one of the ids.
func (r *reader) checkDistinct(ctx context.Context, table string, ids []connectors.Key) error {
	_, err := r.fetch(ctx, keyedByID(table), ids, options.Find().SetProjection(bson.M{idField: 1}))
	return err
}

func keyedByID(name string) connectors.Table { return connectors.Table{Name: name, Key: idOnly} }

// checkWritten fails if several documents now have the _id of one that came with its event.
func (r *reader) checkWritten(ctx context.Context, events []event) error {
	written := map[string][]connectors.Key{}
	for i := range events {
		if e := &events[i]; e.hasChange() && !e.needsDocument {
			written[e.change.Table] = append(written[e.change.Table], e.change.Key)
		}
	}
	for table, ids := range written {
		if err := r.checkDistinct(ctx, table, ids); err != nil {
			return err
		}
	}
	return nil
}
