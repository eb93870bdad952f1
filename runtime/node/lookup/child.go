package lookup

import (
	"bytes"
	"strings"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/state"
)

// child is one lookup's copy of its table. The stored entries are:
//
//	rows       join key, child id → the embedded fields
//	join keys  child id           → its join key
//
// A child whose id starts with its join key needs only the first, under its id
// alone. If the id is longer, the entry also has the length of the join key.
type child struct {
	Lookup
	// inID means that the id is the join key, or starts with it.
	inID           bool
	usePrefix      string
	rows, joinKeys state.Space
}

// notify says which changes to a child make documents stale.
type notify int

const (
	// notifyNever is for a child's first load, before any document is built.
	notifyNever notify = iota
	// notifyIfChanged ignores a row that is embedded just as it was.
	notifyIfChanged
	// notifyAlways is for a change that the stored row may already reflect,
	// though the target does not.
	notifyAlways
)

// index is the space whose members are the ids of the stored rows.
func (c *child) index() state.Space {
	if c.inID {
		return c.rows
	}
	return c.joinKeys
}

// putChild stores a row of a lookup's table, or removes it if there is none. It may return [errUnfolded].
func (j *Join) putChild(txn *state.Txn, c *child, id string, rows []node.Row, notify notify) error {
	var joinKey string
	var packed []byte
	if len(rows) > 0 {
		var embedded connectors.Record
		var err error
		if joinKey, embedded, err = c.childEntry(&j.forms, rows[0].Record); err != nil {
			return err
		}
		packed = j.packChild(c, joinKey, embedded)
	}
	former := joinKey
	if !c.inID || joinKey == "" || !strings.HasPrefix(id, joinKey) {
		former = c.joinKeyOf(txn, id)
	}
	if former == joinKey && former != "" && notify == notifyIfChanged {
		if stored, _ := txn.Get(c.rows, c.group(joinKey), id); bytes.Equal(stored, packed) {
			return nil
		}
	}
	c.move(txn, id, former, joinKey, packed)
	for _, key := range [...]string{former, joinKey} {
		j.Cache.forget(c.rows, key)
		if key != "" && notify != notifyNever && j.Live {
			j.touched[c.usePrefix+key] = true
		}
	}
	return nil
}

func (j *Join) packChild(c *child, joinKey string, embedded connectors.Record) []byte {
	if c.inID && !c.byKey {
		return j.packer.Pack(connectors.Object(embedded), connectors.Int(int64(len(joinKey))))
	}
	return j.packer.Pack(connectors.Object(embedded))
}

func (c *child) group(joinKey string) string {
	if c.inID {
		return ""
	}
	return joinKey
}

// joinKeyOf is where a row is stored, if it is.
func (c *child) joinKeyOf(txn *state.Txn, id string) string {
	if c.byKey {
		return id
	}
	if c.inID {
		entry, stored := txn.GetValues(c.rows, "", id, connectors.KindObject, connectors.KindInt)
		if !stored {
			return ""
		}
		return id[:min(uint(entry[1].Int()), uint(len(id)))]
	}
	joinKey, _ := txn.Get(c.joinKeys, "", id)
	return string(joinKey)
}

// move stores a row under a join key, of which either may be empty for none.
func (c *child) move(txn *state.Txn, id, from, to string, packed []byte) {
	if from != "" && from != to {
		txn.Delete(c.rows, c.group(from), id)
	}
	if to != "" {
		txn.Set(c.rows, c.group(to), id, packed)
	}
	switch {
	case c.inID || from == to:
	case to == "":
		txn.Delete(c.joinKeys, "", id)
	default:
		txn.Set(c.joinKeys, "", id, []byte(to))
	}
}

// matches gives the stored rows under a join key, in the order of their ids.
func (c *child) matches(txn *state.Txn, joinKey string) []connectors.Value {
	if c.byKey {
		match, _ := txn.GetValues(c.rows, "", joinKey, connectors.KindObject)
		return match
	}
	var matches []connectors.Value
	for _, packed := range txn.Scan(c.rows, joinKey, "") {
		match, ok := txn.Unpack(packed, connectors.KindObject)
		if !ok {
			return nil
		}
		matches = append(matches, match[0])
		if !c.array {
			break
		}
	}
	return matches
}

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
	matches, cached = c.older[key]
	if !cached {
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
