package lookup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/state"
)

const (
	// heldUse stands in for the uses of a root that waits to be built.
	heldUse = "\xff\xff"
	// everyUse is only ever stale, and has every root for a user.
	everyUse = "\xff\xfe"
)

// Join is the operator for adjacent lookups. Its first input is the roots, and each of the others is the child of one lookup.
//
// A use is a lookup's number followed by a join key. The stored entries are:
//
//	roots  root id        → its key, its rows before the join, its uses, and any [reading]
//	users  use, root id   → nothing
//	stale  use            → nothing; its users may not be in the target yet
//
// A use whose join key is the root's own id has no entry in users. A join that is not live stores only the roots that it holds.
type Join struct {
	Options
	children            []child
	roots, users, stale state.Space
	forms               forms
	call                func(ctx context.Context, what string, do func(context.Context) error) error
	shapes              shapes
	// builders has one for each goroutine, made on first use.
	builders []*builder

	// touched has the uses whose children changed in this transaction.
	touched map[string]bool
	backlog backlog
	size    batchSize
	// caughtUp means that the children have been whole at some time since they were loaded.
	caughtUp bool
}

// Options are what a join must know of its flow.
type Options struct {
	// Live means that a child may change after its roots have been read, so that those must be stored.
	Live bool
	// ChangesOnly means that the targets get only what changes, as under only_cdc().
	ChangesOnly bool
	Cache       *Cache
}

// root is a source row as it reached the join.
type root struct {
	id   string
	key  connectors.Key
	rows []node.Row
	// reading is nil unless the root is held, and came from a snapshot.
	reading *reading
}

// reading is what the change of a held root said about its snapshot, and says again when the root is built.
type reading struct {
	isNew, swept, silent bool
	attempts             int
}

// Spaces lists where a join keeps its roots, users, stale uses and shapes.
func Spaces(name string) []state.Space {
	return []state.Space{state.Named(name + "/roots"), state.Named(name + "/users"), state.Named(name + "/stale"), state.Named(name + "/shapes")}
}

// ChildSpaces lists where it keeps the rows, the join keys and the shapes of one child.
func ChildSpaces(name string, i int) []state.Space {
	name = fmt.Sprintf("%s/%d", name, i)
	return []state.Space{state.Named(name + "/rows"), state.Named(name + "/join keys"), state.Named(name + "/shapes")}
}

// NewJoin keeps its state under name.
func NewJoin(env dataflow.Env, name string, lookups []Lookup, options Options) *Join {
	own := Spaces(name)
	j := &Join{
		Options: options, call: env.Call, touched: map[string]bool{}, backlog: backlog{pending: true}, size: batchSize{room: BatchRoots},
		roots: own[0], users: own[1], stale: own[2], shapes: shapes{space: own[3]},
	}
	for i, lookup := range lookups {
		spaces := ChildSpaces(name, i)
		j.children = append(j.children, child{
			Lookup: lookup, inID: lookup.byKey || lookup.byKeyStart, usePrefix: string([]byte{byte(i >> 8), byte(i)}),
			rows: spaces[0], joinKeys: spaces[1], shapes: shapes{space: spaces[2]},
		})
	}
	return j
}

// hold stores a root that cannot be built yet. Once [heldUse] is postponed, takeStale gives it back.
func (b *builder) hold(r root) {
	_, before, _ := b.load(b.txn, r.id)
	b.store(r, before, []string{heldUse})
}

func (b *builder) remove(id string) {
	if !b.Live && !b.backlog.pending {
		return
	}
	if _, before, ok := b.load(b.txn, id); ok {
		b.drop(id, before)
	}
}

func (b *builder) drop(id string, uses []string) {
	b.moveUses(b.txn, id, uses, nil)
	b.txn.Delete(b.roots, "", id)
}

func (b *builder) store(r root, before, uses []string) {
	b.moveUses(b.txn, r.id, before, uses)
	b.values = b.values[:0]
	for _, row := range r.rows {
		b.values = append(b.shapes.appendRow(b.values, row.Record), connectors.Bool(row.Placeholder))
	}
	rows := len(b.values)
	for _, use := range uses {
		b.values = append(b.values, connectors.BytesOf(use))
	}
	entry := []connectors.Value{connectors.Array(r.key), connectors.Array(b.values[:rows]), connectors.Array(b.values[rows:])}
	if read := r.reading; read != nil {
		entry = append(entry, connectors.Bool(read.isNew), connectors.Bool(read.swept), connectors.Bool(read.silent), connectors.Int(int64(read.attempts)))
	}
	b.txn.Set(b.roots, "", r.id, b.txn.Pack(entry...))
}

func (j *Join) load(txn *state.Txn, id string) (r root, uses []string, ok bool) {
	r.id = id
	entry, ok := txn.GetValues(j.roots, "", id, connectors.KindArray, connectors.KindArray, connectors.KindArray)
	if !ok {
		return r, nil, false
	}
	r.key = entry[0].Array()
	for rest := entry[1].Array(); len(rest) > 0; rest = rest[1:] {
		var row connectors.Record
		row, rest = j.shapes.takeRow(txn, rest)
		if !txn.Expect(rest, connectors.KindBool) {
			return r, nil, false
		}
		r.rows = append(r.rows, node.Row{Record: row, Placeholder: rest[0].Bool()})
	}
	for _, use := range entry[2].Array() {
		uses = append(uses, use.Text())
	}
	if rest := entry[3:]; len(rest) > 0 && txn.Expect(rest, connectors.KindBool, connectors.KindBool, connectors.KindBool, connectors.KindInt) {
		r.reading = &reading{isNew: rest[0].Bool(), swept: rest[1].Bool(), silent: rest[2].Bool(), attempts: int(rest[3].Int())}
	}
	return r, uses, true
}

func isIndexed(use, id string) bool { return joinKeyIn(use) != id }

func joinKeyIn(use string) string { return use[min(len(use), len(heldUse)):] }

// moveUses updates the users index from one sorted list of uses to another.
func (j *Join) moveUses(txn *state.Txn, id string, before, after []string) {
	for _, use := range before {
		if _, kept := slices.BinarySearch(after, use); !kept && isIndexed(use, id) {
			txn.Delete(j.users, use, id)
		}
	}
	for _, use := range after {
		if _, had := slices.BinarySearch(before, use); !had && isIndexed(use, id) {
			txn.Set(j.users, use, id, nil)
		}
	}
}

// backlog is the place reached among the stale uses that did not fit into the
// transaction that touched them. After a restart it begins again.
type backlog struct {
	pending bool
	// use is being worked through, and from is its next root.
	use, from string
	// again means that use was touched after its first roots were rebuilt.
	again bool
}

// takeStale names about limit roots to rebuild, perhaps with repeats: those that
// use a child changed in this transaction, and then some of the backlog. The
// others join the backlog.
//
// A use is marked stale before the target is written, and unmarked with the
// commit. A replay may see other child rows than the first try did, and the
// mark still leads it to every document that the first try may have written.
func (j *Join) takeStale(txn *state.Txn, limit int) []string {
	var ids []string
	for _, use := range slices.Sorted(maps.Keys(j.touched)) {
		users, next := j.usersOf(txn, use, "", limit-len(ids))
		if next != "" {
			j.postpone(txn, use)
		} else if len(users) > 0 {
			txn.SetEarly(j.stale, "", use, nil)
			txn.Delete(j.stale, "", use)
			ids = append(ids, users...)
		}
	}
	clear(j.touched)
	if j.backlog.pending && len(ids) < limit {
		ids = append(ids, j.drain(txn, limit-len(ids))...)
	}
	return ids
}

func (j *Join) postpone(txn *state.Txn, use string) {
	// Early, because the new child rows also show in documents built for other reasons.
	txn.SetEarly(j.stale, "", use, nil)
	j.backlog.pending = true
	j.backlog.again = j.backlog.again || j.backlog.use == use && j.backlog.from != ""
}

// drain takes the stale uses in turn, so that one which keeps changing does not
// hold up the others, and reaches its own last root before it starts again.
func (j *Join) drain(txn *state.Txn, limit int) []string {
	var ids []string
	b := &j.backlog
	for use := range txn.Scan(j.stale, "", b.use) {
		if use != b.use {
			*b = backlog{pending: true, use: use}
		}
		users, next := j.usersOf(txn, use, b.from, limit-len(ids))
		ids = append(ids, users...)
		b.from = next
		if next != "" {
			return ids
		}
		if !b.again {
			txn.Delete(j.stale, "", use)
		}
		// A use with no users counts too, to bound the transaction.
		limit--
		if len(ids) >= limit {
			*b = backlog{pending: true, use: use + "\x00"}
			return ids
		}
	}
	*b = backlog{pending: !txn.IsEmpty(j.stale, "")}
	return ids
}

// usersOf lists at most limit roots, and gives the next one if there are more.
func (j *Join) usersOf(txn *state.Txn, use, from string, limit int) (ids []string, next string) {
	if id := joinKeyIn(use); from == "" && !isIndexed(use, id) {
		if _, uses, _ := j.load(txn, id); slices.Contains(uses, use) {
			if limit <= 0 {
				return nil, id
			}
			ids = append(ids, id)
		}
	}
	users := txn.Scan(j.users, use, from)
	if use == everyUse {
		users = txn.Scan(j.roots, "", from)
	}
	for id := range users {
		if len(ids) >= limit {
			return ids, id
		}
		ids = append(ids, id)
	}
	return ids, ""
}
