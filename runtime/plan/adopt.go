package plan

import (
	"errors"
	"slices"
)

// ErrEntangled says that a table which has joined a running plan is tied to the others by foreign keys. All must be opened together.
var ErrEntangled = errors.New("a new table is tied to the others")

// Adopt adds the routes and targets that a plan of the same flow has for new tables, and gives those
// as a plan of their own. It changes nothing, and reports false, unless they can run apart from the others.
func (p *Plan) Adopt(next *Plan) (added *Plan, isApart bool) {
	routes, targets := map[string]bool{}, map[TableName]bool{}
	for _, route := range p.Routes {
		routes[route.Root.ID] = true
	}
	for _, t := range p.Targets {
		targets[t.Name] = true
	}
	added = &Plan{
		Routes:  slices.DeleteFunc(slices.Clone(next.Routes), func(r *Route) bool { return routes[r.Root.ID] }),
		Targets: slices.DeleteFunc(slices.Clone(next.Targets), func(t *Target) bool { return targets[t.Name] }),
		masks:   next.masks,
	}
	isTied := func(r *Route) bool {
		return r.HasState() || slices.ContainsFunc(r.Targets(), func(t *Target) bool { return targets[t.Name] })
	}
	// An old route gains an input if a chain that it looks up matches the table. A journal and a
	// copied schema take all their tables together, and a file or a stream is described anew by each plan.
	switch {
	case len(next.Inputs()) != len(p.Inputs())+len(added.Inputs()), slices.ContainsFunc(added.Routes, isTied),
		slices.ContainsFunc(next.Targets, func(t *Target) bool { return t.IsJournal() || t.Write.CopySchema != nil }),
		slices.ContainsFunc(next.Inputs(), func(in Input) bool { return in.Table.Sequential }):
		return nil, false
	}
	p.Routes, p.Targets, p.Keyless = append(p.Routes, added.Routes...), append(p.Targets, added.Targets...), next.Keyless
	return added, true
}
