// Package plan fits a task graph to the schemas of its tables.
//
// The result has a [Route] for each source table: the stages from that table to
// its targets, with a route of its own for each other input of a stage. The checks
// of save(), the engine and preview all start from it, so what is checked is what runs.
package plan

import (
	"slices"
	"strconv"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node/lookup"
	"tap/runtime/node/mask"
	"tap/runtime/state"
)

// Plan is a flow, ready to run.
type Plan struct {
	Routes  []*Route
	Targets []*Target
	// Keyless has the tables of a table_re that have no route, because their changes cannot be followed without a key.
	Keyless []Input
	// collations has that of each column which a lookup compares as its database does.
	collations map[connectors.Origin]string
	masks      masks
	// schemas has what [Plan.ReadSchemas] found, with nil for a missing table.
	schemas map[TableName]*connectors.TableSchema
}

// TableName is a table of a named data source.
type TableName struct {
	DataSource, Table string
}

func (n TableName) String() string { return n.DataSource + "." + n.Table }

// StoredName names the table's entries in a flow's state.
func (n TableName) StoredName() string { return strconv.Quote(n.DataSource) + n.Table }

// Input is a table as one route or lookup reads it.
type Input struct {
	// ID names the input's stored state. It stays the same for as long as
	// [graph.Compare] finds no change of shape, and otherwise [Plan.Revise] says whether that state is void.
	ID string
	// Parent is the ID of the input whose rows look this one up, or is empty.
	Parent string
	// Label starts messages about the input.
	Label string
	// Step is the place of its read_from or lookup among the flow's steps. That of an input of a chain is the lookup's.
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
	// Retries is [dataflow.Relation.Retries].
	Retries int
	// Mask is nil unless the input's way has one. Its rows and keys may then be shown only through it.
	Mask *mask.Masker
}

// Matching is how the flow compares an input's values. It is stored, and the input is read again when it changes.
type Matching struct {
	// Rule is that of the lookup that reads the input.
	Rule string `json:"rule,omitempty"`
	// Unpads means that a filter on its rows reads a padded column.
	Unpads bool `json:"unpads,omitempty"`
}

// Route is the way that one table's rows take.
type Route struct {
	Root   Input
	Stages []Stage
	// Live means that a child may change after its roots have been read.
	Live bool
	// Into, unless nil, is the route that takes this one's rows over, at its stage IntoStage.
	Into      *Route
	IntoStage int
	// signature is that of the rows at its end; see [Part].
	signature string
}

// Stage is one operator of a route.
type Stage struct {
	// Method is the name of the call in the user's text.
	Method string
	// Steps has the places among the flow's steps of the calls that the stage carries out.
	Steps []int
	// State is the name to keep state under. It stays the same for as long as the root's ID does.
	State string
	// Spaces lists where the operator keeps that state, apart from a join's sides.
	Spaces []state.Space
	// New makes the operator. It is nil for a write, whose operator depends on who runs the plan.
	New func(env dataflow.Env, state string) dataflow.Operator
	// Relation is nil unless the operator makes keys of its own. Its ID is State.
	Relation *dataflow.Relation
	// Sides are a join's inputs after the first, and Merged those of a summarising stage.
	// A route that is merged is one of the plan's own too, unless it is within a side.
	Sides, Merged []*Route
	// Lookups has one for each side of a join.
	Lookups []lookup.Lookup
	Target  *Target
	// Hide, unless nil, gives one of the stage's rows as it may be shown, since it has yet to be masked.
	Hide func(connectors.Record) connectors.Record
	// signature is that of the rows that it gives or writes.
	signature string
}

// Target is a table that one write_to writes, from one route or several.
type Target struct {
	Label string
	Name  TableName
	Write *graph.Write
	// Table describes the rows of all its routes or, for a journal, its own. RowKey is the key of the former.
	Table  connectors.Table
	RowKey []string
	// OwnKeys means that the rows' keys are known to differ from their source keys.
	OwnKeys bool
	// Selective means that some source rows may give no row here.
	Selective bool
	// Roots has the source table of each of its routes.
	Roots []Input
	// Plain means that the flow follows no changes.
	Plain bool
	// Summaries has, of each route with one, the ID of the relation of the last summarising stage
	// before the write. DirectRoots has the roots of the other routes.
	Summaries   []string
	DirectRoots []Input
	// NullKeys is [connectors.TargetSpec.NullKeys].
	NullKeys bool
	// Summarised means that there is one, or that a lookup on the way has one.
	Summarised bool
	// Logged means that some of the rows' tables are followed through a log, and Stateful that a stage before the write keeps state.
	Logged, Stateful bool
	// Sampled means that some source table has no schema.
	Sampled bool
	// Scripted means that a script may have made or changed fields.
	Scripted bool
	// Partial means that an update may write only the fields that it changed.
	Partial bool
	// Masks has those that its rows have passed. HasMaskedKey means that they may have changed its key.
	Masks        []mask.Stamp
	HasMaskedKey bool
	// Schema is nil but under copy_schema(), and before [Plan.ReadSchemas].
	Schema *connectors.TableSchema

	// rewritten has the source columns whose values a step may have changed.
	rewritten []connectors.Origin
	// multiplied means that a source row may give several rows.
	multiplied bool
}

// Inputs lists the route's inputs in the order of loading, with the root last.
func (r *Route) Inputs() []Input {
	var inputs []Input
	for _, stage := range r.Stages {
		for _, side := range stage.Sides {
			inputs = append(inputs, side.allInputs()...)
		}
	}
	return append(inputs, r.Root)
}

// allInputs is Inputs after those of the routes that are merged in.
func (r *Route) allInputs() []Input {
	var inputs []Input
	for _, stage := range r.Stages {
		for _, merged := range stage.Merged {
			inputs = append(inputs, merged.allInputs()...)
		}
	}
	return append(inputs, r.Inputs()...)
}

// spreadLive makes every route that leads into this one as live as it is.
func (r *Route) spreadLive() {
	for _, stage := range r.Stages {
		for _, other := range slices.Concat(stage.Sides, stage.Merged) {
			other.Live = r.Live
			other.spreadLive()
		}
	}
}

// onward lists the stages that the root's rows pass, in this route and in any that takes them over.
func (r *Route) onward(from int) []Stage {
	if r.Into == nil {
		return r.Stages[from:]
	}
	return slices.Concat(r.Stages[from:], r.Into.onward(r.IntoStage))
}

// Summarises reports whether a group_by, an aggregate or a top takes the root's rows, or gives those of a side.
func (r *Route) Summarises() bool {
	return slices.ContainsFunc(r.onward(0), func(stage Stage) bool {
		return stage.Relation != nil || slices.ContainsFunc(stage.Sides, (*Route).Summarises)
	})
}

// Summarises reports whether some route does.
func (p *Plan) Summarises() bool { return slices.ContainsFunc(p.Routes, (*Route).Summarises) }

// Inputs lists the inputs of every route.
func (p *Plan) Inputs() []Input {
	var inputs []Input
	for _, route := range p.Routes {
		inputs = append(inputs, route.Inputs()...)
	}
	return inputs
}

// InputsOf lists the roots that lead to a target, and the lookups on their way.
func (p *Plan) InputsOf(target *Target) (inputs []Input) {
	for _, route := range p.Routes {
		if end := slices.IndexFunc(route.Stages, func(s Stage) bool { return s.Target == target }); end >= 0 {
			way := Route{Root: route.Root, Stages: route.Stages[:end]}
			inputs = append(inputs, way.allInputs()...)
		}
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
	wantsEarlier := map[string]bool{}
	for _, route := range p.Routes {
		wantsEarlier[route.Root.ID] = route.RecordsChanges()
	}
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
		if wantsEarlier[input.ID] {
			tables[i].Deleted, tables[i].Updated = true, true
		}
	}
	return tables
}

// HasRoot reports whether one of the target's source tables is read in that way.
func (t *Target) HasRoot(mode Mode) bool {
	return slices.ContainsFunc(t.Roots, func(root Input) bool { return root.Mode == mode })
}

// Spec describes the target to its sink, apart from ownership and progress.
func (t *Target) Spec() connectors.TargetSpec {
	return connectors.TargetSpec{
		Table: t.Table, Typed: !t.Sampled, Shared: t.Write.Shared, Plain: t.Plain, Partial: t.Partial,
		MarkDeleted: t.Write.OnDelete == graph.OnDeleteMark, Journal: t.IsJournal(), Atomic: t.Write.Atomic, NullKeys: t.NullKeys,
		Schema: t.Schema,
	}
}

// HasState reports whether a stage before the writes keeps state.
func (r *Route) HasState() bool {
	return slices.ContainsFunc(r.onward(0), func(stage Stage) bool { return stage.State != "" && stage.Target == nil })
}

// Alteration is what DDL on one source table does to a plan.
type Alteration struct {
	Table TableName
	// Next is the plan for the new columns.
	Next *Plan
	// Carried means that the targets follow the change, as under enableDDL(). Renamed then maps old names to new.
	Carried bool
	Renamed map[string]string
	// Lost has the fields that are gone.
	Lost []string
}

// Wire adds the route to a flow, in which each input is then the source of its ID.
// operator gives the one for a stage: mostly [Stage.New]'s, and for a write its own.
// A route that another takes over is added with that one.
func (r *Route) Wire(flow *dataflow.Flow, operator func(Stage, *dataflow.Relation) dataflow.Operator) {
	if r.Into == nil {
		r.wire(flow, operator, []int{r.Root.Step})
	}
}

// wire adds a stage's sides after its first input, so that what is put into them may depend on that.
func (r *Route) wire(flow *dataflow.Flow, operator func(Stage, *dataflow.Relation) dataflow.Operator, steps []int) *dataflow.Node {
	last := &flow.AddSource(r.Root.Relation(), steps).Node
	for _, stage := range r.Stages {
		inputs := []*dataflow.Node{last}
		for _, side := range stage.Sides {
			inputs = append(inputs, side.wire(flow, operator, nil))
		}
		for _, merged := range stage.Merged {
			var read []int
			if steps != nil {
				read = []int{merged.Root.Step}
			}
			inputs = append(inputs, merged.wire(flow, operator, read))
		}
		spec := dataflow.Spec{Operator: operator(stage, last.Relation), Relation: stage.Relation}
		if steps != nil { // a chain's places are not the flow's
			spec.Steps = stage.Steps
		}
		last = flow.Add(spec, inputs...)
	}
	return last
}

// Relation describes the input's rows to a dataflow.
func (in Input) Relation() *dataflow.Relation {
	relation := &dataflow.Relation{ID: in.ID, Name: in.Name.String(), DataSource: in.Name.DataSource, Table: in.Name.Table, Key: in.Table.Key, Retries: in.Retries, Sequential: in.Table.Sequential}
	if in.Mask != nil {
		relation.Hide = in.Mask.HideKey
	}
	return relation
}

// Targets lists those that the route writes.
func (r *Route) Targets() (targets []*Target) {
	for _, stage := range r.onward(0) {
		if stage.Target != nil {
			targets = append(targets, stage.Target)
		}
	}
	return targets
}
