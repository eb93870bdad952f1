package control

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// hold is something on a server that keeps a log for only one reader.
type hold struct{ server, name string }

// checkHolds refuses a flow that would share a hold with another saved flow, or
// with itself. Each would let go of changes that the other has not read.
func (c *Controller) checkHolds(ctx context.Context, flow graph.Flow) error {
	const remedy = "a slot serves one reader: use a data source that names another, or none, so that the flow makes its own"
	holds := c.holdsOf(ctx, flow)
	for i, h := range holds {
		if slices.Contains(holds[:i], h) {
			return connectors.WithRemedy(fmt.Errorf("two of the flow's data sources name %s", h.name), remedy)
		}
	}
	if holds == nil {
		return nil
	}
	others, _ := c.home.Flows() // an unreadable flow does not run
	for _, other := range others {
		if other.ID == flow.ID {
			continue
		}
		for _, h := range c.holdsOf(ctx, other) {
			if slices.Contains(holds, h) {
				return connectors.WithRemedy(fmt.Errorf("the flow %q already reads %s", other.Name, h.name), remedy)
			}
		}
	}
	return nil
}

// holdsOf passes over a source that cannot be reached, which other checks report.
func (c *Controller) holdsOf(ctx context.Context, flow graph.Flow) (holds []hold) {
	conns := plan.NewConnections(flow, c.connector())
	defer func() { _ = conns.Close() }() // nothing was written
	for _, name := range c.retainingSources(flow) {
		conn, err := conns.Conn(ctx, name)
		if err != nil || conn.(connectors.Retainer).SharedHold() == "" {
			continue
		}
		identity, err := conns.Identity(ctx, name)
		if planned, _ := plan.Build(ctx, flow, conns); err == nil && planned.LogTables(name) != nil {
			holds = append(holds, hold{identity.Server, conn.(connectors.Retainer).SharedHold()})
		}
	}
	return holds
}
