package mysql

import (
	"context"
	"fmt"

	"tap/connectors"
)

var _ connectors.Pruner = (*conn)(nil)

func (c *conn) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	return c.changeTable(ctx, table, "SELECT, DELETE", fmt.Sprintf("DELETE FROM %s WHERE %s < %d", quoteName(table), quoteName(field), limit))
}
