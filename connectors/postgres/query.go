package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

const resultTypesQuery = `SELECT coalesce(json_agg(` + resolvedType + ` ORDER BY a.place), '[]')
	FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY a (atttypid, atttypmod, place)`

// preparedQuery is the user's query, in a read-only transaction.
type preparedQuery struct {
	columns    []connectors.Column
	parameters []connectors.Column
}

func (r *reader) DescribeQuery(ctx context.Context, query string) (columns []connectors.Column, err error) {
	err = r.withPrepared(ctx, query, func(_ *pgx.Conn, prepared preparedQuery) error {
		columns = prepared.columns
		return nil
	})
	return columns, err
}

func (r *reader) Query(ctx context.Context, query string, params []connectors.Value, batchRows int, emit func([]connectors.Record) error) error {
	return sqlsource.ReadAhead(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) error {
		return r.runQuery(ctx, query, params, batchRows, emit)
	})
}

func (r *reader) runQuery(ctx context.Context, query string, params []connectors.Value, batchRows int, emit sqlsource.Emit) error {
	return r.withPrepared(ctx, query, func(s *pgx.Conn, prepared preparedQuery) error {
		if len(prepared.parameters) != len(params) {
			return connectors.WithRemedy(fmt.Errorf("the query has %d placeholders, and was given %d values", len(prepared.parameters), len(params)),
				"give one value for each of $1, $2 and so on")
		}
		arguments := make([][]byte, len(params))
		for i, v := range params {
			if !v.IsNull() {
				of := prepared.parameters[i]
				arguments[i] = []byte(column.Format(of, dateAs(of.Kind, v, r.zone)))
			}
		}
		rows := r.newBatcher(connectors.Table{Name: "query", Columns: prepared.columns}, batchRows, emit)
		if err := streamResult(ctx, s, s.PgConn().ExecParams(ctx, query, arguments, nil, nil, nil), rows.add); err != nil {
			return err
		}
		return rows.Flush()
	})
}

// withPrepared keeps the query's tables locked against DDL from its description to its end.
func (r *reader) withPrepared(ctx context.Context, query string, use func(*pgx.Conn, preparedQuery) error) error {
	err := r.db.readWithToken(ctx, r.scans, func(s *pgx.Conn) error {
		prepared, err := prepare(ctx, s, query)
		if err != nil {
			return err
		}
		return use(s, prepared)
	})
	switch code := errorCode(err); {
	case code == codeReadOnly:
		return errNotARead()
	case isRowSecurity(err):
		return r.db.withBypassRemedy(fmt.Errorf("query: %w", err))
	case code == codeNoPrivilege:
		return connectors.WithRemedy(fmt.Errorf("query: %w", err), "run %s", r.db.grant("SELECT", "ALL TABLES IN SCHEMA "+quoteName(r.db.schema)))
	case code != "":
		return fmt.Errorf("query: %w", err)
	default:
		return err
	}
}

func errNotARead() error {
	return connectors.WithRemedy(errors.New("a query may only read rows"), "write one SELECT, with no INTO or FOR UPDATE")
}

func prepare(ctx context.Context, s *pgx.Conn, query string) (preparedQuery, error) {
	statement, err := s.PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return preparedQuery{}, classify(err)
	}
	if len(statement.Fields) == 0 {
		return preparedQuery{}, errNotARead()
	}
	fields := statement.Fields
	for _, oid := range statement.ParamOIDs {
		fields = append(fields, pgconn.FieldDescription{DataTypeOID: oid, TypeModifier: -1})
	}
	described, err := describeFields(ctx, s, fields)
	if err != nil {
		return preparedQuery{}, err
	}
	width := len(statement.Fields)
	for i, c := range described[:width] {
		if connectors.ColumnIndex(described, c.Name) < i {
			return preparedQuery{}, connectors.WithRemedy(fmt.Errorf("the query has two columns named %q", c.Name), "rename one with AS")
		}
	}
	return preparedQuery{columns: described[:width:width], parameters: described[width:]}, nil
}

func describeFields(ctx context.Context, s *pgx.Conn, fields []pgconn.FieldDescription) ([]connectors.Column, error) {
	oids, modifiers := make([]uint32, len(fields)), make([]int32, len(fields))
	for i, field := range fields {
		oids[i], modifiers[i] = field.DataTypeOID, field.TypeModifier
	}
	var types []baseType
	if err := s.QueryRow(ctx, resultTypesQuery, oids, modifiers).Scan(&types); err != nil {
		return nil, classify(err)
	}
	columns := make([]connectors.Column, len(fields))
	for i, field := range fields {
		columns[i] = column.Describe(field.Name, types[i].Type, true)
	}
	return columns, nil
}
