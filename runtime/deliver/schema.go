package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/plan"
)

// Under copy_schema(), each session compares the parts that its tables are to have with those in the ledger.
// Before the tables are opened, it drops the parts that the source or the flow no longer calls for, since they could
// refuse a row or a change of column. At the end of the load, when the tables are whole, it builds the missing ones.
//
// The ledger has a part as unsure before it is built or dropped. So it lists all that the flow may have
// made, and a part that it has as built is left alone, even if the user has dropped that since.

// BuiltSchema is what copy_schema() has given a table. It is a part of an [Entry].
type BuiltSchema struct {
	// Mark is that of the table.
	Mark string `json:"mark"`
	// Parts has the signature of each by its kind and name.
	Parts map[connectors.PartKind]map[string]string `json:"parts,omitempty"`
}

// unsure starts the signature of a part that the table may or may not have.
const unsure = "?"

func (b *BuiltSchema) has(part connectors.SchemaPart) bool {
	return b != nil && b.Parts[part.Kind][part.Name] == part.Signature
}

func (b *BuiltSchema) set(kind connectors.PartKind, name, signature string) {
	if b.Parts == nil {
		b.Parts = map[connectors.PartKind]map[string]string{}
	}
	if b.Parts[kind] == nil {
		b.Parts[kind] = map[string]string{}
	}
	b.Parts[kind][name] = signature
}

func (b *BuiltSchema) doubt(kind connectors.PartKind, name string) {
	b.set(kind, name, unsure+strings.TrimPrefix(b.Parts[kind][name], unsure))
}

// buildOrder has each kind of part after those that it may need.
var buildOrder = []connectors.PartKind{
	connectors.PartColumn, connectors.PartComment, connectors.PartUnique, connectors.PartIndex, connectors.PartCheck, connectors.PartForeignKey,
}

// buildWorkers is how many steps are taken at once.
const buildWorkers = 4

// Schemas gives a session's tables what their sources declare.
type Schemas struct {
	config    *Config
	ownership *Ownership
	// copies are the tables that get a schema, and parts has what each is to have.
	copies []*Target
	parts  map[*Target][]connectors.SchemaPart
	notes  map[*Target][]string
}

// staleSchemaPart is one that a table must lose.
type staleSchemaPart struct {
	builder connectors.SchemaBuilder
	entry   *Entry
	kind    connectors.PartKind
	name    string
}

// open comes before the tables are opened. others are those that other flows write too.
func (s *Schemas) open(ctx context.Context, all []*Target, others []graph.TableRef) error {
	for _, t := range all {
		if t.Schema == nil {
			continue
		}
		isOwn, err := t.isOwnCreation(ctx)
		if err != nil {
			return t.fault(err)
		}
		if isOwn && !slices.Contains(others, t.Ref()) {
			s.copies = append(s.copies, t)
		} else {
			t.Schema = nil
			s.config.Log.Warn("the table gets no schema, as the flow has not made it or does not own it", "table", t.Name)
		}
	}
	if err := s.plan(ctx); err != nil {
		return err
	}
	stale, err := s.findAbandoned(ctx, all)
	if err != nil {
		return err
	}
	for _, t := range s.copies {
		stale = append(stale, s.findStale(t)...)
	}
	if err := s.drop(ctx, stale); err != nil {
		return err
	}
	for _, t := range s.copies {
		if t.cleaning == graph.CleanTable {
			t.entry.Schema = nil
		}
		for _, part := range s.parts[t] {
			if part.Kind != connectors.PartLabels {
				continue
			}
			if err := t.buildParts(ctx, []connectors.SchemaPart{part}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Target) builder() connectors.SchemaBuilder { return t.sink.(connectors.SchemaBuilder) }

// isOwnCreation reports whether the flow has made the table, or is about to. It forgets the parts of an earlier table of that name.
func (t *Target) isOwnCreation(ctx context.Context) (bool, error) {
	found, err := connectors.Inspect(ctx, t.sink, t.Name.Table)
	if err != nil || !t.entry.Owned {
		return false, err
	}
	mark, err := t.builder().Mark(ctx, t.Name.Table)
	if err != nil {
		return false, err
	}
	// A table with no mark may only have been given another comment.
	if built := t.entry.Schema; built != nil && found.Exists && (mark == built.Mark || mark == "" && t.resumes) {
		return true, nil
	}
	t.entry.Schema = nil
	if !found.Exists || t.cleaning == graph.CleanTable {
		return true, nil
	}
	return t.entry.isMarked(ctx, t.sink)
}

func (s *Schemas) plan(ctx context.Context) error {
	var planned []*plan.Target
	for _, t := range s.copies {
		planned = append(planned, t.Target)
	}
	plans, err := s.config.Conns.PlanSchemas(ctx, planned)
	s.parts, s.notes = map[*Target][]connectors.SchemaPart{}, map[*Target][]string{}
	for dataSource, planned := range plans {
		byName := map[string]*Target{}
		for _, t := range s.copies {
			if t.Name.DataSource == dataSource {
				byName[t.Name.Table] = t
			}
		}
		for _, part := range planned.Parts {
			s.parts[byName[part.Table]] = append(s.parts[byName[part.Table]], part)
		}
		for _, note := range planned.Notes {
			s.notes[byName[note.Table]] = append(s.notes[byName[note.Table]], note.Text)
		}
	}
	return err
}

// findStale also lists the foreign keys of a table that is loaded anew, which would have its whole load wait in an outbox.
func (s *Schemas) findStale(t *Target) (stale []staleSchemaPart) {
	built := t.entry.Schema
	if built == nil {
		return nil
	}
	for kind, signatures := range built.Parts {
		for name, signature := range signatures {
			i := slices.IndexFunc(s.parts[t], func(part connectors.SchemaPart) bool { return part.Kind == kind && part.Name == name })
			isStale := i < 0 || s.parts[t][i].Signature != strings.TrimPrefix(signature, unsure)
			if !isStale && kind == connectors.PartForeignKey {
				parent := plan.TableName{DataSource: t.Name.DataSource, Table: s.parts[t][i].Parent}
				isStale = slices.ContainsFunc(s.copies, func(end *Target) bool { return !end.resumes && (end == t || end.Name == parent) })
			}
			if isStale && (t.cleaning != graph.CleanTable || kind == connectors.PartForeignKey) {
				stale = append(stale, staleSchemaPart{t.builder(), t.entry, kind, name})
			} else if !t.resumes || t.feed.Revised || len(t.Alterations) > 0 { // a column may take parts with it
				built.doubt(kind, name)
			}
		}
	}
	return stale
}

// findAbandoned lists the foreign keys of the flow's tables that no longer follow their sources.
// They would keep the rows of the others from being deleted, or be changed along with those.
func (s *Schemas) findAbandoned(ctx context.Context, all []*Target) (stale []staleSchemaPart, err error) {
	for _, entry := range s.ownership.Tables {
		if !entry.Owned || entry.Schema == nil || len(entry.Schema.Parts[connectors.PartForeignKey]) == 0 {
			continue
		}
		isKept := func(t *Target) bool { return t.entry == entry && (t.Schema != nil || t.Write.CopySchema == nil) }
		i := slices.IndexFunc(all, func(t *Target) bool { return t.Ref().Database == entry.Table.Database && t.Write.CopySchema != nil })
		if i < 0 || slices.ContainsFunc(all, isKept) {
			continue
		}
		builder, builds := all[i].sink.(connectors.SchemaBuilder)
		if !builds {
			continue
		}
		mark, err := builder.Mark(ctx, entry.Table.Table)
		if err != nil {
			return nil, err
		}
		for name := range entry.Schema.Parts[connectors.PartForeignKey] {
			if mark == entry.Schema.Mark {
				stale = append(stale, staleSchemaPart{builder, entry, connectors.PartForeignKey, name})
			}
		}
	}
	return stale, nil
}

func (s *Schemas) drop(ctx context.Context, stale []staleSchemaPart) error {
	if stale == nil {
		return nil
	}
	for _, part := range stale {
		part.entry.Schema.doubt(part.kind, part.name)
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	slices.SortFunc(stale, func(a, b staleSchemaPart) int {
		return cmp.Or(slices.Index(buildOrder, b.kind)-slices.Index(buildOrder, a.kind), cmp.Compare(a.entry.Table.Table, b.entry.Table.Table), cmp.Compare(a.name, b.name))
	})
	for _, part := range stale {
		table := part.entry.Table.Table
		s.config.Log.Info("dropping "+describePart(part.kind, part.name), "table", table)
		if err := part.builder.DropPart(ctx, table, part.kind, part.name); err != nil {
			return fmt.Errorf("drop %s of %s: %w", describePart(part.kind, part.name), table, err)
		}
		delete(part.entry.Schema.Parts[part.kind], part.name)
	}
	return s.ownership.Save()
}

func (s *Schemas) save(ctx context.Context) error {
	if err := s.ownership.Save(); err != nil {
		return err
	}
	return s.config.Keep(ctx)
}

func describePart(kind connectors.PartKind, name string) string {
	switch kind {
	case connectors.PartColumn:
		return "the rules of the column " + name
	case connectors.PartLabels:
		return "the labels of the column " + name
	default:
		return strings.TrimSpace(fmt.Sprintf("the %s %s", kind, name))
	}
}

// missing lists the parts that a table is yet to get, in order.
func (s *Schemas) missing(t *Target) []connectors.SchemaPart {
	if !t.entry.Owned {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(s.parts[t]), func(part connectors.SchemaPart) bool {
		return part.Kind == connectors.PartLabels || t.entry.Schema.has(part)
	})
	slices.SortStableFunc(missing, func(a, b connectors.SchemaPart) int {
		return slices.Index(buildOrder, a.Kind) - slices.Index(buildOrder, b.Kind)
	})
	return missing
}

// IsDue reports whether some table waits for the end of a load to get a part.
func (s *Schemas) IsDue() bool {
	return slices.ContainsFunc(s.copies, func(t *Target) bool { return len(s.missing(t)) > 0 })
}

// Build builds the missing parts. The tables must be whole, and every batch must have committed. Nothing more may be written in this session.
func (s *Schemas) Build(ctx context.Context) error {
	if err := s.plan(ctx); err != nil { // the tables now exist, and have taken names
		return err
	}
	b := &schemaBuild{config: s.config, workers: semaphore.NewWeighted(buildWorkers)}
	defer s.config.Meter.SetBuilding(nil)
	var tables [][]buildStep
	var keys []buildStep
	for _, t := range s.copies {
		steps, err := s.begin(ctx, t)
		if err != nil {
			return t.fault(err)
		}
		b.total += len(steps)
		if i := slices.IndexFunc(steps, func(step buildStep) bool { return step.parts[0].Kind == connectors.PartForeignKey }); i >= 0 {
			steps, keys = steps[:i], append(keys, steps[i:]...)
		}
		tables = append(tables, steps)
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	err := b.run(ctx, tables...)
	if err == nil {
		err = b.run(ctx, keys) // one at a time, since each locks two tables
	}
	if err := cmp.Or(err, s.ownership.Save()); err != nil {
		return err
	}
	s.config.Log.Info("the tables have their schema", "steps", b.total)
	return nil
}

// begin notes a table's missing parts as unsure, and gives the steps that build them.
func (s *Schemas) begin(ctx context.Context, t *Target) (steps []buildStep, err error) {
	missing := s.missing(t)
	if len(missing) == 0 {
		return nil, nil
	}
	if t.entry.Schema == nil {
		mark, err := t.builder().Mark(ctx, t.Name.Table)
		if err != nil {
			return nil, err
		}
		t.entry.Schema = &BuiltSchema{Mark: mark}
	}
	for _, note := range s.notes[t] {
		s.config.Log.Warn(note, "table", t.Name)
	}
	for _, part := range missing {
		if part.Exists {
			t.entry.Schema.set(part.Kind, part.Name, part.Signature)
			continue
		}
		t.entry.Schema.set(part.Kind, part.Name, unsure+part.Signature)
		if part.Kind == connectors.PartColumn && steps != nil {
			steps[0].parts = append(steps[0].parts, part)
		} else {
			steps = append(steps, buildStep{t, []connectors.SchemaPart{part}})
		}
	}
	return steps, nil
}

// buildStep is one call of [connectors.SchemaBuilder.BuildParts].
type buildStep struct {
	target *Target
	parts  []connectors.SchemaPart
}

// schemaBuild takes steps, and reports its progress.
type schemaBuild struct {
	config  *Config
	total   int
	workers *semaphore.Weighted

	mu       sync.Mutex
	done     int
	underWay []string
}

// run takes the steps of each list in order, but for the concurrent ones, which come last and together.
func (b *schemaBuild) run(ctx context.Context, lists ...[]buildStep) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, steps := range lists {
		group.Go(func() error {
			var concurrent []buildStep
			for _, step := range steps {
				if step.parts[0].Concurrent {
					concurrent = append(concurrent, step)
				} else if err := b.take(ctx, step); err != nil {
					return err
				}
			}
			for _, step := range concurrent {
				group.Go(func() error { return b.take(ctx, step) })
			}
			return nil
		})
	}
	return group.Wait()
}

func (b *schemaBuild) take(ctx context.Context, step buildStep) error {
	if err := b.workers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.workers.Release(1)
	t, parts := step.target, step.parts
	what := describePart(parts[0].Kind, parts[0].Name)
	if len(parts) > 1 {
		what = "the rules of the columns"
	}
	label := what + " of " + t.Name.String()
	b.report(func() {
		b.underWay = append(b.underWay, label)
		b.config.Log.Info("building "+what, "table", t.Name, "done", b.done, "of", b.total)
	})
	if err := t.buildParts(ctx, parts); err != nil {
		return err
	}
	b.report(func() {
		for _, part := range parts {
			t.entry.Schema.set(part.Kind, part.Name, part.Signature)
		}
		b.done, b.underWay = b.done+1, slices.DeleteFunc(b.underWay, func(other string) bool { return other == label })
	})
	return nil
}

func (b *schemaBuild) report(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.config.Meter.SetBuilding(&meter.Building{Done: b.done, Total: b.total, UnderWay: slices.Clone(b.underWay)})
}

// buildParts finds the one among several that the target refuses.
func (t *Target) buildParts(ctx context.Context, parts []connectors.SchemaPart) error {
	err := t.builder().BuildParts(ctx, t.Spec(), parts)
	if err == nil || ctx.Err() != nil || connectors.IsTransient(err) || errors.Is(err, connectors.ErrLeaseLost) {
		return t.fault(err)
	}
	if len(parts) > 1 {
		for _, part := range parts {
			if err := t.buildParts(ctx, []connectors.SchemaPart{part}); err != nil {
				return err
			}
		}
		return nil
	}
	part := parts[0]
	remedy := "mend that, and start the flow again"
	if errors.Is(err, connectors.ErrConflict) {
		remedy = "the rows do not allow it: mend them at the source, and start the flow again"
	}
	if part.SourceName != "" {
		remedy += fmt.Sprintf("; or do without it, with copy_schema(skip=[%q])", part.SourceName)
	}
	return connectors.WithRemedy(t.fault(fmt.Errorf("build %s: %w", describePart(part.Kind, part.Name), err)), "%s", remedy)
}
