package control

import (
	"context"
	"errors"

	"tap/runtime/diagram"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// statusUnsaved is shown for a flow that is not saved as it stands.
const statusUnsaved = "unsaved"

// Diagram describes a flow, which need be neither saved nor complete. The
// warnings say what its data sources could not tell, and what a save would refuse.
func (c *Controller) Diagram(ctx context.Context, flow graph.Flow) (picture diagram.Diagram, warnings []string, err error) {
	status := Status{Status: statusUnsaved}
	saved, err := c.home.Flow(flow.Name)
	if flow.ID = saved.ID; err == nil && identical(saved, flow) {
		status, err = c.Status(ctx, saved.ID)
	}
	if err != nil && !errors.Is(err, home.ErrNotFound) {
		return picture, nil, err
	}
	picture = diagram.Of(flow, status.Status, status.Steps)
	warnings = picture.Survey(ctx, flow, c.connector())
	return picture, warnings, ctx.Err()
}
