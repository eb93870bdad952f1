package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/btree"
)

const indexDegree = 16

// entry is a key within a space, and its value, which is nil for a delete.
type entry struct {
	key   string
	value []byte
}

func byKey(a, b entry) int { return strings.Compare(a.key, b.key) }

// changes is what a transaction does to one space. A load reads few of the
// spaces that it writes, so the changes are a plain list until one is looked for.
type changes struct {
	cleared bool
	// log has the changes in order. It is all that a commit reads.
	log []entry
	// index has the last change to each key among the first indexed of log.
	// Only the chain's goroutine touches it.
	index   *btree.BTreeG[entry]
	indexed int
}

func (c *changes) sorted() *btree.BTreeG[entry] {
	if c.index == nil {
		c.index = btree.NewG(indexDegree, func(a, b entry) bool { return a.key < b.key })
	}
	for ; c.indexed < len(c.log); c.indexed++ {
		c.index.ReplaceOrInsert(c.log[c.indexed])
	}
	return c.index
}

func (c *changes) get(key string) (value []byte, changed bool) {
	found, changed := c.sorted().Get(entry{key: key})
	return found.value, changed
}

// appendGroup appends the changed entries of a group, from the key first on.
func (c *changes) appendGroup(entries []entry, group, first string) []entry {
	c.sorted().AscendGreaterOrEqual(entry{key: first}, func(e entry) bool {
		if !strings.HasPrefix(e.key, group) {
			return false
		}
		entries = append(entries, e)
		return true
	})
	return entries
}

func (c *changes) size() (bytes int) {
	const overhead = 16
	for _, e := range c.log {
		bytes += overhead + len(e.key) + len(e.value)
	}
	return bytes
}

// addTo adds the changes in key order, since Pebble inserts a sorted run much
// faster than scattered keys. Of two changes to a key, the later one wins.
func (c *changes) addTo(batch *pebble.Batch, space Space) {
	if c.cleared {
		_ = batch.DeleteRange([]byte(space), prefixEnd(string(space)), nil) // only an indexed batch can fail
	}
	order := make([]int32, len(c.log))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(strings.Compare(c.log[a].key, c.log[b].key), int(a-b))
	})
	key := []byte(space)
	for _, i := range order {
		key = append(key[:len(space)], c.log[i].key...)
		if c.log[i].value == nil {
			_ = batch.Delete(key, nil)
		} else {
			_ = batch.Set(key, c.log[i].value, nil)
		}
	}
}
