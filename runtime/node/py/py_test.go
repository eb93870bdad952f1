package py

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

func body(lines ...string) graph.Py {
	return graph.Py{Function: "f", Source: "def f(r):\n  " + strings.Join(lines, "\n  ")}
}

func newFunc(t *testing.T, spec graph.Py, limit time.Duration, env node.Env) node.Func {
	t.Helper()
	op, findings := plan(spec, node.Layout{}, limit)
	f, err := op.NewFunc(env)
	if err = errors.Join(findings.Err(), err); err != nil {
		t.Fatal(err)
	}
	return f
}

func apply(t *testing.T, spec graph.Py, row connectors.Record) ([]connectors.Record, error) {
	t.Helper()
	return newFunc(t, spec, time.Hour, node.Env{})(t.Context(), &node.Event{}, row, nil)
}

func everyKind() connectors.Record {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	skipped := time.Date(2026, 3, 29, 2, 30, 0, 1000, time.UTC)
	scalars := connectors.Record{}.
		With("null", connectors.Null()).With("bool", connectors.Bool(true)).
		With("narrow", connectors.Int32(7)).With("wide", connectors.Int(7)).With("uint", connectors.Uint(math.MaxUint64)).
		With("float", connectors.Float(2)).With("nan", connectors.Float(math.NaN())).
		With("price", connectors.Decimal("19.90")).With("exponent", connectors.Decimal("1E+3")).With("endless", connectors.Decimal("Infinity")).
		With("text", connectors.Text("größe")).With("bytes", connectors.Bytes([]byte{0xff, 0})).With("time", connectors.Time("-01:00:00.50")).
		With("date", connectors.Date(skipped)).With("local", connectors.DateTime(skipped, berlin)).With("instant", connectors.Instant(skipped)).
		With("id", connectors.ObjectID([12]byte{1})).With("regex", connectors.BSON(0x0b, []byte("a\x00\x00")))
	return scalars.With("object", connectors.Object(scalars)).With("array", connectors.Array(scalars.Values))
}

func TestUntouchedFieldsKeepTheirExactValueAndOrder(t *testing.T) {
	row := everyKind()
	for text, want := range map[string]connectors.Record{
		"return r":                                         row,
		"return {k: v for k, v in r.items()}":              row,
		"del r['null']; r['n'] = 1; return r":              row.Without("null").With("n", connectors.Int(1)),
		"r['narrow'] += 1; return r":                       row.With("narrow", connectors.Int32(8)),
		"r['narrow'] <<= 40; return r":                     row.With("narrow", connectors.Int(7<<40)),
		"r['uint'] += 1; return r":                         row.With("uint", connectors.Decimal("18446744073709551616")),
		"r['price'] *= 3; return r":                        row.With("price", connectors.Decimal("59.70")),
		"r['a'] = r['local']; return r":                    row.With("a", row.Get("local")),
		"r['id'] = str(r['id']); return r":                 row.With("id", connectors.Text("010000000000000000000000")),
		"r['date'] += timedelta(3); return r":              row.With("date", connectors.Date(time.Date(2026, 4, 1, 0, 0, 0, 0, time.UTC))),
		"r['array'].clear(); r['object'] = (1,); return r": row.With("array", connectors.Array(nil)).With("object", connectors.Array([]connectors.Value{connectors.Int(1)})),
	} {
		got, err := apply(t, body(text), row)
		if err != nil || len(got) != 1 || !got[0].Equal(want) {
			t.Errorf("%s: got %v, %v\nwant %v", text, got, err, want)
		}
		if !row.Equal(everyKind()) {
			t.Fatalf("%s changed its input", text)
		}
	}
}

func TestDecimalsAndDatesCanDecideARow(t *testing.T) {
	for condition, kept := range map[string]int{
		"r['price'] == 19.9": 1, "r['price'] > 20": 0, "r['exponent'] in (1000, 5)": 1,
		"r['local'] < datetime(2026, 3, 29, 3)": 1, "r['local'] == r['instant']": 0, "r['date'].month == 3": 1,
		"r['instant'] + timedelta(days=36500) > datetime.now()": 1, "r['id'] == r['object']['id']": 1,
	} {
		if got, err := apply(t, body("return r if "+condition+" else None"), everyKind()); err != nil || len(got) != kept {
			t.Errorf("%s: got %d rows, %v", condition, len(got), err)
		}
	}
}

func TestABadRowOrResultIsExplained(t *testing.T) {
	placed := body("x = 1", "return r['missing']")
	placed.Origins = []string{"orders.star:7", "orders.star:8", "orders.star:12"}
	stateful := body("seen.append(1)", "return r")
	stateful.Source += "\nseen = []"
	for want, spec := range map[string]graph.Py{
		`orders.star:12: key "missing" not in dict`:                placed,
		"line 2: append: cannot append to frozen list\n  a row's":  stateful,
		"f returned a value of type list":                          body("return [r]"),
		`the result of f: field "a": field "b": a set cannot be`:   body("return {'a': {'b': set()}}"),
		"the result of f: the key 1 is not text":                   body("return {1: 2}"),
		`the result of f: field "a": a text was cut inside a char`: body("return {'a': r['text'][:3]}"),
		`the result of f: field "me": a value holds itself`:        body("r['me'] = r", "return r"),
	} {
		if _, err := apply(t, spec, everyKind()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnEndlessFunctionIsInterrupted(t *testing.T) {
	for _, endless := range []string{"while True: pass", "time.sleep(1000)"} {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := newFunc(t, body(endless), time.Hour, node.Env{})(ctx, nil, connectors.Record{}, nil)
		if !errors.Is(err, context.Canceled) || errors.Is(err, node.ErrTimeout) {
			t.Errorf("%s after the context ended: got %v", endless, err)
		}
		_, err = newFunc(t, body(endless), time.Millisecond, node.Env{})(t.Context(), nil, connectors.Record{}, nil)
		if !errors.Is(err, node.ErrTimeout) {
			t.Errorf("%s: got %v", endless, err)
		}
	}
}

func TestPrintGoesToTheFlowsLog(t *testing.T) {
	var log bytes.Buffer
	f := newFunc(t, body("print('saw', r['narrow'])"), time.Hour, node.Env{Log: slog.New(slog.NewTextHandler(&log, nil))})
	if _, err := f(t.Context(), nil, everyKind(), nil); err != nil || !strings.Contains(log.String(), `msg="saw 7"`) {
		t.Errorf("got %q, %v", &log, err)
	}
}

func TestPlanningKeepsTheKeyAndChecksTheFunction(t *testing.T) {
	in := node.Layout{Columns: []connectors.Column{{Name: "id"}}, Key: []string{"id"}}
	op, findings := Script(body("return r"), in)
	if findings.Err() != nil || !op.Out.Open || !op.Costly || !op.Drops || !slices.Equal(op.Out.Key, in.Key) || len(op.Out.Columns) != 1 {
		t.Errorf("got %+v, %v", op, findings.Err())
	}
	for source, want := range map[string]string{
		"def f(r, k=1, *a, **b): pass": "", "def f(*a): pass": "", "def f(r, k): pass": "must take one argument",
		"def f(): pass": "must take one argument", "def f(*, r): pass": "must take one argument",
		"f = 1": `defines no function "f"`, "\ndef f(r) pass": "line 2: syntax error",
	} {
		_, findings := Script(graph.Py{Source: source, Function: "f"}, in)
		if err := findings.Err(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}
