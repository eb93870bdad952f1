package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/plan"
)

// growth is how much larger each batch is than the one before. The first has
// just the rows that are wanted, so that few children are fetched in vain.
const growth = 4

// unit is one source row, and what the stages have made of it so far.
type unit struct {
	sourceRow
	rows []node.Row
	// outputs has the rows that reached each of the route's outlets.
	outputs [][]connectors.Record
	// fault is why a stage rejected the row.
	fault error
	// trail is kept only for a trace.
	trail []moment
}

// stage is a row-wise operator, one lookup, or an outlet.
type stage struct {
	// step is the call's place in the flow, or -1 for one that the user did not make.
	step  int
	label string
	// prepare, if set, sees a batch before apply is given each of its rows.
	prepare func(ctx context.Context, units []*unit) error
	apply   func(ctx context.Context, u *unit, row node.Row) ([]node.Row, error)
	outlet  *outlet
}

// route carries one table's rows through its stages.
type route struct {
	*run
	root    plan.Input
	reader  *reader
	stages  []stage
	outlets []*outlet
	// busy says what is being done, for when time runs out.
	busy string
	// first is the first row that was read, and kept has those that reached an outlet.
	first *unit
	kept  []*unit
	read  int
	// exhausted means that the table has no more rows.
	exhausted bool
}

func (r *run) newRoute(spec *plan.Route) *route {
	route := &route{run: r, root: spec.Root}
	for _, planned := range spec.Stages {
		step := -1
		if len(planned.Steps) > 0 && planned.Steps[0] < len(r.flow.Steps) {
			step = planned.Steps[0]
		}
		switch {
		case planned.Op != nil:
			route.stages = append(route.stages, stage{step: step, label: planned.Method, apply: r.operator(planned.Op, spec.Root)})
		case planned.Target != nil:
			route.addOutlet(step, planned.Target)
		}
		for _, child := range planned.Join {
			route.stages = append(route.stages, r.lookupStage(child))
		}
	}
	if len(route.stages) == 0 || route.stages[len(route.stages)-1].outlet == nil {
		route.addOutlet(-1, nil)
	}
	return route
}

// operator makes the op's function at its first use.
func (r *run) operator(op *node.Op, in plan.Input) func(context.Context, *unit, node.Row) ([]node.Row, error) {
	var f node.Func
	return func(ctx context.Context, _ *unit, row node.Row) (rows []node.Row, err error) {
		if f == nil {
			if f, err = op.NewFunc(node.Env{Log: r.log, Connect: r.conns.Conn}); err != nil {
				return nil, err
			}
		}
		event := node.Event{Op: connectors.OpRead, Table: in.Name.Table, Placeholder: row.Placeholder}
		results, err := f(ctx, &event, row.Record, nil)
		for _, result := range results {
			rows = append(rows, node.Row{Record: result, Placeholder: event.Placeholder})
		}
		return rows, err
	}
}

// gather reads until each outlet has its rows.
func (r *route) gather(ctx context.Context) (err error) {
	r.busy = "read_from " + r.root.Name.String()
	if r.reader, err = r.newReader(ctx, r.root); err != nil {
		return err
	}
	size := r.wanted()
	feed := func(rows []sourceRow) error {
		mayBeLast := len(rows) < batchRows && !r.root.Table.Sequential
		for len(rows) > 0 {
			batch := rows[:min(size, len(rows))]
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
	switch r.exhausted = err == nil && r.Key == ""; {
	case errors.Is(err, errEnough), errors.Is(err, errBound) && !r.hasRoom():
	case errors.Is(err, errBound):
		r.fallShort("only the first %d rows of %s were searched; --scan ROWS searches more", r.Scan, r.root.Name)
	case err != nil:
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
func (r *route) process(ctx context.Context, rows []sourceRow) error {
	if !r.hasRoom() {
		return errEnough
	}
	units := make([]*unit, len(rows))
	for i, row := range rows {
		if units[i] = (&unit{sourceRow: row, outputs: make([][]connectors.Record, len(r.outlets))}); !row.deleted {
			units[i].rows = []node.Row{{Record: row.record}}
		}
	}
	for _, stage := range r.stages {
		var err error
		if units, err = r.runStage(ctx, stage, units); err != nil {
			return err
		}
	}
	r.busy = "read_from " + r.root.Name.String()
	for _, u := range units {
		if !r.hasRoom() {
			return errEnough
		}
		r.keep(u)
	}
	return nil
}

// runStage leaves out the units after one that would stop the flow.
func (r *route) runStage(ctx context.Context, s stage, units []*unit) ([]*unit, error) {
	if r.busy = s.label; s.prepare != nil {
		if err := s.prepare(ctx, units); err != nil {
			return nil, fmt.Errorf("%s: %w", s.label, err)
		}
	}
	for i, u := range units {
		if len(u.rows) == 0 {
			continue
		}
		after := moment{stage: s}
		for parent := 0; parent < len(u.rows) && u.fault == nil; parent++ {
			rows, err := s.apply(ctx, u, u.rows[parent])
			if ctx.Err() != nil || connectors.IsTransient(err) {
				return nil, fmt.Errorf("%s: %w", s.label, errors.Join(err, ctx.Err()))
			} else if err != nil {
				u.fault, after = fmt.Errorf("%s: %w", s.label, err), moment{stage: s, fault: err}
				break
			}
			after.rows, after.parents = append(after.rows, rows...), append(after.parents, slices.Repeat([]int{parent}, len(rows))...)
		}
		if u.rows = after.rows; r.Steps {
			u.trail = append(u.trail, after)
		}
		if u.fault != nil && r.flow.SkipErrors == 0 {
			return units[:i+1], nil
		}
	}
	return units, nil
}

func (r *route) hasRoom() bool {
	return r.result.Error == "" && slices.ContainsFunc(r.outlets, func(o *outlet) bool { return o.count < r.wanted() })
}

// keep takes a unit's outputs, in place of those of the row's earlier version.
func (r *route) keep(u *unit) {
	if r.read++; r.first == nil && !u.deleted {
		r.first = u
	}
	if r.reader.mayRepeat() {
		if i := slices.IndexFunc(r.kept, func(old *unit) bool { return old.id == u.id }); i >= 0 {
			r.release(r.kept[i])
			r.kept = slices.Delete(r.kept, i, i+1)
		}
	}
	if u.fault == nil {
		u.fault = r.claim(u)
	}
	if u.fault != nil {
		if r.reject(r.reader.describe(u.key), u.fault); r.result.Error != "" {
			r.first = u
		}
	}
}
