package diagram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/runtime/graph"
)

// summarise gives a step's main arguments.
func summarise(step graph.Step) string {
	switch {
	case step.Read != nil && step.Read.Pattern != "":
		return fmt.Sprintf("%s, tables like %s", step.Read.DataSource, step.Read.Pattern)
	case step.Read != nil:
		return nameTables(step.Read.DataSource, step.Read.Tables)
	case step.Write != nil:
		return nameTables(step.Write.DataSource, step.Write.Tables)
	case step.Lookup != nil:
		return summariseLookup(*step.Lookup)
	case step.Filter != nil || step.RowFilter != nil:
		filter := cmp.Or(step.Filter, step.RowFilter)
		if filter.Discard {
			return "drops " + filter.Condition
		}
		return filter.Condition
	case step.JS != nil:
		return strings.TrimSpace(step.JS.Code)
	case step.Mask != nil:
		return step.Mask.Describe()
	case step.Py != nil:
		return step.Py.Function
	case step.Unwind != nil:
		return step.Unwind.Path
	case step.Top != nil && len(step.Top.Per) > 0:
		return fmt.Sprintf("%d by %s, per %s", step.Top.Rows, step.Top.OrderBy, strings.Join(step.Top.Per, ", "))
	case step.Top != nil:
		return fmt.Sprintf("%d by %s", step.Top.Rows, step.Top.OrderBy)
	case step.RenameTable != nil:
		return step.RenameTable.Prefix + "*" + step.RenameTable.Suffix
	}
	return strings.Join(fieldsOf(step), ", ")
}

func nameTables(dataSource string, tables []string) string {
	switch len(tables) {
	case 0:
		return dataSource
	case 1:
		return dataSource + "." + tables[0]
	}
	return fmt.Sprintf("%s, %d tables", dataSource, len(tables))
}

func summariseLookup(lookup graph.Lookup) string {
	table, path := lookup.DataSource+"."+lookup.Table, embedPath(lookup)
	if lookup.Chain != nil {
		table = "flow " + lookup.Chain.Name
	}
	switch {
	case path == "":
		return table + ", flattened"
	case lookup.Array:
		return table + " as " + path + "[]"
	}
	return table + " as " + path
}

// fieldsOf says what a step does to each field that it names.
func fieldsOf(step graph.Step) (fields []string) {
	switch {
	case step.Include != nil || step.Exclude != nil:
		return cmp.Or(step.Include, step.Exclude).Paths
	case step.ExcludeType != nil:
		return step.ExcludeType.Types
	case step.AddDate != nil:
		return []string{step.AddDate.Path}
	case step.AdjustTime != nil:
		return append([]string{fmt.Sprintf("%+g hours", step.AdjustTime.Hours)}, step.AdjustTime.Paths...)
	case step.Rename != nil:
		return joinPairs(step.Rename.Pairs, " to ")
	case step.TypeAdjust != nil:
		return joinPairs(step.TypeAdjust.Pairs, " to ")
	case step.GroupBy != nil || step.Aggregate != nil:
		for _, field := range cmp.Or(step.GroupBy, step.Aggregate).Fields {
			fields = append(fields, cmp.Or(field.Path, field.Name+" = "+field.SQL))
		}
	case step.AddFields != nil:
		for _, field := range step.AddFields.Fields {
			fields = append(fields, field.Path)
		}
	}
	return fields
}

func joinPairs(pairs [][2]string, between string) (joined []string) {
	for _, pair := range pairs {
		joined = append(joined, pair[0]+between+pair[1])
	}
	return joined
}

// notesOn lists the arguments of a step that its summary leaves out, and that decide its rows.
func notesOn(step graph.Step) (notes []string) {
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	switch {
	case step.Read != nil:
		note(len(step.Read.Excluded) > 0, "except "+strings.Join(step.Read.Excluded, ", "))
		note(step.Read.Query != "", "query "+step.Read.Query)
		note(step.Read.Stream.ReplicationKey != "", "polled by "+step.Read.Stream.ReplicationKey)
	case step.Lookup != nil:
		var pairs []string
		for _, pair := range step.Lookup.Relation {
			pairs = append(pairs, strings.Join(slices.Compact(pair[:]), " = "))
		}
		note(true, "on "+strings.Join(pairs, " and "))
		note(step.Lookup.Filter != "", "where "+step.Lookup.Filter)
		note(step.Lookup.Required, "required")
		note(step.Lookup.OrderBy != "", "order by "+step.Lookup.OrderBy)
		note(step.Lookup.Limit > 0, fmt.Sprint("limit ", step.Lookup.Limit))
	case step.Write != nil:
		note(step.Write.Shared, "shared")
		note(step.Write.OnDelete != graph.OnDeleteRemove, "on delete "+string(step.Write.OnDelete))
		note(step.Write.Mode != graph.ModeCurrent, "records "+string(step.Write.Mode))
		note(step.Write.Atomic, "atomic")
		note(step.Write.CopySchema != nil, "copies the schema")
	}
	return notes
}
