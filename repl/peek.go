package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/runtime/graph"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/preview"
)

const maxPeekRows = 10000

// errEnoughRows ends a scan early. A table with no key is otherwise read whole.
var errEnoughRows = errors.New("enough rows")

func (t *tableCommands) peek(ctx context.Context, args arguments) error {
	limit, limitErr := args.number("-n", maxPeekRows)
	timeout, timeoutErr := args.seconds("-t")
	searches := args.has("--key") || args.has("--where")
	switch err := cmp.Or(limitErr, timeoutErr); {
	case err != nil:
		return err
	case args.has("-t") && !searches:
		return args.misuse("-t needs --key or --where")
	case args.has("--where"):
		if err := sqlexpr.CheckSyntax(args.value("--where")); err != nil {
			return usageError{fmt.Errorf("peek: --where: %w", err)}
		}
	}
	return t.withTable(ctx, args, func(source connectors.Source, table connectors.Table) (err error) {
		report := tableReport{Table: table.Name}
		if report.Count, err = source.Count(ctx, table.Name, false); err != nil {
			return err
		}
		var rows []connectors.Record
		if searches && limit > 0 {
			options := preview.Options{Rows: limit, Key: args.value("--key"), Scan: preview.MaxScan, Timeout: timeout}
			rows, report.Complete, err = t.search(ctx, args, options)
		} else {
			rows, err = firstRows(ctx, source, table, limit)
		}
		if err != nil {
			return err
		}
		return t.printRows(args, report, rows)
	})
}

func (t *tableCommands) printRows(args arguments, report tableReport, rows []connectors.Record) error {
	if args.json() {
		report.Rows = make([]connectors.Value, len(rows))
		for i, row := range rows {
			report.Rows[i] = connectors.Object(row)
		}
		return t.console.printJSON(report)
	}
	fmt.Fprintf(t.console.Stdout, "%s\n%s", report, rowtext.Rows(rows, t.console.rowWidth(args)))
	if len(rows) == 0 && report.Complete != nil && *report.Complete {
		fmt.Fprintln(t.console.Stdout, "no row matches")
	}
	return nil
}

// search previews a flow that only reads the table and filters it. So the condition is
// evaluated here and never by the server, which is asked only for a key.
func (t *tableCommands) search(ctx context.Context, args arguments, options preview.Options) (rows []connectors.Record, complete *bool, err error) {
	dataSource, table, err := t.splitTable(args.operand.text)
	if err != nil {
		return nil, nil, err
	}
	flow := graph.New("peek")
	flow.Steps = []graph.Step{{Read: &graph.Read{DataSource: dataSource, Tables: []string{table}}}}
	if args.has("--where") {
		flow.Steps = append(flow.Steps, graph.Step{Filter: &graph.Filter{Condition: args.value("--where")}})
	}
	log := slog.New(slog.DiscardHandler) // opening the table has given its warnings
	result, err := preview.Run(ctx, flow, t.home.Reader(log), log, options)
	t.console.warn(result.Warnings)
	switch {
	case errors.Is(err, preview.ErrNoSuchKey):
		t.console.warn([]string{err.Error()})
	case err != nil:
		return nil, nil, err
	case result.Error != "":
		return nil, nil, errors.New(rowtext.PrintableLines(strings.TrimPrefix(result.Error, preview.WouldStop)))
	}
	for _, found := range result.Tables {
		for _, row := range found.Rows {
			rows = append(rows, row.Object())
		}
	}
	return rows, &result.Complete, nil
}

func firstRows(ctx context.Context, source connectors.Source, table connectors.Table, limit int) ([]connectors.Record, error) {
	var rows []connectors.Record
	request := connectors.ScanRequest{Table: table, ChunkRows: limit, BatchRows: limit}
	for more := limit > 0; more; more = request.After != nil {
		var err error
		request.After, err = source.Scan(ctx, request, func(batch []connectors.Record) error {
			rows = append(rows, batch...)
			if len(rows) >= limit {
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
