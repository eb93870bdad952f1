package control

import (
	"tap/runtime/engine"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Reread asks for rows to be read again: those that are set aside, those of
// some inputs, or else those of a table.
type Reread struct {
	SetAside bool             `json:"set_aside,omitempty"`
	Inputs   []plan.TableName `json:"inputs,omitempty"`
	Table    string           `json:"table,omitempty"`
}

// Note stores the request, for the engine's next session.
func (r Reread) Note(store *state.Store) error {
	switch {
	case r.SetAside:
		return engine.RequestRetry(store)
	case r.Inputs != nil:
		return engine.RequestReloads(store, r.Inputs)
	}
	return engine.RequestReload(store, r.Table)
}

// reread is for an opReload or an opRetry.
func (r request) reread() Reread {
	return Reread{SetAside: r.Op == opRetry, Inputs: r.Inputs, Table: r.Table}
}
