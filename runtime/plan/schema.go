package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/mask"
)

// noteRewrites remembers the source columns whose values a step may change. A step of no kind
// that is named here may change all of them. One that sets a field makes a column with no origin.
func (r *routeBuilder) noteRewrites(step graph.Step, in node.Layout) {
	var paths []string
	rewrites := func(column connectors.Column) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return path == column.Name || strings.HasPrefix(path, column.Name+".") })
	}
	switch {
	case onlyChoosesFields(step), step.Filter != nil, step.RowFilter != nil, step.ExcludeType != nil, step.AddFields != nil, step.AddDate != nil:
	case step.TypeAdjust != nil:
		for _, pair := range step.TypeAdjust.Pairs {
			paths = append(paths, pair[0])
		}
	case step.AdjustTime != nil && step.AdjustTime.Paths != nil:
		paths = step.AdjustTime.Paths
	case step.AdjustTime != nil:
		rewrites = func(column connectors.Column) bool { return column.Kind.IsDate() }
	default:
		rewrites = func(connectors.Column) bool { return true }
	}
	for _, column := range in.Columns {
		if rewrites(column) {
			r.rewritten = append(r.rewritten, unmasked(column.Origin))
		}
	}
}

func unmasked(origin connectors.Origin) connectors.Origin {
	origin.Mask = ""
	return origin
}

// ReadSchemas gives each target under copy_schema() its Schema, as its source table declares that now.
func (p *Plan) ReadSchemas(ctx context.Context, conns *Connections) (findings connectors.Findings) {
	p.schemas = map[TableName]*connectors.TableSchema{}
	var copies []*Target
	for _, t := range p.Targets {
		if t.Write.CopySchema == nil {
			continue
		}
		if why := t.whyNoSchema(); why != "" {
			findings.Warn("%s: copy_schema: %s gets no schema: %s", t.Label, t.Name, why)
			continue
		}
		source, err := p.readSchema(ctx, conns, t)
		findings.Add(t.Label, connectors.Problem(err))
		if source != nil {
			t.project(*source, p.masks)
			copies = append(copies, t)
		}
	}
	for _, t := range copies {
		for i := range t.Schema.ForeignKeys {
			t.findParent(&t.Schema.ForeignKeys[i], copies, conns.Flow())
		}
	}
	joinColumns(copies)
	return findings
}

func (t *Target) whyNoSchema() string {
	switch {
	case t.Summaries != nil:
		return "its rows are a summary"
	case len(t.Roots) > 1:
		return "its rows come from several tables"
	case t.Roots[0].Read.Query != "":
		return "its rows come from a query"
	case t.multiplied:
		return "it has several rows for one of the source's"
	case t.Table.Open && !t.Roots[0].Table.Open:
		return "a script may change any of its columns"
	default:
		return ""
	}
}

// readSchema is nil for a table that has been dropped, which its log has yet to tell.
func (p *Plan) readSchema(ctx context.Context, conns *Connections, t *Target) (*connectors.TableSchema, error) {
	if _, err := conns.SchemaBuilder(ctx, t.Name.DataSource); err != nil {
		return nil, err
	}
	name := t.Roots[0].Name
	schema, known := p.schemas[name]
	if known {
		return schema, nil
	}
	schema, err := conns.readSchema(ctx, name)
	p.schemas[name] = schema
	return schema, err
}

const onlySQL = "\n  copy_schema() is for MySQL, MariaDB, PostgreSQL and SQLite"

// SchemaSource gives a data source for reading what its tables declare.
func (c *Connections) SchemaSource(ctx context.Context, dataSource string) (connectors.SchemaSource, error) {
	return as[connectors.SchemaSource](ctx, c, dataSource, "has no schema to copy"+onlySQL)
}

// SchemaBuilder gives a data source for building that.
func (c *Connections) SchemaBuilder(ctx context.Context, dataSource string) (connectors.SchemaBuilder, error) {
	return as[connectors.SchemaBuilder](ctx, c, dataSource, "cannot take a schema"+onlySQL)
}

func (c *Connections) readSchema(ctx context.Context, name TableName) (*connectors.TableSchema, error) {
	source, err := c.SchemaSource(ctx, name.DataSource)
	if err != nil {
		return nil, err
	}
	schema, err := source.ReadSchema(ctx, name.Table)
	if errors.Is(err, connectors.ErrNoTable) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the schema of %s: %w", name, err)
	}
	return &schema, nil
}

// ChangedSchema names a table that declares something else than it did for ReadSchemas, if there is one.
func (p *Plan) ChangedSchema(ctx context.Context, conns *Connections) (TableName, bool, error) {
	for name, was := range p.schemas {
		now, err := conns.readSchema(ctx, name)
		if err != nil || !reflect.DeepEqual(now, was) {
			return name, err == nil, err
		}
	}
	return TableName{}, false, nil
}

// project says what has become of each of the source's columns by the time that it is written.
func (t *Target) project(schema connectors.TableSchema, masks masks) {
	root := t.Roots[0]
	schema.Target, schema.Columns, schema.ForeignKeys = t.Name.Table, slices.Clone(schema.Columns), slices.Clone(schema.ForeignKeys)
	for _, field := range t.Table.Columns {
		origin := field.Origin
		isRoots := root.Name == TableName{origin.DataSource, origin.Table}
		if column := schema.Column(origin.Column); column != nil && isRoots {
			column.Field, column.Changed = field.Name, slices.Contains(t.rewritten, unmasked(origin))
			if root.Mask != nil && !column.Changed {
				masks.describe(column, root.Mask.For(column.Name))
			}
		}
	}
	for _, field := range t.Table.Columns { // a step may have set a column anew
		if column := schema.Column(field.Name); column != nil && column.Field == "" && field.Origin.Column == "" {
			column.Field, column.Changed = field.Name, true
		}
	}
	for _, skipped := range t.Write.CopySchema.Skip {
		if name, found := strings.CutPrefix(skipped, schema.Name+"."); found {
			schema.Skipped = append(schema.Skipped, name)
		}
	}
	switch {
	case t.Write.OnDelete != graph.OnDeleteRemove:
		schema.KeepsStale = fmt.Sprintf("under on_delete=%q, %s keeps the rows that the source deletes", t.Write.OnDelete, t.Name.Table)
	case root.Mode == ByKey && !root.Stream.DetectDeletes:
		schema.KeepsStale = fmt.Sprintf("without detect_deletes, %s keeps the rows that the source deletes", t.Name.Table)
	}
	t.Schema = &schema
}

// describe says what the masks of its table do to a column. rule is nil if none picks the whole of it.
func (m masks) describe(column *connectors.ColumnSchema, rule *mask.Rule) {
	nests := column.Kind == connectors.KindAny || column.Kind == connectors.KindObject || column.Kind == connectors.KindArray
	if rule == nil {
		column.ChangedInside = nests
		return
	}
	column.Changed, column.KeepsNotNull = true, rule.Method != graph.MaskNull
	if rule.Method == graph.MaskHash && !nests {
		column.Hash = "HMAC " + m.keys[rule.Mask].Fingerprint()
	}
}

// findParent finds the copy that a foreign key is to refer to: that of its own write_to, or else of another to the same data source.
func (t *Target) findParent(key *connectors.Reference, copies []*Target, flow graph.Flow) {
	root := t.Roots[0].Name
	var parent *Target
	for _, other := range copies {
		isParent := !key.Elsewhere && other.Roots[0].Name == TableName{root.DataSource, key.Parent} && other.Name.DataSource == t.Name.DataSource
		if isParent && (parent == nil || other.Write == t.Write) {
			parent = other
		}
	}
	switch {
	case parent == nil:
		key.Unbuilt = fmt.Sprintf("the flow does not copy %s with its schema", key.Parent)
	case parent.Selective:
		key.Unbuilt = fmt.Sprintf("the flow may leave out rows of %s", key.Parent)
	case flow.Sync == graph.SyncCDC:
		key.Unbuilt = fmt.Sprintf("under only_cdc(), %s lacks its earlier rows", key.Parent)
	case flow.FollowsChanges() && (!t.isLogged() || !parent.isLogged()):
		key.Unbuilt = "its tables are polled, each at its own time"
	default:
		key.Unbuilt = cmp.Or(t.Schema.KeepsStale, parent.Schema.KeepsStale)
	}
	if key.Unbuilt == "" {
		key.Target = parent.Name.Table
	}
}

func (t *Target) isLogged() bool { return t.Roots[0].Mode == ByLog }

// joinColumns fills in [connectors.ColumnSchema.Joined].
func joinColumns(copies []*Target) {
	sets := map[*connectors.ColumnSchema][]*connectors.ColumnSchema{}
	setOf := func(column *connectors.ColumnSchema) []*connectors.ColumnSchema {
		if sets[column] == nil {
			return []*connectors.ColumnSchema{column}
		}
		return sets[column]
	}
	for _, t := range copies {
		for _, key := range t.Schema.ForeignKeys {
			i := slices.IndexFunc(copies, func(other *Target) bool { return other.Name == TableName{t.Name.DataSource, key.Target} })
			for part := 0; i >= 0 && part < min(len(key.Columns), len(key.ParentColumns)); part++ {
				child, parent := t.Schema.Column(key.Columns[part]), copies[i].Schema.Column(key.ParentColumns[part])
				if child == nil || parent == nil || slices.Contains(setOf(child), parent) {
					continue
				}
				merged := slices.Concat(setOf(child), setOf(parent))
				for _, column := range merged {
					sets[column] = merged
				}
			}
		}
	}
	for column, set := range sets {
		for _, other := range set {
			if other != column {
				column.Joined = append(column.Joined, other.Column)
			}
		}
	}
}

// PlanSchemas asks each data source what its part of some targets is to have. All of them have a Schema.
func (c *Connections) PlanSchemas(ctx context.Context, targets []*Target) (map[string]connectors.SchemaPlan, error) {
	specs := map[string][]connectors.TargetSpec{}
	for _, t := range targets {
		specs[t.Name.DataSource] = append(specs[t.Name.DataSource], t.Spec())
	}
	plans := map[string]connectors.SchemaPlan{}
	for dataSource := range specs {
		builder, err := c.SchemaBuilder(ctx, dataSource)
		if err == nil {
			plans[dataSource], err = builder.PlanSchema(ctx, specs[dataSource])
		}
		if err != nil {
			return nil, fmt.Errorf("plan the schema of %s: %w", dataSource, err)
		}
	}
	return plans, nil
}

// SchemaCopies names those of some targets that are written to a data source under copy_schema().
func SchemaCopies(targets []*Target, dataSource string) (tables []string) {
	for _, t := range targets {
		if t.Write.CopySchema != nil && t.Name.DataSource == dataSource {
			tables = append(tables, t.Name.Table)
		}
	}
	return tables
}
