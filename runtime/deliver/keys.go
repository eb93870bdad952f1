package deliver

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// keyBatch is the most keys that one transaction reads or lists.
const keyBatch = 5_000

// keyList has the stored key of each row that a flow has written to a shared
// table. A key is listed before its row is written, and unlisted only after its
// row is deleted, so no crash leaves a row of the flow's off the list.
type keyList state.Space

func keysOf(table graph.TableRef) keyList { return keyList(state.Lasting(nameOf(table) + " keys")) }

func (l keyList) clear(txn *state.Txn) {
	if !txn.IsEmpty(state.Space(l), "") {
		txn.Clear(state.Space(l))
	}
}

func (l keyList) has(txn *state.Txn, id string) bool {
	_, listed := txn.Get(state.Space(l), "", id)
	return listed
}

// List notes in txn the keys that a batch writes to a shared table. kept has
// those of rows that are the flow's, but are not written now.
func (f *footprint) List(txn *state.Txn, target connectors.Target, writes []connectors.Write, kept []connectors.Key) {
	if f.Shared() && f.isKeyless() {
		f.sent += int64(len(writes))
		txn.SetEarly(sentSpace, "", nameOf(f.entry.Table), strconv.AppendInt(nil, f.sent, 10))
	}
	if !f.listsKeys() {
		return
	}
	if f.terms.ChangesOnly {
		kept = nil // those were read only for the flow's state
	}
	var packer state.Packer
	space := state.Space(f.keys)
	for _, key := range kept {
		stored := connectors.StoredKey(target, key)
		txn.Set(space, "", stored.ID(), packer.Pack(stored...))
	}
	for i := range writes {
		stored := connectors.StoredKey(target, writes[i].Key)
		id := stored.ID()
		if writes[i].Delete {
			txn.Delete(space, "", id)
		} else if writes[i].New || !f.keys.has(txn, id) {
			txn.SetEarly(space, "", id, packer.Pack(stored...))
		}
	}
}

// IsForeign reports whether the row with this key, if there is one, is surely not the flow's.
func (f *footprint) IsForeign(txn *state.Txn, target connectors.Target, key connectors.Key) bool {
	return f.record.Listed && !f.keys.has(txn, connectors.StoredKey(target, key).ID())
}

// Keys is [connectors.Target.Keys] for the flow's own rows. Every batch so far must have committed.
func (f *footprint) Keys(ctx context.Context, target connectors.Target, emit func([]connectors.Key) error) error {
	if !f.Shared() {
		return connectors.Keys(ctx, target, emit)
	}
	for pages := new(state.Pager); pages.More(); {
		var keys []connectors.Key
		err := f.store.Update(func(txn *state.Txn) error {
			for _, packed := range pages.Next(txn, state.Space(f.keys), keyBatch) {
				key, _ := txn.Unpack(packed)
				keys = append(keys, key)
			}
			return nil
		})
		if err == nil && keys != nil {
			err = emit(keys)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// errFound ends a search of a table.
var errFound = errors.New("found")

// HasForeignRows reports whether a shared table has a row that is not on the flow's list.
func (f *footprint) HasForeignRows(ctx context.Context, txn *state.Txn, target connectors.Target) (bool, error) {
	if !f.Shared() {
		return false, nil
	}
	err := connectors.Keys(ctx, target, func(keys []connectors.Key) error {
		if slices.ContainsFunc(keys, func(key connectors.Key) bool { return !f.keys.has(txn, key.ID()) }) {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// Share gives up a table that the flow owns, before another flow first writes it.
// Every row there is still this flow's, so it lists them all. The flow must not
// be writing meanwhile. sinkOf opens one of its data sources.
func (o *Ownership) Share(ctx context.Context, store *state.Store, table graph.TableRef, sinkOf func(dataSource string) (connectors.Sink, error)) error {
	entry := o.Find(table)
	if entry == nil || !entry.Owned {
		return nil
	}
	err := store.Update(func(txn *state.Txn) error {
		last, known := state.Load[footprintRecord](txn, footprintSpace, nameOf(table))
		if !known || last.Shared || last.Keys.Key == nil {
			return nil
		}
		sink, err := sinkOf(last.DataSource)
		if err != nil {
			return err
		}
		last.Shared, last.Listed = true, true
		state.Save(txn, footprintSpace, nameOf(table), last)
		return listAll(ctx, store, sink, table, connectors.TargetSpec{Table: last.Keys, Memo: entry.Memo})
	})
	if err != nil {
		return err
	}
	entry.Owned = false
	return o.Save()
}

func listAll(ctx context.Context, store *state.Store, sink connectors.Sink, table graph.TableRef, spec connectors.TargetSpec) error {
	readable, reads := sink.(connectors.ReadBackSink)
	if !reads {
		return nil
	}
	rows, err := readable.OpenReadBack(ctx, spec)
	if errors.Is(err, connectors.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	space := state.Space(keysOf(table))
	return rows.Keys(ctx, func(keys []connectors.Key) error {
		return store.Update(func(txn *state.Txn) error {
			var packer state.Packer
			for _, key := range keys {
				txn.Set(space, "", key.ID(), packer.Pack(key...))
			}
			return nil
		})
	})
}
