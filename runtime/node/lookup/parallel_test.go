package lookup_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/dataflow"
	"tap/runtime/dataflow/dataflowtest"
	"tap/runtime/node/lookup"
	"tap/runtime/state"
)

func TestAJoinGivesTheSameBatchesOnAnyNumberOfCores(t *testing.T) {
	const rows = 900
	lower := connectors.Folder{Remote: func(_ context.Context, texts []string) (folded []connectors.Value, err error) {
		for _, text := range texts {
			folded = append(folded, connectors.Text(strings.ToLower(text)))
		}
		return folded, nil
	}}
	run := func(cores int) (batches [][]string) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		h := newJoin(t, connectors.Comparison{Name: "lower", Left: lower, Right: lower},
			on("code", "code", "one"), ranked(all(on("code", "code", "items")), "n desc", 3), required(on("items.part", "code", "items.match", "n")))
		random := rand.New(rand.NewPCG(1, 2))
		for range 4 {
			for input := range h.Inputs {
				for _, id := range random.Perm(rows)[:random.IntN(rows)] {
					text := fmt.Sprintf(`{"id":%d,"code":"%c%d","part":"Ä%d","n":%d}`, id, []rune("äÄ")[id%2], random.IntN(300), random.IntN(300), random.IntN(9))
					if id%5 == random.IntN(10) {
						text = fmt.Sprint(id)
					}
					h.Put(input, text)
				}
			}
			batches = append(batches, h.Run()...)
		}
		return batches
	}
	want := run(1)
	if !strings.Contains(fmt.Sprint(want), `"match":{"n":`) {
		t.Fatal("no document has a match at every level")
	}
	for _, cores := range []int{2, 16} {
		if !slices.EqualFunc(run(cores), want, slices.Equal) {
			t.Errorf("%d cores give other batches than one", cores)
		}
	}
}

func TestARowIsUnchangedThoughItsShapeHasComeToBeShared(t *testing.T) {
	h := newJoin(t, byValue, on("c", "id", "child"))
	h.Put(1, `{"id":6}`, `{"id":7,"name":"a"}`).Put(0, `{"id":1,"c":7}`).Expect(`1: {"id":1,"c":7,"child":{"id":7,"name":"a"}}`)
	h.Put(1, `{"id":7,"name":"a"}`).Expect()
	h.Put(1, `{"id":7,"name":"b"}`).Expect(`1: {"id":1,"c":7,"child":{"id":7,"name":"b"}}`)
}

func TestRowsOfManyShapesKeepTheirNames(t *testing.T) {
	h := newJoin(t, byValue, on("id", "id", "child"))
	var want []string
	for id := range 40 {
		h.Put(0, fmt.Sprintf(`{"id":%d,"r%[1]d":1}`, id)).Put(1, fmt.Sprintf(`{"id":%d,"c%[1]d":1}`, id)).
			Expect(fmt.Sprintf(`%d: {"id":%[1]d,"r%[1]d":1,"child":{"id":%[1]d,"c%[1]d":1}}`, id))
		want = append(want, fmt.Sprintf(`%d: {"id":%[1]d,"r%[1]d":1,"child":{"id":%[1]d,"c%[1]d":2}}`, id))
	}
	for id := range 40 {
		h.Put(1, fmt.Sprintf(`{"id":%d,"c%[1]d":2}`, id))
	}
	h.Expect(want...)
}

func TestTheDocumentsOfABatchShareTheRowsOfALargeMatch(t *testing.T) {
	planned, _ := lookup.Plan(all(on("c", "c", "items")), openTable, openTable, func(_, _ connectors.Column) (connectors.Comparison, error) { return byValue, nil })
	join := lookup.NewJoin(dataflow.Env{}, "join", []lookup.Lookup{planned}, lookup.Options{Live: true, Cache: new(lookup.Cache)})
	var children []dataflow.Change
	for id := range 500 {
		children = append(children, dataflowtest.Changes(t, fmt.Sprintf(`{"id":%d,"c":-7}`, id))...)
	}
	roots := dataflowtest.Changes(t, `{"id":1,"c":-7}`, `{"id":2,"c":-7}`)
	output, err := join.Apply(t.Context(), state.Scratch(), []dataflow.Input{{Changes: roots, Loaded: true}, {Changes: children, Loaded: true}})
	expect.NoError(t, err)
	first, second := output.Changes[0].Rows[0].Record.Get("items").Array(), output.Changes[1].Rows[0].Record.Get("items").Array()
	if len(first) != len(children) || &first[0] != &second[0] {
		t.Errorf("each document has its own %d rows", len(first))
	}
}
