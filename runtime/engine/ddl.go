package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// alter follows DDL. It commits the new schemas, the refreshes that they call
// for and the source's position together, and then ends the session. DDL that
// the flow cannot follow commits nothing, so it stops each start in the same way.
func (s *session) alter(ctx context.Context, source *source, changes []connectors.TableChange) error {
	b := s.begin()
	for _, change := range changes {
		name := plan.TableName{DataSource: source.name, Table: change.Table.Name}
		var readers []*input
		for _, in := range s.inputs {
			if in.Name == name {
				readers = append(readers, in)
			}
		}
		if source.cascades != nil {
			source.cascades.Alter(b.txn, change)
		}
		var err error
		if change.Dropped && readers != nil {
			err = s.followDrop(b.txn, name, readers)
		} else if !change.Dropped && s.catalog.tables[name] != nil {
			err = s.followChange(ctx, b.txn, name, readers, change)
		}
		if err != nil {
			return err
		}
	}
	source.save(b.txn)
	s.checkpoint(b)
	if err := s.submitAndFlush(ctx, b); err != nil {
		return err
	}
	return errRestart
}

// followDrop has the next session wait for a table that the flow names. Any
// other it forgets, so that the next of its name is loaded like a new one.
func (s *session) followDrop(txn *state.Txn, name plan.TableName, readers []*input) error {
	named := slices.ContainsFunc(readers, func(in *input) bool { return in.Read.Pattern == "" })
	if named && !s.Flow.FollowsChanges() {
		return errDropped(name)
	}
	if dropped := s.catalog.tables[name]; dropped != nil {
		s.dropped[name] = &droppedTable{schema: dropped.Schema, named: named}
	}
	if named {
		// A log asks for the reload itself, when it comes to the new table.
		for _, in := range readers {
			if in.Mode != plan.ByLog {
				in.scheduleRefresh(txn, refresh{Again: true})
			}
		}
		return nil
	}
	s.Log.Warn("the table has been dropped; its target is left as it was", "table", name)
	delete(s.catalog.tables, name)
	forget(txn, tablesSpace, entryName(name))
	s.catalog.listed[name.DataSource] = slices.DeleteFunc(s.catalog.listed[name.DataSource], func(table string) bool { return table == name.Table })
	return nil
}

func errDropped(name plan.TableName) error {
	return connectors.WithRemedy(fmt.Errorf("%s has been dropped or renamed; its target is left as it was", name),
		"create the table again and start the flow, or save the flow without it")
}

func (s *session) followChange(ctx context.Context, txn *state.Txn, name plan.TableName, readers []*input, change connectors.TableChange) error {
	carried := slices.ContainsFunc(readers, func(in *input) bool { return in.Read.DDL })
	before := s.catalog.tables[name]
	after, renamed, lost := before.altered(change, carried)
	exposure := followBaseline(s.owned.Baselines, s.Flow, before, after, change)
	if err := s.owned.Save(); err != nil {
		return err
	}
	next, err := s.replan(ctx, after, lost)
	switch {
	case !slices.Equal(after.Schema.Key, renameAll(before.Schema.Key, change.Renamed)) && exposure == nil:
		return s.needsReset("the key of %s has changed from %q to %q", name, before.Schema.Key, after.Schema.Key)
	case err != nil:
		return connectors.WithRemedy(fmt.Errorf("the columns of %s have changed, and the flow no longer fits them:\n%w", name, err),
			"change the flow, and save it with save(reset=True)")
	case exposure != nil:
		return exposure
	}
	if err := s.checkTruncation(name, readers, change); err != nil {
		return err
	}
	if err := s.compareTargets(txn, next, name, renamed, lost, carried); err != nil {
		return err
	}
	after = s.catalog.tables[name]
	save(txn, tablesSpace, entryName(name), after.tableProgress)
	reshaped := len(lost) > 0 || carried && !sameFieldNames(before.visible(), after.visible())
	s.Log.Info("the table has changed", "table", name, "columns", connectors.ColumnNames(after.Schema.Columns), "carried_to_target", carried, "reload", change.Refresh || reshaped)
	for _, in := range readers {
		silent := s.Flow.Sync == graph.SyncCDC
		if (change.Refresh || reshaped) && (!silent || change.Truncated || len(in.indexes) > 0) {
			in.scheduleRefresh(txn, refresh{Again: true, Silent: silent})
		}
	}
	return nil
}

func sameFieldNames(a, b connectors.Table) bool {
	return slices.Equal(connectors.ColumnNames(a.Columns), connectors.ColumnNames(b.Columns))
}

func (s *session) checkTruncation(name plan.TableName, readers []*input, change connectors.TableChange) error {
	for _, in := range readers {
		for _, t := range in.route.targets {
			if change.Truncated && in.isRoot() && !t.custody.KnowsItsRows() && t.Write.OnDelete != graph.OnDeleteIgnore {
				return connectors.WithRemedy(fmt.Errorf("%s was truncated, and the flow cannot tell its own rows from the others in %s", name, t.Name),
					"remove the flow's rows from that table yourself, then run: reset %s", s.Flow.Name)
			}
		}
	}
	return nil
}

// replan plans the flow with a changed table, which it puts in the catalog. A
// lost column that the flow names only to exclude it lives on as null.
func (s *session) replan(ctx context.Context, changed *table, lost []string) (*plan.Plan, error) {
	s.catalog.tables[changed.Name] = changed
	flow, excluded := withoutExclusions(s.Flow, lost)
	if len(excluded) > 0 {
		if _, findings := plan.Build(ctx, flow, s.catalog); findings.Err() != nil {
			return nil, findings.Err()
		}
		progress := changed.tableProgress
		progress.Fields = changed.fields()
		for _, name := range excluded {
			progress.Fields = append(progress.Fields, field{Name: name})
		}
		s.catalog.tables[changed.Name] = newTable(progress)
	}
	next, findings := plan.Build(ctx, s.Flow, s.catalog)
	return next, findings.Err()
}

// withoutExclusions takes names out of the flow's exclude steps, and says which it found.
func withoutExclusions(flow graph.Flow, names []string) (graph.Flow, []string) {
	found := map[string]bool{}
	flow.Steps = slices.Clone(flow.Steps)
	for i, step := range flow.Steps {
		if step.Exclude == nil {
			continue
		}
		flow.Steps[i].Exclude = &graph.Paths{Paths: slices.DeleteFunc(slices.Clone(step.Exclude.Paths), func(path string) bool {
			name := path[strings.LastIndexByte(path, '.')+1:]
			if slices.Contains(names, name) {
				found[name] = true
			}
			return found[name]
		})}
	}
	flow.Steps = slices.DeleteFunc(flow.Steps, func(step graph.Step) bool { return step.Exclude != nil && len(step.Exclude.Paths) == 0 })
	return flow, slices.Sorted(maps.Keys(found))
}

// compareTargets notes what the next plan changes in each target, or refuses a
// lost column if DDL is not carried.
func (s *session) compareTargets(txn *state.Txn, next *plan.Plan, source plan.TableName, renamed map[string]string, lost []string, carried bool) error {
	for _, t := range s.targets {
		i := slices.IndexFunc(next.Targets, func(other *plan.Target) bool { return other.Name == t.Name })
		if i < 0 {
			continue
		}
		planned := next.Targets[i].Table
		if !carried && len(lost) > 0 && countFields(planned.Columns) < countFields(t.Table.Columns) {
			remedy := fmt.Sprintf("run: reset %s, to go on without it; enableDDL() on the Source carries such changes", s.Flow.Name)
			if t.sink.Tabular() && t.appends == nil {
				remedy += fmt.Sprintf("; if it was renamed, first run in %s: ALTER TABLE %s RENAME COLUMN %s TO NEW_NAME", t.Name.DataSource, t.Name.Table, lost[0])
			}
			return connectors.WithRemedy(fmt.Errorf("%s has lost %q, which the flow writes to %s", source, lost, t.Name), "%s", remedy)
		}
		if carried {
			t.Alterations, t.Key = append(t.Alterations, columnChanges(t.Table, planned, renamed)...), planned.Key
			t.save(txn)
		}
	}
	return nil
}

func countFields(columns []connectors.Column) int {
	count := len(columns)
	for _, column := range columns {
		count += countFields(column.Fields)
	}
	return count
}
