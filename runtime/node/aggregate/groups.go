package aggregate

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/state"
)

// groups is the summary of a group_by and an aggregate.
//
// An entry of an input's index is the key, and then for each row the ID of its group and
// the argument of each call. A group's entry is its key, its number of rows, and the state of each call.
type groups struct {
	sqlexpr.Grouping
	names   []string
	entries state.Space
	// members and seen have what the calls keep for each value.
	members, seen state.Space

	// touched has the groups of the batch in hand, and byID finds them.
	touched []*group
	byID    map[string]*group

	packer state.Packer
	// These are buffers.
	entry, keys []connectors.Value
	id          []byte
}

type group struct {
	id    string
	key   connectors.Key
	rows  int64
	calls []accumulator

	stored, folded bool
	level          urgency
	// before is the digest of the result when level was first above giveNever.
	before [sha256.Size]byte
}

var totalKey = connectors.Key{connectors.Int(1)}

func newGroups(s spaces, grouping sqlexpr.Grouping, names []string) *groups {
	return &groups{
		Grouping: grouping, names: names, byID: map[string]*group{},
		entries: s.named("groups"), members: s.named("members"), seen: s.named("seen"),
	}
}

func (gs *groups) isTotal() bool { return len(gs.Keys) == 0 }

func (gs *groups) put(txn *state.Txn, in *input, change *dataflow.Change, level urgency) error {
	if err := gs.evaluate(change); err != nil {
		return err
	}
	var packed []byte
	if !change.IsDelete() {
		packed = gs.packer.Pack(gs.entry...)
	}
	if level == giveAlways && gs.isTotal() {
		gs.touch(txn, totalKey.ID(), nil, level)
	}
	old, known := txn.Get(in.index, "", change.ID)
	if bytes.Equal(old, packed) && level != giveAlways {
		return nil
	}
	if known {
		if entry, ok := txn.Unpack(old, connectors.KindArray); ok {
			gs.fold(txn, in, change.ID, entry[1:], -1, level)
		}
	}
	if packed != nil {
		gs.fold(txn, in, change.ID, gs.entry[1:], +1, level)
		txn.Set(in.index, "", change.ID, packed)
	} else if known {
		txn.Delete(in.index, "", change.ID)
	}
	return nil
}

// evaluate fills entry with a change's entry in the index, and keys with the groups of its rows.
func (gs *groups) evaluate(change *dataflow.Change) error {
	gs.entry, gs.keys = append(gs.entry[:0], connectors.Array(change.Key)), gs.keys[:0]
	for _, row := range change.Rows {
		gs.id = gs.id[:0]
		if gs.isTotal() {
			gs.id = connectors.AppendKey(gs.id, totalKey[0])
		}
		for i := range gs.Keys {
			v, err := gs.Keys[i].Eval(row.Record)
			if err != nil {
				return fmt.Errorf("group_by: %w", err)
			}
			gs.keys, gs.id = append(gs.keys, v), connectors.AppendKey(gs.id, v)
		}
		gs.entry = append(gs.entry, connectors.Bytes(gs.id))
		for i := range gs.Calls {
			v, err := gs.Calls[i].Argument(row.Record)
			if err != nil {
				return fmt.Errorf("aggregate: %w", err)
			}
			gs.entry = append(gs.entry, v)
		}
	}
	return nil
}

// fold adds the rows that have just been evaluated to their groups, or with a sign of -1 takes stored rows out.
func (gs *groups) fold(txn *state.Txn, in *input, id string, rows []connectors.Value, sign int64, level urgency) {
	width := 1 + len(gs.Calls)
	for row := range len(rows) / width {
		var key connectors.Key
		if sign > 0 {
			key = gs.keys[row*len(gs.Keys):][:len(gs.Keys)]
		}
		g := gs.touch(txn, rows[row*width].Text(), key, level)
		g.rows += sign
		g.folded = true
		gs.id = in.appendRowID(gs.id[:0], id, row)
		for i, call := range g.calls {
			if arg := rows[row*width+1+i]; !arg.IsNull() {
				call.fold(txn, arg, gs.id, sign)
			}
		}
	}
}

// touch brings a group into the batch. It needs the key only if the group may be new.
func (gs *groups) touch(txn *state.Txn, id string, key connectors.Key, level urgency) *group {
	g := gs.byID[id]
	if g == nil {
		g = gs.load(txn, id, key)
		gs.byID[id], gs.touched = g, append(gs.touched, g)
	}
	if g.level == giveNever && level != giveNever && level != giveAlways {
		g.before = digest(gs.result(txn, g))
	}
	g.level = max(g.level, level)
	return g
}

func digest(change dataflow.Change) (sum [sha256.Size]byte) {
	switch {
	case change.Err != nil:
		return sha256.Sum256([]byte(change.Err.Error()))
	case change.IsDelete():
		return sum
	default:
		return sha256.Sum256(state.Pack(change.Rows[0].Record.Values...))
	}
}

func (gs *groups) load(txn *state.Txn, id string, key connectors.Key) *group {
	entry, _ := txn.GetValues(gs.entries, "", id)
	g := gs.restore(txn, id, entry)
	switch {
	case gs.isTotal():
		g.key = totalKey
	case !g.stored:
		g.key = slices.Clone(key)
	}
	return g
}

// restore makes an empty group of a nil entry.
func (gs *groups) restore(txn *state.Txn, id string, entry []connectors.Value) *group {
	g := &group{id: id, calls: make([]accumulator, len(gs.Calls))}
	for i := range g.calls {
		g.calls[i] = gs.newAccumulator(id, i)
	}
	if entry == nil || !txn.Expect(entry, connectors.KindArray, connectors.KindInt) {
		return g
	}
	g.key, g.rows, g.stored = entry[0].Array(), entry[1].Int(), true
	saved := &reader{txn, entry[2:]}
	for _, call := range g.calls {
		call.restore(saved)
	}
	return g
}

func (gs *groups) settle(txn *state.Txn, give func(dataflow.Change)) {
	for _, g := range gs.touched {
		gs.store(txn, g)
		if g.level == giveNever {
			continue
		}
		change := gs.result(txn, g)
		if g.level.due(&change, g.stored || gs.isTotal(), digest(change) != g.before) {
			give(change)
		}
	}
	clear(gs.byID)
	clear(gs.touched)
	gs.touched = gs.touched[:0]
}

func (gs *groups) store(txn *state.Txn, g *group) {
	switch {
	case g.folded && g.rows > 0:
		gs.entry = append(gs.entry[:0], connectors.Array(g.key), connectors.Int(g.rows))
		for _, call := range g.calls {
			gs.entry = call.save(txn, gs.entry)
		}
		txn.Set(gs.entries, "", g.id, gs.packer.Pack(gs.entry...))
	case g.folded && g.stored:
		txn.Delete(gs.entries, "", g.id)
	}
}

// result is a group's row, or its delete. It is rejected if an expression fails.
func (gs *groups) result(txn *state.Txn, g *group) dataflow.Change {
	change := dataflow.Change{ID: g.id, Key: g.key, Event: node.Event{Op: connectors.OpDelete}}
	if g.key == nil || g.rows == 0 && !gs.isTotal() {
		return change
	}
	values, err := gs.values(txn, g)
	if err != nil {
		change.Err = fmt.Errorf("aggregate: %w", err)
	}
	change.Event.Op = connectors.OpUpdate
	change.Rows = []node.Row{{Record: connectors.Record{Names: gs.names[:len(values)], Values: values}}}
	return change
}

// values gives only the key with an error.
func (gs *groups) values(txn *state.Txn, g *group) ([]connectors.Value, error) {
	slots := append(make([]connectors.Value, 0, len(gs.Keys)+len(gs.Calls)), g.key[:len(gs.Keys)]...)
	for _, call := range g.calls {
		v, err := call.result(txn)
		if err != nil {
			return g.key, err
		}
		slots = append(slots, v)
	}
	values := append(make([]connectors.Value, 0, len(gs.names)), g.key...)
	for i := range gs.Results {
		v, err := gs.Results[i].Eval(connectors.Record{Values: slots})
		if err != nil {
			return g.key, fmt.Errorf("%s: %w", gs.Results[i].Column.Name, err)
		}
		values = append(values, v)
	}
	return values, nil
}

func (gs *groups) read(txn *state.Txn, key connectors.Key) dataflow.Change {
	return gs.result(txn, gs.load(txn, key.ID(), key))
}

func (gs *groups) scan(txn *state.Txn, cursor []byte) iter.Seq2[dataflow.Change, []byte] {
	return func(yield func(dataflow.Change, []byte) bool) {
		if gs.isTotal() {
			yield(gs.read(txn, totalKey), nil)
			return
		}
		for id, packed := range txn.Scan(gs.entries, "", string(cursor)) {
			entry, _ := txn.Unpack(packed)
			if !yield(gs.result(txn, gs.restore(txn, id, entry)), []byte(id+"\x00")) {
				return
			}
		}
	}
}
