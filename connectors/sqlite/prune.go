package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"tap/connectors"
)

var _ connectors.Pruner = (*conn)(nil)

func (c *conn) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	return c.writeTarget(ctx, func(tx *sql.Tx) error {
		return execAll(ctx, tx, fmt.Sprintf("DELETE FROM %s WHERE %s < %d", quote(table), quote(field), limit))
	})
}
