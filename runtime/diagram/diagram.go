// Package diagram draws a flow's graph as text, with its keys and row counts.
package diagram

import (
	"slices"

	"tap/runtime/graph"
	"tap/runtime/meter"
)

// Diagram is a flow as show flow gives it. The flow may be half built.
type Diagram struct {
	Name string `json:"name"`
	// Status is a saved flow's, or else "unsaved".
	Status string     `json:"status"`
	Sync   graph.Sync `json:"sync"`
	// Depends has the events that the flow begins after.
	Depends []graph.Dependency `json:"depends,omitempty"`
	// Nodes has one for each of the flow's steps.
	Nodes []Node `json:"nodes"`
}

// Node is a step.
type Node struct {
	// Step is the node's place in the flow, from 0.
	Step   int    `json:"step"`
	Method string `json:"method"`
	// Summary is the step's arguments, in short.
	Summary string `json:"summary"`
	// Inputs has the steps that give it their rows.
	Inputs []int `json:"inputs"`
	// Within is, for a nested lookup, the lookup whose rows it is embedded in.
	Within *int `json:"within,omitempty"`
	// Chain is, for a lookup of a flow, that flow's nodes. They are numbered among themselves, and have no Passed.
	Chain []Node `json:"chain,omitempty"`
	// Tables are those that it reads or writes, as far as the data sources told.
	Tables []Table `json:"tables,omitempty"`
	// Passed is nil if no row has come by since the flow was last started.
	Passed *Passed `json:"passed,omitempty"`

	step graph.Step
}

// Table is a source or a target.
type Table struct {
	Name string   `json:"name"`
	Key  []string `json:"key"`
	// Rows is nil if the table could not be counted. A large table's is an estimate.
	Rows *int64 `json:"rows"`
}

// Passed counts the rows that have entered and left a node.
type Passed struct {
	In  int64 `json:"in"`
	Out int64 `json:"out"`
}

// Of makes the diagram of a flow, with the counts of its latest run if there is one.
func Of(flow graph.Flow, status string, counts []meter.StepCount) Diagram {
	d := Diagram{Name: flow.Name, Status: status, Sync: flow.Sync, Depends: flow.Depends, Nodes: []Node{}}
	var ends []int // the last step of each branch that has not been merged
	for i, step := range flow.Steps {
		node := Node{Step: i, Method: step.Method(), Summary: summarise(step), Inputs: []int{}, step: step}
		last := max(0, len(ends)-1)
		switch {
		case step.Read != nil:
			last = len(ends)
		case step.Union != nil:
			last = 0
		case step.Lookup != nil:
			node.Within = d.lookupAround(step.Lookup.Path)
			if chain := step.Lookup.Chain; chain != nil {
				node.Chain = Of(chain.Flow(), "", nil).Nodes
			}
		}
		node.Inputs, ends = append(node.Inputs, ends[last:]...), append(ends[:last], i)
		if at := slices.IndexFunc(counts, func(count meter.StepCount) bool { return count.Step == i }); at >= 0 {
			node.Passed = &Passed{counts[at].In, counts[at].Out}
			if step.Aggregate != nil && i > 0 && flow.Steps[i-1].GroupBy != nil { // one operator counts for both
				node.Passed.In = node.Passed.Out
			}
		}
		d.Nodes = append(d.Nodes, node)
	}
	return d
}

// lookupAround finds, among the lookups that end the diagram so far, the innermost that holds path.
func (d Diagram) lookupAround(path string) (within *int) {
	longest := 0
	for _, node := range slices.Backward(d.Nodes) {
		if node.step.Lookup == nil {
			break
		}
		if outer := embedPath(*node.step.Lookup); len(outer) > longest && len(path) > len(outer) && path[:len(outer)+1] == outer+"." {
			within, longest = &node.Step, len(outer)
		}
	}
	return within
}

// embedPath is empty for a lookup that is flattened into its parent.
func embedPath(lookup graph.Lookup) string {
	if lookup.Path == "" && lookup.Array {
		return lookup.Table
	}
	return lookup.Path
}
