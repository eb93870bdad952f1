package unwind_test

import (
	"slices"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/internal/nodetest"
	"tap/runtime/node/unwind"
)

func plan(spec graph.Unwind, in node.Layout) nodetest.Planned {
	return nodetest.Plan(unwind.Plan(spec, in))
}

// orders has only the key and one other field.
func orders(t *testing.T, field string) (layout node.Layout, full, bare connectors.Record) {
	p := nodetest.Plan(fields.Include(graph.Paths{Paths: []string{field}}, nodetest.Orders()))
	rows, _ := p.Run(t, new(node.Event), nodetest.Order(t), nodetest.BareOrder(t))
	return p.Out, rows[0], rows[1]
}

func TestEachElementTakesTheArraysPlaceAndItsIndexJoinsTheKey(t *testing.T) {
	layout, full, bare := orders(t, "items")
	p := plan(graph.Unwind{Path: "items", IndexName: "n"}, layout)
	p.ExpectColumns(t, "id:int items:object{sku:text qty:int} n:int")
	p.Expect(t, `{"id":1,"items":{"sku":"a","qty":2},"n":0} {"id":1,"items":{"sku":"b","qty":5},"n":1}`, full, bare)
	if !slices.Equal(p.Out.Key, []string{"id", "n"}) || p.Out.Open || !p.Multiplies || !p.Drops || p.ChangedFields != nil {
		t.Errorf("got %+v", p.Op)
	}
}

func TestObjectsAreSpreadWithTheJoiner(t *testing.T) {
	layout, full, bare := orders(t, "items")
	layout.Key = nil
	p := plan(graph.Unwind{Path: "items", Flat: true, Objects: true, Joiner: "__", IndexName: "_index", KeepNull: true}, layout)
	p.ExpectColumns(t, "id:int items__sku:text? items__qty:int? _index:int?")
	p.Expect(t, `{"id":1,"items__sku":"a","items__qty":2,"_index":0} {"id":1,"items__sku":"b","items__qty":5,"_index":1}`+
		` {"id":2,"items__sku":null,"items__qty":null,"_index":null}`, full, bare)
	if p.Out.Key != nil {
		t.Errorf("got the key %q", p.Out.Key)
	}
}

func TestKeepNullDecidesWhatBecomesOfNoElements(t *testing.T) {
	for row, want := range map[string]string{
		`{"a":{"b":[]}}`: `{"a":{"b":null},"n":null}`, `{"a":{"b":null}}`: `{"a":{"b":null},"n":null}`,
		`{"a":{}}`: `{"a":{},"n":null}`, `{"a":null}`: `{"a":null,"n":null}`, `{}`: `{"n":null}`,
	} {
		for _, keep := range []bool{true, false} {
			var event node.Event
			out, err := plan(graph.Unwind{Path: "a.b", IndexName: "n", KeepNull: keep}, nodetest.Unknown()).Run(t, &event, nodetest.Row(t, row))
			if err != nil || event.Placeholder != keep || (len(out) == 1) != keep || keep && out[0].String() != want {
				t.Errorf("%s with KeepNull %v: got %v, %v, %+v", row, keep, out, err, event)
			}
		}
	}
}

func TestANullElementIsNoPlaceholder(t *testing.T) {
	var event node.Event
	spec := graph.Unwind{Path: "a", Flat: true, Objects: true, Joiner: "_", IndexName: "n", KeepNull: true}
	out, err := plan(spec, nodetest.Unknown()).Run(t, &event, nodetest.Row(t, `{"a":[null]}`))
	if err != nil || event.Placeholder || len(out) != 1 || out[0].String() != `{"n":0}` {
		t.Errorf("got %v, %v, %+v", out, err, event)
	}
}

func TestArraysInJSONColumns(t *testing.T) {
	layout, full, _ := orders(t, "extra")
	nested := plan(graph.Unwind{Path: "extra.tags", Flat: true, IndexName: "n"}, layout)
	nested.ExpectColumns(t, "id:int extra:any? n:int")
	nested.Expect(t, `{"id":1,"extra":{"tags":"x","n":1},"n":0} {"id":1,"extra":{"tags":"y","n":1},"n":1}`, full)
	spread := plan(graph.Unwind{Path: "extra", Flat: true, Objects: true, Joiner: "_", IndexName: "n"}, layout)
	spread.Expect(t, `{"id":1,"extra_a":1,"n":0} {"id":1,"extra_b":2,"extra_a":3,"n":1}`, nodetest.Row(t, `{"id":1,"extra":[{"a":1},{"b":2,"a":3}]}`))
	if !spread.Out.Open || nested.Out.Open {
		t.Errorf("Open is %v for unknown top-level fields, and %v for nested ones", spread.Out.Open, nested.Out.Open)
	}
}

func TestUnwindingTwiceReachesANestedArray(t *testing.T) {
	parts := connectors.Column{Kind: connectors.KindArray, Fields: []connectors.Column{{Name: "no", Kind: connectors.KindInt}}}
	layout, _, _ := orders(t, "items.sku")
	layout = fields.SetColumn(layout, "items.parts", parts)
	inner := graph.Unwind{Path: "items.parts", Flat: true, Objects: true, Joiner: "_", IndexName: "j"}
	plan(inner, layout).ExpectProblem(t, "lies inside the array \"items\"\n  unwind \"items\" first")
	first := plan(graph.Unwind{Path: "items", IndexName: "i"}, layout)
	rows, _ := first.Run(t, new(node.Event), nodetest.Row(t, `{"id":1,"items":[{"sku":"a","parts":[{"no":7},{"no":8}]}]}`))
	second := plan(inner, first.Out)
	second.ExpectColumns(t, "id:int items:object{sku:text parts_no:int} i:int j:int")
	second.Expect(t, `{"id":1,"items":{"sku":"a","parts_no":7},"i":0,"j":0} {"id":1,"items":{"sku":"a","parts_no":8},"i":0,"j":1}`, rows...)
	if !slices.Equal(second.Out.Key, []string{"id", "i", "j"}) {
		t.Errorf("got the key %q", second.Out.Key)
	}
}

func TestPaymentsOfADocumentBecomeExactlyTheirOwnColumns(t *testing.T) {
	const payment = `{"order_id":"o1","payment_sequential":1,"payment_type":"card","payment_installments":3,"payment_value":9.5}`
	var sampled []connectors.Column
	var names [][2]string
	first := nodetest.Row(t, payment)
	for i, name := range first.Names {
		sampled = append(sampled, connectors.Column{Name: name, Kind: first.Values[i].Kind()})
		names = append(names, [2]string{"order_payments_" + name, name})
	}
	layout := node.Layout{Open: true, Columns: []connectors.Column{
		{Name: "_id", Kind: connectors.KindText}, {Name: "order_id", Kind: connectors.KindText},
		{Name: "order_payments", Kind: connectors.KindArray, Fields: sampled, Open: true},
	}}
	included := nodetest.Plan(fields.Include(graph.Paths{Paths: []string{"order_payments"}}, layout))
	unwound := plan(graph.Unwind{Path: "order_payments", Flat: true, Objects: true, Joiner: "_", KeepNull: true}, included.Out)
	renamed := nodetest.Plan(fields.Rename(graph.Rename{Pairs: names}, unwound.Out))
	renamed.ExpectColumns(t, "order_id:text? payment_sequential:int? payment_type:text? payment_installments:int? payment_value:float?")
	rows, _ := included.Run(t, new(node.Event), nodetest.Row(t, `{"_id":"x","order_id":"o1","order_payments":[`+payment+`]}`))
	rows, _ = unwound.Run(t, new(node.Event), rows...)
	renamed.Expect(t, payment, rows...)
}

func TestPlansThatCannotWorkAreRefused(t *testing.T) {
	layout := fields.SetColumn(nodetest.Orders(), "items_sku", connectors.Column{Kind: connectors.KindText})
	for want, spec := range map[string]graph.Unwind{
		"share the key of Shop.orders\n  name the fields that tell the rows apart with write_to(..., pk=": {Path: "items"},
		`did you mean "items"?`:     {Path: "itemz", IndexName: "n"},
		"not an array\n  if it hol": {Path: "status", IndexName: "n"},
		"another index_name":        {Path: "items", IndexName: "status"},
		"another joiner":            {Path: "items", IndexName: "n", Flat: true, Objects: true, Joiner: "_"},
		"joiner has no effect":      {Path: "items", IndexName: "n", Flat: true, Joiner: "-"},
		"only flat_unwind":          {Path: "items", IndexName: "n", Objects: true},
		"part of the key":           {Path: "id", IndexName: "n"},
		"is empty":                  {IndexName: "n"},
	} {
		plan(spec, layout).ExpectProblem(t, want)
	}
}

func TestRowsThatCannotBeUnwoundAreRejectedWhole(t *testing.T) {
	p := plan(graph.Unwind{Path: "a.b", Flat: true, Objects: true, Joiner: "_", IndexName: "n"}, nodetest.Unknown())
	for row, want := range map[string]string{
		`{"a":{"b":5}}`:                 `"a.b" is of type int, not an array`,
		`{"a":[{"b":[]}]}`:              `inside the array "a"`,
		`{"a":{"b":[{"x":1},2]}}`:       `element 1 of "a.b": it is of type int, not an object`,
		`{"a":{"b":[{"x":1}],"b_x":0}}`: "another joiner",
		`{"a":{"b":[{"x":1}]},"n":0}`:   "another index_name",
	} {
		p.ExpectRejection(t, want, nodetest.Row(t, row))
	}
}
