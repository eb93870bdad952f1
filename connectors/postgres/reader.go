package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

// reader reads the rows of tables and queries.
type reader struct {
	db      *pool
	catalog *catalog
	zone    *time.Location
	// scans holds a token for each streaming read. Fetches take turns at a token
	// of their own, because a scan's emit may be waiting for one.
	scans, fetches sqlsource.Tokens
}

func (r *reader) Zone() *time.Location { return r.zone }

// countExactlyBelow is the estimate under which a count is cheap enough to take.
const countExactlyBelow = 200_000

func (r *reader) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return sqlsource.ScanAhead(ctx, request, emit, r.scan)
}

func (r *reader) scan(ctx context.Context, request connectors.ScanRequest, emit sqlsource.Emit) (next connectors.Cursor, err error) {
	if request.Range != nil {
		request.Table = request.Table.Keeping(request.Range.Field)
	}
	table := request.Table
	rows := r.newBatcher(table, request.BatchRows, emit)
	err = r.reading(ctx, r.scans, table, func(s *pgx.Conn, found *definition) (err error) {
		switch {
		case request.Range != nil:
			next, err = r.scanRange(ctx, s, found, request, rows)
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
func (r *reader) reading(ctx context.Context, tokens sqlsource.Tokens, expected connectors.Table, read func(*pgx.Conn, *definition) error) error {
	err := r.db.readWithToken(ctx, tokens, func(s *pgx.Conn) error {
		if err := execute(ctx, s, "SELECT FROM ONLY "+r.db.qualified(expected.Name)+" LIMIT 0"); err != nil {
			return err
		}
		found, err := r.catalog.describe(ctx, r.db.within(s), expected.Name)
		if err != nil {
			return err
		}
		if !sqlsource.WithKeyOf(expected, found.Table).Equal(expected) {
			return fmt.Errorf("%s: %w", r.db.label(expected.Name), connectors.ErrSchemaChanged)
		}
		if err := findOperators(ctx, s, &found, expected.Key); err != nil {
			return err
		}
		return read(s, &found)
	})
	return r.db.explainRead(expected.Name, err)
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

func (r *reader) Count(ctx context.Context, table string, exact bool) (count int64, err error) {
	err = r.db.readWithToken(ctx, r.scans, func(s *pgx.Conn) error {
		found, err := r.catalog.describe(ctx, r.db.within(s), table)
		if err != nil {
			return err
		}
		if !exact {
			planned, err := explain(ctx, s, "SELECT FROM "+found.source)
			count = int64(planned.Rows)
			if err != nil || count >= countExactlyBelow {
				return err
			}
		}
		return classify(s.QueryRow(ctx, "SELECT count(*) FROM "+found.source).Scan(&count))
	})
	return count, r.db.explainRead(table, err)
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

// samplePages is how much of a table is read to find its cuts.
const samplePages = 400

// Split cuts at the quantiles of a sample of pages, which needs no statistics
// and works for every type of key.
func (r *reader) Split(ctx context.Context, table connectors.Table, ranges int) (cuts []connectors.Cursor, err error) {
	if len(table.Key) == 0 || table.KeyDeclared || ranges < 2 {
		return nil, nil
	}
	err = r.reading(ctx, r.scans, table, func(s *pgx.Conn, found *definition) error {
		pages := newPager(found, found.Key)
		sample, err := r.sampleKeys(ctx, s, found, pages)
		parts := min(ranges, len(sample))
		for i := 1; i < parts; i++ {
			cuts = append(cuts, pages.encode(cursor{Key: sample[i*len(sample)/parts-1]}))
		}
		return err
	})
	return cuts, err
}

func (r *reader) sampleKeys(ctx context.Context, s *pgx.Conn, found *definition, pages pager) (sample []keyText, err error) {
	size, err := pagesOf(ctx, r.db.within(s), found.Parts)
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

// batcher turns the rows of a result into batches of records.
type batcher struct {
	sqlsource.Batches
	table   connectors.Table
	decoder *column.Decoder
}

func (r *reader) newBatcher(table connectors.Table, limit int, emit func([]connectors.Record) error) *batcher {
	return &batcher{table: table, decoder: column.NewDecoder(table.Columns, r.zone), Batches: sqlsource.Batches{Limit: limit, Emit: emit}}
}

// add takes a row with a cell for each column.
func (b *batcher) add(cells [][]byte) error {
	row, err := b.decoder.Row(cells)
	if err != nil {
		return b.explainRow(cells, err)
	}
	return b.Append(row)
}

func (b *batcher) explainRow(cells [][]byte, cause error) error {
	where, row := b.table.Name, ""
	if indexes, err := sqlsource.KeyIndexes(b.table); err == nil {
		key := make(connectors.Key, len(indexes))
		for i, index := range indexes {
			key[i], _ = b.decoder.Value(index, cells[index]) // at worst, this is the value at fault
		}
		row = key.Describe(b.table.Key)
		where += ", row " + row
	}
	return connectors.WithRemedy(connectors.Quoting(fmt.Errorf("%s: %w", where, cause), row), "change that value, or read the column through a view that casts it to text")
}

// selectAll starts a query for a table's columns.
func (d *definition) selectAll(table connectors.Table) string {
	list := make([]string, len(table.Columns))
	for i, described := range table.Columns {
		list[i] = "NULL"
		if !table.Omits(described.Name) {
			list[i] = quoteName(described.Name)
		}
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + d.source
}
