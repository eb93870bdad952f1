package state

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Get reads an entry. The caller must not change the value.
func (t *Txn) Get(space Space, group, member string) ([]byte, bool) {
	key := string(space) + group + member
	for _, layer := range t.layers {
		if value, ok := layer.changes[key]; ok {
			return value, value != nil
		}
		if slices.Contains(layer.cleared, space) {
			return nil, false
		}
	}
	value, closer, err := t.db.Get([]byte(key))
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			t.Fail(err)
		}
		return nil, false
	}
	value = bytes.Clone(value)
	t.Fail(closer.Close())
	return value, true
}

// Scan lists a group's members in order, from the first that is not below from.
// A value is valid only until the next. The loop's body may use the
// transaction, and its writes do not show in this scan.
func (t *Txn) Scan(space Space, group, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		prefix := string(space) + group
		changes, cleared := t.pendingChanges(space, prefix, prefix+from)
		var changed []string
		if changes != nil {
			changed = slices.Sorted(maps.Keys(changes))
		}
		stored := t.stored(prefix, from)
		if cleared {
			stored = func(func(string, []byte) bool) {}
		}
		yieldChanged := func(key string) bool { return changes[key] == nil || yield(key[len(prefix):], changes[key]) }
		for key, value := range stored {
			for ; len(changed) > 0 && changed[0] <= key; changed = changed[1:] {
				if !yieldChanged(changed[0]) {
					return
				}
			}
			if _, shadowed := changes[key]; !shadowed && !yield(key[len(prefix):], value) {
				return
			}
		}
		for _, key := range changed {
			if !yieldChanged(key) {
				return
			}
		}
	}
}

// IsEmpty reports whether a group has no members.
func (t *Txn) IsEmpty(space Space, group string) bool {
	for range t.Scan(space, group, "") {
		return false
	}
	return true
}

// pendingChanges merges the uncommitted changes to one group, and reports
// whether they hide all that is stored.
func (t *Txn) pendingChanges(space Space, prefix, first string) (changes map[string][]byte, cleared bool) {
	for _, layer := range t.layers {
		for _, key := range layer.members[prefix] {
			if _, newer := changes[key]; newer || key < first {
				continue
			}
			if changes == nil {
				changes = map[string][]byte{}
			}
			changes[key] = layer.changes[key]
		}
		if slices.Contains(layer.cleared, space) {
			return changes, true
		}
	}
	return changes, false
}

// stored lists committed keys. Iterators are reused, since making one costs
// more than a seek. One that is older than a commit is still right, because
// that commit is among the transaction's layers.
func (t *Txn) stored(prefix, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var iterator *pebble.Iterator
		if last := len(t.iterators) - 1; last >= 0 {
			iterator, t.iterators = t.iterators[last], t.iterators[:last]
		} else {
			var err error
			if iterator, err = t.db.NewIter(nil); err != nil {
				t.Fail(err)
				return
			}
		}
		defer func() {
			t.Fail(iterator.Error())
			t.iterators = append(t.iterators, iterator)
		}()
		start := []byte(prefix + from)
		iterator.SetBounds(start, prefixEnd(prefix))
		for iterator.SeekGE(start); iterator.Valid(); iterator.Next() {
			value, err := iterator.ValueAndErr()
			t.Fail(err)
			if err != nil || !yield(string(iterator.Key()), value) {
				return
			}
		}
	}
}
