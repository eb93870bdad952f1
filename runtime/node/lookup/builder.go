package lookup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/state"
)

// builder is one goroutine's part in a join. It writes only the entries of the roots that it is given.
type builder struct {
	*Join
	txn   *state.Txn
	forms formsUser
	// embedders has one for each child, and room is how many fields they mostly add to a row.
	embedders []*embedder
	room      int
	// id and uses are those of the document in hand.
	id   string
	uses []string
	// shared has the rows of the large listings that the batch in hand has used.
	shared map[cacheKey]matches
	// These are buffers.
	values []connectors.Value
	text   []byte
}

func (j *Join) newBuilder() *builder {
	b := &builder{Join: j, forms: formsUser{forms: &j.forms}, shared: map[cacheKey]matches{}}
	for i := range j.children {
		c := &j.children[i]
		b.embedders = append(b.embedders, newEmbedder(matcher{&c.Lookup, &b.forms, func(key connectors.Key) matches { return b.find(c, key) }}))
		b.room += max(1, len(c.blank.Names))
	}
	return b
}

// eachChange takes a step for each change, on every core, and sets the change's Err to the step's. A step that returns
// [errUnfolded] is taken again once the source has folded the keys of all such.
func (j *Join) eachChange(ctx context.Context, txn *state.Txn, changes []dataflow.Change, step func(b *builder, i int) error) error {
	workers := dataflow.Workers(len(changes))
	for len(j.builders) < workers {
		j.builders = append(j.builders, j.newBuilder())
	}
	return j.untilFolded(ctx, func(isRepeat bool) {
		dataflow.Spread(txn, workers, len(changes), func(worker int, txn *state.Txn, from, to int) {
			b := j.builders[worker]
			b.txn = txn
			defer b.release()
			for i := from; i < to; i++ {
				if isRepeat && !errors.Is(changes[i].Err, errUnfolded) {
					continue
				}
				changes[i].Err = step(b, i)
				if cause := changes[i].Err; cause != nil && !errors.Is(cause, errHeld) {
					changes[i].Err = fmt.Errorf("lookup: %w", cause)
				}
			}
		})
	})
}

func (b *builder) release() {
	b.txn = nil
	clear(b.shared)
}

// untilFolded repeats a pass until it meets no key that the source has yet to fold.
func (j *Join) untilFolded(ctx context.Context, pass func(isRepeat bool)) error {
	j.forms.trim()
	for isRepeat := false; ; isRepeat = true {
		pass(isRepeat)
		if len(j.forms.wanted) == 0 {
			return nil
		}
		if err := j.call(ctx, "compare the keys of a lookup", j.forms.resolve); err != nil {
			return fmt.Errorf("lookup: compare keys: %w", err)
		}
	}
}

// build stores a change's root, and embeds every match in its rows. A root that it rejects
// is stored too, so a change to a child tries it again. It may return [errUnfolded].
func (b *builder) build(change *dataflow.Change) error {
	r := rootOf(change)
	rows, err := b.embedAll(r)
	switch {
	case errors.Is(err, errUnfolded):
		return err
	case b.Live:
		_, before, _ := b.load(b.txn, r.id)
		b.store(r, before, b.uses)
	default:
		b.remove(r.id)
	}
	change.Rows = rows
	return err
}

// rebuild is build for a stored root, of whose change it is given only the ID.
func (b *builder) rebuild(change *dataflow.Change) error {
	r, before, _ := b.load(b.txn, change.ID)
	rows, err := b.embedAll(r)
	switch {
	case errors.Is(err, errUnfolded):
		return err
	case !b.Live:
		b.drop(r.id, before)
	case !slices.Equal(before, b.uses):
		b.store(root{id: r.id, key: r.key, rows: r.rows}, before, b.uses)
	}
	change.Key, change.Rows, change.Event.Op = r.key, rows, connectors.OpUpdate
	if read := r.reading; read != nil {
		change.Snapshot, change.Event.Op = true, connectors.OpRead
		change.New, change.Swept, change.Silent, change.Attempts = read.isNew, read.swept, read.silent, read.attempts
	}
	return err
}

// embedAll also sets the sorted uses: every join key that it looked for,
// found or not, since a child may arrive later.
func (b *builder) embedAll(r root) (rows []node.Row, err error) {
	b.id, b.uses, rows = r.id, b.uses[:0], slices.Clone(r.rows)
	for i := range rows {
		rows[i].Record = owned(rows[i].Record, b.room)
	}
	misses := b.forms.misses
	for i := 0; i < len(b.embedders) && err == nil; i++ {
		rows, err = b.embedders[i].embedEach(rows)
	}
	if b.forms.misses != misses {
		return nil, errUnfolded
	}
	for i := range rows {
		rows[i].Record.Values = slices.Clip(rows[i].Record.Values)
	}
	b.size.add(rows)
	slices.Sort(b.uses)
	b.uses = slices.Compact(b.uses)
	return rows, err
}

// find notes a use, and gives its rows.
func (b *builder) find(c *child, key connectors.Key) matches {
	b.text = key.AppendID(append(b.text[:0], c.usePrefix...))
	use := string(b.text)
	b.uses = append(b.uses, use)
	if joinKey := joinKeyIn(use); joinKey != b.id {
		return b.findShared(c, joinKey)
	}
	// No other root is likely to want these.
	b.text = c.list(b.text[:0], b.txn, b.id)
	return c.unpack(b.txn, listing(b.text))
}

// largeListing is the size from which documents share their matches. A batch of silent roots has no other bound on its memory.
const largeListing = 1 << 10

func (b *builder) findShared(c *child, joinKey string) matches {
	key := cacheKey{c.rows, joinKey}
	if found, isShared := b.shared[key]; isShared {
		return found
	}
	rows := b.cachedListing(b.txn, c, joinKey)
	found := c.unpack(b.txn, rows)
	if len(rows) >= largeListing {
		b.shared[key] = found
	}
	return found
}
