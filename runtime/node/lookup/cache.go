package lookup

import (
	"tap/connectors"
	"tap/runtime/state"
)

const (
	// generationBytes is half of what a cache holds.
	generationBytes = 10 << 20
	entryOverhead   = 100
)

// Cache keeps the decoded rows under the join keys that were used lately. The
// joins of one chain of transactions share it, and the zero Cache is ready for use.
type Cache struct {
	// recent becomes older once it is full, and what older had is then dropped.
	recent, older map[cacheKey][]connectors.Value
	recentBytes   int
}

type cacheKey struct {
	rows    state.Space
	joinKey string
}

func (c *Cache) matches(txn *state.Txn, of *child, joinKey string) []connectors.Value {
	key := cacheKey{of.rows, joinKey}
	matches, cached := c.recent[key]
	if cached {
		return matches
	}
	if matches, cached = c.older[key]; !cached {
		matches = of.matches(txn, joinKey)
	}
	if c.recent == nil || c.recentBytes > generationBytes {
		c.recent, c.older, c.recentBytes = map[cacheKey][]connectors.Value{}, c.recent, 0
	}
	c.recent[key] = matches
	c.recentBytes += entryOverhead + len(joinKey) + connectors.Record{Values: matches}.Size()
	return matches
}

func (c *Cache) forget(rows state.Space, joinKey string) {
	delete(c.recent, cacheKey{rows, joinKey})
	delete(c.older, cacheKey{rows, joinKey})
}
