package state

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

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

// changes is what a transaction does to one space. A load writes most spaces in key order, or
// never reads them. So the changes are a plain list, until one is looked for in a list that is not sorted.
//
// Any number of goroutines may read, while none adds.
type changes struct {
	cleared bool
	// log has the changes in order. It is all that a commit reads.
	log []entry
	// unsorted means that some key of log is not above the one before it.
	unsorted bool
	// index has the last change to each key among the first indexed of log.
	index    *btree.BTreeG[entry]
	indexed  atomic.Int64
	indexing sync.Mutex
}

func (c *changes) add(entries ...entry) {
	if len(c.log)+len(entries) > cap(c.log) {
		c.log = slices.Grow(c.log, len(c.log)+len(entries)) // append would grow a long list by only a quarter
	}
	for _, e := range entries {
		c.unsorted = c.unsorted || len(c.log) > 0 && e.key <= c.log[len(c.log)-1].key
		c.log = append(c.log, e)
	}
}

func (c *changes) sorted() *btree.BTreeG[entry] {
	if int(c.indexed.Load()) == len(c.log) {
		return c.index
	}
	c.indexing.Lock()
	defer c.indexing.Unlock()
	if c.index == nil {
		c.index = btree.NewG(indexDegree, func(a, b entry) bool { return a.key < b.key })
	}
	for _, e := range c.log[c.indexed.Load():] {
		c.index.ReplaceOrInsert(e)
	}
	c.indexed.Store(int64(len(c.log)))
	return c.index
}

// ascend visits the last change to each key from first on, until visit returns false.
func (c *changes) ascend(first string, visit func(entry) bool) {
	if c.unsorted {
		c.sorted().AscendGreaterOrEqual(entry{key: first}, visit)
		return
	}
	for i := c.search(first); i < len(c.log) && visit(c.log[i]); {
		i++
	}
}

// search finds the first key of a sorted log that is not below first.
func (c *changes) search(first string) int {
	if len(c.log) == 0 || first > c.log[len(c.log)-1].key {
		return len(c.log)
	}
	i, _ := slices.BinarySearchFunc(c.log, entry{key: first}, byKey)
	return i
}

func (c *changes) get(key string) (value []byte, changed bool) {
	if c.unsorted {
		found, changed := c.sorted().Get(entry{key: key})
		return found.value, changed
	}
	if i := c.search(key); i < len(c.log) && c.log[i].key == key {
		return c.log[i].value, true
	}
	return nil, false
}

// appendGroup appends the changed entries of a group, from the key first on.
func (c *changes) appendGroup(entries []entry, group, first string) []entry {
	c.ascend(first, func(e entry) bool {
		if !strings.HasPrefix(e.key, group) {
			return false
		}
		entries = append(entries, e)
		return true
	})
	return entries
}

// size is about what the changes take in a batch.
func (c *changes) size(space Space) (bytes int) {
	const overhead = 8
	for _, e := range c.log {
		bytes += overhead + len(space) + len(e.key) + len(e.value)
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
	if c.unsorted {
		slices.SortFunc(order, func(a, b int32) int {
			return cmp.Or(strings.Compare(c.log[a].key, c.log[b].key), int(a-b))
		})
	}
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
