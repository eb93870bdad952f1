package mysql_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

func TestTargetRejectsWhatTheServerWouldRoundPadOrTrim(t *testing.T) {
	noon := time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)
	local := func(later time.Duration) connectors.Value { return connectors.DateTime(noon.Add(later), time.UTC) }
	decimal := connectors.Decimal
	type columnCase struct {
		native, stored string
		fits           any
		misfits        []any
	}
	cases := []columnCase{
		{"int", "2", 2.0, []any{2.5, decimal("2.5"), "2", 1 << 31, math.NaN()}},
		{"tinyint unsigned", "1", true, []any{-1, 256}},
		{"bigint unsigned", "18446744073709551615", connectors.Uint(math.MaxUint64), []any{decimal("18446744073709551616")}},
		{"year", "2024", 2024, []any{24}},
		{"decimal(5,2)", "1.10", 1.1, []any{decimal("1.005"), decimal("1000"), decimal("NaN"), math.Nextafter(0.3, 1)}},
		{"decimal(30,0)", "12000000000000000000000000001", decimal("1.2000000000000000000000000001E+28"), nil},
		{"decimal(2,2)", "0.00", decimal("-0"), []any{1}},
		{"float", "1.1", 1.1, []any{1.23456789012, 1<<24 + 1, 1e39}},
		{"double", "0.25", decimal("0.25"), []any{1<<53 + 1, math.Inf(1), decimal("0.10000000000000000001")}},
		{"double(5,1)", "1.5", 1.5, []any{1.25}},
		{"varchar(3)", "订单 ", "订单 ", []any{"abc ", "abcd", []byte("a")}},
		{"char(3)", " a", " a", []any{"a "}},
		{"tinytext", "é", "é", []any{strings.Repeat("é", 127) + "   "}},
		{"varchar(3) character set latin1", "é€", "é€", []any{"订"}},
		{"binary(2)", "ab", []byte("ab"), []any{[]byte("a"), []byte("abc")}},
		{"enum('x','3')", "3", "3", []any{"X", "1", "x ", 2}},
		{"set('r','w')", "r,w", "r,w", []any{"w,r", "r,r", "R"}},
		{"date", "2024-03-01", connectors.Instant(noon.Add(12 * time.Hour)), []any{local(0), "2024-03-01"}},
		{"datetime(3)", "2024-02-29 12:00:00.001", local(time.Millisecond), []any{local(time.Microsecond), connectors.Instant(noon.AddDate(9000, 0, 0))}},
		{"timestamp", "2024-02-29 12:00:00", connectors.Instant(noon), []any{local(time.Millisecond), connectors.Instant(noon.AddDate(20, 0, 0))}},
		{"time(1)", "-800:10:05.5", connectors.Time("-800:10:05.50"), []any{connectors.Time("01:00:00.25"), connectors.Time("900:00:00")}},
		{"json", `"it's"`, "it's", []any{nestedArrays(150)}},
		{"int not null", "0", 0, []any{nil}},
		{"int check (v > 0)", "1", 1, []any{0}},
	}
	if onMariaDB() {
		const id = "123e4567-e89b-12d3-a456-426614174000"
		cases = append(cases, columnCase{"uuid", id, id, []any{strings.ToUpper(id), strings.ReplaceAll(id, "-", ""), ""}},
			columnCase{"inet4", "1.2.3.4", "1.2.3.4", []any{"01.2.3.4", "::1"}}, columnCase{"inet6", "1::2", "1::2", []any{"1:0::2", "1.2.3.4"}})
	}
	f := newSinkFixture(t)
	for i, c := range cases {
		name := fmt.Sprint("t", i)
		f.database.Exec(t, "CREATE TABLE "+name+" (id INT AUTO_INCREMENT PRIMARY KEY, v "+c.native+")")
		rows := []connectors.Record{connectortest.Row("id", 0, "v", c.fits)}
		var want []int
		for _, misfit := range c.misfits {
			want, rows = append(want, len(rows)), append(rows, connectortest.Row("id", len(rows), "v", misfit))
		}
		t.Run(c.native, func(t *testing.T) {
			f := &sinkFixture{t, f.database, f.sink}
			f.expectRejected(f.put(f.open(f.specOf(name, name)), rows...), want...)
			f.expect("SELECT CONCAT(id, ' ', v) FROM "+name, "0 "+c.stored)
		})
	}
}

func nestedArrays(depth int) (v connectors.Value) {
	for range depth {
		v = connectors.Array([]connectors.Value{v})
	}
	return v
}

func TestTargetKeepsEveryDigitInJSON(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, v JSON)")
	random := rand.New(rand.NewPCG(1, 2))
	const name = "a.\"b' \\é"
	var rows []connectors.Record
	var exact []string
	for id := range 100 {
		number := random.Float64() * math.Pow10(random.IntN(80)-40)
		list := connectors.Array([]connectors.Value{connectors.Int(1), connectors.Float(number)})
		rows = append(rows, connectortest.Row("id", id, "v", connectors.Object(connectortest.Row(name, list))))
		exact = append(exact, fmt.Sprintf("id = %d AND CAST(JSON_EXTRACT(JSON_EXTRACT(v, '$.*'), '$[0][1]') AS DOUBLE) = %.17e", id, number))
	}
	decimals := connectortest.Row("a", connectors.Decimal("12.50"), "b", connectors.Decimal("0.12345678901234567890123"), "c", 1<<53+1)
	rows = append(rows, connectortest.Row("id", 100, "v", connectors.Object(decimals)), connectortest.Row("id", 101, "v", 1e-40))
	f.expectRejected(f.put(f.open(f.specOf("t", "t")), rows...))
	f.expect("SELECT COUNT(*) FROM t WHERE "+strings.Join(exact, " OR "), "100")
	f.expect("SELECT v FROM t WHERE id >= 100", either(`{"a": 12.5, "b": "0.12345678901234567890123", "c": 9007199254740993}; 1e-40`,
		`{"a":12.50,"b":0.12345678901234567890123,"c":9007199254740993}; 1e-40`))
}

func TestTargetWritesInstantsInItsTimezone(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, v DATETIME)")
	f.connect(connectors.Options{"timezone": "Europe/Berlin"})
	at := func(id int, month time.Month, day, hour int) connectors.Record {
		return connectortest.Row("id", id, "v", time.Date(2024, month, day, hour, 30, 0, 0, time.UTC))
	}
	// The last two are both 02:30 on the clock.
	causes := f.put(f.open(f.specOf("t", "t")), at(0, 7, 1, 10), at(1, 10, 27, 0), at(2, 10, 27, 1))
	f.expectText(causes, "twice")
	f.expect("SELECT v FROM t", "2024-07-01 12:30:00; 2024-10-27 02:30:00")
}

func TestTargetCopiesNativeTypesAndTheirValues(t *testing.T) {
	const types = "varchar(20); mediumint unsigned; bit(64); year; float; decimal(65,30); char(3); text; enum('x,y','it''s','X'); " +
		"set('r','w'); binary(4); time(2); timestamp(3); json; point"
	var definitions []string
	for i, native := range strings.Split(types, "; ") {
		definitions = append(definitions, fmt.Sprintf("c%d %s", i, native))
	}
	definitions[6] += " CHARACTER SET latin1"
	definitions[8] += " COLLATE utf8mb4_bin"
	f := newSinkFixture(t, "CREATE TABLE src ("+strings.Join(definitions, ", ")+", PRIMARY KEY (c0))",
		`INSERT INTO src VALUES ('k', 9000000, x'8000000000000001', 0, 1.1, -12345678901234567890123456789012345.123456789012345678901234567891,
		'é€', 'a\0b', 'X', 'r,w', x'CAFE0000', '-00:00:00.25', '2025-03-01 08:00:00.5', '{"a":1.0,"n":null}', POINT(1, 2))`)
	_, err := f.sink.(connectors.Source).Scan(t.Context(), connectors.ScanRequest{Table: f.specOf("src", "src").Table, ChunkRows: 10, BatchRows: 10},
		func(rows []connectors.Record) error {
			f.expectRejected(f.put(f.open(f.specOf("src", "t")), rows...))
			return nil
		})
	f.must(err)
	f.expectTypes("t", types)
	for i := range definitions {
		f.expect(fmt.Sprintf("SELECT CAST(t.c%d AS BINARY) = CAST(src.c%[1]d AS BINARY) FROM t, src", i), "1")
	}
}

func TestTargetCreatesTheWidestTypeOfAnUnsizedFamily(t *testing.T) {
	f := newSinkFixture(t)
	columns := []connectors.Column{{Kind: connectors.KindText}, {Kind: connectors.KindText, Length: 10}, {Kind: connectors.KindInt, Bits: 32}}
	for kind := connectors.KindBool; kind <= connectors.KindAny; kind++ {
		columns = append(columns, connectors.Column{Kind: kind})
	}
	f.open(neutralSpec(3, columns...))
	f.expectTypes("t", "varchar(756); varchar(10); int; tinyint(1); bigint; bigint unsigned; double; decimal(65,30); longtext; longblob; "+
		"date; time; datetime; datetime; char(24); json; json; longtext; json")
}

func TestTargetStaysWithinTheRowSize(t *testing.T) {
	f := newSinkFixture(t)
	columns := slices.Repeat([]connectors.Column{{Kind: connectors.KindText, Length: 8000}}, 4)
	columns[0].Length, columns[1].Length = 10, 100
	columns = append(columns, columns[3])
	target := f.open(neutralSpec(1, columns...))
	f.must(target.Alter(t.Context(), []connectors.ColumnChange{{To: connectors.Column{Name: "z", Kind: connectors.KindText, Length: 16383}}}))
	f.expectTypes("t", "varchar(10); varchar(100); text; text; text; text")
}

func TestTargetFindsEveryTypeOfKeyAgain(t *testing.T) {
	f := newSinkFixture(t)
	f.connect(connectors.Options{"timezone": "+08:00"})
	noon := time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)
	for i, c := range []struct {
		native string
		keys   []any
	}{
		{"float", []any{1.1, 1.2}}, {"double", []any{0.1, math.Nextafter(0.1, 1)}}, {"bit(64)", []any{connectors.Uint(1<<63 + 1), 1}},
		{"year", []any{0, 2000}}, {"int zerofill", []any{1, 2}}, {"decimal(6,2)", []any{1.5, 2}}, {"enum('2','1')", []any{"1", "2"}},
		{"time(2)", []any{connectors.Time("-01:00:00.5"), connectors.Time("01:00:00")}}, {"date", []any{connectors.Date(noon), connectors.Date(noon.AddDate(0, 0, 1))}},
		{"datetime(1)", []any{connectors.DateTime(noon, time.UTC), noon}}, {"timestamp", []any{noon, noon.Add(time.Second)}},
		{"varchar(5) character set latin1", []any{"é", "z"}},
	} {
		name := fmt.Sprint("t", i)
		f.database.Exec(t, "CREATE TABLE "+name+" (id "+c.native+" PRIMARY KEY)")
		f.expectKeysRoundTrip(name, f.open(f.specOf(name, name)), c.keys...)
	}
	mixed := f.open(neutralSpec(1, connectors.Column{Kind: connectors.KindAny}))
	id := connectors.ObjectID([12]byte{1})
	f.expectKeysRoundTrip("t", mixed, 1, "1", `"1"`, "a", 1.5, true, id, id.String(), noon, connectors.Object(connectortest.Row("a", 1)))
}

// expectKeysRoundTrip writes keys twice, deletes the first as given and the rest as listed.
func (f *sinkFixture) expectKeysRoundTrip(table string, target connectors.Target, keys ...any) {
	f.Helper()
	var writes, sweep []connectors.Write
	wanted := map[string]bool{}
	for _, v := range keys {
		key := connectors.Key(connectortest.Row("", v).Values)
		writes, wanted[connectors.StoredKey(target, key).ID()] = append(writes, connectors.Write{Key: key}), true
	}
	f.expectRejected(f.write(target, writes...))
	f.expectRejected(f.write(target, writes...))
	f.expectRejected(f.write(target, connectors.Write{Key: writes[0].Key, Delete: true}))
	f.expect("SELECT COUNT(*) FROM "+table, fmt.Sprint(len(keys)-1))
	f.must(connectors.Keys(f.Context(), target, func(listed []connectors.Key) error {
		for _, key := range listed {
			sweep = append(sweep, connectors.Write{Key: key, Delete: true})
			if !wanted[key.ID()] {
				f.Errorf("%s lists the key %v, which is the stored form of none in %v", table, key, keys)
			}
		}
		return nil
	}))
	f.expectRejected(f.write(target, sweep...))
	f.expect("SELECT COUNT(*) FROM "+table, "0")
}

func TestTargetHoldsAVectorAsOneOrAsBytes(t *testing.T) {
	f := newSinkFixture(t)
	target := f.open(connectors.TargetSpec{Table: connectors.Table{Name: "t", Key: []string{"id"}, Columns: []connectors.Column{
		{Name: "id", Kind: connectors.KindInt}, {Name: "v", Kind: connectors.KindBytes, Native: "vector(2)", Driver: "mysql"},
	}}})
	f.expectRejected(f.put(target, connectortest.Row("id", 1, "v", []byte("\x00\x00\x80\x3f\x00\x00\x00\xc0"))))
	f.expect("SELECT HEX(v) FROM t", "0000803F000000C0")
	if testserver.Variant() == testserver.Variant9 {
		f.expect("SELECT VECTOR_DIM(v) FROM t", "2")
		f.expectRejected(f.put(target, connectortest.Row("id", 2, "v", []byte("odd")), connectortest.Row("id", 3, "v", make([]byte, 12))), 0, 1)
	}
}
