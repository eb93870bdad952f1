package postgres

import (
	"context"
	"fmt"

	"tap/connectors"
)

var _ connectors.Pruner = (*conn)(nil)

func (c *conn) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	return c.explainWrite(table, c.changeTable(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s < %d", c.qualified(table), quoteName(field), limit)))
}
