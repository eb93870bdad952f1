package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// discoveryInterval paces the search for new tables that match a table_re.
const discoveryInterval = 3 * time.Second

// catalog plans a table that the flow already follows from its stored schema,
// which fits the log position, and any other from its present one.
type catalog struct {
	live   *plan.Connections
	tables map[plan.TableName]*table
	// listed has the names that each data source showed while planning.
	listed map[string][]string
}

// table is a source table in a session.
type table struct {
	tableProgress
	// isNew means that the flow starts to follow the table in this session.
	isNew bool
	// names and picks make the flow's view of a row, where Fields is set.
	names []string
	picks []int
}

func loadCatalog(txn *state.Txn, live *plan.Connections) *catalog {
	c := &catalog{live: live, tables: map[plan.TableName]*table{}, listed: map[string][]string{}}
	for _, stored := range loadAll[tableProgress](txn, tablesSpace) {
		c.tables[stored.Name] = newTable(stored)
	}
	return c
}

func newTable(progress tableProgress) *table {
	t := &table{tableProgress: progress}
	for _, f := range progress.Fields {
		t.names = append(t.names, f.Name)
		t.picks = append(t.picks, connectors.ColumnIndex(progress.Schema.Columns, f.Column))
	}
	return t
}

func (c *catalog) Source(ctx context.Context, dataSource string) (connectors.Source, error) {
	return c.live.Source(ctx, dataSource)
}

// Tables includes a followed table that is gone, until the log says so too.
func (c *catalog) Tables(ctx context.Context, dataSource string) ([]string, error) {
	names, listed := c.listed[dataSource]
	if !listed {
		var err error
		if names, err = c.live.Tables(ctx, dataSource); err != nil {
			return nil, err
		}
		for name := range c.tables {
			if name.DataSource == dataSource && !slices.Contains(names, name.Table) {
				names = append(names, name.Table)
			}
		}
		slices.Sort(names)
		c.listed[dataSource] = names
	}
	return slices.Clone(names), nil
}

func (c *catalog) Describe(ctx context.Context, name plan.TableName, query string) (connectors.Table, error) {
	if query != "" {
		return c.live.Describe(ctx, name, query)
	}
	t, known := c.tables[name]
	if !known {
		schema, err := c.live.Describe(ctx, name, "")
		if err != nil {
			return schema, err
		}
		t = &table{tableProgress: tableProgress{Name: name, Schema: schema}, isNew: true}
		c.tables[name] = t
	} else if t.Schema.Open && t.Schema.Sequential {
		// Such a table has no DDL, and its keys are settings that the user may have changed.
		schema, err := c.live.Describe(ctx, name, "")
		if err != nil {
			return schema, err
		}
		t.Schema = schema
	}
	return t.visible(), nil
}

// keepOnly forgets the tables that the flow no longer reads, so that one which
// comes back is loaded again. It also notes the keys that the plan declared.
func (c *catalog) keepOnly(txn *state.Txn, inputs []plan.Input) {
	unread := maps.Clone(c.tables)
	for _, in := range inputs {
		delete(unread, in.Name)
		if t := c.tables[in.Name]; t != nil && t.isNew && in.Table.KeyDeclared && in.Mode == plan.ByLog {
			t.Schema.Key, t.Schema.KeyDeclared = in.Table.Key, true
		}
	}
	for name := range unread {
		delete(c.tables, name)
		forget(txn, tablesSpace, entryName(name))
	}
}

// of lists a data source's tables in order of name.
func (c *catalog) of(dataSource string) []*table {
	var tables []*table
	for name, t := range c.tables {
		if name.DataSource == dataSource {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *table) int { return cmp.Compare(a.Name.Table, b.Name.Table) })
	return tables
}

// visible is the table as the flow sees it.
func (t *table) visible() connectors.Table {
	if t.Fields == nil {
		return t.Schema
	}
	view := t.Schema
	view.Columns, view.Key = nil, slices.Clone(t.Schema.Key)
	for i, f := range t.Fields {
		column := connectors.Column{Kind: connectors.KindAny, Nullable: true}
		if t.picks[i] >= 0 {
			column = t.Schema.Columns[t.picks[i]]
		}
		column.Name, column.Origin.Column = f.Name, f.Column
		view.Columns = append(view.Columns, column)
		if k := slices.Index(t.Schema.Key, f.Column); k >= 0 {
			view.Key[k] = f.Name
		}
	}
	return view
}

// view is a row as the flow sees it.
func (t *table) view(row connectors.Record) connectors.Record {
	if t.Fields == nil || row.Values == nil {
		return row
	}
	values := make([]connectors.Value, len(t.picks))
	for i, pick := range t.picks {
		if pick >= 0 {
			values[i] = row.Values[pick]
		}
	}
	return connectors.Record{Names: t.names, Values: values}
}

// checkPresent lets a start fail at once on a named table that is gone, rather
// than when the log comes to say so.
func (s *session) checkPresent(ctx context.Context, in plan.Input) error {
	if await.IsClosed(s.ready) || in.Mode != plan.ByLog || in.Read.Pattern != "" {
		return nil
	}
	_, err := s.readers[in.ID].Describe(ctx, in.Name.Table)
	if errors.Is(err, connectors.ErrNoTable) {
		return errDropped(in.Name)
	}
	return err
}

// discoverTables ends the session if a new table matches a table_re, or the plan is otherwise outdated.
func (s *session) discoverTables(ctx context.Context) error {
	s.lastDiscovery = time.Now()
	if err := s.checkPlanHolds(ctx); err != nil {
		return err
	}
	for _, step := range s.Flow.Steps {
		if step.Read == nil || step.Read.Pattern == "" || !s.Flow.FollowsChanges() {
			continue
		}
		names, err := plan.Matches(ctx, *step.Read, s.conns)
		if err != nil {
			return err
		}
		for _, name := range names {
			if _, known := slices.BinarySearch(s.catalog.listed[step.Read.DataSource], name); !known {
				s.Log.Info("found a new table", "table", plan.TableName{DataSource: step.Read.DataSource, Table: name})
				return errRestart
			}
		}
	}
	return nil
}
