package fields_test

import (
	"testing"

	"tap/connectors"
	"tap/runtime/node/fields"
	"tap/runtime/node/internal/nodetest"
)

func TestSetMakesObjectsAndReachesIntoArrays(t *testing.T) {
	row := nodetest.Row(t, `{"a":null,"list":[{"x":1},2]}`)
	for path, want := range map[string]string{
		"a":      `{"a":7,"list":[{"x":1},2]}`,
		"a.b.c":  `{"a":{"b":{"c":7}},"list":[{"x":1},2]}`,
		"list.y": `{"a":null,"list":[{"x":1,"y":7},2]}`,
		"n.m":    `{"a":null,"list":[{"x":1},2],"n":{"m":7}}`,
	} {
		if got := fields.Set(row, path, connectors.Int(7)).String(); got != want || fields.CheckSet(row, path) != nil {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	if fields.CheckSet(row, "list.x.y") == nil {
		t.Error("a number may be overwritten by an object")
	}
}

func TestSetColumnDescribesWhatSetDoes(t *testing.T) {
	in := nodetest.Orders()
	out := in
	for _, path := range []string{"status", "buyer.vip", "items.gift", "extra.flag", "audit.by.hand"} {
		out = fields.SetColumn(out, path, connectors.Column{Kind: connectors.KindBool})
	}
	want := "id:int status:bool buyer:object?{name:text? age:int? vip:bool} items:array{sku:text qty:int gift:bool} extra:any? audit:object{by:object{hand:bool}}"
	if got := nodetest.Spell(out.Columns); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := nodetest.Spell(in.Columns); got != nodetest.Spell(nodetest.Orders().Columns) {
		t.Errorf("the input became %s", got)
	}
}
