package cluster

import (
	"hash/crc32"

	"tap/runtime/graph"
	"tap/runtime/home"
)

// split divides a flow's tables into groups, by the names of their targets. It
// stays the same for as long as the flow has progress.
type split struct {
	Groups int `json:"groups"`
	// Tables has the group of each table that was known at first.
	Tables map[string]int `json:"tables,omitempty"`
}

// newSplit gives each group a run of about as many tables.
func newSplit(flow home.SavedFlow) split {
	s := split{Groups: max(1, flow.Groups)}
	if !flow.HasPattern() {
		s.Groups = max(1, min(s.Groups, len(flow.Targets)))
	}
	if s.Groups > 1 {
		s.Tables = map[string]int{}
		for i, target := range flow.Targets {
			s.Tables[target.Table] = i * s.Groups / len(flow.Targets)
		}
	}
	return s
}

func (s split) groupOf(table string) int {
	if group, known := s.Tables[table]; known {
		return group
	}
	return int(crc32.ChecksumIEEE([]byte(table)) % uint32(s.Groups))
}

// flowOf is the flow as one group runs it. Each has an id of its own, under
// which its sources keep their logs for it.
func (s split) flowOf(flow graph.Flow, group int) graph.Flow {
	if s.Groups > 1 {
		flow.ID = flow.GroupID(group)
	}
	return flow
}
