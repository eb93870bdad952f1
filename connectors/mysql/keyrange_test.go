package mysql

import (
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

func TestKeepsTheSortedContract(t *testing.T) { connectortest.Sorted(t, newHarness) }

func (f *fixture) tryRange(table connectors.Table, from connectors.Value, chunkRows int) (rows []connectors.Record, err error) {
	request := connectors.ScanRequest{Table: table, ChunkRows: chunkRows, BatchRows: 100, Range: &connectors.KeyRange{Field: "k", From: from}}
	for {
		request.After, err = f.conn.Scan(f.ctx, request, func(batch []connectors.Record) error {
			rows = append(rows, batch...)
			return nil
		})
		if request.After == nil {
			return rows, err
		}
	}
}

func TestARangeStartsAtTheRightRowOfEveryType(t *testing.T) {
	f := newFixture(t, "")
	f.reconnect(connectors.Options{"timezone": "Asia/Tokyo"})
	date := func(text string) connectors.Value {
		v, _ := connectors.ParseMoment(text, f.conn.Zone())
		return v
	}
	const times = "'2024-01-01 08:59:59', '2024-01-01 09:00:00', '2024-01-01 09:00:01'"
	for i, c := range []struct {
		native, literals string
		from             connectors.Value
		want             string
	}{
		{"DATETIME", times, date("2024-01-01T00:00:00Z"), "[1 2]"},
		{"DATETIME", times, date("2024-01-01T09:00:00.4"), "[2]"},
		{"DATETIME", times, date("2024-01-01T08:59:59.6"), "[1 2]"},
		{"DATETIME(6)", "'2024-01-01 09:00:00.000001', '2024-01-01 09:00:00.000002'", date("2024-01-01T09:00:00.000002"), "[1]"},
		{"TIMESTAMP", times, date("2024-01-01T18:00:00"), "[1 2]"},
		{"TIMESTAMP", times, date("1900-01-01"), "[0 1 2]"},
		{"TIMESTAMP", times, date("2100-01-01"), "[]"},
		{"DATE", "'2024-01-01', '2024-01-02', '2024-01-03'", date("2024-01-01T20:00:00Z"), "[1 2]"},
		{"DATETIME", "NULL, 0, 0, " + times, date("2024-01-01T09:00:01"), "[0 1 2 5]"},
		{"DATETIME NOT NULL", "0, 0, " + times, date("2024-01-01T09:00:01"), "[0 1 4]"},
		{"TIMESTAMP NULL", "NULL, 0, 0, " + times, date("2024-01-01T09:00:01Z"), "[0 1 2 5]"},
		{"DATE", "NULL, 0, '2023-01-01', '2024-02-31', '2024-03-01'", date("2024-01-01"), "[0 1 3 4]"},
		{"FLOAT", "0.6, 0.7, 0.7, 0.8", connectors.Float(0.7), "[1 2 3]"},
		{"BIGINT UNSIGNED", "18446744073709551613, 18446744073709551614, 18446744073709551615", connectors.Uint(1<<64 - 2), "[1 2]"},
		{"DECIMAL(30,20)", "1.00000000000000000001, 1.00000000000000000002", connectors.Decimal("1.00000000000000000002"), "[1]"},
		{"BIT(8)", "1, 2, 200", connectors.Int(2), "[1 2]"},
		{"VARCHAR(9) CHARSET latin1", "'a', 'B', 'b', 'é'", connectors.Text("b"), "[1 2 3]"},
	} {
		for j, index := range []string{"", ", KEY (k)"} {
			name := fmt.Sprintf("t%d_%d", i, j)
			f.createRanged(name, c.native+index, c.literals)
			rows, err := f.tryRange(f.describe(name), c.from, 1)
			f.must(err)
			f.expect(fmt.Sprintln(c.native, index, c.from, columnOf(rows, "n")), fmt.Sprintln(c.native, index, c.from, c.want))
		}
	}
}

// createRanged makes a table whose key n numbers the values of k in the order given.
func (f *fixture) createRanged(name, definition, literals string) {
	f.Helper()
	var rows []string
	for literal := range strings.SplitSeq(literals, ", ") {
		rows = append(rows, fmt.Sprintf("(%d, %s)", len(rows), literal))
	}
	f.exec(fmt.Sprintf("SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE %s (n INT PRIMARY KEY, k %s); INSERT INTO %[1]s VALUES %[3]s",
		name, definition, strings.Join(rows, ", ")))
}

func TestARangeThatCannotBeComparedIsRefused(t *testing.T) {
	f := newFixture(t, `CREATE TABLE labels (n INT PRIMARY KEY, k ENUM('z','a')); CREATE TABLE times (n INT PRIMARY KEY, k DATETIME);
		INSERT INTO times VALUES (1, NULL), (2, NULL); CREATE VIEW thirds AS SELECT n, n / 3 AS k FROM times`)
	_, err := f.conn.IsIndexed(f.ctx, f.describe("labels"), "k")
	f.expectRefusal(err, "labels.k is of type enum")
	_, err = f.tryRange(f.describe("times"), connectors.Int(5), 1)
	f.expect(err, "times.k is of type datetime, and cannot be compared with the int 5")
	thirds := f.describe("thirds")
	thirds.Key, thirds.KeyDeclared = []string{"n"}, true
	rows, err := f.tryRange(thirds, connectors.Null(), 1)
	if tested().mariaDB || testserver.Variant() == testserver.Variant9 { // whose views compare the digits that they show
		f.expect(fmt.Sprint(len(rows), err), "2 <nil>")
		return
	}
	f.expectRefusal(err, "more digits than it shows")
}

func TestRowsWithOneTimestampAreReadOnceEach(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (n INT PRIMARY KEY, k DATETIME, filler INT, KEY (k)); CREATE VIEW v AS SELECT * FROM t;
		INSERT INTO t WITH RECURSIVE i (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM i WHERE n < 99)
		SELECT a.n * 100 + b.n, IF(a.n < 50, '2023-01-01', '2024-01-01'), 0 FROM i a, i b; ANALYZE TABLE t`)
	from, _ := connectors.ParseMoment("2024-01-01", f.conn.Zone())
	view := f.describe("v")
	view.Key, view.KeyDeclared = []string{"n"}, true
	for _, table := range []connectors.Table{f.describe("t"), view} {
		before := f.rowsRead()
		rows, err := f.tryRange(table, from, 250)
		f.must(err)
		if read := f.rowsRead() - before; len(rows) != 5000 || read < 5000 || read > 6000 {
			t.Errorf("the server read %d rows of %s to give %d", read, table.Name, len(rows))
		}
	}
}

func TestARangeNeedsOnlySelectOnAView(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (n INT PRIMARY KEY, k INT, KEY (k)); INSERT INTO t VALUES (1, 5), (2, 4), (3, 3); CREATE VIEW v AS SELECT * FROM t")
	user := fmt.Sprintf("%.24s_reader", f.db.Name)
	f.exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY 'pw'; GRANT SELECT ON v TO %[1]s", user))
	defer f.exec("DROP USER " + user)
	f.reconnect(connectors.Options{"username": user, "password": "pw"})
	view := f.describe("v")
	view.Key, view.KeyDeclared = []string{"n"}, true
	_, err := f.conn.IsIndexed(f.ctx, view, "k")
	f.must(err)
	rows, err := f.tryRange(view, connectors.Int(4), 1)
	f.must(err)
	f.expect(columnOf(rows, "n"), "[2 1]")
}
