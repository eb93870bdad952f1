package control

import (
	"context"

	"tap/runtime/engine"
)

// RowErrors lists the rows that a flow has set aside, whether it runs or not.
func (c *Controller) RowErrors(ctx context.Context, name string) ([]engine.RowError, error) {
	answer, err := c.consultStore(ctx, "errors", name, request{Op: opRowErrors})
	return append([]engine.RowError{}, answer.RowErrors...), err
}

// RetryRows has those rows read again from their sources. A running flow has
// tried them when it returns, and any other does at its next start.
func (c *Controller) RetryRows(ctx context.Context, name string) (tried bool, err error) {
	answer, err := c.consultStore(ctx, "errors", name, request{Op: opRetry})
	if err != nil || !answer.Report.running() {
		return false, err
	}
	return true, c.Wait(ctx, name)
}
