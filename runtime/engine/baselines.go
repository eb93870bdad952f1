package engine

import (
	"slices"

	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/masking"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// editBaselines stores what edit changes, unless it fails.
func editBaselines(ledger deliver.Ledger, edit func(*masking.Baselines) error) error {
	stored, err := deliver.LoadOwnership(ledger)
	if err != nil {
		return err
	}
	return editLoadedBaselines(stored, edit)
}

func editLoadedBaselines(stored *deliver.Ownership, edit func(*masking.Baselines) error) error {
	before := slices.Clone(stored.Baselines)
	if err := edit(&stored.Baselines); err != nil || len(stored.Baselines.Since(before)) == 0 {
		return err
	}
	return stored.Save()
}

func checkBaselines(ledger *deliver.Ownership, flow graph.Flow, inputs []plan.Input, catalog *ingest.Catalog) error {
	return editLoadedBaselines(ledger, func(all *masking.Baselines) error {
		for _, in := range inputs {
			if in.Read.Pattern == "" || !catalog.AreNew([]plan.Input{in}) {
				continue
			}
			if err := all.CheckNewTable(flow, in.Name, masking.ViewOf(in.Table)); err != nil {
				return err
			}
		}
		for _, in := range inputs {
			if err := catalog.Admit(all, flow, in); err != nil {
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
			all.Note(flow, in.Name, in.Read.Query, masking.ViewOf(in.Table))
		}
		return nil
	})
}

// KeepBaselines records the columns in a state that is about to be discarded.
// Only a state from a version that kept no baselines has any to add.
func KeepBaselines(ledger deliver.Ledger, flow graph.Flow, store *state.Store) error {
	return store.Update(func(txn *state.Txn) error {
		return editBaselines(ledger, func(all *masking.Baselines) error {
			ingest.LoadCatalog(txn, nil).NoteStored(all, flow)
			return nil
		})
	})
}
