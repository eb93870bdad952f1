package mysql

import (
	"context"
	"errors"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

var _ interface {
	connectors.MarkingSink
	connectors.DropChecker
} = (*conn)(nil)

func (c *conn) Mark(ctx context.Context, table string) (mark string, err error) {
	err = c.with(ctx, func(s *session) error {
		rows, err := s.tableFacts(table, "TABLE_COMMENT")
		if len(rows) > 0 {
			mark = sqltarget.FindMark(rows[0][0])
		}
		return err
	})
	return mark, err
}

// CheckDrop passes over views, which do not keep a table from being dropped, and work again once it is back.
func (c *conn) CheckDrop(ctx context.Context, table string) error {
	rows, err := c.rows(ctx, `SELECT CONCAT('the foreign key ', CONSTRAINT_NAME, ' of ', TABLE_NAME) FROM information_schema.REFERENTIAL_CONSTRAINTS
		WHERE UNIQUE_CONSTRAINT_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME = `+quoteText(table)+`
			AND (CONSTRAINT_SCHEMA <> DATABASE() OR TABLE_NAME <> REFERENCED_TABLE_NAME)`)
	if err != nil {
		return err
	}
	return errors.Join(sqltarget.ErrDependents(table, slices.Concat(rows...)), c.checkPrivileges(ctx, table, [2]string{"DROP", "DROP TABLE %s"}))
}
