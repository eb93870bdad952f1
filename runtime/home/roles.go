package home

import (
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
)

// CheckRoles reports each step that reads a target or writes to a source. It
// passes over a data source that is not saved, which connecting reports.
func (h *Home) CheckRoles(flow graph.Flow) connectors.Findings {
	var findings connectors.Findings
	saved := h.dataSources()
	for _, step := range flow.Steps {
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
	return slices.ContainsFunc(flow.Steps, func(step graph.Step) bool {
		name, _ := access(step)
		return name == dataSource
	})
}
