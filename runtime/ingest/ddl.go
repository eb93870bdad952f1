package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// SchemaChange is returned as an error when a data source's tables have changed.
// Everything before it has been submitted. The session calls [Logs.Reach], [Scheduler.Alter]
// for each table and [Logs.Pass], commits those together, and ends.
type SchemaChange struct {
	DataSource string
	Tables     []connectors.TableChange
	// Batch, unless nil, has the last changes before it, and is the one to commit it in.
	Batch *dataflow.Batch
	// unlogged means that a read has met the change.
	unlogged bool
}

func (c *SchemaChange) Error() string { return "the tables of " + c.DataSource + " have changed" }

func isDDL(err error) bool {
	return errors.Is(err, connectors.ErrSchemaChanged) || errors.Is(err, connectors.ErrNoTable)
}

// explain gives the error for a read that has failed, which may be a [SchemaChange].
func (in *Input) explain(ctx context.Context, cause error) error {
	failure := fmt.Errorf("read %s: %w", in.Name, cause)
	if in.Read.Query != "" || !isDDL(cause) {
		return failure
	}
	schema, err := in.Source.Describe(ctx, in.Name.Table)
	change := connectors.TableChange{Table: schema, Refresh: true}
	switch {
	case errors.Is(err, connectors.ErrNoTable):
		change = connectors.TableChange{Table: connectors.Table{Name: in.Name.Table}, Dropped: true}
	case err != nil:
		return fmt.Errorf("%s: %w", in.Name.DataSource, err)
	case schema.Equal(in.table.Schema):
		return connectors.Transient(failure)
	}
	return &SchemaChange{DataSource: in.Name.DataSource, Tables: []connectors.TableChange{change}, unlogged: true}
}

// Reach gives the change to follow. One that a read has met is usually waiting in
// the log, whose earlier rows need the old schema, and is then taken from there.
func (l *Logs) Reach(ctx context.Context, change *SchemaChange) (*SchemaChange, error) {
	if !change.unlogged {
		return change, nil
	}
	err := l.source(change.DataSource).catchUp(ctx)
	if logged, ok := errors.AsType[*SchemaChange](err); ok {
		return logged, nil
	}
	return change, err
}

// Pass stores the position after a change.
func (l *Logs) Pass(txn *state.Txn, change *SchemaChange) {
	s := l.source(change.DataSource)
	if s.cascades != nil {
		for _, table := range change.Tables {
			s.cascades.Alter(txn, table)
		}
	}
	s.save(txn)
}

// Alter takes DDL on one table: it stores the new schema, and schedules the reads
// that this calls for. vet may refuse what the change does to the plan. DDL that
// the flow cannot follow commits nothing, so it stops each start in the same way.
func (s *Scheduler) Alter(ctx context.Context, txn *state.Txn, name plan.TableName, change connectors.TableChange, baselines masking.Baselines, vet func(plan.Alteration) error) error {
	flow, before := s.config.Flow, s.catalog.tables[name]
	readers := slices.DeleteFunc(slices.Clone(s.inputs), func(in *Input) bool { return in.Name != name })
	switch {
	case change.Dropped && len(readers) > 0:
		return s.drop(txn, name, readers)
	case change.Dropped || before == nil:
		return nil
	}
	carried := slices.ContainsFunc(readers, func(in *Input) bool { return in.Read.DDL })
	after, renamed, lost := before.altered(change, carried)
	exposure := followBaseline(baselines, flow, before, after, change)
	next, err := s.catalog.replan(ctx, flow, after, lost)
	switch {
	case !slices.Equal(after.Schema.Key, renameAll(before.Schema.Key, change.Renamed)) && exposure == nil:
		return flow.NeedsReset("the key of %s has changed from %q to %q", name, before.Schema.Key, after.Schema.Key)
	case err != nil:
		return connectors.WithRemedy(fmt.Errorf("the columns of %s have changed, and the flow no longer fits them:\n%w", name, err),
			"change the flow, and save it with save(reset=True)")
	case exposure != nil:
		return exposure
	}
	if err := vet(plan.Alteration{Table: name, Next: next, Carried: carried, Renamed: renamed, Lost: lost}); err != nil {
		return err
	}
	after = s.catalog.tables[name]
	after.save(txn)
	hasNewNames := !slices.Equal(connectors.ColumnNames(before.visible().Columns), connectors.ColumnNames(after.visible().Columns))
	reloads := change.Refresh || len(lost) > 0 || carried && hasNewNames
	s.config.Log.Info("the table has changed", "table", name, "columns", connectors.ColumnNames(after.Schema.Columns), "carried_to_target", carried, "reload", reloads)
	for _, in := range readers {
		if reloads && (!in.isChangesOnly() || change.Truncated || len(in.indexes) > 0) {
			in.Reread(txn)
		}
	}
	return nil
}

// drop has the next session wait for a table that the flow names. Any other it
// forgets, so that the next of its name is loaded like a new one.
func (s *Scheduler) drop(txn *state.Txn, name plan.TableName, readers []*Input) error {
	named := slices.ContainsFunc(readers, func(in *Input) bool { return in.Read.Pattern == "" })
	if named && !s.config.Flow.FollowsChanges() {
		return errDropped(name)
	}
	if dropped := s.catalog.tables[name]; dropped != nil {
		s.config.Dropped[name] = &droppedTable{schema: dropped.Schema, named: named}
	}
	if !named {
		s.config.Log.Warn("the table has been dropped; its target is left as it was", "table", name)
		s.catalog.forget(txn, name)
		s.catalog.unlist(name)
		return nil
	}
	// A log asks for the reload itself, when it comes to the new table.
	for _, in := range readers {
		if in.Mode != plan.ByLog {
			in.schedule(txn, snapshot{Again: true})
		}
	}
	return nil
}

func errDropped(name plan.TableName) error {
	return connectors.WithRemedy(fmt.Errorf("%s has been dropped or renamed; its target is left as it was", name),
		"create the table again and start the flow, or save the flow without it")
}

// replan plans the flow with a changed table, which it puts in the catalog. A
// lost column that the flow names only to exclude it lives on as null.
func (c *Catalog) replan(ctx context.Context, flow graph.Flow, changed *table, lost []string) (*plan.Plan, error) {
	c.tables[changed.Name] = changed
	without, excluded := withoutExclusions(flow, lost)
	if len(excluded) > 0 {
		if _, findings := plan.Build(ctx, without, c); findings.Err() != nil {
			return nil, findings.Err()
		}
		progress := changed.tableProgress
		progress.Fields = changed.fields()
		for _, name := range excluded {
			progress.Fields = append(progress.Fields, masking.Field{Name: name})
		}
		c.tables[changed.Name] = newTable(progress)
	}
	next, findings := plan.Build(ctx, flow, c)
	return next, findings.Err()
}

// withoutExclusions takes names out of the flow's exclude steps, and says which it found.
func withoutExclusions(flow graph.Flow, names []string) (graph.Flow, []string) {
	found := map[string]bool{}
	isLost := func(path string) bool {
		name := path[strings.LastIndexByte(path, '.')+1:]
		if slices.Contains(names, name) {
			found[name] = true
		}
		return found[name]
	}
	flow.Steps = graph.Rewrite(flow.Steps, func(step graph.Step) (graph.Step, bool) {
		if step.Exclude == nil {
			return step, true
		}
		step.Exclude = &graph.Paths{Paths: slices.DeleteFunc(slices.Clone(step.Exclude.Paths), isLost)}
		return step, len(step.Exclude.Paths) > 0
	})
	return flow, slices.Sorted(maps.Keys(found))
}

// fields is the flow's view of the table, spelled out.
func (t *table) fields() []masking.Field {
	if t.Fields != nil {
		return slices.Clone(t.Fields)
	}
	fields := make([]masking.Field, len(t.Schema.Columns))
	for i, column := range t.Schema.Columns {
		fields[i] = masking.Field{Name: column.Name, Column: column.Name}
	}
	return fields
}

// altered is the table after DDL. If the change is carried, the flow sees the
// new columns, and renamed maps its old names for them to the new. Otherwise it
// keeps the names that it knew, and ignores new columns. lost has the fields
// that are gone either way.
func (t *table) altered(change connectors.TableChange, carried bool) (after *table, renamed map[string]string, lost []string) {
	progress := t.tableProgress
	progress.Schema, progress.Fields, renamed = change.Table, nil, map[string]string{}
	if t.Schema.KeyDeclared {
		progress.Schema.Key, progress.Schema.KeyDeclared = renameAll(t.Schema.Key, change.Renamed), true
	}
	if t.Schema.Open {
		// A sample's columns say nothing about what was added or lost.
		progress.Schema = t.Schema
		return newTable(progress), renamed, nil
	}
	var kept []masking.Field
	for _, f := range t.fields() {
		column, exists := connectors.Successor(f.Column, change.Renamed, change.Table.Columns)
		if !exists {
			if !carried || connectors.ColumnIndex(change.Table.Columns, f.Name) < 0 {
				lost = append(lost, f.Name)
			}
			continue
		}
		kept = append(kept, masking.Field{Name: f.Name, Column: column})
		if carried && column != f.Name {
			renamed[f.Name] = column
		}
	}
	if !carried && !slices.Equal(kept, newTable(progress).fields()) {
		progress.Fields = kept
	}
	return newTable(progress), renamed, lost
}

func renameAll(names []string, renamed map[string]string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = cmp.Or(renamed[name], name)
	}
	return names
}

// A restore makes a table and then fills it, and to reload it in between would
// sweep the target. So a table that is back must first stop growing.
const (
	// quietTime is how long a table with rows must not have grown, and emptyTime one with none.
	quietTime = time.Second
	emptyTime = 5 * time.Second
	// trickleRows is the growth that is taken for an application's own.
	trickleRows = 20
	// longestFill ends the wait for a table that its application keeps growing faster.
	longestFill = 10 * time.Minute
)

// droppedTable is a source table that a flow waits for between two sessions.
type droppedTable struct {
	// schema is what the table had.
	schema connectors.Table
	// named means that the flow cannot go on without the table, as it can for a table_re.
	named bool

	exists, wasKeyless bool
	// rows is the count at grew, and began is the time of the first count.
	rows        int64
	began, grew time.Time
}

// DroppedTables has the source tables that a flow's next session waits for.
type DroppedTables map[plan.TableName]*droppedTable

// Awaited says why the flow must wait. It is empty once each dropped table is
// whole again, or is one that the flow can do without.
func (tables DroppedTables) Awaited(ctx context.Context, conns *plan.Connections) (reason string, err error) {
	var reasons []string
	for name, dropped := range tables {
		source, err := conns.Source(ctx, name.DataSource)
		if err != nil {
			return "", err
		}
		switch lack, err := dropped.look(ctx, source); {
		case err != nil:
			return "", fmt.Errorf("look for %s: %w", name, err)
		case lack != "":
			reasons = append(reasons, fmt.Sprintf("%s has been dropped or renamed, and the flow waits for %s", name, lack))
		case dropped.exists:
			delete(tables, name)
		}
	}
	if len(reasons) == 0 {
		return "", nil
	}
	return slices.Min(reasons), nil
}

// look says what the table still lacks, if anything.
func (d *droppedTable) look(ctx context.Context, source connectors.Source) (lack string, err error) {
	table, err := source.Describe(ctx, d.schema.Name)
	if err == nil {
		lack, err = d.lookInside(ctx, source, table)
	}
	d.exists = !errors.Is(err, connectors.ErrNoTable)
	if d.exists {
		return lack, err
	}
	d.began = time.Time{}
	if d.named {
		return "a table of that name", nil
	}
	return "", nil
}

func (d *droppedTable) lookInside(ctx context.Context, source connectors.Source, table connectors.Table) (lack string, err error) {
	if table.Sequential {
		return "", nil
	}
	// A dump may add the key last, and another unique index before it.
	d.wasKeyless = d.wasKeyless || len(table.Key) == 0
	needsKey := len(d.schema.Key) > 0 && !d.schema.KeyDeclared
	if needsKey && d.wasKeyless && !slices.Equal(table.Key, d.schema.Key) {
		return fmt.Sprintf("the new table to have the key %q", d.schema.Key), nil
	}
	rows, err := source.Count(ctx, d.schema.Name, true)
	if err != nil || d.isFilled(rows, time.Now()) {
		return "", err
	}
	return "the new table to be filled", nil
}

func (d *droppedTable) isFilled(rows int64, now time.Time) bool {
	if d.began.IsZero() {
		d.began, d.grew, d.rows = now, now, rows
	}
	if rows > d.rows+trickleRows || rows > 0 && d.rows == 0 {
		d.grew, d.rows = now, rows
	}
	if rows == 0 {
		return now.Sub(d.grew) >= emptyTime
	}
	return now.Sub(d.grew) >= quietTime || now.Sub(d.began) >= longestFill
}
