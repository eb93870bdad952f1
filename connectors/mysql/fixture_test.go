package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// tested is the flavor of the server that the environment chooses.
func tested() flavor { return flavor{mariaDB: testserver.Variant() == testserver.VariantMariaDB} }

// fixture is a database, reached both by the server's own driver and by the connector.
type fixture struct {
	*testing.T
	db     *testserver.MySQLDatabase
	ctx    context.Context
	conn   *conn
	logged *strings.Builder
}

func newFixture(t *testing.T, setup string) *fixture {
	t.Helper()
	return fixtureOn(t, testserver.MySQL(t), setup)
}

func fixtureOn(t *testing.T, db *testserver.MySQLDatabase, setup string) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
	t.Cleanup(cancel)
	f := &fixture{T: t, db: db, ctx: ctx, logged: new(strings.Builder)}
	db.DB.SetMaxIdleConns(0) // so that a session's settings end with its statements
	f.exec("ALTER DATABASE " + db.Name + " CHARSET utf8mb4; " + setup)
	f.reconnect(nil)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	expect.NoError(f, err)
}

func (f *fixture) exec(statements string) {
	f.Helper()
	f.db.Exec(f, statements)
}

// hasGTIDs is true of MySQL 9 by default.
func (f *fixture) hasGTIDs() bool {
	settings, err := f.conn.variables(f.ctx, "gtid_mode")
	f.must(err)
	return settings["gtid_mode"] == "ON"
}

// session keeps one connection, for statements that belong together.
func (f *fixture) session() *sql.Conn {
	f.Helper()
	session, err := f.db.DB.Conn(f.ctx)
	f.must(err)
	f.Cleanup(func() { _ = session.Close() })
	return session
}

func (f *fixture) connect(overrides connectors.Options) (*conn, error) {
	opened, err := connectortest.Connect(f.ctx, f, Driver(), f.logged, f.db.Options, overrides)
	c, _ := opened.(*conn) // nil with an error
	return c, err
}

func (f *fixture) reconnect(overrides connectors.Options) {
	f.Helper()
	var err error
	f.conn, err = f.connect(overrides)
	f.must(err)
}

func (f *fixture) describe(name string) connectors.Table {
	f.Helper()
	table, err := f.conn.Describe(f.ctx, name)
	f.must(err)
	return table
}

func (f *fixture) scanChunk(table connectors.Table, after connectors.Cursor, chunkRows int) (rows []connectors.Record, next connectors.Cursor) {
	f.Helper()
	next, err := f.conn.Scan(f.ctx, connectors.ScanRequest{Table: table, After: after, ChunkRows: chunkRows, BatchRows: 100},
		func(batch []connectors.Record) error {
			rows = append(rows, batch...)
			return nil
		})
	f.must(err)
	return rows, next
}

func (f *fixture) scanFrom(table connectors.Table, after connectors.Cursor, chunkRows int) []connectors.Record {
	f.Helper()
	rows, next := f.scanChunk(table, after, chunkRows)
	if next == nil {
		return rows
	}
	if slices.Equal(next, after) {
		f.Fatalf("the scan is stuck at %v", rows)
	}
	return append(rows, f.scanFrom(table, next, chunkRows)...)
}

func (f *fixture) scan(name string) []connectors.Record {
	f.Helper()
	return f.scanFrom(f.describe(name), nil, 1000)
}

// expect compares printed forms.
func (f *fixture) expect(got any, want string) {
	f.Helper()
	if text := fmt.Sprint(got); text != want {
		f.Errorf("\n got: %.2000s\nwant: %s", text, want)
	}
}

// expectRefusal wants a permanent error with a remedy, that says each phrase.
func (f *fixture) expectRefusal(err error, phrases ...string) {
	f.Helper()
	if err == nil || connectors.IsTransient(err) {
		f.Fatalf("got the error %v, want a permanent one that says %q", err, phrases)
	}
	for _, phrase := range append(phrases, "\n  ") {
		if !strings.Contains(err.Error(), phrase) {
			f.Errorf("the error does not say %q: %v", phrase, err)
		}
	}
}

// readCases reads a data file's lines, split at "|". A line that starts with
// "MySQL:" or "MariaDB:" is only for that server.
func readCases(t *testing.T, name string) (cases [][]string) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimPrefix(line, tested().either("MySQL:", "MariaDB:"))
		if fields := strings.Split(line, "|"); len(fields) > 1 && line[0] != '#' && !strings.HasPrefix(line, tested().either("MariaDB:", "MySQL:")) {
			for i := range fields {
				fields[i] = strings.TrimSpace(fields[i])
			}
			cases = append(cases, fields)
		}
	}
	return cases
}
