package js_test

import (
	"fmt"
	"reflect"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js"
)

func order(price string) connectors.Record {
	return record("id", connectors.Int(1), "price", connectors.Decimal(price))
}

func TestRowFilterKeepsOrDiscardsMatchesUnchanged(t *testing.T) {
	for _, c := range []struct {
		filter graph.Filter
		want   string
	}{
		{graph.Filter{Condition: "record.price > 100;"}, `[{"id":1,"price":100.50}]`},
		{graph.Filter{Condition: "record.price > 100 // dear", Discard: true}, `[{"id":1,"price":0.00}]`},
		{graph.Filter{Condition: "record.price"}, `[{"id":1,"price":100.50}]`},
		{graph.Filter{Condition: "null"}, `[]`},
		{graph.Filter{Condition: "delete record.id, record.price = 5"}, `[{"id":1,"price":100.50} {"id":1,"price":0.00}]`},
	} {
		op, findings := js.RowFilter(c.filter, orders())
		f := start(t, op, findings, node.Env{})
		if !reflect.DeepEqual(op.Out, orders()) || !op.Drops {
			t.Errorf("got %+v", op)
		}
		var kept []connectors.Record
		for _, row := range []connectors.Record{order("100.50"), order("0.00")} {
			var err error
			if kept, err = f(t.Context(), &node.Event{}, row, kept); err != nil {
				t.Fatal(err)
			}
		}
		if got := fmt.Sprint(kept); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.filter, got, c.want)
		}
	}
}

func TestRowFilterRefusesBadConditions(t *testing.T) {
	for condition, want := range map[string]string{
		" ":                      "empty",
		"record.price >":         "line 1: SyntaxError: the code ends too early",
		"return record.price":    "without return",
		"1); (2":                 "closing bracket",
		"1) || (2":               "closing bracket",
		"record.prise > 1":       `Shop.orders has no column "prise"; did you mean "price"?`,
		"rest.get(record.id).ok": "enhanced=True",
	} {
		_, findings := js.RowFilter(graph.Filter{Condition: condition}, orders())
		expect.Error(t, findings.Err(), want)
	}
}

func TestRowFilterRejectsRowsThatItCannotJudge(t *testing.T) {
	for condition, want := range map[string]string{
		"r => r.price > 1":       "a function or a promise",
		"Promise.resolve(false)": "a function or a promise",
		"record.id.a.b":          "line 1: TypeError",
	} {
		op, findings := js.RowFilter(graph.Filter{Condition: condition}, orders())
		_, err := apply(t, start(t, op, findings, node.Env{}), order("1"))
		expect.Error(t, err, want)
	}
}

func addFields(triples ...[3]string) (node.Op, connectors.Findings) {
	var spec graph.AddFields
	for _, triple := range triples {
		spec.Fields = append(spec.Fields, graph.AddedField{Path: triple[0], Type: triple[1], Expression: triple[2]})
	}
	return js.AddFields(spec, orders())
}

func TestAddFieldsSetsDeclaredTypesInOrder(t *testing.T) {
	op, findings := addFields(
		[3]string{"state", "String", "'open'"},
		[3]string{"twice", "Double", "record.price * 2"},
		[3]string{"next", "Long", "record.twice + 1"},
		[3]string{"copy.price", "BigDecimal", "record.price"},
		[3]string{"info", "Map", "{table: context.tableName}"},
		[3]string{"none", "Integer", "undefined"},
	)
	got := only(t, start(t, op, findings, node.Env{}), order("1.50"))
	wantValue(t, connectors.Object(got), object(
		"id", connectors.Int(1), "price", connectors.Decimal("1.50"), "state", connectors.Text("open"), "twice", connectors.Float(3),
		"next", connectors.Int(4), "copy", object("price", connectors.Decimal("1.50")),
		"info", object("table", connectors.Text("orders")), "none", connectors.Null()))
	if op.Out.Open || op.Drops || !reflect.DeepEqual(connectors.ColumnNames(op.Out.Columns), got.Names) || op.Out.Columns[3].Kind != connectors.KindFloat {
		t.Errorf("got the layout %+v", op.Out)
	}
}

func TestAddFieldsReportsEveryProblem(t *testing.T) {
	_, findings := addFields([3]string{"a", "Strng", "1"}, [3]string{"b", "Long", "1 +"}, [3]string{"c", "Long", "record.d"}, [3]string{"", "Long", "1"})
	expect.Error(t, findings.Err(), `did you mean "String"?`, `field "b": line 1: SyntaxError`, `field "c": Shop.orders has no column "d"`, "name is empty")
}

func TestAddFieldsRejectsWhatWouldLoseData(t *testing.T) {
	for _, field := range [][3]string{{"whole", "Integer", "record.price"}, {"price.net", "Double", "1"}} {
		op, findings := addFields(field)
		_, err := apply(t, start(t, op, findings, node.Env{}), order("1.50"))
		expect.Error(t, err, fmt.Sprintf("field %q: ", field[0]))
	}
}
