package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/internal/rowtext"
	"tap/internal/spell"
	"tap/runtime/home"
)

const maxPeekRows = 10000

// errEnoughRows ends a scan early. A table with no key is otherwise read whole.
var errEnoughRows = errors.New("enough rows")

// noTableError says that a data source lacks the command's table.
type noTableError struct {
	error
	dataSource string
}

func (e noTableError) Unwrap() error { return e.error }

type tableReport struct {
	Table string             `json:"table"`
	Count int64              `json:"count"`
	Rows  []connectors.Value `json:"rows,omitzero"`
}

func (r tableReport) String() string {
	return fmt.Sprintf("table %s has %d records", rowtext.Printable(r.Table), r.Count)
}

func (s *Shell) describe(ctx context.Context, args arguments) error {
	return s.withTable(ctx, args, func(_ connectors.Source, table connectors.Table) error {
		types := connectors.Record{Names: connectors.ColumnNames(table.Columns)}
		for _, column := range table.Columns {
			types.Values = append(types.Values, connectors.Text(cmp.Or(column.Native, column.Kind.String())))
		}
		if args.json() {
			return s.printJSON(connectors.Object(types))
		}
		fmt.Fprintln(s.Stdout, rowtext.Indented(types))
		return nil
	})
}

func (s *Shell) count(ctx context.Context, args arguments) error {
	return s.withTable(ctx, args, func(source connectors.Source, table connectors.Table) error {
		count, err := source.Count(ctx, table.Name, true)
		if err != nil {
			return err
		}
		report := tableReport{Table: table.Name, Count: count}
		return s.report(args, report, report.String())
	})
}

func (s *Shell) peek(ctx context.Context, args arguments) error {
	limit, err := args.number("-n", maxPeekRows)
	if err != nil {
		return err
	}
	return s.withTable(ctx, args, func(source connectors.Source, table connectors.Table) error {
		count, err := source.Count(ctx, table.Name, false)
		if err != nil {
			return err
		}
		rows, err := firstRows(ctx, source, table, limit)
		if err != nil {
			return err
		}
		report := tableReport{Table: table.Name, Count: count, Rows: make([]connectors.Value, len(rows))}
		if !args.json() {
			fmt.Fprintf(s.Stdout, "%s\n%s", report, rowtext.Rows(rows, s.rowWidth(args)))
			return nil
		}
		for i, row := range rows {
			report.Rows[i] = connectors.Object(row)
		}
		return s.printJSON(report)
	})
}

func firstRows(ctx context.Context, source connectors.Source, table connectors.Table, limit int) ([]connectors.Record, error) {
	var rows []connectors.Record
	request := connectors.ScanRequest{Table: table, ChunkRows: limit, BatchRows: limit}
	for more := limit > 0; more; more = request.After != nil {
		var err error
		request.After, err = source.Scan(ctx, request, func(batch []connectors.Record) error {
			if rows = append(rows, batch...); len(rows) >= limit {
				return errEnoughRows
			}
			return nil
		})
		if errors.Is(err, errEnoughRows) {
			return rows[:limit], nil
		} else if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// withTable opens the command's table for the time of look.
func (s *Shell) withTable(ctx context.Context, args arguments, look func(connectors.Source, connectors.Table) error) error {
	dataSource, name, err := s.splitTable(args.operand.text)
	if err != nil {
		return fmt.Errorf("%s: %w", args.command.name, err)
	}
	conn, err := s.connect(ctx, dataSource)
	if err != nil {
		return fmt.Errorf("%s: %w", args.command.name, err)
	}
	defer conn.Close()
	source, readable := conn.(connectors.Source)
	if !readable {
		return fmt.Errorf("%s: %s can only be written to", args.command.name, dataSource)
	}
	table, err := conn.Describe(ctx, name)
	if errors.Is(err, connectors.ErrNoTable) {
		tables, _ := conn.Tables(ctx) // only for the hint
		missing := fmt.Errorf("%s: %s has no table %q%s", args.command.name, dataSource, name, spell.Hint(name, tables))
		return noTableError{connectors.WithRemedy(missing, "show tables %s lists them", quoteWord(dataSource)), dataSource}
	}
	if err == nil {
		err = look(source, table)
	}
	if err != nil {
		return fmt.Errorf("%s %s.%s: %w", args.command.name, dataSource, name, err)
	}
	return nil
}

// splitTable reads DB.table, or a table of the data source in use, whose own name may have a dot.
func (s *Shell) splitTable(text string) (dataSource, table string, err error) {
	using := s.session.Using()
	if dataSource, table, dotted := strings.Cut(text, "."); dotted {
		if _, err := s.home.DataSource(dataSource); using == "" || !errors.Is(err, home.ErrNotFound) {
			return dataSource, table, err
		}
	}
	if using == "" && s.isDataSource(text) {
		return "", "", connectors.WithRemedy(fmt.Errorf("%q names no table", text), "add one after a dot; show tables %s lists them", quoteWord(text))
	}
	if using == "" {
		return "", "", connectors.WithRemedy(fmt.Errorf("%q names no data source", text), "write DB.%s, or first use DB; show dbs lists them", text)
	}
	return using, text, nil
}

func (s *Shell) isDataSource(name string) bool {
	_, err := s.home.DataSource(name)
	return err == nil
}
