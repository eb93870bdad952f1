package postgres

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/internal/sqltarget"
	"tap/internal/testserver"
)

func parsedJSON(text string) connectors.Value {
	v, err := connectors.ParseExactJSON(text)
	if err != nil {
		panic(err)
	}
	return v
}

// bothWays gives enough new rows with the value v for a COPY, and one more for an upsert.
func bothWays(v connectors.Value) []connectors.Write {
	var writes []connectors.Write
	for id := range sqltarget.MinInsertRows + 1 {
		writes = append(writes, upsertsOf(id > 0, connectortest.Row("id", id, "v", v))...)
	}
	return writes
}

func TestAColumnHoldsAValueExactlyOrRejectsIt(t *testing.T) {
	t.Parallel()
	const rejected = "rejected"
	decimal, moment := connectors.Decimal, time.Date(2025, 3, 1, 8, 0, 0, 123456000, time.UTC)
	f := newFixture(t, "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN code AS varchar(2) CHECK (VALUE <> 'no')")
	for _, c := range []struct {
		column string
		value  any
		want   string
	}{
		{"text", "a\tb\\N\r\n\\.\n", "a\tb\\N\r\n\\.\n"},
		{"text", "", ""},
		{"text", "a\x00", rejected},
		{"text", "\xff", rejected},
		{"varchar(2)", "äö", "äö"},
		{"varchar(2)", "ab ", rejected},
		{"char(3)", "a", "a  "},
		{"char(3)", "a ", rejected},
		{"name", strings.Repeat("n", 64), rejected},
		{"code", "abc", rejected},
		{"code", "no", rejected},
		{"mood", "ok", "ok"},
		{"mood", "OK", rejected},
		{"uuid", "00112233-4455-6677-8899-AABBCCDDEEFF", "00112233-4455-6677-8899-aabbccddeeff"},
		{"uuid", "0011", rejected},
		{"bit(3)", "101", "101"},
		{"bit(3)", "10", rejected},
		{"inet", "10.1.2.3", "10.1.2.3"},
		{"inet", "nowhere", rejected},
		{"money", "1.005", rejected},
		{"oid", 1<<32 - 1, "4294967295"},
		{"smallint", -32768, "-32768"},
		{"smallint", 32768, rejected},
		{"int", 1.5, rejected},
		{"int", "1", rejected},
		{"boolean", 1, "t"},
		{"real", 1.1, "1.1"},
		{"real", math.NaN(), "NaN"},
		{"real", 16777217, rejected},
		{"float8", math.Inf(-1), "-Infinity"},
		{"float8", math.Inf(1), "Infinity"},
		{"float8", 5e-324, "5e-324"},
		{"numeric", connectors.Uint(math.MaxUint64), "18446744073709551615"},
		{"numeric", decimal("1.50"), "1.50"},
		{"numeric(4,2)", decimal("NaN"), "NaN"},
		{"numeric(4,2)", decimal("-1.5"), "-1.50"},
		{"numeric(4,2)", decimal("1.005"), rejected},
		{"numeric(4,2)", decimal("100.00"), rejected},
		{"numeric(4,2)", decimal("1E-3"), rejected},
		{"numeric(4,2)", decimal("Infinity"), rejected},
		{"numeric(3,-2)", 1200, "1200"},
		{"numeric(3,-2)", 1230, rejected},
		{"bytea", []byte{0, '\\', 0xff}, `\x005cff`},
		{"date", moment, rejected},
		{"date", "infinity", "infinity"},
		{"timestamp", connectors.Instant(time.UnixMicro(math.MinInt64 + 1)), rejected},
		{"timestamptz", connectors.Instant(time.UnixMicro(math.MinInt64 + 1)), rejected},
		{"date", "today", rejected},
		{"date", connectors.Date(time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC)), "0044-03-15 BC"},
		{"timestamp", moment, "2025-03-01 08:00:00.123456"},
		{"timestamptz(3)", moment, rejected},
		{"timestamptz(3)", moment.Truncate(time.Millisecond), "2025-03-01 08:00:00.123+00"},
		{"timestamptz", moment.AddDate(10000, 0, 0), "12025-03-01 08:00:00.123456+00"},
		{"time(1)", connectors.Time("24:00:00.00"), "24:00:00"},
		{"time(1)", connectors.Time("01:00:00.25"), rejected},
		{"time", connectors.Time("-01:00:00"), rejected},
		{"time", connectors.Time("100:00:00"), rejected},
		{"interval", connectors.Time("-800:10:05.50"), "-800:10:05.5"},
		{"interval(0)", connectors.Time("00:00:00.25"), rejected},
		{"jsonb", parsedJSON(`{"b": [1e22, 9007199254740993, 0.10000000000000000001], "a": "\\u0000\n"}`),
			`{"a": "\\u0000\n", "b": [10000000000000000000000, 9007199254740993, 0.10000000000000000001]}`},
		{"jsonb", "word", `"word"`},
		{"jsonb", parsedJSON(`[{"\u0000": 1}]`), rejected},
		{"json", parsedJSON(`["\u0000"]`), `["\u0000"]`},
		{"int[]", parsedJSON(`[[1, null], [3, 4]]`), "{{1,NULL},{3,4}}"},
		{"int[]", parsedJSON(`[[1], [3, 4]]`), rejected},
		{"int[]", parsedJSON(`[[]]`), rejected},
		{"int[]", "{1}", rejected},
		{"text[]", parsedJSON(`["", "null", "a,\"b\\", "\t", null]`), "{\"\",\"null\",\"a,\\\"b\\\\\",\"\t\",NULL}"},
		{"varchar(1)[]", parsedJSON(`["a "]`), rejected},
		{"numeric(2,1)[]", parsedJSON(`[0.25]`), rejected},
		{"inet[]", parsedJSON(`["::1"]`), "{::1}"},
		{"jsonb[]", parsedJSON(`[[1], {"a": 2}]`), `{[1],"{\"a\": 2}"}`},
	} {
		if c.column == "numeric(3,-2)" && testserver.PostgresVersion() < 15 {
			continue
		}
		f.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v " + c.column + ")")
		target, writes := f.openTarget(looseSpec("id", "v")), bothWays(connectortest.Row("v", c.value).Values[0])
		t.Logf("%s: %.40q", c.column, fmt.Sprint(c.value))
		if c.want != rejected {
			f.apply(target, writes)
			f.expectAnswer("SELECT string_agg(DISTINCT concat(v), ' or ') FROM t", c.want)
			f.expectReadBack(target, writes)
			continue
		}
		bad := writes[0].Row.Values[1]
		writes = bothWays(connectors.Null())
		writes[0].Row.Values[1], writes[7].Row.Values[1] = bad, bad
		f.apply(target, writes[1:], 6)
		f.apply(target, writes[:1], 0)
		f.expectAnswer("SELECT count(*) FROM t", fmt.Sprint(len(writes)-2))
	}
}

func TestAnArrayOfJSONKeepsItsDimensions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE source (id int PRIMARY KEY, v jsonb[]); INSERT INTO source VALUES (1, '{{1},{2}}'), (2, '{[1],[2]}')`)
	target, writes := f.openTarget(f.specLike("source", "t")), upsertsOf(false, f.scanTable("source", 9)...)
	f.apply(target, writes)
	f.expectTable(`(1,"{{1},{2}}")`, `(2,"{[1],[2]}")`)
	f.expectReadBack(target, writes)
}

func TestAnyTextSurvivesInAColumnAnArrayAndJSON(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v text, list text[], nested jsonb)")
	target := f.openTarget(looseSpec("id", "v", "list", "nested"))
	texts := rapid.StringOf(rapid.RuneFrom([]rune("\\\"'{}[],.:= \t\n\r\v\f\x01\u00a0NULnul0é🙂")))
	for _, isNew := range []bool{true, false} {
		var rows []connectors.Record
		for id := range 500 {
			text := texts.Example(id + len(fmt.Sprint(isNew))*1000)
			list := connectors.Array([]connectors.Value{connectors.Text(text)})
			rows = append(rows, connectortest.Row("id", id, "v", text, "list", list, "nested", list))
		}
		f.apply(target, upsertsOf(isNew, rows...))
		for id, row := range rows {
			var same bool
			f.must(f.db.DB.QueryRow("SELECT v = $2 AND list = ARRAY[v] AND nested = jsonb_build_array(v) FROM t WHERE id = $1", id, row.Get("v").Text()).Scan(&same))
			if !same {
				t.Fatalf("%q changed on its way, as a new row: %t", row.Get("v").Text(), isNew)
			}
		}
	}
}

func TestNumbersAndDatesMeanTheSameInBinaryAsTheirText(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric, day date, at timestamp, spelled text)")
	target := f.openTarget(looseSpec("id", "n", "day", "at", "spelled"))
	numbers := rapid.StringMatching(`-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?`)
	micros := rapid.Int64Range(-6e16, 25e16)
	var rows []connectors.Record
	for id := range 1000 {
		number, at := numbers.Example(id), time.UnixMicro(micros.Example(id)).UTC()
		rows = append(rows, connectortest.Row("id", id, "n", connectors.Decimal(number), "day", connectors.Date(at),
			"at", connectors.DateTime(at, time.FixedZone("", 3600)), "spelled", number+"|"+at.Format("2006-01-02 15:04:05.999999")))
	}
	f.apply(target, append(upsertsOf(true, rows[:500]...), upsertsOf(false, rows[500:]...)...))
	f.expectAnswer(`SELECT count(*) FROM t WHERE day = at::date
		AND concat(n, at) = concat(split_part(spelled, '|', 1)::numeric, split_part(spelled, '|', 2)::timestamp)`, "1000")
}

func TestTheTargetsZoneSaysWhatAZonelessColumnMeans(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id timestamp PRIMARY KEY, v timestamptz)")
	f.conn = f.connect(connectors.Options{"timezone": "+08:00"})
	noon := time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
	target := f.openTarget(looseSpec("id", "v"))
	writes := upsertsOf(false, connectortest.Row("id", noon, "v", connectors.DateTime(noon, time.FixedZone("", 3600))),
		connectortest.Row("id", connectors.DateTime(noon, time.UTC), "v", noon))
	f.apply(target, writes)
	f.expectTable(`("2025-03-01 12:00:00","2025-03-01 12:00:00+00")`, `("2025-03-01 20:00:00","2025-03-01 11:00:00+00")`)
	f.expectReadBack(target, writes)
}

func TestKeysThatTheServerTakesForEqualNeverOverwriteEachOther(t *testing.T) {
	testserver.NeedPostgres(t, 17) // conda-forge builds the older ones without ICU
	t.Parallel()
	f := newFixture(t, `CREATE EXTENSION citext; CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
	for _, c := range []struct{ column, first, second string }{
		{"citext", "a", "A"}, {"text COLLATE blind", "a", "A"}, {"interval", "1 day", "24:00:00"}, {"char(2)", "a", "a "},
		{"uuid", "00000000-0000-0000-0000-00000000000a", "00000000-0000-0000-0000-00000000000A"},
	} {
		t.Log(c.column)
		f.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id " + c.column + " PRIMARY KEY, n int)")
		target := f.openTarget(looseSpec("id", "n"))
		writes := upsertsOf(false, connectortest.Row("id", c.first, "n", 1), connectortest.Row("id", c.second, "n", 2))
		f.apply(target, writes, 1)
		f.apply(target, []connectors.Write{{Key: writes[1].Key, Row: writes[1].Row, Only: []string{}}}, 0)
		f.apply(target, append(deleteOf(c.second), deleteOf("no such")...))
		f.expectAnswer("SELECT string_agg(n::text, ',') FROM t", "1")
		found := 0
		f.must(target.Rows(f.ctx, []connectors.Key{writes[0].Key, deleteOf("no such")[0].Key}, func(connectors.Key, connectors.Record) error { found++; return nil }))
		if found != 1 {
			t.Errorf("Rows gave %d rows, want 1", found)
		}
		f.apply(target, deleteOf(c.first))
		f.expectTable()
	}
}

func TestKeysOfMixedTypesStayApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	target := f.openTarget(looseSpec("id"))
	writes := upsertsOf(false, connectortest.Row("id", 1), connectortest.Row("id", "1"), connectortest.Row("id", "a"), connectortest.Row("id", parsedJSON(`{"a": 1}`)))
	f.apply(target, writes)
	f.expectReadBack(target, writes)
	f.apply(target, deleteOf(1))
	f.expectAnswer("SELECT string_agg(id, ' ' ORDER BY id) FROM t", `"1" a {"a":1}`)
}

func TestRowsOfTheTablesOwnKindsAreStillJudged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id bigint PRIMARY KEY, n int NOT NULL, word varchar(2), at timestamptz(0))")
	second := time.Date(2025, 3, 1, 8, 0, 0, 0, time.UTC)
	row := func(id int, n, word, at any) connectors.Record {
		return connectortest.Row("id", id, "n", n, "word", word, "at", at)
	}
	one := connectors.Int32(1)
	writes := upsertsOf(false, row(0, one, "ab", nil), row(1, nil, "ab", nil), row(2, 1<<32+1, "ab", nil), row(3, one, "ab ", nil),
		row(4, one, "a", second.Add(time.Millisecond)), row(5, one, nil, nil),
		connectortest.Row("id", 6, "word", "cd", "n", one, "at", nil))
	writes[5].Key = connectors.Key{connectors.Int(7)} // the key counts, not the field
	f.apply(f.openTarget(f.specLike("t", "t")), writes, 1, 2, 3, 4)
	f.expectTable("(0,1,ab,)", "(6,1,cd,)", "(7,1,,)")
}

func TestAnEarlierVersionsNestedKeysKeepTheirSpelling(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a text COLLATE "C" PRIMARY KEY, b bigint);
		COMMENT ON COLUMN t.a IS 'tap: keys of mixed types';
		INSERT INTO t VALUES ('{"of":"010000000000000000000000","n":1.50}', 1)`)
	spec := looseSpec("a", "b")
	spec.Table.Open = true
	key := connectors.Object(connectortest.Row("of", connectors.ObjectID([12]byte{1}), "n", connectors.Decimal("1.50")))
	f.apply(f.openTarget(spec), upsertsOf(false, connectortest.Row("a", key, "b", 2)))
	f.expectAnswer("SELECT string_agg(b::text, ' ') FROM t", "2")
}
