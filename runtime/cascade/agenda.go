package cascade

import (
	"slices"

	"tap/connectors"
	"tap/runtime/state"
)

// agenda is the work between the versions and the log's position. It is stored
// with that position, since to repeat a cascade on its own result would be wrong.
type agenda struct {
	// cascades is a stack, and is worked off before the next of the edits.
	cascades []cascade
	edits    []edit
	isStored bool
}

// edit is a [connectors.Edit] of a linked table.
type edit struct {
	table    *table
	old, new connectors.Key
	// later stands in for the columns that neither the log nor a version has.
	logged, later connectors.Record
	unchecked     bool
}

// cascade is the change of one parent, on its way through one link.
type cascade struct {
	link *link
	// group lists the children, which are done up to from. It is empty once all are.
	group, from string
	// to has the children's new values, and is nil if the parent was deleted.
	to    connectors.Key
	depth int64
}

// unknownGroup stands for the children of an inexact value, which cannot be listed.
const unknownGroup = "?"

func (a *agenda) isEmpty() bool { return len(a.cascades) == 0 && len(a.edits) == 0 }

func (a *agenda) save(txn *state.Txn, space state.Space) {
	if a.isEmpty() {
		if a.isStored {
			txn.Delete(space, "", "")
		}
		a.isStored = false
		return
	}
	var cascades, edits []connectors.Value
	for _, c := range a.cascades {
		cascades = append(cascades, connectors.Array([]connectors.Value{
			connectors.Text(c.link.child.name), connectors.Text(c.link.Name), connectors.BytesOf(c.group), connectors.BytesOf(c.from),
			connectors.Array(c.to), connectors.Int(c.depth),
		}))
	}
	for _, e := range a.edits {
		edits = append(edits, connectors.Array([]connectors.Value{
			connectors.Text(e.table.name), connectors.Array(e.old), connectors.Array(e.new),
			connectors.Object(e.table.linkedPart(e.logged)), connectors.Object(e.table.linkedPart(e.later)), connectors.Bool(e.unchecked),
		}))
	}
	txn.Set(space, "", "", state.Pack(connectors.Array(cascades), connectors.Array(edits)))
	a.isStored = true
}

func (t *table) linkedPart(row connectors.Record) (part connectors.Record) {
	for _, name := range t.columns {
		if i := row.Index(name); i >= 0 {
			part.Names, part.Values = append(part.Names, name), append(part.Values, row.Values[i])
		}
	}
	return part
}

// load leaves out the work on tables that are scanned afresh.
func (a *agenda) load(txn *state.Txn, space state.Space, tables map[string]*table) {
	const text, bytes, array, object = connectors.KindText, connectors.KindBytes, connectors.KindArray, connectors.KindObject
	lists, found := txn.GetValues(space, "", "", array, array)
	if !found {
		return
	}
	each := func(list connectors.Value, kinds []connectors.Kind, take func(*table, []connectors.Value)) {
		for _, item := range list.Array() {
			if !txn.Expect([]connectors.Value{item}, array) || !txn.Expect(item.Array(), kinds...) {
				return
			}
			if t := tables[item.Array()[0].Text()]; t != nil && !t.rebuilt {
				take(t, item.Array()[1:])
			}
		}
	}
	each(lists[0], []connectors.Kind{text, text, bytes, bytes, array, connectors.KindInt}, func(t *table, f []connectors.Value) {
		if i := slices.IndexFunc(t.parents, func(l *link) bool { return l.Name == f[0].Text() }); i >= 0 {
			a.cascades = append(a.cascades, cascade{t.parents[i], f[1].Text(), f[2].Text(), keyOrNil(f[3]), f[4].Int()})
		}
	})
	each(lists[1], []connectors.Kind{text, array, array, object, object, connectors.KindBool}, func(t *table, f []connectors.Value) {
		a.edits = append(a.edits, edit{t, keyOrNil(f[0]), keyOrNil(f[1]), f[2].Object(), f[3].Object(), f[4].Bool()})
	})
	a.isStored = true
	a.save(txn, space)
}

func keyOrNil(array connectors.Value) connectors.Key {
	if len(array.Array()) == 0 {
		return nil
	}
	return array.Array()
}
