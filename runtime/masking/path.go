package masking

import (
	"cmp"
	"slices"
	"strings"

	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js"
	"tap/runtime/node/mask"
	"tap/runtime/node/py"
	"tap/runtime/plan"
)

// path is one way from a table to the targets: the steps after a read_from or a lookup of it.
type path struct {
	unselected [][]string
	// preImage means that scripts also see the row as its source had it.
	preImage bool
	hops     []hop
	// way is the same for masks, which also cover the lookups after them. masks is nil if it has none.
	way   []mask.Hop
	masks *mask.Rules
}

// hop is a step on a path.
type hop struct {
	graph.Step
	code script
	// embeds means that the step is a lookup, and that the path comes to it as its child.
	embeds bool
}

func pathsOf(flow graph.Flow, table plan.TableName) []path {
	paths := pathsThrough(flow, table)
	for i := range paths {
		paths[i].masks = mask.On(table.Table, paths[i].way)
	}
	return paths
}

// pathsThrough is pathsOf for a flow or a chain, without the masks.
func pathsThrough(flow graph.Flow, table plan.TableName) []path {
	var scripts []script
	for _, step := range flow.Steps {
		scripts = append(scripts, scriptOf(step))
	}
	var paths []path
	for _, branch := range flow.Branches() {
		var hops []hop
		for _, step := range branch.Steps {
			hops = append(hops, hop{Step: step, code: scripts[step.Index]})
		}
		read, way := branch.Source.Read, mask.Hops(branch.Steps)
		if read.DataSource == table.DataSource && read.Takes(table.Table) {
			paths = append(paths, path{unselected: read.StreamOf(table.Table).Unselected, preImage: read.PreImage, hops: hops, way: way})
		}
		for i, step := range branch.Steps {
			for _, p := range pathsInto(step.Lookup, table) {
				p.hops = slices.Concat(p.hops, []hop{{Step: step, embeds: true}}, hops[i+1:])
				p.way = slices.Concat(p.way, mask.Embedding(way, i))
				paths = append(paths, p)
			}
		}
	}
	return paths
}

// pathsInto lists the ways from a table to a lookup, which may be nil.
func pathsInto(lookup *graph.Lookup, table plan.TableName) []path {
	switch {
	case lookup == nil:
	case lookup.Chain != nil:
		return pathsThrough(lookup.Chain.Flow(), table)
	case lookup.DataSource == table.DataSource && lookup.Table == table.Table:
		return []path{{unselected: lookup.Stream.Unselected}}
	}
	return nil
}

// treatment is what a step does to a field. Each hides more than the one before.
type treatment int

const (
	passed treatment = iota
	// trimmed means that a part of the value is removed, or that it is overwritten.
	trimmed
	partlyMasked
	hashed
	removed
)

func (p path) maskOf(column string) treatment {
	switch rule := p.masks.For(column); {
	case rule == nil && p.masks.LeadInto(column):
		return trimmed
	case rule == nil:
		return passed
	case rule.Method == graph.MaskPartial:
		return partlyMasked
	case rule.Method == graph.MaskHash:
		return hashed
	default:
		return removed
	}
}

// exposedBy follows both names down the path, and gives the node that hides less
// of the new one than of the old, or "". A script that may name the old one
// counts whatever it does with the new, since that cannot be known.
func (p path) exposedBy(rename Rename) string {
	old, next := p.trace(rename.From), p.trace(rename.To)
	hider := ""
	for i := range old {
		was, now := old[i], next[i]
		switch {
		case was.named:
			return was.node
		case was.escapes && hider != "":
			return hider
		case now.treatment == removed && !p.preImage:
			return ""
		case was.treatment > now.treatment, was.treatment == trimmed:
			hider = cmp.Or(hider, was.node)
		}
	}
	return ""
}

// hides reports whether any node on the path hides the column, or may.
func (p path) hides(column string) bool {
	return slices.ContainsFunc(p.trace(column), func(v visit) bool { return v.named || v.treatment != passed })
}

// shows reports whether the column comes to a write or a script before any node has masked or removed it.
func (p path) shows(column string) bool {
	visits := p.trace(column)
	i := slices.IndexFunc(visits, func(v visit) bool { return v.escapes || v.treatment >= partlyMasked })
	return i < 0 || visits[i].escapes
}

// visit is a field at one node.
type visit struct {
	node      string
	treatment treatment
	// named means that the node is a script that may name the field.
	named bool
	// escapes means that the node writes the value, or may copy it to another field.
	escapes bool
}

// trace gives the same nodes for every column.
func (p path) trace(column string) []visit {
	f := field{path: column, column: column}
	var unselected []string
	for _, parts := range p.unselected {
		unselected = append(unselected, strings.Join(parts, "."))
	}
	visits := []visit{{node: "catalog", treatment: f.excludedBy(unselected)}, {node: "mask", treatment: p.maskOf(column)}}
	for _, h := range p.hops {
		if h.embeds {
			visits = append(visits, f.embed(*h.Lookup))
		} else {
			visits = append(visits, f.visit(h.Step, h.code))
		}
	}
	return visits
}

// field is a column on its way through the steps.
type field struct {
	column, path string
	// adrift means that a script or an unwind may have moved it, so only its last name is known.
	adrift bool
}

func (f *field) visit(step graph.Step, code script) visit {
	v := visit{node: step.Method(), named: code.mayName(f.name()) || code.mayName(f.column)}
	switch {
	case step.Write != nil:
		v.escapes = true
	case step.Exclude != nil:
		v.treatment = f.excludedBy(step.Exclude.Paths)
	case step.Include != nil:
		v.treatment = f.includedBy(step.Include.Paths)
	case step.Rename != nil:
		v.treatment = f.rename(*step.Rename)
	case step.Unwind != nil:
		f.unwind(*step.Unwind)
	case step.JS != nil, step.Py != nil:
		v.escapes, f.adrift = true, true
	case step.AddFields != nil:
		for _, added := range step.AddFields.Fields {
			v.treatment = max(v.treatment, min(trimmed, f.excludedBy([]string{added.Path})))
		}
	}
	return v
}

func (f *field) embed(lookup graph.Lookup) visit {
	v := visit{node: "lookup"}
	if len(lookup.Includes) > 0 {
		v.treatment = f.includedBy(lookup.Includes)
	}
	if lookup.Path != "" || lookup.Array {
		f.path = cmp.Or(lookup.Path, lookup.Table) + "." + f.path
	}
	return v
}

func (f *field) name() string { return f.path[strings.LastIndexByte(f.path, '.')+1:] }

// isWithin reports whether a dotted path is another, or lies inside it.
func isWithin(inner, outer string) bool { return strings.HasPrefix(inner+".", outer+".") }

// isTouchedBy reports whether a path leads into the field, or may.
func (f *field) isTouchedBy(path string) bool {
	return isWithin(path, f.path) || f.adrift && strings.Contains("."+path+".", "."+f.name()+".")
}

func (f *field) excludedBy(paths []string) treatment {
	switch {
	case slices.ContainsFunc(paths, func(path string) bool { return isWithin(f.path, path) }):
		return removed
	case slices.ContainsFunc(paths, f.isTouchedBy):
		return trimmed
	default:
		return passed
	}
}

func (f *field) includedBy(paths []string) treatment {
	switch {
	case slices.ContainsFunc(paths, func(path string) bool { return isWithin(f.path, path) }):
		return passed
	case slices.ContainsFunc(paths, f.isTouchedBy):
		return trimmed
	default:
		return removed
	}
}

// rename counts a part that is lifted out of the field as trimmed, since a later step may hide it by its new name.
func (f *field) rename(spec graph.Rename) (t treatment) {
	for _, pair := range spec.Pairs {
		if _, lifts := graph.TopLevelName(pair); lifts && pair[0] != f.path && f.isTouchedBy(pair[0]) {
			t = trimmed
		}
	}
	f.path = spec.PathAfter(f.path)
	return t
}

func (f *field) unwind(spec graph.Unwind) {
	rest, inside := strings.CutPrefix(f.path, spec.Path+".")
	if inside && spec.Objects {
		f.path = spec.Path + spec.Joiner + rest
	}
	f.adrift = f.adrift || inside
}

// script is the code of a step. The zero script names nothing.
type script struct {
	text          string
	computesNames bool
}

func scriptOf(step graph.Step) script {
	var s script
	add := func(text string, computesNames func(string) bool) {
		s.text += text + "\n"
		s.computesNames = s.computesNames || computesNames(text)
	}
	switch {
	case step.JS != nil:
		add(step.JS.Code, js.ComputesNames)
	case step.RowFilter != nil:
		add(step.RowFilter.Condition, js.ComputesNames)
	case step.Py != nil:
		add(step.Py.Source, py.ComputesNames)
	case step.AddFields != nil:
		for _, added := range step.AddFields.Fields {
			add(added.Expression, js.ComputesNames)
		}
	}
	return s
}

// mayName reports whether the name is a whole word of the code, or could be worked out by it.
func (s script) mayName(name string) bool { return s.computesNames || node.Mentions(s.text, name) }
