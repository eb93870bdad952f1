package project

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
)

// future has the tables that the flows of a plan write, as those flows will make them.
type future struct {
	home   *home.Home
	tables map[graph.TableRef]connectors.Table
}

func newFuture(dry *home.Home) *future {
	return &future{dry, map[graph.TableRef]connectors.Table{}}
}

// today plans a flow against the tables as they are.
func (u *future) today(ctx context.Context, f *Flow) (*plan.Plan, connectors.Findings) {
	conns := plan.NewConnections(f.next, u.home.Connector(nil))
	defer func() { _ = conns.Close() }() // nothing was written
	return plan.Build(ctx, f.next, conns)
}

// isReady reports whether today's tables have all that a flow reads, so that no other flow's load would mend its faults.
func (u *future) isReady(ctx context.Context, f *Flow) bool {
	planned, findings := u.today(ctx, f)
	return findings.Err() == nil && planned.CheckMasks().Problems == nil
}

// stoppers names the flows whose changes a flow with progress cannot follow in its log, and that a new load would get it past.
func (u *future) stoppers(ctx context.Context, f *Flow) (names []string) {
	if !f.stored.Observed.Began() || !f.next.FollowsChanges() || f.next.Sync == graph.SyncCDC {
		return nil
	}
	for _, up := range f.upstream {
		if !up.feeds(f) || up.Targets == nil {
			continue
		}
		planned, _ := u.today(ctx, f) // the flow's checks report any fault
		if slices.ContainsFunc(up.Targets, func(change deliver.Migration) bool { return stops(change, planned) }) {
			names = append(names, up.Flow)
		}
	}
	return names
}

// stops reports whether a table that a flow reads gets another key, or loses a column that the flow passes on without enableDDL().
func stops(change deliver.Migration, reader *plan.Plan) bool {
	for _, target := range reader.Targets {
		passesOn := func(loss deliver.Loss) bool { return connectors.ColumnIndex(target.Table.Columns, loss.Column) >= 0 }
		for _, in := range reader.InputsOf(target) {
			isChanged := strings.HasSuffix(change.Table, "."+in.Name.Table) && !in.Table.Open
			if isChanged && (change.Rekeys || !in.Read.DDL && slices.ContainsFunc(change.Losses, passesOn)) {
				return true
			}
		}
	}
	return false
}

// add plans a flow and notes its targets. It gives the problems that checks against today's tables could not find.
func (u *future) add(ctx context.Context, f *Flow) (targets []graph.TableRef, err error) {
	conns := plan.NewConnections(f.next, u.home.Connector(nil))
	defer func() { _ = conns.Close() }() // nothing was written
	planned, findings := plan.Build(ctx, f.next, catalog{conns, u.tables})
	losing := slices.IndexFunc(f.upstream, func(up *Flow) bool { return up.feeds(f) && up.Losses() != nil })
	if err := findings.Err(); err != nil && losing >= 0 {
		return nil, fmt.Errorf("once %s has changed: %w", f.upstream[losing].Flow, err)
	} else if err != nil && f.After != nil {
		return nil, err
	}
	for _, target := range planned.Targets {
		ref, err := conns.Ref(ctx, target.Name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, ref)
		table := target.Table
		table.Name, table.Open = ref.Table, table.Open || target.Write.Shared
		if other, isShared := u.tables[ref]; isShared {
			table.Open, table.Key = true, other.Key
		}
		u.tables[ref] = table
	}
	return targets, nil
}

// catalog is a [plan.Catalog] that has the tables of the future in place of today's.
type catalog struct {
	*plan.Connections
	tables map[graph.TableRef]connectors.Table
}

func (c catalog) Describe(ctx context.Context, name plan.TableName, query string) (connectors.Table, error) {
	ref, err := c.Ref(ctx, name)
	if table, isWritten := c.tables[ref]; err == nil && isWritten && query == "" {
		return table, nil
	}
	return c.Connections.Describe(ctx, name, query)
}

// order puts each flow after those that it needs, and keeps the order otherwise. It leaves a cycle to the flows' checks.
func (u *future) order(ctx context.Context, flows []*Flow) (ordered []*Flow) {
	u.noteTables(ctx, flows)
	visited := map[*Flow]bool{}
	var visit func(*Flow)
	visit = func(f *Flow) {
		if visited[f] {
			return
		}
		visited[f] = true
		for _, other := range flows {
			if other.feeds(f) || f.dependsOn(other) {
				visit(other)
				if slices.Contains(ordered, other) {
					f.upstream = append(f.upstream, other)
				}
			}
		}
		ordered = append(ordered, f)
	}
	ordered = []*Flow{}
	for _, f := range flows {
		visit(f)
	}
	return ordered
}

// noteTables finds what each flow writes from its steps, since the tables that it reads may not be there yet.
func (u *future) noteTables(ctx context.Context, flows []*Flow) {
	conns := plan.NewConnections(graph.Flow{}, u.home.Connector(nil))
	defer func() { _ = conns.Close() }() // nothing was written
	for _, f := range flows {
		f.databases = map[string]connectors.Identity{}
		for _, name := range slices.Concat(f.next.Reads(), f.next.Writes()) {
			f.databases[name], _ = conns.Identity(ctx, name) // the flow's checks report any fault
		}
		for _, branch := range f.next.Branches() {
			read := *branch.Source.Read
			tables := read.Tables
			if read.Pattern != "" {
				tables, _ = plan.Matches(ctx, read, conns)
			}
			for _, table := range tables {
				f.noteWrites(read, table, branch.Steps)
			}
		}
	}
}

func (f *Flow) noteWrites(read graph.Read, table string, steps []graph.Step) {
	prefix, suffix := "", ""
	for _, step := range steps {
		if rename := step.RenameTable; rename != nil {
			prefix, suffix = rename.Prefix+prefix, suffix+rename.Suffix
		} else if write := step.Write; write != nil {
			f.writes = append(f.writes, graph.TableRef{Database: f.databases[write.DataSource], Table: prefix + write.TargetTable(read, table) + suffix})
		}
	}
}

// feeds reports whether the other flow reads a table that this one writes.
func (f *Flow) feeds(other *Flow) bool {
	return f != other && slices.ContainsFunc(other.next.AllSteps(), func(step graph.Step) bool {
		return slices.ContainsFunc(f.writes, func(written graph.TableRef) bool {
			if lookup := step.Lookup; lookup != nil {
				return other.databases[lookup.DataSource] == written.Database && lookup.Table == written.Table
			}
			return step.Read != nil && other.databases[step.Read.DataSource] == written.Database && step.Read.Takes(written.Table)
		})
	})
}

func (f *Flow) dependsOn(other *Flow) bool {
	return slices.ContainsFunc(f.next.Depends, func(d graph.Dependency) bool { return d.Flow == other.Flow })
}
