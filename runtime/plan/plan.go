// Package plan fits a task graph to the schemas of its tables.
//
// The result has a [Route] for each source table: a straight line of stages from
// that table to its targets. The checks of save() and the engine both start
// from it, so what is checked is what runs.
package plan

import (
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
)

// Plan is a flow, ready to run.
type Plan struct {
	Routes  []*Route
	Targets []*Target
	// Keyless has the tables of a table_re that have no route, because their changes cannot be followed without a key.
	Keyless []Input
	// collations has that of each column which a lookup compares as its database does.
	collations map[connectors.Origin]string
}

// TableName is a table of a named data source.
type TableName struct {
	DataSource, Table string
}

func (n TableName) String() string { return n.DataSource + "." + n.Table }

// Input is a table as one route or lookup reads it.
type Input struct {
	// ID names the input's stored state. It stays the same for as long as
	// [graph.Compare] finds no change of shape.
	ID string
	// Label starts messages about the input.
	Label string
	// Step is the place of its read_from or lookup among the flow's steps.
	Step  int
	Name  TableName
	Table connectors.Table
	// Read has the options. A lookup takes its route's DDL and tuning.
	Read   graph.Read
	Stream graph.Stream
	Mode   Mode
	// Interval is the pause between two passes of a live flow.
	Interval time.Duration
	// Omit has the columns that are not selected.
	Omit     []string
	Matching Matching
}

// Matching is how the flow compares an input's values.
type Matching struct {
	// Rule is that of the lookup that reads the input.
	Rule string
	// Unpads means that a filter on its rows reads a padded column.
	Unpads bool
}

// Route is the way that one table's rows take.
type Route struct {
	Root   Input
	Stages []Stage
	// Live means that a child may change after its roots have been read.
	Live bool
}

// Stage is a row-wise operator, a join or a write. Exactly one of them is set.
type Stage struct {
	// Method is the name of the call in the user's text.
	Method string
	// Steps has the places among the flow's steps of the calls that the stage carries out.
	Steps  []int
	Op     *node.Op
	Join   []Child
	Target *Target
}

// Child is one lookup of a join.
type Child struct {
	Input  Input
	Lookup lookup.Lookup
	// Ops choose the child's fields and rows.
	Ops []*node.Op
}

// Target is a table that one write_to writes, from one route or several.
type Target struct {
	Label string
	Name  TableName
	Write *graph.Write
	// Table describes the rows of all its routes.
	Table connectors.Table
	// OwnKeys means that the rows' keys are known to differ from their source keys.
	OwnKeys bool
	// Selective means that some source rows may give no row here.
	Selective bool
	// Modes says how the root of each of its routes is read.
	Modes []Mode
	// Plain means that the flow follows no changes.
	Plain bool
	// Sampled means that some source table has no schema.
	Sampled bool
	// Scripted means that a script may have made or changed fields.
	Scripted bool
	// Partial means that an update may write only the fields that it changed.
	Partial bool
}

// Inputs lists the route's inputs in the order of loading, with the root last.
func (r *Route) Inputs() []Input {
	var inputs []Input
	for _, stage := range r.Stages {
		for _, child := range stage.Join {
			inputs = append(inputs, child.Input)
		}
	}
	return append(inputs, r.Root)
}

// Inputs lists the inputs of every route.
func (p *Plan) Inputs() []Input {
	var inputs []Input
	for _, route := range p.Routes {
		inputs = append(inputs, route.Inputs()...)
	}
	return inputs
}

// IsIncremental reports whether a pass goes on from where the last one ended, for any input.
func (p *Plan) IsIncremental() bool {
	return slices.ContainsFunc(p.Inputs(), func(in Input) bool { return in.Mode.IsIncremental() })
}

// LogTables lists what the plan needs from a data source's log, each table once.
func (p *Plan) LogTables(dataSource string) []connectors.LogTable {
	var tables []connectors.LogTable
	index := map[string]int{}
	for _, input := range p.Inputs() {
		if input.Name.DataSource != dataSource || input.Mode != ByLog {
			continue
		}
		i, listed := index[input.Name.Table]
		if !listed {
			i, index[input.Name.Table] = len(tables), len(tables)
			tables = append(tables, connectors.LogTable{Table: input.Table})
		}
		tables[i].Before = tables[i].Before || input.Read.PreImage
		tables[i].Changed = tables[i].Changed || input.Read.ChangedOnly
	}
	return tables
}

// Spec describes the target to its sink, apart from ownership and progress.
func (t *Target) Spec() connectors.TargetSpec {
	return connectors.TargetSpec{
		Table: t.Table, Typed: !t.Sampled, Shared: t.Write.Shared, Plain: t.Plain, Partial: t.Partial,
		MarkDeleted: t.Write.OnDelete == graph.OnDeleteMark,
	}
}
