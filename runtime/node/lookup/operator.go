package lookup

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/state"
)

const (
	// BatchRoots is the most documents in a batch. Each is many rows.
	BatchRoots = 1_000
	// maxBatchBytes bounds those documents, which may be far larger than their roots. The other roots wait on disk.
	maxBatchBytes = 32 << 20
)

// errHeld marks, within one Apply, the change of a root that waits on disk.
var errHeld = errors.New("the root is held")

// batchSize measures the documents of the batch in hand, which several goroutines build.
type batchSize struct {
	documents, bytes atomic.Int64
	// room is how many of the last batch's size a batch holds.
	room int
}

func (s *batchSize) next() {
	if documents, bytes := s.documents.Swap(0), s.bytes.Swap(0); documents > 0 {
		s.room = int(min(max(1, maxBatchBytes/(1+bytes/documents)), BatchRoots))
	}
}

func (s *batchSize) add(rows []node.Row) {
	s.documents.Add(1)
	for _, row := range rows {
		s.bytes.Add(int64(row.Record.Size()))
	}
}

func (s *batchSize) isFull() bool { return s.bytes.Load() >= maxBatchBytes }

// Index implements [dataflow.Operator].
func (j *Join) Index(input int) state.Space {
	if input == 0 {
		return j.roots
	}
	return j.children[input-1].index()
}

// Reset implements [dataflow.Resetter], for a child. Roots are stored as they came.
func (j *Join) Reset(txn *state.Txn, input int, reemit bool) {
	if input == 0 {
		return
	}
	txn.Clear(j.children[input-1].rows)
	txn.Clear(j.children[input-1].joinKeys)
	if reemit && j.Live {
		j.postpone(txn, everyUse)
	}
}

// Apply stores the children, joins the changed roots, and adds the roots whose
// children have changed. No document is built until every child is whole.
func (j *Join) Apply(ctx context.Context, txn *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	changes, children := inputs[0].Changes, inputs[1:]
	loaded := !slices.ContainsFunc(children, func(child dataflow.Input) bool { return !child.Loaded })
	draining := slices.ContainsFunc(children, func(child dataflow.Input) bool { return child.Draining })
	// Once a live join has caught up it waits no more, or a child that keeps changing would hold back every root.
	j.caughtUp = loaded && (!draining || j.Live && j.caughtUp)
	var rejected []dataflow.Change
	for i, child := range children {
		some, err := j.putChildren(ctx, txn, &j.children[i], child)
		if err != nil {
			return dataflow.Output{}, err
		}
		rejected = append(rejected, some...)
	}
	err := j.joinRoots(ctx, txn, changes)
	if err == nil {
		changes, err = j.addStale(ctx, txn, changes)
	}
	changes = slices.DeleteFunc(changes, isHeld)
	return dataflow.Output{Changes: slices.Insert(changes, 0, rejected...), Backlog: loaded && j.backlog.pending}, err
}

func (j *Join) putChildren(ctx context.Context, txn *state.Txn, c *child, input dataflow.Input) (rejected []dataflow.Change, err error) {
	changes := input.Changes
	c.shapes.learn(txn, changes, c.includes)
	if len(changes) == 0 {
		return nil, nil
	}
	entries := make([][]entry, len(changes))
	err = j.eachChange(ctx, txn, changes, func(b *builder, i int) (cause error) {
		entries[i], cause = b.entriesOf(c, changes[i].ID, changes[i].Rows)
		return cause
	})
	if err != nil {
		return nil, err
	}
	// A table is loaded before any document is built, or after a Reset. A chain also when only a part of it has been reset.
	unseen := !input.Loaded && (!c.chained || txn.IsEmpty(j.roots, ""))
	for i := range changes {
		switch change := &changes[i]; {
		case change.Err != nil:
			rejected = append(rejected, *change)
		case unseen:
			j.putChild(txn, c, change.ID, entries[i], notifyNever)
		case j.ChangesOnly && !change.Snapshot:
			j.putChild(txn, c, change.ID, entries[i], notifyAlways)
		default:
			j.putChild(txn, c, change.ID, entries[i], notifyIfChanged)
		}
	}
	return rejected, nil
}

func (j *Join) joinRoots(ctx context.Context, txn *state.Txn, changes []dataflow.Change) error {
	j.size.next()
	j.shapes.learn(txn, changes, nil)
	err := j.eachChange(ctx, txn, changes, func(b *builder, i int) error {
		change := &changes[i]
		switch {
		case change.IsDelete():
			b.remove(change.ID)
			return nil
		case j.caughtUp && (change.Silent || !j.size.isFull()):
			return b.build(change)
		}
		held := rootOf(change)
		if change.Snapshot {
			// A live join may write the root, crash, and then find that it is dropped.
			held.reading = &reading{isNew: change.New, swept: change.Swept && !j.Live, silent: change.Silent, attempts: change.Attempts}
		}
		b.hold(held)
		return errHeld
	})
	if slices.ContainsFunc(changes, isHeld) {
		j.postpone(txn, heldUse)
	}
	return err
}

func isHeld(c dataflow.Change) bool { return errors.Is(c.Err, errHeld) }

func rootOf(c *dataflow.Change) root { return root{id: c.ID, key: c.Key, rows: c.Rows} }

// addStale adds the documents whose children have changed.
func (j *Join) addStale(ctx context.Context, txn *state.Txn, changes []dataflow.Change) ([]dataflow.Change, error) {
	room := 0
	if j.caughtUp {
		room = max(0, j.size.room-int(j.size.documents.Load()))
	}
	stale := j.takeStale(txn, room)
	if len(stale) == 0 {
		return changes, nil
	}
	places := make(map[string]int, len(changes)+len(stale))
	for i := range changes {
		places[changes[i].ID] = i
	}
	var repeats []int
	first := len(changes)
	for _, id := range stale {
		if i, known := places[id]; known {
			repeats = append(repeats, i)
		} else {
			places[id], changes = len(changes), append(changes, dataflow.Change{ID: id})
		}
	}
	added := changes[first:]
	err := j.eachChange(ctx, txn, added, func(b *builder, i int) error {
		if j.size.isFull() {
			return errHeld
		}
		return b.rebuild(&added[i])
	})
	for i := range added {
		if isHeld(added[i]) {
			j.holdStored(txn, added[i].ID)
		}
	}
	for _, i := range repeats {
		if changes[i].Err == nil {
			changes[i].Silent, changes[i].Snapshot = false, false
		} else {
			j.holdStored(txn, changes[i].ID) // it has just lost the mark that held it
		}
	}
	return changes, err
}

func (j *Join) holdStored(txn *state.Txn, id string) {
	stored, _, _ := j.load(txn, id)
	(&builder{Join: j, txn: txn}).hold(stored)
	j.postpone(txn, heldUse)
}
