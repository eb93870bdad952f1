package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/connectors/singer/protocol"
	"tap/flowdsl"
	"tap/internal/canvas"
	"tap/internal/spell"
	"tap/runtime/home"
)

// tableCommands look at data sources and their tables.
type tableCommands struct {
	console *console
	home    *home.Home
	session *flowdsl.Session
}

// probeTimeout bounds the connection tests of show dbs, which run side by side.
const probeTimeout = 3 * time.Second

type dataSourceReport struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Driver string `json:"database_type"`
	Name   string `json:"name"`
	// TLS is empty for a data source that does not tell.
	TLS   connectors.TLSState `json:"tls,omitempty"`
	Error string              `json:"error,omitempty"`
}

func (t *tableCommands) showDataSources(ctx context.Context, args arguments) error {
	sources, unreadable := t.home.DataSources()
	reports := make([]dataSourceReport, len(sources))
	var probes sync.WaitGroup
	for i, source := range sources {
		reports[i] = dataSourceReport{ID: source.ID, Status: "ready", Driver: source.Driver, Name: source.Name}
		probes.Go(func() {
			var err error
			reports[i].TLS, err = t.probe(ctx, source.Name)
			if err != nil {
				reports[i].Status, reports[i].Error = "invalid", err.Error()
			}
		})
	}
	probes.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if args.json() {
		return errors.Join(t.console.printJSON(reports), unreadable)
	}
	t.printDataSources(reports)
	return unreadable
}

func (t *tableCommands) printDataSources(reports []dataSourceReport) {
	rows := [][]string{{"id", "status", "database_type", "name"}}
	if slices.ContainsFunc(reports, func(report dataSourceReport) bool { return report.TLS != "" }) {
		rows[0] = append(rows[0], "tls")
	}
	for _, report := range reports {
		row := []string{report.ID, report.Status, report.Driver, canvas.Printable(report.Name), cmp.Or(string(report.TLS), "-")}
		rows = append(rows, row[:len(rows[0])])
	}
	fmt.Fprint(t.console.Stdout, rowtext.Align(rows, nil))
	for _, report := range reports {
		if report.Error != "" {
			rowtext.Tell(t.console.Stderr, report.Error)
		}
	}
}

func (t *tableCommands) probe(ctx context.Context, name string) (connectors.TLSState, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := t.home.Connect(ctx, name)
	if err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("%s: no answer within %s", name, probeTimeout)
	}
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if reporter, ok := conn.(connectors.TLSReporter); ok {
		return reporter.TLS(), nil
	}
	return "", nil
}

func (t *tableCommands) use(_ context.Context, args arguments) error {
	source, err := t.home.DataSource(args.operand.text)
	if err != nil {
		return err
	}
	t.session.Use(source.Name)
	fmt.Fprintln(t.console.Stdout, "datasource switch to:", source.Name)
	return nil
}

func (t *tableCommands) showTables(ctx context.Context, args arguments) error {
	name := cmp.Or(args.operand.text, t.session.Using())
	if name == "" {
		return connectors.WithRemedy(errors.New("show tables: no data source is in use"), "write show tables DB, or first use DB; show dbs lists them")
	}
	conn, err := t.home.Connect(ctx, name)
	if err != nil {
		return err
	}
	defer conn.Close()
	tables, err := conn.Tables(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if args.json() {
		return t.console.printJSON(append([]string{}, tables...))
	}
	for _, table := range tables {
		fmt.Fprintln(t.console.Stdout, canvas.Printable(table))
	}
	return nil
}

// connect opens a data source for a look at its tables, and prints its warnings.
func (t *tableCommands) connect(ctx context.Context, name string) (connectors.Conn, error) {
	return t.home.Connector(rowtext.Logger(t.console.Stderr, slog.LevelWarn))(ctx, name, 0)
}

func (t *tableCommands) discover(ctx context.Context, args arguments) error {
	name := args.operand.text
	conn, err := t.connect(ctx, name)
	if err != nil {
		return fmt.Errorf("discover: %w", err)
	}
	defer conn.Close()
	source, readable := conn.(connectors.Source)
	if !readable {
		return fmt.Errorf("discover: %s can only be written to", name)
	}
	catalog, err := protocol.Discover(ctx, source)
	if err != nil {
		return fmt.Errorf("discover %s: %w", name, err)
	}
	return t.console.printDocument(args, catalog)
}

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
	return fmt.Sprintf("table %s has %d records", canvas.Printable(r.Table), r.Count)
}

func (t *tableCommands) describe(ctx context.Context, args arguments) error {
	return t.withTable(ctx, args, func(_ connectors.Source, table connectors.Table) error {
		types := connectors.Record{Names: connectors.ColumnNames(table.Columns)}
		for _, column := range table.Columns {
			types.Values = append(types.Values, connectors.Text(cmp.Or(column.Native, column.Kind.String())))
		}
		if args.json() {
			return t.console.printJSON(connectors.Object(types))
		}
		fmt.Fprintln(t.console.Stdout, rowtext.Indented(types))
		return nil
	})
}

func (t *tableCommands) count(ctx context.Context, args arguments) error {
	return t.withTable(ctx, args, func(source connectors.Source, table connectors.Table) error {
		count, err := source.Count(ctx, table.Name, true)
		if err != nil {
			return err
		}
		report := tableReport{Table: table.Name, Count: count}
		return t.console.report(args, report, report.String())
	})
}

func (t *tableCommands) peek(ctx context.Context, args arguments) error {
	limit, err := args.number("-n", maxPeekRows)
	if err != nil {
		return err
	}
	return t.withTable(ctx, args, func(source connectors.Source, table connectors.Table) error {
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
			fmt.Fprintf(t.console.Stdout, "%s\n%s", report, rowtext.Rows(rows, t.console.rowWidth(args)))
			return nil
		}
		for i, row := range rows {
			report.Rows[i] = connectors.Object(row)
		}
		return t.console.printJSON(report)
	})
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

// withTable opens the command's table for the time of look.
func (t *tableCommands) withTable(ctx context.Context, args arguments, look func(connectors.Source, connectors.Table) error) error {
	dataSource, name, err := t.splitTable(args.operand.text)
	if err != nil {
		return fmt.Errorf("%s: %w", args.command.name, err)
	}
	conn, err := t.connect(ctx, dataSource)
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
func (t *tableCommands) splitTable(text string) (dataSource, table string, err error) {
	using := t.session.Using()
	if dataSource, table, dotted := strings.Cut(text, "."); dotted {
		if _, err := t.home.DataSource(dataSource); using == "" || !errors.Is(err, home.ErrNotFound) {
			return dataSource, table, err
		}
	}
	if using == "" && isDataSource(t.home, text) {
		return "", "", connectors.WithRemedy(fmt.Errorf("%q names no table", text), "add one after a dot; show tables %s lists them", quoteWord(text))
	}
	if using == "" {
		return "", "", connectors.WithRemedy(fmt.Errorf("%q names no data source", text), "write DB.%s, or first use DB; show dbs lists them", text)
	}
	return using, text, nil
}

func isDataSource(h *home.Home, name string) bool {
	_, err := h.DataSource(name)
	return err == nil
}
