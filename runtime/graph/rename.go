package graph

import (
	"slices"
	"strings"
)

// TopLevel starts the new name of a field that a [Rename] lifts out of its object.
const TopLevel = "$."

// TopLevelName gives a pair's new name without [TopLevel], and whether it had that.
func TopLevelName(pair [2]string) (name string, lifts bool) {
	if strings.HasPrefix(pair[0], TopLevel) { // the object's own name is $
		return pair[1], false
	}
	return strings.CutPrefix(pair[1], TopLevel)
}

// Lifts reports whether any field goes to the top level.
func (r Rename) Lifts() bool {
	return slices.ContainsFunc(r.Pairs, func(pair [2]string) bool { _, lifts := TopLevelName(pair); return lifts })
}

// PathAfter follows a dotted path through the rename of its field, or of an object around it.
func (r Rename) PathAfter(path string) string {
	old := strings.Split(path, ".")
	var renamed []string
	for i, name := range old {
		prefix := strings.Join(old[:i+1], ".")
		if j := slices.IndexFunc(r.Pairs, func(pair [2]string) bool { return pair[0] == prefix }); j >= 0 {
			next, lifts := TopLevelName(r.Pairs[j])
			if lifts {
				renamed = nil
			}
			name = next[strings.LastIndexByte(next, '.')+1:]
		}
		renamed = append(renamed, name)
	}
	return strings.Join(renamed, ".")
}
