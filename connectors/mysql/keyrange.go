package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/column"
)

// IsIndexed asks the optimizer, which also sees through a view. A user who may
// read a view but not its tables gets no answer.
func (r *reader) IsIndexed(ctx context.Context, table connectors.Table, field string) (bool, error) {
	if _, err := replicationKey(table, field); err != nil {
		return false, err
	}
	plan, err := r.db.rows(ctx, fmt.Sprintf("EXPLAIN FORMAT=TRADITIONAL SELECT %s FROM %s ORDER BY %[1]s LIMIT 1", quoteName(field), quoteName(table.Name)))
	if code := errorCode(err); code == wire.ER_VIEW_NO_EXPLAIN || code == wire.ER_TABLEACCESS_DENIED_ERROR && table.View {
		return false, nil
	}
	if err != nil {
		return false, r.db.explainRead(table.Name, err)
	}
	return !slices.ContainsFunc(plan, func(step []string) bool { return strings.Contains(step[len(step)-1], "Using filesort") }), nil
}

// replicationKey refuses the types that the server sorts one way and compares another.
func replicationKey(table connectors.Table, field string) (connectors.Column, error) {
	i := connectors.ColumnIndex(table.Columns, field)
	if i < 0 {
		return connectors.Column{}, fmt.Errorf("%s has no column %q to be the replication key", table.Name, field)
	}
	found := table.Columns[i]
	if native := column.Parse(found.Native); native.HasLabels() || found.Kind == connectors.KindAny {
		return found, connectors.WithRemedy(fmt.Errorf("%s.%s is of type %s, which cannot be a replication key", table.Name, field, native.Name),
			"choose a date-time or a number that grows whenever a row changes")
	}
	return found, nil
}

// scanRange pages as if the replication key were the first part of the table's
// key. That is the order of an InnoDB index on it.
func (r *reader) scanRange(s *session, found definition, request connectors.ScanRequest, rows *batcher) (connectors.Cursor, error) {
	field := request.Range.Field
	request.Table = request.Table.Keeping(field)
	filter, err := r.rangeFilter(found.Table, *request.Range)
	if err != nil {
		return nil, err
	}
	found.Key = append([]string{field}, slices.DeleteFunc(slices.Clone(request.Table.Key), func(name string) bool { return name == field })...)
	if !canPage(request.Table) || found.ordersTwoWays() {
		found.Key, request.ChunkRows = found.Key[:1], math.MaxInt
	}
	found.descending[field] = false
	pages := newPager(found)
	pages.filter = filter
	var at cursor
	if json.Unmarshal(request.After, &at) == nil && at.Final && at.Order == pages.order && len(at.Key) > 0 {
		pages.filter = pages.parts[0].equal(at.Key[0])
	}
	next, err := scanChunk(s, pages, request, rows)
	if next != nil && err == nil {
		next, err = markFinal(s, pages, next)
	}
	if next != nil && slices.Equal(next, request.After) {
		return nil, connectors.WithRemedy(fmt.Errorf("%s cannot be paged by %s, as the server compares more digits than it shows", found.Name, strings.Join(found.Key, ", ")),
			"CAST those columns in the view")
	}
	return next, err
}

// markFinal notes in a cursor whether the chunk's snapshot has no later value in the range.
func markFinal(s *session, pages pager, next connectors.Cursor) (connectors.Cursor, error) {
	var at cursor
	if err := json.Unmarshal(next, &at); err != nil {
		return nil, err
	}
	later, err := s.rows(fmt.Sprintf("SELECT 1 FROM %s WHERE (%s) AND %s LIMIT 1", pages.table, cmp.Or(pages.filter, "TRUE"), pages.parts[0].beyond(at.Key[0])))
	if err != nil {
		return nil, err
	}
	at.Final = len(later) == 0
	return json.Marshal(at)
}

// canPage reports whether a table has a key that the server compares as it sorts.
func canPage(table connectors.Table) bool {
	indexes, err := sqlsource.KeyIndexes(table)
	return err == nil && !slices.ContainsFunc(indexes, func(i int) bool { return table.Columns[i].Kind == connectors.KindAny })
}

// rangeFilter lets in nulls, and zero dates, which are read as null.
func (r *reader) rangeFilter(table connectors.Table, keys connectors.KeyRange) (string, error) {
	described, err := replicationKey(table, keys.Field)
	from := keys.From
	switch kind := described.Kind; {
	case err != nil || from.IsNull():
		return "", err
	case kind.IsDate() && from.Kind().IsDate():
		from = r.dateAs(kind, from)
	case kind != from.Kind() && (!kind.IsNumber() || !from.Kind().IsNumber()):
		return "", fmt.Errorf("%s.%s is of type %s, and cannot be compared with the %s %.100s", table.Name, keys.Field, described.Native, from.Kind(), from)
	}
	quoted := quoteName(keys.Field)
	filter := fmt.Sprintf("%s <=> NULL OR %[1]s >= %s", quoted, appendKeyPart(nil, described, from))
	if described.Kind.IsDate() {
		filter += " OR " + quoted + " = '0000-00-00'"
	}
	return filter, nil
}

// dateAs converts a date to a column's kind. A DATE takes in the whole day.
func (r *reader) dateAs(kind connectors.Kind, date connectors.Value) connectors.Value {
	t := date.In(r.zone)
	switch kind {
	case connectors.KindDate:
		return connectors.Date(t)
	case connectors.KindDateTime:
		return connectors.DateTime(t, r.zone)
	default:
		return connectors.Instant(t)
	}
}
