package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

// byIndex leaves the planner only the key's index to find rows by. A scan
// looks cheaper to it than it is, most of all just after a load.
const byIndex = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"

// maxMessageBytes is the protocol's limit, less room for the statement.
const maxMessageBytes = 1<<30 - 1<<20

var encodingBuffers = sync.Pool{New: func() any { return new([]byte) }}

// transact commits only once work has been answered, so that it cannot land
// after a newer write if its connection is given up: late work is rolled back,
// and a late COMMIT has held the rows' locks all along.
func (c *conn) transact(ctx context.Context, work func(*pgx.Conn) error) error {
	return c.lend(ctx, func(s *pgx.Conn) error {
		if err := c.beginWrite(ctx, s); err != nil {
			return err
		}
		if err := work(s); err != nil {
			return err
		}
		return execute(ctx, s, "COMMIT")
	})
}

// send applies a statement to rows.
func (l *targetLayout) send(ctx context.Context, s *pgx.Conn, statement rowStatement, rows []sqltarget.Row) error {
	buffer := encodingBuffers.Get().(*[]byte)
	defer encodingBuffers.Put(buffer)
	codecs := l.codecsOf(statement.columns)
	for i, codec := range codecs {
		if codec.NeedsProof() && statement.writes {
			if err := l.prove(ctx, s, statement.columns[i], rows, i); err != nil {
				return err
			}
		}
	}
	if statement.isCopy {
		return l.copyIn(ctx, s, statement, rows, buffer)
	}
	var parameters storage.Parameters
	if *buffer, parameters = storage.AppendParameters((*buffer)[:0], codecs, rows); len(*buffer) > maxMessageBytes {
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

// prove has the server show that the column at position keeps each row's ith value as it is spelled.
func (l *targetLayout) prove(ctx context.Context, s *pgx.Conn, position int, rows []sqltarget.Row, i int) error {
	values := make([]sqltarget.Row, len(rows))
	for n, row := range rows {
		values[n].Values = row.Values[i:]
	}
	_, parameters := storage.AppendParameters(nil, l.table.codecs[position:position+1], values)
	result := execBinary(ctx, s, l.proofQuery(position), parameters).Read()
	if len(result.Rows) == 0 {
		return classify(result.Err)
	}
	column, changed := l.Columns[position], result.Rows[0]
	return rowError{connectors.WithRemedy(fmt.Errorf("column %q is %s, and would hold %.60q as %.60q", column.Name, column.Native, changed[0], changed[1]),
		"spell the value as PostgreSQL prints it, or change the column's type")}
}
