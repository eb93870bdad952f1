package lookup

import (
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/state"
)

const (
	// heldUse stands in for the uses of a root that waits to be built.
	heldUse = "\xff\xff"
	// everyUse is only ever stale, and has every root for a user.
	everyUse = "\xff\xfe"
)

// Join runs adjacent lookups. One goroutine uses it, and calls it for each
// transaction in this order: PutChild, then Build, Hold and Remove, then Stale.
//
// A use is a lookup's number followed by a join key. The stored entries are:
//
//	roots  root id        → its key, its rows before the join, and its uses
//	users  use, root id   → nothing
//	stale  use            → nothing; its users may not be in the target yet
//
// In a lean store, a use whose join key is the root's own id has no entry in users.
type Join struct {
	Forms Forms

	children []child
	// live is false in a flow with no changes to follow, which needs no roots.
	live                bool
	lean                bool
	roots, users, stale state.Space
	cache               *Cache
	packer              state.Packer

	// touched has the uses whose children changed in this transaction.
	touched map[string]bool
	backlog backlog
}

// Root is a source row as it reached the join.
type Root struct {
	ID   string
	Key  connectors.Key
	Rows []node.Row
}

// NewJoin keeps its state under name.
func NewJoin(name string, lookups []Lookup, live bool, format state.Format, cache *Cache) *Join {
	j := &Join{
		lean: format >= state.FormatLean, cache: cache,
		live: live, touched: map[string]bool{}, backlog: backlog{pending: live},
		roots: state.Named(name + "/roots"), users: state.Named(name + "/users"), stale: state.Named(name + "/stale"),
	}
	for i, lookup := range lookups {
		j.children = append(j.children, child{
			Lookup: lookup, inID: lookup.byKey || lookup.byKeyStart && j.lean, usePrefix: string([]byte{byte(i >> 8), byte(i)}),
			rows: state.Named(fmt.Sprintf("%s/%d/rows", name, i)), joinKeys: state.Named(fmt.Sprintf("%s/%d/join keys", name, i)),
		})
	}
	return j
}

// RootIndex is the space whose members are the ids of the stored roots. Each
// entry's first value is the root's key, as an array.
func (j *Join) RootIndex() state.Space { return j.roots }

// Build stores a root, and returns its rows with every match embedded. A root
// that it rejects is stored too, so a change to a child tries it again. It may return [ErrUnfolded].
func (j *Join) Build(txn *state.Txn, root Root) ([]node.Row, error) {
	rows, uses, err := j.embedAll(txn, root)
	if j.live && !errors.Is(err, ErrUnfolded) {
		_, before, _ := j.load(txn, root.ID)
		j.store(txn, root, before, uses)
	}
	return rows, err
}

// Survey only notes what Build will want folded first.
func (j *Join) Survey(txn *state.Txn, root Root) {
	_, _, _ = j.embedAll(txn, root) // Build gives the error
}

// SurveyStored is Survey for a root that Stale named.
func (j *Join) SurveyStored(txn *state.Txn, id string) {
	root, _, _ := j.load(txn, id)
	j.Survey(txn, root)
}

// Hold stores a root that cannot be built yet. Stale gives it back.
func (j *Join) Hold(txn *state.Txn, root Root) {
	_, before, _ := j.load(txn, root.ID)
	j.store(txn, root, before, []string{heldUse})
	j.postpone(txn, heldUse)
}

// HoldStored is Hold for a root that Stale named.
func (j *Join) HoldStored(txn *state.Txn, id string) {
	root, _, _ := j.load(txn, id)
	j.Hold(txn, root)
}

// Remove forgets a root.
func (j *Join) Remove(txn *state.Txn, id string) {
	if !j.live {
		return
	}
	if _, before, ok := j.load(txn, id); ok {
		j.moveUses(txn, id, before, nil)
		txn.Delete(j.roots, "", id)
	}
}

// Rebuild is Build for a root that Stale named.
func (j *Join) Rebuild(txn *state.Txn, id string) (Root, error) {
	root, before, _ := j.load(txn, id)
	rows, uses, err := j.embedAll(txn, root)
	if !slices.Equal(before, uses) && !errors.Is(err, ErrUnfolded) {
		j.store(txn, root, before, uses)
	}
	root.Rows = rows
	return root, err
}

// embedAll also returns the sorted uses: every join key that it looked for,
// found or not, since a child may arrive later.
func (j *Join) embedAll(txn *state.Txn, root Root) (joined []node.Row, uses []string, err error) {
	joined, uses = slices.Clone(root.Rows), make([]string, 0, 2*len(j.children))
	misses := j.Forms.misses
	for i := range j.children {
		c := &j.children[i]
		find := c.matcher(&j.Forms, func(joinKey string) []connectors.Value {
			uses = append(uses, c.usePrefix+joinKey)
			if joinKey == root.ID {
				return c.matches(txn, joinKey) // no other root is likely to want these
			}
			return j.cache.matches(txn, c, joinKey)
		})
		for r := 0; r < len(joined) && err == nil; r++ {
			joined[r].Record, err = c.embed(joined[r].Record, c.path, c.parentPaths, make(connectors.Key, len(c.parentPaths)), find)
		}
	}
	if j.Forms.misses != misses {
		return nil, nil, ErrUnfolded
	}
	slices.Sort(uses)
	return joined, slices.Compact(uses), err
}

func (j *Join) store(txn *state.Txn, root Root, before, uses []string) {
	j.moveUses(txn, root.ID, before, uses)
	rows := make([]connectors.Value, 0, 2*len(root.Rows))
	for _, row := range root.Rows {
		rows = append(rows, connectors.Object(row.Record), connectors.Bool(row.Placeholder))
	}
	packedUses := make([]connectors.Value, len(uses))
	for i, use := range uses {
		packedUses[i] = connectors.BytesOf(use)
	}
	txn.Set(j.roots, "", root.ID, j.packer.Pack(connectors.Array(root.Key), connectors.Array(rows), connectors.Array(packedUses)))
}

func (j *Join) load(txn *state.Txn, id string) (root Root, uses []string, ok bool) {
	root.ID = id
	entry, ok := txn.GetValues(j.roots, "", id, connectors.KindArray, connectors.KindArray, connectors.KindArray)
	if !ok {
		return root, nil, false
	}
	root.Key = entry[0].Array()
	for pair := range slices.Chunk(entry[1].Array(), 2) {
		if !txn.Expect(pair, connectors.KindObject, connectors.KindBool) {
			return root, nil, false
		}
		root.Rows = append(root.Rows, node.Row{Record: pair[0].Object(), Placeholder: pair[1].Bool()})
	}
	for _, use := range entry[2].Array() {
		uses = append(uses, use.Text())
	}
	return root, uses, true
}

func (j *Join) isIndexed(use, id string) bool { return !j.lean || joinKeyIn(use) != id }

func joinKeyIn(use string) string { return use[min(len(use), len(heldUse)):] }

// moveUses updates the users index from one sorted list of uses to another.
func (j *Join) moveUses(txn *state.Txn, id string, before, after []string) {
	for _, use := range before {
		if _, kept := slices.BinarySearch(after, use); !kept && j.isIndexed(use, id) {
			txn.Delete(j.users, use, id)
		}
	}
	for _, use := range after {
		if _, had := slices.BinarySearch(before, use); !had && j.isIndexed(use, id) {
			txn.Set(j.users, use, id, nil)
		}
	}
}
