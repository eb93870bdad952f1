package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	w := newWriteTx(ctx, t.db, []*target{t})
	rejections, err := sqltarget.Write(w, writes)
	return rejections, t.db.explainWrite(w.last, err)
}

func (dst *sink) Transact(ctx context.Context, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	w := newWriteTx(ctx, dst.db, sqltarget.Targets[*target](tables))
	refusals, err := sqltarget.Transact(w, tables, limit)
	return refusals, dst.db.explainWrite(w.last, err)
}

// writeTx is a [sqltarget.Database], and the [sqltarget.Tx] of its present attempt.
type writeTx struct {
	ctx     context.Context
	db      *pool
	layouts []*targetLayout

	session *pgx.Conn
	// last is the table of the latest statement.
	last string
}

func newWriteTx(ctx context.Context, db *pool, targets []*target) *writeTx {
	t := &writeTx{ctx: ctx, db: db}
	for _, target := range targets {
		t.layouts = append(t.layouts, target.layout.Load())
		t.last = target.layout.Load().Name
	}
	return t
}

func (t *writeTx) Run(mode sqltarget.Mode, work func(sqltarget.Tx) error) error {
	return t.db.transact(t.ctx, func(s *pgx.Conn) error {
		t.session = s
		switch mode {
		case sqltarget.Untangled:
			return work(&staging{writeTx: t})
		case sqltarget.Immediate:
			if err := t.execute("SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
				return err
			}
		case sqltarget.Ordered:
		}
		return work(t)
	})
}

func (t *writeTx) Judge(err error) (sqltarget.Fault, error) {
	switch code := errorCode(err); {
	case code == codeDuplicateKey || code == codeExcluded || code == codeRowHitTwice || errors.Is(err, errKeyTaken):
		return sqltarget.Duplicate, err
	case code == codeForeignKey || code == codeRestricted:
		return sqltarget.Reference, err
	case code == codeNoPrivilege:
		return sqltarget.Denied, connectors.WithRemedy(err,
			"grant %s TEMPORARY on the database, and SELECT, INSERT, UPDATE, DELETE on the tables that refer to this one", quoteName(t.db.username))
	case isUnreadableKey(err):
		return sqltarget.Unspellable, explainRejection(err)
	case isRowError(err):
		return sqltarget.Misfit, explainRejection(err)
	default:
		return sqltarget.NoFault, err
	}
}

func (t *writeTx) execute(statements ...string) error {
	return execute(t.ctx, t.session, statements...)
}

func (t *writeTx) Layout(table int) *sqltarget.Layout { return t.layouts[table].Layout }

func (t *writeTx) Quote(name string) string { return quoteName(name) }

func (t *writeTx) Try(work func() error) error {
	return sqltarget.Try(func(statement string) error { return t.execute(statement) }, work)
}

func (t *writeTx) Insert(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	return t.send(table, t.layouts[table].copyStatement(group), rows)
}

func (t *writeTx) Upsert(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	return t.send(table, t.layouts[table].upsertStatement(group), rows)
}

func (t *writeTx) Update(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	l := t.layouts[table]
	updated := slices.Concat(l.respelledKey(), group.Update)
	if len(updated) == 0 {
		return nil
	}
	return t.send(table, l.updateStatement(group.Insert, updated, l.NullParts(rows)), rows)
}

func (t *writeTx) Delete(table int, keys []sqltarget.Row) error {
	l := t.layouts[table]
	return t.sendKeys(table, l.deleteStatement(l.NullParts(keys)), keys)
}

func (t *writeTx) Mark(table int, keys []sqltarget.Row, now connectors.Value) error {
	l := t.layouts[table]
	return t.sendKeys(table, l.markStatement(now, l.NullParts(keys)), keys)
}

// sendKeys first locks the rows of keys with nulls.
func (t *writeTx) sendKeys(table int, statement rowStatement, keys []sqltarget.Row) error {
	if t.layouts[table].NullParts(keys) != nil {
		if _, err := t.Read(table, keys, nil, ""); err != nil {
			return err
		}
	}
	return t.send(table, statement, keys)
}

// Read gives values as text. It locks the rows of keys with nulls, for [targetLayout.join].
func (t *writeTx) Read(table int, keys []sqltarget.Row, columns []int, condition string) (found []sqltarget.Row, err error) {
	l := t.layouts[table]
	t.last = l.Name
	stored := fmt.Sprintf("%s AS stored ON %s", l.qualified, l.keyMatch(nil))
	if nulls := l.NullParts(keys); nulls != nil {
		stored = fmt.Sprintf("LATERAL (SELECT * FROM %s AS stored WHERE %s FOR NO KEY UPDATE) AS stored ON true", l.qualified, l.keyMatch(nulls))
	}
	query := fmt.Sprintf("SELECT incoming.n%s FROM %s JOIN %s WHERE %s ORDER BY 1",
		sqltarget.List(columns, "", func(i int) string { return ", stored." + l.quoted(i) + "::text" }), numbered(len(l.Key)), stored, cmp.Or(condition, "true"))
	_, parameters := storage.AppendParameters(nil, l.codecsOf(l.Key), keys)
	err = streamResult(t.ctx, t.session, execBinary(t.ctx, t.session, query, parameters), func(cells [][]byte) error {
		n, err := strconv.Atoi(string(cells[0]))
		if err != nil {
			return err
		}
		row := sqltarget.Row{Index: keys[n-1].Index, Values: make([]connectors.Value, len(columns))}
		for i, cell := range cells[1:] {
			if cell != nil {
				row.Values[i] = connectors.Text(string(cell))
			}
		}
		found = append(found, row)
		return nil
	})
	return found, err
}

func (t *writeTx) send(table int, statement rowStatement, rows []sqltarget.Row) error {
	t.last = t.layouts[table].Name
	return t.layouts[table].send(t.ctx, t.session, statement, rows)
}

var errKeyTaken = errors.New("the key's index takes this row for one with another key")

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
		return errKeyTaken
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
