package state

import (
	"bytes"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Get reads an entry. The caller must not change the value.
func (t *Txn) Get(space Space, group, member string) ([]byte, bool) {
	value, found := t.Peek(space, group, member)
	return bytes.Clone(value), found
}

// Has reports whether an entry exists.
func (t *Txn) Has(space Space, group, member string) bool {
	_, found := t.Peek(space, group, member)
	return found
}

// Peek is Get for a value that is needed only until the next read.
func (t *Txn) Peek(space Space, group, member string) ([]byte, bool) {
	key := group + member
	for _, layer := range t.layers {
		if changes := layer.spaces[space]; changes != nil {
			if value, changed := changes.get(key); changed || changes.cleared {
				return value, value != nil
			}
		}
	}
	reader := t.takeReader(space)
	if reader == nil {
		return nil, false
	}
	defer t.returnReader(space, reader)
	if !reader.find(key) {
		return nil, false
	}
	value, err := reader.ValueAndErr()
	t.Fail(err)
	return value, err == nil
}

// Scan lists a group's members in order, from the first that is not below from.
// A value is valid only until the next. The loop's body may use the
// transaction, and its writes do not show in this scan.
func (t *Txn) Scan(space Space, group, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		changed, cleared := t.pendingChanges(space, group, group+from)
		yieldChanged := func(e entry) bool { return e.value == nil || yield(e.key[len(group):], e.value) }
		if !cleared {
			for key, value := range t.stored(space, group, from) {
				shadowed := false
				for ; len(changed) > 0 && changed[0].key <= key; changed = changed[1:] {
					shadowed = changed[0].key == key
					if !yieldChanged(changed[0]) {
						return
					}
				}
				if !shadowed && !yield(key[len(group):], value) {
					return
				}
			}
		}
		for _, e := range changed {
			if !yieldChanged(e) {
				return
			}
		}
	}
}

// Pager lists a space in pages, each of which may be in a later transaction. The zero value starts at the beginning.
type Pager struct {
	from string
	done bool
}

// More is true until a page has reached the end of the space.
func (p *Pager) More() bool { return !p.done }

// Next lists at most limit entries. If the loop over it breaks, the next page begins with the entry that it broke at.
func (p *Pager) Next(txn *Txn, space Space, limit int) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		listed := 0
		for member, value := range txn.Scan(space, "", p.from) {
			if listed == limit || !yield(member, value) {
				p.from = member
				return
			}
			listed++
		}
		p.done = true
	}
}

// IsEmpty reports whether a group has no members.
func (t *Txn) IsEmpty(space Space, group string) bool {
	for range t.Scan(space, group, "") {
		return false
	}
	return true
}

// pendingChanges merges the uncommitted changes to one group in key order, and
// reports whether they hide all that is stored.
func (t *Txn) pendingChanges(space Space, group, first string) (changed []entry, cleared bool) {
	for _, layer := range t.layers {
		if changes := layer.spaces[space]; changes != nil {
			changed, cleared = changes.appendGroup(changed, group, first), changes.cleared
			if cleared {
				break
			}
		}
	}
	slices.SortStableFunc(changed, byKey)
	return slices.CompactFunc(changed, func(a, b entry) bool { return a.key == b.key }), cleared
}

// stored lists the committed keys of a group, without their space.
func (t *Txn) stored(space Space, group, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		reader := t.takeReader(space)
		if reader == nil {
			return
		}
		defer t.returnReader(space, reader)
		for found := reader.first(group, from); found; found = reader.next() {
			value, err := reader.ValueAndErr()
			t.Fail(err)
			if err != nil || !yield(string(reader.Key()[len(space):]), value) {
				return
			}
		}
	}
}

func (t *Txn) takeReader(space Space) *reader {
	if idle := t.readers[space]; len(idle) > 0 {
		t.readers[space] = idle[:len(idle)-1]
		return idle[len(idle)-1]
	}
	if t.chain.db == nil {
		return nil
	}
	iterator, err := t.chain.db.NewIter(&pebble.IterOptions{LowerBound: []byte(space), UpperBound: prefixEnd(string(space)), UseL6Filters: true})
	if err != nil {
		t.Fail(err)
		return nil
	}
	return &reader{Iterator: iterator, space: space}
}

func (t *Txn) returnReader(space Space, r *reader) {
	t.Fail(r.Error())
	t.readers[space] = append(t.readers[space], r)
}

// sequentialReads is how many in a row must ascend for the next to be taken for part of a load.
const sequentialReads = 16

// reader reads the committed entries of one space. A transaction reuses it,
// since making one costs more than a seek, and a seek just past the last one
// costs least. One that is older than a commit is still right, because that
// commit is among the transaction's layers.
//
// A read has a limit, which keeps it from stepping over the deletes of later keys.
type reader struct {
	*pebble.Iterator
	space Space
	// key and limit are the bounds of the latest read.
	key, limit []byte
	// ascents counts the latest reads that each began at or past the last one's limit.
	ascents int
	// atLimit means that the iterator, which is in that state, has given every key below limit and no other.
	atLimit bool
	state   pebble.IterValidityState
}

// aim sets the first key of a read, and reports whether the reads are sequential. The caller then sets limit.
func (r *reader) aim(group, from string) bool {
	r.key = append(append(append(r.key[:0], r.space...), group...), from...)
	r.ascents++
	if bytes.Compare(r.key, r.limit) < 0 {
		r.ascents = 0
	}
	return r.ascents >= sequentialReads
}

// find goes to a key, if it exists. Bloom filters are quickest for scattered keys, but make each seek start afresh.
func (r *reader) find(key string) bool {
	sequential := r.aim(key, "")
	r.limit, r.atLimit = append(append(r.limit[:0], r.key...), 0), false
	if !sequential {
		return r.SeekPrefixGE(r.key)
	}
	return r.SeekGEWithLimit(r.key, r.limit) == pebble.IterValid && bytes.Equal(r.Key(), r.key)
}

// first goes to a group's first member that is not below from. If that follows the last group, it takes no seek.
func (r *reader) first(group, from string) bool {
	follows := r.aim(group, from) && r.atLimit
	r.limit = endOf(append(r.limit[:0], r.key[:len(r.space)+len(group)]...))
	if follows && r.state == pebble.IterAtLimit {
		r.state = r.NextWithLimit(r.limit)
	}
	if !follows || r.state == pebble.IterValid && bytes.Compare(r.Key(), r.key) < 0 {
		r.state = r.SeekGEWithLimit(r.key, r.limit)
	}
	return r.isInGroup()
}

func (r *reader) next() bool {
	r.state = r.NextWithLimit(r.limit)
	return r.isInGroup()
}

func (r *reader) isInGroup() bool {
	r.atLimit = r.state != pebble.IterValid || bytes.Compare(r.Key(), r.limit) >= 0
	return !r.atLimit
}
