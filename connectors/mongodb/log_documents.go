package mongodb

import (
	"context"
	"errors"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// An update's event lacks its document unless the collection records post-images. The log reads
// those documents as they were at the time of the batch's last change, which is exact. Where the
// server no longer has that snapshot, it reads the latest ones, and marks them as read again.

// maxFetchedBytes is the size at which a batch gives up on its documents, and is cut shorter.
const maxFetchedBytes = 2 * connectors.MaxBatchBytes

var errTooMuchToFetch = errors.New("the documents are larger than was allowed for")

// noSnapshotCodes report a time that is too old, a collection or a chunk that has changed since, or a capped collection.
var noSnapshotCodes = []int{
	codeSnapshotTooOld, codeSnapshotUnavailable, codeStaleChunkHistory, codeMigrationConflict, codeQueryPlanKilled, codeInvalidOptions,
}

// documentFetch reads the documents that one batch lacks of one collection.
type documentFetch struct {
	table string
	ids   []connectors.Key
	// uses counts the changes that need each document, and found has those that exist, both by [connectors.Key.ID].
	uses  map[string]int
	found map[string]connectors.Record
	bytes int
	// isLatest means that found is as of now, and not of the batch.
	isLatest bool
}

// changesOf completes the changes of some events, and fails with errTooMuchToFetch if that takes fewer events.
func (l *changeLog) changesOf(ctx context.Context, events []event) ([]connectors.Change, error) {
	fetches, err := l.fetchDocuments(ctx, events)
	if err != nil {
		return nil, err
	}
	changes := make([]connectors.Change, 0, len(events))
	for i := range events {
		switch e := &events[i]; {
		case e.needsDocument:
			changes = fetches[e.change.Table].appendCompleted(changes, e.change)
		case e.change.Op == connectors.OpDelete:
			changes = append(changes, e.change)
		case e.hasChange():
			changes = appendUpsert(changes, e.change)
		}
	}
	return changes, nil
}

// fetchDocuments also sets how many documents the next batch may lack, by the size of these.
func (l *changeLog) fetchDocuments(ctx context.Context, events []event) (map[string]*documentFetch, error) {
	fetches, needed, at := planFetches(events)
	room := maxFetchedBytes
	if needed == 1 {
		room = math.MaxInt
	}
	bytes := 0
	for _, fetch := range fetches {
		err := fetch.run(ctx, l.reader, at, room-bytes)
		if errors.Is(err, errTooMuchToFetch) {
			l.fetchLimit = max(1, needed/8)
		}
		if err != nil {
			return nil, err
		}
		bytes += fetch.bytes
	}
	if needed > 0 {
		l.fetchLimit = max(1, min(connectors.MaxBatchBytes/(bytes/needed+1), 2*l.fetchLimit))
	}
	return fetches, nil
}

// planFetches gives the fetch of each collection, the number of changes that need one, and the time of the last change.
func planFetches(events []event) (fetches map[string]*documentFetch, needed int, at clusterTime) {
	fetches = map[string]*documentFetch{}
	for i := range events {
		e := &events[i]
		if e.hasChange() {
			at = e.at.Time
		}
		if !e.needsDocument {
			continue
		}
		fetch := fetches[e.change.Table]
		if fetch == nil {
			fetch = &documentFetch{table: e.change.Table, uses: map[string]int{}}
			fetches[e.change.Table] = fetch
		}
		id := e.change.Key.ID()
		if fetch.uses[id] == 0 {
			fetch.ids = append(fetch.ids, e.change.Key)
		}
		fetch.uses[id]++
		needed++
	}
	return fetches, needed, at
}

func (f *documentFetch) run(ctx context.Context, r *reader, at clusterTime, maxBytes int) error {
	find := func(ctx context.Context) error { return f.find(ctx, r, maxBytes) }
	err := r.client.db.Client().UseSessionWithOptions(ctx, options.Session().SetSnapshot(true).SetSnapshotTime(*at.timestamp()), find)
	// An _id that two shards held then stops the flow only if they still do.
	if !hasCode(err, noSnapshotCodes...) && !errors.Is(err, errTwoDocuments) {
		return err
	}
	f.isLatest = true
	if err := r.inSnapshot(ctx, keyedByID(f.table), find); err != nil || len(f.found) > 0 {
		return err
	}
	// A dropped collection reads as an empty one, but deletes nothing. A later event tells of it.
	info, err := lookUp(ctx, r.client.db, f.table)
	f.isLatest = info != nil
	return r.client.explain(err)
}

func (f *documentFetch) find(ctx context.Context, r *reader, maxBytes int) error {
	f.found = make(map[string]connectors.Record, len(f.ids))
	f.bytes = 0
	table := keyedByID(f.table)
	for start, end := range keyGroups(f.ids, maxFilterKeys) {
		// Under a collation, two groups may find one document.
		group := map[string]bool{}
		err := r.findKeys(ctx, table, f.ids[start:end], findIn(table, maxFilterKeys+1), func(rows []connectors.Record) error {
			for _, row := range rows {
				key := row.Key(idOnly)
				id := key.ID()
				if group[id] {
					return errDuplicateID(f.table, key)
				}
				group[id] = true
				f.found[id] = row
				f.bytes += row.Size() * f.uses[id]
			}
			if f.bytes > maxBytes {
				return errTooMuchToFetch
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// appendCompleted adds what a change comes to, given the document that has its _id.
func (f *documentFetch) appendCompleted(changes []connectors.Change, change connectors.Change) []connectors.Change {
	row, exists := f.found[change.Key.ID()]
	change.Reread = f.isLatest
	switch isDelete := change.Op == connectors.OpDelete; {
	case exists && isDelete:
		return appendUpsert(changes, connectors.Change{Table: change.Table, Op: connectors.OpInsert, Key: change.Key, Row: row, Reread: f.isLatest})
	case exists:
		change.Row = row
		return appendUpsert(changes, change)
	case isDelete:
		return append(changes, change)
	case f.isLatest:
		return append(changes, connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: change.Key, Reread: true})
	default:
		return changes // its delete comes by the end of the batch's last transaction
	}
}

// appendUpsert gives a change the key of its row, which may be spelled otherwise, as 1.00 for 1.0. The old spelling is deleted.
func appendUpsert(changes []connectors.Change, change connectors.Change) []connectors.Change {
	logged := change.Key
	change.Key = change.Row.Key(idOnly)
	if !slices.EqualFunc(logged, change.Key, connectors.Value.Equal) && logged.ID() == change.Key.ID() {
		changes = append(changes, connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: logged, Reread: change.Reread})
		change.Op, change.Changed = connectors.OpInsert, nil
	}
	return append(changes, change)
}
