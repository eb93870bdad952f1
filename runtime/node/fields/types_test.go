package fields_test

import (
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/internal/nodetest"
)

func excludeType(in node.Layout, types ...string) nodetest.Planned {
	return nodetest.Plan(fields.ExcludeType(graph.ExcludeType{Types: types}, in))
}

func typeAdjust(in node.Layout, types pairs) nodetest.Planned {
	return nodetest.Plan(fields.TypeAdjust(graph.TypeAdjust{Pairs: types}, in))
}

func TestExcludeTypeWorksAtAnyDepthAndKeepsTheKey(t *testing.T) {
	p := excludeType(nodetest.Orders(), "Integer")
	p.ExpectColumns(t, "id:int status:text buyer:object?{name:text} items:array{sku:text} extra:any?")
	p.Expect(t, `{"id":1,"status":"paid","buyer":{"name":"n"},"items":[{"sku":"a"},{"sku":"b"}],"extra":{"tags":["x","y"]}}`, nodetest.Order(t))
}

func TestExcludeTypeRemovesADeclaredColumnEvenWhereItIsNull(t *testing.T) {
	p := excludeType(nodetest.Orders(), "MAP", "string")
	p.Expect(t, `{"id":2,"items":[],"extra":null} {"id":1,"items":[{"qty":2},{"qty":5}]}`, nodetest.BareOrder(t), nodetest.Order(t))
	expectChanged(t, p, []string{"status", "extra"}, "extra")
}

func TestExcludeTypeGoesByValueWithoutASchema(t *testing.T) {
	id := connectors.ObjectID([12]byte{})
	layout := nodetest.Unknown()
	layout.Key = []string{"_id"}
	layout.Columns = []connectors.Column{{Name: "_id", Kind: connectors.KindObjectID}, {Name: "ref", Kind: connectors.KindObjectID}}
	inner := connectors.Record{}.With("_id", id).With("ref", connectors.Int(1))
	row := connectors.Record{}.With("_id", id).With("ref", connectors.Text("kept")).With("other", id).With("in", connectors.Object(inner))
	p := excludeType(layout, "OBJECT_ID")
	p.ExpectColumns(t, "_id:objectid")
	p.Expect(t, `{"_id":"000000000000000000000000","ref":"kept","in":{"ref":1}}`, row)
}

func TestEachTypeNameRemovesOnlyItsOwnValues(t *testing.T) {
	now := time.Now()
	values := map[string]connectors.Value{
		"STRING": connectors.Text(""), "BOOLEAN": connectors.Bool(true), "NULL": connectors.Null(), "INT32": connectors.Int32(1),
		"INT64": connectors.Uint(1 << 63), "DOUBLE": connectors.Float(1), "DECIMAL128": connectors.Decimal("1"),
		"DATE": connectors.Date(now), "TIME": connectors.Time("01:00:00"), "DATE_TIME": connectors.Instant(now),
		"BINARY": connectors.Bytes(nil), "DOCUMENT": connectors.Object(connectors.Record{}), "ARRAY": connectors.Array(nil),
		"REGULAR_EXPRESSION": connectors.BSON(0x0B, nil), "BSON_TIMESTAMP": connectors.BSON(0x11, nil), "MIN_KEY": connectors.BSON(0xFF, nil),
	}
	var row connectors.Record
	for name, v := range values {
		row = row.With(name, v)
	}
	for name := range values {
		excludeType(nodetest.Unknown(), name).Expect(t, row.Without(name).String(), row)
	}
	excludeType(nodetest.Unknown(), "NUMBER").Expect(t, row.Without("INT32").Without("INT64").Without("DOUBLE").Without("DECIMAL128").String(), row)
}

func TestExcludeTypeSaysWhenItCannotWork(t *testing.T) {
	excludeType(nodetest.Orders(), "OBJECT_IDS").ExpectProblem(t, `did you mean "OBJECT_ID"?`)
	excludeType(nodetest.Orders()).ExpectProblem(t, "no type is named")
	excludeType(exclude(nodetest.Orders(), "extra").Out, "DATE").ExpectWarning(t, "no field of type DATE")
}

func TestTypeAdjustChangesValuesAndColumns(t *testing.T) {
	p := typeAdjust(nodetest.Orders(), pairs{{"id", "String"}, {"items.qty", "Double"}, {"buyer", "String"}, {"extra.n", "Boolean"}, {"status", "String"}})
	p.ExpectColumns(t, "id:text status:text buyer:text? items:array{sku:text qty:float} extra:any?")
	p.Expect(t, `{"id":"1","status":"paid","buyer":"{\"name\":\"n\",\"age\":30}","items":[{"sku":"a","qty":2.0},{"sku":"b","qty":5.0}],"extra":{"tags":["x","y"],"n":true}}`+
		` {"id":"2","status":"new","buyer":null,"items":[],"extra":null}`, nodetest.Order(t), nodetest.BareOrder(t))
	if id, status := p.Out.Columns[0], p.Out.Columns[1]; id.Bits != 0 || status.Length != 20 {
		t.Errorf("got %+v and %+v", id, status)
	}
	expectChanged(t, p, []string{"items"}, "items")
}

func TestTypeAdjustDeclaresAFieldThatAScriptMade(t *testing.T) {
	p := typeAdjust(nodetest.Unknown(), pairs{{"total", "BigDecimal"}})
	p.ExpectColumns(t, "total:decimal?")
	p.Expect(t, `{"total":1.50} {"other":1}`, nodetest.Row(t, `{"total":"1.50"}`), nodetest.Row(t, `{"other":1}`))
}

func TestTypeAdjustRefusesWhatDoesNotConvert(t *testing.T) {
	typeAdjust(nodetest.Orders(), pairs{{"items.sku", "Long"}}).ExpectRejection(t, `field "items": field "sku": cannot convert the text "a" to Long`, nodetest.Order(t))
	typeAdjust(nodetest.Orders(), pairs{{"items", "Long"}}).ExpectProblem(t, `"items" is of type array, which does not convert to Long`)
	typeAdjust(nodetest.Orders(), pairs{{"id", "Doubel"}}).ExpectProblem(t, `did you mean "Double"?`)
	typeAdjust(nodetest.Orders(), pairs{{"nothing", "Long"}}).ExpectProblem(t, `no column "nothing"`)
}
