package mongodb

import (
	"context"
	"iter"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// documents yields a query's documents, each valid until the next, and then its
// error if any. It holds a read slot only while it waits for the server, so
// whoever takes the documents may block, or read in turn.
func (c *conn) documents(ctx context.Context, query func() (*mongo.Cursor, error)) iter.Seq2[bson.Raw, error] {
	return func(yield func(bson.Raw, error) bool) {
		if err := c.readSlots.Acquire(ctx, 1); err != nil {
			yield(nil, err)
			return
		}
		cursor, err := query()
		c.readSlots.Release(1)
		if err != nil {
			yield(nil, err)
			return
		}
		defer closeCursor(cursor)
		for {
			more, err := c.advance(ctx, cursor)
			if err != nil {
				yield(nil, err)
			}
			if !more || !yield(cursor.Current, nil) {
				return
			}
		}
	}
}

func (c *conn) advance(ctx context.Context, cursor *mongo.Cursor) (bool, error) {
	if cursor.RemainingBatchLength() == 0 {
		if err := c.readSlots.Acquire(ctx, 1); err != nil {
			return false, err
		}
		defer c.readSlots.Release(1)
	}
	if cursor.Next(ctx) {
		return true, nil
	}
	return false, cursor.Err()
}

func (c *conn) find(ctx context.Context, table string, filter any, settings *options.FindOptionsBuilder) iter.Seq2[bson.Raw, error] {
	return c.documents(ctx, func() (*mongo.Cursor, error) { return c.db.Collection(table).Find(ctx, filter, settings) })
}

// emitBatches decodes documents into batches, and returns an error from emit as it is.
func (c *conn) emitBatches(documents iter.Seq2[bson.Raw, error], batchRows int, emit func([]connectors.Record) error) error {
	var decoder decoder
	var rows []connectors.Record
	size := 0
	for document, err := range documents {
		if err != nil {
			return c.explain(err)
		}
		row, err := decoder.decode(document)
		if err != nil {
			return err
		}
		if rows, size = append(rows, row), size+row.Size(); len(rows) >= batchRows || size >= connectors.MaxBatchBytes {
			if err := emit(rows); err != nil {
				return err
			}
			rows, size = make([]connectors.Record, 0, len(rows)), 0
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return emit(rows)
}
