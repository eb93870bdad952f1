package mongodb

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

const (
	samplesPerRange = 64
	// A server samples without reading the collection only while it is asked for under a twentieth of it.
	documentsPerSample = 25
)

var _ connectors.Splitter = (*conn)(nil)

// pagesByID reports whether a table is read in chunks, through its _id index.
func pagesByID(table connectors.Table) bool {
	return !table.View && !table.KeyDeclared && slices.Equal(table.Key, idOnly)
}

// Split cuts at ids from a random sample, which the server puts in the order of
// its index. Any id makes a sound cut, of whatever type, and whether or not it stays.
func (c *conn) Split(ctx context.Context, table connectors.Table, ranges int) ([]connectors.Cursor, error) {
	if ranges < 2 || !pagesByID(table) {
		return nil, nil
	}
	count, err := c.latest(table.Name).EstimatedDocumentCount(ctx)
	size := min(int(count)/documentsPerSample, ranges*samplesPerRange)
	if err != nil || size < ranges {
		return nil, c.explain(err)
	}
	// Grouping leaves one of the ids that the index holds as equal.
	pipeline := bson.A{bson.M{"$sample": bson.M{"size": size}}, bson.M{"$group": bson.M{idField: "$" + idField}}, bson.M{"$sort": bson.M{idField: 1}}}
	var sample []connectors.Cursor
	for document, err := range c.documents(ctx, func() (*mongo.Cursor, error) { return c.latest(table.Name).Aggregate(ctx, pipeline) }) {
		if err != nil {
			return nil, c.explain(err)
		}
		if id := document.Lookup(idField); id.Type != bson.TypeMaxKey && id.Type != bson.TypeMinKey {
			sample = append(sample, cursorAt(id, true))
		}
	}
	ranges = min(ranges, len(sample))
	var cuts []connectors.Cursor
	for n := 1; n < ranges; n++ {
		cuts = append(cuts, sample[n*len(sample)/ranges])
	}
	return cuts, nil
}
