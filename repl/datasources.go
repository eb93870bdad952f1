package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/rowtext"
)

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

func (s *Shell) showDataSources(ctx context.Context, args arguments) error {
	sources, unreadable := s.home.DataSources()
	reports := make([]dataSourceReport, len(sources))
	var probes sync.WaitGroup
	for i, source := range sources {
		reports[i] = dataSourceReport{ID: source.ID, Status: "ready", Driver: source.Driver, Name: source.Name}
		probes.Go(func() {
			var err error
			reports[i].TLS, err = s.probe(ctx, source.Name)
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
		return errors.Join(s.printJSON(reports), unreadable)
	}
	s.printDataSources(reports)
	return unreadable
}

func (s *Shell) printDataSources(reports []dataSourceReport) {
	rows := [][]string{{"id", "status", "database_type", "name"}}
	if slices.ContainsFunc(reports, func(report dataSourceReport) bool { return report.TLS != "" }) {
		rows[0] = append(rows[0], "tls")
	}
	for _, report := range reports {
		row := []string{report.ID, report.Status, report.Driver, rowtext.Printable(report.Name), cmp.Or(string(report.TLS), "-")}
		rows = append(rows, row[:len(rows[0])])
	}
	fmt.Fprint(s.Stdout, rowtext.Align(rows, nil))
	for _, report := range reports {
		if report.Error != "" {
			rowtext.Tell(s.Stderr, report.Error)
		}
	}
}

func (s *Shell) probe(ctx context.Context, name string) (connectors.TLSState, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := s.home.Connect(ctx, name)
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

func (s *Shell) use(_ context.Context, args arguments) error {
	source, err := s.home.DataSource(args.operand.text)
	if err != nil {
		return err
	}
	s.session.Use(source.Name)
	fmt.Fprintln(s.Stdout, "datasource switch to:", source.Name)
	return nil
}

func (s *Shell) showTables(ctx context.Context, args arguments) error {
	name := cmp.Or(args.operand.text, s.session.Using())
	if name == "" {
		return connectors.WithRemedy(errors.New("show tables: no data source is in use"), "write show tables DB, or first use DB; show dbs lists them")
	}
	conn, err := s.home.Connect(ctx, name)
	if err != nil {
		return err
	}
	defer conn.Close()
	tables, err := conn.Tables(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if args.json() {
		return s.printJSON(append([]string{}, tables...))
	}
	for _, table := range tables {
		fmt.Fprintln(s.Stdout, rowtext.Printable(table))
	}
	return nil
}

func (s *Shell) driverNames() []string {
	var names []string
	for _, driver := range s.home.Drivers() {
		names = append(names, driver.Name)
	}
	return names
}

// connect opens a data source for a look at its tables, and prints its warnings.
func (s *Shell) connect(ctx context.Context, name string) (connectors.Conn, error) {
	return s.home.Connector(rowtext.Logger(s.Stderr, slog.LevelWarn))(ctx, name, 0)
}
