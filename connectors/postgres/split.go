package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
)

// samplePages is how much of a table is read to find its cuts.
const samplePages = 400

var _ connectors.Splitter = (*conn)(nil)

// Split cuts at the quantiles of a sample of pages, which needs no statistics
// and works for every type of key.
func (c *conn) Split(ctx context.Context, table connectors.Table, ranges int) (cuts []connectors.Cursor, err error) {
	if len(table.Key) == 0 || table.KeyDeclared || ranges < 2 {
		return nil, nil
	}
	err = c.reading(ctx, c.scans, table, func(s *pgx.Conn, found *definition) error {
		pages := newPager(found, found.Key)
		sample, err := c.sampleKeys(ctx, s, found, pages)
		parts := min(ranges, len(sample))
		for i := 1; i < parts; i++ {
			cuts = append(cuts, pages.encode(cursor{Key: sample[i*len(sample)/parts-1]}))
		}
		return err
	})
	return cuts, err
}

func (c *conn) sampleKeys(ctx context.Context, s *pgx.Conn, found *definition, pages pager) (sample []keyText, err error) {
	size, err := pagesOf(ctx, c.within(s), found.Parts)
	if err != nil {
		return nil, err
	}
	percent := 100 * samplePages / float64(max(size, samplePages))
	query := fmt.Sprintf("SELECT %s FROM %s TABLESAMPLE SYSTEM (%g)%s", pages.operands(), found.source, percent, pages.orderBy())
	err = stream(ctx, s, query, func(cells [][]byte) error {
		key := make(keyText, len(cells))
		for i, cell := range cells {
			key[i] = copyCell(cell)
		}
		sample = append(sample, key)
		return nil
	})
	return sample, err
}

func pagesOf(ctx context.Context, read rowReader, parts []part) (pages int64, err error) {
	err = read(ctx, "SELECT (coalesce(sum(pg_relation_size(oid)), 0) / current_setting('block_size')::int)::int8 FROM unnest($1::oid[]) oid",
		[]any{oidsOf(parts)}, &pages)
	return pages, err
}
