package js_test

import (
	"os"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js"
)

// TestMain puts the process in an odd zone, on which no result may depend.
func TestMain(m *testing.M) {
	time.Local = time.FixedZone("ODD", -(9*60+30)*60)
	os.Exit(m.Run())
}

// record makes a record from names and values in turn.
func record(pairs ...any) connectors.Record {
	var r connectors.Record
	for i := 0; i < len(pairs); i += 2 {
		r = r.With(pairs[i].(string), pairs[i+1].(connectors.Value))
	}
	return r
}

func object(pairs ...any) connectors.Value { return connectors.Object(record(pairs...)) }

func array(elements ...connectors.Value) connectors.Value { return connectors.Array(elements) }

func utc(text string) time.Time {
	t, err := time.Parse(time.DateTime, text)
	if err != nil {
		panic(err)
	}
	return t
}

// start makes the function of an operator that was planned without problems.
func start(t testing.TB, op node.Op, findings connectors.Findings, env node.Env) node.Func {
	t.Helper()
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	f, err := op.NewFunc(env)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func script(t testing.TB, code string) node.Func {
	t.Helper()
	op, findings := js.Script(graph.JS{Code: code}, node.Layout{Open: true})
	return start(t, op, findings, node.Env{})
}

func apply(t testing.TB, f node.Func, row connectors.Record) ([]connectors.Record, error) {
	return f(t.Context(), &node.Event{Table: "orders"}, row, nil)
}

// only is the single row that f makes.
func only(t testing.TB, f node.Func, row connectors.Record) connectors.Record {
	t.Helper()
	rows, err := apply(t, f, row)
	if err != nil || len(rows) != 1 {
		t.Fatalf("got %v, %v; want one row", rows, err)
	}
	return rows[0]
}

func wantValue(t testing.TB, got, want connectors.Value) {
	t.Helper()
	if !got.Equal(want) {
		t.Errorf("got %s %v (int32: %t), want %s %v (int32: %t)", got.Kind(), got, got.IsInt32(), want.Kind(), want, want.IsInt32())
	}
}

// checkExpressions compares the JSON of each expression's value with the text beside it.
func checkExpressions(t *testing.T, row connectors.Record, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		t.Run(c[0], func(t *testing.T) {
			got := only(t, script(t, "var m, l; return {v: ("+c[0]+")}"), row).Get("v")
			if text := string(connectors.AppendJSON(nil, got)); text != c[1] {
				t.Errorf("got %s, want %s", text, c[1])
			}
		})
	}
}

// checkFailures runs each script, and expects an error with the text beside it.
func checkFailures(t *testing.T, row connectors.Record, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		t.Run(c[0], func(t *testing.T) {
			rows, err := apply(t, script(t, c[0]), row)
			expect.Error(t, err, c[1])
			if len(rows) > 0 {
				t.Errorf("got the rows %v with an error", rows)
			}
		})
	}
}
