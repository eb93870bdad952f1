package engine

import (
	"context"
	"encoding/json"
	"slices"

	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Views describes the source tables that a flow sees otherwise than they are,
// after DDL that it does not carry. It may be called while the flow runs.
func Views(store *state.Store) (views json.RawMessage, err error) {
	err = update(store, func(txn *state.Txn) (err error) {
		tables := loadAll[tableProgress](txn, tablesSpace)
		views, err = json.Marshal(slices.DeleteFunc(tables, func(t tableProgress) bool { return t.Fields == nil }))
		return err
	})
	return views, err
}

// PlanAfresh gives a new store the [Views] of another, and returns the plan
// that a flow would start with there.
func PlanAfresh(ctx context.Context, store *state.Store, flow graph.Flow, views json.RawMessage, conns *plan.Connections) (built *plan.Plan, err error) {
	var tables []tableProgress
	if err := json.Unmarshal(views, &tables); err != nil {
		return nil, err
	}
	err = update(store, func(txn *state.Txn) error {
		for _, t := range tables {
			save(txn, tablesSpace, entryName(t.Name), t)
		}
		planned, findings := plan.Build(ctx, flow, loadCatalog(txn, conns))
		built = planned
		return findings.Err()
	})
	return built, err
}

// RequestReloads is [RequestReload] for inputs of the flow's plan, queries too.
func RequestReloads(store *state.Store, inputs []plan.TableName) error {
	return update(store, func(txn *state.Txn) error {
		for _, name := range inputs {
			save(txn, reloadsSpace, entryName(name), name)
		}
		return nil
	})
}
