package lookup_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/dataflow"
	"tap/runtime/dataflow/dataflowtest"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
)

func on(parent, child, path string, includes ...string) graph.Lookup {
	return graph.Lookup{Table: "child", Relation: [][2]string{{parent, child}}, Path: path, Includes: includes}
}

var openTable = node.Layout{Key: []string{"id"}, Open: true}

// newJoin has the roots on input 0, and each lookup's table on the next.
func newJoin(t *testing.T, comparison connectors.Comparison, specs ...graph.Lookup) *dataflowtest.Harness {
	t.Helper()
	var lookups []lookup.Lookup
	parent := openTable
	for _, spec := range specs {
		planned, findings := lookup.Plan(spec, parent, openTable, func(_, _ connectors.Column) (connectors.Comparison, error) { return comparison, nil })
		expect.NoError(t, findings.Err())
		lookups, parent = append(lookups, planned), planned.Out
	}
	env := dataflow.Env{Call: func(ctx context.Context, _ string, do func(context.Context) error) error { return do(ctx) }}
	return dataflowtest.New(t, lookup.NewJoin(env, "join", lookups, lookup.Options{Live: true, Cache: new(lookup.Cache)}), nil, 1+len(specs))
}

var byValue connectors.Comparison

func TestAChangeToAChildRebuildsOnlyItsParents(t *testing.T) {
	h := newJoin(t, byValue, on("c", "id", "child", "name"))
	h.Put(1, `{"id":7,"name":"a"}`).Put(0, `{"id":1,"c":7}`, `{"id":2,"c":8}`).
		Expect(`1: {"id":1,"c":7,"child":{"name":"a"}}`, `2: {"id":2,"c":8,"child":null}`)
	h.Put(1, `{"id":8,"name":"b"}`).Expect(`2: {"id":2,"c":8,"child":{"name":"b"}}`)
	h.Put(1, `{"id":8,"name":"b","unused":1}`).Expect()
	h.Put(1, `7`).Expect(`1: {"id":1,"c":7,"child":null}`)
	h.Put(0, `2`).Expect(`2: deleted`)
	h.Put(1, `8`).Expect()
}

func TestAChildThatMovesLeavesOneParentAndJoinsAnother(t *testing.T) {
	items := on("id", "parent", "items", "id")
	items.Array = true
	h := newJoin(t, byValue, items)
	h.Put(1, `{"id":11,"parent":1}`, `{"id":10,"parent":1}`).Put(0, `{"id":1}`, `{"id":2}`).
		Expect(`1: {"id":1,"items":[{"id":10},{"id":11}]}`, `2: {"id":2,"items":[]}`)
	h.Put(1, `{"id":10,"parent":2}`).Expect(`1: {"id":1,"items":[{"id":11}]}`, `2: {"id":2,"items":[{"id":10}]}`)
}

func TestAGrandchildReachesItsDocument(t *testing.T) {
	h := newJoin(t, byValue, on("c", "id", "c_row", "g"), on("c_row.g", "id", "c_row.g_row", "v"))
	h.Put(1, `{"id":7,"g":9}`).Put(0, `{"id":1,"c":7}`).Expect(`1: {"id":1,"c":7,"c_row":{"g":9,"g_row":null}}`)
	h.Put(2, `{"id":9,"v":"x"}`).Expect(`1: {"id":1,"c":7,"c_row":{"g":9,"g_row":{"v":"x"}}}`)
}

func TestNoDocumentIsBuiltUntilTheChildrenAreLoaded(t *testing.T) {
	h := newJoin(t, byValue, on("c", "id", "child", "id"))
	h.Inputs[1].SetLoaded(false)
	h.Put(0, `{"id":1,"c":7}`).Expect()
	h.Put(1, `{"id":7}`).Expect()
	h.Inputs[1].SetLoaded(true)
	h.Expect(`1: {"id":1,"c":7,"child":{"id":7}}`)
}

func TestTheParentsOfOneChildComeInBoundedBatches(t *testing.T) {
	const parents = 2*lookup.BatchRoots + 1
	h := newJoin(t, byValue, on("c", "id", "child", "id"))
	for id := range parents {
		h.Put(0, fmt.Sprintf(`{"id":%d,"c":-7}`, id))
	}
	h.Run()
	rebuilt := map[string]bool{}
	for _, batch := range h.Put(1, `{"id":-7}`).Run() {
		if len(batch) > lookup.BatchRoots {
			t.Errorf("a batch has %d documents", len(batch))
		}
		for _, document := range batch {
			if strings.Contains(document, `"child":{"id":-7}`) {
				rebuilt[document] = true
			}
		}
	}
	if len(rebuilt) != parents {
		t.Errorf("%d documents have the child, want %d", len(rebuilt), parents)
	}
}

func TestKeysMatchAsTheirSourceFoldsThem(t *testing.T) {
	lower := connectors.Folder{Remote: func(_ context.Context, texts []string) (folded []connectors.Value, err error) {
		for _, text := range texts {
			folded = append(folded, connectors.Text(strings.ToLower(text)))
		}
		return folded, nil
	}}
	h := newJoin(t, connectors.Comparison{Name: "lower", Left: lower, Right: lower}, on("code", "code", "child", "id"))
	h.Put(1, `{"id":7,"code":"Ä"}`).Put(0, `{"id":1,"code":"ä"}`).Expect(`1: {"id":1,"code":"ä","child":{"id":7}}`)
}

func TestARejectedRootIsTriedAgainWhenItsChildChanges(t *testing.T) {
	h := newJoin(t, byValue, on("c", "id", ""))
	batches := h.Put(1, `{"id":7,"name":"theirs"}`).Put(0, `{"id":1,"c":7,"name":"mine"}`).Run()
	if got := fmt.Sprint(batches); !strings.Contains(got, "1: rejected: lookup:") {
		t.Errorf("got %s", got)
	}
	h.Put(1, `7`).Expect(`1: {"id":1,"c":7,"name":"mine"}`)
}

func all(spec graph.Lookup) graph.Lookup {
	spec.Array = true
	return spec
}

func required(spec graph.Lookup) graph.Lookup {
	spec.Required = true
	return spec
}

func ranked(spec graph.Lookup, order string, limit int) graph.Lookup {
	spec.OrderBy, spec.Limit = order, limit
	return spec
}

func TestAParentComesAndGoesWithItsRequiredMatch(t *testing.T) {
	h := newJoin(t, byValue, required(on("c", "id", "child", "id")), required(all(on("id", "parent", "items", "id"))))
	h.Put(0, `{"id":1,"c":7}`, `{"id":2,"c":null}`).Expect(`1: deleted`, `2: deleted`)
	h.Put(1, `{"id":7}`).Expect(`1: deleted`)
	h.Put(2, `{"id":10,"parent":1}`, `{"id":11,"parent":2}`).Expect(`1: {"id":1,"c":7,"child":{"id":7},"items":[{"id":10}]}`)
	h.Put(1, `7`).Expect(`1: deleted`)
}

func TestARequiredMatchDropsTheNearestElementOrElseTheRow(t *testing.T) {
	h := newJoin(t, byValue, required(on("a.b.c", "id", "a.b.m", "id")))
	h.Put(1, `{"id":7}`).Put(0,
		`{"id":1,"a":[{"b":{"c":7}},{"b":{"c":8}},{"b":null},null,5]}`, `{"id":2,"a":[]}`, `{"id":3,"a":{"b":{"c":8}}}`, `{"id":4,"a":null}`, `{"id":5}`,
	).Expect(`1: {"id":1,"a":[{"b":{"c":7,"m":{"id":7}}}]}`, `2: {"id":2,"a":[]}`, `3: deleted`, `4: deleted`, `5: deleted`)
	h.Put(1, `7`, `{"id":8}`).Expect(`1: {"id":1,"a":[{"b":{"c":8,"m":{"id":8}}}]}`, `3: {"id":3,"a":{"b":{"c":8,"m":{"id":8}}}}`)
}

func TestALimitKeepsTheFirstMatchesInTheOrder(t *testing.T) {
	h := newJoin(t, byValue, ranked(all(on("id", "p", "top", "id")), "n desc", 2))
	h.Put(1, `{"id":12,"p":1,"n":5}`, `{"id":11,"p":1,"n":5}`, `{"id":10,"p":1,"n":null}`, `{"id":13,"p":1,"n":9}`).Put(0, `{"id":1}`).
		Expect(`1: {"id":1,"top":[{"id":13},{"id":11}]}`)
	h.Put(1, `{"id":14,"p":1,"n":5}`, `{"id":12,"p":1,"n":4}`, `10`).Expect()
	h.Put(1, `{"id":13,"p":1,"n":0}`).Expect(`1: {"id":1,"top":[{"id":11},{"id":14}]}`)
	h.Put(1, `11`, `14`).Expect(`1: {"id":1,"top":[{"id":12},{"id":13}]}`)
	h.Put(1, `{"id":13,"p":2,"n":0}`).Expect(`1: {"id":1,"top":[{"id":12}]}`)
}

func TestAnOrderChoosesAnObjectsMatchAndALimitAloneGoesByKey(t *testing.T) {
	h := newJoin(t, byValue, ranked(on("id", "p", "last", "id"), "n desc", 0), ranked(all(on("id", "p", "first", "id")), "", 2))
	children := []string{`{"id":12,"p":1,"n":2}`, `{"id":9,"p":1,"n":1}`, `{"id":10,"p":1,"n":3}`}
	h.Put(1, children...).Put(2, children...).Put(0, `{"id":1}`).Expect(`1: {"id":1,"last":{"id":10},"first":[{"id":9},{"id":10}]}`)
}

func TestEachElementOfAnArrayOfIDsIsLookedUp(t *testing.T) {
	ids := on("ids", "id", "ids", "n")
	for name, c := range map[string]struct {
		spec          graph.Lookup
		before, after string
	}{
		"array":   {all(ids), `[{"n":"b"},{"n":"c"},{"n":"b"}]`, `[{"n":"a"},{"n":"b"},{"n":"c"},{"n":"b"}]`},
		"object":  {ids, `{"n":"b"}`, `{"n":"a"}`},
		"limit":   {ranked(all(ids), "", 2), `[{"n":"b"},{"n":"c"}]`, `[{"n":"a"},{"n":"b"}]`},
		"ordered": {ranked(all(ids), "n", 3), `[{"n":"b"},{"n":"b"},{"n":"c"}]`, `[{"n":"a"},{"n":"b"},{"n":"b"}]`},
	} {
		t.Run(name, func(t *testing.T) {
			h := newJoin(t, byValue, c.spec)
			h.Put(1, `{"id":7,"n":"c"}`, `{"id":8,"n":"b"}`).Put(0, `{"id":1,"ids":[9,8,null,7,[8]]}`).Expect(`1: {"id":1,"ids":` + c.before + `}`)
			h.Put(1, `{"id":9,"n":"a"}`).Expect(`1: {"id":1,"ids":` + c.after + `}`)
		})
	}
}

func TestArraysInACompositeRelationPairByPosition(t *testing.T) {
	spec := all(on("a", "a", "m", "id"))
	spec.Relation = append(spec.Relation, [2]string{"b", "b"})
	h := newJoin(t, byValue, spec)
	h.Put(1, `{"id":7,"a":1,"b":1}`, `{"id":8,"a":1,"b":2}`, `{"id":9,"a":2,"b":1}`).
		Put(0, `{"id":1,"a":1,"b":[2,1]}`, `{"id":2,"a":[2,1,1],"b":[1,2]}`, `{"id":3,"a":[],"b":1}`).
		Expect(`1: {"id":1,"a":1,"b":[2,1],"m":[{"id":8},{"id":7}]}`, `2: {"id":2,"a":[2,1,1],"b":[1,2],"m":[{"id":9},{"id":8}]}`, `3: {"id":3,"a":[],"b":1,"m":[]}`)
}

func TestAnArrayThatAChildHasWholeIsNotTakenForIDs(t *testing.T) {
	h := newJoin(t, byValue, all(on("v", "v", "m", "id")))
	h.Put(1, `{"id":7,"v":[1,2]}`, `{"id":8,"v":1}`).Put(0, `{"id":1,"v":[1,2]}`).Expect(`1: {"id":1,"v":[1,2],"m":[{"id":7}]}`)
	h.Put(1, `7`).Expect(`1: {"id":1,"v":[1,2],"m":[{"id":8}]}`)
}

func TestTheTextsInAnArrayFindTheirObjectIDs(t *testing.T) {
	h := newJoin(t, byValue, all(on("ids", "id", "ids", "n")))
	id := connectors.ObjectID([12]byte{1})
	row := connectors.Record{Names: []string{"id", "n"}, Values: []connectors.Value{id, connectors.Int(5)}}
	h.Inputs[1].Put([]dataflow.Change{dataflow.Upsert(connectors.Key{id}, row)})
	h.Put(0, fmt.Sprintf(`{"id":1,"ids":["x",%q]}`, id.String())).Expect(`1: {"id":1,"ids":[{"n":5}]}`)
}

func TestAChainMayGiveSeveralRowsUnderAKeyThatIsNotInThem(t *testing.T) {
	spec := all(on("id", "id", "m", "n"))
	spec.Chain = new(graph.Chain)
	h := newJoin(t, byValue, spec)
	put := func(rows ...string) *dataflowtest.Harness {
		change := dataflow.Delete(connectors.Key{connectors.Null()})
		for _, each := range dataflowtest.Changes(t, rows...) {
			change.Rows = append(change.Rows, each.Rows...)
		}
		h.Inputs[1].Put([]dataflow.Change{change})
		return h
	}
	put(`{"id":1,"n":"b"}`, `{"id":2,"n":"c"}`, `{"id":1,"n":"a"}`).Put(0, `{"id":1}`, `{"id":2}`).
		Expect(`1: {"id":1,"m":[{"n":"b"},{"n":"a"}]}`, `2: {"id":2,"m":[{"n":"c"}]}`)
	put(`{"id":2,"n":"b"}`).Expect(`1: {"id":1,"m":[]}`, `2: {"id":2,"m":[{"n":"b"}]}`)
	put().Expect(`2: {"id":2,"m":[]}`)
}
