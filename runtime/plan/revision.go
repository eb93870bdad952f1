package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"tap/runtime/graph"
	"tap/runtime/node/lookup"
	"tap/runtime/state"
)

// A Part is a piece of a flow's stored work: the state of an
// operator, or the rows of a target. It can be kept for as long as its signature stays the same.
type Part struct {
	Name string
	// Signature is a hash of the logic that made the part, from its source tables on.
	Signature string
	// Spaces has the state that is void without it.
	Spaces []state.Space
}

// sign hashes the stored forms of some values.
func sign(values ...any) string {
	text, _ := json.Marshal(values) // they are all stored with the flow
	sum := sha256.Sum256(text)
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

// readSignature covers what decides the rows that an input gives.
func readSignature(in Input) string {
	return sign(in.ID, in.Name, in.Mode, in.Table.Key, in.Stream, in.Read.Query, in.Read.PreImage)
}

func (t *Target) partName() string { return "target " + t.Name.StoredName() }

func childPart(join Stage, i int) Part {
	side := join.Sides[i]
	return Part{fmt.Sprintf("%s/%d", join.State, i), sign(side.signature, side.Root.Matching.Rule), lookup.ChildSpaces(join.State, i)}
}

// Parts lists all of the plan's.
func (p *Plan) Parts() (parts []Part) {
	p.Revise(func(part Part) bool {
		parts = append(parts, part)
		return false
	}, nil)
	return parts
}

// Reloads is the work that brings stored parts in line with a plan.
type Reloads struct {
	// Void has the parts that cannot be kept.
	Void []Part
	// Inputs are read from their start, and the Summaries of these relations give their rows again.
	Inputs    []Input
	Summaries []string
	// Targets has the tables that get other rows.
	Targets map[*Target]TargetReload
}

// TargetReload says how much of a target is written again.
type TargetReload int

// The degrees, from the mildest.
const (
	Untouched TargetReload = iota
	// SomeRows is for a target of which some routes are unchanged.
	SomeRows
	AllRows
	// Rebuilt also means that the rows have other keys, or come from other relations.
	Rebuilt
)

// Revise works out the least that must be done again, given the parts that have changed and the
// source tables that are seen with other columns. It asks about each part once. What is downstream of those is void too.
func (p *Plan) Revise(hasChanged func(Part) bool, altered map[TableName]bool) Reloads {
	r := reviser{Reloads: Reloads{Targets: map[*Target]TargetReload{}}, hasChanged: hasChanged, altered: altered, void: map[string]bool{}, writes: map[*Target][]Stage{}}
	ends := slices.DeleteFunc(slices.Clone(p.Routes), func(route *Route) bool { return route.Into != nil })
	for _, route := range ends {
		r.mark(route)
	}
	for _, target := range p.Targets {
		r.markTarget(target)
	}
	for _, route := range ends {
		r.replay(route, false)
	}
	return r.Reloads
}

type reviser struct {
	Reloads
	hasChanged func(Part) bool
	altered    map[TableName]bool
	void       map[string]bool
	// writes has the stages that lead to each target.
	writes map[*Target][]Stage
}

func (r *reviser) note(part Part, isInputVoid bool) (isVoid bool) {
	isVoid = r.hasChanged(part) || isInputVoid
	if isVoid {
		r.void[part.Name], r.Void = true, append(r.Void, part)
	}
	return isVoid
}

// mark finds the void parts of a route, and reports whether one leads to its end.
func (r *reviser) mark(route *Route) (isVoid bool) {
	isVoid = r.altered[route.Root.Name]
	for _, stage := range route.Stages {
		for i, side := range stage.Sides {
			isVoid = r.note(childPart(stage, i), r.mark(side)) || isVoid
		}
		for _, merged := range stage.Merged {
			isVoid = r.mark(merged) || isVoid
		}
		switch {
		case stage.Target != nil:
			// Its claims last for as long as the target's do.
			r.note(Part{Name: stage.State, Signature: sign(stage.signature, stage.Target.Name)}, isVoid)
			r.writes[stage.Target] = append(r.writes[stage.Target], stage)
		case stage.State != "":
			isVoid = r.note(Part{stage.State, sign(stage.signature, route.Live), stage.Spaces}, isVoid)
		}
	}
	return isVoid
}

func (r *reviser) markTarget(t *Target) {
	var names []string
	var spaces []state.Space
	changed := 0
	for _, stage := range r.writes[t] {
		names, spaces = append(names, stage.State), append(spaces, stage.Spaces...)
		if r.void[stage.State] {
			changed++
		}
	}
	var roots []string
	for _, root := range t.DirectRoots {
		roots = append(roots, sign(root.Name, root.Table.Key))
	}
	// A summary that starts over has forgotten the groups that it would have to remove.
	regroups := slices.ContainsFunc(t.Summaries, func(relation string) bool { return r.void[relation] })
	write := graph.Step{Write: t.Write}.Logic()
	switch {
	case r.note(Part{t.partName(), sign(write, t.RowKey, names, roots, t.Summaries), spaces}, regroups):
		r.Targets[t] = Rebuilt
	case changed == len(names):
		r.Targets[t] = AllRows
	case changed > 0:
		r.Targets[t] = SomeRows
	}
}

// replay goes back from each void part of a route to the nearest that can give all rows again:
// a summary that is kept, or else the table. isWanted means that the route's end needs them.
func (r *reviser) replay(route *Route, isWanted bool) {
	for _, stage := range slices.Backward(route.Stages) {
		isVoid := r.void[stage.State] || r.Targets[stage.Target] == Rebuilt
		if stage.Relation != nil && isWanted && !isVoid {
			r.Summaries, isWanted = append(r.Summaries, stage.State), false
		}
		isWanted = isWanted || isVoid
		for i, side := range stage.Sides {
			r.replay(side, r.void[childPart(stage, i).Name])
		}
		for _, merged := range stage.Merged {
			r.replay(merged, isVoid)
		}
	}
	if isWanted {
		r.Inputs = append(r.Inputs, route.Root)
	}
}

// ReloadsAfter is [Plan.Revise] for a flow that has run by another plan.
func (p *Plan) ReloadsAfter(earlier *Plan) Reloads {
	signatures := map[string]string{}
	for _, part := range earlier.Parts() {
		signatures[part.Name] = part.Signature
	}
	reloads := p.Revise(func(part Part) bool { return signatures[part.Name] != part.Signature }, nil)
	slices.SortStableFunc(reloads.Inputs, func(a, b Input) int { return cmp.Compare(a.Step, b.Step) })
	return reloads
}
