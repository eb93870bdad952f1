package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

// stage wraps an operator, to note what it does to each source row.
type stage struct {
	dataflow.Operator
	route *route
	// step is the call's place in the flow, or -1 for one that the user did not make.
	step  int
	label string
	// outlet is the operator again, if it is one.
	outlet *outlet
	// hide is [plan.Stage.Hide].
	hide func(connectors.Record) connectors.Record
}

// Apply leaves out the changes after one that would stop the flow.
func (s *stage) Apply(ctx context.Context, txn *state.Txn, inputs []dataflow.Input) (output dataflow.Output, err error) {
	r := s.route
	_, fetches := s.Operator.(*children)
	isTraced := r.Steps && !fetches && !r.isPouring
	if len(inputs[0].Changes) > 0 && r.rowOf(&inputs[0].Changes[0]) != nil {
		r.busy = s.label
	}
	if isTraced && s.outlet == nil {
		output, err = s.applyByRow(ctx, txn, inputs)
	} else {
		output, err = s.Operator.Apply(ctx, txn, inputs)
	}
	if err != nil || ctx.Err() != nil {
		if isRowWise := !fetches && len(inputs) == 1; isRowWise {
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
		} else if isTraced && s.outlet != nil && !change.IsDelete() {
			row.trail = append(row.trail, moment{stage: s, rows: change.Rows, parents: samePlaces(len(change.Rows))})
		}
		if change.Err != nil && r.flow.SkipErrors == 0 {
			output.Changes = output.Changes[:i+1]
			break
		}
	}
	return output, nil
}

// applyByRow gives the operator one row at a time, which shows whose result each is. A join gets its children first.
func (s *stage) applyByRow(ctx context.Context, txn *state.Txn, inputs []dataflow.Input) (all dataflow.Output, err error) {
	changes := inputs[0].Changes
	if len(inputs) > 1 {
		inputs[0].Changes = nil
		if all, err = s.Operator.Apply(ctx, txn, inputs); err != nil {
			return all, err
		}
		inputs[1].Changes = nil
	}
	for _, change := range changes {
		after := moment{stage: s}
		for parent := 0; parent < len(change.Rows) && change.Err == nil; parent++ {
			inputs[0].Changes = []dataflow.Change{change}
			inputs[0].Changes[0].Rows = change.Rows[parent : parent+1]
			output, err := s.Operator.Apply(ctx, txn, inputs)
			if err != nil {
				return output, err
			}
			for _, result := range output.Changes {
				change.Err = result.Err
				after.rows, after.parents = append(after.rows, result.Rows...), append(after.parents, slices.Repeat([]int{parent}, len(result.Rows))...)
			}
		}
		if row := s.route.rowOf(&change); row != nil && change.Err == nil && !change.IsDelete() {
			row.trail = append(row.trail, after)
		}
		change.Rows = after.rows
		all.Changes = append(all.Changes, change)
		if change.Err != nil && s.route.flow.SkipErrors == 0 {
			break
		}
	}
	return all, nil
}

func samePlaces(rows int) []int {
	places := make([]int, rows)
	for i := range places {
		places[i] = i
	}
	return places
}
