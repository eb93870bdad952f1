package simulate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"tap/connectors"
)

// targetTable holds rows exactly as a flow gives them.
type targetTable struct {
	mu     sync.Mutex
	exists bool
	// rows are under the IDs of their keys.
	rows map[string]storedRow
}

type storedRow struct {
	key connectors.Key
	row connectors.Record
}

// sorted lists the rows in key order.
func (t *targetTable) sorted() []storedRow {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([]storedRow, 0, len(t.rows))
	for _, id := range slices.Sorted(maps.Keys(t.rows)) {
		rows = append(rows, t.rows[id])
	}
	return rows
}

// target gives the table of a name, which need not exist yet.
func (d *database) target(name string) *targetTable {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.targets[name] == nil {
		d.targets[name] = &targetTable{rows: map[string]storedRow{}}
	}
	return d.targets[name]
}

func (d *database) OpenTarget(_ context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	t := d.target(spec.Table.Name)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exists = true
	return openTarget{t, spec}, nil
}

func (d *database) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	if found, err := d.Inspect(ctx, spec.Table.Name); err != nil || !found.Exists {
		return nil, connectors.ErrNoTable
	}
	return openTarget{d.target(spec.Table.Name), spec}, nil
}

func (*database) CheckTarget(context.Context, connectors.TargetSpec) connectors.Findings {
	return connectors.Findings{}
}

func (d *database) Inspect(_ context.Context, table string) (connectors.TableState, error) {
	t := d.target(table)
	t.mu.Lock()
	defer t.mu.Unlock()
	return connectors.TableState{Exists: t.exists, Empty: len(t.rows) == 0}, nil
}

func (d *database) Clear(_ context.Context, table string) error {
	t := d.target(table)
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.rows)
	return nil
}

// Drop only clears, as a table has nothing but its rows.
func (d *database) Drop(ctx context.Context, table string) error { return d.Clear(ctx, table) }

// openTarget is a [connectors.Target] and a [connectors.ReadBack].
type openTarget struct {
	*targetTable
	spec connectors.TargetSpec
}

func (t openTarget) Write(_ context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, write := range writes {
		key := write.Key
		if len(t.spec.Table.Key) == 0 { // such rows are only added
			key = connectors.Key{connectors.Int(int64(len(t.rows)))}
		}
		old, exists := t.rows[key.ID()]
		switch {
		case !write.Delete:
			t.rows[key.ID()] = storedRow{key, t.upserted(old.row, exists, write)}
		case !t.spec.MarkDeleted:
			delete(t.rows, key.ID())
		case exists && old.row.Get(connectors.DeletedAtField).IsNull():
			t.rows[key.ID()] = storedRow{key, old.row.With(connectors.DeletedAtField, connectors.Instant(time.Now()))}
		}
	}
	return nil, nil
}

// upserted is what a write makes of a row.
func (t openTarget) upserted(old connectors.Record, exists bool, write connectors.Write) connectors.Record {
	row := write.Row
	if exists && write.Only != nil {
		row = old
		for _, name := range write.Only {
			if write.Row.Index(name) >= 0 {
				row = row.With(name, write.Row.Get(name))
			} else {
				row = row.Without(name)
			}
		}
	}
	if t.spec.MarkDeleted {
		return row.With(connectors.DeletedAtField, connectors.Null())
	}
	return row
}

func (openTarget) StoredKey(key connectors.Key) connectors.Key { return key }

func (t openTarget) StoredRow(write connectors.Write) (connectors.Record, error) {
	return t.upserted(connectors.Record{}, false, write), nil
}

func (t openTarget) Keys(_ context.Context, emit func([]connectors.Key) error) error {
	var keys []connectors.Key
	for _, stored := range t.sorted() {
		keys = append(keys, stored.key)
	}
	if keys == nil {
		return nil
	}
	return emit(keys)
}

func (t openTarget) Rows(_ context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	wanted := map[string]bool{}
	for _, key := range keys {
		wanted[key.ID()] = true
	}
	for _, stored := range t.sorted() {
		if keys != nil && !wanted[stored.key.ID()] {
			continue
		}
		if err := emit(stored.key, stored.row); err != nil {
			return err
		}
	}
	return nil
}
