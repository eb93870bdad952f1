package sqlite_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"tap/connectors"
)

func TestValuesTakeTheDeclaredTypeOnlyWhereTheyFitIt(t *testing.T) {
	f := newFile(t)
	f.conn = f.connect(connectors.Options{"timezone": "+08:00"})
	for i, c := range [][3]string{
		{"BOOLEAN", "1", "bool true"}, {"BOOLEAN", "2", "int 2"}, {"BOOLEAN", "'yes'", "text yes"},
		{"INT", "'n/a'", "text n/a"}, {"INT", "1.5", "float 1.5"}, {"REAL", "2", "float 2.0"}, {"", "'1'", "text 1"},
		{"NUMERIC(10,2)", "1.5", "decimal 1.50"}, {"DECIMAL(10, 2)", "3", "decimal 3.00"}, {"DECIMAL(10,2)", "1.005", "float 1.005"},
		{"DECIMAL(3,2)", "10", "int 10"}, {"NUMERIC", "0.1", "decimal 0.1"},
		{"DATE", "'2024-02-29'", "date 2024-02-29"}, {"DATE", "'2023-02-29'", "text 2023-02-29"},
		{"DATE", "'2024-02-29 00:00:00'", "date 2024-02-29"}, {"DATE", "'2024-02-29 10:00:00'", "text 2024-02-29 10:00:00"},
		{"DATETIME", "'2024-02-29T10:00:00.5'", "datetime 2024-02-29T10:00:00.5 1709172000"},
		{"DATETIME", "'2024-02-29 10:00:00+01:00'", "instant 2024-02-29T09:00:00Z"},
		{"DATETIME", "'2024-02-29 10:00:00.1234567'", "text 2024-02-29 10:00:00.1234567"}, {"DATETIME", "1709200800", "int 1709200800"},
		{"TIMESTAMP", "'2024-02-29 10:00:00'", "instant 2024-02-29T10:00:00Z"}, {"TIME", "'10:00:00.50'", "time 10:00:00.50"},
		{"JSON", `'{"b": 1.0, "a": [9007199254740993]}'`, `object {"b":1.0,"a":[9007199254740993]}`}, {"JSON", "'{oops'", "text {oops"},
		{"TEXT", "'a' || char(0) || 'b'", "text a\x00b"}, {"TEXT", "CAST(x'ff' AS TEXT)", "bytes /w=="}, {"BLOB", "x''", "bytes "},
	} {
		name := fmt.Sprint("t", i)
		f.exec("CREATE TABLE "+name+" (v "+c[0]+")", "INSERT INTO "+name+" VALUES ("+c[1]+")")
		row := f.scan(f.describe(name))[0]
		got := fmt.Sprint(row.Values[0].Kind(), " ", row.Values[0])
		if row.Values[0].Kind() == connectors.KindDateTime {
			got += fmt.Sprint(" ", row.Values[0].Time().Unix())
		}
		if got != c[2] {
			t.Errorf("%s %s is read as %q, want %q", c[0], c[1], got, c[2])
		}
		if queried, err := f.query("SELECT v FROM " + name); err != nil || !queried[0].Equal(row) {
			t.Errorf("%s %s is queried as %v, %v", c[0], c[1], queried, err)
		}
	}
}

func (f *file) query(query string, params ...connectors.Value) (rows []connectors.Record, err error) {
	err = f.conn.Query(f.Context(), query, params, 2, func(batch []connectors.Record) error {
		rows = append(rows, batch...)
		return nil
	})
	return rows, err
}

func TestEveryStoredKeyIsScannedOnceAndFetchedAgain(t *testing.T) {
	const values = `(1), (1.5), ('01x'), ('a'), ('B'), ('"a"'), ('[1, 2]'), ('[1,2]'), (x'61'), (CAST(x'ff' AS TEXT)), (9007199254740993), (9007199254740992),
		('2024-01-01'), ('2024-01-01 00:00:00'), ('2024-01-01T00:00:00'), ('2024-01-01 00:00:00.000'), ('2024-01-01 00:00:00Z'), ('10:00:00'), (NULL)`
	f := newFile(t)
	for i, declared := range []string{"", "INT", "TEXT COLLATE NOCASE", "BOOLEAN", "DECIMAL(20,1)", "NUMERIC", "DATE", "TIME", "DATETIME", "TIMESTAMP", "JSON", "JSON TEXT"} {
		name := fmt.Sprint("t", i)
		f.exec("CREATE TABLE "+name+" (a "+declared+", b, PRIMARY KEY (a, b))",
			"INSERT INTO "+name+" SELECT a.column1, b.column1 FROM (VALUES "+values+") a, (VALUES (1), (NULL)) b")
		table, seen := f.describe(name), map[string]bool{}
		for _, row := range f.scan(table) {
			key := row.Key(table.Key)
			found, err := f.conn.Fetch(t.Context(), table, []connectors.Key{key, key})
			if err != nil || len(found) != 1 || !found[0].Equal(row) || seen[key.ID()] {
				t.Errorf("with a key of type %q, %v is fetched as %v, %v", declared, row, found, err)
			}
			seen[key.ID()] = true
		}
		f.expect("SELECT count(*) FROM "+name, fmt.Sprint(len(seen)))
	}
}

func TestAReadBlocksNoWriterWhileItEmits(t *testing.T) {
	for _, mode := range []string{"DELETE", "WAL"} {
		f := newFile(t, "PRAGMA journal_mode = "+mode, "CREATE TABLE keyed (n INTEGER PRIMARY KEY)", "CREATE TABLE bare (n)", "CREATE TABLE copy (n)",
			"INSERT INTO keyed VALUES (1), (2), (3), (4), (5)", "INSERT INTO bare SELECT n FROM keyed ORDER BY n DESC")
		declared := f.describe("bare")
		declared.Key, declared.KeyDeclared = []string{"n"}, true
		for _, table := range []connectors.Table{f.describe("keyed"), declared} {
			_, err := f.conn.Scan(t.Context(), connectors.ScanRequest{Table: table, ChunkRows: 10, BatchRows: 2}, func(batch []connectors.Record) error {
				for _, row := range batch {
					f.exec("INSERT INTO copy VALUES (" + row.Get("n").String() + ")")
				}
				_, err := f.conn.Count(t.Context(), "copy", true) // the connection allows one read at a time
				return err
			})
			f.must(err)
		}
		f.expect("SELECT group_concat(n, '') FROM copy", "1234512345")
	}
}

func TestQueryRunsOneSelectAndNothingElse(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (n INT, s TEXT)", "INSERT INTO t VALUES (1, 'a;'), (2, 'b'), (3, 'c')")
	rows, err := f.query("WITH x AS (SELECT * FROM t) SELECT n * 2 AS twice FROM x WHERE n + 0 > ? AND s <> ';' ORDER BY n DESC; -- done", connectors.Decimal("1.5"))
	if err != nil || fmt.Sprint(rows) != `[{"twice":6} {"twice":4}]` {
		t.Errorf("Query = %v, %v", rows, err)
	}
	for _, statement := range []string{"DELETE FROM t", "SELECT 1; DELETE FROM t", "WITH x AS (SELECT 1) DELETE FROM t RETURNING n", "PRAGMA query_only = 0", ""} {
		_, err := f.query(statement)
		f.expectError(err, "read-only")
	}
	_, err = f.query("SELECT n, n FROM t")
	f.expectError(err, `two columns named "n"`)
	_, err = f.conn.DescribeQuery(t.Context(), "SELECT missing FROM t")
	f.expectError(err, "no such column: missing")
	f.expect("SELECT count(*) FROM t", "3")
}

func TestConnectCreatesAFileButNoFolder(t *testing.T) {
	f := &file{T: t}
	folder, err := filepath.EvalSymlinks(t.TempDir())
	f.must(err)
	path, link, text := filepath.Join(folder, "new?.db"), filepath.Join(folder, "link.db"), filepath.Join(folder, "notes.txt")
	f.must(errors.Join(os.Symlink(path, link), os.WriteFile(text, slices.Repeat([]byte("words "), 200), 0o600)))
	for _, name := range []string{path, link} {
		conn, err := dial(t, connectors.Options{"path": name})
		f.must(err)
		if identity, err := conn.Identity(t.Context()); identity.Database != path || err != nil {
			t.Errorf("Identity = %v, %v", identity, err)
		}
	}
	for name, want := range map[string]string{filepath.Join(folder, "no", "x.db"): "does not exist", folder: "not a file", text: "not a SQLite database"} {
		_, err := dial(t, connectors.Options{"path": name})
		f.expectError(err, want)
	}
}
