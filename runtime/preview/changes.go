package preview

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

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
			if named && changes[i].Before == nil && from >= 0 {
				changes[i].From, changes[i].Before, changes[from] = changes[from].Path, changes[from].Before, Change{}
			}
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c == Change{} })
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }
