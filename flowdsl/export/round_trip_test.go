package export_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tap/connectors/rowtext"
	"tap/runtime/graph"
	"tap/runtime/script/dialect"
)

// notBuilt lists the fields that no script sets.
var notBuilt = []string{"Setting.List", "Setting.Dict", "Flow.ID", "Step.Index"}

// A field that is added to the graph fails this test until the grammar sets it,
// and then until export writes it.
func TestEveryFieldOfAGraphSurvivesAnExport(t *testing.T) {
	t.Parallel()
	built, rebuilt := newShop(t), newShell(t)
	built.eval(functions)
	isSet := map[string]bool{}
	for _, name := range notBuilt {
		isSet[name] = true
	}
	chains := rapid.Custom(func(t *rapid.T) string { return expand(t, "flow = <flow>") })
	for seed := range 400 {
		chain := chains.Example(seed)
		built.eval(chain)
		script := built.export(built.flow()).Text
		// These flows are not fit to save.
		rebuilt.eval(strings.TrimSuffix(script, "    .save()\n"))
		if want, got := stored(built), stored(rebuilt); got != want || rowtext.PrintableLines(script) != strings.ReplaceAll(script, "\t", " ") {
			t.Fatalf("seed %d: %s\nwas exported as\n%s\nwhich builds\n%s\nand not\n%s", seed, chain, script, got, want)
		}
		noteFields(reflect.ValueOf(built.flow()), isSet)
	}
	for _, name := range slices.Sorted(maps.Keys(isSet)) {
		if !isSet[name] {
			t.Errorf("no flow sets %s: add it to the grammar, and to export", name)
		}
	}
}

// stored leaves out the places of a function's lines, which are in another file now.
func stored(s *shell) string {
	flow := s.flow()
	dropOrigins(flow.Steps)
	text, err := json.Marshal(flow)
	s.must(err)
	return string(text)
}

func dropOrigins(steps []graph.Step) {
	for i, step := range steps {
		if step.Py != nil {
			steps[i].Py = new(*step.Py)
			steps[i].Py.Origins = nil
		} else if step.Lookup != nil && step.Lookup.Chain != nil {
			dropOrigins(step.Lookup.Chain.Steps)
		}
	}
}

// noteFields gives each field that it meets an entry, which is true once the field has been set.
func noteFields(v reflect.Value, isSet map[string]bool) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		noteFields(v.Elem(), isSet)
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Map:
		for _, element := range v.Seq2() {
			noteFields(element, isSet)
		}
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for field, value := range v.Fields() {
			name := v.Type().Name() + "." + field.Name
			isSet[name] = isSet[name] || !value.IsZero()
			noteFields(value, isSet)
		}
	}
}

func TestAnExportIsTidy(t *testing.T) {
	t.Setenv("PASSWORD", "")
	s := newShell(t)
	const script = `DataSource("mysql", "Shop", {
    "host": "db1.example",
    "port": 3307,
    "database": "shop",
    "username": "tap",
    "password": env("PASSWORD"),
    "tls": True,
}).type("source").save()

DataSource("mongodb", "Views", {"uri": "mongodb://db2.example/views"}).save()

child1 = Flow("spend")
    .read_from("Shop.payments")
    .group_by("order_id", day="date(paid_at)")
    .aggregate(paid="sum(amount)")

flow = Flow("orders")
    .read_from(Source("Shop.orders", lookback="5m").enableDDL())
    .lookup(child1, relation=[["id", "order_id"]], required=True)
    .lookup(
        "Shop.order_items",
        relation=[["id", "order_id"]],
        path="items",
        type="array",
    )
    .js(r"""
record.odd = /\d/.test(record.code)
return record
""")
    .py("""
def paid(record):
    return record if record["total"] > LEAST else None
LEAST = 5
paid
""")
    .write_to("Views.orders", pk=["id"])
    .full_sync()
`
	s.eval(script)
	if got := s.export(s.flow()).Text; got != script+"    .save()\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestAnExportHasTheDataSourcesThatAScriptQueries(t *testing.T) {
	s := newShop(t)
	s.eval(`flow = Flow("f").read_from("Shop.orders").js("ScriptExecutorsManager.getScriptExecutor('Views'); return record", enhanced=True)`)
	script := s.export(s.flow()).Text
	if !strings.Contains(script, `"Views"`) || strings.HasSuffix(script, ".save()\n") || dialect.NeedsMore(script) {
		t.Errorf("got\n%s", script)
	}
}
