package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"tap/connectors"
)

// Split walks the key's index once. Rows with a null in their key fall into the first range.
func (c *conn) Split(ctx context.Context, table connectors.Table, ranges int) (bounds []connectors.Cursor, err error) {
	if len(table.Key) == 0 || table.KeyDeclared {
		return nil, nil
	}
	count, err := c.Count(ctx, table.Name, false)
	if err != nil || count < int64(ranges) {
		return nil, err
	}
	err = c.readTable(ctx, func(tx *sql.Tx) error {
		s, err := c.expectShape(ctx, tx, table)
		bounds = nil
		for at := (place{pastNulls: true}); err == nil && len(bounds) < ranges-1; {
			rows := runQuery(ctx, tx, fmt.Sprintf("%s LIMIT 1 OFFSET %d", s.pageQuery(nil, at), count/int64(ranges)-1), at.arguments()...)
			if !rows.next() {
				return rows.close()
			}
			at.after = storedValues(rows.cells)
			bounds, err = append(bounds, at.cursor()), rows.close()
		}
		return err
	})
	return bounds, err
}
