package preview

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/deliver"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Table is the first rows for one target, or at the open end of a half-built flow.
type Table struct {
	// Name is the target's, or at an open end the source's.
	Name    string `json:"table"`
	Written bool   `json:"written"`
	// Key is empty where the rows have none, or it is not settled yet.
	Key  []string           `json:"key"`
	Rows []connectors.Value `json:"rows"`
	// All means that no other row would come.
	All bool `json:"all"`
	// FromSample means that a total or a top in the rows covers only a part of its input.
	FromSample bool `json:"from_sample,omitempty"`
	// Read counts the source rows that were tried.
	Read int `json:"rows_read"`

	target *plan.Target
	// claims names the source row behind each key, by the key's id.
	claims map[string]string
}

// outlet is the operator with which one route's rows reach a table.
type outlet struct {
	route *route
	table *Table
	// place is the outlet's number in its route, and count that of the rows it has kept.
	place, count int
}

// addOutlet takes nil for an open end that no write stands in for.
func (r *route) addOutlet(target *plan.Target) *outlet {
	o := &outlet{route: r, table: r.tableOf(target), place: len(r.outlets)}
	r.outlets = append(r.outlets, o)
	return o
}

func (*outlet) Index(int) state.Space { return "" }

func (o *outlet) Apply(_ context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	changes := inputs[0].Changes
	for i := range changes {
		var outputs []connectors.Record
		for _, row := range changes[i].Rows {
			record, written, err := o.table.admit(row)
			if err != nil {
				changes[i].Err = fmt.Errorf("write_to: %w", err)
				break
			}
			if written {
				outputs = append(outputs, record)
			}
		}
		o.route.rowOf(&changes[i]).outputs[o.place] = outputs
	}
	return dataflow.Output{Changes: changes}, nil
}

func (r *route) tableOf(target *plan.Target) *Table {
	if i := slices.IndexFunc(r.result.Tables, func(t *Table) bool { return target != nil && t.target == target }); i >= 0 {
		return r.result.Tables[i]
	}
	table := &Table{Name: r.root.Name.String(), Key: []string{}, Rows: []connectors.Value{}, All: true, target: target, claims: map[string]string{}}
	if target != nil && target.Write != r.standIn {
		table.Name, table.Written, table.Key = target.Name.String(), true, append(table.Key, target.RowKey...)
	}
	r.result.Tables = append(r.result.Tables, table)
	return table
}

// admit gives a row as it is handed to the target.
func (t *Table) admit(row node.Row) (record connectors.Record, written bool, err error) {
	if t.target == nil {
		return row.Record, true, nil
	}
	switch outputs, err := deliver.AppendOutputs(nil, t.target, []node.Row{row}); {
	case len(outputs) > 0:
		return outputs[0].Row, true, nil
	case err != nil && !t.Written: // a later call may still give the key
		return row.Record, true, nil
	default:
		return record, false, err
	}
}

// claim keeps a source row's outputs, unless one has the key of another row.
func (r *route) claim(source *sampled) error {
	own := source.From.Describe(source.Key)
	for i, o := range r.outlets {
		if o.count >= r.wanted() {
			source.outputs[i] = nil
		}
		for j := 0; j < len(source.outputs[i]) && len(o.table.Key) > 0; j++ {
			key := source.outputs[i][j].Key(o.table.Key)
			if rival, taken := o.table.claims[key.ID()]; taken {
				return errConflict(o.table, key, own, rival)
			}
			o.table.claims[key.ID()] = own
		}
	}
	if slices.ContainsFunc(source.outputs, func(rows []connectors.Record) bool { return len(rows) > 0 }) {
		r.kept = append(r.kept, source)
	}
	for i, o := range r.outlets {
		o.count += len(source.outputs[i])
	}
	return nil
}

func errConflict(table *Table, key connectors.Key, own, rival string) error {
	cause := fmt.Errorf("write_to %s: %s has the same key, %s", table.Name, rival, key.Describe(table.Key))
	if own == rival {
		cause = fmt.Errorf("write_to %s: it gives two rows with the key %s", table.Name, key.Describe(table.Key))
	}
	return connectors.WithRemedy(cause, "choose a pk= that tells them apart")
}

func (r *route) release(source *sampled) {
	for i, o := range r.outlets {
		o.count -= len(source.outputs[i])
		for _, record := range source.outputs[i] {
			delete(o.table.claims, record.Key(o.table.Key).ID())
		}
	}
}

// collect fills the result. The branches of a union share its rows evenly.
func (r *run) collect() {
	shares := map[*Table][][]connectors.Record{}
	for _, route := range r.routes {
		for i, o := range route.outlets {
			var rows []connectors.Record
			for _, source := range route.kept {
				rows = append(rows, source.outputs[i]...)
			}
			shares[o.table] = append(shares[o.table], rows)
			o.table.Read += route.sourceRows()
			o.table.FromSample = o.table.FromSample || route.isSampled()
			o.table.All = o.table.All && route.exhausted && !o.table.FromSample && (len(rows) < route.wanted() || len(route.outlets) == 1 && !route.isPouring)
		}
	}
	for table, branches := range shares {
		for i, count := range divide(r.Rows, branches) {
			for _, row := range branches[i][:count] {
				table.Rows = append(table.Rows, connectors.Object(row))
			}
			table.All = table.All && count == len(branches[i])
		}
	}
}

// divide takes a row from each branch in turn, and counts how many each gives.
func divide(total int, branches [][]connectors.Record) []int {
	counts := make([]int, len(branches))
	for turn := range total {
		for i, rows := range branches {
			if turn < len(rows) && total > 0 {
				counts[i]++
				total--
			}
		}
	}
	return counts
}
