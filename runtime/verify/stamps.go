package verify

import (
	"slices"
	"strings"

	"tap/runtime/graph"
)

// stampedFields gives the paths at which the fields of add_date_field reach a write.
func stampedFields(flow graph.Flow, write *graph.Write) (all []string) {
	for _, branch := range flow.Branches() {
		end := slices.IndexFunc(branch.Steps, func(s graph.Step) bool { return s.Write == write })
		var paths []string
		for _, step := range branch.Steps[:max(end, 0)] {
			for i, path := range paths {
				paths[i] = pathAfter(step, path)
			}
			if step.AddDate != nil {
				paths = append(paths, step.AddDate.Path)
			}
		}
		all = append(all, paths...)
	}
	return all
}

// pathAfter follows a field through a step that may rename it, or an object around it.
func pathAfter(step graph.Step, path string) string {
	if unwind := step.Unwind; unwind != nil && unwind.Objects {
		if rest, inside := strings.CutPrefix(path, unwind.Path+"."); inside {
			return unwind.Path + unwind.Joiner + rest
		}
	}
	if step.Rename == nil {
		return path
	}
	old := strings.Split(path, ".")
	renamed := slices.Clone(old)
	for i := range old {
		for _, pair := range step.Rename.Pairs {
			if pair[0] == strings.Join(old[:i+1], ".") {
				renamed[i] = pair[1][strings.LastIndexByte(pair[1], '.')+1:]
			}
		}
	}
	return strings.Join(renamed, ".")
}
