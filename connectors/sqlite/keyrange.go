package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func (rd *reader) Zone() *time.Location { return rd.zone }

func (rd *reader) LooselyTyped() {}

// IsIndexed asks the planner, which also sees through a view.
func (rd *reader) IsIndexed(ctx context.Context, table connectors.Table, field string) (indexed bool, err error) {
	r, err := rd.newKeyRange(table, connectors.KeyRange{Field: field})
	if err != nil {
		return false, err
	}
	err = rd.db.read(ctx, func(tx *sql.Tx) error {
		if _, err := rd.expectShape(ctx, tx, table); err != nil {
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

func (rd *reader) scanRange(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	r, err := rd.newKeyRange(request.Table, *request.Range)
	if err != nil {
		return nil, err
	}
	rd.db.bookmarked.Store(true)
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
		if err := rd.readRange(ctx, r, &at, left, cmp.Or(request.BatchRows, defaultBatchRows), count); err != nil {
			return nil, err
		}
		if left == 0 {
			return at.cursor(), nil
		}
		more = at.stage == stageNulls
		if more {
			at, err = rd.survey(ctx, r)
			more = !at.lowest.IsNull()
		}
	}
	return nil, err
}

// readRange emits up to limit rows of one stage, and moves at.
func (rd *reader) readRange(ctx context.Context, r keyRange, at *rangePlace, limit, batchRows int, emit func([]connectors.Record) error) error {
	var rows *result
	err := rd.stream(ctx, newDecoder(r.table, rd.zone), batchRows, emit, func(ctx context.Context, tx *sql.Tx) *result {
		if _, err := rd.expectShape(ctx, tx, r.table); err != nil {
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
	at.after = storedValues(rows.cells[len(r.table.Columns):])
	if at.stage == stageStored {
		at.lowest = at.after[0]
	}
	return nil
}

// survey reads only the range's values, to choose the stage that follows the
// nulls. Its lowest is null if there are none.
func (rd *reader) survey(ctx context.Context, r keyRange) (at rangePlace, err error) {
	at.stage = stageStored
	err = rd.readTable(ctx, func(tx *sql.Tx) error {
		if _, err := rd.expectShape(ctx, tx, r.table); err != nil {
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
	p.highest = stored
	if p.lowest.IsNull() {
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

// keyRange writes the queries that read a table by a replication key.
type keyRange struct {
	table connectors.Table
	// field is the replication key as an expression on the table aliased t.
	field string
	from  connectors.Value
	// zone is that of the field's zoneless text.
	zone *time.Location
}

func (rd *reader) newKeyRange(table connectors.Table, keys connectors.KeyRange) (keyRange, error) {
	r := keyRange{table: table.Keeping(keys.Field), field: "t." + quote(keys.Field), from: keys.From, zone: rd.zone}
	i := connectors.ColumnIndex(table.Columns, keys.Field)
	if i < 0 {
		return r, fmt.Errorf("%s has no column %q to be the replication key", table.Name, keys.Field)
	}
	column := table.Columns[i]
	switch {
	case isJSON(column.Native):
		return r, connectors.WithRemedy(fmt.Errorf("%s.%s is of type JSON, which cannot be a replication key", table.Name, column.Name),
			"choose a date-time or a number that grows whenever a row changes")
	case column.Kind.IsNumber() && affinityOf(column.Native) <= affinityText:
		r.field = "CAST(" + r.field + " AS NUMERIC)" // rounds long numbers, so some rows are read again
	case column.Kind == connectors.KindInstant:
		r.zone = time.UTC
	}
	if r.from.Kind().IsDate() {
		if column.Kind == connectors.KindDate {
			r.from = connectors.Date(r.from.In(rd.zone))
		}
		r.from = connectors.Instant(r.from.In(rd.zone))
	}
	return r, nil
}

// parameters collects a query's stored values.
type parameters []connectors.Value

func (p *parameters) add(stored connectors.Value) string {
	*p = append(*p, stored)
	return "?" + strconv.Itoa(len(*p))
}

func (r keyRange) moment(p *parameters) string {
	return fmt.Sprintf("%s(%s, %s)", momentFunction, r.field, p.add(zoneArgument(r.zone)))
}

// spans are conditions, each of which an index can serve, for the values at or
// past from and for those of another sort. Numbers sort before text, and dates
// are text that starts with a digit.
func (r keyRange) spans(p *parameters) []string {
	switch kind := r.from.Kind(); {
	case kind == connectors.KindNull:
		return []string{r.field + " IS NOT NULL"}
	case kind.IsNumber():
		return []string{fmt.Sprintf("%s >= +CAST(%s AS NUMERIC)", r.field, p.add(plain(r.from)))}
	case kind.IsDate():
		// No zone's calendar is more than a day behind UTC.
		firstDay := p.add(connectors.Text(r.from.Time().AddDate(0, 0, -1).Format(time.DateOnly)))
		notOlder := fmt.Sprintf(" AND coalesce(%s >= %s, TRUE)", r.moment(p), p.add(connectors.Int(r.from.UnixMicro())))
		return []string{r.field + " < '1900-'" + notOlder, r.field + " >= " + firstDay + notOlder}
	default:
		return []string{
			r.field + " <= ''",
			fmt.Sprintf("%s >= '0' AND %[1]s < ':' AND %s IS NOT NULL", r.field, r.moment(p)),
			r.field + " >= " + p.add(plain(r.from)),
		}
	}
}

// surveyQuery lists the range's values in their stored order.
func (r keyRange) surveyQuery(p *parameters) string {
	return sqltarget.List(r.spans(p), " UNION ALL ", func(span string) string {
		return fmt.Sprintf("SELECT +%s FROM %s t WHERE %s", r.field, quote(r.table.Name), span)
	}) + " ORDER BY 1"
}

// pageQuery selects the columns, followed by what orders the rows.
func (r keyRange) pageQuery(p *parameters, at rangePlace, limit int) string {
	var order, where []string
	switch at.stage {
	case stageNulls:
		where = []string{r.field + " IS NULL"}
	case stageStored:
		order = []string{r.field}
		where = []string{r.field + " >= " + p.add(at.lowest), r.field + " <= " + p.add(at.highest)}
	default:
		order = []string{fmt.Sprintf("coalesce(%s, -1e300)", r.moment(p)), r.field}
	}
	for _, name := range r.table.Key {
		order = append(order, "t."+quote(name))
	}
	if len(at.after) == len(order) && len(order) > 0 {
		where = append(where, beyond(p, order, at.after))
	}
	if at.stage != stageNulls {
		where = append(where, strings.Join(r.spans(p), " OR "))
	}
	if !at.newest.IsNull() {
		where = append(where, fmt.Sprintf("coalesce(%s <= %s, TRUE)", r.moment(p), p.add(at.newest)))
	}
	selected := strings.Join(slices.Concat([]string{wantedList(r.table)}, order), ", +")
	query := fmt.Sprintf("SELECT %s FROM %s t WHERE (%s)", selected, quote(r.table.Name), strings.Join(where, ") AND ("))
	if len(order) > 0 {
		query += " ORDER BY " + strings.Join(order, ", ")
	}
	return query + " LIMIT " + strconv.Itoa(limit)
}

// beyond is the condition for rows after last, whose parts may be null.
func beyond(p *parameters, order []string, last []connectors.Value) string {
	value := p.add(last[0])
	later := order[0] + " > " + value
	if last[0].IsNull() {
		later = order[0] + " IS NOT " + value
	}
	if len(order) == 1 {
		return later
	}
	return fmt.Sprintf("%s OR %s IS %s AND (%s)", later, order[0], value, beyond(p, order[1:], last[1:]))
}
