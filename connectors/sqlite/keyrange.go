package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"tap/connectors"
)

var _ interface {
	connectors.LooselyTyped
	connectors.Zoned
} = (*conn)(nil)

func (c *conn) Zone() *time.Location { return c.zone }

func (c *conn) LooselyTyped() {}

// IsIndexed asks the planner, which also sees through a view.
func (c *conn) IsIndexed(ctx context.Context, table connectors.Table, field string) (indexed bool, err error) {
	r, err := c.newKeyRange(table, connectors.KeyRange{Field: field})
	if err != nil {
		return false, err
	}
	err = c.read(ctx, func(tx *sql.Tx) error {
		if _, err := c.expectShape(ctx, tx, table); err != nil {
			return err
		}
		plan, err := queryAll(ctx, tx, func(detail *string) []any { return []any{new(int), new(int), new(int), detail} },
			"EXPLAIN QUERY PLAN SELECT 1 FROM "+quote(table.Name)+" t WHERE "+r.field+" >= 0 ORDER BY "+r.field)
		indexed = !slices.ContainsFunc(plan, func(step string) bool { return strings.Contains(step, "B-TREE FOR ORDER BY") })
		return err
	})
	return indexed, err
}

// The stages of a scan by a replication key. After the nulls comes one of the other two.
const (
	stageNulls = iota
	// stageStored follows the stored order, which an index can give.
	stageStored
	// stageMoments sorts by instant, for dates whose spellings are out of order as text.
	stageMoments
)

// rangePlace is where such a scan goes on.
type rangePlace struct {
	stage int64
	// lowest is the stored value that stageStored goes on from.
	lowest connectors.Value
	// highest and newest are the last stored value and the latest instant when the
	// order was surveyed. Rows written since are left to the next scan.
	highest, newest connectors.Value
	// after is what orders the last row read, if any.
	after []connectors.Value
}

func (p rangePlace) cursor() connectors.Cursor {
	return place{after: append([]connectors.Value{connectors.Int(p.stage), p.lowest, p.highest, p.newest}, p.after...)}.cursor()
}

func parseRangeCursor(cursor connectors.Cursor) (rangePlace, error) {
	at, err := parseCursor(cursor)
	switch {
	case err != nil || len(cursor) == 0:
		return rangePlace{}, err
	case len(at.after) < 5:
		return rangePlace{}, needsReset(errors.New("the saved place in the table is not one by a replication key"))
	default:
		return rangePlace{at.after[0].Int(), at.after[1], at.after[2], at.after[3], at.after[4:]}, nil
	}
}

func (c *conn) scanRange(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	r, err := c.newKeyRange(request.Table, *request.Range)
	if err != nil {
		return nil, err
	}
	c.bookmarked.Store(true)
	at, err := parseRangeCursor(request.After)
	left := cmp.Or(request.ChunkRows, math.MaxInt)
	if len(r.table.Key) == 0 {
		left = math.MaxInt
	}
	count := func(batch []connectors.Record) error {
		left -= len(batch)
		return emit(batch)
	}
	for more := true; more && err == nil; {
		if err := c.readRange(ctx, r, &at, left, cmp.Or(request.BatchRows, defaultBatchRows), count); err != nil {
			return nil, err
		}
		if left == 0 {
			return at.cursor(), nil
		}
		if more = at.stage == stageNulls; more {
			at, err = c.survey(ctx, r)
			more = !at.lowest.IsNull()
		}
	}
	return nil, err
}

// readRange emits up to limit rows of one stage, and moves at.
func (c *conn) readRange(ctx context.Context, r keyRange, at *rangePlace, limit, batchRows int, emit func([]connectors.Record) error) error {
	var rows *result
	err := c.stream(ctx, c.newDecoder(r.table), batchRows, emit, func(ctx context.Context, tx *sql.Tx) *result {
		if _, err := c.expectShape(ctx, tx, r.table); err != nil {
			return &result{err: err}
		}
		var p parameters
		query := r.pageQuery(&p, *at, limit)
		rows = runQuery(ctx, tx, query, arguments(p)...)
		return rows
	})
	if err != nil {
		return err
	}
	if at.after = storedValues(rows.cells[len(r.table.Columns):]); at.stage == stageStored {
		at.lowest = at.after[0]
	}
	return nil
}

// survey reads only the range's values, to choose the stage that follows the
// nulls. Its lowest is null if there are none.
func (c *conn) survey(ctx context.Context, r keyRange) (at rangePlace, err error) {
	at.stage = stageStored
	err = c.readTable(ctx, func(tx *sql.Tx) error {
		if _, err := c.expectShape(ctx, tx, r.table); err != nil {
			return err
		}
		var p parameters
		query := r.surveyQuery(&p)
		rows := runQuery(ctx, tx, query, arguments(p)...)
		for rows.next() {
			if stored := rows.cells[0].Value; !stored.Equal(at.highest) {
				at.note(stored, r.zone)
			}
		}
		return rows.close()
	})
	return at, err
}

// note takes the next value in the stored order.
func (p *rangePlace) note(stored connectors.Value, zone *time.Location) {
	if p.highest = stored; p.lowest.IsNull() {
		p.lowest = stored
	}
	micros, isDate := momentOf(stored.Text(), zone)
	switch {
	case !isDate || stored.Kind() != connectors.KindText:
	case p.newest.IsNull() || micros >= p.newest.Int():
		p.newest = connectors.Int(micros)
	default:
		p.stage = stageMoments
	}
}
