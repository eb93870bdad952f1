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
	shapes         shapes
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

// putChild replaces the rows that a lookup has under a child's id.
func (j *Join) putChild(txn *state.Txn, c *child, id string, entries []entry, notify notify) {
	former := make([]place, 0, 1)
	if c.inID && len(entries) > 0 && strings.HasPrefix(id, entries[0].joinKey) {
		former = append(former, entries[0].place)
	} else {
		former = c.appendPlaces(former, txn, id)
	}
	stays := slices.EqualFunc(former, entries, func(p place, e entry) bool { return p == e.place })
	if stays && notify == notifyIfChanged && c.has(txn, entries) {
		return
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
		c.move(txn, id, former, entries)
	}
	for _, e := range entries {
		txn.Set(c.rows, c.group(e.joinKey), e.rank, e.packed)
	}
	for _, joinKey := range changed {
		j.Cache.forget(cacheKey{c.rows, joinKey})
		if notify != notifyNever && j.Live {
			j.touched[c.usePrefix+joinKey] = true
		}
	}
}

// entriesOf leaves out the rows that can match nothing. It may return [errUnfolded].
func (b *builder) entriesOf(c *child, id string, rows []node.Row) (entries []entry, err error) {
	for n, row := range rows {
		joinKey, embedded, err := b.childEntry(&c.Lookup, row.Record)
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
		entries = append(entries, entry{place{joinKey, rank}, b.packChild(c, joinKey, embedded)})
	}
	return entries, nil
}

// childEntry gives a child row's join key, which is empty if it matches nothing,
// and the part of the row that is embedded.
func (b *builder) childEntry(l *Lookup, row connectors.Record) (joinKey string, embedded connectors.Record, err error) {
	b.values = b.values[:0]
	for _, path := range l.childPaths {
		v, single := node.GetSingle(row, path)
		if !single {
			return "", row, connectors.WithRemedy(fmt.Errorf("%s is inside an array, so it has many values", path), "join on a field that each child has once")
		}
		b.values = append(b.values, v)
	}
	misses := b.forms.misses
	key, matches := b.forms.fold(l.childFolders, b.values)
	if b.forms.misses != misses {
		return "", row, errUnfolded
	} else if !matches {
		return "", row, nil
	}
	if len(l.includes) > 0 {
		row = connectors.Record{Names: l.includes, Values: row.Key(l.includes)}
	}
	return key.ID(), row, nil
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
	listed, last := 0, ""
	for rows := j.cachedListing(txn, c, p.joinKey); rows != ""; listed++ {
		_, last, rows = c.next(rows)
	}
	return listed == c.limit && p.rank > last
}

func (b *builder) packChild(c *child, joinKey string, embedded connectors.Record) []byte {
	b.values = c.shapes.appendRow(b.values[:0], embedded)
	if c.inID && !c.byKey {
		b.values = append(b.values, connectors.Int(int64(len(joinKey))))
	}
	return b.txn.Pack(b.values...)
}

func (c *child) group(joinKey string) string {
	if c.inID {
		return ""
	}
	return joinKey
}

// has compares rows and not their bytes, as one may have been stored before its shape was.
func (c *child) has(txn *state.Txn, entries []entry) bool {
	rowIn := func(packed []byte) connectors.Record {
		values, _ := txn.Unpack(packed)
		row, _ := c.shapes.takeRow(txn, values)
		return row
	}
	return !slices.ContainsFunc(entries, func(e entry) bool {
		stored, found := txn.Peek(c.rows, c.group(e.joinKey), e.rank)
		return !found || !bytes.Equal(stored, e.packed) && !rowIn(stored).Equal(rowIn(e.packed))
	})
}

// appendPlaces adds where the rows of an id are stored.
func (c *child) appendPlaces(places []place, txn *state.Txn, id string) []place {
	switch {
	case c.byKey:
		return append(places, place{id, id})
	case c.inID:
		stored, found := txn.GetValues(c.rows, "", id)
		if found && txn.Expect(stored[max(0, len(stored)-1):], connectors.KindInt) {
			return append(places, place{id[:min(uint(stored[len(stored)-1].Int()), uint(len(id)))], id})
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
func (c *child) move(txn *state.Txn, id string, from []place, to []entry) {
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
		txn.Set(c.joinKeys, "", id, txn.Pack(list...))
	default:
		txn.Set(c.joinKeys, "", id, []byte(to[0].joinKey))
	}
}

// list appends the first rows under a join key, up to the limit, in the form of a [listing].
func (c *child) list(dst []byte, txn *state.Txn, joinKey string) []byte {
	if c.byKey {
		if packed, found := txn.Peek(c.rows, "", joinKey); found {
			dst = appendSized(dst, packed)
		}
		return dst
	}
	listed := 0
	for rank, packed := range txn.Scan(c.rows, joinKey, "") {
		dst = appendSized(dst, packed)
		if c.ranked {
			dst = appendSized(dst, rank)
		}
		listed++
		if listed == c.limit {
			break
		}
	}
	return dst
}

func (j *Join) cachedListing(txn *state.Txn, c *child, joinKey string) listing {
	return j.Cache.listing(cacheKey{c.rows, joinKey}, func() listing { return listing(c.list(make([]byte, 0, 512), txn, joinKey)) })
}

// next takes the first row off a listing that has one.
func (c *child) next(rows listing) (packed, rank string, rest listing) {
	packed, rest = cutSized(rows)
	if c.ranked {
		rank, rest = cutSized(rest)
	}
	return packed, rank, rest
}

// unpack gives a listing's rows.
func (c *child) unpack(txn *state.Txn, rows listing) (found matches) {
	count := 0
	for rest := rows; rest != ""; count++ {
		_, _, rest = c.next(rest)
	}
	found.rows = make([]connectors.Value, count)
	for i := range found.rows {
		var packed, rank string
		packed, rank, rows = c.next(rows)
		entry, _ := txn.UnpackText(packed)
		row, _ := c.shapes.takeRow(txn, entry)
		found.rows[i] = connectors.Object(row)
		if c.ranked {
			found.ranks = append(found.ranks, rank)
		}
	}
	return found
}
