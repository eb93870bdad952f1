package lookup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tap/connectors"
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

// batchSize measures the documents of the batch in hand.
type batchSize struct {
	documents, bytes int
	// room is how many of the last batch's size a batch holds.
	room int
}

func (s *batchSize) next() {
	if s.documents > 0 {
		s.room = min(max(1, maxBatchBytes/(1+s.bytes/s.documents)), BatchRoots)
	}
	s.documents, s.bytes = 0, 0
}

func (s *batchSize) add(rows []node.Row) {
	s.documents++
	for _, row := range rows {
		s.bytes += row.Record.Size()
	}
}

func (s *batchSize) isFull() bool { return s.bytes >= maxBatchBytes }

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
	changes = slices.DeleteFunc(changes, func(c dataflow.Change) bool { return errors.Is(c.Err, errHeld) })
	return dataflow.Output{Changes: slices.Insert(changes, 0, rejected...), Backlog: loaded && j.backlog.pending}, err
}

func (j *Join) putChildren(ctx context.Context, txn *state.Txn, c *child, input dataflow.Input) (rejected []dataflow.Change, err error) {
	changes := input.Changes
	// A table is loaded before any document is built, or after a Reset. A chain also when only a part of it has been reset.
	unseen := len(changes) > 0 && !input.Loaded && (!c.chained || txn.IsEmpty(j.roots, ""))
	j.forms.trim()
	for i := range changes {
		change, notify := &changes[i], notifyIfChanged
		if unseen {
			notify = notifyNever
		} else if j.ChangesOnly && !change.Snapshot {
			notify = notifyAlways
		}
		put := func() error { return j.putChild(txn, c, change.ID, change.Rows, notify) }
		change.Err, err = j.folding(ctx, put, func() {
			for _, later := range changes[i+1:] {
				for _, row := range later.Rows {
					_, _, _ = c.childEntry(&j.forms, row.Record) // its own turn gives the error
				}
			}
		})
		if err != nil {
			return nil, err
		}
		if change.Err != nil {
			rejected = append(rejected, *change)
		}
	}
	return rejected, nil
}

func (j *Join) joinRoots(ctx context.Context, txn *state.Txn, changes []dataflow.Change) (err error) {
	j.size.next()
	j.forms.trim()
	for i := 0; i < len(changes) && err == nil; i++ {
		change := &changes[i]
		from := rootOf(change)
		switch {
		case change.IsDelete():
			j.remove(txn, change.ID)
		case !j.caughtUp, j.size.isFull() && !change.Silent:
			if change.Snapshot {
				// A live join may write the root, crash, and then find that it is dropped.
				from.reading = &reading{isNew: change.New, swept: change.Swept && !j.Live, silent: change.Silent, attempts: change.Attempts}
			}
			j.hold(txn, from)
			change.Err = errHeld
		default:
			build := func() (cause error) {
				change.Rows, cause = j.build(txn, from)
				return cause
			}
			change.Err, err = j.folding(ctx, build, func() {
				for later := i + 1; later < len(changes); later++ {
					j.survey(txn, rootOf(&changes[later]))
				}
			})
			j.size.add(change.Rows)
		}
	}
	return err
}

func rootOf(c *dataflow.Change) root { return root{id: c.ID, key: c.Key, rows: c.Rows} }

func (j *Join) addStale(ctx context.Context, txn *state.Txn, changes []dataflow.Change) ([]dataflow.Change, error) {
	room := 0
	if j.caughtUp {
		room = max(0, j.size.room-j.size.documents)
	}
	stale := j.takeStale(txn, room)
	if len(stale) == 0 {
		return changes, nil
	}
	built := make(map[string]int, len(changes)+len(stale))
	for i := range changes {
		built[changes[i].ID] = i
	}
	for place, id := range stale {
		switch i, done := built[id]; {
		case done && changes[i].Err == nil:
			changes[i].Silent, changes[i].Snapshot = false, false
		case done, j.size.isFull():
			// One that is held or rejected has just lost the mark that held it.
			stored, _, _ := j.load(txn, id)
			j.hold(txn, stored)
		default:
			change, err := j.rebuildChange(ctx, txn, id, stale[place+1:])
			if err != nil {
				return nil, err
			}
			built[id], changes = len(changes), append(changes, change)
		}
	}
	return changes, nil
}

func (j *Join) rebuildChange(ctx context.Context, txn *state.Txn, id string, later []string) (change dataflow.Change, err error) {
	change = dataflow.Change{ID: id, Event: node.Event{Op: connectors.OpUpdate}}
	rebuild := func() error {
		rebuilt, cause := j.rebuild(txn, id)
		change.Key, change.Rows = rebuilt.key, rebuilt.rows
		if read := rebuilt.reading; read != nil {
			change.Snapshot, change.Event.Op = true, connectors.OpRead
			change.New, change.Swept, change.Silent, change.Attempts = read.isNew, read.swept, read.silent, read.attempts
		}
		return cause
	}
	change.Err, err = j.folding(ctx, rebuild, func() {
		for _, id := range later {
			stored, _, _ := j.load(txn, id)
			j.survey(txn, stored)
		}
	})
	j.size.add(change.Rows)
	return change, err
}

// folding repeats a step until it has the join keys that only the source can fold, and gives the
// cause if it rejects its row. survey notes the keys of the rest of the batch, so that one query serves them all.
func (j *Join) folding(ctx context.Context, step func() error, survey func()) (cause, err error) {
	for cause = step(); errors.Is(cause, errUnfolded); cause = step() {
		survey()
		if err := j.call(ctx, "compare the keys of a lookup", j.forms.resolve); err != nil {
			return nil, fmt.Errorf("lookup: compare keys: %w", err)
		}
	}
	if cause != nil {
		cause = fmt.Errorf("lookup: %w", cause)
	}
	return cause, nil
}

// Search is a condition that every child row which a parent embeds meets. No row equals two of its values.
type Search struct {
	connectors.Condition
	// Spell gives the condition's Where for some of its values. It is nil if they are not folded.
	Spell func([]connectors.Value) string
}

// Searches says which rows of the first lookup's table some parents may embed, so that
// a preview need read only those. It has a search for each field of the relation that the
// table's source can be asked about. mayMatch is false if no row can match at all.
func (j *Join) Searches(ctx context.Context, parents []connectors.Record) (searches []Search, mayMatch bool, err error) {
	l := &j.children[0].Lookup
	j.forms.trim()
	m := matcher{l, &j.forms, func(string) matches {
		mayMatch = true
		return matches{}
	}}
	_, err = j.folding(ctx, func() error {
		misses := j.forms.misses
		for _, parent := range parents {
			_, _ = l.embedIn(parent, m) // Apply gives the error
		}
		if j.forms.misses != misses {
			return errUnfolded
		}
		return nil
	}, func() {})
	if err != nil || !mayMatch {
		return nil, false, err
	}
	return l.searches(&j.forms, parents), true, nil
}

func (l *Lookup) searches(forms *forms, parents []connectors.Record) (searches []Search) {
	for i, field := range l.childPaths {
		search, comparison := Search{Condition: connectors.Condition{Field: field}}, l.comparisons[i]
		if comparison.Name != "" {
			search.Spell = comparison.Where
			if search.Spell == nil {
				continue
			}
		}
		values := map[string]connectors.Value{}
		add := func(v connectors.Value) {
			key, ok := connectors.Key{v}, true
			if search.Spell != nil {
				key, ok = forms.fold(l.parentFolders[i:i+1], key)
			}
			if ok {
				values[key.ID()] = v
			}
		}
		for _, parent := range parents {
			visit(connectors.Object(parent), l.parentPaths[i], l.arrays[i], func(v connectors.Value) {
				add(v)
				if other, ok := otherSpelling(v, l.holdsIDs[i]); ok {
					add(other)
				}
			})
		}
		for _, id := range slices.Sorted(maps.Keys(values)) {
			search.Values = append(search.Values, values[id])
		}
		searches = append(searches, search)
	}
	return searches
}

// visit finds the values to look up at a path, through objects and arrays. It skips nulls.
func visit(v connectors.Value, path string, meaning arrayMeaning, found func(connectors.Value)) {
	switch {
	case v.IsNull():
	case v.Kind() == connectors.KindArray && (path != "" || meaning != arrayIsValue):
		if path == "" && meaning == arrayIsEither {
			found(v)
		}
		for _, element := range v.Array() {
			visit(element, path, meaning, found)
		}
	case path == "":
		found(v)
	case v.Kind() == connectors.KindObject:
		name, rest := node.Cut(v.Object().Names, path)
		visit(v.Object().Get(name), rest, meaning, found)
	}
}
