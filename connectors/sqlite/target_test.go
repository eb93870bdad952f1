package sqlite_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/connectortest"
)

func (f *file) open(table connectors.Table) connectors.TabularTarget {
	f.Helper()
	target, err := f.conn.OpenTarget(f.Context(), connectors.TargetSpec{Table: table})
	f.must(err)
	return target.(connectors.TabularTarget)
}

// upserts keys each row by its first field.
func upserts(rows ...connectors.Record) (writes []connectors.Write) {
	for _, row := range rows {
		writes = append(writes, connectors.Write{Key: row.Values[:1], Row: row})
	}
	return writes
}

func (f *file) write(target connectors.Target, writes []connectors.Write, wantRejected ...int) {
	f.Helper()
	rejections, err := target.Write(f.Context(), writes)
	f.must(err)
	if !slices.EqualFunc(rejections, wantRejected, func(r connectors.Rejection, index int) bool { return r.Index == index }) {
		f.Errorf("rejected %v, want the writes at %v", rejections, wantRejected)
	}
}

func keyed(name string, columns ...connectors.Column) connectors.Table {
	return connectors.Table{Name: name, Columns: columns, Key: []string{columns[0].Name}}
}

func TestWrittenValuesReadBackTheSameOrAreRejected(t *testing.T) {
	f := newFile(t)
	f.conn = f.connect(connectors.Options{"timezone": "+08:00"})
	moment, decimal := time.Date(2024, 2, 29, 12, 0, 0, 123456000, time.UTC), connectors.Decimal
	nested := connectors.Object(connectortest.Row("z", 1.0, "a", connectors.Array([]connectors.Value{connectors.Int(1<<53 + 1), connectors.Null()})))
	for i, c := range []struct {
		column        connectors.Column
		fits, misfits []any
	}{
		{connectors.Column{Kind: connectors.KindBool}, []any{true, false}, []any{2, "true"}},
		{connectors.Column{Kind: connectors.KindInt}, []any{math.MinInt64, 0}, []any{1.5, "1", connectors.Uint(1 << 63)}},
		{connectors.Column{Kind: connectors.KindInt, Bits: 64, Unsigned: true}, []any{1, connectors.Uint(math.MaxUint64)}, []any{-1}},
		{connectors.Column{Kind: connectors.KindFloat}, []any{2.0, 5e-324, math.Inf(-1)}, []any{math.NaN(), 1<<53 + 1}},
		{connectors.Column{Kind: connectors.KindDecimal, Precision: 15, Scale: 2}, []any{decimal("9999999999999.99"), decimal("3.00")}, []any{decimal("0.001"), decimal("1E+13")}},
		{connectors.Column{Kind: connectors.KindDecimal, Precision: 30, Scale: 2}, []any{decimal("1234567890123456789012345678.90")}, []any{decimal("NaN")}},
		{connectors.Column{Kind: connectors.KindDecimal}, []any{decimal("1.5"), decimal("NaN"), decimal("-0.000000000000000000001")}, []any{"1"}},
		{connectors.Column{Kind: connectors.KindText}, []any{"007", "", "a\x00b"}, []any{[]byte("a")}},
		{connectors.Column{Kind: connectors.KindBytes}, []any{[]byte{}, []byte("12")}, []any{12}},
		{connectors.Column{Kind: connectors.KindDate}, []any{connectors.Date(moment)}, []any{moment}},
		{connectors.Column{Kind: connectors.KindTime, Scale: 2}, []any{connectors.Time("-800:10:05.50")}, []any{"10"}},
		{connectors.Column{Kind: connectors.KindDateTime, Scale: 6}, []any{connectors.DateTime(moment, time.FixedZone("", 8*3600))}, []any{"soon"}},
		{connectors.Column{Kind: connectors.KindInstant, Scale: 6}, []any{moment}, []any{moment.AddDate(9000, 0, 0)}},
		{connectors.Column{Kind: connectors.KindObjectID}, []any{connectors.ObjectID([12]byte{1})}, []any{"x"}},
		{connectors.Column{Kind: connectors.KindAny}, []any{nested, "1", "a", 1 << 40, 2.5, true}, nil},
	} {
		key, value := c.column, c.column
		key.Name, value.Name = "k", "v"
		var rows []connectors.Record
		var rejected []int
		for _, v := range slices.Concat(c.fits, c.misfits) {
			rows = append(rows, connectortest.Row("k", v, "v", v))
			if len(rows) > len(c.fits) {
				rejected = append(rejected, len(rows)-1)
			}
		}
		name := fmt.Sprint("t", i)
		f.write(f.open(keyed(name, key, value)), upserts(rows...), rejected...)
		read := f.scan(f.describe(name))
		for _, row := range rows[:len(c.fits)] {
			if !slices.ContainsFunc(read, row.Equal) || len(read) != len(c.fits) {
				t.Errorf("%s: wrote %v, and read %v", c.column.Kind, row, read)
			}
		}
	}
}

func TestACopyKeepsTypesAndValuesThatDoNotFitThem(t *testing.T) {
	f := newFile(t, "CREATE TABLE src (id DATETIME PRIMARY KEY, n INT, price NUMERIC(5,2), anything, odd \"x, y\")",
		"INSERT INTO src VALUES ('2024-01-01T00:00:00', 'n/a', 1.005, x'00', 'z'), ('2024-01-01 00:00:00', 1.5, 2.5, '7', NULL)")
	table := f.describe("src")
	rows := f.scan(table)
	table.Name = "copy"
	target := f.open(table)
	f.write(target, upserts(rows...))
	f.expect("SELECT type FROM pragma_table_info('copy')", "DATETIME; INT; NUMERIC(5,2); ; JSON TEXT")
	f.expect("SELECT count(*) FROM src JOIN copy USING (id, n, price, anything)", "2")
	f.write(target, []connectors.Write{{Key: rows[1].Values[:1], Delete: true}})
	f.expect("SELECT +id FROM copy", "2024-01-01 00:00:00")
}

func TestTargetNeverRemovesARowWithAnotherKey(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id TEXT COLLATE NOCASE PRIMARY KEY, email UNIQUE ON CONFLICT REPLACE, n INT CHECK (n >= 0))",
		"INSERT INTO t VALUES ('a', 'a@', 1), ('b', 'b@', 1), ('c', 'c@', 1)")
	user := func(id, email string, n int) connectors.Record {
		return connectortest.Row("id", id, "email", email, "n", n)
	}
	target := f.open(f.describe("t"))
	// Row e needs the address that row b gives up after it.
	f.write(target, upserts(user("d", "a@", 2), user("A", "z@", 2), user("e", "b@", 2), user("b", "x@", 2), user("f", "f@", -1)), 0, 1, 4)
	remove := func(id string) connectors.Write {
		return connectors.Write{Key: connectors.Key{connectors.Text(id)}, Delete: true}
	}
	f.write(target, append(upserts(user("C", "c@", 3)), remove("c"), remove("A")))
	f.expect("SELECT id || email || n FROM t ORDER BY id", "aa@1; bx@2; Cc@3; eb@2")
}

func TestSweepRemovesKeysThatDoNotFitTheirColumn(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), ('stray'), (1.5), (x'00')")
	target := f.open(keyed("t", connectors.Column{Name: "id", Kind: connectors.KindInt}))
	f.write(target, []connectors.Write{{Key: connectors.Key{connectors.Text("1")}, Delete: true}})
	f.expect("SELECT count(*) FROM t", "4")
	f.must(connectors.Keys(t.Context(), target, func(keys []connectors.Key) error {
		for _, key := range keys {
			f.write(target, []connectors.Write{{Key: key, Delete: true}})
		}
		return nil
	}))
	f.expect("SELECT count(*) FROM t", "0")
}

func TestRetypeKeepsTheRestOfTheTable(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, /* , */ [price] DECIMAL(5, 2) NOT NULL CHECK (price <> '0'), twice AS (id * 2))",
		"CREATE INDEX by_price ON t (price)", "CREATE VIEW prices AS SELECT price FROM t", "CREATE TABLE child (id REFERENCES t)",
		"INSERT INTO t VALUES (1, 1.5)", "CREATE TRIGGER noted AFTER INSERT ON t BEGIN INSERT INTO child VALUES (NEW.id); END")
	reader := f.follow("c", f.describe("t"))
	target := f.open(f.describe("t"))
	wide := connectors.Column{Name: "price", Kind: connectors.KindDecimal, Precision: 30, Scale: 3}
	f.must(target.Alter(t.Context(), []connectors.ColumnChange{{From: "price", To: wide}}))
	f.write(target, upserts(connectortest.Row("id", 2, "price", connectors.Decimal("123456789012345678901.001")), connectortest.Row("id", 3)), 1)
	f.expect("SELECT price FROM prices ORDER BY 1", "1.500; 123456789012345678901.001")
	f.expect("SELECT id FROM child", "2")
	f.expect(`SELECT name FROM pragma_index_list('t') UNION ALL SELECT "table" FROM pragma_foreign_key_list('child')`, "by_price; t")
	reader.catchUp()
	if len(reader.rows) != 2 {
		t.Errorf("a flow that reads the table has %v", reader.rows)
	}
}

func TestCheckTargetJudgesAnExistingTable(t *testing.T) {
	const fitting = "id TEXT PRIMARY KEY, price DECIMAL(8,2)"
	f := newFile(t, "CREATE VIEW v AS SELECT 1")
	columns := []connectors.Column{{Name: "id", Kind: connectors.KindText}, {Name: "price", Kind: connectors.KindDecimal, Precision: 8, Scale: 2}}
	for i, c := range [][3]string{
		{"price", "extra NOT NULL DEFAULT 0, PRICE", ""},
		{"price", "prize", `no column "price"; did you mean "prize"`},
		{"DECIMAL(8,2)", "INTEGER", `"price" is INTEGER`},
		{"id TEXT", "id INT", `"id" is INT`},
		{"price", "must NOT NULL, price", `"must" is NOT NULL`},
		{" PRIMARY KEY", "", "no unique index on the key (id)"},
		{"TEXT", "TEXT COLLATE NOCASE", "collation NOCASE"},
	} {
		name := fmt.Sprint("t", i)
		f.exec("CREATE TABLE " + name + " (" + strings.Replace(fitting, c[0], c[1], 1) + ")")
		findings := connectors.CheckTarget(t.Context(), f.conn, connectors.TargetSpec{Table: keyed(name, columns...)})
		if c[2] == "" {
			f.must(findings.Err())
		} else {
			f.expectError(findings.Err(), c[2])
		}
		findings = connectors.CheckTarget(t.Context(), f.conn, connectors.TargetSpec{Table: keyed(name, columns...), Recreate: true})
		f.must(findings.Err())
	}
	for name, want := range map[string]string{"v": "is a view", "T0": `for the table "t0"`, "sqlite_x": "cannot be named", "_TAP_x": "cannot be named"} {
		findings := connectors.CheckTarget(t.Context(), f.conn, connectors.TargetSpec{Table: keyed(name, columns...)})
		f.expectError(findings.Err(), want)
	}
}

func TestTargetNoticesThatItsTableOrFileIsAnother(t *testing.T) {
	f := newFile(t)
	table := keyed("t", connectors.Column{Name: "id", Kind: connectors.KindInt})
	first, writes := f.open(table), upserts(connectortest.Row("id", 1))
	f.exec("DROP TABLE t")
	second := f.open(table)
	if _, err := first.Write(t.Context(), writes); !errors.Is(err, connectors.ErrNoTable) {
		t.Errorf("Write to a table made again = %v", err)
	}
	f.must(os.Remove(f.path))
	_, err := second.Write(t.Context(), writes)
	f.expectError(err, "removed or replaced")
}

func TestAnEarlierVersionsNestedKeysKeepTheirSpelling(t *testing.T) {
	f := newFile(t, `CREATE TABLE t (a JSON TEXT PRIMARY KEY, b INTEGER)`, `INSERT INTO t VALUES ('{"of":"010000000000000000000000","n":1.50}', 1)`)
	table := keyed("t", connectors.Widest("a", connectors.KindAny), connectors.Widest("b", connectors.KindInt))
	table.Open = true
	key := connectors.Object(connectortest.Row("of", connectors.ObjectID([12]byte{1}), "n", connectors.Decimal("1.50")))
	f.write(f.open(table), upserts(connectortest.Row("a", key, "b", 2)))
	f.expect("SELECT group_concat(b) FROM t", "2")
}

func TestAMalformedForeignKeyLeavesTheOthersInForce(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, parent INT REFERENCES T, lost INT REFERENCES missing)",
		"CREATE TABLE notes (id INT DEFAULT 1 REFERENCES t ON DELETE SET DEFAULT)")
	target := f.open(f.describe("t"))
	row := func(id, parent int) connectors.Record {
		return connectortest.Row("id", id, "parent", parent, "lost", 5)
	}
	f.write(target, upserts(row(1, 1), row(2, 1), row(3, 9)), 2)
	f.exec("INSERT INTO notes VALUES (2)")
	f.write(target, append(upserts(row(4, 1)), connectors.Write{Key: connectors.Key{connectors.Int(2)}, Delete: true}))
	f.expect("SELECT id FROM t UNION ALL SELECT id FROM notes", "1; 4; 1")
}
