package masking

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"tap/runtime/graph"
	"tap/runtime/plan"
)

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
		if p.lookup != nil {
			rules = append(rules, p.lookup.Includes)
		}
		for _, step := range p.steps {
			switch {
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

// Baselines has an entry for each source table of which a flow hides fields.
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
	if len(view.Fields) == 0 || all.Find(table, query) != nil || !hidesAny(flow, table, view) {
		return
	}
	first := Baseline{Table: table, Query: query}
	first.Follow(flow, view)
	*all = append(*all, first)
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
