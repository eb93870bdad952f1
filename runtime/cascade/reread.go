package cascade

import (
	"context"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/state"
)

// reached has, by table and key, what the cascades of one step should have done.
type reached map[*table]map[string]connectors.Change

func (r reached) count() (rows int) {
	for _, changes := range r {
		rows += len(changes)
	}
	return rows
}

func (r reached) add(t *table, old, next version) {
	if r[t] == nil {
		r[t] = map[string]connectors.Change{}
	}
	note := func(op connectors.Op, v version) {
		r[t][t.keyOf(v).ID()] = connectors.Change{Table: t.name, Op: op, Key: t.keyOf(v)}
	}
	switch {
	case next == nil:
		note(connectors.OpDelete, old)
	case areSame(t.keyOf(old), t.keyOf(next)):
		note(connectors.OpUpdate, old)
	default:
		note(connectors.OpDelete, old)
		note(connectors.OpInsert, next)
	}
}

// reread asks the source for the rows that cascades have reached. Deletes come
// first, as a target may take a key and its new spelling for one.
func (t *Tracker) reread(ctx context.Context, txn *state.Txn, table *table, expected map[string]connectors.Change) ([]connectors.Change, error) {
	if len(expected) == 0 {
		return nil, nil
	}
	ids := slices.Sorted(maps.Keys(expected))
	keys := make([]connectors.Key, len(ids))
	for i, id := range ids {
		keys[i] = expected[id].Key
	}
	schema := table.schema
	if table.Unread != nil {
		schema = table.narrow()
	}
	rows, err := t.source.Fetch(ctx, schema, keys)
	if isChangedAhead(err) {
		t.giveUp(txn, table)
		maps.DeleteFunc(expected, func(_ string, change connectors.Change) bool { return change.Op != connectors.OpDelete })
	} else if err != nil {
		return nil, err
	}
	// If the server applied the keys in another order, it may have reached other rows of the tables below.
	if table.Stage == exact && len(table.children) > 0 && table.isContested() && !areAsExpected(rows, schema.Key, expected) {
		t.giveUp(txn, table)
	}
	var deletes, writes []connectors.Change
	for _, row := range rows {
		if err := t.correct(ctx, txn, table, table.versionOf(row)); err != nil {
			return nil, err
		}
		change := connectors.Change{Table: table.name, Op: connectors.OpUpdate, Key: row.Key(schema.Key), Row: row}
		id := change.Key.ID()
		if expected[id].Op == connectors.OpInsert {
			change.Op = connectors.OpInsert
		}
		delete(expected, id)
		writes = append(writes, change)
	}
	if table.Unread != nil {
		return nil, nil
	}
	for _, id := range ids {
		if gone, missing := expected[id]; missing {
			gone.Op = connectors.OpDelete
			deletes = append(deletes, gone)
		}
	}
	return append(deletes, writes...), nil
}

// areAsExpected reports whether the rows are just those that the cascades should have left.
func areAsExpected(rows []connectors.Record, key []string, expected map[string]connectors.Change) bool {
	exists := map[string]bool{}
	for _, row := range rows {
		exists[row.Key(key).ID()] = true
	}
	for id, change := range expected {
		if exists[id] == (change.Op == connectors.OpDelete) {
			return false
		}
	}
	return true
}

// correct makes sure that a row which exists has a version. An exact one stays, though the row is newer.
func (t *Tracker) correct(ctx context.Context, txn *state.Txn, table *table, read version) error {
	known := table.get(txn, table.keyOf(read).ID())
	if known.version != nil && table.Stage == exact || areSame(known.version, read) {
		return nil
	}
	t.readAhead = t.readAhead || table.Stage != exact
	return table.replace(ctx, txn, known, read)
}

// giveUp has a reload stand in for cascades that cannot be repeated.
func (t *Tracker) giveUp(txn *state.Txn, table *table) {
	if table.Stage != exact {
		t.scanAgain(txn, table)
		return
	}
	table.Lost = true
	t.save(txn, table)
}
