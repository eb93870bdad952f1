package convert_test

import (
	"math"
	"strings"
	"testing"
	"time"

	c "tap/connectors"
	"tap/runtime/node/convert"
)

func lookup(t *testing.T, name string) convert.Type {
	t.Helper()
	to, err := convert.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return to
}

func TestValuesConvertExactly(t *testing.T) {
	day := time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)
	east := time.FixedZone("", 8*3600)
	list := c.Array([]c.Value{c.Int32(1)})
	for _, test := range []struct {
		to       string
		in, want c.Value
	}{
		{"String", c.Decimal("1.50"), c.Text("1.50")},
		{"String", c.Bytes([]byte("é")), c.Text("é")},
		{"String", c.ObjectID([12]byte{0xAB}), c.Text("ab0000000000000000000000")},
		{"String", c.BSON(0x05, []byte("\x10\x00\x00\x00\x040123456789abcdef")), c.Text("30313233-3435-3637-3839-616263646566")},
		{"String", list, c.Text("[1]")},
		{"Double", c.Decimal("0.10"), c.Float(0.1)},
		{"Double", c.Text(" 1e23 "), c.Float(1e23)},
		{"Double", c.Uint(1 << 63), c.Float(1 << 63)},
		{"Double", c.Bool(true), c.Float(1)},
		{"Float", c.Float(1.1), c.Float(1.1)},
		{"Float", c.Int(1 << 40), c.Float(1 << 40)},
		{"Float", c.Float(math.Inf(1)), c.Float(math.Inf(1))},
		{"Long", c.Int32(7), c.Int(7)},
		{"Long", c.Text("-9223372036854775808"), c.Int(math.MinInt64)},
		{"Long", c.Float(1 << 62), c.Int(1 << 62)},
		{"Long", c.Decimal("1.200E+3"), c.Int(1200)},
		{"Long", c.Instant(time.UnixMilli(-5)), c.Int(-5)},
		{"Integer", c.Float(-3), c.Int32(-3)},
		{"Integer", c.Text("007"), c.Int32(7)},
		{"BigDecimal", c.Float(0.1), c.Decimal("0.1")},
		{"BigDecimal", c.Text("+.50"), c.Decimal("0.50")},
		{"BigDecimal", c.Uint(math.MaxUint64), c.Decimal("18446744073709551615")},
		{"Boolean", c.Text("TRUE"), c.Bool(true)},
		{"Boolean", c.Text("0"), c.Bool(false)},
		{"Boolean", c.Float(1), c.Bool(true)},
		{"Date", c.Text("2024/1/2"), c.Date(day)},
		{"Date", c.DateTime(day, east), c.Date(day)},
		{"DateTime", c.DateTime(day, east), c.Instant(day.Add(-8 * time.Hour))},
		{"DateTime", c.Text("2024-01-02T08:00:00.000001+08:00"), c.Instant(day.Add(time.Microsecond))},
		{"DateTime", c.Text("2024-01-02 00:30"), c.Instant(day.Add(30 * time.Minute))},
		{"DateTime", c.Date(day), c.Instant(day)},
		{"DateTime", c.Int(day.UnixMilli()), c.Instant(day)},
		{"Map", c.Text(`{"a":[1]}`), c.Object(c.Record{Names: []string{"a"}, Values: []c.Value{list}})},
		{"Array", c.Text("[1]"), list},
		{"Array", list, list},
	} {
		to := lookup(t, test.to)
		got, err := to.Convert(test.in)
		if err != nil || !got.Equal(test.want) || got.Kind() != to.Column("f").Kind {
			t.Errorf("%s to %s: got %s, %v; want %s", convert.Describe(test.in), to, convert.Describe(got), err, convert.Describe(test.want))
		}
	}
}

func TestLossyOrAmbiguousValuesAreRefused(t *testing.T) {
	for _, test := range []struct {
		to   string
		in   c.Value
		want string
	}{
		{"String", c.Bytes([]byte{0xFF}), "not UTF-8"},
		{"Long", c.BSON(0x0B, nil), "cannot convert the bson"},
		{"Double", c.Int(1<<53 + 1), "cannot hold all of its digits"},
		{"Double", c.Text("1e-400"), "cannot hold"},
		{"Double", c.Text("1,5"), `cannot convert the text "1,5" to Double: it is not a number`},
		{"Double", c.Text("NaN"), "not a number"},
		{"Float", c.Float(0.123456789), "32 bits cannot hold"},
		{"Float", c.Float(1e39), "32 bits cannot hold"},
		{"Long", c.Float(1.5), "has a fraction"},
		{"Long", c.Uint(1 << 63), "does not fit 64 bits"},
		{"Long", c.Text(""), "not a number"},
		{"Long", c.Text("12abc"), "not a number"},
		{"Long", c.Text("--1"), "not a number"},
		{"Long", c.Text(".-5"), "not a number"},
		{"Long", c.Instant(time.UnixMicro(1)), "fraction of a millisecond"},
		{"Integer", c.Int(1 << 31), "does not fit 32 bits"},
		{"BigDecimal", c.Float(math.NaN()), "not a number"},
		{"BigDecimal", c.Text("1e99999"), "exponent"},
		{"BigDecimal", c.Text(strings.Repeat("9", 10000)), "more than 6176 digits"},
		{"Boolean", c.Int(2), "want true, false, 1 or 0"},
		{"Boolean", c.Text("yes"), "want true, false, 1 or 0"},
		{"Date", c.Text("01/02/2024"), "year first"},
		{"Date", c.Text("2023-02-29"), "real date"},
		{"Date", c.Text("2024-01-02 00:00:01"), "time of day\n  use the type DateTime"},
		{"DateTime", c.Text("2024-01-02 00:00:00.0000001"), "fraction of a microsecond"},
		{"DateTime", c.Int(math.MaxInt64), "outside the years"},
		{"DateTime", c.Bool(true), "cannot convert the bool true to DateTime"},
		{"Map", c.Text("[1]"), "not an object"},
		{"Array", c.Text("[1"), "invalid JSON"},
		{"Array", c.Int(1), "cannot convert the int 1 to Array"},
	} {
		got, err := lookup(t, test.to).Convert(test.in)
		if err == nil || !strings.Contains(err.Error(), test.want) || len(err.Error()) > 250 {
			t.Errorf("%s to %s: got %v, %.300v; want an error with %q", convert.Describe(test.in), test.to, got, err, test.want)
		}
	}
}

func TestNullStaysNullInEveryType(t *testing.T) {
	for _, name := range convert.Names() {
		to := lookup(t, strings.ToUpper(name))
		if got, err := to.Convert(c.Null()); err != nil || !got.IsNull() || !to.Column("f").Nullable {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestUnknownTypeGetsTheNearestName(t *testing.T) {
	if _, err := convert.Lookup("Strnig"); err == nil || !strings.Contains(err.Error(), `did you mean "String"?`) {
		t.Errorf("got %v", err)
	}
}
