package state

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// Chain is a sequence of transactions, which one goroutine begins and fills.
// They must commit in that order. Once one is abandoned, so is the chain.
type Chain struct {
	db     *pebble.DB
	health *health
	// pending has the transactions not known to be committed, oldest first.
	pending []*Txn
	// codecs has one for each goroutine that fills a transaction.
	codecs []*codec
}

// Txn is a set of changes that commit together. It is filled, then sealed, and
// then any one goroutine may call Prepare, SetLate and Commit.
//
// A failed read returns nothing and spoils the transaction, so that Seal,
// Prepare and Commit report it.
type Txn struct {
	*codec
	chain *Chain
	// layers is this transaction and the pending ones before it, newest first.
	layers []*Txn
	spaces map[Space]*changes
	// early and late map a whole key to its value.
	early, late map[string][]byte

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
	txn := c.newTxn(0)
	txn.early, txn.late = map[string][]byte{}, map[string][]byte{}
	c.pending = append(c.pending, txn)
	txn.layers = slices.Clone(c.pending)
	slices.Reverse(txn.layers)
	return txn
}

func (c *Chain) newTxn(worker int) *Txn {
	for len(c.codecs) <= worker {
		c.codecs = append(c.codecs, new(codec))
	}
	return &Txn{chain: c, codec: c.codecs[worker], spaces: map[Space]*changes{}, readers: map[Space][]*reader{}}
}

// Parallel calls work on that many goroutines at once. Each has a fork of t, which sees t and its own
// changes, and may only read, Set and Delete. Then t takes those changes, in the order of the workers.
func (t *Txn) Parallel(workers int, work func(worker int, fork *Txn)) {
	if workers == 1 {
		work(0, t)
		return
	}
	forks := make([]*Txn, workers)
	var running sync.WaitGroup
	for worker := range forks {
		fork := t.chain.newTxn(worker)
		fork.layers, forks[worker] = slices.Concat([]*Txn{fork}, t.layers), fork
		running.Go(func() { work(worker, fork) })
	}
	running.Wait()
	for _, fork := range forks {
		t.err = cmp.Or(t.err, fork.Seal())
		for space, changes := range fork.spaces {
			t.changesTo(space).add(changes.log...)
		}
	}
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
	t.changesTo(space).add(entry{group + member, value})
}

// Delete removes an entry, if it is there.
func (t *Txn) Delete(space Space, group, member string) {
	t.changesTo(space).add(entry{group + member, nil})
}

func (t *Txn) changesTo(space Space) *changes {
	changed := t.spaces[space]
	if changed == nil {
		changed = new(changes)
		t.spaces[space] = changed
	}
	return changed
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
		t.err = t.chain.health.explainRead(err)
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
	batch := t.chain.db.NewBatch()
	for key, value := range t.early {
		_ = batch.Set([]byte(key), value, nil) // only an indexed batch can fail here
	}
	return t.chain.health.commit(batch)
}

// Commit makes every change durable, or none.
func (t *Txn) Commit() error {
	if t.err != nil || !t.HasChanges() && len(t.late) == 0 {
		t.committed.Store(t.err == nil)
		return t.err
	}
	size := 0
	for space, changes := range t.spaces {
		size += changes.size(space)
	}
	batch := t.chain.db.NewBatchWithSize(size)
	for space, changes := range t.spaces {
		changes.addTo(batch, space)
	}
	for key, value := range t.late {
		_ = batch.Set([]byte(key), value, nil)
	}
	err := t.chain.health.commit(batch)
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
