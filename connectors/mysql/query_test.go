package mysql

import (
	"testing"
	"time"

	"tap/connectors"
)

func TestQueryFillsPlaceholders(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, name TEXT, price DECIMAL(30,2), data BLOB, at DATETIME);
		INSERT INTO t VALUES (1, 'it''s ?', 1234567890123456789.01, 0xFF00, '2024-05-06 07:08:09'), (2, 'b', 1234567890123456789.02, '', NULL), (3, 'c', 0, '', NULL)`)
	for condition, param := range map[string]connectors.Value{
		"id": connectors.Int(1), "name": connectors.Text("it's ?"), "price": connectors.Decimal("1234567890123456789.01"),
		"data": connectors.Bytes([]byte{0xFF, 0}), "at": connectors.DateTime(time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC), time.UTC),
	} {
		rows, err := f.query("SELECT id FROM t WHERE "+condition+" = ?", param)
		f.must(err)
		f.expect(rows, `[{"id":1}]`)
	}
	rows, err := f.query("SELECT id, NULL AS nothing FROM t ORDER BY id DESC;")
	f.must(err)
	f.expect(rows, `[{"id":3,"nothing":null} {"id":2,"nothing":null} {"id":1,"nothing":null}]`)
}

func TestQueryIsDescribedWithoutRunning(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), price DECIMAL(8,2)); INSERT INTO t (id) VALUES (1)")
	columns, err := f.conn.DescribeQuery(f.ctx, "SELECT name, price, SLEEP(1000) AS n FROM t")
	f.must(err)
	f.expect([]string{columns[0].Native, columns[1].Native, columns[2].Name, columns[2].Kind.String()}, "[varchar(9) decimal(8,2) n int]")
}

func TestQueryRefusesAllButOneRead(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	for query, phrase := range map[string]string{
		"DELETE FROM t": "only read", "DROP TABLE t": "only read", "SET autocommit = 0": "only read",
		"SELECT id, id FROM t": `two columns named "id"`, "SELECT ?": "1 placeholders",
	} {
		_, err := f.query(query)
		f.expectRefusal(err, phrase)
	}
	if _, err := f.query("SELECT 1; DELETE FROM t"); err == nil {
		t.Error("two statements were accepted")
	}
	f.expect(f.scan("t"), `[{"id":1}]`)
}
