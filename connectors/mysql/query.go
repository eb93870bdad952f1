package mysql

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
)

func (r *reader) DescribeQuery(ctx context.Context, query string) (columns []connectors.Column, err error) {
	err = r.withPrepared(ctx, query, func(_ *session, prepared *client.Stmt) error {
		fields, err := prepared.GetColumnFields()
		if err == nil {
			columns, err = resultColumns(fields)
		}
		return err
	})
	return columns, err
}

func (r *reader) Query(ctx context.Context, query string, params []connectors.Value, batchRows int, emit func([]connectors.Record) error) error {
	return sqlsource.ReadAhead(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) error {
		return r.runQuery(ctx, query, params, batchRows, emit)
	})
}

func (r *reader) runQuery(ctx context.Context, query string, params []connectors.Value, batchRows int, emit sqlsource.Emit) error {
	return r.withPrepared(ctx, query, func(s *session, prepared *client.Stmt) error {
		if prepared.ParamNum() != len(params) {
			return connectors.WithRemedy(fmt.Errorf("the query has %d placeholders, and was given %d values", prepared.ParamNum(), len(params)),
				"give one value for each ?")
		}
		var rows *batcher
		result := new(wire.Result)
		each := func(cells []wire.FieldValue) (err error) {
			if rows == nil { // the types can depend on the parameters
				if rows, err = r.decoder.newResultBatcher(ctx, result.Fields, batchRows, emit); err != nil {
					return err
				}
			}
			return rows.add(cells)
		}
		// After an error the session is closed, so this setting goes no further.
		if err := s.exec("SET character_set_results = NULL"); err != nil {
			return err
		}
		err := s.streamFrom(each, func(each client.SelectPerRowCallback) error {
			return prepared.ExecuteSelectStreaming(result, each, nil, queryArguments(params)...)
		})
		if err == nil {
			err = s.exec("SET character_set_results = utf8mb4")
		}
		if err != nil || rows == nil {
			return err
		}
		return rows.Flush()
	})
}

// withPrepared prepares the user's query in a read-only transaction. After an
// error the transaction stays open, so the session and its statement are closed.
func (r *reader) withPrepared(ctx context.Context, query string, use func(*session, *client.Stmt) error) error {
	return r.db.withToken(ctx, r.scans, func(s *session) error {
		if err := s.exec("START TRANSACTION READ ONLY"); err != nil {
			return err
		}
		prepared, err := s.client.Prepare(query)
		err = s.check(err)
		switch code := errorCode(err); {
		case code == wire.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION || err == nil && prepared.ColumnNum() == 0:
			return connectors.WithRemedy(errors.New("a query may only read rows"), "write one SELECT, with no INTO or FOR UPDATE")
		case code == wire.ER_TABLEACCESS_DENIED_ERROR || code == wire.ER_COLUMNACCESS_DENIED_ERROR:
			return connectors.WithRemedy(fmt.Errorf("query: %w", err), "check the names, or run %s", r.db.grant("SELECT", quoteName(r.db.database)+".*"))
		case err != nil:
			return fmt.Errorf("query: %w", err)
		}
		if err := use(s, prepared); err != nil {
			return err
		}
		if err := s.check(prepared.Close()); err != nil {
			return err
		}
		return s.exec("ROLLBACK")
	})
}

func resultColumns(fields []*wire.Field) ([]connectors.Column, error) {
	var columns []connectors.Column
	for _, field := range fields {
		described := column.OfResult(field)
		if connectors.ColumnIndex(columns, described.Name) >= 0 {
			return nil, connectors.WithRemedy(fmt.Errorf("the query has two columns named %q", described.Name), "rename one with AS")
		}
		columns = append(columns, described)
	}
	return columns, nil
}

func queryArguments(params []connectors.Value) []any {
	arguments := make([]any, len(params))
	for i, v := range params {
		switch v.Kind() {
		case connectors.KindNull:
		case connectors.KindBool:
			arguments[i] = v.Bool()
		case connectors.KindInt:
			arguments[i] = v.Int()
		case connectors.KindUint:
			arguments[i] = v.Uint()
		case connectors.KindFloat:
			arguments[i] = v.Float()
		case connectors.KindDecimal:
			arguments[i] = wire.TypedBytes{Type: wire.MYSQL_TYPE_NEWDECIMAL, Bytes: []byte(v.Text())}
		case connectors.KindBytes:
			arguments[i] = wire.TypedBytes{Type: wire.MYSQL_TYPE_BLOB, Bytes: []byte(v.Text())}
		case connectors.KindDateTime, connectors.KindInstant:
			arguments[i] = sqltarget.DateText(v)
		default:
			arguments[i] = v.String()
		}
	}
	return arguments
}
