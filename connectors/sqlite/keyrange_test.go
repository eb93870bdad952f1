package sqlite_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/connectortest"
)

func TestSortedContract(t *testing.T) { connectortest.Sorted(t, harness) }

// scanRange gives the ids of a table's rows by the column k, and calls between after each chunk.
func (f *file) scanRange(table string, from connectors.Value, chunkRows int, between func()) string {
	f.Helper()
	var ids []connectors.Value
	request := connectors.ScanRequest{Table: f.describe(table), ChunkRows: chunkRows, BatchRows: 2, Range: &connectors.KeyRange{Field: "k", From: from}}
	for {
		var err error
		request.After, err = f.conn.Scan(f.Context(), request, func(batch []connectors.Record) error {
			for _, row := range batch {
				ids = append(ids, row.Get("id"))
			}
			return nil
		})
		f.must(err)
		if request.After == nil {
			return fmt.Sprint(ids)
		}
		between()
	}
}

func instant(text string) connectors.Value {
	v, _ := connectors.ParseMoment(text, time.UTC)
	return v
}

func TestARangeOrdersValuesByWhatTheyMean(t *testing.T) {
	f := newFile(t)
	f.conn = f.connect(connectors.Options{"timezone": "Asia/Tokyo"})
	const spellings = `'2024-01-03 00:30:00+14:00', '2024-01-02T11:00:00Z', '2024-01-02T11:00:00.000001Z', '2024-01-02 20:01',
		'2024-01-01T23:30:00-1200', '2024-01-02T11:30:00.123456789z', '2024-01-03', '2024-01-02 15:00:01+00'`
	for i, c := range []struct {
		declared, literals string
		from               connectors.Value
		want               string
	}{
		{"DATETIME", spellings, connectors.Null(), "[1 2 3 4 5 6 7 8]"},
		{"DATETIME", spellings, instant("2024-01-02T11:00:00.000001Z"), "[3 4 5 6 7 8]"},
		{"TEXT", spellings, instant("2024-01-02T11:30:00Z"), "[5 6 7 8]"},
		{"", spellings, instant("2024-01-02T15:00:00Z"), "[7 8]"},
		{"TIMESTAMP", "'2024-01-02 10:00:00', '2024-01-02 11:00:00'", instant("2024-01-02T11:00:00Z"), "[2]"},
		{"DATE", "'2024-01-01', '2024-01-02', '2024-01-03'", instant("2024-01-01T20:00:00Z"), "[2 3]"},
		{"DATETIME", "NULL, 1700000000, '', '12/31/2024', '2020-01-01', '2024-01-05', 'soon', x'00'", instant("2024-01-01T00:00:00Z"), "[1 2 3 4 6 7 8]"},
		{"DATETIME", "1600000000, 1700000000, '2020-01-01'", connectors.Int(1700000000), "[2 3]"},
		{"", "5, '2020-01-01', 'a', 'b'", connectors.Text("b"), "[1 2 4]"},
		{"TEXT COLLATE NOCASE", "'a', 'B', 'b', 'C'", connectors.Text("b"), "[2 3 4]"},
		{"DECIMAL TEXT", "'8.5', '9.5', '10.25', '100'", connectors.Decimal("9.5"), "[2 3 4]"},
		{"UNSIGNED BLOB", "9, 10, '18446744073709551615'", connectors.Int(10), "[2 3]"},
		{"INTEGER", "9007199254740992, 9007199254740993", connectors.Int(1<<53 + 1), "[2]"},
		{"REAL", "0.1, 0.30000000000000004, 2", connectors.Float(0.30000000000000004), "[2 3]"},
	} {
		name := fmt.Sprint("t", i)
		f.exec(fmt.Sprintf("CREATE TABLE %s (id INTEGER PRIMARY KEY, k %s); CREATE INDEX %[1]s_k ON %[1]s (k); INSERT INTO %[1]s (k) VALUES (%[3]s)",
			name, c.declared, strings.ReplaceAll(c.literals, ",", "),(")))
		for _, chunkRows := range []int{1, 3, 100} {
			if got := f.scanRange(name, c.from, chunkRows, func() {}); got != c.want {
				t.Errorf("%s %q from %v in chunks of %d gave %s, want %s", name, c.declared, c.from, chunkRows, got, c.want)
			}
		}
	}
}

// Row 4 would be read, though row 3 is older and sorts behind the scan.
func TestDatesWrittenDuringARangeAreLeftToTheNext(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, k TEXT); INSERT INTO t VALUES (1, '2024-01-02T10:00:00Z'), (2, '2024-01-02T11:00:00Z')")
	got := f.scanRange("t", connectors.Null(), 1, func() {
		f.exec("INSERT OR IGNORE INTO t VALUES (3, '2024-01-02T04:00:00-08:00'), (4, '2024-01-02T13:00:00Z')")
	})
	got += f.scanRange("t", instant("2024-01-02T11:00:00Z"), 1, func() {})
	if got != "[1 2][2 3 4]" {
		t.Errorf("two scans gave %s", got)
	}
}

func TestARangeLeavesAReadOnlyFileAsItIs(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, k INT); INSERT INTO t VALUES (1, 5), (2, 4), (3, 3)")
	f.must(os.Chmod(f.path, 0o400))
	before, err := os.ReadFile(f.path)
	f.must(err)
	f.conn = f.connect(nil)
	got := f.scanRange("t", connectors.Int(4), 1, func() {})
	after, err := os.ReadFile(f.path)
	f.must(err)
	if got != "[2 1]" || string(before) != string(after) {
		t.Errorf("the range is %s, and the file changed: %t", got, string(before) != string(after))
	}
}
