package engine

import (
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// baselines has an entry for each source table of which a flow hides fields.
// It is stored in the ledger, so that it outlasts a reset.
type baselines []masking.Baseline

func (all baselines) find(table plan.TableName, query string) *masking.Baseline {
	i := slices.IndexFunc(all, func(b masking.Baseline) bool { return b.Table == table && b.Query == query })
	if i < 0 {
		return nil
	}
	return &all[i]
}

// note gives a table its first baseline, if it needs one.
func (all *baselines) note(flow graph.Flow, table plan.TableName, query string, view masking.View) {
	if len(view.Fields) == 0 || all.find(table, query) != nil || !masking.Hides(flow, table, view) {
		return
	}
	first := masking.Baseline{Table: table, Query: query}
	first.Follow(flow, view)
	*all = append(*all, first)
}

// admit refuses an input that the flow starts afresh with, if a column that it hid has another name by now.
func (all *baselines) admit(flow graph.Flow, in plan.Input, followed *table) error {
	view, afresh := viewOf(in.Table), true
	if in.Read.Query == "" {
		view, afresh = followed.maskingView(), followed.isNew
	}
	switch known := all.find(in.Name, in.Read.Query); {
	case known == nil:
		all.note(flow, in.Name, in.Read.Query, view)
	case afresh:
		return known.Admit(flow, view)
	default:
		known.Resume(flow)
	}
	return nil
}

// follow takes DDL that exposes nothing. Other DDL it refuses, and remembers for after a reset.
func (all baselines) follow(flow graph.Flow, before, after *table, change connectors.TableChange) error {
	known := all.find(before.Name, "")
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

// since gives the entries that are not among the earlier ones.
func (all baselines) since(earlier baselines) baselines {
	return slices.DeleteFunc(slices.Clone(all), func(b masking.Baseline) bool { return reflect.DeepEqual(&b, earlier.find(b.Table, b.Query)) })
}

// with replaces or adds entries.
func (all baselines) with(changed baselines) baselines {
	kept := slices.DeleteFunc(slices.Clone(all), func(b masking.Baseline) bool { return changed.find(b.Table, b.Query) != nil })
	return append(kept, changed...)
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
func editBaselines(ledger Ledger, edit func(*baselines) error) error {
	stored, err := loadOwnership(ledger)
	if err != nil {
		return err
	}
	before := slices.Clone(stored.Baselines)
	if err := edit(&stored.Baselines); err != nil || len(stored.Baselines.since(before)) == 0 {
		return err
	}
	return stored.save(ledger)
}

// checkBaselines comes before anything is captured or written.
func checkBaselines(ledger Ledger, flow graph.Flow, inputs []plan.Input, tables *catalog) error {
	return editBaselines(ledger, func(all *baselines) error {
		for _, in := range inputs {
			if err := all.admit(flow, in, tables.tables[in.Name]); err != nil {
				return err
			}
		}
		return nil
	})
}

// NoteBaselines records the columns that a flow with no progress was checked
// against, so that its first start notices a rename.
func NoteBaselines(ledger Ledger, flow graph.Flow, inputs []plan.Input) error {
	return editBaselines(ledger, func(all *baselines) error {
		for _, in := range inputs {
			all.note(flow, in.Name, in.Read.Query, viewOf(in.Table))
		}
		return nil
	})
}

// KeepBaselines records the columns in a state that is about to be discarded.
// Only a state from a version that kept no baselines has any to add.
func KeepBaselines(ledger Ledger, flow graph.Flow, store *state.Store) error {
	return update(store, func(txn *state.Txn) error {
		return editBaselines(ledger, func(all *baselines) error {
			for _, stored := range loadAll[tableProgress](txn, tablesSpace) {
				all.note(flow, stored.Name, "", newTable(stored).maskingView())
			}
			return nil
		})
	})
}
