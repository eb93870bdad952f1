package script_test

import (
	"slices"
	"strings"
	"testing"

	"go.starlark.net/starlark"

	"tap/runtime/script"
)

// capture runs text, and captures its global f.
func capture(t *testing.T, text string) (*script.Scope, script.Captured, error) {
	t.Helper()
	scope := script.NewScope("__main__", nil)
	if out := run(t.Context(), scope, text); out != "" {
		t.Fatalf("%s\n%s", text, out)
	}
	captured, err := script.Capture(scope.Globals["f"].(*starlark.Function))
	return scope, captured, err
}

func TestACapturedFunctionBehavesTheSameOnItsOwn(t *testing.T) {
	for name, text := range map[string]string{
		"helpers and values": "RATES = {'a': (1,), 2: [1.5, None, b'\\xff', set([1]), range(2), float('-inf')], 'é\\n': ()}\ndef f(n): return [g(n), RATES]\ndef g(n): return n + 1",
		"constants":          "def f(n): return n is None, n is not True, __name__",
		"mutual recursion":   "def f(n): return n == 0 or odd(n - 1)\ndef odd(n): return n != 0 and f(n - 1)",
		"closures that clash": "k = 100\ndef times(k):\n  def by(n): return f'{n * k:>4} {k}'\n  return by\n" +
			"a, b = times(2), times(3)\nf = lambda n: (a(n), b(n), k)",
		"recursive closure":    "def make():\n  def down(n): return [n] + (down(n - 1) if n else [])\n  return down\nf = make()",
		"defaults":             "fs = [lambda n, k=k, m=lambda a, b=1: a + b: m(n) * k for k in (2, 3)]\nk = 9\ndef f(n, all=fs, *, z={1: 2}): return [g(n) for g in all], z",
		"comprehension cells":  "f = [lambda n: n + k for k in (5,)][0]",
		"functions in a table": "def inc(n): return n + 1\nSTEPS = {'inc': inc, 'len': len}\nalias = inc\ndef f(n): return STEPS['inc'](alias(n)), STEPS['len']('ab')",
		"a shadowed built-in":  "from math import floor as int\nimport json as time\nmax = 7\ndef f(n): return int(n / 2), time.dumps(max), min(1, 2)",
		"dates and decimals": "V = [Decimal('1.50'), date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5, 6), timedelta(hours=-1), timezone.utc,\n" +
			"  datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=8)))]\nf = lambda n: V",
		"pasted text":         "tap> def f(n):\n         '''doc\n  more'''\n         d = {'a': '''x\n   \\d''', 'b': 1}\n\n         del d['b']\n         return d\n             # chain\n             .items()",
		"a lambda over lines": "f = dict(g=lambda n: n +\n  1, h=2)['g']",
	} {
		scope, captured, err := capture(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		want := run(t.Context(), scope, "print(f(3))")
		got := run(t.Context(), script.NewScope("py", nil), captured.Source, "print("+captured.Function+"(3))")
		if got != want || strings.HasPrefix(want, "f:") {
			t.Errorf("%s: got %s, want %s, from\n%s", name, got, want, captured.Source)
		}
	}
}

func TestMovingAFunctionChangesOnlyItsOrigins(t *testing.T) {
	_, first, _ := capture(t, "N = 2\ndef f(n):\n  return n * N")
	_, moved, _ := capture(t, "if True:\n    def f(n):\n        # doubled\n        return n * N  # so\nN = 1 + 1\nunused = 5")
	if want := "def f(n):\n    return n * N\nN = 2\n"; first.Source != want || moved.Source != want {
		t.Errorf("got %q and %q", first.Source, moved.Source)
	}
	if !slices.Equal(moved.Origins, []string{"f:2", "f:4", ""}) {
		t.Errorf("got origins %q", moved.Origins)
	}
}

func TestCaptureRefusesWhatCannotBeWrittenOut(t *testing.T) {
	for text, want := range map[string]string{
		"join = ','.join\ndef f(n): return join(n)":                              "f:2:18: join cannot be saved with the flow: <built-in method join of string value> is not a plain value",
		"limit = 1\ndef g(): return limt\ndef f(n): return g()":                  `f:2:17: undefined: limt; did you mean "limit"?`,
		"l = []\nl.append(l)\nf = lambda n: l":                                   "f:3:15: l cannot be saved with the flow: it holds itself",
		"l = ['x' * 1000]\nfor _ in range(40): l = [l, l]\nf = lambda n, m=l: n": "f:3:15: m cannot be saved with the flow: the values pass 4 MB",
		"kept = []\nf'{kept.append(lambda n: n)}'\nf = kept[0]":                  "f:2:16: a lambda inside an f-string cannot be saved",
		"def make():\n  g = lambda n: late\n  return g\n  late = 1\nf = make()":  "f:2:17: late has no value yet",
	} {
		if _, _, err := capture(t, text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}
