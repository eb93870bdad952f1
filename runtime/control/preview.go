package control

import (
	"context"
	"io"
	"log/slog"
	"slices"

	"tap/internal/rowtext"
	"tap/runtime/graph"
	"tap/runtime/preview"
)

// Preview works out the first rows that a flow would write, whether it is saved
// or not. log takes what its scripts log, and the connectors' warnings.
func (c *Controller) Preview(ctx context.Context, flow graph.Flow, options preview.Options, log io.Writer) (preview.Result, error) {
	reading := flow
	reading.Steps = slices.DeleteFunc(slices.Clone(flow.Steps), func(step graph.Step) bool { return step.Write != nil })
	if roles := c.home.CheckRoles(reading); roles.Err() != nil {
		return preview.Result{}, roles.Err()
	}
	logger := rowtext.Logger(log, slog.LevelInfo)
	return preview.Run(ctx, flow, c.home.Reader(logger), logger, options)
}
