package nodetest

import (
	"testing"

	"tap/connectors"
	"tap/runtime/node"
)

// Orders is the layout of a table with a looked-up object, a looked-up array
// and a JSON column.
func Orders() node.Layout {
	type columns = []connectors.Column
	return node.Layout{Source: "Shop.orders", Key: []string{"id"}, Columns: columns{
		{Name: "id", Kind: connectors.KindInt, Bits: 32},
		{Name: "status", Kind: connectors.KindText, Length: 20},
		{Name: "buyer", Kind: connectors.KindObject, Nullable: true, Fields: columns{
			{Name: "name", Kind: connectors.KindText}, {Name: "age", Kind: connectors.KindInt, Bits: 32},
		}},
		{Name: "items", Kind: connectors.KindArray, Fields: columns{
			{Name: "sku", Kind: connectors.KindText}, {Name: "qty", Kind: connectors.KindInt, Bits: 32},
		}},
		{Name: "extra", Kind: connectors.KindAny, Nullable: true},
	}}
}

// Order is a row of [Orders] with every field set.
func Order(t testing.TB) connectors.Record {
	return Row(t, `{"id":1,"status":"paid","buyer":{"name":"n","age":30},"items":[{"sku":"a","qty":2},{"sku":"b","qty":5}],"extra":{"tags":["x","y"],"n":1}}`)
}

// BareOrder is a row of [Orders] with nothing nested.
func BareOrder(t testing.TB) connectors.Record {
	return Row(t, `{"id":2,"status":"new","buyer":null,"items":[],"extra":null}`)
}

// Unknown is the layout of rows about which nothing is known.
func Unknown() node.Layout { return node.Layout{Source: "Docs.things", Open: true} }
