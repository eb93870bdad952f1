package lookup

import (
	"maps"
	"slices"

	"tap/runtime/state"
)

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
// use a child changed in this transaction, and then some of the backlog. It is
// called only once the children are loaded.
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
