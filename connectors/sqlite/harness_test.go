package sqlite_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/sqlite"
)

// everything is all that the connector's connection can do.
type everything interface {
	connectors.LogSource
	connectors.Querier
	connectors.ReadBackSink
}

// file is a database in SQLite's default journal mode, with an application's
// connection to it and the connector's.
type file struct {
	*testing.T
	path string
	db   *sql.DB
	conn everything
}

func newFile(t *testing.T, statements ...string) *file {
	t.Helper()
	f := openFile(t, filepath.Join(t.TempDir(), "a b#c%41.db"))
	f.exec(statements...)
	f.conn = f.connect(nil)
	return f
}

func openFile(t *testing.T, path string) *file {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_busy_timeout=30000&_sync=OFF")
	if err == nil {
		err = db.PingContext(t.Context())
	}
	f := &file{T: t, path: path, db: db}
	f.must(err)
	t.Cleanup(func() { _ = db.Close() })
	return f
}

func dial(t *testing.T, given connectors.Options) (connectors.Conn, error) {
	t.Helper()
	options, err := sqlite.Driver().Resolve(given)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := sqlite.Driver().Connect(t.Context(), connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler), MaxConnections: 1})
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func (f *file) connect(options connectors.Options) everything {
	f.Helper()
	conn, err := dial(f.T, connectors.Options{"path": f.path, "timezone": options["timezone"]})
	f.must(err)
	return conn.(everything)
}

func (f *file) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *file) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		if _, err := f.db.ExecContext(f.Context(), statement); err != nil {
			f.Fatalf("%s: %v", statement, err)
		}
	}
}

// expect compares a query's one column with want, joined by "; ".
func (f *file) expect(query, want string) {
	f.Helper()
	var got string
	f.must(f.db.QueryRowContext(f.Context(), "WITH q(v) AS ("+query+") SELECT coalesce(group_concat(v, '; '), '') FROM q").Scan(&got))
	if got != want {
		f.Errorf("%s\n got: %s\nwant: %s", query, got, want)
	}
}

func (f *file) expectError(err error, parts ...string) {
	f.Helper()
	if err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		f.Errorf("got the error %v, want one that says %q", err, parts)
	}
}

func (f *file) describe(table string) connectors.Table {
	f.Helper()
	described, err := f.conn.Describe(f.Context(), table)
	f.must(err)
	return described
}

// scan reads a table in chunks of two rows.
func (f *file) scan(table connectors.Table) (rows []connectors.Record) {
	f.Helper()
	for request := (connectors.ScanRequest{Table: table, ChunkRows: 2, BatchRows: 2}); ; {
		var err error
		request.After, err = f.conn.Scan(f.Context(), request, func(batch []connectors.Record) error {
			rows = append(rows, batch...)
			return nil
		})
		f.must(err)
		if request.After == nil {
			return rows
		}
	}
}

func harness(t *testing.T) connectortest.Harness {
	f := openFile(t, filepath.Join(t.TempDir(), "suite.db"))
	return connectortest.Harness{
		Driver: sqlite.Driver(), Options: connectors.Options{"path": f.path}, MergesTransactions: true,
		Database: connectortest.SQL{DB: f.db, Type: func(c connectors.Column) string {
			return map[connectors.Kind]string{
				connectors.KindInt: "INTEGER", connectors.KindFloat: "REAL", connectors.KindBool: "BOOLEAN",
				connectors.KindDecimal: fmt.Sprintf("DECIMAL(%d,%d)", c.Precision, c.Scale), connectors.KindText: "TEXT", connectors.KindBytes: "BLOB",
				connectors.KindDate: "DATE", connectors.KindDateTime: "DATETIME", connectors.KindObject: "JSON",
			}[c.Kind]
		}},
	}
}

func TestSourceContract(t *testing.T) { connectortest.Source(t, harness) }

func TestLogContract(t *testing.T) { connectortest.Log(t, harness) }

func TestLeaseContract(t *testing.T) { connectortest.Leases(t, harness) }

func TestTargetContract(t *testing.T) { connectortest.Target(t, harness) }

func TestTransactionContract(t *testing.T) {
	connectortest.Transactions(t, func(t *testing.T) connectortest.TransactionHarness {
		return connectortest.TransactionHarness{
			Harness:  harness(t),
			Restrict: func([]string) connectors.Options { return nil },
			Caseless: func() string { return "TEXT COLLATE NOCASE" },
		}
	})
}
