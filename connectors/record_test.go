package connectors

import (
	"encoding/json"
	"testing"
)

func TestChangingARecordLeavesTheOriginal(t *testing.T) {
	original := Record{append(make([]string, 0, 8), "a", "b"), append(make([]Value, 0, 8), Int(1), Int(2))}
	added, other := original.With("c", Int(3)), original.With("d", Int(4))
	for want, got := range map[string]Record{
		`{"a":1,"b":2,"c":3}`: added, `{"a":1,"b":2,"d":4}`: other,
		`{"a":9,"b":2}`: original.With("a", Int(9)), `{"b":2}`: original.Without("a"), `{"a":1,"b":2}`: original.Without("z"),
	} {
		if got.String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	if key := original.Key([]string{"b", "z"}); id(key...) != id(Int(2), Null()) {
		t.Errorf("got the key %v", key)
	}
}

func TestEqualTellsTypesAndOrderApart(t *testing.T) {
	object := func(names ...string) Value { return Object(Record{names, make([]Value, len(names))}) }
	distinct := func() []Value {
		return []Value{
			Null(), Int(1), Int32(1), Float(1), Bool(true), Decimal("1"), Decimal("1.0"), Text("1"), Bytes([]byte("1")),
			Array(nil), object(), object("a", "b"), object("b", "a"), Array([]Value{Null(), Null()}),
		}
	}
	for i, a := range distinct() {
		for j, b := range distinct() {
			if a.Equal(b) != (i == j) {
				t.Errorf("%s %v and %s %v: Equal is %v", a.Kind(), a, b.Kind(), b, i != j)
			}
		}
	}
}

func TestTableSurvivesBeingStored(t *testing.T) {
	table := Table{Name: "t", Key: []string{"k"}}
	for kind := range KindAny + 1 {
		table.Columns = append(table.Columns, Column{Name: kind.String(), Kind: kind, Fields: []Column{{Name: "f", Scale: 2}}})
	}
	data, err := json.Marshal(table)
	var stored Table
	if err != nil || json.Unmarshal(data, &stored) != nil || !stored.Equal(table) {
		t.Fatalf("%s came back as %+v, %v", data, stored, err)
	}
	stored.Columns[3].Fields[0].Scale++
	if stored.Equal(table) {
		t.Error("Equal overlooks a nested field")
	}
	if err := json.Unmarshal([]byte(`{"kind":"quaternion"}`), new(Column)); err == nil {
		t.Error("an unknown kind was accepted")
	}
}
