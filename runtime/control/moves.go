package control

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// Stored gives a flow with its data sources and its present status, and changes
// nothing. It has no ID if no flow of that name is saved.
func (c *Controller) Stored(ctx context.Context, name string) (Placed, error) {
	stored, err := c.stored(ctx, name)
	if err != nil || stored.ID == "" {
		return stored, err
	}
	if stored.DataSources == nil {
		stored.DataSources, _ = c.home.DataSources() // connecting reports one that is needed and unreadable
	}
	stored.Observed, err = ask(ctx, c.backend, "status", name, Job.Status)
	return stored, err
}

// DataSource is the flow's own of that name. It has no name if there is none.
func (d Definition) DataSource(name string) graph.DataSource {
	if i := slices.IndexFunc(d.DataSources, func(source graph.DataSource) bool { return source.Name == name }); i >= 0 {
		return d.DataSources[i]
	}
	return graph.DataSource{}
}

// Locator asks each data source at most once where it leads.
type Locator struct {
	Home  *home.Home
	known []located
}

type located struct {
	source graph.DataSource
	at     home.Location
	err    error
}

func (l *Locator) locate(ctx context.Context, source graph.DataSource) (home.Location, error) {
	i := slices.IndexFunc(l.known, func(known located) bool { return reflect.DeepEqual(known.source, source) })
	if i < 0 {
		ctx, cancel := context.WithTimeout(ctx, 2*identifyTimeout)
		defer cancel()
		at, err := l.Home.Locate(ctx, source)
		i, l.known = len(l.known), append(l.known, located{source, at, err})
	}
	return l.known[i].at, l.known[i].err
}

// Moves reports whether a data source leads to another database than the one that a
// flow has its progress in. What cannot be reached is left to the flow, which stops if so.
func (l *Locator) Moves(ctx context.Context, flow Placed, next graph.DataSource) bool {
	if !flow.Observed.Began() || !flow.Uses(next.Name) {
		return false
	}
	from, isKnown := flow.Locations[next.Name]
	if !isKnown {
		var err error
		if from, err = l.locate(ctx, flow.DataSource(next.Name)); err != nil {
			return false
		}
	}
	to, err := l.locate(ctx, next)
	return err == nil && from.IsLeftFor(to, slices.Contains(flow.Writes(), next.Name))
}

// StillReaches reports whether a flow's own data source leads to where the flow has its progress.
func (l *Locator) StillReaches(ctx context.Context, flow Placed, dataSource string) bool {
	now, err := l.locate(ctx, flow.DataSource(dataSource))
	from, isKnown := flow.Locations[dataSource]
	return err == nil && (!isKnown || from.Identity == now.Identity)
}

// WarnOfMove names the flows that saving a data source would lead to another database. It is empty if there are none.
func (c *Controller) WarnOfMove(ctx context.Context, source graph.DataSource) string {
	if _, err := c.home.DataSource(source.Name); err != nil {
		return ""
	}
	flows, _ := c.Flows(ctx) // one that cannot be read does not run
	locator, names := Locator{Home: c.home}, []string{}
	for _, flow := range flows {
		if !flow.Uses(source.Name) {
			continue
		}
		if stored, err := c.Stored(ctx, flow.Name); err == nil && locator.Moves(ctx, stored, source) {
			names = append(names, flow.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	moved := fmt.Errorf("%s now leads to another database than the one that these flows have used, so they stop when they next connect: %s", source.Name, strings.Join(names, ", "))
	return connectors.WithRemedy(moved, "stop, reset and start each of them; or make the change with tap apply, which rebuilds them in place").Error()
}

// locationsOf adds the addresses to the identities that a flow's checks have found.
func locationsOf(h *home.Home, identities map[string]connectors.Identity) map[string]home.Location {
	locations := map[string]home.Location{}
	for name, identity := range identities {
		if source, err := h.DataSource(name); err == nil {
			locations[name] = h.LocationOf(source, identity)
		}
	}
	return locations
}

// keepLocations is for a flow that keeps its progress, which stays where it was made.
func keepLocations(saved, next map[string]home.Location) map[string]home.Location {
	kept := maps.Clone(next)
	for name, location := range saved {
		if _, isUsed := kept[name]; isUsed {
			kept[name] = location
		}
	}
	return kept
}
