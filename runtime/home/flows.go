package home

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
)

// What a flow's folder holds, wherever the flow runs.
const (
	flowFile = "flow.json"
	StateDir = "state"
	// LedgerFile records the tables that the flow owns. It lies outside StateDir, so that it outlasts a reset.
	LedgerFile = "ledger.json"
)

// SavedFlow is a flow as it is stored.
type SavedFlow struct {
	graph.Flow
	// Targets are the tables that the flow was found to write when it was saved.
	Targets  []graph.TableRef `json:"targets,omitempty"`
	Revision graph.Revision   `json:"revision,omitzero"`
	// Locations has where each data source led when the flow began, or was last saved with no progress.
	Locations map[string]Location `json:"locations,omitempty"`
	// Project is that of the apply which has saved the flow, and is empty if none has.
	Project string `json:"project,omitempty"`
}

func (h *Home) flows() catalog[SavedFlow] {
	return catalog[SavedFlow]{
		kind:     flowKind,
		command:  "show flows",
		newest:   graph.Version,
		identify: func(flow SavedFlow) (string, string) { return flow.ID, flow.Name },
	}.read(h, flowsDir, func(entry string) string { return filepath.Join(entry, flowFile) })
}

// FlowDir is the folder of the flow with this id.
func (h *Home) FlowDir(id string) string { return filepath.Join(h.dir, flowsDir, id) }

// SavedFlows lists the saved flows by name. With an error, it still gives those
// that could be read.
func (h *Home) SavedFlows() ([]SavedFlow, error) {
	saved := h.flows()
	return saved.items, saved.unreadable
}

// Flows is [Home.SavedFlows], with only the graphs.
func (h *Home) Flows() ([]graph.Flow, error) {
	saved, err := h.SavedFlows()
	flows := make([]graph.Flow, len(saved))
	for i, flow := range saved {
		flows[i] = flow.Flow
	}
	return flows, err
}

// SavedFlow finds one, or wraps ErrNotFound.
func (h *Home) SavedFlow(nameOrID string) (SavedFlow, error) { return h.flows().find(nameOrID) }

// Flow is [Home.SavedFlow], with only the graph.
func (h *Home) Flow(nameOrID string) (graph.Flow, error) {
	saved, err := h.SavedFlow(nameOrID)
	return saved.Flow, err
}

// FlowID checks a flow's name, and gives the id that it is saved under, or else
// an unused one.
func (h *Home) FlowID(name string) (string, error) {
	if err := checkName("flow", name); err != nil {
		return "", err
	}
	id, _, err := h.flows().idFor(name)
	return id, err
}

// AddFlow stores flow under a new id, unless its name is taken. Either way it
// returns the id that the name has.
func (h *Home) AddFlow(flow SavedFlow) (id string, added bool, err error) {
	err = h.change(func() (err error) {
		var taken bool
		if flow.ID, taken, err = h.flows().idFor(flow.Name); taken || err != nil {
			return err
		}
		if h.draft != nil {
			added = true
			return h.storeFlow(flow)
		}
		dir := h.FlowDir(flow.ID)
		if err := os.Mkdir(dir, DirMode); err != nil {
			return err
		}
		if err := h.storeFlow(flow); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
		added = true
		return syncDir(filepath.Dir(dir))
	})
	return flow.ID, added, err
}

// ReplaceFlow stores a new definition of a saved flow.
func (h *Home) ReplaceFlow(flow SavedFlow) error {
	return h.change(func() error { return h.storeFlow(flow) })
}

// storeFlow looks at the data sources again, since another shell may have
// changed one while the flow was being checked.
func (h *Home) storeFlow(flow SavedFlow) error {
	findings, sources := h.CheckRoles(flow.Flow), h.dataSources()
	for _, step := range flow.AllSteps() {
		if name, _ := access(step); name != "" {
			_, err := sources.find(name)
			findings.Refuse(err)
		}
	}
	if err := findings.Err(); err != nil && !h.IsOffline() { // which need not know the data sources
		return err
	}
	if h.draft != nil {
		return h.draft.put(flowKind, flow.ID, flow)
	}
	return WriteFile(filepath.Join(h.FlowDir(flow.ID), flowFile), flow)
}

// RemoveFlow removes a flow's folder. The caller sees to it that the flow is not running.
func (h *Home) RemoveFlow(id string) error {
	if h.draft != nil {
		return h.draft.put(flowKind, id, nil)
	}
	return h.change(func() error { return RemoveDir(h.FlowDir(id)) })
}

// CheckRoles reports each step that reads a target or writes to a source. It
// passes over a data source that is not saved, which connecting reports.
func (h *Home) CheckRoles(flow graph.Flow) connectors.Findings {
	var findings connectors.Findings
	saved := h.dataSources()
	for _, step := range flow.AllSteps() {
		name, role := access(step)
		if source, err := saved.find(name); err == nil && !allows(source.Role, role) {
			misused := fmt.Errorf("%s: %s has type %q, so it cannot be a flow's %s", step.Label(), name, source.Role, role)
			findings.Refuse(connectors.WithRemedy(misused, "save the data source again with .type(%q)", graph.RoleBoth))
		}
	}
	return findings
}

// access names the data source that a step uses, if any, and the role that it needs.
func access(step graph.Step) (dataSource string, role graph.Role) {
	switch {
	case step.Read != nil:
		return step.Read.DataSource, graph.RoleSource
	case step.Lookup != nil:
		return step.Lookup.DataSource, graph.RoleSource
	case step.Write != nil:
		return step.Write.DataSource, graph.RoleTarget
	}
	return "", ""
}

func allows(given, needed graph.Role) bool { return given == needed || given == graph.RoleBoth }

func uses(flow graph.Flow, dataSource string) bool {
	return slices.ContainsFunc(flow.AllSteps(), func(step graph.Step) bool {
		name, _ := access(step)
		return name == dataSource
	})
}
