package aggregate

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

// The bounds of a batch that an operator makes from its state.
const (
	batchRows  = 2_000
	batchBytes = 16 << 20
)

// summary is the state of groups or of a top. A batch is some calls of put, and then one of settle.
type summary interface {
	// put replaces what some keys contribute, on every core. It sets the Err of those that it leaves as they were.
	put(txn *state.Txn, in *input, changes []dataflow.Change, levelOf func(*dataflow.Change) urgency)
	// settle stores the batch, and gives the keys of the result that are due.
	settle(txn *state.Txn, give func(dataflow.Change))
	// read gives a key of the result as it is now, or as a delete.
	read(txn *state.Txn, key connectors.Key) dataflow.Change
	// scan gives the keys of the result from a cursor on, each with the cursor that follows it.
	scan(txn *state.Txn, cursor []byte) iter.Seq2[dataflow.Change, []byte]
}

// urgency says what becomes of the keys of the result that a change touches. The greatest counts.
type urgency uint8

const (
	giveNever urgency = iota
	giveSilently
	giveIfChanged
	giveAlways
)

// due finishes the change of a key that was touched, and reports whether it is to be given.
func (u urgency) due(change *dataflow.Change, existed, changed bool) bool {
	change.Silent = u == giveSilently
	if !existed && !change.IsDelete() {
		change.Event.Op, change.New = connectors.OpInsert, true
	}
	return changed || u == giveAlways
}

type input struct {
	id string
	// prefix goes before the ID of a key, to set it apart from those of other inputs.
	prefix string
	// index has what each key contributes, after the key itself.
	index state.Space
}

func (s spaces) input(id string) *input {
	return &input{id: id, prefix: connectors.Key{connectors.Text(id)}.ID(), index: s.named("input/" + id)}
}

// replace stores a key's entry, which is nil for none, and gives the one before. It
// reports false if the change is then done, since nothing is new and nothing is due.
func (in *input) replace(txn *state.Txn, id string, entry []byte, level urgency) (old []byte, matters bool) {
	old, known := txn.Get(in.index, "", id)
	switch {
	case bytes.Equal(old, entry) && level != giveAlways:
		return nil, false
	case entry != nil:
		txn.Set(in.index, "", id, entry)
	case known:
		txn.Delete(in.index, "", id)
	}
	return old, true
}

// appendRowID appends what tells one row of a change from all others, and sorts by key.
func (in *input) appendRowID(dst []byte, id string, row int) []byte {
	return binary.BigEndian.AppendUint32(append(append(dst, in.prefix...), id...), uint32(row))
}

// phase is stored.
type phase uint8

const (
	loading phase = iota
	firstPass
	laterPass
	following
)

// progress is stored.
type progress struct {
	Phase phase `json:"phase"`
	// Cursor is where a pass over the whole result goes on.
	Cursor []byte `json:"cursor,omitempty"`
	// Inputs has those that may have rows in the state.
	Inputs []string `json:"inputs"`
}

// operator decides when the keys of a summary are given.
type operator struct {
	Options
	spaces   spaces
	summary  summary
	inputs   []*input
	progress state.Space
	marks    marks
	// retiring lists the index of an input that the flow no longer has.
	retiring state.Pager
}

func newOperator(s spaces, summary summary, options Options) *operator {
	o := &operator{Options: options, spaces: s, summary: summary, progress: s.named("progress"), marks: marks{space: s.named("marks")}}
	for _, id := range options.Inputs {
		o.inputs = append(o.inputs, s.input(id))
	}
	return o
}

// Index implements [dataflow.Operator].
func (o *operator) Index(input int) state.Space { return o.inputs[input].index }

// Apply implements [dataflow.Operator].
func (o *operator) Apply(_ context.Context, txn *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	was, _ := state.Load[progress](txn, o.progress, "")
	now := was
	o.marks.open(txn)
	var rejected []dataflow.Change
	for i, in := range inputs {
		o.put(txn, o.inputs[i], in.Changes, was.Phase)
		for j := range in.Changes {
			if in.Changes[j].Err != nil {
				rejected = append(rejected, in.Changes[j])
			}
		}
	}
	retired := o.retire(txn, was)
	now.Inputs = slices.Concat(o.Inputs, retired)
	out := o.settle(txn, was.Phase)

	switch was.Phase {
	case loading:
		if len(retired) == 0 && !slices.ContainsFunc(inputs, func(in dataflow.Input) bool { return !in.Loaded || in.Draining }) {
			now.Phase = firstPass
		}
	case firstPass, laterPass:
		o.addMarked(txn, out)
		o.addPass(txn, out, &now)
	case following:
		o.addMarked(txn, out)
	}
	if now.Phase != was.Phase || !slices.Equal(now.Cursor, was.Cursor) || !slices.Equal(now.Inputs, was.Inputs) {
		state.Save(txn, o.progress, "", now)
	}
	backlog := len(retired) > 0 || now.Phase != loading && (now.Phase != following || o.marks.pending)
	return dataflow.Output{Changes: append(out.changes, rejected...), Backlog: backlog}, nil
}

func (o *operator) put(txn *state.Txn, in *input, changes []dataflow.Change, phase phase) {
	o.summary.put(txn, in, changes, func(change *dataflow.Change) urgency { return o.urgencyOf(change, phase) })
}

func (o *operator) urgencyOf(change *dataflow.Change, phase phase) urgency {
	switch {
	case o.ChangesOnly && !change.Silent && !change.Snapshot:
		return giveAlways
	case phase == loading:
		return giveNever
	case o.ChangesOnly && change.Silent:
		return giveSilently
	default:
		return giveIfChanged
	}
}

// retire takes out some rows of the inputs that the flow no longer has, and lists those that have more.
func (o *operator) retire(txn *state.Txn, was progress) []string {
	retired := slices.DeleteFunc(slices.Clone(was.Inputs), func(id string) bool { return slices.Contains(o.Inputs, id) })
	if len(retired) == 0 {
		return nil
	}
	in := o.spaces.input(retired[0])
	var deletes []dataflow.Change
	for id := range o.retiring.Next(txn, in.index, batchRows) {
		deletes = append(deletes, dataflow.Change{ID: id, Snapshot: true})
	}
	o.put(txn, in, deletes, was.Phase)
	if o.retiring.More() {
		return retired
	}
	o.retiring = state.Pager{}
	return retired[1:]
}

// settle gives what the batch has changed. What cannot be given yet is marked for later.
func (o *operator) settle(txn *state.Txn, phase phase) *batch {
	out := new(batch)
	var given, held []connectors.Value
	o.summary.settle(txn, func(change dataflow.Change) {
		switch {
		case change.Silent:
			out.add(change)
		case phase == loading, out.bytes >= batchBytes:
			held = append(held, connectors.Array(change.Key))
		default:
			given = append(given, connectors.Array(change.Key))
			out.add(change)
		}
	})
	o.marks.hold(txn, held)
	o.marks.guard(txn, given)
	return out
}

func (o *operator) addMarked(txn *state.Txn, out *batch) {
	o.marks.take(txn, func(key connectors.Key) bool {
		if change := out.find(key.ID()); change != nil {
			change.Silent, change.New = false, false
			return true
		}
		if out.bytes >= batchBytes {
			return false
		}
		out.add(o.summary.read(txn, key))
		return true
	})
}

// addPass gives the next part of the whole result. That needs no marks, since the state
// has these keys, and so a later change to one is given whether or not this batch commits.
func (o *operator) addPass(txn *state.Txn, out *batch, p *progress) {
	first, rows := p.Phase == firstPass, 0
	if first && p.Cursor == nil {
		o.awaitLoadCommit(txn)
	}
	for change, next := range o.summary.scan(txn, p.Cursor) {
		if rows == batchRows || rows > 0 && out.bytes >= batchBytes {
			return
		}
		rows++
		p.Cursor = next
		change.Event.Op, change.Snapshot, change.New, change.Silent = connectors.OpRead, true, first, first && o.ChangesOnly
		if given := out.find(change.ID); given != nil {
			given.Silent = given.Silent && change.Silent
		} else {
			out.add(change)
		}
	}
	p.Phase, p.Cursor = following, nil
}

// awaitLoadCommit keeps this batch from being written before the one that ended the load has committed,
// which may wait for a file's flush. A load that is repeated may lack a group that the pass has written.
// The writer holds back a batch with an early entry that an uncommitted one has set.
func (o *operator) awaitLoadCommit(txn *state.Txn) {
	stored, _ := txn.Get(o.progress, "", "")
	txn.SetEarly(o.progress, "", "", slices.Clone(stored))
}

// Refresh has the next calls of Apply give the whole result again, as a target that is to be swept needs.
func (o *operator) Refresh(txn *state.Txn) {
	if p, _ := state.Load[progress](txn, o.progress, ""); p.Phase != loading {
		p.Phase, p.Cursor = laterPass, nil
		state.Save(txn, o.progress, "", p)
	}
}

// Reread implements [dataflow.Rereader].
func (o *operator) Reread(txn *state.Txn, wanted []dataflow.Change) []dataflow.Change {
	changes := make([]dataflow.Change, len(wanted))
	for i := range wanted {
		changes[i] = o.summary.read(txn, wanted[i].Key)
		changes[i].Attempts = wanted[i].Attempts
	}
	return changes
}

// batch is an output in the making.
type batch struct {
	changes []dataflow.Change
	bytes   int
	// places has the position of each change, by its ID, as of the last find.
	places map[string]int
}

func (b *batch) add(change dataflow.Change) {
	b.changes = append(b.changes, change)
	for _, row := range change.Rows {
		b.bytes += row.Record.Size()
	}
}

func (b *batch) find(id string) *dataflow.Change {
	if b.places == nil {
		b.places = map[string]int{}
	}
	for i := len(b.places); i < len(b.changes); i++ {
		b.places[b.changes[i].ID] = i
	}
	if i, found := b.places[id]; found {
		return &b.changes[i]
	}
	return nil
}
