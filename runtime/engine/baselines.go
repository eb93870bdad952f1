package engine

import (
	"slices"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// admitInput refuses an input that the flow starts afresh with, if a column that it hid has another name by now.
func admitInput(all *masking.Baselines, flow graph.Flow, in plan.Input, followed *table) error {
	view, afresh := viewOf(in.Table), true
	if in.Read.Query == "" {
		view, afresh = followed.maskingView(), followed.isNew
	}
	switch known := all.Find(in.Name, in.Read.Query); {
	case known == nil:
		all.Note(flow, in.Name, in.Read.Query, view)
	case afresh:
		return known.Admit(flow, view)
	default:
		known.Resume(flow)
	}
	return nil
}

// followBaseline takes DDL that exposes nothing. Other DDL it refuses, and remembers for after a reset.
func followBaseline(all masking.Baselines, flow graph.Flow, before, after *table, change connectors.TableChange) error {
	known := all.Find(before.Name, "")
	if known == nil {
		return nil
	}
	// A reload stands in for DDL that the source could not trace.
	renames := before.maskingView().Renames(after.maskingView(), change.Renamed, !change.Refresh)
	exposure := masking.Check(flow, before.Name, renames)
	if exposure == nil {
		known.Follow(flow, after.maskingView())
		return nil
	}
	known.Refused = renames
	return exposure
}

// viewOf is empty for a table with no schema, whose fields no DDL renames.
func viewOf(schema connectors.Table) masking.View {
	if schema.Open {
		return masking.View{}
	}
	return masking.ViewOf(schema)
}

func (t *table) maskingView() masking.View {
	view := viewOf(t.Schema)
	if t.Fields != nil {
		view.Fields = t.Fields
	}
	return view
}

// editBaselines stores what edit changes, unless it fails.
func editBaselines(ledger deliver.Ledger, edit func(*masking.Baselines) error) error {
	stored, err := deliver.LoadOwnership(ledger)
	if err != nil {
		return err
	}
	before := slices.Clone(stored.Baselines)
	if err := edit(&stored.Baselines); err != nil || len(stored.Baselines.Since(before)) == 0 {
		return err
	}
	return stored.Save()
}

// checkBaselines comes before anything is captured or written.
func checkBaselines(ledger deliver.Ledger, flow graph.Flow, inputs []plan.Input, tables *catalog) error {
	return editBaselines(ledger, func(all *masking.Baselines) error {
		for _, in := range inputs {
			if err := admitInput(all, flow, in, tables.tables[in.Name]); err != nil {
				return err
			}
		}
		return nil
	})
}

// NoteBaselines records the columns that a flow with no progress was checked
// against, so that its first start notices a rename.
func NoteBaselines(ledger deliver.Ledger, flow graph.Flow, inputs []plan.Input) error {
	return editBaselines(ledger, func(all *masking.Baselines) error {
		for _, in := range inputs {
			all.Note(flow, in.Name, in.Read.Query, viewOf(in.Table))
		}
		return nil
	})
}

// KeepBaselines records the columns in a state that is about to be discarded.
// Only a state from a version that kept no baselines has any to add.
func KeepBaselines(ledger deliver.Ledger, flow graph.Flow, store *state.Store) error {
	return update(store, func(txn *state.Txn) error {
		return editBaselines(ledger, func(all *masking.Baselines) error {
			for _, stored := range loadAll[tableProgress](txn, tablesSpace) {
				all.Note(flow, stored.Name, "", newTable(stored).maskingView())
			}
			return nil
		})
	})
}
