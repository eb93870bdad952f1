package deliver

import (
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

// pageRows is the most held writes that are read at once, unless the user limits a write.
const pageRows = 5_000

// outboxProgress is a part of a target's stored progress.
type outboxProgress struct {
	// Generation names the outbox's spaces. It grows at each release, so that no scan steps over removed entries.
	Generation int64 `json:"generation,omitempty"`
	// Alterations is the DDL that the table has had since the outbox was last empty. Each entry says how much of it came before.
	Alterations []connectors.ColumnChange `json:"alterations,omitempty"`
	// HoldsLoad means that nothing is released before the load under way is done.
	HoldsLoad bool `json:"holds_load,omitempty"`
}

// tray is one of the three lists of an outbox.
type tray int

const (
	upserts tray = iota
	deletes
	// swept has a sweep's deletes, whose keys are in the table's form. They hold only until the next other write.
	swept
	trays
)

// outbox keeps, in the state, a target's writes that must not be seen yet. It has the last write to each key.
type outbox struct {
	target *Target
	spaces [trays]state.Space
	// used is true of each tray that may have entries.
	used [trays]bool
	// obsolete means that the table has been cleared since they were held.
	obsolete bool
	// number is the last of those that stand in for the keys of rows with none.
	number int64
}

// heldWrite is an entry of an outbox.
type heldWrite struct {
	connectors.Write
	origin origin
	id     string
}

func openOutbox(txn *state.Txn, t *Target) *outbox {
	o := &outbox{target: t, number: time.Now().UnixNano()}
	o.nameSpaces()
	for i, space := range o.spaces {
		o.used[i] = !txn.IsEmpty(space, "")
	}
	return o
}

// nameSpaces begins each name with the number of the entries' format.
func (o *outbox) nameSpaces() {
	for i := range o.spaces {
		o.spaces[i] = o.target.space(fmt.Sprintf("outbox 1/%d/%d", o.target.Outbox.Generation, i))
	}
}

func (o *outbox) isEmpty() bool { return o.used == [trays]bool{} }

// clear empties the outbox. ids has, by tray, those of all its entries, or nil where there are too many to list.
func (o *outbox) clear(txn *state.Txn, ids [trays][]string) {
	for i, space := range o.spaces {
		if o.used[i] && ids[i] == nil {
			txn.Clear(space)
		}
		for _, id := range ids[i] {
			txn.Delete(space, "", id)
		}
	}
	t := o.target
	t.Outbox = outboxProgress{Generation: t.Outbox.Generation + 1, HoldsLoad: t.Outbox.HoldsLoad}
	o.used, o.obsolete = [trays]bool{}, false
	o.nameSpaces()
	t.save(txn)
}

// idOf is equal for two keys that both the flow and the table take for one. It is in
// the order of the keys. Most keys have one spelling, and so no need of the table's say.
func (o *outbox) idOf(key connectors.Key) string {
	if len(key) == 0 {
		o.number++
		return connectors.Key{connectors.Int(o.number)}.ID()
	}
	hasSpellings := func(v connectors.Value) bool {
		kind := v.Kind()
		return kind == connectors.KindDecimal || kind == connectors.KindFloat || kind == connectors.KindObject || kind == connectors.KindArray
	}
	if !slices.ContainsFunc(key, hasSpellings) {
		return key.ID()
	}
	return key.ID() + connectors.StoredKey(o.target.handle, key).ID()
}

// hold adds a set's writes.
func (o *outbox) hold(txn *state.Txn, set *writeSet) {
	isSweep := len(set.writes) > 0 && set.writes[0].Delete && set.writes[0].Stored
	if o.used[swept] && !isSweep {
		txn.Clear(o.spaces[swept])
		o.used[swept] = false
	}
	for i, write := range set.writes {
		o.put(txn, heldWrite{write, set.origins[i], o.idOf(write.Key)})
	}
}

func (o *outbox) put(txn *state.Txn, held heldWrite) {
	t, into := o.target, upserts
	if held.Event != nil {
		o.joinEvents(txn, &held)
	}
	switch {
	case held.Delete && held.Stored:
		if txn.Has(o.spaces[deletes], "", held.id) {
			return
		}
		into = swept
	case held.Delete:
		into = deletes
		if !t.marksDeletes() {
			o.remove(txn, upserts, held.id)
		}
	default:
		if o.remove(txn, deletes, held.id) {
			held.New, held.Only = false, nil
		}
		if held.Only != nil || t.appends != nil {
			o.merge(txn, &held)
		}
	}
	o.used[into] = true
	txn.Set(o.spaces[into], "", held.id, o.pack(txn, held))
}

// remove reports whether there was such an entry.
func (o *outbox) remove(txn *state.Txn, from tray, id string) (found bool) {
	if found = o.used[from] && txn.Has(o.spaces[from], "", id); found {
		txn.Delete(o.spaces[from], "", id)
	}
	return found
}

// merge makes an upsert stand for the one that it replaces too.
func (o *outbox) merge(txn *state.Txn, held *heldWrite) {
	if !o.used[upserts] {
		return
	}
	packed, found := txn.Get(o.spaces[upserts], "", held.id)
	if !found {
		return
	}
	earlier := o.unpack(txn, held.id, packed)
	held.New, held.Only = earlier.New, connectors.UniteFields(earlier.Only, held.Only)
	if held.Op == connectors.OpUpdate {
		held.Op = earlier.Op
	}
}

// joinEvents makes a write stand for the one that it replaces too.
func (o *outbox) joinEvents(txn *state.Txn, held *heldWrite) {
	for _, from := range []tray{upserts, deletes} {
		if !o.used[from] {
			continue
		}
		if packed, found := txn.Get(o.spaces[from], "", held.id); found {
			joinEvents(o.unpack(txn, held.id, packed).Write, &held.Write)
		}
	}
}

// The flags of a packed write, above its Op.
const (
	flagDelete = 1 << (iota + 8)
	flagStored
	flagNew
	flagOnly
)

func (o *outbox) pack(txn *state.Txn, held heldWrite) []byte {
	flags := int64(held.Op)
	for flag, set := range [...]bool{held.Delete, held.Stored, held.New, held.Only != nil} {
		if set {
			flags |= flagDelete << flag
		}
	}
	relation := ""
	if held.origin.relation != nil {
		relation = held.origin.relation.ID
	}
	only := connectors.Record{Names: held.Only, Values: make([]connectors.Value, len(held.Only))}
	values := append(make([]connectors.Value, 0, 9), connectors.Array(held.Key), connectors.Object(held.Row), connectors.Int(flags), connectors.Object(only),
		connectors.Int(int64(len(o.target.Outbox.Alterations))),
		connectors.Text(relation), connectors.Array(held.origin.key), connectors.Int(int64(held.origin.attempts)))
	if held.Event != nil && held.Event.Before.Names != nil {
		values = append(values, connectors.Object(held.Event.Before))
	}
	return txn.Pack(values...)
}

func (o *outbox) unpack(txn *state.Txn, id string, packed []byte) heldWrite {
	const array, object, number = connectors.KindArray, connectors.KindObject, connectors.KindInt
	values, ok := txn.Unpack(packed, array, object, number, object, number, connectors.KindText, array, number)
	if !ok {
		return heldWrite{}
	}
	flags := values[2].Int()
	held := heldWrite{id: id, Write: connectors.Write{
		Key: values[0].Array(), Row: values[1].Object(), Op: connectors.Op(flags), Delete: flags&flagDelete != 0, Stored: flags&flagStored != 0, New: flags&flagNew != 0,
	}}
	held.Event = o.target.eventOf(connectors.Record{})
	if held.Event != nil && len(values) > 8 && txn.Expect(values[8:], object) {
		held.Event.Before = values[8].Object()
	}
	only, alterations := values[3].Object(), o.target.Outbox.Alterations
	for _, change := range alterations[min(int(values[4].Int()), len(alterations)):] {
		held.Row, only = alteredRow(held.Row, change), alteredRow(only, change)
	}
	if flags&flagOnly != 0 {
		held.Only = append([]string{}, only.Names...)
	}
	if m := o.target.materializers[values[5].Text()]; m != nil {
		held.origin = origin{m.relation, values[6].Array(), int(values[7].Int())}
	}
	return held
}

// alteredRow is a row after its column has been renamed or dropped.
func alteredRow(row connectors.Record, change connectors.ColumnChange) connectors.Record {
	i := row.Index(change.From)
	switch {
	case i < 0 || change.From == "":
		return row
	case change.To.Name == "":
		return row.Without(change.From)
	}
	row.Names = slices.Clone(row.Names)
	row.Names[i] = change.To.Name
	return row
}

// eachPage reads what is committed of a tray, in the order of the keys. It may be called on any goroutine.
func (o *outbox) eachPage(from tray, visit func([]heldWrite) error) error {
	t := o.target
	limit := pageRows
	if t.Write.Tuning.Batch > 0 {
		limit = t.Write.Tuning.Batch
	}
	for pages := new(state.Pager); o.used[from] && pages.More(); {
		var page []heldWrite
		err := t.config.Store.Update(func(txn *state.Txn) error {
			bytes := 0
			for id, packed := range pages.Next(txn, o.spaces[from], limit) {
				if bytes >= connectors.MaxBatchBytes {
					break
				}
				page, bytes = append(page, o.unpack(txn, id, packed)), bytes+len(packed)
			}
			return nil
		})
		if err == nil && page != nil {
			err = visit(page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setOf makes a page ready to be sent.
func (o *outbox) setOf(page []heldWrite) *writeSet {
	set := &writeSet{target: o.target, writes: make([]connectors.Write, len(page)), origins: make([]origin, len(page)), rejections: make([]error, len(page))}
	for i, held := range page {
		set.writes[i], set.origins[i] = held.Write, held.origin
	}
	return set
}

// dropUnmarked removes the upserts from before a reload, of rows that it has not brought.
func (o *outbox) dropUnmarked() error {
	t := o.target
	return o.eachPage(upserts, func(page []heldWrite) error {
		return t.config.Store.Update(func(txn *state.Txn) error {
			for _, held := range page {
				if !txn.Has(t.seen, "", connectors.StoredKey(t.handle, held.Key).ID()) {
					txn.Delete(o.spaces[upserts], "", held.id)
				}
			}
			return nil
		})
	})
}
