package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

const (
	// A statement ends once it has this many bytes, or deletes this many keys.
	// Past that the server would give up on the index and scan the table.
	statementBytes = 1 << 20
	statementKeys  = 2000
	deadlockTries  = 10

	writePrivileges = "SELECT, INSERT, UPDATE, DELETE"
)

// Write commits a megabyte or so at a time: that is idempotent, so what meets a
// deadlock is simply sent again. Deletes go first, because they free unique values.
func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	l := t.layout.Load()
	plan := l.Plan(writes)
	var kept []connectors.Rejection
	for rows := range slices.Chunk(plan.Deletes, statementKeys) {
		statement, err := l.deleteStatement(t.schema.zone)
		if err != nil {
			return nil, err
		}
		rejected, err := t.send(ctx, l, statement, rows)
		if err != nil {
			return nil, err
		}
		// A key that the column's character set cannot spell has no row to delete.
		kept = append(kept, slices.DeleteFunc(rejected, func(r connectors.Rejection) bool { return isCharsetError(r.Cause) })...)
	}
	for _, group := range plan.Groups {
		if err := t.insertNew(ctx, l, group, writes); err != nil {
			return nil, err
		}
	}
	refused, err := sqltarget.Retry(plan.Groups, func(group *sqltarget.Group, rows []sqltarget.Row) ([]connectors.Rejection, error) {
		return t.send(ctx, l, l.upsertStatement(group), rows)
	})
	if err != nil {
		return nil, err
	}
	return plan.Rejected(slices.Concat(kept, refused)), nil
}

// packetRoom is the longest statement that the server takes.
func (l *targetLayout) packetRoom() int {
	const overhead = 64
	return l.table.maxPacket - overhead
}

// send applies a statement to the rows, as many at a time as a packet holds.
func (t *target) send(ctx context.Context, l *targetLayout, statement rowStatement, rows []sqltarget.Row) (rejections []connectors.Rejection, err error) {
	room := l.packetRoom()
	for len(rows) > 0 {
		text, count := statement.render(rows, min(statementBytes, room))
		var rejected []connectors.Rejection
		if len(text) > room {
			rejected = []connectors.Rejection{{Index: rows[0].Index, Cause: connectors.WithRemedy(
				fmt.Errorf("the row takes %d bytes as SQL, and max_allowed_packet is %d", len(text), l.table.maxPacket),
				"raise max_allowed_packet on the server, or leave out the large field with exclude")}}
		} else if err := t.execute(ctx, text); isRowError(err) {
			if rejected, err = t.isolate(ctx, l, statement, rows[:count], err); err != nil {
				return nil, err
			}
		} else if err != nil {
			return nil, t.db.explainWrite(l.Name, writePrivileges, err)
		}
		rejections = append(rejections, rejected...)
		rows = rows[count:]
	}
	return rejections, nil
}

// isolate halves the rows of a statement that failed, until the cause has one row.
func (t *target) isolate(ctx context.Context, l *targetLayout, statement rowStatement, rows []sqltarget.Row, cause error) ([]connectors.Rejection, error) {
	if len(rows) == 1 {
		if errorCode(cause) == wire.ER_SUBQUERY_NO_1_ROW {
			cause = connectors.WithRemedy(errors.New("a unique index takes this row for one with another key"),
				"remove the other row, or drop the index or make its collation binary")
		}
		return []connectors.Rejection{{Index: rows[0].Index, Cause: cause}}, nil
	}
	first, err := t.send(ctx, l, statement, rows[:len(rows)/2])
	if err != nil {
		return nil, err
	}
	second, err := t.send(ctx, l, statement, rows[len(rows)/2:])
	return append(first, second...), err
}

func (t *target) execute(ctx context.Context, statements ...string) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 5 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := t.leaser.writing(ctx, func(s *session) error { return s.commit(statements) })
		if errorCode(err) != wire.ER_LOCK_DEADLOCK {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(deadlockTries))
	return err
}

// commit runs statements in a transaction, so that they cannot land after newer
// ones if their connection is given up: a late statement is rolled back, and a late
// COMMIT has held the rows' locks all along.
func (s *session) commit(statements []string) error {
	err := s.exec("BEGIN")
	if err == nil {
		err = s.passFence()
	}
	for i := 0; err == nil && i < len(statements); i++ {
		err = s.exec(statements[i])
	}
	if err == nil {
		return s.exec("COMMIT")
	}
	if !s.broken {
		s.broken = s.exec("ROLLBACK") != nil
	}
	return err
}

// isRowError reports whether the server refused a statement for what is in one of its rows.
func isRowError(err error) bool {
	const invalidJSON, deepJSON, wrongSRID, failedCheck, longFunctionalKey, lastFunctionalKeyError = 3140, 3157, 3643, 3819, 3903, 3907
	const notAVector = 6136
	switch code := errorCode(err); code {
	case wire.ER_BAD_NULL_ERROR, wire.ER_DUP_ENTRY, wire.ER_SUBQUERY_NO_1_ROW, wire.ER_NO_DEFAULT_FOR_FIELD, wire.ER_TOO_BIG_ROWSIZE,
		wire.ER_WARN_DATA_OUT_OF_RANGE, wire.WARN_DATA_TRUNCATED, wire.ER_TRUNCATED_WRONG_VALUE, wire.ER_ILLEGAL_VALUE_FOR_TYPE,
		wire.ER_DATA_TOO_LONG, wire.ER_DATA_OUT_OF_RANGE, wire.ER_WRONG_VALUE, wire.ER_CANT_CREATE_GEOMETRY_OBJECT,
		wire.ER_ROW_IS_REFERENCED, wire.ER_ROW_IS_REFERENCED_2, wire.ER_NO_REFERENCED_ROW, wire.ER_NO_REFERENCED_ROW_2,
		wire.ER_NO_PARTITION_FOR_GIVEN_VALUE, wire.ER_SIGNAL_EXCEPTION, invalidJSON, invalidJSON + 1, deepJSON, wrongSRID, failedCheck,
		codeConstraintFailed, notAVector:
		return true
	default:
		return code >= longFunctionalKey && code <= lastFunctionalKeyError || isCharsetError(err)
	}
}

func isCharsetError(err error) bool {
	const cannotConvert, impossibleConversion = 3854, 3988
	return slices.Contains([]uint16{
		wire.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, wire.ER_CANT_AGGREGATE_2COLLATIONS, wire.ER_CANT_AGGREGATE_3COLLATIONS,
		wire.ER_CANT_AGGREGATE_NCOLLATIONS, cannotConvert, impossibleConversion,
	}, errorCode(err))
}

const (
	// minInsertRows is the fewest new rows that are worth a try that may fail.
	minInsertRows = 100
	// insertBytes keeps a statement's parse tree in the CPU's cache.
	insertBytes = 128 << 10
)

// insertNew writes a group whose rows are all probably new with plain, short
// INSERTs, which cost the server a sixth less than upserts. At a row that is
// there after all, or is at fault, it leaves the rest in the group.
func (t *target) insertNew(ctx context.Context, l *targetLayout, group *sqltarget.Group, writes []connectors.Write) error {
	if len(l.Key) == 0 || len(group.Rows) < minInsertRows || slices.ContainsFunc(group.Rows, func(row sqltarget.Row) bool { return !writes[row.Index].New }) {
		return nil
	}
	for {
		statements, count := l.renderInserts(group)
		if count == 0 {
			return nil
		}
		if err := t.execute(ctx, statements...); isRowError(err) {
			return nil
		} else if err != nil {
			return t.db.explainWrite(l.Name, writePrivileges, err)
		}
		group.Rows = group.Rows[count:]
	}
}

// renderInserts spells one transaction, for the first count rows. It stops short of a row that no packet holds.
func (l *targetLayout) renderInserts(group *sqltarget.Group) (statements []string, count int) {
	insert := l.insertStatement(group)
	for size := 0; count < len(group.Rows) && size < statementBytes; {
		text, rows := insert.render(group.Rows[count:], min(insertBytes, l.packetRoom()))
		if len(text) > l.packetRoom() {
			break
		}
		statements = append(statements, text)
		count = count + rows
		size = size + len(text)
	}
	return statements, count
}
