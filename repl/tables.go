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
	"tap/runtime/graph"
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
	sources = slices.DeleteFunc(sources, func(source graph.DataSource) bool { return !args.isListed(source.Name) })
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
	tables = slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return !args.isListed(table) })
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
	// Complete is set for a search, and is false if that ran out of time.
	Complete *bool `json:"complete,omitempty"`
}

func (r tableReport) String() string {
	return fmt.Sprintf("table %s has %d records", canvas.Printable(r.Table), r.Count)
}

func (t *tableCommands) describe(ctx context.Context, args arguments) error {
	return t.withTable(ctx, args, func(_ connectors.Source, table connectors.Table) error {
		if args.has("--keys") || t.console.inWindow() && !args.json() {
			schema := schemaOf(table)
			return t.console.report(args, schema, schema.String())
		}
		types := connectors.Record{Names: connectors.ColumnNames(table.Columns)}
		for _, column := range table.Columns {
			types.Values = append(types.Values, connectors.Text(typeOf(column)))
		}
		if args.json() {
			return t.console.printJSON(connectors.Object(types))
		}
		fmt.Fprintln(t.console.Stdout, rowtext.Indented(types))
		return nil
	})
}

func typeOf(column connectors.Column) string { return cmp.Or(column.Native, column.Kind.String()) }

type schemaReport struct {
	Table   string         `json:"table"`
	Key     []string       `json:"key"`
	Columns []columnReport `json:"columns"`
	// Sampled means that the table has no schema, and its rows may have other fields.
	Sampled bool `json:"sampled"`
}

type columnReport struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
}

func schemaOf(table connectors.Table) schemaReport {
	report := schemaReport{Table: table.Name, Key: append([]string{}, table.Key...), Columns: []columnReport{}, Sampled: table.Open}
	for _, column := range table.Columns {
		// A sample without nulls promises nothing.
		nullable := column.Nullable || table.Open && !slices.Contains(table.Key, column.Name)
		report.Columns = append(report.Columns, columnReport{column.Name, typeOf(column), nullable})
	}
	return report
}

func (r schemaReport) String() string {
	rows := [][]string{{"column", "type", "null", "key"}}
	for _, column := range r.Columns {
		null, key := "no", ""
		if column.Nullable {
			null = "yes"
		}
		if i := slices.Index(r.Key, column.Name); i >= 0 && len(r.Key) > 1 {
			key = fmt.Sprintf("%d of %d", i+1, len(r.Key))
		} else if i >= 0 {
			key = "yes"
		}
		rows = append(rows, []string{canvas.Printable(column.Name), canvas.Printable(column.Type), null, key})
	}
	text := rowtext.Align(rows, nil)
	if len(r.Key) == 0 {
		text += "the table has no key\n"
	}
	if r.Sampled {
		text += "these columns come from a sample, so other rows may differ\n"
	}
	return strings.TrimSuffix(text, "\n")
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
