package engine

import (
	"cmp"
	"maps"
	"slices"

	"tap/connectors"
)

// fields is the flow's view of the table, spelled out.
func (t *table) fields() []field {
	if t.Fields != nil {
		return slices.Clone(t.Fields)
	}
	fields := make([]field, len(t.Schema.Columns))
	for i, column := range t.Schema.Columns {
		fields[i] = field{Name: column.Name, Column: column.Name}
	}
	return fields
}

// altered is the table after DDL. If the change is carried, the flow sees the
// new columns, and renamed maps its old names for them to the new. Otherwise it
// keeps the names that it knew, and ignores new columns. lost has the fields
// that are gone either way.
func (t *table) altered(change connectors.TableChange, carried bool) (after *table, renamed map[string]string, lost []string) {
	progress := t.tableProgress
	progress.Schema, progress.Fields, renamed = change.Table, nil, map[string]string{}
	if t.Schema.KeyDeclared {
		progress.Schema.Key, progress.Schema.KeyDeclared = renameAll(t.Schema.Key, change.Renamed), true
	}
	if t.Schema.Open {
		// A sample's columns say nothing about what was added or lost.
		progress.Schema = t.Schema
		return newTable(progress), renamed, nil
	}
	var kept []field
	for _, f := range t.fields() {
		column, exists := successor(f.Column, change.Renamed, change.Table.Columns)
		if !exists {
			if !carried || connectors.ColumnIndex(change.Table.Columns, f.Name) < 0 {
				lost = append(lost, f.Name)
			}
			continue
		}
		if kept = append(kept, field{Name: f.Name, Column: column}); carried && column != f.Name {
			renamed[f.Name] = column
		}
	}
	if !carried && !slices.Equal(kept, newTable(progress).fields()) {
		progress.Fields = kept
	}
	return newTable(progress), renamed, lost
}

// successor finds what a column is called among the next columns. One whose name
// another column was renamed to is gone.
func successor(name string, renamed map[string]string, next []connectors.Column) (string, bool) {
	if to, ok := renamed[name]; ok && connectors.ColumnIndex(next, to) >= 0 {
		return to, true
	}
	return name, connectors.ColumnIndex(next, name) >= 0 && !slices.Contains(slices.Collect(maps.Values(renamed)), name)
}

func renameAll(names []string, renamed map[string]string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = cmp.Or(renamed[name], name)
	}
	return names
}

// columnChanges lists the drops, then the renames and retypes, then the
// additions that turn one target table into another. Where columns are a guess,
// new ones are left until their values are seen.
func columnChanges(from, to connectors.Table, renamed map[string]string) []connectors.ColumnChange {
	// The renames are the source's, and apply only to a target that has those columns.
	renamed = maps.Clone(renamed)
	maps.DeleteFunc(renamed, func(old, name string) bool {
		return connectors.ColumnIndex(from.Columns, old) < 0 || connectors.ColumnIndex(to.Columns, name) < 0 || slices.EqualFunc(from.Columns, to.Columns, connectors.Column.Equal)
	})
	var drops, changes []connectors.ColumnChange
	added := slices.Clone(to.Columns)
	for _, column := range from.Columns {
		name, exists := successor(column.Name, renamed, added)
		if !exists {
			drops = append(drops, connectors.ColumnChange{From: column.Name})
			continue
		}
		i := connectors.ColumnIndex(added, name)
		next := added[i]
		// A nested value is one JSON column whatever its fields.
		if column.Fields = next.Fields; !column.Equal(next) {
			next.Nullable = !slices.Contains(to.Key, name)
			changes = append(changes, connectors.ColumnChange{From: column.Name, To: next})
		}
		added = slices.Delete(added, i, i+1)
	}
	for _, column := range added {
		if column.Nullable = true; !to.Open {
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	return append(drops, vacatingFirst(changes)...)
}

// vacatingFirst puts each rename after the one that frees its new name. Columns
// that trade names have no such order, and the target refuses them.
func vacatingFirst(changes []connectors.ColumnChange) (ordered []connectors.ColumnChange) {
	for len(changes) > 0 {
		next := max(0, slices.IndexFunc(changes, func(c connectors.ColumnChange) bool {
			return c.From == c.To.Name || !slices.ContainsFunc(changes, func(other connectors.ColumnChange) bool { return other.From == c.To.Name })
		}))
		ordered = append(ordered, changes[next])
		changes = slices.Delete(changes, next, next+1)
	}
	return ordered
}
