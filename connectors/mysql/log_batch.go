package mysql

import (
	"context"
	"errors"
	"slices"

	"tap/connectors"
)

// partialRowSize stands for the unknown size of a row that will be read again.
const partialRowSize = 4 << 10

// rowChange is what one logged row did: one change, or two if its key changed.
type rowChange struct {
	connectors.Change
	// oldKey is deleted first.
	oldKey connectors.Key
	// partial means that Row has only some columns, and must be read from the table.
	partial bool
	// unchecked means that foreign keys were switched off.
	unchecked bool
	place     rowPlace
}

func (r *rowChange) size() int {
	if r.partial {
		return partialRowSize + r.Row.Size()
	}
	return r.Row.Size() + r.Before.Size() + connectors.Record{Values: r.Key}.Size()
}

// logBatch is the batch that Read is filling.
type logBatch struct {
	connectors.LogBatch
	limit, bytes int
	// partial lists the changes to complete, by the schema that they were logged under.
	partial map[*layout][]int
}

// add reports whether there was room for the change.
func (b *logBatch) add(change *rowChange, table *followed) bool {
	needed := 1
	if change.oldKey != nil {
		needed = 2
	}
	if len(b.Changes) > 0 && (len(b.Changes)+needed > b.limit || b.bytes >= connectors.MaxBatchBytes) {
		return false
	}
	if table.edits {
		b.Edits = append(b.Edits, change.edit())
	}
	last := change.Change
	if change.partial {
		last.Row = connectors.Record{}
	}
	if change.oldKey != nil {
		b.push(connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: change.oldKey, Before: change.Before}, false, table.layout)
		last.Before = connectors.Record{}
	}
	b.push(last, change.partial, table.layout)
	b.bytes += change.size()
	return true
}

// push has a deleted key read again if it is only declared, as another row may hold it too.
func (b *logBatch) push(change connectors.Change, partial bool, table *layout) {
	if partial || change.Op == connectors.OpDelete && table.KeyDeclared {
		if b.partial == nil {
			b.partial = map[*layout][]int{}
		}
		b.partial[table] = append(b.partial[table], len(b.Changes))
	}
	b.Changes = append(b.Changes, change)
}

// alter reports a change to a table, as one with any that the batch already has.
func (b *logBatch) alter(change connectors.TableChange) {
	i := slices.IndexFunc(b.Altered, func(known connectors.TableChange) bool { return known.Table.Name == change.Table.Name })
	if i < 0 {
		b.Altered = append(b.Altered, change)
		return
	}
	if earlier := b.Altered[i]; !change.Dropped {
		change.Refresh, change.Truncated = change.Refresh || earlier.Refresh, change.Truncated || earlier.Truncated
		if change.Renamed == nil {
			change.Renamed = earlier.Renamed
		}
	}
	b.Altered[i] = change
}

// completeRows reads the rows of the partial changes. One that has gone since
// becomes a delete, as a later event will confirm.
func (l *changeLog) completeRows(ctx context.Context) error {
	changes := l.batch.Changes
	for table, indexes := range l.batch.partial {
		keys := make([]connectors.Key, len(indexes))
		for i, index := range indexes {
			keys[i] = changes[index].Key
		}
		rows, err := l.conn.Fetch(ctx, table.Table, keys)
		switch {
		case errors.Is(err, connectors.ErrSchemaChanged):
			l.refresh(l.tables[l.conn.fold(table.Name)], "rows that were logged in part have had their columns changed since")
		case errors.Is(err, connectors.ErrNoTable): // the log will say so, and a new table brings a refresh
		case err != nil:
			return err
		default:
			fillRows(changes, indexes, table.Key, rows)
		}
	}
	if l.batch.partial != nil {
		l.batch.Changes = slices.DeleteFunc(changes, func(c connectors.Change) bool { return c.Op != connectors.OpDelete && c.Row.Values == nil })
	}
	return nil
}

func fillRows(changes []connectors.Change, indexes []int, key []string, rows []connectors.Record) {
	byKey := make(map[string]connectors.Record, len(rows))
	for _, row := range rows {
		byKey[row.Key(key).ID()] = row
	}
	for _, index := range indexes {
		change := &changes[index]
		if change.Row = byKey[change.Key.ID()]; change.Row.Values == nil {
			change.Op, change.Before = connectors.OpDelete, connectors.Record{}
		} else if change.Op == connectors.OpDelete {
			change.Op = connectors.OpUpdate
		}
	}
}
