package deliver

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Materializer is the operator that turns a route's changes into upserts and
// deletes for one target. It passes the changes on as they came.
//
// While every row keeps its source key, it needs no state: a change with no row is
// a delete of that key. Otherwise the target is tracked; see claims.go.
type Materializer struct {
	target   *Target
	relation *dataflow.Relation
	// keys maps a source row's ID to its key and the output keys that it claims.
	keys state.Space
}

// OwnKeysError says that rows have turned out to have other keys than their
// source rows. The next session must track the table; see [Feed.OwnKeys].
type OwnKeysError struct{ Table plan.TableName }

func (e *OwnKeysError) Error() string {
	return "the rows of " + e.Table.String() + " have keys of their own"
}

// Materializer makes the operator for one route, which keeps its state under name.
func (t *Target) Materializer(relation *dataflow.Relation, name string) *Materializer {
	m := &Materializer{target: t, relation: relation, keys: state.Named(name + "/keys")}
	t.materializers[relation.ID] = m
	return m
}

// Index implements [dataflow.Operator].
func (m *Materializer) Index(int) state.Space {
	if m.target.Tracked {
		return m.keys
	}
	return ""
}

// Output is a row with its key in the target.
type Output struct {
	Key connectors.Key
	Row connectors.Record
}

// AppendOutputs adds rows as a target is given them. A placeholder with no key is left out.
func AppendOutputs(outputs []Output, target *plan.Target, rows []node.Row) ([]Output, error) {
	fields := target.Table.Key
	for _, row := range rows {
		key := row.Record.Key(fields)
		if i := slices.IndexFunc(key, connectors.Value.IsNull); i >= 0 {
			if row.Placeholder {
				continue
			}
			return outputs, fmt.Errorf("the key field %q is null or missing; keep it in every row, or name another key with pk=", fields[i])
		}
		if target.Write.OnDelete == graph.OnDeleteMark {
			row.Record = row.Record.With(connectors.DeletedAtField, connectors.Null())
		}
		outputs = append(outputs, Output{key, row.Record})
	}
	return outputs, nil
}

// Apply adds to the target's pending writes.
func (m *Materializer) Apply(_ context.Context, txn *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	t, changes := m.target, inputs[0].Changes
	if len(changes) == 0 {
		return dataflow.Output{}, nil
	}
	outputs := make([][]Output, len(changes))
	all := make([]Output, 0, len(changes))
	for i := range changes {
		start := len(all)
		var cause error
		all, cause = AppendOutputs(all, t.Target, changes[i].Rows)
		changes[i].Err, outputs[i] = t.fault(cause), all[start:]
	}
	t.writeSet().grow(len(changes))
	if t.Tracked {
		return dataflow.Output{Changes: changes}, m.writeTracked(txn, inputs[0], outputs)
	}
	return dataflow.Output{Changes: changes}, m.writeUntracked(txn, changes, outputs)
}

func (m *Materializer) writeUntracked(txn *state.Txn, changes []dataflow.Change, outputs [][]Output) error {
	keyed := len(m.target.Table.Key) > 0
	for i := range changes {
		c, rows := &changes[i], outputs[i]
		switch {
		case c.Err != nil:
		case len(rows) == 0:
			if keyed && (!c.Snapshot || !c.Swept) && !m.isForeign(txn, c.Key) {
				m.delete(c, c.Key, connectors.Record{})
			}
		case keyed && (len(rows) > 1 || !dataflow.IsSameKey(rows[0].Key, c.Key)):
			return &OwnKeysError{m.target.Name}
		default:
			for _, row := range rows {
				m.upsert(c, connectors.Write{Key: row.Key, Row: row.Row, Op: c.Event.Op, New: c.New, Only: c.Changed})
			}
		}
	}
	return nil
}

// isForeign reports whether the flow has never written a key. Under only_cdc(),
// the rows that were there before it began are its to delete all the same.
func (m *Materializer) isForeign(txn *state.Txn, key connectors.Key) bool {
	t := m.target
	return t.handle != nil && t.config.Flow.Sync != graph.SyncCDC && !key.HasUnreadable() && t.footprint.IsForeign(txn, t.handle, key)
}

func (m *Materializer) upsert(c *dataflow.Change, write connectors.Write) {
	set := m.target.pending
	if c.Silent {
		set.kept = append(set.kept, write.Key)
		return
	}
	// A first load is new only to a table that was empty, while a logged insert is new to any.
	write.New = write.New && (m.target.FoundEmpty || !c.Snapshot)
	set.add(write, originOf(c))
}

// delete passes over an unreadable key, under which no row was ever written.
func (m *Materializer) delete(c *dataflow.Change, key connectors.Key, last connectors.Record) {
	if m.target.Write.OnDelete != graph.OnDeleteIgnore && !key.HasUnreadable() {
		m.target.pending.add(connectors.Write{Key: key, Row: last, Op: connectors.OpDelete, Delete: true}, originOf(c))
	}
}

// lastRows keeps each row as it was last written, for a sink that wants it with
// the delete. The zero value keeps nothing.
type lastRows struct {
	space state.Space
}

func newLastRows(t *Target) lastRows {
	if _, soft := t.sink.(connectors.SoftDeleteSink); !soft || t.Plain || len(t.Table.Key) == 0 || t.Write.OnDelete == graph.OnDeleteIgnore {
		return lastRows{}
	}
	return lastRows{t.space("rows")}
}

// keep stores a new key's row before the write, like its claim, since the replay after a crash may only delete it.
func (l lastRows) keep(txn *state.Txn, row Output, op connectors.Op) {
	if l.space == "" {
		return
	}
	set := txn.SetEarly
	if op == connectors.OpUpdate {
		set = txn.Set
	}
	set(l.space, "", row.Key.ID(), state.Pack(connectors.Object(row.Row)))
}

// take gives a key's row, if it has one, and forgets it.
func (l lastRows) take(txn *state.Txn, key connectors.Key) connectors.Record {
	if l.space == "" {
		return connectors.Record{}
	}
	values, found := txn.GetValues(l.space, "", key.ID(), connectors.KindObject)
	if !found {
		return connectors.Record{}
	}
	txn.Delete(l.space, "", key.ID())
	return values[0].Object()
}
