package lookup

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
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
//
// The rows of a ranked or chained lookup are stored in the order of embedding, so
// that the first few are read without the others:
//
//	rows       join key, rank → the embedded fields
//	join keys  child id       → the join key and the rank of each of its rows
//
// A rank is the row's key in the order, its id, and its number among the rows of that id.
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

// place is where a child row is stored. Its rank is its id, unless the child [child.listsPlaces].
type place struct{ joinKey, rank string }

// entry is a child row as it is stored.
type entry struct {
	place
	packed []byte
}

func (c *child) listsPlaces() bool { return c.ranked || c.chained }

// putChild replaces the rows that a lookup has under a child's id. It may return [errUnfolded].
func (j *Join) putChild(txn *state.Txn, c *child, id string, rows []node.Row, notify notify) error {
	entries, err := j.appendEntries(make([]entry, 0, 1), c, id, rows)
	if err != nil {
		return err
	}
	former := make([]place, 0, 1)
	if c.inID && len(entries) > 0 && strings.HasPrefix(id, entries[0].joinKey) {
		former = append(former, entries[0].place)
	} else {
		former = c.appendPlaces(former, txn, id)
	}
	stays := slices.EqualFunc(former, entries, func(p place, e entry) bool { return p == e.place })
	if stays && notify == notifyIfChanged && c.has(txn, entries) {
		return nil
	}
	// All are judged before any is moved, as that may fill the cache.
	changed := make([]string, 0, 2)
	note := func(p place) {
		if notify != notifyIfChanged || !j.isPastLimit(txn, c, p) {
			changed = append(changed, p.joinKey)
		}
	}
	for _, e := range entries {
		note(e.place)
	}
	if !stays {
		for _, p := range former {
			note(p)
		}
		j.move(txn, c, id, former, entries)
	}
	for _, e := range entries {
		txn.Set(c.rows, c.group(e.joinKey), e.rank, e.packed)
	}
	for _, joinKey := range changed {
		j.Cache.forget(c.rows, joinKey)
		if notify != notifyNever && j.Live {
			j.touched[c.usePrefix+joinKey] = true
		}
	}
	return nil
}

// appendEntries leaves out the rows that can match nothing.
func (j *Join) appendEntries(entries []entry, c *child, id string, rows []node.Row) ([]entry, error) {
	for n, row := range rows {
		joinKey, embedded, err := c.childEntry(&j.forms, row.Record)
		if err != nil {
			return nil, err
		}
		if joinKey == "" {
			continue
		}
		rank, err := c.rankOf(id, n, row.Record)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{place{joinKey, rank}, j.packChild(c, joinKey, embedded)})
	}
	return entries, nil
}

func (c *child) rankOf(id string, n int, row connectors.Record) (_ string, err error) {
	if !c.listsPlaces() {
		return id, nil
	}
	var rank []byte
	if c.order != nil {
		if rank, err = c.order.AppendKey(rank, row); err != nil {
			return "", fmt.Errorf("order_by: %w", err)
		}
	}
	return string(binary.BigEndian.AppendUint32(append(rank, id...), uint32(n))), nil
}

// isPastLimit reports whether so many rows come before a place that no document shows it.
func (j *Join) isPastLimit(txn *state.Txn, c *child, p place) bool {
	if !c.ranked || c.limit == unlimited || j.touched[c.usePrefix+p.joinKey] || !j.Live {
		return false
	}
	ranks := j.Cache.matches(txn, c, p.joinKey).ranks
	return len(ranks) == c.limit && p.rank > ranks[c.limit-1]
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

func (c *child) has(txn *state.Txn, entries []entry) bool {
	return !slices.ContainsFunc(entries, func(e entry) bool {
		stored, _ := txn.Get(c.rows, c.group(e.joinKey), e.rank)
		return !bytes.Equal(stored, e.packed)
	})
}

// appendPlaces adds where the rows of an id are stored.
func (c *child) appendPlaces(places []place, txn *state.Txn, id string) []place {
	switch {
	case c.byKey:
		return append(places, place{id, id})
	case c.inID:
		if stored, ok := txn.GetValues(c.rows, "", id, connectors.KindObject, connectors.KindInt); ok {
			return append(places, place{id[:min(uint(stored[1].Int()), uint(len(id)))], id})
		}
	case c.listsPlaces():
		list, _ := txn.GetValues(c.joinKeys, "", id)
		for pair := range slices.Chunk(list, 2) {
			if txn.Expect(pair, connectors.KindBytes, connectors.KindBytes) {
				places = append(places, place{pair[0].Text(), pair[1].Text()})
			}
		}
	default:
		if joinKey, ok := txn.Get(c.joinKeys, "", id); ok {
			return append(places, place{string(joinKey), id})
		}
	}
	return places
}

// move removes the rows that an id had, and notes where its new ones go.
func (j *Join) move(txn *state.Txn, c *child, id string, from []place, to []entry) {
	for _, p := range from {
		txn.Delete(c.rows, c.group(p.joinKey), p.rank)
	}
	switch {
	case c.inID:
	case len(to) == 0:
		txn.Delete(c.joinKeys, "", id)
	case c.listsPlaces():
		list := make([]connectors.Value, 0, 2*len(to))
		for _, e := range to {
			list = append(list, connectors.BytesOf(e.joinKey), connectors.BytesOf(e.rank))
		}
		txn.Set(c.joinKeys, "", id, j.packer.Pack(list...))
	default:
		txn.Set(c.joinKeys, "", id, []byte(to[0].joinKey))
	}
}

// matches gives the first rows under a join key, up to the limit.
func (c *child) matches(txn *state.Txn, joinKey string) (found matches) {
	if c.byKey {
		found.rows, _ = txn.GetValues(c.rows, "", joinKey, connectors.KindObject)
		return found
	}
	for rank, packed := range txn.Scan(c.rows, joinKey, "") {
		match, ok := txn.Unpack(packed, connectors.KindObject)
		if !ok {
			return matches{}
		}
		found.rows = append(found.rows, match[0])
		if c.ranked {
			found.ranks = append(found.ranks, rank)
		}
		if len(found.rows) == c.limit {
			break
		}
	}
	return found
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
	recent, older map[cacheKey]matches
	recentBytes   int
}

type cacheKey struct {
	rows    state.Space
	joinKey string
}

func (c *Cache) matches(txn *state.Txn, of *child, joinKey string) matches {
	key := cacheKey{of.rows, joinKey}
	found, cached := c.recent[key]
	if cached {
		return found
	}
	found, cached = c.older[key]
	if !cached {
		found = of.matches(txn, joinKey)
	}
	if c.recent == nil || c.recentBytes > generationBytes {
		c.recent, c.older, c.recentBytes = map[cacheKey]matches{}, c.recent, 0
	}
	c.recent[key] = found
	c.recentBytes += entryOverhead + len(joinKey) + connectors.Record{Values: found.rows}.Size()
	for _, rank := range found.ranks {
		c.recentBytes += len(rank)
	}
	return found
}

func (c *Cache) forget(rows state.Space, joinKey string) {
	delete(c.recent, cacheKey{rows, joinKey})
	delete(c.older, cacheKey{rows, joinKey})
}
