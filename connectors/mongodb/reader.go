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
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/semaphore"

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

// reader samples and reads the documents of collections.
type reader struct {
	client *client
	// readSlots bounds the table reads that are at the server at once.
	readSlots *semaphore.Weighted
}

// read runs queries on a table. The first look at the collection ties the
// session to the server's latest write, so the queries wait until a majority
// has that. The second is because a dropped collection reads as an empty one.
func (r *reader) read(ctx context.Context, table connectors.Table, queries func(context.Context) error) error {
	return r.client.db.Client().UseSession(ctx, func(ctx context.Context) error {
		info, err := r.client.existing(ctx, table.Name)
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
		_, err = r.client.existing(ctx, table.Name)
		return cmp.Or(err, failure)
	})
}

func (r *reader) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	if isDamaged(request.After) || isDamaged(request.Until) {
		return nil, connectors.WithRemedy(errors.New("the saved place in the load is damaged, or from a newer tap"), "upgrade tap, or reset the flow")
	}
	if request.Range != nil {
		return r.scanRange(ctx, request, emit)
	}
	emit = withoutOmitted(request.Table, emit)
	var next connectors.Cursor
	err := r.read(ctx, request.Table, func(ctx context.Context) error {
		settings := findIn(request.Table, request.BatchRows)
		if !pagesByID(request.Table) {
			return r.emitBatches(r.find(ctx, request.Table.Name, bson.D{}, settings), request.BatchRows, emit)
		}
		return r.inSnapshot(ctx, request.Table, func(ctx context.Context) error {
			return r.emitBatches(r.chunk(ctx, request, settings, &next), request.BatchRows, emit)
		})
	})
	return next, err
}

// chunk yields one chunk in _id order, and sets next if more may follow.
func (r *reader) chunk(ctx context.Context, request connectors.ScanRequest, settings *options.FindOptionsBuilder, next *connectors.Cursor) iter.Seq2[bson.Raw, error] {
	return func(yield func(bson.Raw, error) bool) {
		rows := 0
		for document, err := range r.between(ctx, request, settings) {
			if !yield(document, err) || err != nil {
				return
			}
			id := document.Lookup(idField)
			if id.Type == bson.TypeMaxKey {
				return
			}
			rows++
			if rows == request.ChunkRows {
				*next = cursorAt(id, false)
				return
			}
		}
	}
}

// between yields the documents between a request's cursors. It uses index bounds,
// because $gt would match only ids of one type. Such a range includes its start,
// and stops short of its end, or else of the highest possible _id.
func (r *reader) between(ctx context.Context, request connectors.ScanRequest, settings *options.FindOptionsBuilder) iter.Seq2[bson.Raw, error] {
	byID, table := bson.M{idField: 1}, request.Table
	settings.SetHint(byID).SetSort(byID).SetLimit(int64(min(request.ChunkRows, math.MaxInt32)) + 1)
	if request.Until != nil {
		settings.SetMax(bson.M{idField: bson.Raw(request.Until[1:]).Lookup(idField)})
	}
	if request.After == nil {
		return r.distinctIDs(table.Name, r.find(ctx, table.Name, bson.D{}, settings))
	}
	place := bson.Raw(request.After[1:])
	start, startIsRead := place.Lookup(idField), place.Lookup(beforeField).IsZero()
	return func(yield func(bson.Raw, error) bool) {
		for document, err := range r.distinctIDs(table.Name, r.find(ctx, table.Name, bson.D{}, settings.SetMin(bson.M{idField: start}))) {
			if (err != nil || !startIsRead || !document.Lookup(idField).Equal(start)) && !yield(document, err) {
				return
			}
		}
		if request.Until == nil {
			r.find(ctx, table.Name, bson.M{idField: bson.MaxKey{}}, findIn(table, 1))(yield)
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

func (r *reader) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) ([]connectors.Record, error) {
	if len(table.Key) == 0 || slices.ContainsFunc(table.Key, readsAsPath) {
		return nil, fmt.Errorf("%s cannot be searched by the key %q", table.Name, table.Key)
	}
	var rows []connectors.Record
	err := r.read(ctx, table, func(ctx context.Context) (err error) {
		rows, err = r.fetch(ctx, table, keys, findIn(table, maxFilterKeys+1))
		return err
	})
	return rows, err
}

// fetch finds nothing in a collection that does not exist.
func (r *reader) fetch(ctx context.Context, table connectors.Table, keys []connectors.Key, settings *options.FindOptionsBuilder) ([]connectors.Record, error) {
	var rows []connectors.Record
	keep := func(batch []connectors.Record) error {
		rows = append(rows, batch...)
		return nil
	}
	err := r.inSnapshot(ctx, table, func(ctx context.Context) error {
		for start, end := range keyGroups(keys, maxFilterKeys) {
			earlier := len(rows)
			if err := r.findKeys(ctx, table, keys[start:end], settings, withoutOmitted(table, keep)); err != nil {
				return err
			}
			if r.client.sharded && pagesByID(table) {
				if err := checkRowIDs(table.Name, rows[earlier:]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return rows, err
}

// findKeys reads the documents of one of the keyGroups.
func (r *reader) findKeys(ctx context.Context, table connectors.Table, keys []connectors.Key, settings *options.FindOptionsBuilder, emit func([]connectors.Record) error) error {
	var filter encoder
	filter.begin()
	filter.matchAny(table.Key, keys)
	filter.end(0)
	if filter.err != nil {
		return filter.err
	}
	return r.emitBatches(r.find(ctx, table.Name, bson.Raw(filter.buf), settings), maxFilterKeys, emit)
}

func (r *reader) Count(ctx context.Context, table string, exact bool) (int64, error) {
	info, err := r.client.existing(ctx, table)
	if err != nil {
		return 0, err
	}
	if !exact && !info.isView() {
		if n, err := r.client.latest(table).EstimatedDocumentCount(ctx); err != nil || n > exactCountLimit {
			return n, r.client.explain(err)
		}
	}
	n, err := r.client.latest(table).CountDocuments(ctx, bson.D{})
	return n, r.client.explain(err)
}

const (
	samplesPerRange = 64
	// A server samples without reading the collection only while it is asked for under a twentieth of it.
	documentsPerSample = 25
)

// pagesByID reports whether a table is read in chunks, through its _id index.
func pagesByID(table connectors.Table) bool {
	return !table.View && !table.KeyDeclared && slices.Equal(table.Key, idOnly)
}

// Split cuts at ids from a random sample, which the server puts in the order of
// its index. Any id makes a sound cut, of whatever type, and whether or not it stays.
func (r *reader) Split(ctx context.Context, table connectors.Table, ranges int) ([]connectors.Cursor, error) {
	if ranges < 2 || !pagesByID(table) {
		return nil, nil
	}
	count, err := r.client.latest(table.Name).EstimatedDocumentCount(ctx)
	size := min(int(count)/documentsPerSample, ranges*samplesPerRange)
	if err != nil || size < ranges {
		return nil, r.client.explain(err)
	}
	// Grouping leaves one of the ids that the index holds as equal.
	pipeline := bson.A{bson.M{"$sample": bson.M{"size": size}}, bson.M{"$group": bson.M{idField: "$" + idField}}, bson.M{"$sort": bson.M{idField: 1}}}
	var sample []connectors.Cursor
	for document, err := range r.documents(ctx, func() (*mongo.Cursor, error) { return r.client.latest(table.Name).Aggregate(ctx, pipeline) }) {
		if err != nil {
			return nil, r.client.explain(err)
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

// documents yields a query's documents, each valid until the next, and then its
// error if any. It holds a read slot only while it waits for the server, so
// whoever takes the documents may block, or read in turn.
func (r *reader) documents(ctx context.Context, query func() (*mongo.Cursor, error)) iter.Seq2[bson.Raw, error] {
	return func(yield func(bson.Raw, error) bool) {
		if err := r.readSlots.Acquire(ctx, 1); err != nil {
			yield(nil, err)
			return
		}
		cursor, err := query()
		r.readSlots.Release(1)
		if err != nil {
			yield(nil, err)
			return
		}
		defer closeCursor(cursor)
		for {
			more, err := r.advance(ctx, cursor)
			if err != nil {
				yield(nil, err)
			}
			if !more || !yield(cursor.Current, nil) {
				return
			}
		}
	}
}

func (r *reader) advance(ctx context.Context, cursor *mongo.Cursor) (bool, error) {
	if cursor.RemainingBatchLength() == 0 {
		if err := r.readSlots.Acquire(ctx, 1); err != nil {
			return false, err
		}
		defer r.readSlots.Release(1)
	}
	if cursor.Next(ctx) {
		return true, nil
	}
	return false, cursor.Err()
}

func (r *reader) find(ctx context.Context, table string, filter any, settings *options.FindOptionsBuilder) iter.Seq2[bson.Raw, error] {
	return r.documents(ctx, func() (*mongo.Cursor, error) { return r.client.db.Collection(table).Find(ctx, filter, settings) })
}

// emitBatches decodes documents into batches, and returns an error from emit as it is.
func (r *reader) emitBatches(documents iter.Seq2[bson.Raw, error], batchRows int, emit func([]connectors.Record) error) error {
	var decoder decoder
	var rows []connectors.Record
	size := 0
	for document, err := range documents {
		if err != nil {
			return r.client.explain(err)
		}
		row, err := decoder.decode(document)
		if err != nil {
			return err
		}
		rows = append(rows, row)
		size = size + row.Size()
		if len(rows) >= batchRows || size >= connectors.MaxBatchBytes {
			if err := emit(rows); err != nil {
				return err
			}
			rows = make([]connectors.Record, 0, len(rows))
			size = 0
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return emit(rows)
}
