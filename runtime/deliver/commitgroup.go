package deliver

import (
	"slices"
	"time"

	"tap/connectors"
)

// Standing is how a flow stands after a batch, as far as that decides what its targets may show.
type Standing struct {
	// Torn means that what has been taken from the logs is no state that the sources
	// had. InTransaction is the most common reason.
	Torn, InTransaction bool
	// Backlog means that operators hold back some of its effects, and Retrying that rejected rows wait to be read again.
	Backlog, Retrying bool
	// Loading means that tables are incomplete anyway, and Reading that they are, or that a poll is under way.
	Loading, Reading bool
	// Cautious means that a refusal is likely, which costs a session unless the writes are in an outbox.
	Cautious bool
}

// commitGroup is targets whose writes are held and released together: the tables of
// one data source that takes transactions, or else one table.
//
// A batch goes straight to its targets if it leaves the flow whole. Any other is held
// in their outboxes, and so is every later one until the flow is whole again.
type commitGroup struct {
	dataSource string
	// sink is nil for a table that takes no transactions.
	sink connectors.Transactor
	// targets has parents before their children.
	targets []*Target

	// logged means that some of the rows come from a log, and journal that some table is one.
	logged, journal bool
	// summarised means that one row may show the effects of many changes, and so of a backlog that is half done.
	summarised bool
	// hasForeignKeys means that one of the tables refers to another, or to itself.
	hasForeignKeys bool
	// interlocked is [connectors.Constraints.Interlocked] of any of them.
	interlocked bool

	holding bool
	// heldSince is the commit time of the oldest change that this session has held, if that is known.
	heldSince time.Time
	// refusals counts those of each source row since the last release that had none.
	refusals map[string]int
	// notBefore spaces the releases of a journal, each of which may have to write a whole file.
	notBefore time.Time
}

// transactor is nil unless the table is to take whole transactions.
func (t *Target) transactor() connectors.Transactor {
	sink, _ := t.sink.(connectors.Transactor)
	if t.Write.Tuning.CDCThreads > 1 || !connectors.IsTabular(t.sink) && !t.Write.Atomic && !t.isFileJournal {
		return nil
	}
	return sink
}

// groupTargets is called once the tables are open.
func groupTargets(all []*Target) (groups []*commitGroup) {
	type sinkName struct {
		dataSource    string
		isFileJournal bool
	}
	shared := map[sinkName]*commitGroup{}
	for _, t := range all {
		name, sink := sinkName{t.Name.DataSource, t.isFileJournal}, t.transactor()
		g := shared[name]
		if g == nil || sink == nil {
			g = &commitGroup{dataSource: t.Name.DataSource, sink: sink, refusals: map[string]int{}}
			groups = append(groups, g)
		}
		if sink != nil {
			shared[name] = g
		}
		t.group, g.targets = g, append(g.targets, t)
		g.logged = g.logged || t.Logged
		g.summarised = g.summarised || t.Summarised
		g.journal = g.journal || t.journal != nil
		g.holding = g.holding || !t.outbox.isEmpty()
		g.interlocked = g.interlocked || t.handle != nil && connectors.ConstraintsOf(t.handle).Interlocked
	}
	for _, g := range shared {
		g.putParentsFirst()
	}
	return groups
}

// putParentsFirst keeps the plan's order otherwise. Of a cycle, the table that comes first in the plan goes last.
func (g *commitGroup) putParentsFirst() {
	byName := make(map[string]*Target, len(g.targets))
	for _, t := range g.targets {
		byName[t.Name.Table] = t
	}
	visited, ordered := map[*Target]bool{}, make([]*Target, 0, len(g.targets))
	var visit func(*Target)
	visit = func(t *Target) {
		if visited[t] {
			return
		}
		visited[t] = true
		for _, name := range connectors.ConstraintsOf(t.handle).Parents {
			if parent := byName[name]; parent != nil {
				g.hasForeignKeys = true
				visit(parent)
				t.depth = max(t.depth, parent.depth+1)
			}
		}
		ordered = append(ordered, t)
	}
	for _, t := range g.targets {
		visit(t)
	}
	g.targets = ordered
}

// takesTransactions reports whether changes must reach the tables in transactions.
func (g *commitGroup) takesTransactions() bool {
	return g.sink != nil && (g.logged || g.hasForeignKeys)
}

// listed gives the tables of a transaction. Those with no writes are among them if a foreign key's action could reach them, which it then does not.
func (g *commitGroup) listed(hasWrites func(*Target) bool) []*Target {
	return slices.DeleteFunc(slices.Clone(g.targets), func(t *Target) bool { return t.handle == nil || !g.hasForeignKeys && !hasWrites(t) })
}

// holdsLoad is stored with every table, since any may leave the flow.
func (g *commitGroup) holdsLoad() bool { return g.targets[0].Outbox.HoldsLoad }

// needsWholeLoad reports whether a batch is one that foreign keys may not allow before a load is done.
// A first load of a quiet source, parents first, has none.
func (g *commitGroup) needsWholeLoad(isLoad bool, standing Standing) bool {
	return g.hasForeignKeys && standing.Reading && (!isLoad || Group(g.targets).IsSweeping())
}

// mustHold reports whether a batch's writes go to the outboxes.
func (g *commitGroup) mustHold(isLoad bool, standing Standing) bool {
	switch {
	case g.holding || g.journal || g.holdsLoad() || g.logged && standing.Torn:
		return true
	case isLoad:
		return false
	default:
		return standing.Backlog && g.waitsForBacklog(standing) || g.takesTransactions() && (standing.Cautious || standing.Retrying && !standing.Loading)
	}
}

func (g *commitGroup) waitsForBacklog(standing Standing) bool {
	return g.journal || (g.takesTransactions() || g.summarised) && !standing.Loading
}

// mayRelease reports whether the outboxes have writes, and those would leave the tables whole.
func (g *commitGroup) mayRelease(standing Standing) bool {
	waits := g.logged && standing.Torn || standing.Retrying || standing.Backlog && g.waitsForBacklog(standing)
	return g.holding && !waits
}

// HasForeignKeys reports whether one of the tables commits together with one that has a foreign key to another such.
func (g Group) HasForeignKeys() bool {
	return slices.ContainsFunc(g, func(t *Target) bool { return t.group.hasForeignKeys })
}

// Depth is more than that of any table that one of these refers to, but for cycles.
func (g Group) Depth() (depth int) {
	for _, t := range g {
		depth = max(depth, t.depth)
	}
	return depth
}
