package helpers

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
)

const queryBatchRows = 1000

// newExecutor makes the executor of a data source, which connects at its first query.
func (s *Set) newExecutor(args arguments) (any, error) {
	dataSource, err := args.text(0)
	if err != nil {
		return nil, err
	}
	query := func(args arguments) (any, error) { return s.executeQuery(dataSource, args) }
	return s.withRefusals(executor, s.object(executor, functions{"executeQuery": query})), nil
}

func (s *Set) executeQuery(dataSource string, args arguments) (any, error) {
	sql, params, err := readQuery(args)
	if err != nil {
		return nil, err
	}
	var rows []connectors.Value
	err = s.Row.Wait(func(ctx context.Context) (err error) {
		rows, err = s.query(ctx, dataSource, sql, params)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", dataSource, err)
		if connectors.IsTransient(err) {
			// The row will be tried again. A script that caught this would make a row from an outage.
			s.Row.Stop(err)
		}
		return nil, err
	}
	return s.Bridge.Import(connectors.Array(rows)), nil
}

func readQuery(args arguments) (sql string, params []connectors.Value, err error) {
	const usage = `write executeQuery({sql: "SELECT ... WHERE id = ?", params: [record.id]}); to read MongoDB, use lookup`
	v, err := args.value(0, connectors.KindObject)
	if err != nil {
		return "", nil, connectors.WithRemedy(err, usage)
	}
	request := v.Object()
	if others := request.Without("sql").Without("params").Names; len(others) > 0 {
		return "", nil, connectors.WithRemedy(fmt.Errorf("unknown option %q", others[0]), usage)
	}
	text, list := request.Get("sql"), request.Get("params")
	if text.Kind() != connectors.KindText || !list.IsNull() && list.Kind() != connectors.KindArray {
		return "", nil, connectors.WithRemedy(errors.New("sql must be text, and params an array"), usage)
	}
	if !list.IsNull() {
		params = list.Array()
	}
	return text.Text(), params, nil
}

func (s *Set) query(ctx context.Context, dataSource, sql string, params []connectors.Value) ([]connectors.Value, error) {
	conn, err := s.Env.Connect(ctx, dataSource)
	if err != nil {
		return nil, err
	}
	querier, ok := conn.(connectors.Querier)
	if !ok {
		return nil, connectors.WithRemedy(errors.New("this kind of data source does not run SQL"), "read it with lookup")
	}
	var rows []connectors.Value
	size := 0
	err = querier.Query(ctx, sql, params, queryBatchRows, func(batch []connectors.Record) error {
		for _, row := range batch {
			if err := row.CheckReadable(nil); err != nil {
				return err
			}
			size += row.Size()
			if size > s.ResponseBytes {
				return connectors.WithRemedy(fmt.Errorf("the result is larger than the limit of %d bytes", s.ResponseBytes),
					"narrow the query, or join the table with lookup")
			}
			rows = append(rows, connectors.Object(row))
		}
		return nil
	})
	return rows, err
}
