package engine

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// outlet turns a route's units into upserts and deletes for one target.
//
// While every row keeps its source key, it needs no state: a unit with no row is
// a delete of that key. Otherwise the target is tracked; see claims.go.
type outlet struct {
	*route
	target *target
	// keys maps a source row's id to its key and the output keys that it claims.
	keys state.Space
}

// output is a row with its key in the target.
type output struct {
	key connectors.Key
	row connectors.Record
}

func (o *outlet) process(_ context.Context, b *batch, units []unit) ([]unit, error) {
	if len(units) == 0 {
		return units, nil
	}
	outputs := make([][]output, len(units))
	all := make([]output, 0, len(units))
	for i := range units {
		start := len(all)
		var cause error
		if all, cause = o.appendOutputs(all, &units[i]); cause != nil {
			if err := o.root.reject(b, &units[i], o.target.fault(cause)); err != nil {
				return nil, err
			}
		}
		outputs[i] = all[start:]
	}
	if o.target.Tracked {
		return units, o.writeTracked(b, units, outputs)
	}
	return units, o.writeUntracked(b, units, outputs)
}

func (o *outlet) appendOutputs(outputs []output, u *unit) ([]output, error) {
	fields := o.target.Table.Key
	for _, row := range u.rows {
		key := row.Record.Key(fields)
		if i := slices.IndexFunc(key, connectors.Value.IsNull); i >= 0 {
			if row.Placeholder {
				continue
			}
			return outputs, fmt.Errorf("the key field %q is null or missing; keep it in every row, or name another key with pk=", fields[i])
		}
		if o.target.Write.OnDelete == graph.OnDeleteMark {
			row.Record = row.Record.With(connectors.DeletedAtField, connectors.Null())
		}
		outputs = append(outputs, output{key, row.Record})
	}
	return outputs, nil
}

func (o *outlet) writeUntracked(b *batch, units []unit, outputs [][]output) error {
	writes, keyed := b.to(o.target), len(o.target.Table.Key) > 0
	writes.writes, writes.origins = slices.Grow(writes.writes, len(units)), slices.Grow(writes.origins, len(units))
	for i := range units {
		u, rows := &units[i], outputs[i]
		switch {
		case u.failed:
		case len(rows) == 0:
			if keyed && (!u.scanned || o.mayHoldScannedRow()) && !o.isForeign(b.txn, u.key) {
				o.delete(writes, u.key, connectors.Record{}, u)
			}
		case keyed && (len(rows) > 1 || !isSameKey(rows[0].key, u.key)):
			o.Log.Info("rows have keys of their own, which are remembered from now on", "table", o.target.Name)
			o.rekeyed[o.target.Name] = true
			return errRestart
		default:
			for _, row := range rows {
				o.upsert(writes, row, u, u.isNew, u.changed)
			}
		}
	}
	return nil
}

// mayHoldScannedRow reports whether a row that a scan finds unwanted needs a
// delete. Mostly its own change or the sweep sees to that, but not where the
// scan is the only news of it, or where a lookup may just have rewritten it.
func (o *outlet) mayHoldScannedRow() bool {
	return o.root.mayRepeat() || o.hasJoin() && o.root.Refresh.Again
}

// isForeign reports whether the flow has never written a key. Under only_cdc(),
// the rows that were there before it began are its to delete all the same.
func (o *outlet) isForeign(txn *state.Txn, key connectors.Key) bool {
	t := o.target
	return t.handle != nil && o.Flow.Sync != graph.SyncCDC && !key.HasUnreadable() && t.custody.IsForeign(txn, t.handle, key)
}

// isSameKey reports whether every target takes a and b for one key.
func isSameKey(a, b connectors.Key) bool {
	return slices.EqualFunc(a, b, func(x, y connectors.Value) bool {
		return x.Equal(y) || x.Kind() == connectors.KindInt && y.Kind() == connectors.KindInt && x.Int() == y.Int()
	})
}

func (o *outlet) upsert(writes *targetWrites, row output, u *unit, isNew bool, only []string) {
	if u.silent {
		writes.kept = append(writes.kept, row.key)
		return
	}
	// A first load is new only to a table that was empty, while a logged insert is new to any.
	isNew = isNew && (o.target.FoundEmpty || !u.scanned)
	writes.add(connectors.Write{Key: row.key, Row: row.row, Op: u.event.Op, New: isNew, Only: only}, o.origin(u))
}

// delete passes over an unreadable key, under which no row was ever written.
func (o *outlet) delete(writes *targetWrites, key connectors.Key, last connectors.Record, u *unit) {
	if o.target.Write.OnDelete != graph.OnDeleteIgnore && !key.HasUnreadable() {
		writes.add(connectors.Write{Key: key, Row: last, Op: connectors.OpDelete, Delete: true}, o.origin(u))
	}
}

func (o *outlet) origin(u *unit) origin { return origin{input: o.root, key: u.key, strikes: u.strikes} }
