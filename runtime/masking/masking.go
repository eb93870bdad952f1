// Package masking keeps a field that a flow hides from being exposed by DDL.
//
// A flow hides fields by name: in a script, an exclude, an include or a catalog.
// So a column that gets another name slips past. [Check] refuses such a rename,
// and a [Baseline] finds the renames that were made while no log was read.
// The package does no I/O.
package masking

import (
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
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
	for _, to := range renamed {
		if to == column {
			return ""
		}
	}
	return column
}
