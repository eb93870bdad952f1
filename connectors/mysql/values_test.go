package mysql

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"tap/connectors"
)

func spellValue(v connectors.Value) string {
	kind, text := v.Kind().String(), v.String()
	if v.IsInt32() {
		kind = "int32"
	}
	if v.Kind().IsDate() {
		text = v.Time().Format(time.RFC3339Nano)
	}
	return strings.TrimSpace(kind + " " + text)
}

func (f *fixture) query(query string, params ...connectors.Value) (rows []connectors.Record, err error) {
	err = f.conn.Query(f.ctx, query, params, 2, func(batch []connectors.Record) error {
		rows = append(rows, batch...)
		return nil
	})
	return rows, err
}

func TestValuesAreTheSameOnEveryPath(t *testing.T) {
	for file, fromLogAlone := range map[string]bool{"values.txt": true, "values_read_again.txt": false} {
		t.Run(file, func(t *testing.T) {
			cases, columns, literals := readCases(t, file), "", ""
			for i, c := range cases {
				columns, literals = columns+fmt.Sprintf("c%d %s, ", i, c[0]), literals+c[1]+", "
			}
			f := newFixture(t, "CREATE TABLE t ("+columns+"id INT PRIMARY KEY)")
			f.reconnect(connectors.Options{"timezone": "+02:00"})
			log := f.follow("t")
			f.exec("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+08:00'; INSERT INTO t VALUES (" + literals + "1)")
			scanned := f.scan("t")
			fetched, err := f.conn.Fetch(f.ctx, f.describe("t"), []connectors.Key{{connectors.Int(1)}})
			f.must(err)
			queried, err := f.query("SELECT * FROM t")
			f.must(err)
			if fromLogAlone {
				f.exec("DELETE FROM t")
			}
			log.readChanges(1)
			for path, row := range map[string]connectors.Record{"scan": scanned[0], "fetch": fetched[0], "query": queried[0], "log": log.Changes[0].Row} {
				if len(row.Values) == 0 {
					t.Fatalf("%s gave no row", path)
				}
				for i, c := range cases {
					if path == "query" && c[0] == "JSON" && tested().mariaDB {
						continue // a result does not say which text is JSON
					}
					if v := row.Values[i]; spellValue(v) != c[2] || !v.Equal(scanned[0].Values[i]) {
						t.Errorf("%s of %s %s gave %s, want %s", path, c[0], c[1], spellValue(v), c[2])
					}
				}
			}
		})
	}
}

func TestEveryCharacterSetIsReadAsTheServerReadsIt(t *testing.T) {
	var sample strings.Builder
	for r := rune(1); r < 0x20000; r += 1 + r/0x500*97 {
		if utf8.ValidRune(r) {
			sample.WriteRune(r)
		}
	}
	f := newFixture(t, "")
	charsets, err := f.conn.rows(f.ctx, "SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'")
	f.must(err)
	var columns, values string
	for _, row := range charsets {
		columns += fmt.Sprintf("%s TEXT CHARSET %[1]s, ", row[0])
		values += fmt.Sprintf("CONVERT(@sample USING %s), ", row[0])
	}
	f.exec("CREATE TABLE t (" + columns + "id INT PRIMARY KEY)")
	log := f.follow("t")
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Tables: log.Tables})
	f.must(findings.Err())
	f.exec("SET sql_mode = '', @sample = " + quoteText(sample.String()+"ｱ丂") + "; INSERT INTO t VALUES (" + values + "1)")
	want := make([]string, len(charsets))
	for i, row := range charsets {
		f.must(f.db.DB.QueryRow("SELECT " + row[0] + " FROM t").Scan(&want[i]))
	}
	scanned := f.scan("t")[0]
	f.exec("DELETE FROM t") // so that reading the row again cannot hide a failure
	log.readChanges(1)
	for i, row := range charsets {
		if scanned.Values[i].Text() != want[i] || log.Changes[0].Row.Get(row[0]).Text() != want[i] {
			t.Errorf("%s is read differently", row[0])
		}
	}
}

func TestHiddenAndGeneratedColumnsAreRead(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, h INT INVISIBLE, a INT, g INT AS (a*2) VIRTUAL, b INT, "+
		tested().either("INDEX ((a + b)))", "UNIQUE (a, b) USING HASH)"))
	log := f.follow("t")
	f.exec("INSERT INTO t (id, h, a, b) VALUES (1, 5, 3, 0); UPDATE t SET b = 1; UPDATE t SET a = 4")
	log.Expect(`insert {"id":1,"h":5,"a":3,"g":6,"b":0}`, `update {"id":1,"h":5,"a":3,"g":6,"b":1}`, `update {"id":1,"h":5,"a":4,"g":8,"b":1}`)
	f.expect(f.scan("t"), `[{"id":1,"h":5,"a":4,"g":8,"b":1}]`)
}

func TestAVirtualColumnIsReadInUTCWhateverTheWritersZone(t *testing.T) {
	for definition, want := range map[string]string{
		"DATE AS (DATE(ts))": "2024-12-31", "INT AS (HOUR(`é`))": "17", "DATETIME AS (FROM_UNIXTIME(id))": "1970-01-01T00:00:01",
	} {
		f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP NULL)")
		log := f.follow("t")
		source := "ts"
		if strings.Contains(definition, "é") {
			source = "`é`"
		}
		f.exec("ALTER TABLE t CHANGE ts " + source + " TIMESTAMP NULL; ALTER TABLE t ADD v " + definition + " VIRTUAL")
		f.must(log.CatchUp())
		f.exec("SET time_zone = '+08:00'; INSERT INTO t (id, " + source + ") VALUES (1, '2025-01-01 01:00:00')")
		log.readChanges(1)
		f.expect(fmt.Sprint(log.Changes[0].Row.Get("v"), f.scan("t")[0].Get("v")), want+" "+want)
	}
}

func TestAVectorIsItsBytesOnEveryPath(t *testing.T) {
	f := newFixture(t, "")
	if !f.conn.hasVectors {
		t.Skip("this needs MySQL 9")
	}
	f.exec("CREATE TABLE t (id INT PRIMARY KEY, note TEXT CHARSET latin1)")
	log := f.follow("t")
	f.exec("ALTER TABLE t ADD v VECTOR(2) AFTER id")
	f.must(log.CatchUp())
	f.exec("INSERT INTO t VALUES (1, STRING_TO_VECTOR('[1, -2]'), 'é')")
	log.readChanges(1)
	queried, err := f.query("SELECT * FROM t")
	f.must(err)
	for _, row := range []connectors.Record{f.scan("t")[0], queried[0], log.Changes[0].Row} {
		f.expect(row, `{"id":1,"v":"AACAPwAAAMA=","note":"é"}`)
	}
}

func TestZeroDatesAreWarnedOfOncePerColumn(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, born DATE, seen DATETIME, fine DATE)")
	log := f.follow("t")
	f.exec("SET sql_mode = ''; INSERT INTO t VALUES (1, 0, 0, NULL), (2, 0, 0, '2020-01-01')")
	f.scan("t")
	log.readChanges(2)
	f.expect([]int{strings.Count(f.logged.String(), "t.born"), strings.Count(f.logged.String(), "t.seen"), strings.Count(f.logged.String(), "t.fine")}, "[1 1 0]")
}

func TestValuesLargerThanAPacketArrive(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, data LONGBLOB)")
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1, REPEAT('ab', 9000000))")
	log.readChanges(1)
	if want := strings.Repeat("ab", 9_000_000); log.Changes[0].Row.Get("data").Text() != want || f.scan("t")[0].Get("data").Text() != want {
		t.Error("the value differs")
	}
}

func TestColumnsAreDescribedInNeutralTerms(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a MEDIUMINT UNSIGNED NOT NULL, b FLOAT, c DECIMAL(9,2), d VARCHAR(7) CHARSET latin1,
		e ENUM('x','größe'), f BINARY(4), g TIMESTAMP(3) NULL, h JSON, UNIQUE (c), UNIQUE (a))`)
	table := f.describe("t")
	f.expect(table.Key, "[a]")
	for i, want := range []connectors.Column{
		{Kind: connectors.KindInt, Bits: 24, Unsigned: true, Native: "mediumint unsigned"},
		{Kind: connectors.KindFloat, Bits: 32, Native: "float"},
		{Kind: connectors.KindDecimal, Precision: 9, Scale: 2, Native: "decimal(9,2)"},
		{Kind: connectors.KindText, Length: 7, Charset: "latin1", Native: "varchar(7)"},
		{Kind: connectors.KindText, Length: 5, Charset: "utf8mb4", Native: "enum('x','größe')"},
		{Kind: connectors.KindBytes, Length: 4, Native: "binary(4)"},
		{Kind: connectors.KindInstant, Scale: 3, Native: "timestamp(3)"},
		{Kind: connectors.KindAny, Native: "json"},
	} {
		want.Name, want.Driver, want.Nullable = string(rune('a'+i)), "mysql", i > 0
		if !table.Columns[i].Equal(want) {
			t.Errorf("got %+v, want %+v", table.Columns[i], want)
		}
	}
}
