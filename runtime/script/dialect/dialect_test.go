package dialect_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"go.starlark.net/syntax"

	"tap/runtime/script/dialect"
)

func TestErrorsGiveTheUsersPlaceAndAdvice(t *testing.T) {
	for text, want := range map[string]string{
		"x = 1\nclass A:\n  pass":               `f:2:1: Python's "class" is not part of this language` + "\n  keep the data in a dict",
		"try:\n  x()\nexcept:\n  pass":          `f:1:1: Python's "try"`,
		"def f():\n  with open(x) as y:\n   1":  `f:2:3: Python's "with"`,
		"if x: raise ValueError('no')":          `f:1:7: Python's "raise" is not part of this language` + "\n  write fail(",
		"def f():\n  global n":                  `f:2:3: Python's "global"`,
		"assert x":                              `f:1:1: Python's "assert"`,
		"y = x ** 2":                            `f:1:7: Python's "**" is not part of this language` + "\n  write pow(x, y)",
		"import os, jsno":                       `f:1:12: there is no module "jsno"`,
		"from requests import get":              `f:1:6: there is no module "requests"`,
		"from math import *":                    `f:1:18: import * works only for tapflow`,
		"import":                                `f:1:1: want import MODULE`,
		"tap> a = b is c":                       `f:1:12: "is" works only with None`,
		"del x":                                 `f:1:1: del works only on an item`,
		"x = 'abc":                              `f:1:5: this string is never closed`,
		"x = f(1,\n  [2":                        `f:2:3: this "[" is never closed`,
		"x = 1)":                                `f:1:6: this ")" closes nothing`,
		"x = 1 \\ + 2":                          `f:1:9: text follows a backslash`,
		`x = "é\xZZ"`:                           `f:1:7: invalid escape \x`,
		`x = f"a}"`:                             `f:1:8: a lone }`,
		`x = f"{}"`:                             `f:1:7: want {expression}`,
		`x = f"é{a} {b c}"`:                     `f:1:15: syntax error: got identifier`,
		"tap> x = '\\d\\d' is None + * 2":       `f:1:27: syntax error: got '*'`,
		"x = '''a\nb''' 3":                      `f:2:6: syntax error: got int literal`,
		"x = 1 +\ny = 2":                        `f:1:7: syntax error: got newline`,
		"x = 1\n  y = 2":                        `f:2:3: unexpected indent`,
		"if x:\n    a\n  b":                     `f:3:3: this indent matches no outer block`,
		"if x:\na":                              `f:2:1: want an indented block`,
		"x = 1\x00":                             `f:1:6: a zero byte`,
		strings.Repeat("(", 500):                `f:1:201: brackets are nested more than 200 deep`,
		"a" + strings.Repeat(".b", 10_500):      `more than 10000 parts in a row`,
		strings.Repeat(" ", dialect.MaxSize+10): `f:1:1: the script is longer than 8 MB`,
	} {
		if _, err := dialect.Parse(dialect.Source{Name: "f", Text: text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheTreeHasTheUsersPositions(t *testing.T) {
	text := "tap> a = f'é{b!r:>{c}}' \\  \n   # why\n\n      .d('\\w', '''\n''', e is not None)"
	file, err := dialect.Parse(dialect.Source{Name: "f", FirstLine: 10, Text: text})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	syntax.Walk(file.Syntax, func(n syntax.Node) bool {
		if name, ok := n.(*syntax.Ident); ok && len(name.Name) == 1 {
			got = append(got, name.Name+"@"+name.NamePos.String())
		}
		return true
	})
	if want := "a@f:10:6 b@f:10:14 c@f:10:20 d@f:13:8 e@f:14:6"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestNeedsMoreUntilAStatementIsWhole(t *testing.T) {
	for text, want := range map[string]bool{
		"": false, "x = 1": false, "x = (1,": true, "x = '('": false, "x = 1 # (": false, "x = 1)": false,
		"x = '''a": true, "x = '''a\n\n": true, "x = '''a\n'''": false, "x = 'a": false, "x = 'a\\": true,
		"x \\": true, "x \\  ": true, "x \\\n .y": false, "x \\\n": false, "x = [\n": true,
		"def f():": true, "def f():\n  return 1": true, "def f():\n  return 1\n": false, "def f():\n  return 1\nf()": false,
		"tap> if x:\n         y": true, "x = {1:": true, "f = lambda: 1": false,
	} {
		if got := dialect.NeedsMore(text); got != want {
			t.Errorf("NeedsMore(%q) = %v", text, got)
		}
	}
}

func TestContinuesOnlyWithTheSameStatement(t *testing.T) {
	for _, c := range []struct {
		text, next string
		want       bool
	}{
		{"f = Flow('a')", "    .read_from(x)", true},
		{"f = Flow('a');", ".save()", true},
		{"f = Flow('a')", ".5 + 1", false},
		{"f = Flow('a')", "g = 1", false},
		{"    a = 1", "    b = 2", false},
		{"a = 1", "# note", false},
		{"a = (", "b", true},
		{"if a:\n  b", "  c", true},
		{"if a:\n  b", "", true},
		{"if a:\n  b", "else:", true},
		{"if a: b", "elif c: d", true},
		{"if a:\n    b", "  c", true},
		{"if a:\n  b", "c", false},
		{"  if a:\n    b", "  c", false},
		{"tap> def f():\n         a", "tap> f()", false},
		{"tap> if a:\n         b", "     else:", true},
	} {
		if got := dialect.Continues(c.text, c.next); got != c.want {
			t.Errorf("Continues(%q, %q) = %v", c.text, c.next, got)
		}
	}
}

// Whatever the text, the answer is a tree or an error, with positions inside that text.
func FuzzPositionsStayInsideTheText(f *testing.F) {
	for _, seed := range []string{
		"tap> x = Flow('a') \\ \n   .b()\n\n  # c\n   .d();", "tap> def f(r):\n         del r['a'][0], r['b']\n         return r is not None",
		`f"{a!r:>{w}.{p}f} {{}} {b = } {c['k']:,}" 'x' rf'\{d}'`, "f'''{a\n+ b}\n'''", `'\d\x41\u00e9\101\
' b'\xff'`, "from datetime import (datetime as d, timedelta,)\nimport os, json as j; from tapflow.lib import *",
		"  if a:\r\n\tb\r\n  else:\r\n\tc", "sum(x for x in y if (z for z in x))", ".a()\n.b", "\ufeffstart x\n1_000 .5e-3", "g = lambda a, b=[1]: a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkPositions(t, text) })
}

func TestPositionsStayInsideJumbledText(t *testing.T) {
	pieces := strings.Split(`a|1|.5|1e|é|.|,|;|:|=|(|)|[|]|{|}|!r|\|#|'|"|"""|f'|f"{|}"|rb'|\x|\7|tap> |def f(a, b=1):|lambda |del |is |not |None|for |in |if |from |import |as |os|*|start `, "|")
	pieces = append(pieces, " ", " ", "\t", "\n", "\n", "\n  ", "\r", "\xff")
	random := rand.New(rand.NewPCG(1, 2))
	for range 8_000 {
		var text strings.Builder
		for range random.IntN(10) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkPositions(t, text.String())
	}
}

func checkPositions(t *testing.T, text string) {
	dialect.NeedsMore(text)
	dialect.Continues(text, " .x")
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	inside := func(pos syntax.Position) {
		if pos.Line < 1 || int(pos.Line) > len(lines) || pos.Col < 1 || int(pos.Col) > len(lines[pos.Line-1])+1 {
			t.Fatalf("%v is outside %q", pos, text)
		}
	}
	file, err := dialect.Parse(dialect.Source{Name: "f", Text: text, IsCommand: func(line string) bool { return strings.HasPrefix(line, "start ") }})
	if err != nil {
		failure, ok := errors.AsType[syntax.Error](err)
		if !ok || strings.Contains(failure.Msg, "internal") {
			t.Fatalf("%q: %v", text, err)
		}
		inside(failure.Pos)
		return
	}
	syntax.Walk(file.Syntax, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Ident:
			inside(n.NamePos)
		case *syntax.DefStmt:
			if file.Function(n.Def, dialect.Changes{Name: "g"}) == nil {
				t.Fatalf("%q: no text for the def at %v", text, n.Def)
			}
		}
		return true
	})
}
