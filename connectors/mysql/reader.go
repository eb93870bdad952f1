package mysql

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// reader reads the rows of tables and queries.
type reader struct {
	db        *pool
	serverLog *serverLog
	decoder   *decoder
	zone      *time.Location
	// scans holds a token for each streaming read. Fetches take turns at a token
	// of their own, so that the log never waits behind a load.
	scans, fetches sqlsource.Tokens
}

func (r *reader) Zone() *time.Location { return r.zone }

// countExactlyBelow is the estimate under which a count is cheap enough to take.
const countExactlyBelow = 200_000

func (r *reader) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return sqlsource.ScanAhead(ctx, request, emit, r.scan)
}

func (r *reader) scan(ctx context.Context, request connectors.ScanRequest, emit sqlsource.Emit) (next connectors.Cursor, err error) {
	table := request.Table
	rows := r.decoder.newBatcher(ctx, table, request.BatchRows, emit)
	err = r.reading(ctx, r.scans, table, func(s *session, found definition) (err error) {
		switch {
		case request.Range != nil:
			next, err = r.scanRange(s, found, request, rows)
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
		count++
		if count == request.ChunkRows {
			next = pages.cursorAt(cells)
		}
		return rows.add(cells)
	})
	return next, err
}

// reading runs read where it sees every commit that the log has passed, and the
// table is as expected. Opening the table first holds off DDL until the end, as
// the query itself would, so the check cannot go stale.
func (r *reader) reading(ctx context.Context, tokens sqlsource.Tokens, expected connectors.Table, read func(*session, definition) error) error {
	if r.serverLog.inUse.Load() {
		if err := r.serverLog.awaitLoggedCommits(ctx); err != nil {
			return err
		}
	}
	return r.db.withToken(ctx, tokens, func(s *session) error {
		found, err := s.beginReading(expected.Name)
		if err != nil {
			return r.db.explainRead(expected.Name, err)
		}
		if !sqlsource.WithKeyOf(expected, found.Table).Equal(expected) {
			return fmt.Errorf("%s.%s: %w", r.db.database, expected.Name, connectors.ErrSchemaChanged)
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

func (r *reader) Count(ctx context.Context, table string, exact bool) (count int64, err error) {
	err = r.db.withToken(ctx, r.scans, func(s *session) (err error) {
		count, err = s.count(table, exact)
		return err
	})
	return count, r.db.explainRead(table, err)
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

// sparsestKeys is how many integers to a row a key may span and still be taken
// for evenly spread. Past that, one stray key could leave a single range with every row.
const sparsestKeys = 4

func (r *reader) Split(ctx context.Context, table connectors.Table, ranges int) (cuts []connectors.Cursor, err error) {
	if len(table.Key) == 0 || table.KeyDeclared || ranges < 2 {
		return nil, nil
	}
	err = r.reading(ctx, r.scans, table, func(s *session, found definition) error {
		if found.ordersTwoWays() {
			return nil
		}
		rows, err := s.count(table.Name, false)
		if err != nil || rows < 2 {
			return err
		}
		found.Columns = slices.DeleteFunc(found.Columns, func(c connectors.Column) bool { return !slices.Contains(found.Key, c.Name) })
		pages, parts := newPager(found), min(int64(ranges), rows)
		if cuts, err = splitByArithmetic(s, pages, rows, parts); cuts != nil || err != nil {
			return err
		}
		keyList := r.decoder.newBatcher(ctx, found.Table, 1, nil).selectList(found.Table)
		cuts, err = splitByOffsets(s, pages, keyList, rows, parts)
		return err
	})
	return cuts, err
}

// splitByArithmetic gives nil unless the key is one integer with few gaps.
func splitByArithmetic(s *session, pages pager, rows, parts int64) (cuts []connectors.Cursor, err error) {
	key := pages.parts[0]
	if len(pages.parts) > 1 || key.descending || !strings.HasSuffix(key.native.Name, "int") || key.column.Kind != connectors.KindInt {
		return nil, nil
	}
	ends, err := s.rows(fmt.Sprintf("SELECT IFNULL(MIN(%s), 0), IFNULL(MAX(%[1]s), 0) FROM %s", key.quoted, pages.table))
	if err != nil {
		return nil, err
	}
	var first, span big.Int
	first.SetString(ends[0][0], 10)
	span.SetString(ends[0][1], 10)
	span.Sub(&span, &first)
	if !span.IsInt64() || span.Int64()/sparsestKeys > rows || span.Int64() < parts-1 {
		return nil, nil
	}
	step := (span.Int64() + 1) / parts
	for i := int64(1); i < parts; i++ {
		last := new(big.Int).Add(&first, big.NewInt(i*step-1))
		cuts = append(cuts, pages.cursorOf([][]byte{last.Append(nil, 10)}))
	}
	return cuts, nil
}

// splitByOffsets has the server walk the key's index once, and send only the keys at the cuts.
func splitByOffsets(s *session, pages pager, keyList string, rows, parts int64) (cuts []connectors.Cursor, err error) {
	var last connectors.Cursor
	for range parts - 1 {
		query, err := pages.query(keyList, last, 1)
		if err != nil {
			return nil, err
		}
		last = nil
		err = s.stream(fmt.Sprintf("%s OFFSET %d", query, rows/parts-1), func(cells []wire.FieldValue) error {
			last = pages.cursorAt(cells)
			return nil
		})
		if err != nil || last == nil { // the estimate was too high
			return cuts, err
		}
		cuts = append(cuts, last)
	}
	return cuts, nil
}
