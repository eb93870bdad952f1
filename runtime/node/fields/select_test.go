package fields_test

import (
	"slices"
	"testing"

	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/internal/nodetest"
)

func include(in node.Layout, paths ...string) nodetest.Planned {
	return nodetest.Plan(fields.Include(graph.Paths{Paths: paths}, in))
}

func exclude(in node.Layout, paths ...string) nodetest.Planned {
	return nodetest.Plan(fields.Exclude(graph.Paths{Paths: paths}, in))
}

func withoutKey(layout node.Layout) node.Layout {
	layout.Key = nil
	return layout
}

// expectChanged also checks that "every field" stays apart from "none".
func expectChanged(t *testing.T, p nodetest.Planned, changed []string, want ...string) {
	t.Helper()
	if got := p.ChangedFields(changed); got == nil || !slices.Equal(got, want) || p.ChangedFields(nil) != nil {
		t.Errorf("a change of %q changes %#v, want %q", changed, got, want)
	}
}

func TestIncludeKeepsTheKeyAndReachesInside(t *testing.T) {
	p := include(nodetest.Orders(), "items.qty", "buyer.name", "extra.n")
	p.ExpectColumns(t, "id:int buyer:object?{name:text} items:array{qty:int} extra:any?")
	p.Expect(t, `{"id":1,"buyer":{"name":"n"},"items":[{"qty":2},{"qty":5}],"extra":{"n":1}} {"id":2,"buyer":null,"items":[],"extra":null}`,
		nodetest.Order(t), nodetest.BareOrder(t))
	expectChanged(t, p, []string{"status", "buyer"}, "buyer")
	expectChanged(t, p, []string{"status"})
}

func TestIncludeAddsNothingWhenTheFlowNamesItsOwnKey(t *testing.T) {
	include(withoutKey(nodetest.Orders()), "status").Expect(t, `{"status":"paid"}`, nodetest.Order(t))
}

func TestIncludingAnObjectKeepsAllOfIt(t *testing.T) {
	include(nodetest.Orders(), "buyer.age", "buyer").Expect(t, `{"id":1,"buyer":{"name":"n","age":30}}`, nodetest.Order(t))
}

func TestIncludeLetsNoOtherValueThrough(t *testing.T) {
	include(nodetest.Unknown(), "card.brand").Expect(t, `{"card":null} {"card":[null,{"brand":"v"}]} {}`,
		nodetest.Row(t, `{"card":"4111"}`), nodetest.Row(t, `{"card":["4111",{"brand":"v","number":1}]}`), nodetest.Row(t, `{"other":1}`))
}

func TestExcludeReachesInside(t *testing.T) {
	p := exclude(nodetest.Orders(), "status", "items.sku", "buyer.age", "extra.tags")
	p.ExpectColumns(t, "id:int buyer:object?{name:text} items:array{qty:int} extra:any?")
	p.Expect(t, `{"id":1,"buyer":{"name":"n"},"items":[{"qty":2},{"qty":5}],"extra":{"n":1}}`, nodetest.Order(t))
	expectChanged(t, p, []string{"status", "items"}, "items")
}

func TestANameWithADotIsMatchedWhole(t *testing.T) {
	exclude(nodetest.Unknown(), "a.b").Expect(t, `{"a":{"b":2}} {"a":{},"ab":3}`,
		nodetest.Row(t, `{"a.b":1,"a":{"b":2}}`), nodetest.Row(t, `{"a":{"b":2},"ab":3}`))
}

func TestExcludingTheKeyNeedsAnotherKey(t *testing.T) {
	exclude(nodetest.Orders(), "id").ExpectProblem(t, "\"id\" is part of the key of Shop.orders\n  leave it as it is, or give the target another key")
	exclude(withoutKey(nodetest.Orders()), "id", "items", "buyer", "extra").Expect(t, `{"status":"paid"}`, nodetest.Order(t))
	documents := nodetest.Unknown()
	documents.Key = []string{"_id"}
	exclude(documents, "_id.region").ExpectProblem(t, "part of the key")
}

func TestBadSelectionsAreRefused(t *testing.T) {
	include(nodetest.Orders(), "statsu").ExpectProblem(t, `did you mean "status"?`)
	exclude(nodetest.Orders(), "items.price").ExpectProblem(t, `"items" has no column "price"`)
	include(nodetest.Orders()).ExpectProblem(t, "no field is named")
	exclude(nodetest.Orders(), "buyer.").ExpectProblem(t, "lacks a field's name")
	exclude(withoutKey(nodetest.Orders()), "id", "status", "buyer", "items", "extra").ExpectProblem(t, "no field would be left")
	include(nodetest.Unknown(), "total").ExpectWarning(t, `no column "total"`)
}

func TestRowsOfOneShapeShareTheirNames(t *testing.T) {
	out, err := exclude(nodetest.Orders(), "status").Run(t, new(node.Event), nodetest.Order(t), nodetest.BareOrder(t))
	if err != nil || &out[0].Names[0] != &out[1].Names[0] {
		t.Errorf("got %v, %v", out, err)
	}
}
