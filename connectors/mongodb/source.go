package mongodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

const (
	// A cursor is this byte, then a document: {_id: the last one read}, or a rangePlace.
	cursorVersion = 1
	// beforeField marks a cursor from Split, whose _id is the next to be read.
	beforeField = "before"
	// exactCountLimit is the size up to which a count is never an estimate.
	exactCountLimit = 100_000
)

// read runs queries on a table. The first look at the collection ties the
// session to the server's latest write, so the queries wait until a majority
// has that. The second is because a dropped collection reads as an empty one.
func (c *conn) read(ctx context.Context, table connectors.Table, queries func(context.Context) error) error {
	return c.db.Client().UseSession(ctx, func(ctx context.Context) error {
		info, err := c.existing(ctx, table.Name)
		if err != nil {
			return err
		}
		if info.isView() != table.View {
			return fmt.Errorf("%s is now a %s: %w", table.Name, info.Type, connectors.ErrSchemaChanged)
		}
		failure := queries(ctx)
		if failure != nil && !hasCode(failure, codeQueryPlanKilled) {
			return failure
		}
		_, err = c.existing(ctx, table.Name)
		return cmp.Or(err, failure)
	})
}

func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	if isDamaged(request.After) || isDamaged(request.Until) {
		return nil, connectors.WithRemedy(errors.New("the saved place in the load is damaged, or from a newer tap"), "upgrade tap, or reset the flow")
	}
	if request.Range != nil {
		return c.scanRange(ctx, request, emit)
	}
	emit = withoutOmitted(request.Table, emit)
	var next connectors.Cursor
	err := c.read(ctx, request.Table, func(ctx context.Context) error {
		settings := findIn(request.Table, request.BatchRows)
		if !pagesByID(request.Table) {
			return c.emitBatches(c.find(ctx, request.Table.Name, bson.D{}, settings), request.BatchRows, emit)
		}
		return c.atOneTime(ctx, request.Table, func(ctx context.Context) error {
			return c.emitBatches(c.chunk(ctx, request, settings, &next), request.BatchRows, emit)
		})
	})
	return next, err
}

// chunk yields one chunk in _id order, and sets next if more may follow.
func (c *conn) chunk(ctx context.Context, request connectors.ScanRequest, settings *options.FindOptionsBuilder, next *connectors.Cursor) iter.Seq2[bson.Raw, error] {
	return func(yield func(bson.Raw, error) bool) {
		rows := 0
		for document, err := range c.between(ctx, request, settings) {
			if !yield(document, err) || err != nil {
				return
			}
			id := document.Lookup(idField)
			if id.Type == bson.TypeMaxKey {
				return
			}
			if rows++; rows == request.ChunkRows {
				*next = cursorAt(id, false)
				return
			}
		}
	}
}

// between yields the documents between a request's cursors. It uses index bounds,
// because $gt would match only ids of one type. Such a range includes its start,
// and stops short of its end, or else of the highest possible _id.
func (c *conn) between(ctx context.Context, request connectors.ScanRequest, settings *options.FindOptionsBuilder) iter.Seq2[bson.Raw, error] {
	byID, table := bson.M{idField: 1}, request.Table
	settings.SetHint(byID).SetSort(byID).SetLimit(int64(min(request.ChunkRows, math.MaxInt32)) + 1)
	if request.Until != nil {
		settings.SetMax(bson.M{idField: bson.Raw(request.Until[1:]).Lookup(idField)})
	}
	if request.After == nil {
		return c.distinctIDs(table.Name, c.find(ctx, table.Name, bson.D{}, settings))
	}
	place := bson.Raw(request.After[1:])
	start, startIsRead := place.Lookup(idField), place.Lookup(beforeField).IsZero()
	return func(yield func(bson.Raw, error) bool) {
		for document, err := range c.distinctIDs(table.Name, c.find(ctx, table.Name, bson.D{}, settings.SetMin(bson.M{idField: start}))) {
			if (err != nil || !startIsRead || !document.Lookup(idField).Equal(start)) && !yield(document, err) {
				return
			}
		}
		if request.Until == nil {
			c.find(ctx, table.Name, bson.M{idField: bson.MaxKey{}}, findIn(table, 1))(yield)
		}
	}
}

// cursorAt is the place just before an _id, or just after it.
func cursorAt(id bson.RawValue, before bool) connectors.Cursor {
	e := encoder{buf: []byte{cursorVersion}}
	start := e.begin()
	e.value(idField, connectors.BSON(byte(id.Type), id.Value))
	if before {
		e.bool(beforeField, true)
	}
	e.end(start)
	return e.buf
}

func isDamaged(cursor connectors.Cursor) bool {
	return cursor != nil && (len(cursor) == 0 || cursor[0] != cursorVersion || bson.Raw(cursor[1:]).Validate() != nil)
}

func (c *conn) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) ([]connectors.Record, error) {
	if len(table.Key) == 0 || slices.ContainsFunc(table.Key, readsAsPath) {
		return nil, fmt.Errorf("%s cannot be searched by the key %q", table.Name, table.Key)
	}
	var rows []connectors.Record
	err := c.read(ctx, table, func(ctx context.Context) (err error) {
		rows, err = c.fetch(ctx, table, keys, findIn(table, maxFilterKeys+1))
		return err
	})
	return rows, err
}

// fetch finds nothing in a collection that does not exist.
func (c *conn) fetch(ctx context.Context, table connectors.Table, keys []connectors.Key, settings *options.FindOptionsBuilder) ([]connectors.Record, error) {
	var rows []connectors.Record
	keep := func(batch []connectors.Record) error {
		rows = append(rows, batch...)
		return nil
	}
	err := c.atOneTime(ctx, table, func(ctx context.Context) error {
		for start, end := range keyGroups(keys, maxFilterKeys) {
			var filter encoder
			filter.begin()
			filter.matchAny(table.Key, keys[start:end])
			if filter.end(0); filter.err != nil {
				return filter.err
			}
			earlier := len(rows)
			if err := c.emitBatches(c.find(ctx, table.Name, bson.Raw(filter.buf), settings), maxFilterKeys, withoutOmitted(table, keep)); err != nil {
				return err
			}
			if c.sharded && pagesByID(table) {
				if _, err := indexByID(table.Name, rows[earlier:]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return rows, err
}

func (c *conn) Count(ctx context.Context, table string, exact bool) (int64, error) {
	info, err := c.existing(ctx, table)
	if err != nil {
		return 0, err
	}
	if !exact && !info.isView() {
		if n, err := c.latest(table).EstimatedDocumentCount(ctx); err != nil || n > exactCountLimit {
			return n, c.explain(err)
		}
	}
	n, err := c.latest(table).CountDocuments(ctx, bson.D{})
	return n, c.explain(err)
}
