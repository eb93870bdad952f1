package postgres

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

// IsIndexed asks the planner, which also sees through a view, whether it can do without sorting.
func (r *reader) IsIndexed(ctx context.Context, table connectors.Table, field string) (indexed bool, err error) {
	if _, err := replicationKey(table, field); err != nil {
		return false, err
	}
	err = r.reading(ctx, r.scans, table, func(s *pgx.Conn, found *definition) error {
		if err := execute(ctx, s, "SET LOCAL enable_sort = off"); err != nil {
			return err
		}
		planned, err := explain(ctx, s, "SELECT FROM "+found.source+" ORDER BY "+quoteName(field)+" LIMIT 1")
		indexed = !planned.sorts()
		return err
	})
	return indexed, err
}

func (n planNode) sorts() bool {
	return n.Type == "Sort" || slices.ContainsFunc(n.Inputs, planNode.sorts)
}

// replicationKey refuses the types whose values do not show the server's order.
func replicationKey(table connectors.Table, field string) (connectors.Column, error) {
	i := connectors.ColumnIndex(table.Columns, field)
	if i < 0 {
		return connectors.Column{}, fmt.Errorf("%s has no column %q to be the replication key", table.Name, field)
	}
	found := table.Columns[i]
	isPlainText := found.Native == "text" || found.Native == "uuid" || strings.HasPrefix(found.Native, "character") && found.Kind == connectors.KindText
	if !found.Kind.IsNumber() && !found.Kind.IsDate() && !isPlainText {
		return found, connectors.WithRemedy(fmt.Errorf("%s.%s is of type %s, which cannot be a replication key", table.Name, field, found.Native),
			"choose a timestamp or a number that grows whenever a row changes")
	}
	return found, nil
}

// rangeScan is one chunk by a replication key, which is the first part of its pager.
type rangeScan struct {
	pager
	session *pgx.Conn
	found   *definition
	// from is the condition on the replication key's values.
	from string
}

// scanRange reads the nulls and the values in separate queries, since an index has its nulls last.
func (r *reader) scanRange(ctx context.Context, s *pgx.Conn, found *definition, request connectors.ScanRequest, rows *batcher) (connectors.Cursor, error) {
	scan, err := r.newRangeScan(s, found, request)
	if err != nil {
		return nil, err
	}
	at, err := scan.decode(request.After)
	if err != nil {
		return nil, err
	}
	query, room := found.selectAll(request.Table), request.ChunkRows
	if len(request.Table.Key) == 0 {
		room = math.MaxInt
	}
	if found.Columns[scan.parts[0].index].Nullable && (at.Key == nil || at.Key[0] == nil) {
		last, count, err := scan.readNulls(ctx, query, at.Key, room, rows)
		if err != nil || last != nil {
			return scan.encode(cursor{Key: last}), err
		}
		at, room = cursor{}, room-count
	}
	at, err = scan.readValues(ctx, query, at, room, rows)
	return scan.encode(at), err
}

func (r *reader) newRangeScan(s *pgx.Conn, found *definition, request connectors.ScanRequest) (rangeScan, error) {
	field, from := request.Range.Field, request.Range.From
	described, err := replicationKey(found.Table, field)
	if err == nil && len(request.Table.Key) > 0 {
		_, err = sqlsource.KeyIndexes(request.Table)
	}
	if err != nil {
		return rangeScan{}, err
	}
	others := slices.DeleteFunc(slices.Clone(request.Table.Key), func(name string) bool { return name == field })
	scan := rangeScan{pager: newPager(found, append([]string{field}, others...)), session: s, found: found}
	first := &scan.parts[0]
	first.nullable = false
	from = dateAs(described.Kind, from, r.zone)
	switch {
	case from.IsNull():
		scan.from = first.beyond(nil)
	case from.Kind().IsNumber() && described.Kind == connectors.KindInt && !column.MayHold(described, from.String()):
		scan.from = first.operand + " >= " + quoteText(from.String()) + "::numeric"
	case from.Kind() == described.Kind || from.Kind().IsNumber() && described.Kind.IsNumber():
		scan.from = first.operand + " >= " + first.literal(column.Format(described, from))
	default:
		err = fmt.Errorf("%s.%s is of type %s, and cannot be compared with the %s %.100s", found.Name, field, described.Native, from.Kind(), from)
	}
	return scan, err
}

func (r rangeScan) readNulls(ctx context.Context, query string, after keyText, limit int, rows *batcher) (last keyText, count int, err error) {
	rest := pager{parts: r.parts[1:]}
	if len(rest.parts) == 0 { // nothing tells these rows apart
		_, _, err = r.read(ctx, r.session, query+where(r.parts[0].equal(nil)), math.MaxInt, rows)
		return nil, 0, err
	}
	if after != nil {
		after = after[1:]
	}
	return r.read(ctx, r.session, query+where(r.parts[0].equal(nil), rest.after(after))+rest.orderBy(), limit, rows)
}

// readValues looks for the highest value first. A chunk that ends below it has
// ended in a value that no more rows were getting by the time of the chunk.
func (r rangeScan) readValues(ctx context.Context, query string, at cursor, limit int, rows *batcher) (cursor, error) {
	field := r.parts[0]
	if at.Final && at.Key[0] != nil {
		last, _, err := r.read(ctx, r.session, query+where(field.equal(at.Key[0]), r.after(at.Key))+r.orderBy(), limit, rows)
		return cursor{Key: last, Final: true}, err
	}
	highest, err := r.value(ctx, "SELECT "+field.operand+" FROM "+r.found.source+where(r.from)+" ORDER BY 1 DESC LIMIT 1")
	if err != nil || highest == nil {
		return cursor{}, err
	}
	last, _, err := r.read(ctx, r.session, query+where(r.from, r.after(at.Key))+r.orderBy(), limit, rows)
	if err != nil || last == nil {
		return cursor{}, err
	}
	later, err := r.value(ctx, "SELECT 1 FROM "+r.found.source+where(field.equal(highest), field.beyond(last[0]))+" LIMIT 1")
	return cursor{Key: last, Final: later == nil}, err
}

// value is the first cell of a query's one row, or nil if it has none.
func (r rangeScan) value(ctx context.Context, query string) (text *string, err error) {
	err = stream(ctx, r.session, query, func(cells [][]byte) error {
		text = copyCell(cells[0])
		return nil
	})
	return text, err
}
