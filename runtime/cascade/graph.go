package cascade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/state"
)

// table is one that a flow reads, or one from which changes cascade into such a table.
type table struct {
	stored
	name   string
	schema connectors.Table
	since  connectors.Position
	// columns are those of a row's version: the key's, and then the others that a link names.
	// The first linkedColumns are those, and any others make the version a whole row.
	columns       []string
	linkedColumns int
	// worksOutRows means that the rows which cascades reach come from exact versions, and are not read again.
	worksOutRows      bool
	parents, children []*link
	// versions has each row's version by its key. references lists the keys in groups, one for each link and value.
	versions, references state.Space
	// rebuilt means that its versions were discarded as the tracker opened, and wasChild that it had a parent before.
	rebuilt, wasChild bool
}

// stored is what outlasts a tracker, as of the log's position.
type stored struct {
	// Unread is set for a table that the flow does not read.
	Unread *connectors.LogTable `json:"unread,omitempty"`
	// Keys were described after KeysSince. That is nil once DDL may have changed them.
	Keys      []connectors.ForeignKey `json:"keys,omitempty"`
	KeysSince connectors.Position     `json:"keys_since,omitempty"`
	// Shape is all that the versions depend on, and Lost means that they have missed changes.
	Shape   string `json:"shape,omitempty"`
	IsChild bool   `json:"is_child,omitempty"`
	Lost    bool   `json:"lost,omitempty"`

	Stage  stage             `json:"stage,omitempty"`
	Cursor connectors.Cursor `json:"cursor,omitempty"`
}

// stage is how far a table's versions are from being exact.
type stage string

const (
	exact    stage = ""
	scanning stage = "scanning"
	// settling means that versions may still be ahead of the log.
	settling stage = "settling"
)

// link is a foreign key, fitted to its two tables.
type link struct {
	connectors.ForeignKey
	child, parent *table
	// referring and referenced are places in the versions of the child and of the parent.
	referring, referenced []int
	// A cascade finds children in the types of the parent's columns, and writes them in their own.
	toParent, toChild conversion
	grouper
}

// conversion has a function for each column of a link.
type conversion []func(connectors.Value) connectors.Value

// apply overwrites the values.
func (c conversion) apply(values connectors.Key) connectors.Key {
	for i, convert := range c {
		values[i] = convert(values[i])
	}
	return values
}

// referringTo gives the values that a cascade copies from a parent's version into its children.
func (l *link) referringTo(parent version) connectors.Key {
	return l.toChild.apply(parent.pick(l.referenced))
}

// isInexact reports whether a parent's version may not tell what is stored. A zero date is read as null.
func (l *link) isInexact(parent version) bool {
	for i, place := range l.referenced {
		if v := parent[place]; v.IsUnreadable() || v.IsNull() && l.parent.column(l.ParentColumns[i]).Kind.IsDate() {
			return true
		}
	}
	return false
}

// graph finds the tables and links that lead to those that a flow reads.
type graph struct {
	source   connectors.Cascader
	consumer string
	// read has the tables that the flow reads, and known what was stored of any table.
	read   map[string]connectors.LogTable
	known  map[string]stored
	byName map[string]*table
	// tables has parents before their children, but for cycles.
	tables []*table
}

func discover(ctx context.Context, source connectors.Cascader, request connectors.LogRequest, known map[string]stored) (*graph, error) {
	g := &graph{source: source, consumer: request.Consumer, read: map[string]connectors.LogTable{}, known: known, byName: map[string]*table{}}
	for _, read := range request.Tables {
		g.read[read.Table.Name] = read
	}
	for _, read := range request.Tables {
		if _, err := g.visit(ctx, read.Table.Name); err != nil {
			return nil, err
		}
	}
	for _, t := range g.tables {
		t.chooseColumns()
		if request.EveryVersion && t.Unread == nil && len(t.parents) > 0 {
			if err := g.prepareToWorkOut(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range g.tables {
		for number, l := range t.parents {
			l.referring, l.referenced = places(l.Columns, t.columns), places(l.ParentColumns, l.parent.columns)
			for i, name := range l.Columns {
				child, parent := t.column(name), l.parent.column(l.ParentColumns[i])
				l.toParent = append(l.toParent, source.Converter(child, parent))
				l.toChild = append(l.toChild, source.Converter(parent, child))
			}
			var err error
			if l.grouper, err = newGrouper(ctx, source, l.parent, l.ParentColumns, number); err != nil {
				return nil, err
			}
		}
	}
	return g, nil
}

// Check reports what would keep the cascades into some tables from being followed. It changes nothing.
func Check(ctx context.Context, source connectors.Cascader, request connectors.LogRequest) error {
	_, err := discover(ctx, source, request, nil)
	return err
}

func (g *graph) visit(ctx context.Context, name string) (*table, error) {
	if t := g.byName[name]; t != nil {
		return t, nil
	}
	t := &table{name: name, stored: g.known[name]}
	g.byName[name] = t
	if err := g.describe(ctx, t); err != nil {
		return nil, err
	}
	for _, key := range t.Keys {
		parent, err := g.visit(ctx, key.Parent)
		if err != nil {
			return nil, fmt.Errorf("changes cascade from %s into %s: %w", key.Parent, name, err)
		}
		// A key that does not fit is from after DDL that is still to come in the log.
		key.Columns, key.ParentColumns = spelledAsIn(t.schema, key.Columns), spelledAsIn(parent.schema, key.ParentColumns)
		if key.Columns == nil || key.ParentColumns == nil {
			t.KeysSince = nil
			continue
		}
		l := &link{ForeignKey: key, child: t, parent: parent}
		t.parents, parent.children = append(t.parents, l), append(parent.children, l)
	}
	g.tables = append(g.tables, t)
	return t, nil
}

func (g *graph) describe(ctx context.Context, t *table) (err error) {
	followed, isRead := g.read[t.name]
	switch {
	case isRead:
		t.Unread = nil
	case t.Unread != nil:
		followed = *t.Unread
	default:
		if followed, err = g.capture(ctx, t.name); err != nil {
			return err
		}
		t.Unread = &followed
	}
	t.schema, t.since = followed.Table, followed.Since
	if t.KeysSince != nil && slices.Equal(t.KeysSince, t.since) {
		return nil
	}
	t.KeysSince = t.since
	if t.Keys, err = g.source.Cascades(ctx, t.name); errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	return err
}

// capture describes a table that the flow does not read, as of a place in the log. A missing one has no columns.
func (g *graph) capture(ctx context.Context, name string) (followed connectors.LogTable, err error) {
	for {
		schema, err := g.source.Describe(ctx, name)
		if errors.Is(err, connectors.ErrNoTable) {
			schema = connectors.Table{Name: name}
		} else if err != nil {
			return followed, err
		}
		if followed.Since != nil && schema.Equal(followed.Table) {
			break
		}
		followed.Table = schema
		if followed.Since, err = g.source.Capture(ctx, g.consumer, []connectors.Table{schema}); err != nil {
			return followed, err
		}
	}
	if len(followed.Table.Columns) == 0 {
		return followed, nil
	}
	findings := g.source.CheckLog(ctx, connectors.LogRequest{Consumer: g.consumer, Tables: []connectors.LogTable{{Table: followed.Table}}})
	return followed, findings.Err()
}

// spelledAsIn gives nil unless the table has all the columns.
func spelledAsIn(table connectors.Table, names []string) []string {
	spelled := make([]string, len(names))
	for i, name := range names {
		at := slices.IndexFunc(table.Columns, func(c connectors.Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 {
			return nil
		}
		spelled[i] = table.Columns[at].Name
	}
	return spelled
}

func places(names, among []string) []int {
	found := make([]int, len(names))
	for i, name := range names {
		found[i] = slices.Index(among, name)
	}
	return found
}

func (t *table) chooseColumns() {
	var linked []string
	for _, l := range t.parents {
		linked = append(linked, l.Columns...)
	}
	for _, l := range t.children {
		linked = append(linked, l.ParentColumns...)
	}
	slices.Sort(linked)
	linked = slices.Compact(linked)
	if t.Unread != nil && linked != nil && (len(t.schema.Key) == 0 || t.schema.KeyDeclared) {
		t.schema.Key, t.schema.KeyDeclared = linked, true
	}
	t.columns = slices.Concat(t.schema.Key, slices.DeleteFunc(slices.Clone(linked), func(name string) bool { return slices.Contains(t.schema.Key, name) }))
	t.linkedColumns = len(t.columns)
}

// prepareToWorkOut has a table keep whole rows, unless cascades can only delete them.
func (g *graph) prepareToWorkOut(ctx context.Context, t *table) error {
	if logged, err := g.source.LogsCascades(ctx); logged || err != nil {
		return err
	}
	updates := func(l *link) bool { return l.OnDelete == connectors.SetNull || l.OnUpdate != "" }
	if slices.ContainsFunc(t.parents, updates) {
		if virtual, err := g.source.HasVirtualColumns(ctx, t.name); virtual || err != nil {
			return err
		}
		for _, name := range t.rowColumns() {
			if !slices.Contains(t.columns, name) {
				t.columns = append(t.columns, name)
			}
		}
	}
	t.worksOutRows = true
	return nil
}

// rowColumns are those that a read of the table gives.
func (t *table) rowColumns() []string {
	return slices.DeleteFunc(connectors.ColumnNames(t.schema.Columns), func(name string) bool { return slices.Contains(t.schema.Omit, name) })
}

func overlap(a, b []int) bool {
	return slices.ContainsFunc(a, func(place int) bool { return slices.Contains(b, place) })
}

func (t *table) column(name string) connectors.Column {
	return t.schema.Columns[connectors.ColumnIndex(t.schema.Columns, name)]
}

// mayClear reports whether a delete further up may set any of some places to null, by links other than those taken.
func (t *table) mayClear(places []int, taken ...*link) bool {
	return slices.ContainsFunc(t.parents, func(l *link) bool {
		if slices.Contains(taken, l) || !overlap(l.referring, places) {
			return false
		}
		return l.OnDelete == connectors.SetNull || l.OnUpdate != "" && l.parent.mayClear(l.referenced, append(taken, l)...)
	})
}

// isContested reports whether one delete may both remove a row and clear the columns
// by which it would be removed. What becomes of it then depends on the server's order.
func (t *table) isContested() bool {
	return slices.ContainsFunc(t.parents, func(l *link) bool { return l.OnDelete == connectors.Cascade && t.mayClear(l.referring) })
}

func (t *table) isLinked() bool { return len(t.parents)+len(t.children) > 0 }

// keepsVersions is false for a table that is only a parent, by its key. Its edits say all that is needed.
func (t *table) keepsVersions() bool { return len(t.parents) > 0 || len(t.columns) > len(t.schema.Key) }

func (t *table) shape() string {
	if !t.isLinked() {
		return ""
	}
	shape := fmt.Sprintf("%x %q %q", t.since, t.schema.Key, t.columns)
	for _, l := range t.parents {
		shape += fmt.Sprintf(" %q %q", l.ForeignKey, l.comparisons)
	}
	return shape
}

// withDescendants lists the table and those that its changes may cascade into.
func (t *table) withDescendants() []*table {
	tables := []*table{t}
	for i := 0; i < len(tables); i++ {
		for _, l := range tables[i].children {
			if !slices.Contains(tables, l.child) {
				tables = append(tables, l.child)
			}
		}
	}
	return tables
}

// narrow is the table as it is read for its versions alone.
func (t *table) narrow() connectors.Table {
	schema := t.schema
	schema.Omit = slices.DeleteFunc(connectors.ColumnNames(schema.Columns), func(name string) bool { return slices.Contains(t.columns, name) })
	return schema
}
