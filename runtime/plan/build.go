package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/node/mask"
)

// Catalog supplies schemas.
type Catalog interface {
	Source(ctx context.Context, dataSource string) (connectors.Source, error)
	Tables(ctx context.Context, dataSource string) ([]string, error)
	// Describe describes a table or, if query is set, the result that stands in for it.
	Describe(ctx context.Context, name TableName, query string) (connectors.Table, error)
}

type builder struct {
	flow     graph.Flow
	catalog  Catalog
	plan     Plan
	findings connectors.Findings
	texts    map[connectors.Origin]connectors.Column
	// lookedUp is shared by the plan's joins, so a plan is run only once.
	lookedUp lookup.Cache
}

// Build plans a valid flow. When there are problems it still plans all that it
// can, so that later checks add theirs, but the result must not be run.
func Build(ctx context.Context, flow graph.Flow, catalog Catalog) (*Plan, connectors.Findings) {
	b := &builder{flow: flow, catalog: catalog, texts: map[connectors.Origin]connectors.Column{}, plan: Plan{collations: map[connectors.Origin]string{}}}
	b.plan.masks = newMasks(flow)
	for _, r := range b.routes(ctx, &scope{steps: flow.Steps}) {
		b.plan.Routes = append(b.plan.Routes, &r.Route)
	}
	for _, route := range b.plan.Routes {
		if route.Into == nil {
			route.spreadLive()
		}
	}
	b.checkLoggedKeys()
	for _, target := range b.plan.Targets {
		if target.IsJournal() {
			b.makeJournal(target)
		}
	}
	return &b.plan, b.findings
}

// scope is the steps of the flow, or of a chain that it looks up.
type scope struct {
	steps   []graph.Step
	isChain bool
	// beyond is the way on from the end of a chain.
	beyond []mask.Hop
	// idPrefix starts the IDs of its inputs.
	idPrefix string
	meetings map[int]*meeting
}

// routes plans one for each table that the steps read.
func (b *builder) routes(ctx context.Context, within *scope) (routes []*routeBuilder) {
	branches := graph.Flow{Steps: within.steps}.Branches()
	roots := make([][]Input, len(branches))
	for i, branch := range branches {
		for _, root := range b.roots(ctx, i, branch.Source) {
			root.ID = within.idPrefix + root.ID
			var err error
			if within.isChain {
				err = checkChildKey(root)
			} else {
				b.refuseOnlyCDC(root)
				err = b.declareKey(&root, branch.Steps)
			}
			if err != nil && root.Read.Pattern != "" {
				b.plan.Keyless = append(b.plan.Keyless, root)
				continue
			}
			b.refuse(root.Label, err)
			roots[i] = append(roots[i], root)
		}
	}
	within.meetings = expectMeetings(branches, roots)
	for i, branch := range branches {
		for _, root := range roots[i] {
			routes = append(routes, b.route(ctx, within, root, branch.Steps))
		}
	}
	return routes
}

// chain plans steps with no write_to as the child of a lookup. The IDs of its inputs start with id, and the places
// of its steps are those within the chain. The route is nil
// if there are problems that leave none.
func (b *builder) chain(ctx context.Context, id string, steps []graph.Step, beyond []mask.Hop) (*Route, node.Layout) {
	ends := slices.DeleteFunc(b.routes(ctx, &scope{steps: steps, isChain: true, beyond: beyond, idPrefix: id + " "}), func(r *routeBuilder) bool { return r.Into != nil })
	if len(ends) > 1 {
		b.refuse(steps[0].Label(), connectors.WithRemedy(errors.New("a chain that is looked up gives the rows of several tables"),
			"look up each table by itself, or end the chain with a group_by or a top"))
	}
	if len(ends) != 1 {
		return nil, node.Layout{}
	}
	return &ends[0].Route, ends[0].layout
}

// checkLoggedKeys refuses a table that is followed under two keys, since its log gives each change one.
func (b *builder) checkLoggedKeys() {
	keys := map[TableName][]string{}
	for _, in := range b.plan.Inputs() {
		if in.Mode != ByLog || len(in.Table.Key) == 0 {
			continue
		}
		if first, read := keys[in.Name]; !read {
			keys[in.Name] = in.Table.Key
		} else if !slices.Equal(first, in.Table.Key) {
			b.refuse(in.Label, connectors.WithRemedy(fmt.Errorf("%s is read by two keys, %q and %q", in.Name, first, in.Table.Key),
				"give every Source of it the same key_properties, or none"))
		}
	}
}

// Matches lists the tables and views whose names fit a read's pattern.
func Matches(ctx context.Context, read graph.Read, catalog Catalog) ([]string, error) {
	matches, err := read.Matcher()
	if err != nil {
		return nil, err
	}
	names, err := catalog.Tables(ctx, read.DataSource)
	return slices.DeleteFunc(names, func(name string) bool { return !matches(name) }), err
}

// warnOfIdleExclusions names those of exclude_tables that leave no table out, as one that is misspelt does.
func (b *builder) warnOfIdleExclusions(ctx context.Context, step graph.Step) {
	if len(step.Read.Excluded) == 0 {
		return
	}
	tables, err := b.catalog.Tables(ctx, step.Read.DataSource)
	for _, pattern := range step.Read.Excluded {
		if err == nil && !slices.ContainsFunc(tables, graph.Read{Pattern: pattern}.Takes) {
			b.findings.Warn("%s: exclude_tables: no table of %s matches %q yet%s", step.Label(), step.Read.DataSource, pattern, spell.Hint(pattern, tables))
		}
	}
}

func (b *builder) refuse(label string, err error) {
	b.findings.Add(label, connectors.Problem(b.flow.Redact(err)))
}

// roots describes the tables of one read_from.
func (b *builder) roots(ctx context.Context, branch int, step graph.Step) []Input {
	read, names := *step.Read, step.Read.Tables
	if read.Pattern != "" {
		var err error
		names, err = Matches(ctx, read, b.catalog)
		b.refuse(step.Label(), err)
		if err == nil && len(names) == 0 {
			b.findings.Warn("%s: no table of %s matches %q yet", step.Label(), read.DataSource, read.Pattern)
		}
		b.warnOfIdleExclusions(ctx, step)
	}
	var roots []Input
	for _, table := range names {
		root := Input{ID: fmt.Sprintf("%d %q", branch, table), Label: step.Label(), Step: step.Index, Name: TableName{read.DataSource, table}, Read: read, Stream: read.StreamOf(table)}
		var err error
		root.Table, err = b.catalog.Describe(ctx, root.Name, read.Query)
		if read.Pattern != "" && (root.Table.View && root.Stream.KeyProperties == nil || errors.Is(err, connectors.ErrNoTable)) {
			continue
		}
		b.refuse(step.Label(), err)
		if err == nil {
			b.chooseMode(ctx, &root)
			roots = append(roots, root)
		}
	}
	return roots
}

// declareKey gives a keyless table the key that changes are followed by: the
// source columns behind the first pk=. A table that is read whole can do without.
func (b *builder) declareKey(root *Input, steps []graph.Step) error {
	if len(root.Table.Key) > 0 || root.Mode == ByRereading && !b.flow.FollowsChanges() || root.Mode == ByLog && root.Table.View {
		return nil
	}
	remedy := "name unique columns with write_to(..., pk=[...])"
	// A pk= after a summary is unique among its results, and says nothing of the table's rows.
	if i := slices.IndexFunc(steps, graph.Step.Summarises); i >= 0 {
		steps, remedy = steps[:i], "name unique columns with Source(..., key_properties=[...])"
	}
	end := slices.IndexFunc(steps, func(s graph.Step) bool { return s.Write != nil && len(s.Write.Key) > 0 })
	hasLookup := slices.ContainsFunc(steps, func(s graph.Step) bool { return s.Lookup != nil })
	if end < 0 {
		if root.Mode == ByLog || root.Mode == ByKey || hasLookup {
			return errNoKey(*root, remedy)
		}
		return nil
	}
	var key []string
	for _, field := range steps[end].Write.Key {
		column := sourceName(field, steps[:end])
		key = append(key, column)
		if connectors.ColumnIndex(root.Table.Columns, column) >= 0 {
			continue
		}
		if root.Mode != ByRereading {
			return errNoKey(*root, fmt.Sprintf("give pk= only the table's own columns, which %q is not", field))
		}
		return nil
	}
	root.Table.Key, root.Table.KeyDeclared = key, true
	return nil
}

func errNoKey(in Input, alternative string) error {
	cause := fmt.Errorf("%s has no primary key, so a change cannot be matched to its row", in.Name)
	if in.Mode == ByLog {
		return connectors.WithRemedy(cause, "add a primary key, %s, or call full_sync()", alternative)
	}
	return connectors.WithRemedy(cause, "name its key with Source(..., key_properties=[...])")
}

// sourceName follows a field back through the renames among steps.
func sourceName(field string, steps []graph.Step) string {
	for _, step := range slices.Backward(steps) {
		if step.Rename == nil {
			continue
		}
		if i := slices.IndexFunc(step.Rename.Pairs, func(pair [2]string) bool { name, _ := graph.TopLevelName(pair); return name == field }); i >= 0 {
			field = step.Rename.Pairs[i][0]
		}
	}
	return field
}
