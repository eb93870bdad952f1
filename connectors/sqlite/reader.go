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
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// reader reads the rows of tables and queries.
type reader struct {
	db   *database
	zone *time.Location
	// slots bounds the reads of tables that run at once.
	slots *semaphore.Weighted
	// shapes holds a *shape by table name.
	shapes sync.Map
}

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
func (rd *reader) readTable(ctx context.Context, work func(*sql.Tx) error) error {
	if err := rd.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer rd.slots.Release(1)
	return rd.db.read(ctx, work)
}

// Scan reads each batch in a transaction of its own, so no lock is held during emit.
func (rd *reader) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	table, batchRows := request.Table, cmp.Or(request.BatchRows, defaultBatchRows)
	if request.Range != nil {
		return rd.scanRange(ctx, request, emit)
	}
	if len(table.Key) == 0 || table.KeyDeclared {
		return nil, rd.scanWhole(ctx, table, batchRows, emit)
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
		err := rd.readTable(ctx, func(tx *sql.Tx) (err error) {
			batch, more, err = rd.readPage(ctx, tx, table, &at, min(left, batchRows))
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
func (rd *reader) readPage(ctx context.Context, tx *sql.Tx, table connectors.Table, at *place, limit int) (batch []connectors.Record, more bool, err error) {
	s, err := rd.expectShape(ctx, tx, table)
	if err != nil {
		return nil, false, err
	}
	at.pastNulls = at.pastNulls || !slices.ContainsFunc(s.Key, s.mayBeNull) || s.rowid() == ""
	rows := runQuery(ctx, tx, s.pageQuery([]string{wantedList(table)}, *at), at.arguments()...)
	batch = newDecoder(table, rd.zone).batch(rows, limit)
	if len(batch) > 0 {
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

func (rd *reader) scanWhole(ctx context.Context, table connectors.Table, batchRows int, emit func([]connectors.Record) error) error {
	query := fmt.Sprintf("SELECT %s FROM %s t", wantedList(table), quote(table.Name))
	if len(table.Key) > 0 {
		query += " ORDER BY " + eachPart(table.Key, ", ", func(_ int, column string) string { return "t." + column })
	}
	return rd.stream(ctx, newDecoder(table, rd.zone), batchRows, emit, func(ctx context.Context, tx *sql.Tx) *result {
		if _, err := rd.expectShape(ctx, tx, table); err != nil {
			return &result{err: err}
		}
		return runQuery(ctx, tx, query)
	})
}

// Count is always exact: SQLite keeps no estimate that deletes do not spoil.
func (rd *reader) Count(ctx context.Context, table string, _ bool) (count int64, err error) {
	err = rd.readTable(ctx, func(tx *sql.Tx) error {
		if _, err := sourceShape(ctx, tx, table); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT count(*) FROM "+quote(table)).Scan(&count)
	})
	return count, err
}

// stream emits the rows of one query, which cannot be paged. In WAL mode an open
// read only keeps the log from being checkpointed. In any other it blocks every
// writer, perhaps emit's own, so it must be over before emit begins.
func (rd *reader) stream(ctx context.Context, d *decoder, batchRows int, emit sqlsource.Emit, query func(context.Context, *sql.Tx) *result) error {
	var mode string
	err := rd.db.read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT journal_mode FROM pragma_journal_mode, pragma_schema_version").Scan(&mode)
	})
	if err != nil {
		return err
	}
	relay := sqlsource.ReadFirst
	if mode == "wal" {
		relay = sqlsource.ReadAhead
	}
	return relay(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) error {
		return rd.readTable(ctx, func(tx *sql.Tx) error {
			rows := query(ctx, tx)
			for batch := d.batch(rows, batchRows); len(batch) > 0; batch = d.batch(rows, batchRows) {
				if err := emit(batch); err != nil {
					return err // ending the transaction closes the rows
				}
			}
			return rows.close()
		})
	})
}

// Split walks the key's index once. Rows with a null in their key fall into the first range.
func (rd *reader) Split(ctx context.Context, table connectors.Table, ranges int) (bounds []connectors.Cursor, err error) {
	if len(table.Key) == 0 || table.KeyDeclared {
		return nil, nil
	}
	count, err := rd.Count(ctx, table.Name, false)
	if err != nil || count < int64(ranges) {
		return nil, err
	}
	err = rd.readTable(ctx, func(tx *sql.Tx) error {
		s, err := rd.expectShape(ctx, tx, table)
		bounds = nil
		for at := (place{pastNulls: true}); err == nil && len(bounds) < ranges-1; {
			rows := runQuery(ctx, tx, fmt.Sprintf("%s LIMIT 1 OFFSET %d", s.pageQuery(nil, at), count/int64(ranges)-1), at.arguments()...)
			if !rows.next() {
				return rows.close()
			}
			at.after = storedValues(rows.cells)
			bounds = append(bounds, at.cursor())
			err = rows.close()
		}
		return err
	})
	return bounds, err
}
