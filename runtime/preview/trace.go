package preview

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
)

// Trace follows one source row through the flow.
type Trace struct {
	Table string `json:"table"`
	// Key is the row's key as text, or its number in a table with no key.
	Key   string           `json:"key"`
	Row   connectors.Value `json:"row"`
	Steps []TracedStep     `json:"steps"`
}

// TracedStep is what one node did to the row. Of several results one is followed.
type TracedStep struct {
	Node string `json:"node"`
	// Detail is the node's table or condition.
	Detail string `json:"detail,omitempty"`
	// Rows counts the node's results for the row, and Followed numbers one from 1.
	Rows     int      `json:"rows"`
	Followed int      `json:"followed,omitempty"`
	Changes  []Change `json:"changes,omitempty"`
	// Row is the followed result, and Key its key in a target.
	Row *connectors.Value `json:"row,omitempty"`
	Key string            `json:"key,omitempty"`
	// Group is the key of the group that a group_by puts the row in.
	Group string `json:"group,omitempty"`
	// Dropped or Rejected says why the row ends here.
	Dropped  string `json:"dropped,omitempty"`
	Rejected string `json:"rejected,omitempty"`
}

// moment is what a source row has become after a stage.
type moment struct {
	stage *stage
	rows  []node.Row
	// parents gives each row's place among those of the moment before.
	parents []int
	fault   error
}

// shown masks the rows of a stage that comes before their mask.
func (m moment) shown() moment {
	if m.stage.hide != nil {
		m.rows = slices.Clone(m.rows)
		for i := range m.rows {
			m.rows[i].Record = m.stage.hide(m.rows[i].Record)
		}
	}
	return m
}

// trace prefers a row that is written, since that passes every node, unless
// another would stop the flow.
func (r *route) trace() *Trace {
	s, isSummary := r.feed.(*summary)
	source := r.first
	switch {
	case !r.Steps, source == nil && !isSummary:
		return nil
	case source == nil:
		return s.ended
	case len(r.kept) > 0 && (source.Err == nil || r.result.Error == ""):
		source = r.kept[0]
	}
	return new(r.traceOf(source))
}

// traceOf follows a row from its source, through the route and any moments after it.
func (r *route) traceOf(source *sampled, after ...moment) Trace {
	s, isSummary := r.feed.(*summary)
	row := source.Rows[0]
	if isSummary && s.stage.Hide != nil {
		row.Record = s.stage.Hide(row.Record)
	} else if !isSummary && r.root.Mask != nil {
		row.Record = r.root.Mask.Hide(row.Record)
	}
	trace := Trace{Table: r.root.Name.String(), Key: source.From.DescribeKey(source.Key), Row: connectors.Object(row.Record), Steps: []TracedStep{}}
	if isSummary {
		trace = s.leads[source.ID]
		trace.Steps = slices.Clone(trace.Steps)
	}
	place, trail := 0, slices.Concat(source.trail, after)
	for i, next := range lineage(trail) {
		m := trail[i].shown()
		if m.stage.outlet != nil && m.stage.step < 0 {
			break
		}
		if m.stage.label == plan.ReadCheck && m.fault == nil {
			continue
		}
		isImplied := m.stage.label == plan.PlaceholderCheck || m.stage.label == plan.MaskMethod && m.stage.step < 0
		if !isImplied || next < 0 {
			trace.Steps = append(trace.Steps, r.traceStep(m, row, place, next))
		}
		if next >= 0 {
			row, place = m.rows[next], next
		}
	}
	return trace
}

// lineage finds, in each moment, the ancestor of the first row that gets
// furthest. It is -1 where no row is left.
func lineage(trail []moment) []int {
	places, place := make([]int, len(trail)), 0
	for i, m := range slices.Backward(trail) {
		places[i] = -1
		if len(m.rows) > 0 {
			places[i], place = place, m.parents[place]
		}
	}
	return places
}

// traceStep is given the row that went in, and the places of it and its result.
func (r *route) traceStep(m moment, in node.Row, place, next int) TracedStep {
	traced, step := TracedStep{Node: m.stage.label}, graph.Step{}
	if m.stage.step >= 0 {
		step = r.flow.Steps[m.stage.step]
		traced.Node, traced.Detail = step.Method(), detail(step, m.stage)
	}
	switch {
	case m.fault != nil:
		traced.Rejected = m.fault.Error()
		return traced
	case next < 0:
		traced.Dropped = whyDropped(step, in.Record)
		return traced
	}
	first := slices.Index(m.parents, place)
	traced.Followed = next - first + 1
	for traced.Rows = traced.Followed; first+traced.Rows < len(m.parents) && m.parents[first+traced.Rows] == place; {
		traced.Rows++
	}
	out := m.rows[next].Record
	if o := m.stage.outlet; o != nil {
		var written bool
		out, written, _ = o.table.admit(in)
		if !written { // an error would have been the moment's fault
			return TracedStep{Node: traced.Node, Detail: traced.Detail, Dropped: "it stands for an empty array, and so has no key"}
		}
		traced.Key = out.Key(o.table.Key).Describe(o.table.Key)
	}
	traced.Row, traced.Changes = new(connectors.Object(out)), compare("", connectors.Object(in.Record), connectors.Object(out))
	if step.GroupBy != nil {
		traced.Group, traced.Changes = out.Key(out.Names).Describe(out.Names), nil
	}
	if step.Rename != nil {
		traced.Changes = asRenames(traced.Changes, step.Rename.Pairs)
	}
	return traced
}

func detail(step graph.Step, s *stage) string {
	switch {
	case step.Filter != nil:
		return step.Filter.Condition
	case step.RowFilter != nil:
		return step.RowFilter.Condition
	case step.Lookup != nil:
		return childName(*step.Lookup)
	case step.Top != nil:
		return fmt.Sprintf("%d by %s", step.Top.Rows, step.Top.OrderBy)
	case step.Mask != nil:
		return step.Mask.Describe()
	case step.Unwind != nil:
		return step.Unwind.Path
	case step.Py != nil:
		return step.Py.Function
	case s.outlet != nil:
		return s.outlet.table.Name
	}
	return ""
}

func childName(lookup graph.Lookup) string {
	if lookup.Chain != nil {
		return "flow " + lookup.Chain.Name
	}
	return lookup.DataSource + "." + lookup.Table
}

func whyDropped(step graph.Step, row connectors.Record) string {
	filter := step.Filter
	switch {
	case step.JS != nil:
		return "the script returned null, undefined or an empty array"
	case step.Py != nil:
		return "the function returned None"
	case step.Unwind != nil:
		return fmt.Sprintf("%s is %s, and keep_null is False", step.Unwind.Path, node.Get(row, step.Unwind.Path))
	case step.Lookup != nil:
		return fmt.Sprintf("no row of %s matches, and the lookup is required", childName(*step.Lookup))
	case step.Top != nil:
		return whyLeftOut(*step.Top, row)
	case step.RowFilter != nil:
		filter = step.RowFilter
	case filter == nil:
		return "the node gave no row"
	}
	why := "the condition is not true"
	if filter.Discard {
		why = "the condition is true, and the filter discards such rows"
	}
	if values := mentioned(filter.Condition, row); values != "" {
		why += ", with " + values
	}
	return why
}

func whyLeftOut(top graph.Top, row connectors.Record) string {
	why := fmt.Sprintf("it is not in the top %d", top.Rows)
	if len(top.Per) > 0 {
		var values connectors.Key
		for _, path := range top.Per {
			values = append(values, node.Get(row, path))
		}
		why += " of " + values.Describe(top.Per)
	}
	if values := mentioned(top.OrderBy, row); values != "" {
		why += ", with " + values
	}
	return why
}

// mentioned spells the fields that a condition names.
func mentioned(condition string, row connectors.Record) string {
	var paths []string
	var values connectors.Key
	for _, word := range regexp.MustCompile("`[^`]+`|"+`\[["'][^"']+["']\]|'[^']*'|"[^"]*"|[\pL_$][\pL\pN_$.]*`).FindAllString(condition, -1) {
		path := strings.TrimPrefix(word, "record.")
		if word[0] == '`' || word[0] == '[' {
			path = strings.Trim(word, "`[]\"'")
		}
		name, _ := node.Cut(row.Names, path)
		if row.Get(name).Kind() != connectors.KindObject {
			path = name
		}
		if row.Index(name) >= 0 && !slices.Contains(paths, path) {
			paths, values = append(paths, path), append(values, node.Get(row, path))
		}
	}
	return values.Describe(paths)
}

// Change is a field that a node added, removed, changed or renamed.
type Change struct {
	Path string `json:"path"`
	// Before is nil for an added field, and After for a removed one.
	Before *connectors.Value `json:"before,omitempty"`
	After  *connectors.Value `json:"after,omitempty"`
	// From is the path that a renamed field had.
	From string `json:"renamed_from,omitempty"`
}

// compare goes into objects, and into arrays that have kept their length.
func compare(path string, before, after connectors.Value) (changes []Change) {
	switch kind := before.Kind(); {
	case before.Equal(after):
	case kind == connectors.KindObject && after.Kind() == kind:
		return compareFields(path, before.Object(), after.Object())
	case kind == connectors.KindArray && after.Kind() == kind && len(before.Array()) == len(after.Array()):
		for i, element := range before.Array() {
			changes = append(changes, compare(fmt.Sprintf("%s[%d]", path, i), element, after.Array()[i])...)
		}
	default:
		changes = []Change{{Path: path, Before: &before, After: &after}}
	}
	return changes
}

func compareFields(path string, before, after connectors.Record) (changes []Change) {
	if path != "" {
		path += "."
	}
	for i, name := range before.Names {
		if after.Index(name) < 0 {
			changes = append(changes, Change{Path: path + name, Before: &before.Values[i]})
		}
	}
	for i, name := range after.Names {
		if before.Index(name) < 0 {
			changes = append(changes, Change{Path: path + name, After: &after.Values[i]})
		} else {
			changes = append(changes, compare(path+name, before.Get(name), after.Values[i])...)
		}
	}
	return changes
}

// asRenames joins each removed field to the added one that it became.
func asRenames(changes []Change, pairs [][2]string) []Change {
	for _, pair := range pairs {
		oldName, newName := lastName(pair[0]), lastName(pair[1])
		for i := range changes {
			parent, named := strings.CutSuffix(changes[i].Path, newName)
			from := slices.IndexFunc(changes, func(c Change) bool { return c.After == nil && c.Path == parent+oldName })
			if _, lifts := graph.TopLevelName(pair); lifts {
				named, from = changes[i].Path == newName, slices.IndexFunc(changes, func(c Change) bool { return c.After == nil && c.Path == pair[0] })
			}
			if named && changes[i].Before == nil && from >= 0 {
				changes[i].From, changes[i].Before, changes[from] = changes[from].Path, changes[from].Before, Change{}
			}
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c == Change{} })
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }
