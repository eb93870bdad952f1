package state

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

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
	// changes maps a whole key to its value, which is nil for a delete.
	changes map[string][]byte
	// members lists the changed keys under each space and group.
	members map[string][]string
	cleared []Space
	early   map[string][]byte
	late    map[string][]byte

	decoder   *connectors.Decoder
	iterators []*pebble.Iterator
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
		db: c.db, health: c.health, decoder: &c.decoder, changes: map[string][]byte{}, members: map[string][]string{},
		early: map[string][]byte{}, late: map[string][]byte{},
	}
	c.pending = append(c.pending, txn)
	txn.layers = slices.Clone(c.pending)
	slices.Reverse(txn.layers)
	return txn
}

// Close seals the last transaction, and so lets the store close.
func (c *Chain) Close() {
	if len(c.pending) == 0 {
		return
	}
	last := c.pending[len(c.pending)-1]
	if last.layers != nil {
		_ = last.Seal() // its Commit reports the error
	}
	if last.isEmpty() {
		c.pending = c.pending[:len(c.pending)-1]
	}
}

func (t *Txn) isEmpty() bool { return len(t.changes) == 0 && len(t.cleared) == 0 }

// Set stores value, which the caller must not change afterwards.
func (t *Txn) Set(space Space, group, member string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	t.change(string(space)+group, member, value)
}

// Delete removes an entry, if it is there.
func (t *Txn) Delete(space Space, group, member string) { t.change(string(space)+group, member, nil) }

func (t *Txn) change(prefix, member string, value []byte) {
	key := prefix + member
	before := len(t.changes)
	t.changes[key] = value
	if len(t.changes) > before {
		prefix = key[:len(prefix)]
		t.members[prefix] = append(t.members[prefix], key)
	}
}

// Clear removes every entry in a space.
func (t *Txn) Clear(space Space) {
	t.cleared = append(t.cleared, space)
	maps.DeleteFunc(t.changes, func(key string, _ []byte) bool { return space.holds(key) })
	maps.DeleteFunc(t.members, func(prefix string, _ []string) bool { return space.holds(prefix) })
}

func (s Space) holds(key string) bool { return key[:len(s)] == string(s) }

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
		t.err = fmt.Errorf("read state: %w", err)
	}
}

// Seal ends the transaction's reads and ordinary writes.
func (t *Txn) Seal() error {
	for _, iterator := range t.iterators {
		t.Fail(iterator.Close())
	}
	t.iterators, t.layers = nil, nil
	return t.err
}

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
	if t.err != nil || t.isEmpty() && len(t.late) == 0 {
		t.committed.Store(t.err == nil)
		return t.err
	}
	batch := t.db.NewBatch()
	for _, space := range t.cleared {
		_ = batch.DeleteRange([]byte(space), prefixEnd(string(space)), nil)
	}
	// Pebble inserts a sorted run much faster than scattered keys.
	for _, key := range slices.Sorted(maps.Keys(t.changes)) {
		if value := t.changes[key]; value != nil {
			_ = batch.Set([]byte(key), value, nil)
		} else {
			_ = batch.Delete([]byte(key), nil)
		}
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
	for key := range t.early {
		if _, changed := earlier.changes[key]; changed || slices.ContainsFunc(earlier.cleared, func(s Space) bool { return s.holds(key) }) {
			return true
		}
	}
	return false
}
