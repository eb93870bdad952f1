package preflight

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
)

// maxLaps is how often a path may enter one node under new table names before it
// is taken for endless, as when two flows that read by pattern add prefixes.
const maxLaps = 4

// Database is a data source as one flow has it. Its methods may connect.
type Database interface {
	// Name is the flow's name for it.
	Name() string
	// Is reports whether both are known to lead to one database.
	Is(other Database) bool
	IgnoresCase() bool
}

// Peer is a saved flow, as far as the search for cycles needs it.
type Peer struct {
	graph.Flow
	// Sources and Targets name tables that the flow is known to read and to write.
	// They stand in for the names that a table_re leaves open.
	Sources, Targets []string
	Database         func(dataSource string) Database
}

// place is a table of a database.
type place struct {
	database Database
	table    string
}

func (p place) String() string { return p.database.Name() + "." + p.table }

func (p place) is(other place) bool {
	return strings.EqualFold(p.table, other.table) && p.database.Is(other.database) && (p.table == other.table || p.database.IgnoresCase())
}

// entry is a read_from or a lookup, with the steps that its rows go on to.
type entry struct {
	peer *Peer
	// read has the entry's tables, and root those of its branch.
	read, root graph.Read
	isLookup   bool
	// steps are the whole branch's, and the rows come in before the one at from.
	steps []graph.Step
	from  int
}

func entriesOf(peer *Peer) []*entry {
	var entries []*entry
	for _, branch := range peer.Branches() {
		root := *branch.Source.Read
		entries = append(entries, &entry{peer: peer, read: root, root: root, steps: branch.Steps})
		for i, step := range branch.Steps {
			for _, read := range lookedUp(step) {
				entries = append(entries, &entry{peer: peer, read: read, root: root, isLookup: true, steps: branch.Steps, from: i})
			}
		}
	}
	return entries
}

// lookedUp lists what a step reads for a lookup, at any depth of chains.
func lookedUp(step graph.Step) (reads []graph.Read) {
	for _, inner := range (graph.Flow{Steps: []graph.Step{step}}).AllSteps() {
		if inner.Read != nil {
			reads = append(reads, *inner.Read)
		} else if lookup := inner.Lookup; lookup != nil && lookup.Chain == nil {
			reads = append(reads, graph.Read{DataSource: lookup.DataSource, Tables: []string{lookup.Table}})
		}
	}
	return reads
}

// find gives a written table under the entry's own names, if it reads it.
func (e *entry) find(written place) (place, bool) {
	read := place{e.peer.Database(e.read.DataSource), written.table}
	if e.read.Takes(read.table) {
		return read, written.is(read)
	}
	i := slices.IndexFunc(e.read.Tables, func(name string) bool { return written.is(place{read.database, name}) })
	if i < 0 {
		return read, false
	}
	read.table = e.read.Tables[i]
	return read, true
}

// outputs lists the tables that a change to one of the entry's tables may reach.
func (e *entry) outputs(table string) []place {
	var outputs []place
	prefix, suffix := "", ""
	for i, step := range e.steps {
		if step.RenameTable != nil {
			prefix, suffix = step.RenameTable.Prefix+prefix, suffix+step.RenameTable.Suffix
		}
		if step.Write == nil || i < e.from {
			continue
		}
		for _, root := range e.roots(table, *step.Write, prefix, suffix) {
			outputs = append(outputs, place{e.peer.Database(step.Write.DataSource), prefix + step.Write.TargetTable(e.root, root) + suffix})
		}
	}
	return outputs
}

// roots lists the tables whose rows take the change to a write.
func (e *entry) roots(table string, write graph.Write, prefix, suffix string) []string {
	switch {
	case !e.isLookup, len(write.Tables) == 1:
		return []string{table}
	case e.root.Pattern == "":
		return e.root.Tables
	}
	var roots []string
	for _, target := range e.peer.Targets {
		root := strings.TrimSuffix(strings.TrimPrefix(target, prefix), suffix)
		if prefix+root+suffix == target && e.root.Takes(root) {
			roots = append(roots, root)
		}
	}
	return roots
}

// hop is one flow's part of a path.
type hop struct {
	*entry
	source, target place
}

// search follows the rows of one table of the checked flow.
type search struct {
	entries []*entry
	path    []hop
	visited map[visit]bool
}

type visit struct {
	entry *entry
	table string
}

// CheckCycles refuses a flow whose rows would come back to it, by way of the
// others. It asks about a database only where the names of tables fit.
func CheckCycles(flow Peer, others []Peer) error {
	own := entriesOf(&flow)
	entries, known := slices.Clone(own), slices.Clone(flow.Sources)
	for i := range others {
		entries = append(entries, entriesOf(&others[i])...)
		known = append(known, others[i].Targets...)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, e := range own {
		tables := e.read.Tables
		if e.read.Pattern != "" {
			tables = slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !e.read.Takes(name) })
		}
		for _, table := range tables {
			s := search{entries: entries, visited: map[visit]bool{}}
			if s.returns(e, place{flow.Database(e.read.DataSource), table}) {
				return errCycle(s.path)
			}
		}
	}
	return nil
}

// returns reports whether the rows of a table get back to where the path began, and leaves the way in path.
func (s *search) returns(e *entry, source place) bool {
	laps := 0
	for _, h := range s.path {
		if h.entry == e {
			laps++
		}
	}
	if laps > 0 && e == s.path[0].entry && (source.table == s.path[0].source.table || laps == maxLaps) {
		return true
	}
	if laps == maxLaps || s.visited[visit{e, source.table}] {
		return false
	}
	s.visited[visit{e, source.table}] = true
	for _, target := range e.outputs(source.table) {
		s.path = append(s.path, hop{e, source, target})
		for _, next := range s.entries {
			if read, reads := next.find(target); reads && s.returns(next, read) {
				return true
			}
		}
		s.path = s.path[:len(s.path)-1]
	}
	return false
}

func errCycle(path []hop) error {
	var lines strings.Builder
	for _, h := range path {
		verb := "reads"
		if h.isLookup {
			verb = "looks up"
		}
		fmt.Fprintf(&lines, "\n    %s %s %s and writes %s", h.peer.Name, verb, h.source, h.target)
	}
	return connectors.WithRemedy(fmt.Errorf("the flow would be part of a cycle, in which old rows overwrite newer ones:%s", &lines),
		"write to another table, or delete one of these flows")
}
