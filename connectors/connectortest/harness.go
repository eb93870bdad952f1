// Package connectortest is the suite that every connector passes.
//
// A connector's tests call [Source], [Log] and [Target], as far as they apply,
// with a function that makes a [Harness] on an empty database. The harness
// reads and writes with the database's own driver, so a connector is never its
// own judge. [SQL] does that for any database/sql driver.
package connectortest

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

// Harness is one empty database, and the way to reach it through a connector.
type Harness struct {
	Driver   connectors.Driver
	Options  connectors.Options
	Database Database
	// Schemaless means that tables have no fixed columns, and that every one is
	// keyed by _id.
	Schemaless bool
	// WholeRows means that an upsert in a table which is not shared replaces the whole row.
	WholeRows bool
	// MergesTransactions means that the log takes all that it has yet to read for one transaction.
	MergesTransactions bool
	// Skips has the reason for each check that does not apply to the connector, by its name.
	Skips map[string]string
}

// Database reaches a database without the connector. Each call commits before
// it returns, and fails the test if it cannot.
type Database interface {
	// Create makes a table with these columns and this key, if any.
	Create(t testing.TB, table connectors.Table)
	Drop(t testing.TB, table string)
	// Insert adds rows in order, in one transaction.
	Insert(t testing.TB, table string, rows ...connectors.Record)
	// Update sets fields, perhaps the key, of the row whose fields equal match's.
	Update(t testing.TB, table string, match, set connectors.Record)
	Delete(t testing.TB, table string, match connectors.Record)
	// Rows reads a table in any order. A value may be of any kind that keeps its
	// content, such as text for a decimal, a date or JSON.
	Rows(t testing.TB, table string) []connectors.Record
}

// fixture is one test's harness and connection.
type fixture struct {
	*testing.T
	Harness
	ctx  context.Context
	conn connectors.Conn
}

type check[F any] struct {
	name string
	run  func(F)
}

func runChecks[F any](t *testing.T, open func(*testing.T) Harness, extend func(*fixture) F, checks []check[F]) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			f := &fixture{T: t, Harness: open(t)}
			if reason := f.Skips[c.name]; reason != "" {
				t.Skip(reason)
			}
			ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
			defer cancel()
			f.ctx = ctx
			f.conn = f.connect()
			c.run(extend(f))
		})
	}
}

func (f *fixture) connect() connectors.Conn {
	f.Helper()
	conn, err := Connect(f.ctx, f, f.Driver, f.Output(), f.Options)
	f.must(err)
	return conn
}

// Connect opens a data source until the test ends, and writes its warnings to log.
// Each set of options replaces those that came before it.
func Connect(ctx context.Context, t testing.TB, driver connectors.Driver, log io.Writer, sets ...connectors.Options) (connectors.Conn, error) {
	t.Helper()
	given := connectors.Options{}
	for _, set := range sets {
		maps.Copy(given, set)
	}
	options, err := driver.Resolve(given)
	expect.NoError(t, err)
	conn, err := driver.Connect(ctx, connectors.Config{Options: options, Log: slog.New(slog.NewTextHandler(log, nil))})
	if err == nil {
		t.Cleanup(func() { expect.NoError(t, conn.Close()) })
	}
	return conn, err
}

func (f *fixture) must(err error) {
	f.Helper()
	expect.NoError(f, err)
}

// create makes a table with rows, and returns the connector's description of it.
func (f *fixture) create(table connectors.Table, rows ...connectors.Record) connectors.Table {
	f.Helper()
	f.Database.Create(f, table)
	if len(rows) > 0 {
		f.Database.Insert(f, table.Name, rows...)
	}
	described, err := f.conn.Describe(f.ctx, table.Name)
	f.must(err)
	return described
}

func (f *fixture) needSchema() {
	f.Helper()
	if f.Schemaless {
		f.Skip("applies only to tables with fixed columns")
	}
}
