package file

import (
	"context"
	"os"
	"slices"

	"tap/connectors"
)

// nextHeader starts afresh in a file of the flow's own that has no rows.
func (t *target) nextHeader(change func(names []string) []string) []string {
	names := t.head.names
	isOtherKind := slices.Contains(names, connectors.OpField) != slices.Contains(t.columns, connectors.OpField) || !containsAll(names, t.own)
	if !t.head.hasRows && (names == nil || isOtherKind || !t.note.Adopted && !t.spec.Shared) {
		names = t.columns
	}
	if change != nil && t.isCSV {
		return change(slices.Clone(names))
	}
	return names
}

func placesOf(names []string) map[string]int {
	places := make(map[string]int, len(names))
	for i, name := range names {
		places[name] = i
	}
	return places
}

// withFieldsOf adds a name for each field that has a value and no column.
func withFieldsOf(names []string, rows []connectors.Record) []string {
	places := placesOf(names)
	for _, row := range rows {
		for i, name := range row.Names {
			if _, known := places[name]; !known && !row.Values[i].IsNull() {
				places[name], names = len(names), append(names, name)
			}
		}
	}
	return names
}

// Alter keeps a dropped column, since the earlier lines have its values.
func (t *target) Alter(ctx context.Context, changes []connectors.ColumnChange) error {
	return t.update(ctx, func(names []string) []string {
		for _, change := range changes {
			if change.To.Name == "" {
				t.columns = slices.DeleteFunc(slices.Clone(t.columns), func(name string) bool { return name == change.From })
			} else {
				names, t.columns = withColumn(names, change), withColumn(slices.Clone(t.columns), change)
			}
		}
		return names
	}, func(*os.File) error { return nil })
}

func withColumn(names []string, change connectors.ColumnChange) []string {
	if slices.Contains(names, change.To.Name) {
		return names
	}
	if i := slices.Index(names, change.From); i >= 0 && change.From != "" {
		names[i] = change.To.Name
		return names
	}
	return append(names, change.To.Name)
}

func (t *target) HasColumn(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(t.head.names, name)
}
