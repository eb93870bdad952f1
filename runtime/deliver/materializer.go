package deliver

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Materializer is the operator that turns a route's changes into upserts and
// deletes for one target. It passes the changes on as they came.
//
// While every row keeps its source key, it needs no state: a change with no row is
// a delete of that key. Otherwise the target is tracked; see [claimChange].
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
	m := &Materializer{target: t, relation: relation, keys: plan.KeysSpace(name)}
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
	fields := target.RowKey
	for _, row := range rows {
		key := row.Record.Key(fields)
		if i := lackingPart(target, row.Record, key); i >= 0 {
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

// lackingPart is a part of a row's key that is missing, or is null and may not be; or else -1.
func lackingPart(target *plan.Target, row connectors.Record, key connectors.Key) int {
	if !key.HasNull() {
		return -1
	}
	if i := target.Spec().ForbiddenNull(target.RowKey, key); i >= 0 {
		return i
	}
	return slices.IndexFunc(target.RowKey, func(field string) bool { return row.Index(field) < 0 })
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
	keyed := len(m.target.RowKey) > 0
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
		if !c.Snapshot && m.target.Write.Mode == graph.ModeChanges {
			set.earlier = append(set.earlier, write)
		}
		return
	}
	// A first load is new only to a table that was empty, while a logged insert is new to any.
	write.New = write.New && (m.target.FoundEmpty || !c.Snapshot)
	set.add(write, originOf(c))
}

// delete passes over an unreadable key, under which no row was ever written.
func (m *Materializer) delete(c *dataflow.Change, key connectors.Key, last connectors.Record) {
	if m.target.Write.OnDelete != graph.OnDeleteIgnore && !key.HasUnreadable() {
		m.target.pending.add(connectors.Write{Key: key, Row: last, Op: connectors.OpDelete, Delete: true, Event: m.target.eventOf(last)}, originOf(c))
	}
}

// lastRows keeps each row as it was last written, for a sink that wants it with
// the next change. The zero value keeps nothing.
type lastRows struct {
	space state.Space
}

func newLastRows(t *Target) lastRows {
	if t.takesEvents {
		return lastRows{t.space("rows")}
	}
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

// get gives a key's row, if it has one.
func (l lastRows) get(txn *state.Txn, key connectors.Key) connectors.Record {
	if l.space == "" {
		return connectors.Record{}
	}
	values, found := txn.GetValues(l.space, "", key.ID(), connectors.KindObject)
	if !found {
		return connectors.Record{}
	}
	return values[0].Object()
}

// take is get, and forgets the row.
func (l lastRows) take(txn *state.Txn, key connectors.Key) connectors.Record {
	row := l.get(txn, key)
	if row.Names != nil {
		txn.Delete(l.space, "", key.ID())
	}
	return row
}

// In a tracked target, each source row claims the output keys that it produces.
// A key is deleted when its last claim goes, and written only while it has one.
//
// A claim is recorded before the target is written, and dropped only with the
// commit. So after a crash the claims cover every row that may be in the
// target, and the replay deletes those that are no longer produced.
//
// Spellings of one value, such as 1.0 and 1.00, are one key and so one claim. A
// table that holds the key as text has a row for each, so the old one is deleted.

// claimChange is how one source row's claims move in a batch.
type claimChange struct {
	// had has the IDs of the output keys that were claimed, unless their spelling has changed.
	had map[string]bool
	has map[string]connectors.Key
	// lost has the keys that the row gives up, and respelled the old spellings of those that it keeps.
	lost, respelled []connectors.Key
	// unchanged means that the claims stay as they are for now.
	unchanged bool
}

// writeTracked releases every lost key before it takes a new one, so that a key
// which passes from row to row within a batch is no conflict.
func (m *Materializer) writeTracked(txn *state.Txn, input dataflow.Input, outputs [][]Output) error {
	moves := make([]claimChange, len(input.Changes))
	for i := range input.Changes {
		c := &input.Changes[i]
		if c.Err == nil {
			moves[i], c.Err = m.recordKeys(txn, c, outputs[i])
		}
		for _, key := range moves[i].lost {
			m.releaseClaim(txn, c, key)
		}
		for _, key := range moves[i].respelled {
			m.deleteSpelling(c, key, moves[i].has[key.ID()])
		}
	}
	for i := range input.Changes {
		c := &input.Changes[i]
		if c.Err != nil {
			continue
		}
		for _, row := range outputs[i] {
			if moves[i].unchanged {
				m.upsert(c, connectors.Write{Key: row.Key, Row: row.Row}) // which is silent
			} else if err := m.claim(txn, c, row, !moves[i].had[row.Key.ID()], input.Loaded); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordKeys stores the keys that a source row now produces, and finds those it lost.
func (m *Materializer) recordKeys(txn *state.Txn, c *dataflow.Change, rows []Output) (claimChange, error) {
	move := claimChange{had: map[string]bool{}, has: map[string]connectors.Key{}}
	entry := []connectors.Value{connectors.Array(c.Key)}
	for _, row := range rows {
		id := row.Key.ID()
		if move.has[id] != nil {
			cause := fmt.Errorf("it gives two rows with the key %s; a row of several results needs a pk= that tells them apart", row.Key.Describe(m.target.RowKey))
			return claimChange{}, m.target.fault(cause)
		}
		move.has[id], entry = row.Key, append(entry, connectors.Array(row.Key))
	}
	claimed, known := m.claimedBy(txn, c.ID)
	if known && c.Silent {
		// The snapshot is ahead of the log, which will still bring the change that moves these claims.
		return claimChange{unchanged: true}, nil
	}
	both := entry[:len(entry):len(entry)]
	for _, key := range claimed {
		id := key.ID()
		move.had[id] = true
		switch now := move.has[id]; {
		case now == nil:
			move.lost, both = append(move.lost, key), append(both, connectors.Array(key))
		case !dataflow.IsSameKey(key, now):
			move.respelled, both = append(move.respelled, key), append(both, connectors.Array(key))
		}
	}
	for _, key := range move.respelled {
		delete(move.had, key.ID())
	}
	if gained := len(both)-1 > len(move.had); gained {
		txn.SetEarly(m.keys, "", c.ID, state.Pack(both...))
	}
	if len(rows) == 0 && known {
		txn.Delete(m.keys, "", c.ID)
	} else if len(both) > len(entry) {
		txn.Set(m.keys, "", c.ID, state.Pack(entry...))
	}
	return move, nil
}

// claimedBy lists the output keys of a source row.
func (m *Materializer) claimedBy(txn *state.Txn, id string) (keys []connectors.Key, known bool) {
	stored, known := txn.GetValues(m.keys, "", id, connectors.KindArray)
	for i := 1; i < len(stored) && txn.Expect(stored[i:], connectors.KindArray); i++ {
		keys = append(keys, stored[i].Array())
	}
	return keys, known
}

func (m *Materializer) claimant(c *dataflow.Change) string {
	return deadletter.Name(m.relation.ID, c.ID)
}

// rival finds another source row that claims an output key. The claims of a
// table that has been dropped do not count.
func (m *Materializer) rival(txn *state.Txn, keyID string, c *dataflow.Change) (deadletter.Row, bool) {
	own := m.claimant(c)
	for claimant, entry := range txn.Scan(m.target.claims, keyID, "") {
		if claimant == own {
			continue
		}
		values, ok := txn.Unpack(entry, connectors.KindText, connectors.KindArray)
		if ok && m.target.materializers[values[0].Text()] != nil {
			return deadletter.Row{Relation: values[0].Text(), Key: values[1].Array()}, true
		}
	}
	return deadletter.Row{}, false
}

func (m *Materializer) releaseClaim(txn *state.Txn, c *dataflow.Change, key connectors.Key) {
	t, id := m.target, key.ID()
	txn.Delete(t.claims, id, m.claimant(c))
	rival, found := m.rival(txn, id, c)
	if !found {
		m.delete(c, key, t.lastRows.take(txn, key))
		return
	}
	t.config.DeadLetters.Resolved(txn, rival)
	claimed, _ := t.materializers[rival.Relation].claimedBy(txn, rival.Key.ID())
	for _, spelling := range claimed {
		if spelling.ID() == id {
			m.deleteSpelling(c, key, spelling)
			return
		}
	}
}

// deleteSpelling removes the row of a key's old spelling, if the new one's will not overwrite it.
func (m *Materializer) deleteSpelling(c *dataflow.Change, old, now connectors.Key) {
	if set := m.target.pending; set.rowID(old) != set.rowID(now) {
		m.delete(c, old, connectors.Record{})
	}
}

// claim writes a row, unless another source row has its key too.
func (m *Materializer) claim(txn *state.Txn, c *dataflow.Change, row Output, gained, loaded bool) error {
	t, id := m.target, row.Key.ID()
	// Op is the target's view of what happened, which a filter or a key may make differ from the source's.
	write := connectors.Write{Key: row.Key, Row: row.Row, Op: connectors.OpUpdate, Only: c.Changed}
	if gained {
		txn.SetEarly(t.claims, id, m.claimant(c), state.Pack(connectors.Text(m.relation.ID), connectors.Array(c.Key)))
		write.Op, write.New, write.Only = connectors.OpRead, c.New || !c.Snapshot, nil
		if loaded {
			write.Op = connectors.OpInsert
		}
	}
	if rival, found := m.rival(txn, id, c); found && !c.Silent {
		other := t.materializers[rival.Relation].relation.Describe(rival.Key)
		cause := t.fault(fmt.Errorf("%s has the same key, %s", other, row.Key.Describe(t.RowKey)))
		return t.config.DeadLetters.Conflicted(txn, c, rival, gained, cause)
	}
	write.Event = t.eventOf(connectors.Record{})
	if t.takesEvents && write.Op == connectors.OpUpdate {
		write.Event.Before = t.lastRows.get(txn, row.Key)
	}
	t.lastRows.keep(txn, row, write.Op)
	m.upsert(c, write)
	return nil
}
