package state

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/btree"

	"tap/connectors"
)

// Chain is a sequence of transactions, which one goroutine begins and fills.
// They must commit in that order. Once one is abandoned, so is the chain.
type Chain struct {
	db     *pebble.DB
	health *health
	// pending has the transactions not known to be committed, oldest first.
	pending []*Txn
	decoder connectors.Decoder
}

// Txn is a set of changes that commit together. It is filled, then sealed, and
// then any one goroutine may call Prepare, SetLate and Commit.
//
// A failed read returns nothing and spoils the transaction, so that Seal,
// Prepare and Commit report it.
type Txn struct {
	db     *pebble.DB
	health *health
	// layers is this transaction and the pending ones before it, newest first.
	layers []*Txn
	spaces map[Space]*changes
	// early and late map a whole key to its value.
	early, late map[string][]byte

	decoder   *connectors.Decoder
	readers   map[Space][]*reader
	err       error
	committed atomic.Bool
}

// Begin seals the last transaction and starts the next.
func (c *Chain) Begin() *Txn {
	c.Close()
	for len(c.pending) > 0 && c.pending[0].committed.Load() {
		c.pending = slices.Delete(c.pending, 0, 1)
	}
	txn := &Txn{
		db: c.db, health: c.health, decoder: &c.decoder, spaces: map[Space]*changes{}, readers: map[Space][]*reader{},
		early: map[string][]byte{}, late: map[string][]byte{},
	}
	c.pending = append(c.pending, txn)
	txn.layers = slices.Clone(c.pending)
	slices.Reverse(txn.layers)
	return txn
}

// Scratch gives a transaction with no store behind it, which holds its entries in memory and cannot commit.
func Scratch() *Txn { return (&Chain{health: newHealth("memory")}).Begin() }

// Close seals the last transaction, and so lets the store close.
func (c *Chain) Close() {
	if len(c.pending) == 0 {
		return
	}
	last := c.pending[len(c.pending)-1]
	if last.layers != nil {
		_ = last.Seal() // its Commit reports the error
	}
	if !last.HasChanges() {
		c.pending = c.pending[:len(c.pending)-1]
	}
}

// HasChanges reports whether anything has been set, deleted or cleared.
func (t *Txn) HasChanges() bool { return len(t.spaces) > 0 }

// Set stores value, which the caller must not change afterwards.
func (t *Txn) Set(space Space, group, member string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	t.change(space, group+member, value)
}

// Delete removes an entry, if it is there.
func (t *Txn) Delete(space Space, group, member string) { t.change(space, group+member, nil) }

func (t *Txn) change(space Space, key string, value []byte) {
	changed := t.spaces[space]
	if changed == nil {
		changed = &changes{}
		t.spaces[space] = changed
	}
	if len(changed.log) == cap(changed.log) {
		changed.log = slices.Grow(changed.log, len(changed.log)) // append would grow a long list by only a quarter
	}
	changed.log = append(changed.log, entry{key, value})
}

// Clear removes every entry in a space.
func (t *Txn) Clear(space Space) { t.spaces[space] = &changes{cleared: true} }

// ClearIfUsed is Clear for a space that is mostly empty. It spares the store a range delete.
func (t *Txn) ClearIfUsed(space Space) {
	if !t.IsEmpty(space, "") {
		t.Clear(space)
	}
}

// SetEarly is a Set that Prepare makes durable ahead of the commit, and that
// survives if the commit never comes. A later Set or Delete of the entry takes
// effect only with the commit.
func (t *Txn) SetEarly(space Space, group, member string, value []byte) {
	t.Set(space, group, member, value)
	t.early[string(space)+group+member] = value
}

// SetLate adds an entry to a sealed transaction. Later transactions may not see
// it unless they begin after the commit.
func (t *Txn) SetLate(space Space, group, member string, value []byte) {
	t.late[string(space)+group+member] = value
}

// Fail spoils the transaction, as when an entry cannot be decoded. It ignores nil.
func (t *Txn) Fail(err error) {
	if err != nil && t.err == nil {
		t.err = t.health.explainRead(err)
	}
}

// Seal ends the transaction's reads and ordinary writes.
func (t *Txn) Seal() error {
	for _, readers := range t.readers {
		for _, r := range readers {
			t.Fail(r.Close())
		}
	}
	clear(t.readers)
	t.layers = nil
	return t.err
}

// HasEarly reports whether Prepare has anything to do.
func (t *Txn) HasEarly() bool { return len(t.early) > 0 }

// Prepare makes the early entries durable.
func (t *Txn) Prepare() error {
	if t.err != nil || len(t.early) == 0 {
		return t.err
	}
	batch := t.db.NewBatch()
	for key, value := range t.early {
		_ = batch.Set([]byte(key), value, nil) // only an indexed batch can fail here
	}
	return t.health.commit(batch)
}

// Commit makes every change durable, or none.
func (t *Txn) Commit() error {
	if t.err != nil || !t.HasChanges() && len(t.late) == 0 {
		t.committed.Store(t.err == nil)
		return t.err
	}
	size := 0
	for _, changes := range t.spaces {
		size += changes.size()
	}
	batch := t.db.NewBatchWithSize(size)
	for space, changes := range t.spaces {
		changes.addTo(batch, space)
	}
	for key, value := range t.late {
		_ = batch.Set([]byte(key), value, nil)
	}
	err := t.health.commit(batch)
	t.committed.Store(err == nil)
	return err
}

// Overtakes reports whether Prepare would write an entry that an earlier
// transaction changes, and so must wait for that one's commit.
func (t *Txn) Overtakes(earlier *Txn) bool {
	if len(t.early) == 0 {
		return false
	}
	for space, changes := range earlier.spaces {
		for _, e := range changes.log {
			if _, early := t.early[string(space)+e.key]; early {
				return true
			}
		}
		if changes.cleared && slices.ContainsFunc(slices.Collect(maps.Keys(t.early)), space.holds) {
			return true
		}
	}
	return false
}

func (s Space) holds(key string) bool { return key[:len(s)] == string(s) }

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

// Get reads an entry. The caller must not change the value.
func (t *Txn) Get(space Space, group, member string) ([]byte, bool) {
	value, found := t.peek(space, group+member)
	return bytes.Clone(value), found
}

// Has reports whether an entry exists.
func (t *Txn) Has(space Space, group, member string) bool {
	_, found := t.peek(space, group+member)
	return found
}

// peek gives a value that is valid only until the next read.
func (t *Txn) peek(space Space, key string) ([]byte, bool) {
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
	reader.key = append(reader.key[:len(space)], key...)
	if !reader.SeekPrefixGE(reader.key) {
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
		reader.key = append(append(reader.key[:len(space)], group...), from...)
		// The limit keeps a scan from stepping over the deletes of later groups.
		end := prefixEnd(string(space) + group)
		state := reader.SeekGEWithLimit(reader.key, end)
		for ; state == pebble.IterValid && bytes.Compare(reader.Key(), end) < 0; state = reader.NextWithLimit(end) {
			value, err := reader.ValueAndErr()
			t.Fail(err)
			if err != nil || !yield(string(reader.Key()[len(space):]), value) {
				return
			}
		}
	}
}

// reader reads the committed entries of one space. A transaction reuses it,
// since making one costs more than a seek, and a seek just past the last one
// costs least. One that is older than a commit is still right, because that
// commit is among the transaction's layers.
type reader struct {
	*pebble.Iterator
	// key starts with the space.
	key []byte
}

func (t *Txn) takeReader(space Space) *reader {
	if idle := t.readers[space]; len(idle) > 0 {
		t.readers[space] = idle[:len(idle)-1]
		return idle[len(idle)-1]
	}
	if t.db == nil {
		return nil
	}
	iterator, err := t.db.NewIter(&pebble.IterOptions{LowerBound: []byte(space), UpperBound: prefixEnd(string(space)), UseL6Filters: true})
	if err != nil {
		t.Fail(err)
		return nil
	}
	return &reader{iterator, []byte(space)}
}

func (t *Txn) returnReader(space Space, r *reader) {
	t.Fail(r.Error())
	t.readers[space] = append(t.readers[space], r)
}
