package sqlite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// keyRange writes the queries that read a table by a replication key.
type keyRange struct {
	table connectors.Table
	// field is the replication key as an expression on the table aliased t.
	field string
	from  connectors.Value
	// zone is that of the field's zoneless text.
	zone *time.Location
}

func (c *conn) newKeyRange(table connectors.Table, keys connectors.KeyRange) (keyRange, error) {
	r := keyRange{table: table.Keeping(keys.Field), field: "t." + quote(keys.Field), from: keys.From, zone: c.zone}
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
			r.from = connectors.Date(r.from.In(c.zone))
		}
		r.from = connectors.Instant(r.from.In(c.zone))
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
