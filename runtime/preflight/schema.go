package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// CheckBuilt refuses a target that lacks an index or a constraint which copy_schema() is to give it, and warns of all that it leaves out.
func CheckBuilt(ctx context.Context, conns *plan.Connections, planned *plan.Plan) connectors.Findings {
	c := &checker{flow: conns.Flow(), conns: conns, plan: planned}
	c.Findings = planned.ReadSchemas(ctx, conns)
	plans := c.checkSchemas(ctx)
	for _, dataSource := range slices.Sorted(maps.Keys(plans)) {
		for _, part := range plans[dataSource].Parts {
			if part.Kind.IsNamed() && !part.Exists {
				c.Refuse(connectors.WithRemedy(fmt.Errorf("%s.%s lacks the %s %s", dataSource, part.Table, part.Kind, part.Name),
					"if the flow is complete, start it again; if that was dropped, create it, or add copy_schema(skip=[%q])", part.SourceName))
			}
		}
	}
	return c.Findings
}

// checkSchemas lists all that copy_schema() will not carry over, and gives its plan for each data source.
func (c *checker) checkSchemas(ctx context.Context) map[string]connectors.SchemaPlan {
	var copies []*plan.Target
	for _, t := range c.plan.Targets {
		if t.Schema == nil {
			continue
		}
		isMade, err := c.isMadeByFlow(ctx, t)
		c.Refuse(err)
		if isMade {
			copies = append(copies, t)
		} else if err == nil {
			c.Warn("%s: copy_schema: %s gets no schema: tap has not made it\n  drop it, or add clean_table()", t.Label, t.Name)
		}
	}
	c.checkSkipped()
	if len(c.Problems) > 0 {
		return nil
	}
	plans, err := c.conns.PlanSchemas(ctx, copies)
	c.Refuse(err)
	var sources []string
	for _, t := range copies {
		for _, note := range plans[t.Name.DataSource].Notes {
			if note.Table == t.Name.Table {
				c.Warn("copy_schema: %s: %s", t.Name, note.Text)
			}
		}
		if source := t.Roots[0].Name.DataSource; !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	for _, source := range sources {
		c.Refuse(c.listOtherObjects(ctx, source))
	}
	return plans
}

func (c *checker) isMadeByFlow(ctx context.Context, t *plan.Target) (bool, error) {
	builder, err := c.conns.SchemaBuilder(ctx, t.Name.DataSource)
	if err != nil || t.Write.Existing == graph.CleanTable {
		return err == nil, err
	}
	sink, err := c.conns.SinkOf(ctx, t)
	if err != nil {
		return false, err
	}
	if found, err := connectors.Inspect(ctx, sink, t.Name.Table); err != nil || !found.Exists {
		return err == nil, err
	}
	mark, err := builder.Mark(ctx, t.Name.Table)
	return mark != "", err
}

func (c *checker) listOtherObjects(ctx context.Context, dataSource string) error {
	source, err := c.conns.SchemaSource(ctx, dataSource)
	if err != nil {
		return err
	}
	objects, err := source.OtherObjects(ctx)
	if len(objects) > 0 {
		c.Warn("copy_schema: these of %s are left out: %s", dataSource, strings.Join(objects, ", "))
	}
	return err
}

// checkSkipped only warns of a name that nothing has, since the source may have dropped that.
func (c *checker) checkSkipped() {
	names := map[*graph.Write][]string{}
	for _, t := range c.plan.Targets {
		if t.Schema != nil {
			for _, name := range t.Schema.Names() {
				names[t.Write] = append(names[t.Write], t.Schema.Name+"."+name)
			}
		}
	}
	for _, step := range c.flow.Steps {
		known, copies := names[step.Write]
		if !copies {
			continue
		}
		for _, name := range step.Write.CopySchema.Skip {
			if !slices.Contains(known, name) {
				c.Warn("%s: copy_schema: skip names %q, and no table has such a column, index or constraint%s", step.Label(), name, spell.Hint(name, known))
			}
		}
	}
}
