package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node"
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
	// trail is kept only for a trace.
	trail []moment
}

// route runs one table's rows through a dataflow whose state is in memory.
type route struct {
	*run
	root     plan.Input
	reader   *reader
	dataflow *dataflow.Flow
	txn      *state.Txn
	lookups  []*children
	outlets  []*outlet
	// busy says what is being done, for when time runs out.
	busy string
	// batch has the rows that are in the dataflow, which byID finds.
	batch []*sampled
	byID  map[rowID]*sampled
	// first is the first row that was read, and kept has those that reached an outlet.
	first *sampled
	kept  []*sampled
	read  int
	// exhausted means that the table has no more rows.
	exhausted bool
}

type rowID struct {
	relation *dataflow.Relation
	id       string
}

func (r *run) newRoute(planned *plan.Route) *route {
	rt := &route{run: r, root: planned.Root, txn: state.Scratch(), byID: map[rowID]*sampled{}}
	rt.dataflow = dataflow.New(rt)
	env := dataflow.Env{
		Env: node.Env{Log: r.log, Connect: r.conns.Conn}, Scripts: new(dataflow.Scripts), SkipsErrors: r.flow.SkipErrors > 0,
		Call: func(ctx context.Context, _ string, do func(context.Context) error) error { return do(ctx) },
	}
	// No row is read again, and every route ends in an outlet.
	spec := plan.Route{Root: planned.Root}
	spec.Root.Retries = 0
	for _, stage := range planned.Stages {
		spec.Stages = append(spec.Stages, rt.fetching(env, stage)...)
	}
	if len(spec.Stages) == 0 || spec.Stages[len(spec.Stages)-1].Target == nil {
		spec.Stages = append(spec.Stages, plan.Stage{})
	}
	spec.Wire(rt.dataflow, func(planned plan.Stage, _ *dataflow.Relation) dataflow.Operator {
		s := &stage{route: rt, step: -1, label: planned.Method, isRowWise: planned.State == "" && planned.New != nil}
		if len(planned.Steps) > 0 && planned.Steps[0] < len(r.flow.Steps) {
			s.step = planned.Steps[0]
		}
		if planned.New != nil {
			s.Operator = planned.New(env, planned.State)
			return s
		}
		s.outlet = rt.addOutlet(planned.Target)
		s.Operator, s.label = s.outlet, "write_to "+s.outlet.table.Name
		return s
	})
	return rt
}

// Entered implements [dataflow.Observer].
func (r *route) Entered(_ *state.Txn, changes []dataflow.Change) {
	for _, change := range changes {
		id := rowID{change.From, change.ID}
		if r.byID[id] == nil && !slices.ContainsFunc(r.lookups, func(c *children) bool { return c.input.ID == change.From.ID }) {
			r.byID[id] = &sampled{Change: change, outputs: make([][]connectors.Record, len(r.outlets))}
			r.batch = append(r.batch, r.byID[id])
		}
	}
}

// Rejected implements [dataflow.Observer]. A source row's turn comes when it is kept.
func (r *route) Rejected(_ *state.Txn, change *dataflow.Change) error {
	if r.rowOf(change) == nil {
		r.reject(change.From.Describe(change.Key), errors.Unwrap(change.Err))
	}
	return nil
}

// Passed implements [dataflow.Observer].
func (*route) Passed([]int, int, int) {}

// rowOf is nil for a lookup's row.
func (r *route) rowOf(change *dataflow.Change) *sampled { return r.byID[rowID{change.From, change.ID}] }

// gather reads until each outlet has its rows.
func (r *route) gather(ctx context.Context) (err error) {
	r.busy = "read_from " + r.root.Name.String()
	if r.reader, err = r.newReader(ctx, r.root); err != nil {
		return err
	}
	size := r.wanted()
	feed := func(rows []dataflow.Change) error {
		mayBeLast := len(rows) < batchRows && !r.root.Table.Sequential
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
	}
	if r.Key != "" {
		err = r.reader.pick(ctx, r.Key, feed)
	} else {
		err = r.reader.scan(ctx, feed)
	}
	if (err == nil || errors.Is(err, errBound)) && r.hasRoom() {
		// An operator may have waited for the end of the load.
		r.dataflow.Source(r.root.ID).SetLoaded(true)
		err = cmp.Or(r.process(ctx, nil), err)
	}
	r.exhausted = err == nil && r.Key == ""
	switch {
	case err == nil, errors.Is(err, errEnough), errors.Is(err, errBound) && !r.hasRoom():
	case errors.Is(err, errBound):
		r.fallShort("only the first %d rows of %s were searched; --scan ROWS searches more", r.Scan, r.root.Name)
	case strings.HasPrefix(err.Error(), r.root.Name.String()):
		return err
	default:
		return fmt.Errorf("%s: %w", r.root.Name, err)
	}
	return nil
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
	for _, c := range r.lookups {
		c.join.Reset(r.txn, 1, false)
		r.dataflow.Source(c.input.ID).SetLoaded(true)
	}
	r.dataflow.Source(r.root.ID).Put(changes)
	err := r.dataflow.Run(ctx, r.txn)
	for err == nil && r.dataflow.HasBacklog() {
		_, err = r.dataflow.Drain(ctx, r.txn)
	}
	if err != nil {
		return err
	}
	r.busy = "read_from " + r.root.Name.String()
	for _, row := range r.batch {
		if !r.hasRoom() {
			return errEnough
		}
		r.keep(row)
	}
	return nil
}

func (r *route) hasRoom() bool {
	return r.result.Error == "" && slices.ContainsFunc(r.outlets, func(o *outlet) bool { return o.count < r.wanted() })
}

// keep takes a row's outputs, in place of those of its earlier version.
func (r *route) keep(row *sampled) {
	r.read++
	if r.first == nil && !row.IsDelete() {
		r.first = row
	}
	if r.reader.MayRepeat() || row.From.ID != r.root.ID {
		if i := slices.IndexFunc(r.kept, func(old *sampled) bool { return old.From == row.From && old.ID == row.ID }); i >= 0 {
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

// stage wraps an operator, to note what it does to each source row.
type stage struct {
	dataflow.Operator
	route *route
	// step is the call's place in the flow, or -1 for one that the user did not make.
	step      int
	label     string
	isRowWise bool
	// outlet is the operator again, if it is one.
	outlet *outlet
}

// Apply leaves out the changes after one that would stop the flow.
func (s *stage) Apply(ctx context.Context, txn *state.Txn, inputs []dataflow.Input) (output dataflow.Output, err error) {
	r := s.route
	_, fetches := s.Operator.(*children)
	isTraced := r.Steps && !fetches
	if len(inputs[0].Changes) > 0 && r.rowOf(&inputs[0].Changes[0]) != nil {
		r.busy = s.label
	}
	if isTraced && s.isRowWise {
		output, err = s.applyByRow(ctx, txn, inputs[0])
	} else {
		output, err = s.Operator.Apply(ctx, txn, inputs)
	}
	if err != nil || ctx.Err() != nil {
		if s.isRowWise {
			err = errors.Unwrap(err)
		}
		return output, fmt.Errorf("%s: %w", s.label, errors.Join(err, ctx.Err()))
	}
	for i := range output.Changes {
		change := &output.Changes[i]
		row := r.rowOf(change)
		if row == nil {
			continue
		}
		if change.Err != nil {
			cause := errors.Unwrap(change.Err)
			row.Err, row.trail = fmt.Errorf("%s: %w", s.label, cause), append(row.trail, moment{stage: s, fault: cause})
		} else if isTraced && !s.isRowWise && !change.IsDelete() {
			row.trail = append(row.trail, moment{stage: s, rows: change.Rows, parents: samePlaces(len(change.Rows))})
		}
		if change.Err != nil && r.flow.SkipErrors == 0 {
			output.Changes = output.Changes[:i+1]
			break
		}
	}
	return output, nil
}

// applyByRow gives the operator one row at a time, which shows whose result each is.
func (s *stage) applyByRow(ctx context.Context, txn *state.Txn, input dataflow.Input) (dataflow.Output, error) {
	for i := range input.Changes {
		change, after := &input.Changes[i], moment{stage: s}
		for parent := 0; parent < len(change.Rows) && change.Err == nil; parent++ {
			single := *change
			single.Rows = change.Rows[parent : parent+1]
			output, err := s.Operator.Apply(ctx, txn, []dataflow.Input{{Changes: []dataflow.Change{single}, Loaded: input.Loaded}})
			if err != nil {
				return output, err
			}
			result := output.Changes[0]
			change.Err = result.Err
			after.rows, after.parents = append(after.rows, result.Rows...), append(after.parents, slices.Repeat([]int{parent}, len(result.Rows))...)
		}
		if row := s.route.rowOf(change); row != nil && change.Err == nil && !change.IsDelete() {
			row.trail = append(row.trail, after)
		}
		change.Rows = after.rows
		if change.Err != nil && s.route.flow.SkipErrors == 0 {
			return dataflow.Output{Changes: input.Changes[:i+1]}, nil
		}
	}
	return dataflow.Output{Changes: input.Changes}, nil
}

func samePlaces(rows int) []int {
	places := make([]int, rows)
	for i := range places {
		places[i] = i
	}
	return places
}
