package mysql_test

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mysql"
	"tap/internal/testserver"
)

func TestTargetContract(t *testing.T) {
	connectortest.Target(t, func(t *testing.T) connectortest.Harness {
		database := testserver.MySQL(t)
		return connectortest.Harness{Driver: mysql.Driver(), Options: database.Options, Database: connectortest.SQL{
			DB: database.DB,
			Type: func(c connectors.Column) string {
				if c.Kind == connectors.KindText {
					return fmt.Sprintf("VARCHAR(%d)", c.Length)
				}
				return "BIGINT"
			},
		}}
	})
}

func onMariaDB() bool { return testserver.Variant() == testserver.VariantMariaDB }

func either(onMySQL, otherwise string) string {
	if onMariaDB() {
		return otherwise
	}
	return onMySQL
}

// sinkFixture is a database, and the connector's way of writing to it.
type sinkFixture struct {
	*testing.T
	database *testserver.MySQLDatabase
	sink     connectors.Sink
}

func newSinkFixture(t *testing.T, statements ...string) *sinkFixture {
	t.Helper()
	f := &sinkFixture{T: t, database: testserver.MySQL(t)}
	for _, statement := range statements {
		f.database.Exec(t, statement)
	}
	f.connect(nil)
	return f
}

func (f *sinkFixture) connect(changed connectors.Options) {
	f.Helper()
	given := maps.Clone(f.database.Options)
	maps.Copy(given, changed)
	options, err := mysql.Driver().Resolve(given)
	f.must(err)
	conn, err := mysql.Driver().Connect(f.Context(), connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler)})
	f.must(err)
	f.Cleanup(func() { _ = conn.Close() })
	f.sink = conn.(connectors.Sink)
}

func (f *sinkFixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// specOf describes rows that are like those of an existing table, bound for another.
func (f *sinkFixture) specOf(like, name string) connectors.TargetSpec {
	f.Helper()
	table, err := f.sink.Describe(f.Context(), like)
	f.must(err)
	table.Name = name
	return connectors.TargetSpec{Table: table}
}

func (f *sinkFixture) open(spec connectors.TargetSpec) connectors.TabularTarget {
	f.Helper()
	target, err := f.sink.OpenTarget(f.Context(), spec)
	f.must(err)
	return target.(connectors.TabularTarget)
}

// put upserts rows by their first field, and gives the causes by position.
func (f *sinkFixture) put(target connectors.Target, rows ...connectors.Record) map[int]error {
	f.Helper()
	writes := make([]connectors.Write, len(rows))
	for i, row := range rows {
		writes[i] = connectors.Write{Key: row.Values[:1], Row: row}
	}
	return f.write(target, writes...)
}

func (f *sinkFixture) write(target connectors.Target, writes ...connectors.Write) map[int]error {
	f.Helper()
	rejections, err := target.Write(f.Context(), writes)
	f.must(err)
	causes := map[int]error{}
	for _, rejection := range rejections {
		causes[rejection.Index] = rejection.Cause
	}
	return causes
}

func (f *sinkFixture) expectRejected(causes map[int]error, want ...int) {
	f.Helper()
	if !slices.Equal(slices.Sorted(maps.Keys(causes)), want) {
		f.Errorf("rejected %.200v, want the writes at %v", causes, want)
	}
}

// expect compares a query's one column with want, joined by "; ".
func (f *sinkFixture) expect(query, want string) {
	f.Helper()
	rows, err := f.database.DB.QueryContext(f.Context(), query)
	f.must(err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		values = append(values, "")
		f.must(rows.Scan(&values[len(values)-1]))
	}
	f.must(rows.Err())
	if got := strings.Join(values, "; "); got != want {
		f.Errorf("%.200s\n got: %s\nwant: %s", query, got, want)
	}
}

func (f *sinkFixture) expectTypes(table, want string) {
	f.Helper()
	if onMariaDB() {
		want = strings.ReplaceAll(want, "json", "longtext")
	}
	withoutWidth := `REGEXP_REPLACE(COLUMN_TYPE, '(?<=int|year)[(]([2-9]|[0-9]{2})[)]', '')`
	f.expect("SELECT "+withoutWidth+" FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '"+table+"' ORDER BY ORDINAL_POSITION", want)
}

func (f *sinkFixture) expectText(got any, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			f.Errorf("%v does not say %q", got, part)
		}
	}
}

// neutralSpec names its columns a, b and so on, and is keyed by the first few.
func neutralSpec(keyParts int, columns ...connectors.Column) connectors.TargetSpec {
	for i := range columns {
		columns[i].Name = string(rune('a'+i%26)) + strings.Repeat("_", i/26)
	}
	return connectors.TargetSpec{Table: connectors.Table{Name: "t", Columns: columns, Key: connectors.ColumnNames(columns[:keyParts])}}
}
