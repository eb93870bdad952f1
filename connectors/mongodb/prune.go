package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

var _ connectors.Pruner = (*conn)(nil)

func (c *conn) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	_, err := c.db.Collection(table).DeleteMany(ctx, bson.M{field: bson.M{"$lt": limit}})
	return c.explain(err)
}
