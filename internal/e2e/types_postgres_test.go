package e2e

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
)

// postgresValues has a type, a literal, and the value in MongoDB as Extended JSON.
var postgresValues = [][3]string{
	{"boolean", "true", `true`},
	{"smallint", "-32768", `-32768`},
	{"bigint", "7", `{"$numberLong": "7"}`},
	{"real", "1.1", `1.1`},
	{"float8", "'NaN'", `{"$numberDouble": "NaN"}`},
	{"float8", "0.1::float8 + 0.2::float8", `0.30000000000000004`},
	{"numeric", "1.50", `{"$numberDecimal": "1.50"}`},
	{"numeric(6,2)", "'NaN'", `{"$numberDecimal": "NaN"}`},
	{"numeric", "'-Infinity'", `{"$numberDecimal": "-Infinity"}`},
	{"numeric", "1234567890123456789012345678901234567.89", `"1234567890123456789012345678901234567.89"`},
	{"text", `E'größe\t\\N\n'`, `"größe\t\\N\n"`},
	{"char(4)", "'ab'", `"ab  "`},
	{"timestamp", "'2025-03-01 08:00:00.123'", `{"$date": "2025-03-01T08:00:00.123Z"}`},
	{"timestamptz", "'2025-03-01 08:00:00+08'", `{"$date": "2025-03-01T00:00:00Z"}`},
	{"timestamp(0)", "'infinity'", `"infinity"`},
	{"timestamptz", "'-infinity'", `"-infinity"`},
	{"date", "'0001-12-31 BC'", `{"$date": {"$numberLong": "-62135683200000"}}`},
	{"date", "'5874897-12-31'", `"5874897-12-31"`},
	{"time", "'24:00:00'", `"24:00:00"`},
	{"timetz", "'01:02:03.5+05:30'", `"01:02:03.5+05:30"`},
	{"interval", "'14 months -3 days 1.5 seconds'", `"1 year 2 mons -3 days +00:00:01.5"`},
	{"uuid", "'" + firstText + "'", `"` + firstText + `"`},
	{"json", `'{"z":1,"a":[1.5,null]}'`, `{"z": 1, "a": [1.5, null]}`},
	{"jsonb", `'{"big": 9007199254740993, "n": null}'`, `{"n": null, "big": 9007199254740993}`},
	{"jsonb", `'"word"'`, `"word"`},
	{"bytea", `'\x00ff5c'`, `{"$binary": {"base64": "AP9c", "subType": "00"}}`},
	{"int[]", "'{{1,NULL},{3,4}}'", `[[1, null], [3, 4]]`},
	{"int[]", "'[0:1]={1,2}'", `"[0:1]={1,2}"`},
	{"text[]", `'{"a,b","NULL",NULL,"\\\""}'`, `["a,b", "NULL", null, "\\\""]`},
	{"timestamptz[]", "'{2025-03-01 08:00+08,infinity}'", `[{"$date": "2025-03-01T00:00:00Z"}, "infinity"]`},
	{"bytea[]", `ARRAY['\x00'::bytea]`, `[{"$binary": {"base64": "AA==", "subType": "00"}}]`},
	{"jsonb[]", `ARRAY['{"a": 1}'::jsonb, '[2]']`, `[{"a": 1}, [2]]`},
	{"mood", "'it''s ok'", `"it's ok"`},
	{"mood[]", "'{sad}'", `["sad"]`},
	{"cents", "2.5", `{"$numberDecimal": "2.50"}`},
	{"place", `'(a b,2)'`, `"(\"a b\",2)"`},
	{"inet", "'10.1.0.0/16'", `"10.1.0.0/16"`},
	{"int4range", "'[1,3]'", `"[1,4)"`},
	{"bit(3)", "B'101'", `"101"`},
	{"point", "'(1.5,2)'", `"(1.5,2)"`},
	{"tsvector", "'b a'", `"'a' 'b'"`},
}

func TestPostgresValuesAreTheSameByLoadAndByCDC(t *testing.T) {
	t.Parallel()
	s, source, views := pair(t, "postgres", "mongodb")
	copied := newDatabase(t, "postgres")
	var definitions, names, literals, printed, fields []string
	for i, v := range postgresValues {
		name := fmt.Sprint("c", i)
		definitions, names, literals = append(definitions, name+" "+v[0]), append(names, name), append(literals, v[1])
		printed, fields = append(printed, fmt.Sprintf("'is ' || concat(%s) AS %[1]s", name)), append(fields, fmt.Sprintf("%q: %s", name, v[2]))
	}
	list := func(parts []string) string { return strings.Join(parts, ", ") }
	// Neither the source's defaults nor the target's may change a value.
	for _, d := range []*database{source, copied} {
		d.exec(fmt.Sprintf(`ALTER DATABASE %s SET DateStyle = 'SQL, DMY'; ALTER DATABASE %[1]s SET TimeZone = 'Asia/Kathmandu';
			ALTER DATABASE %[1]s SET IntervalStyle = sql_standard; ALTER DATABASE %[1]s SET extra_float_digits = -3; ALTER DATABASE %[1]s SET bytea_output = escape`, d.options["database"]))
	}
	source.exec(fmt.Sprintf(`CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE DOMAIN cents AS numeric(9,2); CREATE TYPE place AS (name text, floor int);
		CREATE TABLE t (id int PRIMARY KEY, %s); INSERT INTO t SELECT generate_series(3, 99), %s`, list(definitions), list(literals)))
	s.eval(declare("postgres", "Copy", copied.options) + "\n" + `Flow("f").read_from("Shop.t").write_to("Views.t").write_to("Copy.t").save().start().wait_synced()`)
	source.exec(fmt.Sprintf("INSERT INTO t VALUES (1, %s); INSERT INTO t VALUES (2); UPDATE t SET (%s) = (%[1]s) WHERE id = 2", list(literals), list(names)))
	s.eval("wait f")

	// The sessions of these tests were opened before the defaults changed.
	expectRows(t, copied.query("SELECT id, "+list(printed)+" FROM t"), source.query("SELECT id, "+list(printed)+" FROM t"))
	for id := 1; id <= 3; id++ {
		var want bson.Raw
		expect.NoError(t, bson.UnmarshalExtJSON([]byte("{"+list(fields)+"}"), false, &want))
		got, err := views.mongo.Collection("t").FindOne(t.Context(), bson.M{"_id": id}).Raw()
		expect.NoError(t, err)
		for i, name := range names {
			if !got.Lookup(name).Equal(want.Lookup(name)) {
				t.Errorf("row %d has the %s %s as %s, want %s", id, postgresValues[i][0], literals[i], got.Lookup(name), want.Lookup(name))
			}
		}
	}
	s.verify("f")
}

func TestMySQLValuesReachPostgresWhole(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	const values = `18446744073709551614, b'1000000000000001', '-800:10:05.50', '2025-03-01 08:00:00.5', 'it''s', 'a,b', 0xCAFE, 1.1, 'é€', '{"big": 9007199254740993, "f": 1e300}'`
	source.exec(`CREATE TABLE t (id CHAR(3) PRIMARY KEY, big BIGINT UNSIGNED, bits BIT(16), span TIME(2), at TIMESTAMP(1) NULL, label ENUM('it''s'), labels SET('a', 'b'),
		raw BINARY(3), fraction FLOAT, words TINYTEXT CHARSET latin1, nested JSON); INSERT INTO t VALUES ('a', ` + values + ")")
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`)
	source.exec("INSERT INTO t VALUES ('b', " + values + ")")
	s.eval("wait f")
	expectRows(t, target.query(`SELECT concat_ws(' | ', big, bits, span, at, label, labels, raw, fraction, words, nested->'big', nested->'f' = '1e300') AS v, count(*) FROM t GROUP BY v`),
		[]row{{"v": `18446744073709551614 | 32769 | -800:10:05.5 | 2025-03-01 08:00:00.5+00 | it's | a,b | \xcafe00 | 1.1 | é€ | 9007199254740993 | t`, "count": "2"}})
	s.verify("f")
}
