// Package mask hides fields where they enter a flow.
//
// A mask does not wait for rows to come to its place among the steps. [Rules] follows each field of a
// table along its way to the targets, and says whether a mask there matches it under any name that it has.
// The [Masker] then replaces that field as the row is read. So no later operator, store, message or target
// can show the value, since none of them ever has it.
//
// That gives the rows which the steps' order promises unless a step before the mask reads a masked
// field. [Rules.Unmasked] counts the steps that may do so, and [Rules.Check] refuses the others.
package mask

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"tap/runtime/graph"
)

// Hop is a step on the way from a table to the targets.
type Hop struct {
	graph.Step
	// Embeds means that the step is a lookup, and that the way comes to it as its child.
	Embeds bool
	// Earlier means that the step is a mask before that lookup, and so before all of the child's steps too.
	Earlier bool
}

// Hops makes those of a branch's own steps.
func Hops(steps []graph.Step) []Hop {
	hops := make([]Hop, len(steps))
	for i, step := range steps {
		hops[i].Step = step
	}
	return hops
}

// Embedding gives the way on from the child of the lookup at hops[i].
func Embedding(hops []Hop, i int) []Hop {
	onward := []Hop{{Step: hops[i].Step, Embeds: true}}
	for _, hop := range hops[:i] {
		if hop.Mask != nil {
			onward = append(onward, Hop{Step: hop.Step, Earlier: true})
		}
	}
	return append(onward, hops[i+1:]...)
}

// pathAfter follows a field's dotted path through the hop. It is empty for a field that is known to end there.
func (h Hop) pathAfter(path string) string {
	holds := func(outer string) bool { return isWithin(path, outer) }
	switch {
	case h.Embeds && len(h.Lookup.Includes) > 0 && !slices.ContainsFunc(h.Lookup.Includes, holds):
		return ""
	case h.Embeds && (h.Lookup.Path != "" || h.Lookup.Array):
		return cmp.Or(h.Lookup.Path, h.Lookup.Table) + "." + path
	case h.Rename != nil:
		return h.Rename.PathAfter(path)
	case h.Unwind != nil && h.Unwind.Objects && strings.HasPrefix(path, h.Unwind.Path+"."):
		return h.Unwind.Path + h.Unwind.Joiner + path[len(h.Unwind.Path)+1:]
	case h.GroupBy != nil:
		for _, field := range h.GroupBy.Fields {
			if field.Path != "" && holds(field.Path) {
				return field.Name + path[len(field.Path):]
			}
		}
	}
	return path
}

// converts reports whether the hop gives a field one of these types.
func (h Hop) converts(path string, types ...string) bool {
	return h.TypeAdjust != nil && slices.ContainsFunc(h.TypeAdjust.Pairs, func(pair [2]string) bool {
		return pair[0] == path && slices.ContainsFunc(types, func(name string) bool { return strings.EqualFold(name, pair[1]) })
	})
}

// makes lists the fields that the hop computes.
func (h Hop) makes() (paths []string) {
	switch {
	case h.AddFields != nil:
		for _, field := range h.AddFields.Fields {
			paths = append(paths, field.Path)
		}
	case h.AddDate != nil:
		paths = append(paths, h.AddDate.Path)
	case h.GroupBy != nil || h.Aggregate != nil:
		for _, field := range cmp.Or(h.GroupBy, h.Aggregate).Fields {
			if field.Path == "" {
				paths = append(paths, field.Name)
			}
		}
	}
	return paths
}

// isWithin reports whether a dotted path is another, or lies inside it.
func isWithin(inner, outer string) bool { return strings.HasPrefix(inner+".", outer+".") }

// Rule is one name of a mask on a way.
type Rule struct {
	graph.MaskRule
	// Mask is the one that it is part of, and place is that of its hop.
	Mask  *graph.Mask
	place int
	// paths matches the paths of the fields that the name stands for in this table, and of all that is inside them.
	paths *regexp.Regexp
	// parents matches the paths that the name spells out on its way to a nested field. It may be nil.
	parents *regexp.Regexp
}

// glob gives the expression for a name, in which * stays within one part of a path.
func glob(name string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(name, "\uFFFD")), `\*`, `[^.]*`)
}

// newRule takes each start of the name that fits the table for that, and the whole name for a path as well.
func newRule(spec graph.MaskRule, of *graph.Mask, place int, table string) *Rule {
	paths, parents := []string{glob(spec.Name)}, []string{}
	parts := strings.Split(spec.Name, ".")
	for i := 1; i < len(parts); i++ {
		if parts[i-1] != "*" {
			parents = append(parents, glob(parts[i-1]))
		}
		tables := strings.ReplaceAll(glob(strings.Join(parts[:i], ".")), `[^.]*`, `.*`)
		if regexp.MustCompile(`(?is)^` + tables + `$`).MatchString(table) {
			paths = append(paths, glob(strings.Join(parts[i:], ".")))
		}
	}
	rule := &Rule{MaskRule: spec, Mask: of, place: place, paths: regexp.MustCompile(`(?i)(^|\.)(` + strings.Join(paths, "|") + `)($|\.)`)}
	if len(parents) > 0 {
		rule.parents = regexp.MustCompile(`(?i)(^|\.)(` + strings.Join(parents, "|") + `)$`)
	}
	return rule
}

// specificity counts the characters that the name spells out.
func (r *Rule) specificity() int { return len(r.Name) - strings.Count(r.Name, "*") }

// Rules is what the masks on one way do to the fields at its start.
type Rules struct {
	table string
	hops  []Hop
	all   []*Rule
	// only, unless nil, has the paths of the fields that the rules are for.
	only []string
}

// On gives the rules for a table's fields on a way. It is nil if the way has no mask.
func On(table string, hops []Hop) *Rules {
	r := &Rules{table: table, hops: hops}
	for place, hop := range hops {
		if hop.Mask == nil {
			continue
		}
		for _, spec := range hop.Mask.Rules {
			r.all = append(r.all, newRule(spec, hop.Mask, place, table))
		}
	}
	if r.all == nil {
		return nil
	}
	return r
}

// ForMadeBy gives the rules for the fields that the hops from first to last compute, which no table has. It is nil if there are none.
func (r *Rules) ForMadeBy(first, last int) *Rules {
	var made []string
	for _, hop := range r.hops[first : last+1] {
		made = append(made, hop.makes()...)
	}
	later := On(r.table, r.hops[last+1:])
	if later == nil || made == nil {
		return nil
	}
	later.only = made
	return later
}

// matching lists the rules that pick a field, under any name that it has had when it comes to their mask.
func (r *Rules) matching(path string, pattern func(*Rule) *regexp.Regexp) (found []*Rule) {
	if r.only != nil && !slices.ContainsFunc(r.only, func(made string) bool { return isWithin(path, made) }) {
		return nil
	}
	names, place := []string{path}, 0
	for _, rule := range r.all {
		for ; place < rule.place && path != ""; place++ {
			path = r.hops[place].pathAfter(path)
			if path != "" && !slices.Contains(names, path) {
				names = append(names, path)
			}
		}
		if matcher := pattern(rule); matcher != nil && slices.ContainsFunc(names, matcher.MatchString) {
			found = append(found, rule)
		}
	}
	return found
}

func ownPaths(rule *Rule) *regexp.Regexp    { return rule.paths }
func parentPaths(rule *Rule) *regexp.Regexp { return rule.parents }

// For gives the rule for the field at a dotted path, or nil. Within a mask it is the one that spells out most,
// and then the first. Of several masks, the one that hides most wins, since each would have had its turn.
func (r *Rules) For(path string) (chosen *Rule) {
	if r == nil {
		return nil
	}
	found := r.matching(path, ownPaths)
	for _, rule := range found {
		ofMask := slices.DeleteFunc(slices.Clone(found), func(other *Rule) bool { return other.place != rule.place })
		best := slices.MaxFunc(ofMask, func(a, b *Rule) int { return a.specificity() - b.specificity() })
		if chosen == nil || best.Method.IsConstant() || chosen.Method == graph.MaskPartial && best.Method == graph.MaskHash {
			chosen = best
		}
	}
	return chosen
}

// isParsed reports whether a step on the way takes a field's text for JSON. The masks then look into that.
func (r *Rules) isParsed(path string) bool {
	for _, hop := range r.hops {
		if hop.converts(path, "Map", "Array") {
			return true
		}
		path = hop.pathAfter(path)
	}
	return false
}

// LeadInto reports whether a rule names a field on its way to one inside it.
func (r *Rules) LeadInto(path string) bool { return r != nil && r.matching(path, parentPaths) != nil }
