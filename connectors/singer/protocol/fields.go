package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// The values of "inclusion".
const (
	automatic   = "automatic"
	available   = "available"
	unsupported = "unsupported"
)

// replicated is the selection table. Metadata that says nothing of selection gives otherwise.
func (m metadata) replicated(otherwise bool) bool {
	switch choice := cmp.Or(m.Selected, m.SelectedByDefault); {
	case m.Inclusion == automatic:
		return true
	case m.Inclusion == unsupported:
		return false
	case choice != nil:
		return *choice
	default:
		return otherwise
	}
}

// unselected lists the outermost fields that are left out, other than the kept ones.
func (s *stream) unselected(kept []string) [][]string {
	var paths [][]string
	for _, f := range s.fields {
		if !f.replicated(true) && !slices.Contains(kept, f.path[0]) && !isWithin(f.path, paths) {
			paths = slices.DeleteFunc(paths, func(inner []string) bool { return isWithin(inner, [][]string{f.path}) })
			paths = append(paths, f.path)
		}
	}
	return paths
}

// isWithin reports whether path is one of the others, or lies inside one.
func isWithin(path []string, others [][]string) bool {
	return slices.ContainsFunc(others, func(outer []string) bool {
		return len(outer) <= len(path) && slices.Equal(outer, path[:len(outer)])
	})
}

func dotted(path []string) string { return strings.Join(path, ".") }

// lists reports whether the schema or the metadata has a top-level field.
func (s *stream) lists(name string) bool {
	return s.shape.fields[name] != nil || slices.ContainsFunc(s.fields, func(f field) bool { return f.path[0] == name })
}

func (s *stream) checkExclusions(table connectors.Table, unselected [][]string, findings *connectors.Findings) {
	exists := func(name string) bool { return connectors.ColumnIndex(table.Columns, name) >= 0 || s.lists(name) }
	for _, f := range s.fields {
		if isWithin(f.path, unselected) {
			continue
		}
		for _, other := range f.Exclusions {
			if len(other) > 0 && exists(other[0]) && !isWithin(other, unselected) && !slices.Equal(other, f.path) {
				// In one order, so that two fields that list each other are reported once.
				first, second := min(dotted(f.path), dotted(other)), max(dotted(f.path), dotted(other))
				findings.Refuse(fmt.Errorf("the fields %q and %q cannot both be selected, by its fieldExclusions", first, second))
			}
		}
	}
}

// OmitColumns gives the columns without those at the paths.
func OmitColumns(columns []connectors.Column, paths [][]string) []connectors.Column {
	var kept []connectors.Column
	for _, column := range columns {
		inner, omitted := pathsUnder(column.Name, paths)
		if inner != nil {
			column.Fields = OmitColumns(column.Fields, inner)
		}
		if !omitted {
			kept = append(kept, column)
		}
	}
	return kept
}

// OmitFields gives the row without the fields at the paths.
func OmitFields(row connectors.Record, paths [][]string) connectors.Record {
	if len(paths) == 0 {
		return row
	}
	kept := connectors.Record{Names: make([]string, 0, len(row.Names)), Values: make([]connectors.Value, 0, len(row.Names))}
	for i, name := range row.Names {
		if inner, omitted := pathsUnder(name, paths); !omitted {
			kept.Names, kept.Values = append(kept.Names, name), append(kept.Values, omitNested(row.Values[i], inner))
		}
	}
	return kept
}

func omitNested(v connectors.Value, paths [][]string) connectors.Value {
	switch {
	case paths != nil && v.Kind() == connectors.KindObject:
		return connectors.Object(OmitFields(v.Object(), paths))
	case paths != nil && v.Kind() == connectors.KindArray:
		items := slices.Clone(v.Array())
		for i := range items {
			items[i] = omitNested(items[i], paths)
		}
		return connectors.Array(items)
	default:
		return v
	}
}

// pathsUnder gives the rest of each path that goes through a field, and whether one ends there.
func pathsUnder(name string, paths [][]string) (inner [][]string, ends bool) {
	for _, path := range paths {
		if len(path) == 1 && path[0] == name {
			return nil, true
		} else if len(path) > 1 && path[0] == name {
			inner = append(inner, path[1:])
		}
	}
	return inner, false
}
