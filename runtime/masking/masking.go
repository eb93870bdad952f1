// Package masking keeps a field that a flow hides from being exposed by DDL.
//
// A flow hides fields by name: in a mask, a script, an exclude, an include or a catalog.
// So a column that gets another name slips past. [Check] refuses such a rename,
// and a [Baseline] finds the renames that were made while no log was read.
// The package does no I/O.
package masking

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
)

// Rename is a column's values coming to the flow under another name.
type Rename struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Guessed means that only the columns before and after are known.
	Guessed bool `json:"guessed,omitempty"`
}

// Exposure is the error for a rename that would undo what a node hides.
type Exposure struct {
	Rename
	Table plan.TableName
	// Node is the method of the step, or "catalog".
	Node string
}

func (e *Exposure) Error() string {
	verb := "has been"
	if e.Guessed {
		verb = "may have been"
	}
	return fmt.Sprintf("the column %q of %s %s renamed to %q, and the flow's %s goes by the old name, so values that it hides could be written"+
		"\n  change the flow so that it treats %[4]q as it did %[1]q, and save it with save(reset=True)", e.From, e.Table, verb, e.To, e.Node)
}

// Check finds the first of a table's renames that would expose values, or gives nil.
func Check(flow graph.Flow, table plan.TableName, renames []Rename) *Exposure {
	for _, path := range pathsOf(flow, table) {
		for _, rename := range renames {
			if node := path.exposedBy(rename); node != "" {
				return &Exposure{Rename: rename, Table: table, Node: node}
			}
		}
	}
	return nil
}

// CheckGenerated refuses each column that its source computes from a masked one, and that the flow would write as it is.
func CheckGenerated(flow graph.Flow, in plan.Input, columns []connectors.ColumnSchema) (findings connectors.Findings) {
	layout, paths := node.Layout{Columns: in.Table.Columns}, pathsOf(flow, in.Name)
	var revealing []string
	for _, column := range columns {
		uses := func(name string) bool { return node.Mentions(column.Expression, name) }
		if column.Expression == "" || !in.Mask.AreNamedBy(column.Expression, layout) && !slices.ContainsFunc(revealing, uses) {
			continue
		}
		revealing = append(revealing, column.Name)
		isShown := func(p path) bool { return p.masks != nil && p.shows(column.Name) }
		if connectors.ColumnIndex(in.Table.Columns, column.Name) >= 0 && slices.ContainsFunc(paths, isShown) {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("the column %q of %s is generated from a masked one, and is not masked", column.Name, in.Name),
				"mask %q too, or exclude it", in.Name.Table+"."+column.Name))
		}
	}
	return findings
}

// replacements pairs each column that is gone with each that is new, since a
// rename that nobody saw looks like a drop and an add.
func replacements(lost, gained []string) []Rename {
	var renames []Rename
	for _, from := range lost {
		for _, to := range gained {
			renames = append(renames, Rename{From: from, To: to, Guessed: true})
		}
	}
	return renames
}

// swaps guesses the renames among names that remain. A rename leaves a column in
// its place, so where the order has changed it looks for two names that have traded
// places, and for a place that a new name has taken.
func swaps(before, after []string) []Rename {
	if slices.Equal(without(before, without(before, after)), without(after, without(after, before))) {
		return nil
	}
	var renames []Rename
	for i := range min(len(before), len(after)) {
		if from := slices.Index(before, after[i]); from < 0 || from == slices.Index(after, before[i]) {
			renames = append(renames, Rename{From: before[i], To: after[i], Guessed: true})
		}
	}
	return renames
}

// without gives the names that are not among the others.
func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// Field is a column under the name that a flow knows it by. Column is empty once that is gone.
type Field struct {
	Name   string `json:"name"`
	Column string `json:"column,omitempty"`
}

// View is a table's columns in order, and the fields that a flow takes from them.
type View struct {
	Columns []string `json:"columns"`
	Fields  []Field  `json:"fields"`
}

// ViewOf is the view of a flow that starts with the table. It is empty for one with no schema, whose fields no DDL renames.
func ViewOf(table connectors.Table) View {
	if table.Open {
		return View{}
	}
	view := View{Columns: connectors.ColumnNames(table.Columns)}
	for _, name := range view.Columns {
		view.Fields = append(view.Fields, Field{Name: name, Column: name})
	}
	return view
}

// nameOf is empty for a column that the flow does not see.
func (v View) nameOf(column string) string {
	i := slices.IndexFunc(v.Fields, func(f Field) bool { return f.Column == column })
	if i < 0 || column == "" {
		return ""
	}
	return v.Fields[i].Name
}

// Renames lists the fields whose values the next view has, or may have, under
// another name. Of the columns, renamed has those known to be renamed, and
// traced means that no other can have been.
func (v View) Renames(next View, renamed map[string]string, traced bool) []Rename {
	var renames []Rename
	var lost, kept []string
	for _, f := range v.Fields {
		column := successor(f.Column, renamed)
		if !slices.Contains(next.Columns, column) {
			lost = append(lost, f.Name)
			continue
		}
		kept = append(kept, column)
		renames = append(renames, Rename{From: f.Name, To: next.nameOf(column)})
	}
	guesses := replacements(lost, without(next.Columns, kept))
	if !traced {
		for _, swap := range swaps(v.Columns, next.Columns) {
			swap.From = v.nameOf(swap.From)
			guesses = append(guesses, swap)
		}
	}
	for _, guess := range guesses {
		guess.To = next.nameOf(guess.To)
		renames = append(renames, guess)
	}
	return slices.DeleteFunc(renames, func(r Rename) bool { return r.From == "" || r.To == "" || r.From == r.To })
}

// successor is empty for a column whose name another has taken.
func successor(column string, renamed map[string]string) string {
	if to, ok := renamed[column]; ok {
		return to
	}
	if slices.Contains(slices.Collect(maps.Values(renamed)), column) {
		return ""
	}
	return column
}

// Baseline is a table as the flow's rules last fitted it. It must outlast a
// reset, which would otherwise take a renamed column for a harmless one.
type Baseline struct {
	Table plan.TableName `json:"table"`
	// Query is set if its result stands in for the table.
	Query string `json:"query,omitempty"`
	View
	// Rules is a digest of the steps that hide fields.
	Rules string `json:"rules"`
	// Refused has the renames that the flow has stopped at.
	Refused []Rename `json:"refused,omitempty"`
}

// hidesAny reports whether a flow hides any field of a table, or may. If not, it needs no baseline.
func hidesAny(flow graph.Flow, table plan.TableName, view View) bool {
	return slices.ContainsFunc(pathsOf(flow, table), func(p path) bool {
		return slices.ContainsFunc(view.Fields, func(f Field) bool { return p.hides(f.Name) })
	})
}

// Admit takes the view that a flow starts afresh with, unless that would expose values.
func (b *Baseline) Admit(flow graph.Flow, view View) error {
	refused := slices.DeleteFunc(slices.Clone(b.Refused), func(r Rename) bool { return !slices.Contains(view.Columns, r.To) })
	renames := append(refused, b.Renames(view, nil, false)...)
	if b.Rules != digest(flow, b.Table) {
		renames = withoutAnswered(flow, b.Table, renames)
	}
	if exposure := Check(flow, b.Table, renames); exposure != nil {
		return exposure
	}
	*b = Baseline{Table: b.Table, Query: b.Query, View: view, Rules: digest(flow, b.Table)}
	return nil
}

// withoutAnswered is for rules that the user has changed since the renames. Once
// they hide a column under one of its likely names, they are taken as meant.
func withoutAnswered(flow graph.Flow, table plan.TableName, renames []Rename) []Rename {
	answered := map[string]bool{}
	for _, rename := range renames {
		answered[rename.From] = answered[rename.From] || hidesAny(flow, table, View{Fields: []Field{{Name: rename.To}}})
	}
	return slices.DeleteFunc(renames, func(r Rename) bool { return answered[r.From] })
}

// Resume notes the rules that a flow goes on with, in the view that it had.
func (b *Baseline) Resume(flow graph.Flow) { b.Rules = digest(flow, b.Table) }

// Follow takes the view after DDL that exposes nothing. A field that is gone is
// remembered while the flow ignores a column, which may hold its values.
func (b *Baseline) Follow(flow graph.Flow, view View) {
	ignoresColumn := slices.ContainsFunc(view.Columns, func(column string) bool { return view.nameOf(column) == "" })
	view.Fields = slices.DeleteFunc(slices.Clone(view.Fields), func(f Field) bool { return f.Column == "" })
	for _, old := range b.Fields {
		if ignoresColumn && !slices.ContainsFunc(view.Fields, func(f Field) bool { return f.Name == old.Name }) {
			view.Fields = append(view.Fields, Field{Name: old.Name})
		}
	}
	*b = Baseline{Table: b.Table, Query: b.Query, View: view, Rules: digest(flow, b.Table)}
}

func digest(flow graph.Flow, table plan.TableName) string {
	var rules []any
	for _, p := range pathsOf(flow, table) {
		rules = append(rules, p.unselected)
		for _, h := range p.way {
			if h.Mask != nil {
				rules = append(rules, h.Mask.Rules)
			}
		}
		for _, h := range p.hops {
			switch step := h.Step; {
			case h.embeds:
				rules = append(rules, step.Lookup.Includes)
			case step.Py != nil:
				rules = append(rules, step.Py.Source)
			case step.JS != nil, step.RowFilter != nil, step.AddFields != nil, step.Exclude != nil, step.Include != nil:
				rules = append(rules, step)
			}
		}
	}
	text, _ := json.Marshal(rules) // plain data always encodes
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// Baselines has an entry for each source table of which a flow hides fields, and for every one of a flow with a mask.
type Baselines []Baseline

// Find is nil for a table with none.
func (all Baselines) Find(table plan.TableName, query string) *Baseline {
	i := slices.IndexFunc(all, func(b Baseline) bool { return b.Table == table && b.Query == query })
	if i < 0 {
		return nil
	}
	return &all[i]
}

// Note gives a table its first baseline, if it needs one.
func (all *Baselines) Note(flow graph.Flow, table plan.TableName, query string, view View) {
	if len(view.Fields) == 0 || all.Find(table, query) != nil || !flow.HasMask() && !hidesAny(flow, table, view) {
		return
	}
	first := Baseline{Table: table, Query: query}
	first.Follow(flow, view)
	*all = append(*all, first)
}

// CheckNewTable refuses a table that has no baseline, and looks like a masked one under a name that the mask
// misses: one that was renamed, a backup, or the shadow table of an online schema change.
func (all Baselines) CheckNewTable(flow graph.Flow, table plan.TableName, view View) error {
	if !flow.HasMask() || all.Find(table, "") != nil {
		return nil
	}
	paths := pathsOf(flow, table)
	for _, known := range all {
		// It has at least three in four of the columns.
		if known.Table.DataSource != table.DataSource || 4*len(without(known.Columns, view.Columns)) > len(known.Columns) {
			continue
		}
		knownPaths := pathsOf(flow, known.Table)
		for _, f := range known.Fields {
			isMasked := func(p path) bool { return p.maskOf(f.Name) != passed }
			isShown := func(p path) bool { return !p.hides(f.Column) }
			if slices.Contains(view.Columns, f.Column) && slices.ContainsFunc(knownPaths, isMasked) && slices.ContainsFunc(paths, isShown) {
				return connectors.WithRemedy(fmt.Errorf("the new table %s looks like a copy of %s, whose %q is masked, and the mask does not cover it", table, known.Table, f.Name),
					"mask %q too, or leave the table out with exclude_tables; to copy it as it is, save the flow with save(reset=True)", "*."+f.Column)
			}
		}
	}
	return nil
}

// Since gives the entries that are not among the earlier ones.
func (all Baselines) Since(earlier Baselines) Baselines {
	return slices.DeleteFunc(slices.Clone(all), func(b Baseline) bool { return reflect.DeepEqual(&b, earlier.Find(b.Table, b.Query)) })
}

// With replaces or adds entries.
func (all Baselines) With(changed Baselines) Baselines {
	kept := slices.DeleteFunc(slices.Clone(all), func(b Baseline) bool { return changed.Find(b.Table, b.Query) != nil })
	return append(kept, changed...)
}
