package mongodb

import (
	"context"

	"tap/connectors"
)

var _ connectors.MarkingSink = (*conn)(nil)

func (c *conn) Mark(ctx context.Context, table string) (string, error) {
	info, err := lookUp(ctx, c.db, table)
	if info == nil {
		return "", c.explain(err)
	}
	return info.uuid(), nil
}
