package mongodb

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// A server checks a unique index at each statement, so documents that exchange
// its values cannot be updated in any order. Nor can one whose shard key changes.
// A transaction deletes them all, and then inserts their successors. A
// standalone server has none, so there they first get placeholder values.

// maxRounds bounds the tries to write blocked rows together. Each takes all of them, and may rule out only one.
const maxRounds = 100

// unblock applies upserts that could not be made in place.
func (t *target) unblock(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	absent, err := t.absent(ctx, writes, indexes)
	if err != nil {
		return nil, err
	}
	var rejected []connectors.Rejection
	left := without(indexes, absent)
	for round := 0; len(left) > 0; round++ {
		group := left
		if round >= maxRounds {
			group = left[:1]
		}
		refused, err := t.writeTogether(ctx, writes, group)
		if err != nil {
			return nil, err
		}
		if len(refused) > 0 {
			group = indexesOf(refused)
		}
		rejected = append(rejected, refused...)
		left = without(left, group)
	}
	// A new row holds no value that another could be waiting for.
	failed, err := t.upsertInPlace(ctx, writes, absent)
	return append(rejected, failed...), err
}

func indexesOf(rejections []connectors.Rejection) []int {
	indexes := make([]int, len(rejections))
	for i, rejection := range rejections {
		indexes[i] = rejection.Index
	}
	return indexes
}

// writeTogether applies all of the indexed writes, or else none and rejects some.
func (t *target) writeTogether(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	if t.client.standalone {
		return t.writeOverPlaceholders(ctx, writes, indexes)
	}
	err := t.leaser.commit(ctx, func(tx *transaction) error {
		if err := t.within(tx).takeOut(ctx, writes, indexes); err != nil {
			return err
		}
		return t.within(tx).reinsert(ctx, writes, indexes)
	})
	if refused, ok := errors.AsType[refusedError](err); ok {
		return []connectors.Rejection{{Index: refused.writes[0], Cause: refused.cause}}, nil
	}
	return nil, err
}

// takeOut deletes the documents of upserts, in a transaction that is to reinsert them.
func (t *target) takeOut(ctx context.Context, writes []connectors.Write, indexes []int) error {
	_, err := t.deleteInGroups(ctx, writes, indexes, maxFilterKeys, false)
	if refused, ok := errors.AsType[refusedError](err); ok {
		// Only a key that BSON cannot hold fails a delete, so look for that one.
		for _, i := range refused.writes {
			var e encoder
			e.match(t.filterFields(), t.locate(writes[i].Key))
			if e.err != nil {
				return refusedError{[]int{i}, e.err}
			}
		}
	}
	return err
}

// reinsert follows takeOut. It reads the deleted documents from outside the
// transaction, where they still are, and where nobody can change them until it ends.
func (t *target) reinsert(ctx context.Context, writes []connectors.Write, indexes []int) error {
	batch := t.newBatch(insertCommand)
	defer batch.release()
	var present []int
	err := t.eachHeld(ctx, writes, indexes, true, func(i int, stored connectors.Record) error {
		present = append(present, i)
		t.appendMerged(batch.next(), stored, &writes[i])
		return batch.add(ctx, []int{i})
	})
	if err == nil {
		err = batch.flush(ctx)
	}
	if err == nil {
		_, err = t.sendEach(ctx, insertCommand, writes, without(indexes, present), t.appendInsert)
	}
	return err
}

// writeOverPlaceholders is writeTogether with no transaction. It puts a placeholder only
// in a field that the write sets, so that repeating the write after a crash removes it.
func (t *target) writeOverPlaceholders(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	paths, err := t.uniquePaths(ctx)
	if err != nil {
		return nil, err
	}
	asides, undos := slices.Clone(writes), slices.Clone(writes)
	err = t.eachHeld(ctx, writes, indexes, true, func(i int, stored connectors.Record) error {
		stored = stored.Without(idField)
		undos[i].Row, undos[i].Only = stored, t.touchedFields(&writes[i], stored)
		asides[i] = undos[i]
		for _, path := range paths {
			if slices.Contains(undos[i].Only, path[0]) && !slices.Contains(t.fields, path[0]) {
				asides[i].Row = withPlaceholder(asides[i].Row, path)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A document that refuses a placeholder stays in the way, which the writes then find.
	if _, err := t.upsertInPlace(ctx, asides, indexes); err != nil {
		return nil, err
	}
	failed, err := t.upsertInPlace(ctx, writes, indexes)
	if err != nil || len(failed) == 0 {
		return nil, err
	}
	if _, err := t.upsertInPlace(ctx, asides, indexes); err != nil {
		return nil, err
	}
	_, err = t.upsertInPlace(ctx, undos, indexes)
	return failed, err
}

// touchedFields gives the stored names of the fields that an upsert sets or removes.
func (t *target) touchedFields(w *connectors.Write, stored connectors.Record) []string {
	names := w.Only
	if names == nil && t.spec.Replace {
		names = slices.Concat(w.Row.Names, stored.Names)
	} else if names == nil {
		names = slices.Concat(w.Row.Names, t.written)
	}
	touched := []string{}
	for _, name := range names {
		name = t.storedName(name)
		if name != idField && !slices.Contains(touched, name) {
			touched = append(touched, name)
		}
	}
	return touched
}

// uniquePaths lists the fields of the collection's unique indexes.
func (t *target) uniquePaths(ctx context.Context) ([][]string, error) {
	indexes, err := t.client.db.Collection(t.spec.Table.Name).Indexes().ListSpecifications(ctx)
	var paths [][]string
	for _, index := range indexes {
		if index.Unique == nil || !*index.Unique {
			continue
		}
		fields, _ := index.KeysDocument.Elements() // the driver has checked the document
		for _, field := range fields {
			paths = append(paths, strings.Split(field.Key(), "."))
		}
	}
	return paths, t.client.explain(err)
}

// withPlaceholder sets a value that no other document has. Text and integers keep their type, for a validator's sake.
func withPlaceholder(row connectors.Record, path []string) connectors.Record {
	switch name, old := path[0], row.Get(path[0]); {
	case len(path) > 1 && old.Kind() == connectors.KindObject:
		return row.With(name, connectors.Object(withPlaceholder(old.Object(), path[1:])))
	case len(path) > 1:
		return row.With(name, connectors.Object(withPlaceholder(connectors.Record{}, path[1:])))
	case old.Kind() == connectors.KindText:
		return row.With(name, connectors.Text(bson.NewObjectID().Hex()))
	case old.IsInt32():
		return row.With(name, connectors.Int32(-rand.Int32()))
	case old.Kind() == connectors.KindInt:
		return row.With(name, connectors.Int(-rand.Int64()))
	default:
		return row.With(name, connectors.ObjectID(bson.NewObjectID()))
	}
}
