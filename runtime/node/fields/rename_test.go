package fields_test

import (
	"slices"
	"testing"

	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/internal/nodetest"
)

type pairs = [][2]string

func rename(in node.Layout, names pairs) nodetest.Planned {
	return nodetest.Plan(fields.Rename(graph.Rename{Pairs: names}, in))
}

func TestRenameSwapsNamesAndTheKeyFollows(t *testing.T) {
	p := rename(nodetest.Orders(), pairs{{"id", "status"}, {"status", "id"}})
	p.Expect(t, `{"status":2,"id":"new","buyer":null,"items":[],"extra":null}`, nodetest.BareOrder(t))
	if !slices.Equal(p.Out.Key, []string{"status"}) || p.Out.Columns[1].Length != 20 {
		t.Errorf("got %+v", p.Out)
	}
	expectChanged(t, p, []string{"status", "extra"}, "id", "extra")
}

func TestRenameReachesInside(t *testing.T) {
	p := rename(nodetest.Orders(), pairs{{"items", "lines"}, {"items.qty", "count"}, {"buyer.name", "buyer.nick"}, {"extra.n", "m"}})
	p.ExpectColumns(t, "id:int status:text buyer:object?{nick:text age:int} lines:array{sku:text count:int} extra:any?")
	p.Expect(t, `{"id":1,"status":"paid","buyer":{"nick":"n","age":30},"lines":[{"sku":"a","count":2},{"sku":"b","count":5}],"extra":{"tags":["x","y"],"m":1}}`,
		nodetest.Order(t))
}

func TestRenameNeverOverwritesAField(t *testing.T) {
	rename(nodetest.Orders(), pairs{{"status", "extra"}}).ExpectProblem(t, `"status" and "extra" would both be named "extra"`)
	rename(nodetest.Orders(), pairs{{"items.sku", "x"}, {"items.qty", "x"}}).ExpectProblem(t, `both be named "x"`)
	p := rename(nodetest.Unknown(), pairs{{"a", "b"}, {"in.a", "b"}})
	p.Expect(t, `{"b":1} {"b":2}`, nodetest.Row(t, `{"a":1}`), nodetest.Row(t, `{"b":2}`))
	p.ExpectRejection(t, `"a" and "b" would both be named "b"`, nodetest.Row(t, `{"a":1,"b":2}`))
	p.ExpectRejection(t, `field "in": "b" and "a" would both`, nodetest.Row(t, `{"in":[{"b":1,"a":2}]}`))
}

func TestAClashInAGuessedLayoutOnlyWarns(t *testing.T) {
	guessed := nodetest.Orders()
	guessed.Open = true
	p := rename(guessed, pairs{{"extra", "status"}})
	p.ExpectWarning(t, "would both be named")
	p.ExpectColumns(t, "id:int status:text buyer:object?{name:text age:int} items:array{sku:text qty:int}")
}

func TestBadRenamesAreRefused(t *testing.T) {
	for want, names := range map[string]pairs{
		`did you mean "status"?`: {{"stats", "s"}},
		"is named twice":         {{"status", "a"}, {"status", "b"}},
		"is empty":               {{"status", ""}},
		"move it":                {{"status", "buyer.status"}},
		"no field is named":      nil,
	} {
		rename(nodetest.Orders(), names).ExpectProblem(t, want)
	}
}

func TestRenameLiftsANestedFieldToTheTopLevel(t *testing.T) {
	p := rename(nodetest.Orders(), pairs{{"buyer.name", "$.status"}, {"status", "$.state"}, {"buyer", "who"}, {"extra.n", "$.n"}})
	p.ExpectColumns(t, "id:int state:text who:object?{age:int} items:array{sku:text qty:int} extra:any? status:text? n:any?")
	p.Expect(t, `{"id":2,"state":"new","who":null,"items":[],"extra":null,"status":null,"n":null}`, nodetest.BareOrder(t))
	p = rename(nodetest.Unknown(), pairs{{"a.b.c", "$.c"}})
	p.Expect(t, `{"a":{"b":{"d":2}},"c":1}`, nodetest.Row(t, `{"a":{"b":{"c":1,"d":2}}}`))
	p.ExpectRejection(t, "which another field is", nodetest.Row(t, `{"a":{"b":{"c":1}},"c":2}`))
	p.ExpectRejection(t, "inside an array", nodetest.Row(t, `{"a":[{"b":{"c":1}}]}`))
}

func TestBadLiftsAreRefused(t *testing.T) {
	for want, names := range map[string]pairs{
		"which another field is": {{"buyer.name", "$.status"}},
		"inside an array":        {{"items.sku", "$.sku"}},
		"is empty":               {{"buyer.name", "$."}},
		"move it":                {{"buyer.name", "$.buyer.nick"}},
		"which is moved":         {{"extra.a", "$.a"}, {"extra.a.b", "c"}},
	} {
		rename(nodetest.Orders(), names).ExpectProblem(t, want)
	}
	keyed := nodetest.Orders()
	keyed.Key = []string{"buyer"}
	rename(keyed, pairs{{"buyer.name", "$.name"}}).ExpectProblem(t, "is part of the key")
}
