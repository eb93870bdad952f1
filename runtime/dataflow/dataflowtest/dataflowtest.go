// Package dataflowtest runs operators on plain values, with their state in memory.
package dataflowtest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

// Changes makes an upsert of each JSON object, keyed by its "id", and a delete of any other JSON value.
func Changes(t testing.TB, texts ...string) (changes []dataflow.Change) {
	t.Helper()
	for _, text := range texts {
		v, err := connectors.ParseJSON(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if v.Kind() == connectors.KindObject {
			changes = append(changes, dataflow.Upsert(v.Object().Key([]string{"id"}), v.Object()))
		} else {
			changes = append(changes, dataflow.Delete(connectors.Key{v}))
		}
	}
	return changes
}

// Spell writes a change as "KEY: ROW ROW", "KEY: deleted" or "KEY: rejected: CAUSE".
func Spell(change dataflow.Change) string {
	parts := []string{change.Key.Describe(nil) + ":"}
	switch {
	case change.Err != nil:
		parts = append(parts, "rejected:", change.Err.Error())
	case change.IsDelete():
		parts = append(parts, "deleted")
	default:
		for _, row := range change.Rows {
			parts = append(parts, row.Record.String())
		}
	}
	return strings.Join(parts, " ")
}

// Harness is one operator, a source for each of its inputs, and what it has given.
type Harness struct {
	// Inputs are loaded until a test says otherwise.
	Inputs []*dataflow.Source
	// Txn has the operator's state.
	Txn *state.Txn

	t      testing.TB
	flow   *dataflow.Flow
	output *recorder
}

// New wires an operator. relation is that of [dataflow.Spec].
func New(t testing.TB, operator dataflow.Operator, relation *dataflow.Relation, inputs int) *Harness {
	h := &Harness{t: t, Txn: state.Scratch(), output: new(recorder)}
	h.flow = dataflow.New(h.output)
	var nodes []*dataflow.Node
	for i := range inputs {
		name := fmt.Sprint("input ", i)
		source := h.flow.AddSource(&dataflow.Relation{ID: name, Name: name, Key: []string{"id"}, Retries: 1}, nil)
		h.Inputs, nodes = append(h.Inputs, source), append(nodes, &source.Node)
	}
	h.flow.Add(dataflow.Spec{Operator: h.output}, h.flow.Add(dataflow.Spec{Operator: operator, Relation: relation}, nodes...))
	for _, source := range h.Inputs {
		source.SetLoaded(true)
	}
	return h
}

// Put gives an input some [Changes], for the next run.
func (h *Harness) Put(input int, texts ...string) *Harness {
	h.t.Helper()
	h.Inputs[input].Put(Changes(h.t, texts...))
	return h
}

// Run takes one batch through, drains any backlog, and spells the output of each batch that had some.
func (h *Harness) Run() [][]string {
	h.t.Helper()
	var batches [][]string
	err := h.flow.Run(h.t.Context(), h.Txn)
	for ; err == nil; _, err = h.flow.Drain(h.t.Context(), h.Txn) {
		if batch := h.output.take(); batch != nil {
			batches = append(batches, batch)
		}
		if !h.flow.HasBacklog() {
			return batches
		}
	}
	h.t.Fatal(err)
	return nil
}

// Expect is Run, and compares the output in any order.
func (h *Harness) Expect(want ...string) {
	h.t.Helper()
	got := slices.Sorted(slices.Values(slices.Concat(h.Run()...)))
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		h.t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// recorder is both the observer and the last operator.
type recorder struct {
	dataflow.Strict
	spelled []string
}

func (r *recorder) Rejected(_ *state.Txn, change *dataflow.Change) error {
	r.spelled = append(r.spelled, Spell(*change))
	return nil
}

func (*recorder) Index(int) state.Space { return "" }

func (r *recorder) Apply(_ context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	for _, change := range inputs[0].Changes {
		r.spelled = append(r.spelled, Spell(change))
	}
	return dataflow.Output{}, nil
}

func (r *recorder) take() (spelled []string) {
	spelled, r.spelled = r.spelled, nil
	return spelled
}
