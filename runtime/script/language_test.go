package script_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"tap/runtime/script"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// run gives what texts print when they share a scope, followed by any error.
func run(ctx context.Context, scope *script.Scope, texts ...string) string {
	var out strings.Builder
	for _, text := range texts {
		if err := scope.Exec(stdlib.NewThread(ctx, &out), dialect.Source{Name: "f", Text: text}, nil); err != nil {
			out.WriteString(err.Error())
		}
	}
	return strings.TrimSpace(out.String())
}

func expectOutputs(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := run(t.Context(), script.NewScope("__main__", nil), text); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", text, got, want)
		}
	}
}

func TestPastedTextRunsAsItsAuthorMeant(t *testing.T) {
	expectOutputs(t, map[string]string{
		"tap> x = ' a '  \\  \n       .strip()  \\\n       .upper();\ntap> print(x);":                   "A",
		"x = ' a '\n    .strip()  # first\n\n    # then\n    .upper()\nprint(x)":                        "A",
		"tap> def f(n):\n         if n:\n             return 1\n         return 2\n\ntap> print(f(0))":  "2",
		"tap> def f(n):\n    return n\ntap> print(f(3))":                                                "3",
		"tap> def f(n):\ntap>     return n\ntap> print(f(4))":                                           "4",
		"tap> if 0:\n         print(1)\n     else:\n         print(2)":                                  "2",
		"    for i in [1, 2]:\n        print(i)\n    print(3)\n\nprint(4)\n\n  # more\n  print(5)":      "1\n2\n3\n4\n5",
		"    s = '''\n  tap> a \\d\n    .b # c\n'''\n    print(repr(s))":                                `"\n  tap> a \\d\n    .b # c\n"`,
		"if 1:\r\n\u00a0\u00a0print('a'\r\n  'b')\r\n":                                                  "ab",
		`print('\d\.\'\x41\xe9\u4e2d\101', r'\n', R"\"", u'u', len(b'\xff\d'))`:                         `\d\.'Aé中A \n \" u 3`,
		"x = None\nprint(x is None, x is not None, 1 is True, not x is None)":                           "True False False False",
		"d = {'a': {'b': 1, 'c': 2}, 'l': [1, 2], 'z': 0}\nif d: del d['a']['b'], d['l'][-1]\nprint(d)": `{"a": {"c": 2}, "l": [1], "z": 0}`,
		"d = {}\ndel d['a']": `f:2:1: key "a" not in dict`,
		"print(sum(n * 1_000 for n in range(3)), any(n for n in []))":                                    "3000 False",
		"import os, math as m\nfrom json import (dumps as d,)\nprint(d([m.floor(1.5)]), os.getenv('?'))": "[1] None",
		"def main():\n  import time\n  print(time.time() > 0)\nif __name__ == '__main__':\n  main()":     "True",
		"from time import slep":                                   `f:1:18: time has no "slep"; did you mean "sleep"?`,
		"print(1, 2, sep='-', end='!', flush=True)":               "1-2!",
		"def f(**k): return dict(a=1, **k)\nprint(f(**{'b': 2}))": `{"a": 1, "b": 2}`,
	})
}

func TestFStringsFormatAsInPython(t *testing.T) {
	expectOutputs(t, map[string]string{
		`n = 1234567; print(f"{n:,} {n / 7:.2f} {n:>9}|{n:<9d}|{n:*^11} {-n:012,} {n:_} {255:04X} {n:.2e}")`: "1,234,567 176366.71   1234567|1234567  |**1234567** -001,234,567 1_234_567 00FF 1.23e+06",
		`print(f"{0.125:.1%} {2.675:.2f} {1e6} {1234.5:+,.1f} {-0.001:.1f} {2.0:.3} {'héllo':.2}|{'é':3}|")`: "12.5% 2.67 1000000.0 +1,234.5 -0.0 2.0 hé|é  |",
		`d = {"k": "v"}; w = 4; print(f"{{{d['k']}}} {d['k']!r} {w=} {w:{w}} {w != 4} { {1: 2}[1] }\d")`:     `{v} "v" w=4    4 False 2\d`,
		"x = None; print(f'''{x is None}\n{f\"{x}\"}''' ' and ' f'{1}'.upper())":                             "TRUE\nNONE AND 1",
		`print(f"{datetime(2026, 3, 1, 8, 5):%d.%m.%Y %H:%M}")`:                                              "01.03.2026 08:05",
		`x = f"é {1} {nmae}"`: `f:1:14: undefined: nmae`,
		`f"{1.5:d}"`:          `f:1:3: format "d" does not fit float: use f for a fraction, and d for an int`,
		`f"{1:q}"`:            `f:1:3: "q" is not a format such as .2f, >10 or ,d`,
	})
}

func TestDecimalsAreExactAndMixWithOtherNumbers(t *testing.T) {
	expectOutputs(t, map[string]string{
		`d = Decimal("19.99"); print(d * 3, 1 - d, d + 0.01, -d, abs(-d), d // 2, d % 2)`:                                 "59.97 -18.99 20.00 -19.99 19.99 9 1.99",
		`print(Decimal("10.00") / 4, Decimal(100) / 1, 1 / Decimal(3))`:                                                   "2.50 100 0.3333333333333333333333333333",
		`d = Decimal("10.00"); print(d == 10, 10.0 == d, d > 9.5, 11 <= d, d in [10], 10 not in (d,), d == "10")`:         "True True True False True False False",
		`d = Decimal("-2.50"); print(int(d), float(d), round(d), round(d, 1), math.floor(d), max(d, 0), sum([d, d]))`:     "-2 -2.5 -2 -2.5 -3 0 -5.00",
		`print(math.ceil(Decimal("0.001")), round(2.675, 2), round(1250, -2), pow(2, 70), f"{Decimal('1234.565'):,.2f}")`: "1 2.67 1200 1180591620717411303424 1,234.56",
		`print(isinstance(Decimal(1), (int, Decimal)), isinstance("a", str), isinstance(1, float))`:                       "True True False",
		`{1: "a"}.get(Decimal(1))`: "f:1:10: get: a Decimal cannot be a key; convert it with int() or str()",
		`d = Decimal("1.0"); print(d in {1: 2}, d in set([1]), d not in {2: 1})`: "True True True",
		`Decimal(1) / 0`: "f:1:12: division by zero",
	})
}

func TestDatesAndJSONFollowPython(t *testing.T) {
	expectOutputs(t, map[string]string{
		"import datetime\nprint(datetime.datetime(2024, 2, 28, 23) + datetime.timedelta(days=1, minutes=90))":                      "2024-03-01 00:30:00",
		"from datetime import datetime, date\nprint(datetime(2026, 1, 2, 1) - datetime(2026, 1, 3), date(2026, 3, 1).weekday())":   "-1 day, 1:00:00 6",
		`t = datetime.fromisoformat("2026-03-01T08:00:00+08:00"); print(t.astimezone(timezone.utc).isoformat(), t.timestamp())`:    "2026-03-01T00:00:00+00:00 1772323200.0",
		`print(datetime.strptime("5/1/26", "%d/%m/%y").replace(hour=3), datetime.fromtimestamp(90, timezone(timedelta(hours=1))))`: "2026-01-05 03:00:00 1970-01-01 01:01:30+01:00",
		`print(datetime.now() > datetime(2020, 1, 1), abs(datetime.now().timestamp() - time.time()) < 3000)`:                       "True True",
		`datetime(2026, 2, 30)`: "f:1:1: 2026-02-30 00:00:00 is not in the calendar",
		`print(json.dumps({"b": [1, 2.0, None], "a": "é😀"}, sort_keys=True), json.loads('{"z": 1, "a": [1.5]}'))`: `{"a": "\u00e9\ud83d\ude00", "b": [1, 2.0, null]} {"z": 1, "a": [1.5]}`,
		`print(json.dumps({"a": ["é"]}, indent=1, ensure_ascii=False))`:                                           "{\n \"a\": [\n  \"é\"\n ]\n}",
		"l = []; l.append(l); json.dumps(l)":                                                                      "f:1:27: json.dumps: a value holds itself, or is nested more than 200 levels deep",
	})
}

func TestGlobalsAreSharedAndLateBound(t *testing.T) {
	got := run(t.Context(), script.NewScope("__main__", nil),
		"def scaled(n): return helper(n) * rate\nseen = []",
		"scaled(1)",
		"def helper(n):\n  seen.append(n)\n  return n + 1\nrate = 2",
		"print('', scaled(1))",
		"for rate, _ in [(10, 0)]: pass\nrate += 1\nseen += [0]",
		"print(scaled(2), seen, [rate for rate in [7]], rate)",
		"print(raet)",
	)
	if want := "f:1:23: undefined: helper 4\n33 [1, 0, 2] [7] 11\nf:1:7: undefined: raet"; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnEndedContextInterruptsAScript(t *testing.T) {
	cause := errors.New("interrupted")
	for _, text := range []string{"while True: pass", "time.sleep(1000)", "sum(range(1 << 60))"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		thread := stdlib.NewThread(ctx, cancelOnWrite(func() { cancel(cause) }))
		err := script.NewScope("", nil).Exec(thread, dialect.Source{Name: "f", Text: "print()\n" + text}, nil)
		if !errors.Is(err, cause) || !strings.HasPrefix(err.Error(), "f:2:") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

type cancelOnWrite func()

func (cancel cancelOnWrite) Write(text []byte) (int, error) {
	cancel()
	return len(text), nil
}
