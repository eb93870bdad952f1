package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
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
	if request.Range != nil {
		request.Table = request.Table.Keeping(request.Range.Field)
	}
	table := request.Table
	rows := c.newBatcher(table, request.BatchRows, emit)
	err = c.reading(ctx, c.scans, table, func(s *pgx.Conn, found *definition) (err error) {
		switch {
		case request.Range != nil:
			next, err = c.scanRange(ctx, s, found, request, rows)
		case len(table.Key) == 0 || table.KeyDeclared:
			err = stream(ctx, s, found.selectAll(table)+newPager(found, table.Key).orderBy(), rows.add)
		default:
			next, err = scanChunk(ctx, s, found, request, rows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return next, rows.Flush()
}

func scanChunk(ctx context.Context, s *pgx.Conn, found *definition, request connectors.ScanRequest, rows *batcher) (connectors.Cursor, error) {
	pages := newPager(found, found.Key)
	after, err := pages.decode(request.After)
	if err != nil {
		return nil, err
	}
	until, err := pages.decode(request.Until)
	if err != nil {
		return nil, err
	}
	query := found.selectAll(request.Table) + where(pages.after(after.Key), pages.upTo(until.Key)) + pages.orderBy()
	last, _, err := pages.read(ctx, s, query, request.ChunkRows, rows)
	return pages.encode(cursor{Key: last}), err
}

// reading runs read where the table is as expected. Opening the table first
// holds off DDL until the end, as the query itself would, so the check cannot go
// stale. Each statement has a snapshot of its own: one from before the lock
// would see a rewritten table as empty.
func (c *conn) reading(ctx context.Context, tokens sqlsource.Tokens, expected connectors.Table, read func(*pgx.Conn, *definition) error) error {
	err := c.viewWithToken(ctx, tokens, func(s *pgx.Conn) error {
		if err := execute(ctx, s, "SELECT FROM ONLY "+c.qualified(expected.Name)+" LIMIT 0"); err != nil {
			return err
		}
		found, err := c.define(ctx, c.within(s), expected.Name)
		if err != nil {
			return err
		}
		if !sqlsource.WithKeyOf(expected, found.Table).Equal(expected) {
			return fmt.Errorf("%s: %w", c.label(expected.Name), connectors.ErrSchemaChanged)
		}
		if err := findOperators(ctx, s, &found, expected.Key); err != nil {
			return err
		}
		return read(s, &found)
	})
	return c.explainRead(expected.Name, err)
}

// findOperators puts the schemas of the columns' types on the transaction's
// search path. Otherwise a type such as citext would be sorted by its own rules
// but compared as text, and paging would skip rows.
func findOperators(ctx context.Context, s *pgx.Conn, found *definition, columns []string) error {
	var schemas []string
	for _, name := range columns {
		if base := found.attribute(name).Type; !column.IsBuiltIn(base.Name) && !base.Enum && !slices.Contains(schemas, base.Schema) {
			schemas = append(schemas, base.Schema)
		}
	}
	if schemas == nil {
		return nil
	}
	return execute(ctx, s, "SELECT set_config('search_path', current_setting('search_path') || "+quoteText(", "+strings.Join(schemas, ", "))+", true)")
}

func (c *conn) Count(ctx context.Context, table string, exact bool) (count int64, err error) {
	err = c.viewWithToken(ctx, c.scans, func(s *pgx.Conn) error {
		found, err := c.define(ctx, c.within(s), table)
		if err != nil {
			return err
		}
		if !exact {
			planned, err := explain(ctx, s, "SELECT FROM "+found.source)
			if count = int64(planned.Rows); err != nil || count >= countExactlyBelow {
				return err
			}
		}
		return classify(s.QueryRow(ctx, "SELECT count(*) FROM "+found.source).Scan(&count))
	})
	return count, c.explainRead(table, err)
}

// planNode is a step of the server's plan for a query.
type planNode struct {
	Type   string     `json:"Node Type"`
	Rows   float64    `json:"Plan Rows"`
	Inputs []planNode `json:"Plans"`
}

func explain(ctx context.Context, s *pgx.Conn, query string) (planNode, error) {
	var plans [1]struct{ Plan planNode }
	err := s.QueryRow(ctx, "EXPLAIN (FORMAT JSON) "+query).Scan(&plans)
	return plans[0].Plan, classify(err)
}
