package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Catalog plans a table that the flow already follows from its stored schema,
// which fits the log position, and any other from its present one.
type Catalog struct {
	live   *plan.Connections
	tables map[plan.TableName]*table
	// listed has the names that each data source showed while planning.
	listed map[string][]string
}

// tableProgress is a source table as of its source's position.
type tableProgress struct {
	Name   plan.TableName      `json:"name"`
	Schema connectors.Table    `json:"schema"`
	Since  connectors.Position `json:"since,omitempty"`
	// Fields is what the flow sees of the table, once DDL has made that differ from
	// Schema. One whose Column is empty has been dropped, and reads as null.
	Fields []masking.Field `json:"fields,omitempty"`
}

// table is a source table in a session.
type table struct {
	tableProgress
	// isNew means that the flow starts to follow the table with the latest plan.
	isNew bool
	// isRefreshed means that it has just lost its Fields.
	isRefreshed bool
	// names and picks make the flow's view of a row, where Fields is set.
	names []string
	picks []int
}

// LoadCatalog starts from the schemas that txn has.
func LoadCatalog(txn *state.Txn, live *plan.Connections) *Catalog {
	c := &Catalog{live: live, tables: map[plan.TableName]*table{}, listed: map[string][]string{}}
	for _, stored := range state.LoadAll[tableProgress](txn, tablesSpace) {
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

func (t *table) save(txn *state.Txn) {
	state.Save(txn, tablesSpace, t.Name.StoredName(), t.tableProgress)
}

// Source implements [plan.Catalog].
func (c *Catalog) Source(ctx context.Context, dataSource string) (connectors.Source, error) {
	return c.live.Source(ctx, dataSource)
}

// Tables includes a followed table that is gone, until the log says so too.
func (c *Catalog) Tables(ctx context.Context, dataSource string) ([]string, error) {
	names, listed := c.listed[dataSource]
	if !listed {
		var err error
		if names, err = c.live.Tables(ctx, dataSource); err != nil {
			return nil, err
		}
		for name := range c.tables {
			if name.DataSource == dataSource {
				names = append(names, name.Table)
			}
		}
		slices.Sort(names)
		names = slices.Compact(names)
		c.listed[dataSource] = names
	}
	return slices.Clone(names), nil
}

// Describe implements [plan.Catalog].
func (c *Catalog) Describe(ctx context.Context, name plan.TableName, query string) (connectors.Table, error) {
	if query != "" {
		return c.live.Describe(ctx, name, query)
	}
	t, known := c.tables[name]
	if !known {
		schema, err := c.live.Describe(ctx, name, "")
		if errors.Is(err, connectors.ErrNoTable) {
			c.unlist(name)
		}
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

// KeepOnly forgets the tables that the flow no longer reads, so that one which
// comes back is loaded again. It also notes the keys that the plan declared.
func (c *Catalog) KeepOnly(txn *state.Txn, inputs []plan.Input) {
	unread := maps.Clone(c.tables)
	for _, in := range inputs {
		delete(unread, in.Name)
		if t := c.tables[in.Name]; t != nil && t.isNew && in.Table.KeyDeclared && in.Mode == plan.ByLog {
			t.Schema.Key, t.Schema.KeyDeclared = in.Table.Key, true
		}
	}
	for name := range unread {
		c.forget(txn, name)
	}
}

// Refresh has the flow see an input's table as a plan from its present schema does, and reports whether it saw it otherwise.
// DDL that the log has yet to deliver is skipped, with the table's changes up to now, unless the flow needsEveryChange.
func (c *Catalog) Refresh(txn *state.Txn, live plan.Input, needsEveryChange bool) bool {
	t := c.tables[live.Name]
	if t == nil || live.Read.Query != "" {
		return false
	}
	rekeyed := (live.Mode == plan.ByLog || t.Schema.KeyDeclared) && !slices.Equal(t.Schema.Key, live.Table.Key)
	switch {
	case rekeyed, !needsEveryChange && !t.Schema.Open && !slices.EqualFunc(t.Schema.Columns, live.Table.Columns, connectors.Column.Equal):
		c.forget(txn, live.Name)
	case t.Fields != nil:
		*t = table{tableProgress: tableProgress{Name: t.Name, Schema: t.Schema, Since: t.Since}, isRefreshed: true}
		t.save(txn)
	default:
		return false
	}
	return true
}

func (c *Catalog) forget(txn *state.Txn, name plan.TableName) {
	delete(c.tables, name)
	txn.Delete(tablesSpace, "", name.StoredName())
}

// unlist has FindNew name the next table of that name.
func (c *Catalog) unlist(name plan.TableName) {
	if names, listed := c.listed[name.DataSource]; listed {
		c.listed[name.DataSource] = slices.DeleteFunc(names, func(table string) bool { return table == name.Table })
	}
}

// added lists the new tables of a data source, in order of name.
func (c *Catalog) added(dataSource string) (tables []*table) {
	for name, t := range c.tables {
		if name.DataSource == dataSource && t.isNew {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *table) int { return cmp.Compare(a.Name.Table, b.Name.Table) })
	return tables
}

// AreNew reports whether the flow starts to follow all of the inputs' tables with the latest plan.
func (c *Catalog) AreNew(inputs []plan.Input) bool {
	return !slices.ContainsFunc(inputs, func(in plan.Input) bool { return c.tables[in.Name] == nil || !c.tables[in.Name].isNew })
}

// RenamesAmong maps each of the columns that a source now has under another name to that name.
func (c *Catalog) RenamesAmong(columns []connectors.Column) map[string]string {
	renamed := map[string]string{}
	for _, t := range c.tables {
		for _, f := range t.Fields {
			if f.Column != "" && f.Column != f.Name && connectors.ColumnIndex(columns, f.Name) >= 0 {
				// Where tables disagree, each session must make the same choice.
				renamed[f.Name] = max(renamed[f.Name], f.Column)
			}
		}
	}
	return renamed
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

// CheckPresent lets a start fail at once on a named table that is gone, rather
// than when the log comes to say so.
func (c *Catalog) CheckPresent(ctx context.Context, inputs []plan.Input) error {
	for _, in := range inputs {
		if in.Mode != plan.ByLog || in.Read.Pattern != "" {
			continue
		}
		source, err := c.live.SourceOf(ctx, in)
		if err == nil {
			_, err = source.Describe(ctx, in.Name.Table)
		}
		if errors.Is(err, connectors.ErrNoTable) {
			return errDropped(in.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// FindNew names the tables that have come to match a table_re since the flow was planned.
func (c *Catalog) FindNew(ctx context.Context, flow graph.Flow) (found []plan.TableName, err error) {
	for _, step := range flow.AllSteps() {
		if step.Read == nil || step.Read.Pattern == "" {
			continue
		}
		tables, err := plan.Matches(ctx, *step.Read, c.live)
		if err != nil {
			return nil, err
		}
		for _, table := range tables {
			name := plan.TableName{DataSource: step.Read.DataSource, Table: table}
			if _, known := slices.BinarySearch(c.listed[name.DataSource], table); !known && !slices.Contains(found, name) {
				found = append(found, name)
			}
		}
	}
	return found, nil
}

// Extend has the next plan take in what FindNew has named. The other tables are new no longer.
func (c *Catalog) Extend(found []plan.TableName) {
	for _, t := range c.tables {
		t.isNew, t.isRefreshed = false, false
	}
	for _, name := range found {
		place, _ := slices.BinarySearch(c.listed[name.DataSource], name.Table)
		c.listed[name.DataSource] = slices.Insert(c.listed[name.DataSource], place, name.Table)
	}
}

// Views describes the source tables that a flow sees otherwise than they are,
// after DDL that it does not carry. It may be called while the flow runs.
func Views(store *state.Store) (json.RawMessage, error) {
	tables, err := state.List[tableProgress](store, tablesSpace)
	if err != nil {
		return nil, err
	}
	return json.Marshal(slices.DeleteFunc(tables, func(t tableProgress) bool { return t.Fields == nil }))
}

// UnseenColumns lists those of the [Views] that the flow lacks, or has under an older name.
func UnseenColumns(views json.RawMessage) (unseen []connectors.Origin, err error) {
	var tables []tableProgress
	err = json.Unmarshal(views, &tables)
	for _, t := range tables {
		for _, name := range connectors.ColumnNames(t.Schema.Columns) {
			if !slices.Contains(t.Fields, masking.Field{Name: name, Column: name}) {
				unseen = append(unseen, connectors.Origin{DataSource: t.Name.DataSource, Table: t.Name.Table, Column: name})
			}
		}
	}
	return unseen, err
}

// PlanAfresh gives a new store the [Views] of another, and returns the plan
// that a flow would start with there.
func PlanAfresh(ctx context.Context, store *state.Store, flow graph.Flow, views json.RawMessage, conns *plan.Connections) (built *plan.Plan, err error) {
	var tables []tableProgress
	if err := json.Unmarshal(views, &tables); err != nil {
		return nil, err
	}
	err = store.Update(func(txn *state.Txn) error {
		for _, t := range tables {
			newTable(t).save(txn)
		}
		planned, findings := plan.Build(ctx, flow, LoadCatalog(txn, conns))
		built = planned
		return findings.Err()
	})
	return built, err
}

// Admit refuses an input that the flow starts afresh with, if a column that it hid has another name by now.
func (c *Catalog) Admit(all *masking.Baselines, flow graph.Flow, in plan.Input) error {
	view, afresh := masking.ViewOf(in.Table), true
	if in.Read.Query == "" {
		followed := c.tables[in.Name]
		view, afresh = followed.maskingView(), followed.isNew || followed.isRefreshed
	}
	switch known := all.Find(in.Name, in.Read.Query); {
	case known == nil:
		all.Note(flow, in.Name, in.Read.Query, view)
	case afresh:
		return known.Admit(flow, view)
	default:
		known.Resume(flow)
	}
	return nil
}

// followBaseline takes DDL that exposes nothing. Other DDL it refuses, and remembers for after a reset.
func followBaseline(all masking.Baselines, flow graph.Flow, before, after *table, change connectors.TableChange) error {
	known := all.Find(before.Name, "")
	if known == nil {
		return nil
	}
	// A reload stands in for DDL that the source could not trace.
	renames := before.maskingView().Renames(after.maskingView(), change.Renamed, !change.Refresh)
	exposure := masking.Check(flow, before.Name, renames)
	if exposure == nil {
		known.Follow(flow, after.maskingView())
		return nil
	}
	known.Refused = renames
	return exposure
}

func (t *table) maskingView() masking.View {
	view := masking.ViewOf(t.Schema)
	if t.Fields != nil {
		view.Fields = t.Fields
	}
	return view
}

// NoteStored adds the baselines of the tables that the flow has followed.
func (c *Catalog) NoteStored(all *masking.Baselines, flow graph.Flow) {
	for name, t := range c.tables {
		all.Note(flow, name, "", t.maskingView())
	}
}
