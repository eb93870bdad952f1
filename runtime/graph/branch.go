package graph

import (
	"slices"

	"tap/connectors"
)

// TableRef names a table whatever data source leads to it.
type TableRef struct {
	Database connectors.Identity `json:"database"`
	Table    string              `json:"table"`
}

// Branch is the way that rows take from one read_from.
type Branch struct {
	// Source is the read_from.
	Source Step
	// Steps has the branch's own steps, and then those after the unions that it
	// is part of. The unions themselves are left out.
	Steps []Step
}

// Branches reads the steps as a graph. A step applies to the latest read_from
// or, after a union, to every branch so far.
func (f Flow) Branches() []Branch {
	var branches []Branch
	firstActive := 0
	for index, step := range f.Steps {
		step.Index = index
		switch {
		case step.Read != nil:
			firstActive = len(branches)
			branches = append(branches, Branch{Source: step})
		case step.Union != nil:
			firstActive = 0
		default:
			for i := firstActive; i < len(branches); i++ {
				branches[i].Steps = append(branches[i].Steps, step)
			}
		}
	}
	return branches
}

// Takes reports whether the read names a table, or would pick it up by its pattern.
func (r Read) Takes(table string) bool {
	if r.Pattern == "" {
		return slices.Contains(r.Tables, table)
	}
	matcher, err := r.Matcher()
	return err == nil && matcher.MatchString(table)
}

// TargetTable is the name that w gives to a table of read, before any renameTable.
func (w Write) TargetTable(read Read, table string) string {
	switch i := slices.Index(read.Tables, table); {
	case len(w.Tables) == 1:
		return w.Tables[0]
	case i >= 0 && i < len(w.Tables):
		return w.Tables[i]
	default:
		return table
	}
}

// FollowsChanges reports whether the flow reads its sources' change logs.
func (f Flow) FollowsChanges() bool { return f.Sync != SyncFull }

// Reads names the data sources that the flow reads, for lookups too.
func (f Flow) Reads() []string {
	var names []string
	for _, step := range f.Steps {
		if step.Read != nil {
			names = append(names, step.Read.DataSource)
		} else if step.Lookup != nil {
			names = append(names, step.Lookup.DataSource)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Writes names the data sources that the flow writes.
func (f Flow) Writes() []string {
	var names []string
	for _, step := range f.Steps {
		if step.Write != nil {
			names = append(names, step.Write.DataSource)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HasLookup reports whether any step is a lookup.
func (f Flow) HasLookup() bool {
	return slices.ContainsFunc(f.Steps, func(s Step) bool { return s.Lookup != nil })
}

// HasPattern reports whether the flow finds tables by a pattern, so that they may change after it is saved.
func (f Flow) HasPattern() bool {
	return slices.ContainsFunc(f.Steps, func(step Step) bool { return step.Read != nil && step.Read.Pattern != "" })
}

// MaxConnections is the lowest limit that the flow's reads set on a data
// source, or zero if they set none.
func (f Flow) MaxConnections(dataSource string) int {
	lowest := 0
	for _, step := range f.Steps {
		limit := 0
		if step.Read != nil && step.Read.DataSource == dataSource {
			limit = step.Read.Tuning.MaxConnections
		} else if step.Lookup != nil && step.Lookup.DataSource == dataSource {
			limit = step.Lookup.Tuning.MaxConnections
		}
		if limit > 0 && (lowest == 0 || limit < lowest) {
			lowest = limit
		}
	}
	return lowest
}
