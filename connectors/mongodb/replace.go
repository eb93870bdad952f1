package mongodb

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// Half of what an upsert costs the server is spent on the statement, not on the
// document. So small documents are replaced in groups: one update matches their
// ids, and its pipeline picks each one's successor from a list. Every document
// still changes in one atomic step.
const (
	// minGroupRows is where a group begins to repay its dearer statement.
	minGroupRows = 4
	// maxGroupRows is small because the server searches the list for each document.
	maxGroupRows = 100
	// maxGroupedRowBytes is where the statement's share of the cost stops mattering.
	maxGroupedRowBytes = 16 << 10
)

// replace applies those of the indexed upserts that it can. It gives the ones
// that have no document yet, and the ones left to be upserted one by one.
func (t *target) replace(ctx context.Context, writes []connectors.Write, indexes []int) (absent, left []int, err error) {
	if len(indexes) < minGroupRows || t.byFields {
		return nil, indexes, nil
	}
	batch := t.newBatch(replaceCommand)
	defer batch.release()
	var sent []int
	for group := range slices.Chunk(indexes, maxGroupRows) {
		taken, others := t.appendGroup(batch.next(), writes, group)
		sent = append(sent, taken...)
		left = append(left, others...)
		if len(taken) > 0 {
			if err := batch.add(ctx, taken); err != nil {
				return nil, nil, err
			}
		}
	}
	if err := batch.flush(ctx); err != nil {
		return nil, nil, err
	}
	if len(batch.rejected) > 0 {
		return nil, indexes, nil // a group stops at its first fault, and does not say whose that is
	}
	if batch.matched == len(sent) {
		return nil, left, nil
	}
	absent, err = t.absent(ctx, writes, sent)
	if len(sent)-len(absent) != batch.matched {
		return nil, indexes, err // someone else has been writing
	}
	return absent, left, err
}

// appendGroup appends the update for those of the indexed writes that suit a group.
func (t *target) appendGroup(e *encoder, writes []connectors.Write, indexes []int) (taken, others []int) {
	names := make([][]string, len(indexes))
	for n, i := range indexes {
		names[n] = writes[i].Row.Names
	}
	ids := make([]connectors.Key, 0, len(indexes))
	t.appendRewrite(e, t.lacking(names...), func(name string) {
		expression, pick, literal, documents := e.beginDocument(name), e.beginArray("$arrayElemAt"), e.beginDocument("0"), e.beginArray("$literal")
		for _, i := range indexes {
			if id := t.locate(writes[i].Key); !readsAsCondition(id[0]) && t.appendSuccessor(e, len(taken), &writes[i]) {
				taken = append(taken, i)
				ids = append(ids, id)
			} else {
				others = append(others, i)
			}
		}
		// An id that is not found gives the index -1. That picks this, which fails the statement.
		e.bool(strconv.Itoa(len(taken)), false)
		e.end(documents)
		e.end(literal)
		e.appendPlace("1", idOnly, ids)
		e.end(pick)
		e.end(expression)
	})

	filter := e.beginDocument("q")
	e.matchAny(idOnly, ids)
	e.end(filter)
	e.bool("multi", true)
	return taken, others
}

// appendSuccessor appends a whole row to a list, unless it needs a statement of its own.
func (t *target) appendSuccessor(e *encoder, place int, w *connectors.Write) bool {
	if w.Only != nil || w.Row.Size() > maxGroupedRowBytes {
		return false
	}
	start := len(e.buf)
	t.appendDocument(e, strconv.Itoa(place), w)
	if e.err != nil || e.zeroTimestamp {
		*e = encoder{buf: e.buf[:start]}
		return false
	}
	return true
}

// appendPlace appends an expression for the index in keys of a document's fields.
func (e *encoder) appendPlace(name string, fields []string, keys []connectors.Key) {
	// Several fields are compared as one array.
	whole := func(parts []connectors.Value) connectors.Value {
		if len(parts) == 1 {
			return parts[0]
		}
		return list(parts...)
	}
	expression, arguments, literal, elements := e.beginDocument(name), e.beginArray("$indexOfArray"), e.beginDocument("0"), e.beginArray("$literal")
	for i, key := range keys {
		e.value(strconv.Itoa(i), whole(key))
	}
	e.end(elements)
	e.end(literal)
	paths := make([]connectors.Value, len(fields))
	for i, field := range fields {
		paths[i] = connectors.Text("$" + field)
		if field != idField {
			paths[i] = operator("$ifNull", list(paths[i], connectors.Null())) // a filter takes a missing field for null
		}
	}
	e.value("1", whole(paths))
	e.end(arguments)
	e.end(expression)
}

// absent gives those of the indexed writes that have no document.
func (t *target) absent(ctx context.Context, writes []connectors.Write, indexes []int) ([]int, error) {
	var present []int
	err := t.eachHeld(ctx, writes, indexes, false, func(index int, _ connectors.Record) error {
		present = append(present, index)
		return nil
	})
	return without(indexes, present), err
}

// eachHeld visits the documents of the indexed writes, which are empty unless whole is set.
// The server compares the keys, and answers with the places of those that it has.
//
// In a transaction, whole documents are read as they were before it.
func (t *target) eachHeld(ctx context.Context, writes []connectors.Write, indexes []int, whole bool, visit func(index int, stored connectors.Record) error) error {
	const wholeField = "whole"
	var documents decoder
	for group := range slices.Chunk(indexes, maxGroupRows) {
		ids := make([]connectors.Key, len(group))
		for n, i := range group {
			ids[n] = t.locate(writes[i].Key)
		}
		var filter, projection encoder
		filter.begin()
		filter.matchAny(t.filterFields(), ids)
		filter.end(0)
		projection.begin()
		projection.appendPlace(idField, t.filterFields(), ids)
		if whole {
			projection.text(wholeField, "$$ROOT")
		}
		projection.end(0)
		pipeline := bson.A{bson.M{"$match": bson.Raw(filter.buf)}, bson.M{"$project": bson.Raw(projection.buf)}}
		err := t.aggregate(ctx, pipeline, whole, func(found bson.Raw) (err error) {
			var stored connectors.Record
			if whole {
				if stored, err = documents.decode(found.Lookup(wholeField).Document()); err != nil {
					return err
				}
			}
			place := found.Lookup(idField).AsInt64()
			if place < 0 {
				return fmt.Errorf("a document of %s matches a key that its fields %q do not equal", t.spec.Table.Name, t.fields)
			}
			return visit(group[place], stored)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// aggregate reads within the target's transaction, if it has one and outside is not set.
func (t *target) aggregate(ctx context.Context, pipeline bson.A, outside bool, visit func(bson.Raw) error) error {
	if t.tx != nil {
		return t.tx.aggregate(ctx, t.spec.Table.Name, pipeline, outside, visit)
	}
	cursor, err := t.client.latest(t.spec.Table.Name).Aggregate(ctx, pipeline)
	if err != nil {
		return t.client.explain(err)
	}
	defer closeCursor(cursor)
	for cursor.Next(ctx) {
		if err := visit(cursor.Current); err != nil {
			return err
		}
	}
	return t.client.explain(cursor.Err())
}
