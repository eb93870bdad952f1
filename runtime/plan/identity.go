package plan

import (
	"context"
	"fmt"

	"tap/connectors"
	"tap/runtime/graph"
)

// Ref identifies a table by its database rather than by its data source's name.
func (c *Connections) Ref(ctx context.Context, name TableName) (graph.TableRef, error) {
	identity, err := c.Identity(ctx, name.DataSource)
	return graph.TableRef{Database: identity, Table: name.Table}, err
}

// Identity says which database a data source leads to.
func (c *Connections) Identity(ctx context.Context, dataSource string) (connectors.Identity, error) {
	conn, err := c.Conn(ctx, dataSource)
	if err != nil {
		return connectors.Identity{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	identity, known := c.identities[dataSource]
	if !known {
		if identity, err = conn.Identity(ctx); err != nil {
			return identity, fmt.Errorf("%s: %w", dataSource, err)
		}
		c.identities[dataSource] = identity
	}
	return identity, nil
}

// CheckLoops refuses each target that the flow reads, or would pick up by a
// table_re, under whatever data source's name.
func (c *Connections) CheckLoops(ctx context.Context, p *Plan) connectors.Findings {
	var findings connectors.Findings
	for _, target := range p.Targets {
		findings.Add(target.Label, connectors.Problem(c.checkLoop(ctx, target.Name)))
	}
	return findings
}

func (c *Connections) checkLoop(ctx context.Context, target TableName) error {
	written, err := c.Identity(ctx, target.DataSource)
	if err != nil {
		return err
	}
	for _, step := range c.flow.Steps {
		dataSource, reads := readsTable(step, target.Table)
		if !reads {
			continue
		}
		if read, err := c.Identity(ctx, dataSource); err != nil {
			return err
		} else if read == written {
			return connectors.WithRemedy(fmt.Errorf("the flow would feed its own source: it writes %s, and its %s reads that table", target, step.Method()),
				"write to another table or database")
		}
	}
	return nil
}

func readsTable(step graph.Step, table string) (dataSource string, reads bool) {
	switch {
	case step.Lookup != nil:
		return step.Lookup.DataSource, step.Lookup.Table == table
	case step.Read == nil:
		return "", false
	default:
		return step.Read.DataSource, step.Read.Takes(table)
	}
}
