package verify

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// rules say what counts as a difference in one table.
type rules struct {
	// ignored has dotted paths, and found those that some row had.
	ignored []string
	found   map[string]bool
	// tabular means that a column fixes each value's type, so numbers compare by value.
	tabular bool
	// isForeign reports whether a stored field that an expected row lacks is no concern of the flow's.
	isForeign func(field string) bool
	onDelete  graph.OnDelete
	// onlyChanges means that the flow never loaded the rows that did not change.
	onlyChanges bool
	// evicts means that the server drops rows to make room.
	evicts bool
}

func (r *rules) keepsDeleted() bool { return r.onDelete == graph.OnDeleteIgnore }

// kindOf is empty for a row that is as it should be.
func (r *rules) kindOf(s *suspect) Kind {
	switch wanted, stored := !s.want.IsNull(), !s.have.IsNull(); {
	case s.cause != "":
		return Rejected
	case wanted && !stored && !r.onlyChanges && !r.evicts:
		return Missing
	case stored && !wanted && !r.keepsDeleted():
		return Extra
	case wanted && stored && !r.alike(s.want, s.have):
		return Different
	default:
		return ""
	}
}

// comparedPart is as much of a stored row as is compared with want.
func (r *rules) comparedPart(row connectors.Record, want connectors.Value) connectors.Value {
	switch {
	case want.IsNull() && r.onDelete == graph.OnDeleteMark && !row.Get(connectors.DeletedAtField).IsNull():
		return connectors.Null()
	case !want.IsNull():
		row = keepFields(row, func(name string, _ connectors.Value) bool {
			return want.Object().Index(name) >= 0 || !r.isForeign(name)
		})
	}
	return connectors.Object(r.withoutIgnored(row))
}

func keepFields(row connectors.Record, keep func(string, connectors.Value) bool) (kept connectors.Record) {
	kept.Names, kept.Values = make([]string, 0, len(row.Names)), make([]connectors.Value, 0, len(row.Names))
	for i, name := range row.Names {
		if keep(name, row.Values[i]) {
			kept.Names, kept.Values = append(kept.Names, name), append(kept.Values, row.Values[i])
		}
	}
	return kept
}

func (r *rules) withoutIgnored(row connectors.Record) connectors.Record {
	for _, path := range r.ignored {
		row = withoutPath(row, path, func() { r.found[path] = true })
	}
	return row
}

func withoutPath(row connectors.Record, path string, onFound func()) connectors.Record {
	name, rest := node.Cut(row.Names, path)
	if row.Index(name) < 0 {
		return row
	}
	if rest == "" {
		onFound()
		return row.Without(name)
	}
	inner, _ := node.MapObjects(row.Get(name), func(object connectors.Record) (connectors.Record, error) { // it never fails
		return withoutPath(object, rest, onFound), nil
	})
	return row.With(name, inner)
}

// appendForm appends bytes that are the same for just the scalars that are alike.
func (r *rules) appendForm(dst []byte, v connectors.Value) []byte {
	if r.tabular {
		return connectors.AppendKey(dst, v)
	}
	return connectors.AppendBinary(dst, v)
}

func (r *rules) alike(want, have connectors.Value) bool {
	return want.Equal(have) || r.differences(nil, "", want, have) == nil
}

// differences appends the innermost fields that differ. The order of an object's fields is no difference.
func (r *rules) differences(found []Field, path string, want, have connectors.Value) []Field {
	switch kind := want.Kind(); {
	case want.Equal(have):
	case kind == connectors.KindObject && have.Kind() == kind:
		return r.fieldDifferences(found, path, want.Object(), have.Object())
	case kind == connectors.KindArray && have.Kind() == kind && len(want.Array()) == len(have.Array()):
		for i, element := range want.Array() {
			found = r.differences(found, fmt.Sprintf("%s[%d]", path, i), element, have.Array()[i])
		}
	case !bytes.Equal(r.appendForm(nil, want), r.appendForm(nil, have)):
		return append(found, Field{path, describe(want), describe(have)})
	}
	return found
}

func (r *rules) fieldDifferences(found []Field, path string, want, have connectors.Record) []Field {
	if path != "" {
		path += "."
	}
	for i, name := range want.Names {
		if j := have.Index(name); j >= 0 {
			found = r.differences(found, path+name, want.Values[i], have.Values[j])
		} else {
			found = append(found, Field{Path: path + name, Expected: describe(want.Values[i])})
		}
	}
	for i, name := range have.Names {
		if want.Index(name) < 0 {
			found = append(found, Field{Path: path + name, Stored: describe(have.Values[i])})
		}
	}
	return found
}

// stampedFields gives the paths at which the fields of add_date_field reach a write.
func stampedFields(flow graph.Flow, write *graph.Write) (all []string) {
	for _, branch := range flow.Branches() {
		end := slices.IndexFunc(branch.Steps, func(s graph.Step) bool { return s.Write == write })
		all = append(all, stampedBy(branch.Steps[:max(end, 0)])...)
	}
	return all
}

// stampedBy gives their paths after some steps.
func stampedBy(steps []graph.Step) (paths []string) {
	for _, step := range steps {
		for i, path := range paths {
			paths[i] = pathAfter(step, path)
		}
		if step.AddDate != nil {
			paths = append(paths, step.AddDate.Path)
		}
		if lookup := step.Lookup; lookup != nil && lookup.Chain != nil {
			for _, path := range stampedBy(lookup.Chain.Steps) {
				if lookup.Path != "" || lookup.Array {
					path = cmp.Or(lookup.Path, lookup.Table) + "." + path
				}
				paths = append(paths, path)
			}
		}
	}
	return paths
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
	return step.Rename.PathAfter(path)
}
