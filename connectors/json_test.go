package connectors

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestJSONKeepsOrderAndTheKindsOfNumbers(t *testing.T) {
	const text = `{"z":1.0,"a":[7,9007199254740993,18446744073709551615,123456789012345678901234567890,1e400],"n":null,"t":"<é\n\"","e":{}}`
	v, err := ParseJSON(text)
	if err != nil || v.String() != text {
		t.Fatalf("got %v, %v", v, err)
	}
	want := Array([]Value{Int32(7), Int(9007199254740993), Uint(math.MaxUint64), Decimal("123456789012345678901234567890"), Decimal("1e400")})
	if !v.Object().Get("z").Equal(Float(1)) || !v.Object().Get("a").Equal(want) {
		t.Errorf("the kinds changed in %v", v)
	}
}

func TestJSONWithARepeatedNameKeepsTheLastValue(t *testing.T) {
	if v, err := ParseJSON(`{"a":1,"b":2,"a":3,"c":4}`); err != nil || v.String() != `{"a":3,"b":2,"c":4}` {
		t.Errorf("got %v, %v", v, err)
	}
}

func TestBadJSONIsRefused(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for text, want := range map[string]string{
		"": "ends too early", "[1": "ends too early", `{"a":`: "ends too early", "1 2": "more text", "[]]": "more text",
		"[1,]": "invalid", `{"a"}`: "invalid", "{1:2}": "invalid", "[1}": "invalid", "NaN": "invalid",
		"1e99999": "out of range", "-1e99999999999999999999": "out of range", nested(MaxDepth + 1): "200 levels",
	} {
		if v, err := ParseJSON(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, %v; want an error with %q", text, v, err, want)
		}
	}
	if _, err := ParseJSON(nested(MaxDepth)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func TestEveryValueWritesValidJSON(t *testing.T) {
	for _, v := range examples(anyValues(2), 500) {
		if text := AppendJSON(nil, v); !json.Valid(text) {
			t.Fatalf("%s is not JSON", text)
		}
	}
}

func TestJSONQuotesWhatItHasNoTypeFor(t *testing.T) {
	moment := time.Date(2025, 3, 1, 8, 0, 0, 250e6, time.UTC)
	got := Array([]Value{
		Float(math.NaN()), Decimal("-Infinity"), Decimal("1.50"), Bytes([]byte{0xCA, 0xFE}), ObjectID([12]byte{11: 1}),
		Date(moment), DateTime(moment, time.FixedZone("", 3600)), Instant(moment), Time("-01:00:00"),
	}).String()
	want := `["NaN","-Infinity",1.50,"yv4=","000000000000000000000001","2025-03-01","2025-03-01T08:00:00.25","2025-03-01T08:00:00.25Z","-01:00:00"]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestMomentsAreSpelledByTheirOwnClocksInAnyYear(t *testing.T) {
	for _, year := range []int{-1, 0, 1, 1969, 2025, 9999, 10000} {
		for _, nanos := range []int{0, 1e3, 120e6, 999999e3} {
			moment := time.Date(year, 12, 31, 23, 59, 59, nanos, time.UTC)
			for layout, v := range map[string]Value{
				time.DateOnly: Date(moment), "2006-01-02T15:04:05.999999": DateTime(moment, time.FixedZone("", -12600)), time.RFC3339Nano: Instant(moment),
			} {
				want := moment.Format(layout)
				if got := string(AppendJSON([]byte("T"), v)); v.String() != want || got != `T"`+want+`"` {
					t.Errorf("got %s and %s, want %s", v, got, want)
				}
			}
		}
	}
}

func TestExactJSONMakesADecimalOfWhatAFloatWouldRound(t *testing.T) {
	for text, want := range map[string]Value{
		"19.90": Float(19.9), "-0.0": Float(math.Copysign(0, -1)), "1E+30": Float(1e30), "1e-400": Decimal("1e-400"),
		"0.12345678901234567891": Decimal("0.12345678901234567891"), "9007199254740993.0": Decimal("9007199254740993.0"),
	} {
		if got, err := ParseExactJSON(text); err != nil || !got.Equal(want) {
			t.Errorf("%s gave the %s %s, %v", text, got.Kind(), got, err)
		}
	}
}

func TestJSONValuesAreCountedAtEveryDepthAndNotInText(t *testing.T) {
	for text, values := range map[string]int{`[1, 2, 3]`: 3, `{"a": [ ], "b": {}}`: 2, `[[[0]]]`: 3, `["a,\",[b", "\\"]`: 2} {
		_, atLimit := JSONRules{Number: exactNumber, MaxValues: values}.Parse([]byte(text))
		_, past := JSONRules{Number: exactNumber, MaxValues: values - 1}.Parse([]byte(text))
		if atLimit != nil || !errors.Is(past, ErrTooManyValues) {
			t.Errorf("%s: got %v at the limit, and %v past it", text, atLimit, past)
		}
	}
}

func TestStrictJSONRefusesOnlyARepeatedNameAndBytesThatAreNotUTF8(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":{"b":1,"\u0062":2}}`:  `invalid JSON: an object has the field "b" twice`,
		"{\"\xff\":1}":              "invalid JSON: text is not UTF-8",
		`["\ud83d", {"a":{"a":1}}]`: "[\"\ufffd\",{\"a\":{\"a\":1}}]",
	} {
		v, err := JSONRules{Number: exactNumber, Strict: true}.Parse([]byte(text))
		got := v.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzJSONIsReadAsTheStandardLibraryReadsIt(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -0.50, 1E+3, true, null], "": {"\"\\": "\ud83d\ude00\ud83d"}, "a": 2}`, ` 7 `, "\"\xff\"", `[[],{}]`, `{"a"`, `[1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := ParseExactJSON(text)
		if err == nil && !json.Valid([]byte(text)) {
			t.Fatalf("read as %v", v)
		}
		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil || err != nil && (errors.Is(err, ErrTooDeep) || strings.Contains(err.Error(), "out of range")) {
			return
		}
		if err := errors.Join(err, json.Unmarshal(AppendJSON(nil, v), &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestTextIsSpelledAsTheStandardEncoderDoes(t *testing.T) {
	for _, text := range []string{"São Paulo <订单>", "a\x7f", "\u2028", "\u2029", "\ufffd", "\xff", `"\`, "\n"} {
		var want strings.Builder
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(text)
		if got := string(AppendJSON(nil, Text(text))) + "\n"; got != want.String() || err != nil {
			t.Errorf("got %q, want %q, %v", got, &want, err)
		}
	}
}
