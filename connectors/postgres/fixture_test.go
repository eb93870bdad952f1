package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// fixture is a database, and a connection to it through the connector.
type fixture struct {
	*testing.T
	db   *testserver.PostgresDatabase
	ctx  context.Context
	conn *conn
}

func newFixture(t *testing.T, setup string) *fixture {
	t.Helper()
	return fixtureOn(t, testserver.Postgres(t), setup)
}

func fixtureOn(t *testing.T, db *testserver.PostgresDatabase, setup string) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
	t.Cleanup(cancel)
	f := &fixture{T: t, db: db, ctx: ctx}
	f.exec(setup)
	f.conn = f.connect(nil)
	return f
}

// tryConnect opens the database with some options replaced.
func (f *fixture) tryConnect(replaced connectors.Options) (*conn, error) {
	opened, err := connectortest.Connect(f.ctx, f, Driver(), f.Output(), f.db.Options, replaced)
	c, _ := opened.(*conn) // nil with an error
	return c, err
}

func (f *fixture) connect(replaced connectors.Options) *conn {
	f.Helper()
	opened, err := f.tryConnect(replaced)
	f.must(err)
	return opened
}

func (f *fixture) must(err error) {
	f.Helper()
	expect.NoError(f, err)
}

func (f *fixture) exec(statements string) {
	f.Helper()
	f.db.Exec(f, statements)
}

// ask gives the one value of a query as text, by the database's own driver.
func (f *fixture) ask(query string) (answer string) {
	f.Helper()
	f.must(f.db.DB.QueryRow("SELECT coalesce((" + query + ")::text, 'null')").Scan(&answer))
	return answer
}

func (f *fixture) describe(table string) connectors.Table {
	f.Helper()
	described, err := f.conn.Describe(f.ctx, table)
	f.must(err)
	return described
}

// expectRefusal wants an error that no retry would cure, with a remedy and all the words.
func (f *fixture) expectRefusal(err error, words ...string) {
	f.Helper()
	if err == nil || connectors.IsTransient(err) {
		f.Fatalf("got the error %v, want a permanent one with %q", err, words)
	}
	for _, word := range append(words, "\n  ") {
		if !strings.Contains(err.Error(), word) {
			f.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

func openHarness(t *testing.T) connectortest.Harness {
	db := testserver.Postgres(t)
	return harnessOf(t, db, db.Options)
}

func harnessOf(t *testing.T, db *testserver.PostgresDatabase, options connectors.Options) connectortest.Harness {
	// A cached statement would keep the types of a table that has been made anew.
	uncached, err := sql.Open("pgx", db.URL+"&default_query_exec_mode=describe_exec")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = uncached.Close() })
	return connectortest.Harness{Driver: Driver(), Options: options, Database: connectortest.SQL{DB: uncached, Postgres: true, Type: harnessType}}
}

func harnessType(c connectors.Column) string {
	return map[connectors.Kind]string{
		connectors.KindInt: "bigint", connectors.KindFloat: "float8", connectors.KindBool: "boolean",
		connectors.KindDecimal: fmt.Sprintf("numeric(%d,%d)", c.Precision, c.Scale), connectors.KindText: fmt.Sprintf("varchar(%d)", c.Length),
		connectors.KindBytes: "bytea", connectors.KindDate: "date", connectors.KindDateTime: "timestamp", connectors.KindObject: "jsonb",
	}[c.Kind]
}
