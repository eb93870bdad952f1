package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// growth is how much larger each batch is than the one before. The first has
// just the rows that are wanted, so that few children are fetched in vain.
const growth = 4

// sampled is one source row, and what has become of it.
type sampled struct {
	dataflow.Change
	// outputs has the rows that reached each of the route's outlets.
	outputs [][]connectors.Record
	// handed has the rows that reached the route's end, if they go on to a summary.
	handed []node.Row
	// trail is kept only for a trace.
	trail []moment
}

// route runs one relation's rows through a dataflow whose state is in memory. A planned
// route is cut into several at its summaries, each of which is the feed of the next.
type route struct {
	*run
	root plan.Input
	// steps are those that the stages' places refer to.
	steps []graph.Step
	// isChild means that the rows are for a lookup, and so are neither shown nor traced.
	isChild  bool
	feed     feed
	dataflow *dataflow.Flow
	source   *dataflow.Source
	// last is the dataflow's latest node.
	last    *dataflow.Node
	lookups []*children
	outlets []*outlet
	// onward, unless nil, takes the rows that reach the end, for a summary or a lookup. isPouring means that it needs them all.
	onward    emitter
	isPouring bool
	end       collector
	// batch has the rows that are in the dataflow, which byID finds.
	batch []*sampled
	byID  map[string]*sampled
	// first is the first row that was read, kept has those that reached an outlet, and reached the picked ones that went onward.
	first         *sampled
	kept, reached []*sampled
	read          int
	// exhausted means that the feed has no more rows.
	exhausted bool
}

// newRoute gives the last part of a planned route, which leads to no outlet but those of its writes.
func (r *run) newRoute(planned *plan.Route, steps []graph.Step, isChild bool) *route {
	rt := &route{run: r, root: planned.Root, steps: steps, isChild: isChild, byID: map[string]*sampled{}}
	stages, relation := planned.Stages, planned.Root.Relation()
	rt.feed = &table{run: r, input: planned.Root}
	for i, stage := range slices.Backward(stages) {
		if stage.Relation != nil {
			rt.feed = rt.newSummary(&plan.Route{Root: planned.Root, Stages: stages[:i]}, stage)
			stages, relation = stages[i+1:], stage.Relation
			break
		}
	}
	rt.dataflow = dataflow.New(rt)
	rt.source = rt.dataflow.AddSource(relation, nil)
	rt.last = &rt.source.Node
	for _, stage := range stages {
		rt.addStage(stage)
	}
	if !isChild {
		r.routes = append(r.routes, rt)
	}
	return rt
}

func (r *route) newSummary(before *plan.Route, stage plan.Stage) *summary {
	s := &summary{run: r.run, stage: stage, leads: map[string]Trace{}}
	for _, merged := range stage.Merged {
		s.inputs = append(s.inputs, r.newRoute(merged, r.steps, r.isChild).handingOver())
	}
	s.inputs = slices.Insert(s.inputs, 0, r.newRoute(before, r.steps, r.isChild).handingOver())
	return s
}

// handingOver ends a route whose rows go onward.
func (r *route) handingOver() *route {
	r.dataflow.Add(dataflow.Spec{Operator: &r.end}, r.last)
	return r
}

// addStage makes a join one for each lookup, after the fetch of its children, which may depend on the lookup before.
func (r *route) addStage(planned plan.Stage) {
	step := -1
	if len(planned.Steps) > 0 {
		step = planned.Steps[0]
	}
	switch {
	case planned.New == nil:
		o := r.addOutlet(planned.Target)
		r.add(&stage{Operator: o, outlet: o, step: step, label: "write_to " + o.table.Name})
	case planned.Lookups == nil:
		r.add(&stage{Operator: planned.New(r.env, planned.State), step: step, label: planned.Method, hide: planned.Hide})
	}
	for i, side := range planned.Sides {
		c := &children{join: lookup.NewJoin(r.env, side.Root.ID, planned.Lookups[i:i+1], lookup.Options{Cache: new(lookup.Cache)})}
		if chain := r.steps[planned.Steps[i]].Lookup.Chain; chain != nil {
			c.chain = chain.Steps
		}
		c.child = r.newRoute(side, c.chain, true).handingOver()
		label := "lookup " + side.Root.Name.String()
		r.add(&stage{Operator: c, step: -1, label: label})
		c.input = r.dataflow.AddSource(c.child.source.Relation, nil)
		r.add(&stage{Operator: c.join, step: planned.Steps[i], label: label}, &c.input.Node)
		r.lookups = append(r.lookups, c)
	}
}

func (r *route) add(s *stage, sides ...*dataflow.Node) {
	s.route = r
	if s.step >= len(r.steps) {
		s.step = -1
	}
	r.last = r.dataflow.Add(dataflow.Spec{Operator: s}, slices.Insert(sides, 0, r.last)...)
}

// collector is the operator that keeps what it is given.
type collector struct{ changes []dataflow.Change }

func (*collector) Index(int) state.Space { return "" }

func (c *collector) Apply(_ context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	c.changes = append(c.changes, inputs[0].Changes...)
	return dataflow.Output{}, nil
}

func (c *collector) take() (changes []dataflow.Change) {
	changes, c.changes = c.changes, nil
	return changes
}

// Entered implements [dataflow.Observer].
func (r *route) Entered(_ *state.Txn, changes []dataflow.Change) {
	for _, change := range changes {
		if !r.isChild && change.From == r.source.Relation && r.byID[change.ID] == nil {
			r.byID[change.ID] = &sampled{Change: change, outputs: make([][]connectors.Record, len(r.outlets))}
			r.batch = append(r.batch, r.byID[change.ID])
		}
	}
}

// Rejected implements [dataflow.Observer]. A source row's turn comes when it is kept.
func (r *route) Rejected(_ *state.Txn, change *dataflow.Change) error {
	if r.rowOf(change) == nil {
		r.rejectChange(change)
	}
	return nil
}

// Passed implements [dataflow.Observer].
func (*route) Passed([]int, int, int) {}

// rowOf is nil for a lookup's row.
func (r *route) rowOf(change *dataflow.Change) *sampled {
	if change.From != r.source.Relation {
		return nil
	}
	return r.byID[change.ID]
}

// gather reads until each outlet has its rows.
func (r *route) gather(ctx context.Context) error {
	read, size := r.feed.scan, r.wanted()
	if r.follows() {
		read = r.feed.pick
	}
	r.noteReading()
	err := read(ctx, func(rows []dataflow.Change) error {
		mayBeLast := len(rows) < batchRows && !r.source.Relation.Sequential
		for len(rows) > 0 {
			batch := dataflow.Distinct(rows[:min(size, len(rows))])
			rows, size = rows[len(batch):], min(size*growth, batchRows)
			if err := r.process(ctx, batch); err != nil {
				return err
			}
		}
		// Reading on is cheap then, and shows whether these are all the rows.
		if r.hasRoom() || mayBeLast && r.result.Error == "" {
			return nil
		}
		return errEnough
	})
	r.exhausted = err == nil && !r.follows()
	switch {
	case errors.Is(err, errEnough), errors.Is(err, errBound) && !r.hasRoom():
	case errors.Is(err, errBound):
		r.fallShort("only the first %d rows of %s were searched; --scan ROWS searches more", r.Scan, r.root.Name)
	default:
		return r.labelled(err)
	}
	return nil
}

// pour runs all the rows of a read through the route, and on to onward.
func (r *route) pour(ctx context.Context, read reading, onward emitter) error {
	r.onward, r.isPouring, r.read = onward, true, 0
	r.noteReading()
	err := read(ctx, func(rows []dataflow.Change) error {
		for len(rows) > 0 {
			batch := dataflow.Distinct(rows[:min(batchRows, len(rows))])
			rows = rows[len(batch):]
			if err := r.process(ctx, batch); err != nil {
				return err
			}
		}
		return nil
	})
	r.exhausted = err == nil && !r.follows()
	return err
}

func (r *route) noteReading() {
	if !r.isChild {
		r.busy = "read_from " + r.root.Name.String()
	}
}

// labelled puts the name of the route's table before an error.
func (r *route) labelled(err error) error {
	if _, isTable := r.feed.(*table); err == nil || !isTable || r.isChild || strings.HasPrefix(err.Error(), r.root.Name.String()) {
		return err
	}
	return fmt.Errorf("%s: %w", r.root.Name, err)
}

// sourceRows counts the rows that have been read from tables, apart from those for lookups.
func (r *route) sourceRows() (rows int) {
	s, isSummary := r.feed.(*summary)
	if !isSummary {
		return r.read
	}
	for _, input := range s.inputs {
		rows += input.sourceRows()
	}
	return rows
}

// isSampled reports whether the rows depend on a summary that lacks a part of its input.
func (r *route) isSampled() bool {
	if s, isSummary := r.feed.(*summary); isSummary && (s.isSampled || slices.ContainsFunc(s.inputs, (*route).isSampled)) {
		return true
	}
	return slices.ContainsFunc(r.lookups, func(c *children) bool { return c.child.isSampled() })
}

func (r *route) wanted() int {
	if r.Steps {
		return 1
	}
	return r.Rows
}

// process ends with errEnough once no more rows are needed.
func (r *route) process(ctx context.Context, changes []dataflow.Change) error {
	if !r.hasRoom() {
		return errEnough
	}
	r.batch = nil
	clear(r.byID)
	txn := state.Scratch()
	for _, c := range r.lookups {
		c.join.Reset(txn, 1, false)
		c.input.SetLoaded(true)
	}
	r.source.Put(changes)
	err := r.dataflow.Run(ctx, txn)
	for err == nil && r.dataflow.HasBacklog() {
		_, err = r.dataflow.Drain(ctx, txn)
	}
	ended := r.end.take()
	if err != nil {
		return err
	}
	r.noteReading()
	if r.isChild {
		r.read += len(changes)
	}
	for _, row := range r.batch {
		if !r.hasRoom() {
			return errEnough
		}
		r.keep(row)
	}
	return r.handOver(ended)
}

func (r *route) handOver(changes []dataflow.Change) error {
	if len(changes) == 0 {
		return nil
	}
	for i := range changes {
		if row := r.rowOf(&changes[i]); !r.isPouring && !changes[i].IsDelete() {
			row.handed, r.reached = changes[i].Rows, append(r.reached, row)
		}
	}
	return r.onward(changes)
}

// hasRoom has a summary offered a batch of rows to follow, as the steps after it may drop most.
func (r *route) hasRoom() bool {
	goesOn := r.isPouring || r.onward != nil && len(r.reached) < batchRows
	return r.result.Error == "" && (goesOn || slices.ContainsFunc(r.outlets, func(o *outlet) bool { return o.count < r.wanted() }))
}

// keep takes a row's outputs, in place of those of its earlier version.
func (r *route) keep(row *sampled) {
	r.read++
	if r.isPouring && r.follows() { // the rows to show have been picked
		if row.Err != nil {
			r.reject(row.From.Describe(row.Key), row.Err)
		}
		return
	}
	if r.first == nil && !row.IsDelete() {
		r.first = row
	}
	if r.feed.mayRepeat() {
		if i := slices.IndexFunc(r.kept, func(old *sampled) bool { return old.ID == row.ID }); i >= 0 {
			r.release(r.kept[i])
			r.kept = slices.Delete(r.kept, i, i+1)
		}
	}
	if row.Err == nil {
		row.Err = r.claim(row)
	}
	if row.Err == nil {
		return
	}
	r.reject(row.From.Describe(row.Key), row.Err)
	if r.result.Error != "" {
		r.first = row
	}
}
