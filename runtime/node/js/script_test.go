package js_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/internal/nodetest"
	"tap/runtime/node/js"
)

func orders() node.Layout {
	return node.Layout{Source: "Shop.orders", Key: []string{"id"}, Columns: []connectors.Column{
		{Name: "id", Kind: connectors.KindInt}, {Name: "price", Kind: connectors.KindDecimal, Scale: 2},
	}}
}

func TestResultGivesZeroOrMoreRows(t *testing.T) {
	for code, want := range map[string]string{
		`return null`:                                     `[]`,
		`if (record.id > 1) return record`:                `[]`,
		`return []`:                                       `[]`,
		`return record // a comment`:                      `[{"id":1,"items":[{"k":1},{"k":2}]}]`,
		`return record.items`:                             `[{"k":1} {"k":2}]`,
		`return [{a: 1}, null, record.items[1]]`:          `[{"a":1} {"k":2}]`,
		`return {s: new Set([1, 1, 2]), holes: [1, , 3]}`: `[{"s":[1,2],"holes":[1,null,3]}]`,
		`class Row { a = 1; m() {} }; return new Row()`:   `[{"a":1}]`,
	} {
		rows, err := apply(t, script(t, code), nodetest.Row(t, `{"id":1,"items":[{"k":1},{"k":2}]}`))
		if got := fmt.Sprint(rows); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", code, got, err, want)
		}
	}
}

func TestResultsAreAppended(t *testing.T) {
	earlier := []connectors.Record{nodetest.Row(t, `{"a":0}`)}
	rows, err := script(t, `return [{a: 1}]`)(t.Context(), &node.Event{}, connectors.Record{}, earlier)
	if got := fmt.Sprint(rows); err != nil || got != `[{"a":0} {"a":1}]` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestBadResultsAreErrors(t *testing.T) {
	deep := strings.Repeat(`{"a":`, 150) + "1" + strings.Repeat("}", 150)
	checkFailures(t, nodetest.Row(t, `{"n":[1],"deep":`+deep+`}`), [][2]string{
		{`return 7`, "type int, which is not a row"},
		{`return false`, "type bool, which is not a row"},
		{`return new Date()`, "not a row"},
		{`return [record, "x"]`, "element 1 of the result: the script returned a value of type text"},
		{`return [[record]]`, "type array, which is not a row"},
		{`record.self = record; return record`, `field "self": an object or array contains itself`},
		{`record.n.push({back: record.n}); return record`, `field "n.1.back": an object or array contains itself`},
		{`return {f() {}}`, `field "f": a value of type Function cannot be stored`},
		{`return (async () => record)()`, "type Promise cannot be stored\n  scripts and their helpers are synchronous"},
		{`return {s: Symbol()}`, "type Symbol"},
		{`return {p: new Proxy([], {})}`, "type Proxy"},
		{`return {r: /a/}`, "type RegExp"},
		{`return {d: new Date("soon")}`, `field "d": the date is invalid`},
		{`let o = {}; for (let i = 0; i < 200; i++) o = {o}; return o`, "more than 200 levels"},
		{`let o = record.deep; for (let i = 0; i < 51; i++) o = {o}; return o`, "more than 200 levels"},
		{`const a = []; a.length = 4e9; return {a}`, "more than 4000000 values"},
		{`record.n[4e9] = 1; return record`, "length must be from 0 to 4000000"},
	})
}

func TestErrorsNameTheUsersLine(t *testing.T) {
	checkFailures(t, connectors.Record{}, [][2]string{
		{"return record.a.b", "line 1: TypeError: Cannot read property 'b' of undefined"},
		{"\n\nthrow new Error('no stock')\nreturn record", "line 3: Error: no stock"},
		{"\nthrow 'plain'\nreturn record", "line 2: plain"},
		{"function f() {\n  missing()\n}\n[1].forEach(f)\nreturn record", "line 2: ReferenceError: missing is not defined"},
		{"\nnew ArrayList().get(0)\nreturn record", "line 2: RangeError: index 0 is outside the list"},
		{"return {\n get a() { throw new Error('late') } }", "line 2: Error: late"},
		{"\nthrow {toString() { throw 1 }}\nreturn record", "line 2: the script threw a value that cannot be shown"},
		{"\nfunction f() { f() }\ntry { f() } catch (e) {}\nreturn record", "line 2: calls are nested more than 2000 deep"},
	})
}

func TestBadCodeIsRefused(t *testing.T) {
	for code, want := range map[string]string{
		"record.a = 1": "returns nothing",
		"return":       "returns nothing",
		"// return record\nrecord.a = 'return record'": "returns nothing",
		"function process(record) { return record }":   "returns nothing",
		"record.items.map(item => { return item })":    "returns nothing",
		"var a = 1\nvar b = = 2\nreturn record":        "line 2: SyntaxError: Unexpected token =",
		"let a\nlet a\nreturn record":                  "line 2: SyntaxError",
		"\nif (record.a) {\nreturn record":             "line 3: SyntaxError: the code ends too early",
		"return 1 }); (function () { return 2":         "closing bracket",
		"return 1 })(), (function () { return 2":       "closing bracket",
		"return record" + strings.Repeat(" ", 256<<10): "the limit is 262144",
		"return " + strings.Repeat("[", 100_000):       "nesting depth",
	} {
		expect.Error(t, js.CheckBody(code), want)
		_, findings := js.Script(graph.JS{Code: code}, orders())
		expect.Error(t, findings.Err(), want)
	}
}

func TestContextDescribesTheEvent(t *testing.T) {
	f := script(t, `return {op: context.op, table: context.tableName, was: context.before && context.before.price}`)
	for _, c := range []struct {
		event node.Event
		want  string
	}{
		{node.Event{Op: connectors.OpRead, Table: "a"}, `[{"op":"i","table":"a","was":null}]`},
		{node.Event{Op: connectors.OpUpdate, Table: "b", Before: record("price", connectors.Decimal("1.50"))}, `[{"op":"u","table":"b","was":1.50}]`},
		{node.Event{Op: connectors.OpInsert, Table: "c"}, `[{"op":"i","table":"c","was":null}]`},
	} {
		if rows, err := f(t.Context(), &c.event, connectors.Record{}, nil); err != nil || fmt.Sprint(rows) != c.want {
			t.Errorf("got %v, %v; want %s", rows, err, c.want)
		}
	}
}

func TestUndeclaredVariablesLastForOneRow(t *testing.T) {
	f := script(t, `if (record.vip) { label = "vip"; globalThis.other = 1; log = null }
		return {seen: [typeof label, typeof other, log === null]}`)
	for _, c := range [][2]string{{`{"vip":true}`, `["string","number",true]`}, {`{}`, `["undefined","undefined",false]`}} {
		if got := only(t, f, nodetest.Row(t, c[0])).Get("seen").String(); got != c[1] {
			t.Errorf("for %s got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestScriptsHaveNoFilesOrNetwork(t *testing.T) {
	missingMap := "\n//# sourceMappingURL=" + t.TempDir() + "/absent.map"
	checkExpressions(t, connectors.Record{}, [][2]string{
		{`[typeof require, typeof fetch, typeof process, typeof Java].join()`, `"undefined,undefined,undefined,undefined"`},
		{fmt.Sprintf("eval(%q)", "1"+missingMap), `1`},
	})
	if err := js.CheckExpression("1" + missingMap); err != nil {
		t.Errorf("a source map was looked for: %v", err)
	}
}

func TestScriptOpensTheLayoutAndKeepsItsHints(t *testing.T) {
	op, findings := js.Script(graph.JS{Code: `record.total = record.prise; record.double = record.total * 2; return record`}, orders())
	if !op.Out.Open || !op.Costly || !op.Drops || len(op.Out.Columns) != 2 || !slices.Equal(op.Out.Key, []string{"id"}) {
		t.Errorf("got %+v", op)
	}
	if len(findings.Problems) > 0 || len(findings.Warnings) != 1 || !strings.Contains(findings.Warnings[0], `"prise"; did you mean "price"?`) {
		t.Errorf("got %+v, want one warning about prise", findings)
	}
}

func BenchmarkScript(b *testing.B) {
	row := everyKind()
	row.Names, row.Values = row.Names[:10], row.Values[:10]
	for name, code := range map[string]string{"untouched": `return record`, "added": `record.total = record.price * record.narrow; return record`} {
		b.Run(name, func(b *testing.B) {
			f, out, event := script(b, code), make([]connectors.Record, 0, 1), &node.Event{}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := f(b.Context(), event, row, out); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
