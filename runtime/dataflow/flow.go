package dataflow

import (
	"context"
	"slices"

	"tap/runtime/state"
)

// Observer is told what becomes of a flow's changes.
type Observer interface {
	// Entered is given the changes that come from a source, or that an operator has made by itself.
	Entered(txn *state.Txn, changes []Change)
	// Rejected is given a change whose Err is set. An error ends the run.
	Rejected(txn *state.Txn, change *Change) error
	// Passed counts the rows that have entered and left a node.
	Passed(steps []int, in, out int)
}

// Strict is the [Observer] that ends a run at the first rejected change, and counts nothing.
type Strict struct{}

// Entered implements [Observer].
func (Strict) Entered(*state.Txn, []Change) {}

// Rejected implements [Observer].
func (Strict) Rejected(_ *state.Txn, change *Change) error { return change.Err }

// Passed implements [Observer].
func (Strict) Passed([]int, int, int) {}

// Flow is an acyclic graph of operators, and their executor. One goroutine uses it.
type Flow struct {
	observer Observer
	// nodes are in the order of adding, so each comes after its inputs.
	nodes   []*Node
	sources map[string]*Source
	// makers has the operators that make relations, by their IDs.
	makers map[string]*Node
}

// Node is an operator or a source, and its output.
type Node struct {
	Spec
	inputs    []*Node
	consumers []edge
	// output waits for the consumers that have yet to take it, of which there are unread.
	output []Change
	unread int
	loaded bool
	// backlog means that the operator is to be called even with no changes.
	backlog bool
	// draining means that it, or a node upstream, had a backlog at the last run.
	draining bool
	// isPut means that the output has been given from outside.
	isPut bool
}

// edge leads to one input of a node.
type edge struct {
	to    *Node
	input int
}

// Spec describes a node.
type Spec struct {
	Operator Operator
	// Steps has the places, among the flow's steps, of the calls that the node carries out.
	Steps []int
	// Relation is that of the output. Nil means that the keys stay those of the first input.
	Relation *Relation
}

// New makes an empty flow.
func New(observer Observer) *Flow {
	return &Flow{observer: observer, sources: map[string]*Source{}, makers: map[string]*Node{}}
}

// Add adds an operator, with its inputs in order.
func (f *Flow) Add(spec Spec, inputs ...*Node) *Node {
	n := &Node{Spec: spec, inputs: inputs}
	if n.Relation == nil {
		n.Relation = inputs[0].Relation
	} else {
		f.makers[n.Relation.ID] = n
	}
	for i, input := range inputs {
		input.consumers = append(input.consumers, edge{n, i})
	}
	n.backlog = n.hasState()
	f.nodes = append(f.nodes, n)
	return n
}

func (n *Node) hasState() bool {
	for input := range n.inputs {
		if n.Operator.Index(input) != "" {
			return true
		}
	}
	return false
}

// Run takes what has been put into the sources through the whole graph.
func (f *Flow) Run(ctx context.Context, txn *state.Txn) error {
	_, err := f.run(ctx, txn, false)
	return err
}

// HasBacklog reports whether Drain may have work.
func (f *Flow) HasBacklog() bool {
	return slices.ContainsFunc(f.nodes, func(n *Node) bool { return n.backlog })
}

// Drain is Run for one batch of the first backlog, and reports whether there was any.
func (f *Flow) Drain(ctx context.Context, txn *state.Txn) (drained bool, err error) {
	return f.run(ctx, txn, true)
}

func (f *Flow) run(ctx context.Context, txn *state.Txn, draining bool) (worked bool, err error) {
	for _, n := range f.nodes {
		hasChanges := slices.ContainsFunc(n.inputs, func(input *Node) bool { return len(input.output) > 0 })
		switch {
		case n.Operator == nil && len(n.output) > 0:
			f.enter(txn, n, n.output)
			f.observer.Passed(n.Steps, len(n.output), len(n.output))
		case n.isPut:
			n.isPut = false
			f.enter(txn, n, n.output)
		case hasChanges, draining && n.backlog && !worked:
			if err := f.apply(ctx, txn, n); err != nil {
				return worked, err
			}
		default:
			n.noteDraining()
			continue
		}
		n.noteDraining()
		worked = worked || len(n.output) > 0 || n.backlog
		n.unread = len(n.consumers)
		if n.unread == 0 || len(n.output) == 0 {
			n.output = nil
		}
	}
	return worked, nil
}

func (n *Node) isFedByBacklog() bool {
	return slices.ContainsFunc(n.inputs, func(input *Node) bool { return input.draining })
}

func (n *Node) noteDraining() { n.draining = n.backlog || n.isFedByBacklog() }

// Reread has the operator that makes a relation give some of its keys again, as the next run's
// only changes. It reports false if the flow has no such operator.
func (f *Flow) Reread(txn *state.Txn, relation string, wanted []Change) bool {
	n := f.makers[relation]
	if n == nil {
		return false
	}
	n.output, n.isPut = n.Operator.(Rereader).Reread(txn, wanted), true
	return true
}

// Refresh has it give all of its keys again, as a backlog.
func (f *Flow) Refresh(txn *state.Txn, relation string) {
	n := f.makers[relation]
	n.Operator.(Rereader).Refresh(txn)
	n.backlog = true
}

func (f *Flow) apply(ctx context.Context, txn *state.Txn, n *Node) error {
	inputs := make([]Input, len(n.inputs))
	for i, input := range n.inputs {
		inputs[i] = Input{Changes: input.take(), Loaded: input.loaded, Draining: input.draining}
	}
	isMaker, entered := f.makers[n.Relation.ID] == n, countRows(inputs[0].Changes)
	for i := 1; i < len(inputs) && isMaker; i++ {
		entered += countRows(inputs[i].Changes)
	}
	output, err := n.Operator.Apply(ctx, txn, inputs)
	if err != nil {
		return err
	}
	kept := output.Changes[:0]
	for i := range output.Changes {
		change := &output.Changes[i]
		if change.From == nil {
			f.enter(txn, n, output.Changes[i:i+1])
		}
		switch {
		case change.Err != nil:
			if err := f.observer.Rejected(txn, change); err != nil {
				return err
			}
		case len(kept) == i:
			kept = kept[:i+1]
		default:
			kept = append(kept, *change)
		}
	}
	// One that may be waiting for a backlog upstream is called again when that has ended.
	n.output, n.backlog = kept, output.Backlog || isMaker && n.isFedByBacklog()
	if entered > 0 || len(kept) > 0 {
		f.observer.Passed(n.Steps, entered, countRows(kept))
	}
	return nil
}

func (f *Flow) enter(txn *state.Txn, n *Node, changes []Change) {
	for i := range changes {
		changes[i].From, changes[i].Event.Table = n.Relation, n.Relation.Table
	}
	f.observer.Entered(txn, changes)
}

// take gives the output to one consumer. The last one gets the slice itself.
func (n *Node) take() []Change {
	output := n.output
	if len(output) == 0 {
		return nil
	}
	n.unread--
	if n.unread > 0 {
		return slices.Clone(output)
	}
	n.output = nil
	return output
}

// Source is a node whose changes come from outside.
type Source struct{ Node }

// AddSource adds the source of a relation, which is not loaded yet.
func (f *Flow) AddSource(relation *Relation, steps []int) *Source {
	s := &Source{Node{Spec: Spec{Relation: relation, Steps: steps}}}
	f.nodes, f.sources[relation.ID] = append(f.nodes, &s.Node), s
	return s
}

// Source finds one by the ID of its relation.
func (f *Flow) Source(id string) *Source { return f.sources[id] }

// Put hands over changes, whose keys are distinct, for the next time that the flow runs this node.
func (s *Source) Put(changes []Change) {
	if s.output == nil {
		s.output = changes
	} else {
		s.output = append(s.output, changes...)
	}
}

// SetLoaded says whether the relation's first load is done.
func (s *Source) SetLoaded(loaded bool) { s.setLoaded(loaded) }

func (n *Node) setLoaded(loaded bool) {
	if n.loaded == loaded {
		return
	}
	n.loaded = loaded
	for _, e := range n.consumers {
		e.to.backlog = e.to.backlog || e.to.hasState()
		e.to.setLoaded(!slices.ContainsFunc(e.to.inputs, func(input *Node) bool { return !input.loaded }))
	}
}

// Index is an [Operator.Index] of a source's keys.
type Index struct {
	Space state.Space
	// HasKeys means that each entry begins with its key.
	HasKeys bool
}

// Indexes lists where the operators keep state under the source's keys.
func (s *Source) Indexes() (indexes []Index) {
	s.eachEdge(func(e edge) {
		if space := e.to.Operator.Index(e.input); space != "" {
			indexes = append(indexes, Index{Space: space, HasKeys: e.input == 0 || e.to.Relation != e.to.inputs[0].Relation})
		}
	})
	return indexes
}

// Reset calls each [Resetter] that the source's rows reach, and has each [Rereader] on the way give all its keys again.
func (s *Source) Reset(txn *state.Txn, reemit bool) { s.reset(txn, reemit) }

func (n *Node) reset(txn *state.Txn, reemit bool) {
	for _, e := range n.consumers {
		if resetter, ok := e.to.Operator.(Resetter); ok {
			resetter.Reset(txn, e.input, reemit)
		}
		rereader, makesKeys := e.to.Operator.(Rereader)
		if makesKeys {
			rereader.Refresh(txn)
		}
		if makesKeys || e.input == 0 {
			e.to.reset(txn, reemit)
		}
	}
}

// eachEdge visits the edges that carry the node's keys.
func (n *Node) eachEdge(visit func(edge)) {
	for _, e := range n.consumers {
		visit(e)
		if e.input == 0 && e.to.Relation == n.Relation {
			e.to.eachEdge(visit)
		}
	}
}
