package mongodb

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// IsIndexed asks the planner, which also sees through a view.
func (r *reader) IsIndexed(ctx context.Context, table connectors.Table, field string) (bool, error) {
	if err := checkSortable(table, field); err != nil {
		return false, err
	}
	find := bson.D{{Key: "find", Value: table.Name}, {Key: "filter", Value: comparison("$"+field, "$gte", 0)}}
	plan, err := r.client.db.RunCommand(ctx, bson.D{{Key: "explain", Value: find}, {Key: "verbosity", Value: "queryPlanner"}}).Raw()
	if hasCode(err, codeUnauthorized) {
		return false, nil
	}
	return err == nil && !strings.Contains(plan.String(), `"COLLSCAN"`), r.client.explain(err)
}

// checkSortable refuses a replication key or a key that a query cannot name.
func checkSortable(table connectors.Table, field string) error {
	for _, name := range append([]string{field}, table.Key...) {
		if readsAsPath(name) {
			return connectors.WithRemedy(fmt.Errorf("%s cannot be sorted by %q, which is not the plain name of a top-level field", table.Name, name),
				"make a view that has the value as such a field")
		}
	}
	return nil
}

// rangeScan reads one chunk by a replication key.
//
// An index on the replication key does not order equal values by the table's
// key, so one sort on both would take in the whole range for every chunk. A chunk
// therefore finds its end in the index first, and stops short of that value. The
// documents that tie with it are then paged by the table's key alone.
//
// Comparisons go through $expr, which orders values of all types. A plain $gte
// would pass over documents whose field has another type.
type rangeScan struct {
	client    *client
	reader    *reader
	table     connectors.Table
	field     string
	from      connectors.Value
	batchRows int
	emit      func([]connectors.Record) error
	// left is the room in the chunk, and last is the last row emitted.
	left int
	last connectors.Record
}

// rangePlace is within the documents that tie on a value, starting with null.
type rangePlace struct {
	// PastFrom is false among the types that sort below the range's own.
	PastFrom bool          `bson:"pastFrom"`
	Value    bson.RawValue `bson:"value"`
	// Final says that there was no later value, so the scan ends with this one.
	Final bool `bson:"final"`
	// Key is that of the last one read, if any.
	Key []bson.RawValue `bson:"key"`
}

func (r *reader) scanRange(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	field := request.Range.Field
	table := request.Table.Keeping(field)
	if err := checkSortable(table, field); err != nil {
		return nil, err
	}
	at := &rangePlace{Value: bson.RawValue{Type: bson.TypeNull}}
	if request.After != nil {
		if err := bson.Unmarshal(request.After[1:], at); err != nil {
			return nil, fmt.Errorf("read the saved place in %s: %w", table.Name, err)
		}
	}
	s := &rangeScan{client: r.client, reader: r, table: table, field: field, from: request.Range.From, batchRows: request.BatchRows, emit: withoutOmitted(table, emit)}
	s.left = min(request.ChunkRows, math.MaxInt32)
	if len(table.Key) == 0 || s.left == 0 {
		s.left = math.MaxInt32
	}
	err := r.read(ctx, table, func(ctx context.Context) (err error) {
		at, err = s.chunk(ctx, *at)
		return err
	})
	if err != nil || at == nil {
		return nil, err
	}
	encoded, err := bson.Marshal(at)
	return append([]byte{cursorVersion}, encoded...), err
}

// chunk gives the place of the next chunk, or nil at the end.
func (s *rangeScan) chunk(ctx context.Context, at rangePlace) (*rangePlace, error) {
	if err := s.send(ctx, s.tying(at), s.table.Key, s.left); err != nil {
		return nil, err
	}
	if s.left == 0 {
		at.Key = nil
		for _, part := range s.last.Key(s.table.Key) {
			at.Key = append(at.Key, rawValue(part))
		}
		return &at, nil
	}
	if at.Final {
		return nil, nil
	}
	later := s.compare("$gt", at.Value)
	if at.PastFrom || s.from.IsNull() {
		return s.span(ctx, true, later)
	}
	if next, err := s.span(ctx, false, later, s.compare("$lte", lowestLike(s.from))); next != nil || err != nil {
		return next, err
	}
	return s.span(ctx, true, s.compare("$gte", rawValue(s.from)))
}

// tying is the conditions for the unread documents that have at's value.
func (s *rangeScan) tying(at rangePlace) bson.A {
	conditions := bson.A{s.compare("$eq", at.Value)}
	if at.Value.Type == bson.TypeNull {
		conditions[0] = s.compare("$lte", at.Value) // a missing field is less
	}
	switch key := s.table.Key; {
	case len(at.Key) == 0:
		return conditions
	case len(key) == 1 && at.Key[0].Type != bson.TypeNull:
		return append(conditions, comparison("$"+key[0], "$gt", at.Key[0]))
	default:
		var parts bson.A
		for _, name := range key {
			parts = append(parts, bson.M{"$ifNull": bson.A{"$" + name, nil}})
		}
		return append(conditions, comparison(parts, "$gt", at.Key))
	}
}

// span sends the documents within bounds, or gives the value at which the chunk
// has no more room. Either way it stops at a value that the server has just shown,
// so that a document changed meanwhile cannot lead the bookmark past another.
func (s *rangeScan) span(ctx context.Context, pastFrom bool, bounds ...any) (*rangePlace, error) {
	room := max(s.left, 0)
	found, err := s.lookAhead(ctx, bounds, room+1)
	if err != nil || found.Count == 0 {
		return nil, err
	}
	order := append([]string{s.field}, slices.DeleteFunc(slices.Clone(s.table.Key), func(name string) bool { return name == s.field })...)
	if found.Count <= room {
		return nil, s.send(ctx, append(bounds, s.compare("$lte", found.Highest)), order, 0)
	}
	later, err := s.lookAhead(ctx, bson.A{s.compare("$gt", found.Highest)}, 1)
	if err != nil {
		return nil, err
	}
	next := &rangePlace{PastFrom: pastFrom, Value: found.Highest, Final: later.Count == 0}
	return next, s.send(ctx, append(bounds, s.compare("$lt", found.Highest)), order, 0)
}

// extent sums up the values of some documents.
type extent struct {
	Count   int
	Highest bson.RawValue
}

// lookAhead measures the first documents within bounds.
func (s *rangeScan) lookAhead(ctx context.Context, bounds bson.A, limit int) (found extent, err error) {
	results := s.reader.documents(ctx, func() (*mongo.Cursor, error) {
		return s.client.db.Collection(s.table.Name).Aggregate(ctx, bson.A{
			bson.M{"$match": bson.M{"$and": bounds}}, bson.M{"$sort": bson.M{s.field: 1}}, bson.M{"$limit": limit},
			bson.M{"$group": bson.M{idField: nil, "count": bson.M{"$sum": 1}, "highest": bson.M{"$max": "$" + s.field}}},
		}, options.Aggregate().SetAllowDiskUse(true))
	})
	for document, err := range results {
		if err == nil {
			err = bson.Unmarshal(slices.Clone(document), &found)
		}
		if err != nil {
			return found, s.client.explain(err)
		}
	}
	return found, nil
}

// send emits the documents that meet the conditions. A limit of zero is none.
func (s *rangeScan) send(ctx context.Context, conditions bson.A, order []string, limit int) error {
	sort := bson.D{}
	for _, name := range order {
		sort = append(sort, bson.E{Key: name, Value: 1})
	}
	settings := findIn(s.table, s.batchRows).SetSort(sort).SetLimit(int64(limit)).SetAllowDiskUse(true)
	return s.reader.emitBatches(s.reader.find(ctx, s.table.Name, bson.M{"$and": conditions}, settings), s.batchRows, func(rows []connectors.Record) error {
		if s.client.sharded && pagesByID(s.table) {
			ids := make([]connectors.Key, len(rows))
			for i, row := range rows {
				ids[i] = row.Key(idOnly)
			}
			if err := s.reader.checkDistinct(ctx, s.table.Name, ids); err != nil {
				return err
			}
		}
		s.left = s.left - len(rows)
		s.last = rows[len(rows)-1]
		return s.emit(rows)
	})
}

func (s *rangeScan) compare(operator string, value any) bson.M {
	return comparison("$"+s.field, operator, value)
}

func comparison(expression any, operator string, value any) bson.M {
	return bson.M{"$expr": bson.M{operator: bson.A{expression, bson.M{"$literal": value}}}}
}

// lowestLike is the least value of v's type. Every number is of one type.
func lowestLike(v connectors.Value) any {
	switch kind := v.Kind(); {
	case kind.IsNumber():
		return math.Inf(-1)
	case kind.IsDate():
		return bson.DateTime(math.MinInt64)
	case kind == connectors.KindObjectID:
		return bson.NilObjectID
	default:
		return ""
	}
}

func rawValue(v connectors.Value) bson.RawValue {
	var e encoder
	e.value("", v)
	return bson.RawValue{Type: bson.Type(e.buf[0]), Value: e.buf[2:]}
}
