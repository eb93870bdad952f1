package deliver

import (
	"fmt"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/state"
)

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
				m.upsert(c, connectors.Write{Key: row.Key}) // which is silent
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
			cause := fmt.Errorf("it gives two rows with the key %s; a row of several results needs a pk= that tells them apart", row.Key.Describe(m.target.Table.Key))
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
		cause := t.fault(fmt.Errorf("%s has the same key, %s", other, row.Key.Describe(t.Table.Key)))
		return t.config.DeadLetters.Conflicted(txn, c, rival, gained, cause)
	}
	t.lastRows.keep(txn, row, write.Op)
	m.upsert(c, write)
	return nil
}
