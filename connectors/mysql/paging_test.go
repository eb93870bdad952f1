package mysql

import (
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
)

func columnOf(rows []connectors.Record, name string) (values []connectors.Value) {
	for _, row := range rows {
		values = append(values, row.Get(name))
	}
	return values
}

// createKeyed makes a table whose column n numbers the keys in the order given.
func (f *fixture) createKeyed(name, keyType, key, literals string) (places []int) {
	f.Helper()
	var rows []string
	for literal := range strings.SplitSeq(literals, ", ") {
		rows, places = append(rows, fmt.Sprintf("(%s, %d)", literal, len(rows))), append(places, len(rows))
	}
	f.exec(fmt.Sprintf("SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE %s (k %s, n INT, PRIMARY KEY (%s)); INSERT INTO %[1]s VALUES %[4]s",
		name, keyType, key, strings.Join(rows, ", ")))
	return places
}

func TestEveryTypeOfKeyPagesAndFetches(t *testing.T) {
	f := newFixture(t, "")
	f.reconnect(connectors.Options{"timezone": "Europe/Berlin"})
	for i, c := range readCases(t, "keys.txt") {
		for j, key := range []string{"k", "k, n"} {
			name := fmt.Sprintf("t%d_%d", i, j)
			want := fmt.Sprint(c[0], f.createKeyed(name, c[0], key, c[1]))
			table := f.describe(name)
			rows := f.scanFrom(table, nil, 1)
			f.expect(fmt.Sprint(c[0], columnOf(rows, "n")), want)
			f.expectSplitsAnywhere(table, rows)
			var keys []connectors.Key
			for _, row := range rows {
				keys = append(keys, row.Key(table.Key))
			}
			all, err := f.conn.Fetch(f.ctx, table, keys)
			f.must(err)
			one, err := f.conn.Fetch(f.ctx, table, keys[1:2])
			f.must(err)
			f.expect(fmt.Sprint(c[0], len(all), one), fmt.Sprint(c[0], len(rows), rows[1:2]))
		}
	}
}

func TestKeysThatAreNotReadAsStoredStillPage(t *testing.T) {
	f := newFixture(t, "")
	var members []string
	for i := range 64 {
		members = append(members, fmt.Sprintf("'m%d'", i))
	}
	for i, c := range [][3]string{
		{"DATE", "k", "'0000-00-00', '2023-00-10', '2023-02-31', '2023-03-01'"},
		{"TIMESTAMP", "k", "0, '2020-01-01', '2021-01-01'"},
		{"VARCHAR(2) COLLATE cp932_bin", "k", "_cp932 0x81E0, _cp932 0x8790, _cp932 0x889F"},
		{"TEXT", "k(3)", "'aaaz', 'Bbba', 'c'"},
		{"INT", "k DESC, n", "3, 3, 2, 1"},
		{"ENUM('a','b','c')", "k DESC, n", "'c', 'b', 'b', 'a'"},
		{"SET(" + strings.Join(members, ",") + ")", "k", "'m0', 'm62', 'm0,m62', 'm63', 'm0,m63'"},
	} {
		name := fmt.Sprint("t", i)
		want := f.createKeyed(name, c[0], c[1], c[2])
		rows := f.scanFrom(f.describe(name), nil, 1)
		f.expect(fmt.Sprint(name, columnOf(rows, "n")), fmt.Sprint(name, want))
		f.expectSplitsAnywhere(f.describe(name), rows)
	}
}

// rowsRead counts the rows of t that the server has read.
func (f *fixture) rowsRead() int64 {
	f.Helper()
	sum, err := firstNumber(f.conn.rows(f.ctx,
		"SELECT COUNT_FETCH FROM performance_schema.table_io_waits_summary_by_table WHERE OBJECT_SCHEMA = DATABASE() AND OBJECT_NAME = 't'"))
	f.must(err)
	return sum
}

func TestAChunkReadsOnlyItsOwnRows(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (e ENUM('z','a'), s VARCHAR(9) CHARSET latin1, n INT, filler INT, PRIMARY KEY (e, s, n DESC));
		INSERT INTO t WITH RECURSIVE i (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM i WHERE n < 1000) SELECT 1 + n % 2, n % 3, n, 0 FROM i;
		ANALYZE TABLE t`)
	table := f.describe("t")
	for _, skipped := range []int{250, 495, 750} {
		_, cursor := f.scanChunk(table, nil, skipped)
		before := f.rowsRead()
		rows, _ := f.scanChunk(table, cursor, 10)
		if read := f.rowsRead() - before; len(rows) != 10 || read < 10 || read > 20 {
			t.Errorf("after %d rows, the server read %d to give %d", skipped, read, len(rows))
		}
	}
}

func TestAScanStartsOverWhenTheKeysOrderChanges(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (k VARCHAR(3) PRIMARY KEY); INSERT INTO t VALUES ('a'), ('B'), ('c')")
	table := f.describe("t")
	_, cursor := f.scanChunk(table, nil, 1)
	f.exec("ALTER TABLE t MODIFY k VARCHAR(3) COLLATE utf8mb4_bin")
	f.expect(columnOf(f.scanFrom(table, cursor, 1), "k"), "[B a c]")
}

func TestAFetchCanRunWhileEveryScanWaits(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	f.conn.scans = make(chan struct{}, 1)
	table := f.describe("t")
	var fetched []connectors.Record
	_, err := f.conn.Scan(f.ctx, connectors.ScanRequest{Table: table, ChunkRows: 9, BatchRows: 1}, func(batch []connectors.Record) error {
		rows, err := f.conn.Fetch(f.ctx, table, []connectors.Key{batch[0].Key(table.Key)})
		fetched = append(fetched, rows...)
		return err
	})
	f.must(err)
	f.expect(fetched, `[{"id":1} {"id":2}]`)
}
