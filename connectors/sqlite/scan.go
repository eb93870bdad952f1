package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"tap/connectors"
)

const (
	cursorVersion    = 1
	defaultBatchRows = 1000
)

// place is where a scan goes on. Rows with a null in their key cannot be paged
// by it, so they come first, in the order of their rowids.
type place struct {
	pastNulls bool
	// after is the stored rowid or key of the last row read, if any.
	after []connectors.Value
	// until is the stored key of the last row to read, if any. It is not in a cursor.
	until []connectors.Value
}

func (p place) cursor() connectors.Cursor {
	parts := append([]connectors.Value{connectors.Bool(p.pastNulls)}, p.after...)
	return connectors.AppendBinary([]byte{cursorVersion}, connectors.Array(parts))
}

// arguments fills the placeholders of [shape.pageQuery].
func (p place) arguments() []any {
	if p.pastNulls {
		return arguments(slices.Concat(p.after, p.until))
	}
	return arguments(p.after)
}

func parseCursor(cursor connectors.Cursor) (place, error) {
	if len(cursor) == 0 {
		return place{}, nil
	}
	v, err := new(connectors.Decoder).Decode(cursor[1:])
	if cursor[0] != cursorVersion || err != nil || v.Kind() != connectors.KindArray || len(v.Array()) == 0 {
		return place{}, needsReset(errors.New("the saved place in the table is damaged, or from another version of tap"))
	}
	return place{pastNulls: v.Array()[0].Bool(), after: v.Array()[1:]}, nil
}

func needsReset(cause error) error {
	return connectors.WithRemedy(cause, "reset the flow, to load it again")
}

// readTable is read, within the bound on connections.
func (c *conn) readTable(ctx context.Context, work func(*sql.Tx) error) error {
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.slots.Release(1)
	return c.read(ctx, work)
}

// Scan reads each batch in a transaction of its own, so no lock is held during emit.
func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	table, batchRows := request.Table, cmp.Or(request.BatchRows, defaultBatchRows)
	if request.Range != nil {
		return c.scanRange(ctx, request, emit)
	}
	if len(table.Key) == 0 || table.KeyDeclared {
		return nil, c.scanWhole(ctx, table, batchRows, emit)
	}
	at, err := parseCursor(request.After)
	if err != nil {
		return nil, err
	}
	end, err := parseCursor(request.Until)
	if err != nil {
		return nil, err
	}
	at.until = end.after
	for left := cmp.Or(request.ChunkRows, math.MaxInt); left > 0; {
		var batch []connectors.Record
		var more bool
		err := c.readTable(ctx, func(tx *sql.Tx) (err error) {
			batch, more, err = c.readPage(ctx, tx, table, &at, min(left, batchRows))
			return err
		})
		if err == nil && len(batch) > 0 {
			err = emit(batch)
		}
		if err != nil || !more {
			return nil, err
		}
		left -= len(batch)
	}
	return at.cursor(), nil
}

// readPage reads on from at, and moves it.
func (c *conn) readPage(ctx context.Context, tx *sql.Tx, table connectors.Table, at *place, limit int) (batch []connectors.Record, more bool, err error) {
	s, err := c.expectShape(ctx, tx, table)
	if err != nil {
		return nil, false, err
	}
	at.pastNulls = at.pastNulls || !slices.ContainsFunc(s.Key, s.mayBeNull) || s.rowid() == ""
	rows := runQuery(ctx, tx, s.pageQuery([]string{wantedList(table)}, *at), at.arguments()...)
	if batch = c.newDecoder(table).batch(rows, limit); len(batch) > 0 {
		at.after = storedValues(rows.cells[len(s.Columns):])
		more = rows.next()
	}
	if !more && !at.pastNulls {
		*at, more = place{pastNulls: true, until: at.until}, true
	}
	return batch, more, rows.close()
}

// pageQuery selects some expressions, followed by what orders the rows.
func (s *shape) pageQuery(selected []string, at place) string {
	order := []string{s.rowid()}
	where := eachPart(s.Key, " OR ", func(_ int, column string) string { return "t." + column + " IS NULL" })
	if at.pastNulls {
		order = s.Key
		where = eachPart(s.Key, " AND ", func(_ int, column string) string { return "+t." + column + " IS NOT NULL" })
	}
	bound := func(operator string) {
		where = fmt.Sprintf("(%s) AND (%s) %s (%s)", where,
			eachPart(order, ", ", func(_ int, column string) string { return "t." + column }), operator,
			eachPart(order, ", ", func(i int, _ string) string { return "?" + s.collate(order, i) }))
	}
	if len(at.after) > 0 {
		bound(">")
	}
	if len(at.until) > 0 && at.pastNulls {
		bound("<=")
	}
	return fmt.Sprintf("SELECT %s FROM %s t WHERE %s ORDER BY %s", strings.Join(append(selected, selectList(order)), ", "), quote(s.Name), where,
		eachPart(order, ", ", func(i int, column string) string { return "t." + column + s.collate(order, i) }))
}

func (c *conn) scanWhole(ctx context.Context, table connectors.Table, batchRows int, emit func([]connectors.Record) error) error {
	query := fmt.Sprintf("SELECT %s FROM %s t", wantedList(table), quote(table.Name))
	if len(table.Key) > 0 {
		query += " ORDER BY " + eachPart(table.Key, ", ", func(_ int, column string) string { return "t." + column })
	}
	return c.stream(ctx, c.newDecoder(table), batchRows, emit, func(ctx context.Context, tx *sql.Tx) *result {
		if _, err := c.expectShape(ctx, tx, table); err != nil {
			return &result{err: err}
		}
		return runQuery(ctx, tx, query)
	})
}

// Count is always exact: SQLite keeps no estimate that deletes do not spoil.
func (c *conn) Count(ctx context.Context, table string, _ bool) (count int64, err error) {
	err = c.readTable(ctx, func(tx *sql.Tx) error {
		if _, err := sourceShape(ctx, tx, table); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT count(*) FROM "+quote(table)).Scan(&count)
	})
	return count, err
}
