package engine

import (
	"fmt"
	"slices"

	"tap/connectors"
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

// claimChange is how one unit's claims move in a batch.
type claimChange struct {
	// had has the ids of the output keys that were claimed, unless their spelling has changed.
	had map[string]bool
	has map[string]connectors.Key
	// lost has the keys that the unit gives up, and respelled the old spellings of those that it keeps.
	lost, respelled []connectors.Key
	skip            bool
}

// writeTracked releases every lost key before it takes a new one, so that a key
// which passes from row to row within a batch is no clash.
func (o *outlet) writeTracked(b *batch, units []unit, outputs [][]output) error {
	writes := b.to(o.target)
	changes := make([]claimChange, len(units))
	for i := range units {
		u := &units[i]
		var cause error
		if !u.failed {
			changes[i], cause = o.recordKeys(b.txn, u, outputs[i])
		}
		if cause != nil {
			if err := o.root.reject(b, u, o.target.fault(cause)); err != nil {
				return err
			}
		}
		for _, key := range changes[i].lost {
			o.releaseClaim(b.txn, writes, u, key)
		}
		for _, key := range changes[i].respelled {
			o.deleteSpelling(writes, u, key, changes[i].has[key.ID()])
		}
	}
	for i := range units {
		for _, row := range outputs[i] {
			u, change := &units[i], changes[i]
			if u.failed {
				break
			}
			if change.skip {
				o.upsert(writes, row, u, false, nil)
			} else if err := o.claim(b, writes, u, row, !change.had[row.key.ID()]); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordKeys stores the keys that a unit now produces, and finds those it lost.
func (o *outlet) recordKeys(txn *state.Txn, u *unit, rows []output) (claimChange, error) {
	change := claimChange{had: map[string]bool{}, has: map[string]connectors.Key{}}
	entry := []connectors.Value{connectors.Array(u.key)}
	for _, row := range rows {
		id := row.key.ID()
		if change.has[id] != nil {
			return claimChange{}, fmt.Errorf("it gives two rows with the key %s; a row of several results needs a pk= that tells them apart", row.key.Describe(o.target.Table.Key))
		}
		change.has[id], entry = row.key, append(entry, connectors.Array(row.key))
	}
	stored, known := txn.GetValues(o.keys, "", u.id, connectors.KindArray)
	if known && u.silent {
		// The scan is ahead of the log, which will still bring the change that moves these claims.
		return claimChange{skip: true}, nil
	}
	both := slices.Clone(entry)
	for i := 1; i < len(stored) && txn.Expect(stored[i:], connectors.KindArray); i++ {
		value := stored[i]
		key := connectors.Key(value.Array())
		id := key.ID()
		change.had[id] = true
		switch now := change.has[id]; {
		case now == nil:
			change.lost, both = append(change.lost, key), append(both, value)
		case !isSameKey(key, now):
			change.respelled, both = append(change.respelled, key), append(both, value)
		}
	}
	for _, key := range change.respelled {
		delete(change.had, key.ID())
	}
	if gained := len(both)-1 > len(change.had); gained {
		txn.SetEarly(o.keys, "", u.id, state.Pack(both...))
	}
	if len(rows) == 0 && known {
		txn.Delete(o.keys, "", u.id)
	} else if len(both) > len(entry) {
		txn.Set(o.keys, "", u.id, state.Pack(entry...))
	}
	return change, nil
}

func (o *outlet) claimant(u *unit) string { return rowName(o.root.ID, u.id) }

// rival finds another source row that claims an output key. The claims of a
// table that has been dropped do not count.
func (o *outlet) rival(txn *state.Txn, keyID string, u *unit) (sourceRow, bool) {
	own := o.claimant(u)
	for claimant, entry := range txn.Scan(o.target.claims, keyID, "") {
		if claimant == own {
			continue
		}
		if values, ok := txn.Unpack(entry, connectors.KindText, connectors.KindArray); ok && o.inputByID(values[0].Text()) != nil {
			return sourceRow{inputID: values[0].Text(), key: values[1].Array()}, true
		}
	}
	return sourceRow{}, false
}

func (o *outlet) releaseClaim(txn *state.Txn, writes *targetWrites, u *unit, key connectors.Key) {
	id := key.ID()
	txn.Delete(o.target.claims, id, o.claimant(u))
	if rival, found := o.rival(txn, id, u); found {
		o.requestRecheck(txn, clashGroup, rival, 0)
		o.deleteSpelling(writes, u, key, o.spellingOf(txn, rival, key))
	} else {
		o.delete(writes, key, o.target.lastRows.take(txn, key), u)
	}
}

// deleteSpelling removes the row of a key's old spelling, if the new one's will not overwrite it.
func (o *outlet) deleteSpelling(writes *targetWrites, u *unit, old, now connectors.Key) {
	if o.target.rowID(old) != o.target.rowID(now) {
		o.delete(writes, old, connectors.Record{}, u)
	}
}

// spellingOf gives a key as another source row that claims it spells it.
func (o *outlet) spellingOf(txn *state.Txn, claimant sourceRow, key connectors.Key) connectors.Key {
	for _, stage := range o.inputByID(claimant.inputID).route.stages {
		other, ok := stage.(*outlet)
		if !ok || other.target != o.target {
			continue
		}
		stored, _ := txn.GetValues(other.keys, "", claimant.key.ID(), connectors.KindArray)
		for i := 1; i < len(stored) && txn.Expect(stored[i:], connectors.KindArray); i++ {
			if spelling := connectors.Key(stored[i].Array()); spelling.ID() == key.ID() {
				return spelling
			}
		}
	}
	return key
}

// rowID is equal for two keys if both the flow and the table take them for one.
func (t *target) rowID(key connectors.Key) string {
	if t.handle == nil {
		return key.ID()
	}
	return key.ID() + t.handle.StoredKey(key).ID()
}

func (o *outlet) claim(b *batch, writes *targetWrites, u *unit, row output, gained bool) error {
	id := row.key.ID()
	only := u.changed
	if gained {
		b.txn.SetEarly(o.target.claims, id, o.claimant(u), state.Pack(connectors.Text(o.root.ID), connectors.Array(u.key)))
		only = nil
	}
	if rival, found := o.rival(b.txn, id, u); found && !u.silent {
		return o.clash(b, u, rival, row.key, gained)
	}
	// The target's view of what happened, which a filter or a key may make differ from the source's.
	written := *u
	if written.event.Op = connectors.OpUpdate; gained && o.root.Loaded {
		written.event.Op = connectors.OpInsert
	} else if gained {
		written.event.Op = connectors.OpRead
	}
	o.target.lastRows.keep(b.txn, row, written.event.Op)
	o.upsert(writes, row, &written, gained && (u.isNew || !u.scanned), only)
	return nil
}

// clash leaves a key that two rows claim as it is. One of them has often moved
// on already, so it is an error only if it outlasts catching up.
func (o *outlet) clash(b *batch, u *unit, rival sourceRow, key connectors.Key, gained bool) error {
	strikes := u.strikes + 1
	if gained {
		strikes = 1
	}
	own, final := sourceRow{o.root.ID, u.key}, strikes > patienceWithOthers || o.root.isKeyless()
	if gained || final {
		b.txn.Delete(state.Named(rechecksSpace), clashGroup, own.name())
	}
	if final {
		cause := fmt.Errorf("%s has the same key, %s", o.describe(rival), key.Describe(o.target.Table.Key))
		return o.root.giveUp(b.txn.Set, u.key, o.target.fault(cause),
			"mend one of the rows and start the flow again, or choose a pk= that tells them apart")
	}
	if o.requestRecheck(b.txn, clashGroup, own, strikes); !o.aside.has(rival.name()) {
		o.requestRecheck(b.txn, clashGroup, rival, 0)
	}
	return nil
}
