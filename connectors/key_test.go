package connectors

import (
	"math"
	"math/big"
	"strings"
	"testing"
	"time"
)

func id(values ...Value) string { return Key(values).ID() }

// rational reads a float with a fraction as its shortest text, as keys do.
func rational(v Value) *big.Rat {
	if v.Kind() == KindFloat && v.Float() == math.Trunc(v.Float()) {
		return new(big.Rat).SetFloat64(v.Float())
	}
	r, _ := new(big.Rat).SetString(v.String())
	return r
}

func TestNumberKeysSortByValueAcrossTypes(t *testing.T) {
	numbers := examples(finiteNumbers(), 300)
	for _, a := range numbers {
		exact, key := rational(a), id(a)
		for _, b := range numbers[:100] {
			if got, want := strings.Compare(key, id(b)), exact.Cmp(rational(b)); got != want {
				t.Fatalf("%s %v against %s %v: got %d, want %d", a.Kind(), a, b.Kind(), b, got, want)
			}
		}
	}
}

func TestKeysAreEqualByValue(t *testing.T) {
	midnight := time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, group := range [][]Value{
		{Int(0), Int32(0), Float(math.Copysign(0, -1)), Decimal("-0.00"), Decimal("0E+5")},
		{Int(1000), Float(1000), Decimal("1E+3"), Decimal("1000.000")},
		{Float(1.1), Decimal("1.10")},
		{Uint(1 << 63), Float(1 << 63), Decimal("9223372036854775808")},
		{Float(math.Inf(-1)), Decimal("-Infinity")},
		{Float(math.NaN()), Decimal("NaN")},
		{Date(midnight), Instant(midnight), DateTime(midnight.Add(8*time.Hour), time.FixedZone("", 8*3600))},
		{Array([]Value{Int(1)}), Array([]Value{Float(1)})},
	} {
		for _, v := range group[1:] {
			if id(v) != id(group[0]) {
				t.Errorf("%s %v and %s %v have different keys", v.Kind(), v, group[0].Kind(), group[0])
			}
		}
	}
}

func TestKeysSortInValueOrder(t *testing.T) {
	ascending := []Value{
		Null(), Float(math.Inf(-1)), Int(math.MinInt64), Decimal("-1.25"), Decimal("-1.2"), Int(0), Float(5e-324),
		Float(1 << 53), Int(1<<53 + 1), Uint(math.MaxUint64), Decimal("Infinity"),
		Text(""), Text("\x00"), Text("\x00\x00"), Text("\x01"), Text("1"), Text("A"), Text("a"), Text("a "), Text("é"),
		Array(nil), Array([]Value{Null()}), Array([]Value{Int(1)}), Array([]Value{Int(1), Int(0)}), Array([]Value{Int(2)}),
		Bytes([]byte("a")), Bool(false), Bool(true), Instant(time.UnixMicro(-1)), Instant(time.UnixMicro(0)),
	}
	for i, v := range ascending[1:] {
		if id(ascending[i]) >= id(v) {
			t.Errorf("%q does not sort before %q", ascending[i], v)
		}
	}
}

func TestNoKeyIsAPrefixOfAnother(t *testing.T) {
	var keys []string
	for _, v := range examples(anyValues(2), 500) {
		keys = append(keys, id(v))
	}
	for _, a := range keys {
		for _, b := range keys {
			if a != b && strings.HasPrefix(a, b) {
				t.Fatalf("%x starts with %x", a, b)
			}
		}
	}
	if id(Text("a"), Text("bc")) == id(Text("ab"), Text("c")) {
		t.Error("the parts of a key run together")
	}
}

func TestKeyDescribesItself(t *testing.T) {
	key := Key{Int(7), Text("eu"), Null()}
	if got := key.Describe([]string{"id", "region"}); got != `id=7, region="eu", null` {
		t.Errorf("got %s", got)
	}
	if !key.HasNull() || key[:2].HasNull() {
		t.Error("HasNull is wrong")
	}
}
