package postgres

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/testserver"
)

const valueTypes = `CREATE TYPE mood AS ENUM ('low', 'it''s, "ok"', 'NULL'); CREATE DOMAIN price AS numeric(8,2); CREATE DOMAIN feeling AS mood;
	CREATE DOMAIN pair AS int[]; CREATE TYPE place AS (x int, name text)`

func arrayOf(elements ...connectors.Value) connectors.Value { return connectors.Array(elements) }

func utc(year, month, day, hour, micros int) time.Time {
	return time.Date(year, time.Month(month), day, hour, 0, 0, micros*1000, time.UTC)
}

// The database's defaults would print nearly every one of these otherwise.
func TestValuesAreTheSameByLoadByLogAndByQuery(t *testing.T) {
	text, decimal, narrow, null := connectors.Text, connectors.Decimal, connectors.Int32, connectors.Null()
	zone := time.FixedZone("", -3*3600)
	cases := []struct {
		native, input string
		want          connectors.Value
	}{
		{"smallint", "-32768", narrow(-32768)},
		{"bigint", "9223372036854775807", connectors.Int(math.MaxInt64)},
		{"oid", "4294967295", connectors.Int(math.MaxUint32)},
		{"boolean", "no", connectors.Bool(false)},
		{"real", "1.1", connectors.Float(1.1)},
		{"float8", "0.30000000000000004", connectors.Float(0.30000000000000004)},
		{"float8", "-Infinity", connectors.Float(math.Inf(-1))},
		{"float8", "NaN", connectors.Float(math.NaN())},
		{"numeric", "NaN", decimal("NaN")},
		{"numeric", "-inf", decimal("-Infinity")},
		{"numeric", strings.Repeat("7", 90) + ".10", decimal(strings.Repeat("7", 90) + ".10")},
		{"price", "3", decimal("3.00")},
		{"text", "", text("")},
		{"text", "größe\t\\N\n🙂", text("größe\t\\N\n🙂")},
		{"char(3)", "a", text("a  ")},
		{"bytea", `\x00ff5c`, connectors.Bytes([]byte{0, 0xff, '\\'})},
		{"bytea", "", connectors.Bytes(nil)},
		{"date", "2024-02-29", connectors.Date(utc(2024, 2, 29, 0, 0))},
		{"date", "0044-03-15 BC", connectors.Date(utc(-43, 3, 15, 0, 0))},
		{"date", "5874897-12-31", text("5874897-12-31")},
		{"date", "-infinity", text("-infinity")},
		{"timestamp", "2025-03-01 08:00:00.00012", connectors.DateTime(utc(2025, 3, 1, 8, 120), zone)},
		{"timestamp", "12345-01-01", connectors.DateTime(utc(12345, 1, 1, 0, 0), zone)},
		{"timestamp", "infinity", text("infinity")},
		{"timestamptz", "2025-03-01 08:00:00.5+08", connectors.Instant(utc(2025, 3, 1, 0, 500_000))},
		{"timestamptz", "0001-02-29 01:00:00+00 BC", connectors.Instant(utc(0, 2, 29, 1, 0))},
		{"timestamptz", "-infinity", text("-infinity")},
		{"time", "24:00", connectors.Time("24:00:00")},
		{"timetz", "01:02:03.5+05:30", text("01:02:03.5+05:30")},
		{"interval", "P1Y2M-3DT4.5S", text("1 year 2 mons -3 days +00:00:04.5")},
		{"uuid", "{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}", text("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")},
		{"json", `{"z": 1.0, "a": [9007199254740993, null]}`, connectors.Object(connectors.Record{
			Names: []string{"z", "a"}, Values: []connectors.Value{connectors.Float(1), arrayOf(connectors.Int(1<<53+1), null)},
		})},
		{"jsonb", "0.12345678901234567890123", decimal("0.12345678901234567890123")},
		{"feeling", `it's, "ok"`, text(`it's, "ok"`)},
		{"int[]", "{{1,NULL},{3,4}}", arrayOf(arrayOf(narrow(1), null), arrayOf(narrow(3), narrow(4)))},
		{"int[]", "{}", arrayOf()},
		{"int[]", "[0:1]={7,8}", text("[0:1]={7,8}")},
		{"text[]", `{"", "NULL", NULL, "a\"b\\", "{,}", " "}`, arrayOf(text(""), text("NULL"), null, text(`a"b\`), text("{,}"), text(" "))},
		{"mood[]", `{"NULL",low}`, arrayOf(text("NULL"), text("low"))},
		{"price[]", "{1,NaN}", arrayOf(decimal("1.00"), decimal("NaN"))},
		{"bytea[]", `{"\\x01"}`, arrayOf(connectors.Bytes([]byte{1}))},
		{"timestamptz[]", "{2000-01-01 00:00+00,infinity}", arrayOf(connectors.Instant(utc(2000, 1, 1, 0, 0)), text("infinity"))},
		{"jsonb[]", "{{1},{2}}", text("{{1},{2}}")},
		{"jsonb[]", `{"[1]","\"a\""}`, arrayOf(arrayOf(narrow(1)), text("a"))},
		{"pair[]", `{"{1,2}","{3}"}`, arrayOf(text("{1,2}"), text("{3}"))},
		{"box[]", "{(1,1),(0,0);(2,2),(1,1)}", text("{(1,1),(0,0);(2,2),(1,1)}")},
		{"place", `(1,"a b")`, text(`(1,"a b")`)},
		{"daterange", "[2024-01-02,2024-03-04]", text("[2024-01-02,2024-03-05)")},
		{"inet", "10.0.0.1/8", text("10.0.0.1/8")},
		{"bit(3)", "101", text("101")},
	}
	var columns, inputs string
	for i, c := range cases {
		columns, inputs = columns+fmt.Sprintf(", c%d %s", i, c.native), inputs+", "+quoteText(c.input)
	}
	f := newFixture(t, valueTypes+"; CREATE TABLE t (id int PRIMARY KEY"+columns+")")
	for _, setting := range []string{"DateStyle = German", "IntervalStyle = sql_standard", "TimeZone = 'Asia/Kolkata'",
		"extra_float_digits = -5", "bytea_output = escape", "client_encoding = LATIN1", "standard_conforming_strings = off"} {
		f.exec("ALTER DATABASE " + f.db.Name + " SET " + setting)
	}
	f.conn = f.connect(connectors.Options{"timezone": "-03:00"})
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1" + inputs + ")")
	f.must(log.CatchUp())
	paths := map[string]connectors.Record{"the log": log.Changes[0].Row, "a scan": f.scanTable("t", 9)[0]}
	f.must(f.conn.Query(f.ctx, "SELECT * FROM t", nil, 9, func(rows []connectors.Record) error {
		paths["a query"] = rows[0]
		return nil
	}))
	for _, path := range []string{"the log", "a scan", "a query"} {
		for i, c := range cases {
			if got := paths[path].Values[i+1]; !got.Equal(c.want) {
				t.Errorf("%s gave the %s %v for the %s %q, want the %s %v", path, got.Kind(), got, c.native, c.input, c.want.Kind(), c.want)
			}
		}
	}
}

func TestEveryTypeOfKeyIsPagedAndFetched(t *testing.T) {
	f := newFixture(t, valueTypes+"; CREATE SCHEMA aside; CREATE EXTENSION citext SCHEMA aside")
	f.conn = f.connect(connectors.Options{"timezone": "Europe/Berlin"})
	for native, inputs := range map[string][]string{
		"aside.citext": {"a1", "B1", "c1", "D1", "e1"},
		"feeling":      {"low", `it's, "ok"`, "NULL"},
		"real":         {"-Infinity", "0.1", "1.1", "3.4e38", "NaN"},
		"numeric":      {"-1", "0.10", "1e30", "Infinity", "NaN"},
		"timestamp":    {"-infinity", "0044-03-15 BC", "2025-03-30 02:30", "2025-03-30 03:30", "infinity"},
		"timestamptz":  {"0001-01-01 BC", "2025-01-01 00:00:00.000001+00", "294276-01-01"},
		"date":         {"0001-12-31 BC", "0001-01-01", "10000-01-01"},
		"time":         {"00:00:00.5", "24:00"},
		"interval":     {"-1 day", "25 hours", "1 mon"},
		"uuid":         {"00000000-0000-0000-0000-000000000001", "ffffffff-0000-0000-0000-000000000000"},
		"char(4)":      {"", "a", "a'\\"},
		"boolean":      {"f", "t"},
		"text[]":       {"{}", `{"a\"",NULL}`, "{{b},{c}}"},
		"jsonb":        {`"a"`, "1.50", `{"b": [1]}`},
		"place":        {"(1,a)", "(1,b)", "(2,)"},
	} {
		f.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (k " + native + " PRIMARY KEY, n int)")
		if native == "numeric" && testserver.PostgresVersion() < 14 {
			inputs = slices.DeleteFunc(inputs, func(input string) bool { return input == "Infinity" })
		}
		for n, input := range inputs {
			f.exec(fmt.Sprintf("INSERT INTO t VALUES (%s, %d)", quoteText(input), n))
		}
		table, rows := f.describe("t"), f.scanTable("t", 1)
		if len(rows) != len(inputs) {
			t.Errorf("%s: a scan gave %v", native, rows)
		}
		for n, row := range rows {
			fetched, err := f.conn.Fetch(f.ctx, table, []connectors.Key{row.Key(table.Key)})
			if row.Get("n").Int() != int64(n) || err != nil || len(fetched) != 1 || !fetched[0].Equal(row) {
				t.Errorf("%s: row %d is %v, and its key fetches %v, %v", native, n, row, fetched, err)
			}
		}
	}
}

func TestAValueThatCannotBeDecodedNamesItsRowUntilItIsMended(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, doc jsonb)")
	log := f.follow("t").after("INSERT INTO t VALUES (7, (repeat('[', 300) || repeat(']', 300))::jsonb)")
	f.expectRefusal(log.CatchUp(), "id=7", `"doc"`, "nested more than")
	log.after("UPDATE t SET doc = '1'").Expect("t [7 1]", "t [7 1]")
}
