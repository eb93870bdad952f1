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

// beginWrite leaves the planner only the key's index to find rows by. A scan
// looks cheaper to it than it is, most of all just after a load.
const beginWrite = "BEGIN; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off"

// maxMessageBytes is the protocol's limit, less room for the statement.
const maxMessageBytes = 1<<30 - 1<<20

var encodingBuffers = sync.Pool{New: func() any { return new([]byte) }}

// transact commits only once work has been answered, so that it cannot land
// after a newer write if its connection is given up: late work is rolled back,
// and a late COMMIT has held the rows' locks all along.
func (c *conn) transact(ctx context.Context, work func(*pgx.Conn) error) error {
	return c.with(ctx, func(s *pgx.Conn) error {
		if err := execute(ctx, s, beginWrite); err != nil {
			return err
		}
		if err := work(s); err != nil {
			_ = execute(ctx, s, "ROLLBACK") // a session that is still in its transaction is closed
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
			*buffer = codec.AppendTextArray((*buffer)[:0], rows, i)
			if err := l.prove(ctx, s, statement.columns[i], *buffer); err != nil {
				return err
			}
		}
	}
	if statement.isCopy {
		*buffer = storage.AppendCopyRows((*buffer)[:0], codecs, rows)
		_, err := s.PgConn().CopyFrom(ctx, bytes.NewReader(*buffer), statement.sql)
		return classify(err)
	}
	parameters := textArrays(buffer, codecs, rows)
	if len(*buffer) > maxMessageBytes {
		return rowError{connectors.WithRemedy(errors.New("the row takes more than 1 GB"), "leave out the large field with exclude")}
	}
	tag, err := execBinary(ctx, s, statement.sql, parameters...).Close()
	if err == nil && statement.touchesAll && tag.RowsAffected() != int64(len(rows)) {
		return rowError{connectors.WithRemedy(errors.New("the key's index takes this row for one with another key"),
			`remove the other row, or make the key's column text COLLATE "C"`)}
	}
	return classify(err)
}

// textArrays encodes a parameter for each codec into buffer.
func textArrays(buffer *[]byte, codecs []*storage.Codec, rows []sqltarget.Row) [][]byte {
	parameters := make([][]byte, len(codecs))
	*buffer = (*buffer)[:0]
	for i, codec := range codecs {
		start := len(*buffer)
		*buffer = codec.AppendTextArray(*buffer, rows, i)
		parameters[i] = (*buffer)[start:]
	}
	return parameters
}

func execBinary(ctx context.Context, s *pgx.Conn, sql string, parameters ...[]byte) *pgconn.ResultReader {
	return s.PgConn().ExecParams(ctx, sql, parameters, nil, []int16{pgx.BinaryFormatCode}, nil)
}

// prove has the server show that a column keeps each of the values as it is spelled.
func (l *targetLayout) prove(ctx context.Context, s *pgx.Conn, position int, values []byte) error {
	result := execBinary(ctx, s, l.proofQuery(position), values).Read()
	if len(result.Rows) == 0 {
		return classify(result.Err)
	}
	column, changed := l.Columns[position], result.Rows[0]
	return rowError{connectors.WithRemedy(fmt.Errorf("column %q is %s, and would hold %.60q as %.60q", column.Name, column.Native, changed[0], changed[1]),
		"spell the value as PostgreSQL prints it, or change the column's type")}
}
