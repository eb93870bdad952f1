package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

const (
	// minCopyRows is the fewest new rows that are worth a COPY of their own.
	minCopyRows = 50
	// copyBackoffWrites is how many writes do without COPY after it has failed, since a
	// replay or a shared table that has some of the keys probably has more.
	copyBackoffWrites = 8
)

// rowSet is a statement with its rows.
type rowSet struct {
	statement rowStatement
	rows      []sqltarget.Row
}

// Write first tries the whole batch as one transaction. If a row fails that, it
// goes through the statements one by one, and finds the rows to reject. Deletes
// go first, because they free unique values.
func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	l := t.layout.Load()
	plan := l.Plan(writes)
	deletes, err := t.deletesOf(l, plan)
	if err != nil {
		return nil, err
	}
	sets, mayCopy := deletes, t.copyBackoff.Add(-1) < 0
	for _, group := range plan.Groups {
		sets = append(sets, l.upsertsOf(group, func(row sqltarget.Row) bool { return mayCopy && writes[row.Index].New })...)
	}
	var refused []connectors.Rejection
	if err = t.commit(ctx, l, sets...); isRowError(err) {
		if errorCode(err) == codeDuplicateKey {
			t.copyBackoff.Store(copyBackoffWrites)
		}
		refused, err = t.writeIsolating(ctx, l, deletes, plan.Groups)
	}
	if err != nil {
		return nil, t.db.explainWrite(l.Name, err)
	}
	return plan.Rejected(refused), nil
}

func (t *target) deletesOf(l *targetLayout, plan sqltarget.Plan) (sets []rowSet, err error) {
	if len(plan.Deletes) == 0 {
		return nil, nil
	}
	var now connectors.Value
	if l.DeletedAt >= 0 {
		now, err = l.DeletionTime(t.schema.zone)
	}
	return []rowSet{{l.deleteStatement(now), plan.Deletes}}, err
}

// upsertsOf copies the rows that are probably new, if there are enough of them.
func (l *targetLayout) upsertsOf(group *sqltarget.Group, isNew func(sqltarget.Row) bool) []rowSet {
	count := 0
	for _, row := range group.Rows {
		if isNew(row) {
			count++
		}
	}
	switch {
	case count < minCopyRows:
		return []rowSet{{l.upsertStatement(group), group.Rows}}
	case count == len(group.Rows):
		return []rowSet{{l.copyStatement(group), group.Rows}}
	}
	fresh := slices.DeleteFunc(slices.Clone(group.Rows), func(row sqltarget.Row) bool { return !isNew(row) })
	return []rowSet{{l.upsertStatement(group), slices.DeleteFunc(slices.Clone(group.Rows), isNew)}, {l.copyStatement(group), fresh}}
}

func (t *target) commit(ctx context.Context, l *targetLayout, sets ...rowSet) error {
	if len(sets) == 0 {
		return nil
	}
	return t.db.transact(ctx, func(s *pgx.Conn) error {
		for _, set := range sets {
			if err := l.send(ctx, s, set.statement, set.rows); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *target) writeIsolating(ctx context.Context, l *targetLayout, deletes []rowSet, groups []*sqltarget.Group) (kept []connectors.Rejection, err error) {
	for _, set := range deletes {
		if kept, err = t.isolate(ctx, l, set); err != nil {
			return nil, err
		}
	}
	// A key that its column's type cannot read has no row to delete.
	kept = slices.DeleteFunc(kept, func(r connectors.Rejection) bool { return isUnreadableKey(r.Cause) })
	refused, err := sqltarget.Retry(groups, func(group *sqltarget.Group, rows []sqltarget.Row) ([]connectors.Rejection, error) {
		return t.isolate(ctx, l, rowSet{l.upsertStatement(group), rows})
	})
	return append(kept, refused...), err
}

// isolate commits a set, and halves it for as long as a row makes it fail.
func (t *target) isolate(ctx context.Context, l *targetLayout, set rowSet) ([]connectors.Rejection, error) {
	err := t.commit(ctx, l, set)
	if !isRowError(err) {
		return nil, err
	}
	if len(set.rows) == 1 {
		return []connectors.Rejection{{Index: set.rows[0].Index, Cause: explainRejection(err)}}, nil
	}
	half := len(set.rows) / 2
	first, err := t.isolate(ctx, l, rowSet{set.statement, set.rows[:half]})
	if err != nil {
		return nil, err
	}
	second, err := t.isolate(ctx, l, rowSet{set.statement, set.rows[half:]})
	return append(first, second...), err
}

// byIndex leaves the planner only the key's index to find rows by. A scan
// looks cheaper to it than it is, most of all just after a load.
const byIndex = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"

// maxMessageBytes is the protocol's limit, less room for the statement.
const maxMessageBytes = 1<<30 - 1<<20

var encodingBuffers = sync.Pool{New: func() any { return new([]byte) }}

// send applies a statement to rows.
func (l *targetLayout) send(ctx context.Context, s *pgx.Conn, statement rowStatement, rows []sqltarget.Row) error {
	buffer := encodingBuffers.Get().(*[]byte)
	defer encodingBuffers.Put(buffer)
	codecs := l.codecsOf(statement.columns)
	for i, codec := range codecs {
		if codec.NeedsProof() && statement.writes {
			if err := l.checkRoundTrip(ctx, s, statement.columns[i], rows, i); err != nil {
				return err
			}
		}
	}
	if statement.isCopy {
		return l.copyIn(ctx, s, statement, rows, buffer)
	}
	var parameters storage.Parameters
	*buffer, parameters = storage.AppendParameters((*buffer)[:0], codecs, rows)
	if len(*buffer) > maxMessageBytes {
		return rowError{connectors.WithRemedy(errors.New("the row takes more than 1 GB"), "leave out the large field with exclude")}
	}
	tag, err := execBinary(ctx, s, statement.sql, parameters).Close()
	if err == nil && statement.touchesAll && tag.RowsAffected() != int64(len(rows)) {
		return rowError{connectors.WithRemedy(errors.New("the key's index takes this row for one with another key"),
			`remove the other row, or make the key's column text COLLATE "C"`)}
	}
	return classify(err)
}

// copyIn first asks for the columns' types, which holds off DDL until the
// transaction ends. A binary COPY names no types, so a column that had been
// given another of the same width would take the bytes for its own.
func (l *targetLayout) copyIn(ctx context.Context, s *pgx.Conn, statement rowStatement, rows []sqltarget.Row, buffer *[]byte) error {
	described, err := s.PgConn().Prepare(ctx, "", "SELECT "+sqltarget.List(statement.columns, ", ", l.quoted)+" FROM ONLY "+l.qualified, nil)
	if err != nil {
		return classify(err)
	}
	types := make([]uint32, len(described.Fields))
	for i, field := range described.Fields {
		types[i] = field.DataTypeOID
	}
	var format string
	*buffer, format = storage.AppendCopyRows((*buffer)[:0], l.codecsOf(statement.columns), types, rows)
	_, err = s.PgConn().CopyFrom(ctx, bytes.NewReader(*buffer), statement.sql+" (FORMAT "+format+")")
	return classify(err)
}

func execBinary(ctx context.Context, s *pgx.Conn, sql string, parameters storage.Parameters) *pgconn.ResultReader {
	return s.PgConn().ExecParams(ctx, sql, parameters.Arrays, parameters.Types, []int16{pgx.BinaryFormatCode}, nil)
}

// checkRoundTrip asks the server whether the column at position would keep each row's ith value unchanged.
func (l *targetLayout) checkRoundTrip(ctx context.Context, s *pgx.Conn, position int, rows []sqltarget.Row, i int) error {
	values := make([]sqltarget.Row, len(rows))
	for n, row := range rows {
		values[n].Values = row.Values[i:]
	}
	_, parameters := storage.AppendParameters(nil, l.table.codecs[position:position+1], values)
	result := execBinary(ctx, s, l.roundTripQuery(position), parameters).Read()
	if len(result.Rows) == 0 {
		return classify(result.Err)
	}
	column, changed := l.Columns[position], result.Rows[0]
	return rowError{connectors.WithRemedy(fmt.Errorf("column %q is %s, and would hold %.60q as %.60q", column.Name, column.Native, changed[0], changed[1]),
		"spell the value as PostgreSQL prints it, or change the column's type")}
}
