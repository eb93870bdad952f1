package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// countExactlyBelow is the estimate under which a count is cheap enough to take.
const countExactlyBelow = 200_000

func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (next connectors.Cursor, err error) {
	err = sqlsource.ReadAhead(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) (err error) {
		next, err = c.scan(ctx, request, emit)
		return err
	})
	if err != nil {
		return nil, err
	}
	return next, nil
}

func (c *conn) scan(ctx context.Context, request connectors.ScanRequest, emit sqlsource.Emit) (next connectors.Cursor, err error) {
	table := request.Table
	rows := c.newBatcher(ctx, table, request.BatchRows, emit)
	err = c.reading(ctx, c.scans, table, func(s *session, found definition) (err error) {
		switch {
		case request.Range != nil:
			next, err = c.scanRange(s, found, request, rows)
		case len(table.Key) == 0 || table.KeyDeclared || found.ordersTwoWays():
			err = s.stream(wholeTableQuery(table, rows.selectList(table)), rows.add)
		default:
			next, err = scanChunk(s, newPager(found), request, rows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return next, rows.Flush()
}

func wholeTableQuery(table connectors.Table, selectList string) string {
	query := "SELECT " + selectList + " FROM " + quoteName(table.Name)
	if len(table.Key) == 0 {
		return query
	}
	order := make([]string, len(table.Key))
	for i, name := range table.Key {
		order[i] = quoteName(name)
	}
	return query + " ORDER BY " + strings.Join(order, ", ")
}

func scanChunk(s *session, pages pager, request connectors.ScanRequest, rows *batcher) (next connectors.Cursor, err error) {
	if pages, err = pages.endingAt(request.Until); err != nil {
		return nil, err
	}
	query, err := pages.query(rows.selectList(request.Table), request.After, request.ChunkRows)
	if err != nil {
		return nil, err
	}
	count := 0
	err = s.stream(query, func(cells []wire.FieldValue) error {
		if count++; count == request.ChunkRows {
			next = pages.cursorAt(cells)
		}
		return rows.add(cells)
	})
	return next, err
}

// reading runs read where it sees every commit that the log has passed, and the
// table is as expected. Opening the table first holds off DDL until the end, as
// the query itself would, so the check cannot go stale.
func (c *conn) reading(ctx context.Context, tokens sqlsource.Tokens, expected connectors.Table, read func(*session, definition) error) error {
	if c.logInUse.Load() {
		if err := c.awaitLoggedCommits(ctx); err != nil {
			return err
		}
	}
	return c.withToken(ctx, tokens, func(s *session) error {
		found, err := s.beginReading(expected.Name)
		if err != nil {
			return c.explainRead(expected.Name, err)
		}
		if !sqlsource.WithKeyOf(expected, found.Table).Equal(expected) {
			return fmt.Errorf("%s.%s: %w", c.database, expected.Name, connectors.ErrSchemaChanged)
		}
		if err := read(s, found); err != nil {
			return err
		}
		return s.exec("COMMIT")
	})
}

func (s *session) beginReading(table string) (definition, error) {
	if err := s.exec("START TRANSACTION READ ONLY"); err != nil {
		return definition{}, err
	}
	if err := s.openTable(table); err != nil {
		return definition{}, err
	}
	return s.define(table)
}

// openTable fails unless every column of a table can be read.
func (s *session) openTable(table string) error {
	_, err := s.rows("SELECT * FROM " + quoteName(table) + " LIMIT 0")
	return err
}

func (c *conn) Count(ctx context.Context, table string, exact bool) (count int64, err error) {
	err = c.withToken(ctx, c.scans, func(s *session) (err error) {
		count, err = s.count(table, exact)
		return err
	})
	return count, c.explainRead(table, err)
}

func (s *session) count(table string, exact bool) (int64, error) {
	if !exact {
		if estimate, err := firstNumber(s.tableFacts(table, "IFNULL(TABLE_ROWS, 0)")); err != nil || estimate >= countExactlyBelow {
			return estimate, err
		}
	}
	return firstNumber(s.rows("SELECT COUNT(*) FROM " + quoteName(table)))
}

func firstNumber(rows [][]string, err error) (int64, error) {
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}
