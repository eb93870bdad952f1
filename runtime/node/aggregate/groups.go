package aggregate

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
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

	// pending has the contributions of the batch in hand, in order.
	pending [][]contribution
	seed    maphash.Seed
}

type group struct {
	id    string
	key   connectors.Key
	rows  int64
	calls []accumulator

	// place is that of its first contribution in the batch.
	place          int
	stored, folded bool
	level          urgency
	// before is the digest of the result when level was first above giveNever.
	before [sha256.Size]byte
}

var totalKey = connectors.Key{connectors.Int(1)}

func newGroups(s spaces, grouping sqlexpr.Grouping, names []string) *groups {
	return &groups{
		Grouping: grouping, names: names, seed: maphash.MakeSeed(),
		entries: s.named("groups"), members: s.named("members"), seen: s.named("seen"),
	}
}

func (gs *groups) isTotal() bool { return len(gs.Keys) == 0 }

// settle shares out the groups among the cores, and gives them in the order in which the batch came to them.
func (gs *groups) settle(txn *state.Txn, give func(dataflow.Change)) {
	count := 0
	for _, some := range gs.pending {
		count += len(some)
	}
	workers, due := dataflow.Workers(count), make([]*dataflow.Change, count)
	txn.Parallel(workers, func(worker int, txn *state.Txn) {
		isOwn := func(id string) bool {
			return workers == 1 || maphash.String(gs.seed, id)%uint64(workers) == uint64(worker)
		}
		var entry []connectors.Value
		for _, g := range gs.fold(txn, isOwn) {
			entry = gs.store(txn, g, entry[:0])
			if g.level == giveNever {
				continue
			}
			change := gs.result(txn, g)
			if g.level.due(&change, g.stored || gs.isTotal(), digest(change) != g.before) {
				due[g.place] = &change
			}
		}
	})
	gs.pending = nil
	for _, change := range due {
		if change != nil {
			give(*change)
		}
	}
}

// fold takes the pending contributions to some of the groups, and lists those.
func (gs *groups) fold(txn *state.Txn, isOwn func(id string) bool) (touched []*group) {
	byID, place := map[string]*group{}, -1
	var rowID []byte
	for _, some := range gs.pending {
		for i := range some {
			c := &some[i]
			place++
			if !isOwn(c.group) {
				continue
			}
			g := byID[c.group]
			if g == nil {
				g = gs.load(txn, c.group, c.key)
				g.place, byID[c.group], touched = place, g, append(touched, g)
			}
			if g.level == giveNever && c.level != giveNever && c.level != giveAlways {
				g.before = digest(gs.result(txn, g))
			}
			g.level = max(g.level, c.level)
			if c.sign != 0 {
				rowID = c.in.appendRowID(rowID[:0], c.id, int(c.row))
				g.fold(txn, c, rowID)
			}
		}
	}
	return touched
}

func (g *group) fold(txn *state.Txn, c *contribution, rowID []byte) {
	g.rows += int64(c.sign)
	g.folded = true
	for i, call := range g.calls {
		if !c.args[i].IsNull() {
			call.fold(txn, c.args[i], rowID, int64(c.sign))
		}
	}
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

// store takes a buffer, and gives it back.
func (gs *groups) store(txn *state.Txn, g *group, entry []connectors.Value) []connectors.Value {
	switch {
	case g.folded && g.rows > 0:
		entry = append(entry, connectors.Array(g.key), connectors.Int(g.rows))
		for _, call := range g.calls {
			entry = call.save(txn, entry)
		}
		txn.Set(gs.entries, "", g.id, txn.Pack(entry...))
	case g.folded && g.stored:
		txn.Delete(gs.entries, "", g.id)
	}
	return entry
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
