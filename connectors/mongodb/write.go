package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
)

var errKeylessDelete = errors.New("a row with no key cannot be deleted")

// Write deletes first, to free values that a unique index guards. An upsert is the
// dearest statement, so it replaces the rows that are probably there, inserts
// those that are probably new, and upserts only what is left.
func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	var deletes, inserts, upserts []int
	for i := range writes {
		switch w := &writes[i]; {
		case w.Delete && len(w.Key) == 0:
			return nil, errKeylessDelete
		case w.Delete:
			deletes = append(deletes, i)
		case len(t.fields) == 0, w.New && !t.byFields && !t.client.sharded:
			inserts = append(inserts, i)
		default:
			upserts = append(upserts, i)
		}
	}
	undeleted, err := t.delete(ctx, writes, deletes)
	if err != nil {
		return nil, err
	}
	if t.client.sharded && len(t.fields) > 0 {
		unwritten, err := t.upsertOnShards(ctx, writes, upserts)
		return append(undeleted, unwritten...), err
	}
	absent, upserts, err := t.replace(ctx, writes, upserts)
	if err != nil {
		return nil, err
	}
	uninserted, err := t.sendEach(ctx, insertCommand, writes, append(inserts, absent...), t.appendInsert)
	if err != nil {
		return nil, err
	}
	if len(t.fields) > 0 {
		var present []int
		present, uninserted = splitByCode(uninserted, codeDuplicateKey)
		upserts = append(upserts, present...)
	}
	unwritten, err := t.upsert(ctx, writes, upserts)
	return slices.Concat(undeleted, uninserted, unwritten), err
}

// upsert writes the rows in place, and then makes way for those that were blocked.
func (t *target) upsert(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	failed, err := t.upsertInPlace(ctx, writes, indexes)
	if err != nil {
		return nil, err
	}
	// A later row of the batch may have given up a unique value since.
	duplicates, rejected := splitByCode(failed, codeDuplicateKey)
	slices.Reverse(duplicates)
	if failed, err = t.upsertInPlace(ctx, writes, duplicates); err != nil {
		return nil, err
	}
	blocking := []int{codeDuplicateKey}
	if t.client.sharded {
		blocking = append(blocking, shardKeyCodes...)
	}
	blocked, rejected := splitByCode(append(rejected, failed...), blocking...)
	failed, err = t.unblock(ctx, writes, blocked)
	return append(rejected, failed...), err
}

func (t *target) upsertInPlace(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	kind := updateOneCommand
	if t.byFields {
		kind = updateManyCommand
	}
	return t.sendEach(ctx, kind, writes, indexes, t.appendUpsert)
}

// splitByCode gives the indexes of the writes that failed with one of the codes, and the other rejections.
func splitByCode(failed []connectors.Rejection, codes ...int) (indexes []int, others []connectors.Rejection) {
	for _, rejection := range failed {
		if hasCode(rejection.Cause, codes...) {
			indexes = append(indexes, rejection.Index)
		} else {
			others = append(others, rejection)
		}
	}
	return indexes, others
}

// without gives the indexes that are not among others.
func without(indexes, others []int) []int {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(indexes), func(i int) bool {
		_, found := slices.BinarySearch(others, i)
		return found
	})
}

// sendEach sends one statement for each of the indexed writes.
func (t *target) sendEach(ctx context.Context, kind commandKind, writes []connectors.Write, indexes []int, build func(*encoder, *connectors.Write)) ([]connectors.Rejection, error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	batch := t.newBatch(kind)
	defer batch.release()
	for n, i := range indexes {
		build(batch.next(), &writes[i])
		if err := batch.add(ctx, indexes[n:n+1]); err != nil {
			return nil, err
		}
	}
	err := batch.flush(ctx)
	return batch.rejected, err
}

// delete removes or marks rows in groups. A group that fails goes again row by
// row, to find which of them is at fault.
func (t *target) delete(ctx context.Context, writes []connectors.Write, indexes []int) ([]connectors.Rejection, error) {
	failed, err := t.deleteInGroups(ctx, writes, indexes, maxFilterKeys, t.spec.MarkDeleted)
	if err != nil {
		return nil, err
	}
	return t.deleteInGroups(ctx, writes, indexesOf(failed), 1, t.spec.MarkDeleted)
}

func (t *target) deleteInGroups(ctx context.Context, writes []connectors.Write, indexes []int, groupSize int, mark bool) ([]connectors.Rejection, error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	keys := make([]connectors.Key, len(indexes))
	for n, i := range indexes {
		keys[n] = t.locate(writes[i].Key)
		if len(keys[n]) != len(t.filterFields()) {
			return nil, fmt.Errorf("the key %v does not fit the fields %q", writes[i].Key, t.fields)
		}
	}
	kind, build := deleteCommand, t.appendDelete
	if mark {
		kind, build = updateManyCommand, t.appendMark
	}
	batch := t.newBatch(kind)
	defer batch.release()
	for start, end := range keyGroups(keys, groupSize) {
		build(batch.next(), keys[start:end])
		if err := batch.add(ctx, indexes[start:end]); err != nil {
			return nil, err
		}
	}
	err := batch.flush(ctx)
	return batch.rejected, err
}
