package control

import (
	"context"
	"reflect"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/preflight"
)

// identifyTimeout bounds the wait for a data source of another flow.
const identifyTimeout = 5 * time.Second

// CheckCycles refuses a flow that forms a cycle with those of the home, or with
// the remote ones. It goes by where their data sources lead now.
func CheckCycles(ctx context.Context, h *home.Home, remote []Placed, flow home.SavedFlow, inputs []plan.Input) error {
	saved, _ := h.SavedFlows()    // an unreadable flow does not run
	sources, _ := h.DataSources() // nor one with an unreadable data source
	all := &databases{ctx: ctx, home: h}
	var others []preflight.Peer
	for _, other := range saved {
		if other.Name != flow.Name {
			others = append(others, all.peer(other, sources))
		}
	}
	for _, other := range remote {
		if other.Name != flow.Name {
			others = append(others, all.peer(other.SavedFlow, other.DataSources))
		}
	}
	self := all.peer(flow, sources)
	for _, in := range inputs {
		self.Sources = append(self.Sources, in.Name.Table)
	}
	return preflight.CheckCycles(self, others)
}

// CheckCyclesOnHandOver stands in for the engine's check, as a worker knows no other flow.
func CheckCyclesOnHandOver(ctx context.Context, h *home.Home, remote []Placed, flow home.SavedFlow) error {
	var inputs []plan.Input
	if flow.HasPattern() {
		ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
		defer cancel()
		conns := plan.NewConnections(flow.Flow, h.Connector(nil))
		defer func() { _ = conns.Close() }()            // nothing was written
		planned, _ := plan.Build(ctx, flow.Flow, conns) // the worker reports any problem
		inputs = planned.Inputs()
	}
	return CheckCycles(ctx, h, remote, flow, inputs)
}

// databases has the data sources of one check, each of which is asked at most once.
type databases struct {
	ctx  context.Context
	home *home.Home
	all  []*database
}

func (d *databases) peer(flow home.SavedFlow, sources []graph.DataSource) preflight.Peer {
	named := map[string]preflight.Database{}
	for _, name := range slices.Concat(flow.Reads(), flow.Writes()) {
		source := graph.DataSource{Name: name}
		if i := slices.IndexFunc(sources, func(s graph.DataSource) bool { return s.Name == name }); i >= 0 {
			source = sources[i]
		}
		named[name] = d.of(source)
	}
	peer := preflight.Peer{Flow: flow.Flow, Database: func(name string) preflight.Database { return named[name] }}
	for _, target := range flow.Targets {
		peer.Targets = append(peer.Targets, target.Table)
	}
	return peer
}

func (d *databases) of(source graph.DataSource) *database {
	if i := slices.IndexFunc(d.all, func(known *database) bool { return reflect.DeepEqual(known.source, source) }); i >= 0 {
		return d.all[i]
	}
	added := &database{databases: d, source: source}
	d.all = append(d.all, added)
	return added
}

// database is a [preflight.Database]. One that cannot be reached is only itself:
// its flow cannot run either, and makes the same check when it connects.
type database struct {
	databases *databases
	source    graph.DataSource

	asked, reached bool
	identity       connectors.Identity
	ignoresCase    bool
}

func (d *database) Name() string { return d.source.Name }

func (d *database) Is(another preflight.Database) bool {
	other := another.(*database)
	return d == other || d.source.Driver == other.source.Driver && d.reach() && other.reach() && d.identity == other.identity
}

func (d *database) IgnoresCase() bool { return d.reach() && d.ignoresCase }

func (d *database) reach() bool {
	if d.asked {
		return d.reached
	}
	d.asked = true
	ctx, cancel := context.WithTimeout(d.databases.ctx, identifyTimeout)
	defer cancel()
	// In this role, a missing file is not created.
	source := d.source
	source.Role = graph.RoleSource
	conn, err := d.databases.home.ConnectorOf([]graph.DataSource{source}, nil)(ctx, source.Name, 1)
	if err != nil {
		return false
	}
	defer conn.Close()
	if names, ok := conn.(connectors.CaseFolder); ok {
		d.ignoresCase = names.FoldsCase()
	}
	d.identity, err = conn.Identity(ctx)
	d.reached = err == nil
	return d.reached
}
