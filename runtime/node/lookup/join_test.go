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

// newJoin has the roots on input 0, and each lookup's table on the next.
func newJoin(t *testing.T, comparison connectors.Comparison, specs ...graph.Lookup) *dataflowtest.Harness {
	t.Helper()
	var lookups []lookup.Lookup
	table := node.Layout{Key: []string{"id"}, Open: true}
	parent := table
	for _, spec := range specs {
		planned, findings := lookup.Plan(spec, parent, table, func(_, _ connectors.Column) (connectors.Comparison, error) { return comparison, nil })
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
