package mask

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js"
)

// eachField visits every column, and those that are known inside it.
func eachField(prefix string, columns []connectors.Column, visit func(path string, column connectors.Column)) {
	for _, column := range columns {
		visit(prefix+column.Name, column)
		eachField(prefix+column.Name+".", column.Fields, visit)
	}
}

// isOpaque reports whether a column may hold fields that its description lacks.
func (r *Rules) isOpaque(path string, column connectors.Column) bool {
	nests := column.Kind == connectors.KindAny || column.Kind == connectors.KindObject || column.Kind == connectors.KindArray
	return nests && (column.Fields == nil || column.Open) || column.Kind == connectors.KindText && r.isParsed(path)
}

// CoverKey reports whether rows may be left with another key than they were read by. Nil rules cover nothing.
func (r *Rules) CoverKey(in node.Layout) bool {
	return r != nil && slices.ContainsFunc(in.Key, func(name string) bool {
		i := connectors.ColumnIndex(in.Columns, name)
		return r.For(name) != nil || i >= 0 && (r.isOpaque(name, in.Columns[i]) || in.Columns[i].Fields != nil)
	})
}

// read is a step before a mask that uses a field which the mask hides.
type read struct {
	place int
	path  string
	// isExpected means that the user has put the mask before the lookup that the step belongs to.
	isExpected bool
}

// maskedPaths lists the masked fields of a layout, and those that only the rows could show.
func (r *Rules) maskedPaths(in node.Layout) (paths []string) {
	eachField("", in.Columns, func(path string, column connectors.Column) {
		paths = append(paths, path)
		for _, rule := range r.all {
			if r.isOpaque(path, column) {
				paths = append(paths, path+"."+lastName(rule.Name))
			}
		}
	})
	for _, rule := range r.all {
		if in.Open {
			paths = append(paths, lastName(rule.Name))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(lastName(path), "*") || r.For(path) == nil })
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// reads lists them in the order of the steps.
func (r *Rules) reads(in node.Layout) (found []read) {
	for _, path := range r.maskedPaths(in) {
		rule := r.For(path)
		for place := 0; place < rule.place && path != ""; place++ {
			if r.hops[place].reads(path, rule.Method) {
				found = append(found, read{place, path, r.hops[rule.place].Earlier})
			}
			path = r.hops[place].pathAfter(path)
		}
	}
	slices.SortStableFunc(found, func(a, b read) int { return a.place - b.place })
	return found
}

// reads reports whether what the hop gives may depend on a field's value. The relation of a lookup is checked by [CheckJoin].
func (h Hop) reads(path string, method graph.MaskMethod) bool {
	var code []string
	switch {
	case h.Embeds:
		code = []string{h.Lookup.OrderBy}
	case h.Filter != nil:
		code = []string{h.Filter.Condition}
	case h.RowFilter != nil:
		return js.ComputesNames(h.RowFilter.Condition) || Names(h.RowFilter.Condition, path)
	case h.AddFields != nil:
		return slices.ContainsFunc(h.AddFields.Fields, func(f graph.AddedField) bool { return js.ComputesNames(f.Expression) || Names(f.Expression, path) })
	case h.TypeAdjust != nil:
		for _, pair := range h.TypeAdjust.Pairs {
			code = append(code, pair[0])
		}
	case h.AdjustTime != nil:
		code = h.AdjustTime.Paths
	case h.Unwind != nil: // the elements of an array are masked one by one
		return path == h.Unwind.Path && (h.Unwind.Objects || method.IsConstant())
	case h.Top != nil:
		code = append([]string{h.Top.OrderBy}, h.Top.Per...)
	case h.GroupBy != nil || h.Aggregate != nil:
		for _, field := range cmp.Or(h.GroupBy, h.Aggregate).Fields {
			code = append(code, field.Path+field.SQL)
		}
	}
	return slices.ContainsFunc(code, func(text string) bool { return Names(text, path) })
}

// Names reports whether code has each part of a dotted path as a word.
func Names(code, path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "."), func(name string) bool { return !node.Mentions(code, name) })
}

// AreNamedBy reports whether code names a masked field.
func (r *Rules) AreNamedBy(code string, in node.Layout) bool {
	return slices.ContainsFunc(r.maskedPaths(in), func(path string) bool { return Names(code, path) })
}

// Unmasked counts the first steps of the way that are given the rows as they were read. They end with the last
// that needs a masked field's value, and none of them can move a value to a field that is not masked.
func (r *Rules) Unmasked(in node.Layout) (steps int) {
	contained := slices.IndexFunc(r.hops, func(h Hop) bool { return !r.isContained(h, in) })
	for _, read := range r.reads(in) {
		if read.place < contained {
			steps = read.place + 1
		}
	}
	return steps
}

func (r *Rules) isContained(h Hop, in node.Layout) bool {
	if h.TypeAdjust != nil { // no mask finds the fields of an object that has become text
		return !slices.ContainsFunc(h.TypeAdjust.Pairs, func(pair [2]string) bool {
			column, _ := in.Require(pair[0], new(connectors.Findings))
			mayNest := in.Open || column.Fields != nil || r.isOpaque(pair[0], column)
			return mayNest && h.converts(pair[0], "String") && r.For(pair[0]) == nil
		})
	}
	if h.AddFields != nil {
		return !slices.ContainsFunc(h.makes(), func(path string) bool { return r.For(path) == nil })
	}
	return h.Filter != nil || h.RowFilter != nil || h.AdjustTime != nil || h.Include != nil || h.Exclude != nil || h.RenameTable != nil
}

// Check refuses each step before a mask that would get other values than its place suggests, or could let a value past.
func (r *Rules) Check(in node.Layout) (findings connectors.Findings) {
	unmasked := 0
	if r.only == nil {
		unmasked = r.Unmasked(in)
	}
	for _, read := range r.reads(in) {
		if hop := r.hops[read.place]; read.place >= unmasked && !read.isExpected {
			findings.Add(hop.Label(), connectors.Problem(connectors.WithRemedy(fmt.Errorf("it uses %q, which a later mask hides from the whole flow", read.path),
				"to give it the masked value, put the mask before it; only filters and conversions that come straight after read_from get the real one")))
		}
	}
	for place, hop := range r.hops {
		if !IsAhead(r.hops[place:]) {
			break
		}
		switch {
		case hop.JS != nil || hop.Py != nil:
			findings.Add(hop.Label(), connectors.Problem(connectors.WithRemedy(errors.New("a script could copy or make a field that the mask after it would miss"),
				"put the mask before it")))
		case hop.Write != nil:
			findings.Add(hop.Label(), connectors.Problem(connectors.WithRemedy(errors.New("a later mask hides its fields from the whole flow, and so from this table too"),
				"put the mask before it, or write the unmasked table in another flow")))
		}
	}
	return findings
}

// IsAhead reports whether the user has put a mask among some hops.
func IsAhead(hops []Hop) bool {
	return slices.ContainsFunc(hops, func(h Hop) bool { return h.Mask != nil && !h.Earlier })
}

// CheckJoin refuses a pair of a lookup's relation that masks would keep from matching.
// isAhead means that a mask comes after the lookup, where its user expects real values.
func CheckJoin(parent, child connectors.Column, isAhead bool) (findings connectors.Findings) {
	left, right := graph.MaskMethod(parent.Origin.Mask), graph.MaskMethod(child.Origin.Mask)
	switch {
	case left == right && (left == "" || left == graph.MaskHash):
	case left == graph.MaskHash && right == "" && !isAhead:
		findings.Warn("%q is hashed, so it matches only if the child's %q holds hashes under the same key", parent.Name, child.Name)
	default:
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("the row's %q and the child's %q would no longer match once they are masked", parent.Name, child.Name),
			`mask both with "hash", or neither; exclude can remove them after the lookup`))
	}
	return findings
}

// Usage finds the names that match nothing. The zero Usage has seen no table.
type Usage struct {
	used map[ruleID]bool
	// sampled has the rules that were tried on a table with no schema.
	sampled map[ruleID]bool
	// fields has the names that were seen, with and without their tables.
	fields []string
}

type ruleID struct {
	mask *graph.Mask
	name string
}

// Note tries rules on the fields of a layout.
func (u *Usage) Note(r *Rules, in node.Layout) {
	if u.used == nil {
		u.used, u.sampled = map[ruleID]bool{}, map[ruleID]bool{}
	}
	eachField("", in.Columns, func(path string, column connectors.Column) {
		found := r.matching(path, ownPaths)
		if r.isOpaque(path, column) && column.Fields == nil {
			found = append(found, r.matching(path, parentPaths)...)
		}
		for _, rule := range found {
			u.used[ruleID{rule.Mask, rule.Name}] = true
		}
		u.fields = append(u.fields, path, r.table+"."+path, "*."+path)
	})
	for _, rule := range r.all {
		id := ruleID{rule.Mask, rule.Name}
		u.sampled[id] = u.sampled[id] || in.Open
	}
}

// Check refuses each name of a mask that has matched no field. A pattern that only a sample has failed to
// match gets a warning, unless it looks like a misspelling.
func (u *Usage) Check(of *graph.Mask) (findings connectors.Findings) {
	for _, rule := range of.Rules {
		id := ruleID{of, rule.Name}
		if u.used[id] {
			continue
		}
		hint := spell.Hint(rule.Name, u.fields)
		switch missing := fmt.Errorf("%q matches no field of the tables that it covers%s", rule.Name, hint); {
		case !u.sampled[id]:
			findings.Refuse(connectors.WithRemedy(missing, `name a field as "column", "table.column" or, inside JSON, "column.field"`))
		case hint == "" && strings.Contains(rule.Name, "*"):
			findings.Warn("as far as a sample shows, %v", missing)
		default:
			findings.Refuse(connectors.WithRemedy(missing, "for a field that the sampled rows lack, give a pattern, such as %q", "*."+lastName(rule.Name)))
		}
	}
	return findings
}
