package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	_ "modernc.org/sqlite"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// row is a row or a document as its database's own driver read it. Its scalars
// are text in one spelling, so that rows of different databases compare.
type row = map[string]any

// database is an empty database of one kind. Either sql or mongo is set.
type database struct {
	t       testing.TB
	kind    string
	options connectors.Options
	sql     *sql.DB
	mongo   *mongo.Database
}

func newDatabase(t testing.TB, kind string) *database {
	d := &database{t: t, kind: kind}
	switch kind {
	case "mysql":
		server := testserver.MySQL(t)
		d.options, d.sql = server.Options, server.DB
	case "mariadb":
		server := testserver.MariaDB(t)
		d.options, d.sql = server.Options, server.DB
	case "postgres":
		return newPostgresDatabase(t, testserver.Postgres(t))
	case "mongodb":
		server := testserver.MongoDB(t)
		d.options, d.mongo = server.Options, server.DB
	default:
		d.options = connectors.Options{"path": filepath.Join(t.TempDir(), "data.db")}
		var err error
		d.sql, err = sql.Open("sqlite", d.options["path"]+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
		expect.NoError(t, err)
		t.Cleanup(func() { expect.NoError(t, d.sql.Close()) })
	}
	return d
}

// driver is the kind of data source that reaches the database.
func (d *database) driver() string {
	if d.kind == "mariadb" {
		return "mysql"
	}
	return d.kind
}

// pair saves two new databases as Shop and Views.
func pair(t testing.TB, sourceKind, targetKind string) (s *shell, source, target *database) {
	source, target, s = newDatabase(t, sourceKind), newDatabase(t, targetKind), newShell(t)
	s.eval(declare(source.driver(), "Shop", source.options) + "\n" + declare(target.driver(), "Views", target.options))
	return s, source, target
}

func (d *database) exec(statements string, args ...any) {
	d.t.Helper()
	_, err := d.sql.Exec(statements, args...)
	expect.NoError(d.t, err)
}

// command runs a MongoDB command, given as extended JSON.
func (d *database) command(text string) {
	d.t.Helper()
	var command bson.D
	expect.NoError(d.t, bson.UnmarshalExtJSON([]byte(text), false, &command))
	expect.NoError(d.t, d.mongo.RunCommand(d.t.Context(), command).Err())
}

// table reads a whole table, without MongoDB's _id.
func (d *database) table(name string) []row {
	d.t.Helper()
	if d.sql != nil {
		return d.query("SELECT * FROM " + name)
	}
	cursor, err := d.mongo.Collection(name).Find(d.t.Context(), bson.D{})
	expect.NoError(d.t, err)
	var documents []bson.D
	expect.NoError(d.t, cursor.All(d.t.Context(), &documents))
	rows := make([]row, len(documents))
	for i, document := range documents {
		rows[i] = plain(document).(row)
		delete(rows[i], "_id")
	}
	return rows
}

func (d *database) query(query string) (result []row) {
	d.t.Helper()
	rows, err := d.sql.Query(query)
	expect.NoError(d.t, err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	expect.NoError(d.t, err)
	for rows.Next() {
		values, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		expect.NoError(d.t, rows.Scan(into...))
		r := row{}
		for i, column := range columns {
			if values[i] != nil && d.isJSON(column, values[i]) {
				expect.NoError(d.t, json.Unmarshal(fmt.Appendf(nil, "%s", values[i]), &values[i]))
			}
			r[column.Name()] = plain(values[i])
		}
		result = append(result, r)
	}
	expect.NoError(d.t, rows.Err())
	return result
}

// isJSON goes by the value in MariaDB, where JSON is a kind of text.
func (d *database) isJSON(column *sql.ColumnType, value any) bool {
	if text, ok := value.([]byte); ok && d.kind == "mariadb" {
		return json.Valid(text) && strings.ContainsRune("{[", rune(text[0]))
	}
	return strings.Contains(column.DatabaseTypeName(), "JSON")
}

// plain spells a driver's value as text, lists and rows.
func plain(value any) any {
	switch v := value.(type) {
	case nil:
		return nil
	case bson.D:
		r := row{}
		for _, field := range v {
			r[field.Key] = plain(field.Value)
		}
		return r
	case row:
		for name := range v {
			v[name] = plain(v[name])
		}
		return v
	case bson.A:
		return plain([]any(v))
	case []any:
		for i := range v {
			v[i] = plain(v[i])
		}
		return v
	case bson.DateTime:
		return plain(v.Time())
	case time.Time:
		return v.UTC().Format("2006-01-02 15:04:05.999999")
	case []byte:
		return plain(string(v))
	}
	text := fmt.Sprint(value)
	if moment, err := time.Parse(time.DateTime, text); err == nil {
		return plain(moment)
	}
	if number, ok := new(big.Rat).SetString(text); ok && strings.Contains(text, ".") {
		digits, _ := number.FloatPrec()
		return number.FloatString(digits)
	}
	return text
}

// expectRows compares two sets of rows, and shows the first few differences.
func expectRows(t testing.TB, got, want []row) {
	t.Helper()
	surplus := map[string]int{}
	for side, rows := range map[int][]row{1: got, -1: want} {
		for _, r := range rows {
			text, err := json.Marshal(r)
			expect.NoError(t, err)
			surplus[string(text)] += side
		}
	}
	var differences []string
	for text, count := range surplus {
		if count != 0 {
			differences = append(differences, fmt.Sprintf("%s %+d", text, count))
		}
	}
	slices.Sort(differences)
	if differences != nil {
		t.Fatalf("got %d rows and want %d; the first with a surplus or a lack:\n%s", len(got), len(want), strings.Join(differences[:min(6, len(differences))], "\n"))
	}
}

// expect compares a table with rows given as a JSON array.
func (d *database) expect(table, rowsJSON string) {
	d.t.Helper()
	var want []row
	expect.NoError(d.t, json.Unmarshal([]byte(rowsJSON), &want))
	for _, r := range want {
		plain(r)
	}
	expectRows(d.t, d.table(table), want)
}
