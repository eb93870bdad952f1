package dataflow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/dataflow"
	"tap/runtime/dataflow/dataflowtest"
	"tap/runtime/node"
	"tap/runtime/state"
)

// copies gives a row as many times as its field n says, and rejects a negative one.
func copies(costly bool) dataflow.Operator {
	f := func(_ context.Context, _ *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		if row.Get("n").Int() < 0 {
			return out, errors.New("n is negative")
		}
		return append(out, slices.Repeat([]connectors.Record{row}, int(row.Get("n").Int()))...), nil
	}
	return dataflow.RowWise(dataflow.Env{Scripts: new(dataflow.Scripts)}, "copies", &node.Op{NewFunc: node.Stateless(f), Costly: costly})
}

func TestARowWiseOperatorKeepsEachResultUnderItsKey(t *testing.T) {
	dataflowtest.New(t, copies(false), nil, 1).Put(0, `{"id":1,"n":2}`, `{"id":2,"n":0}`, `{"id":3,"n":-1}`, `4`, `{"id":5,"n":1}`).
		Expect(`1: {"id":1,"n":2} {"id":1,"n":2}`, `2: deleted`, `3: rejected: copies: n is negative`, `4: deleted`, `5: {"id":5,"n":1}`)
}

func TestACostlyOperatorKeepsTheOrderOfItsBatch(t *testing.T) {
	var rows, want []string
	for id := range 1_000 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"n":1}`, id))
		want = append(want, fmt.Sprint(id, ": ", rows[id]))
	}
	if got := dataflowtest.New(t, copies(true), nil, 1).Put(0, rows...).Run(); !slices.Equal(got[0], want) {
		t.Errorf("got %q", got)
	}
}

// count counts the rows of each "group". It stands for any operator in which many rows make one.
type count struct{ rows, members, due state.Space }

func newCount() count { return count{state.Named("rows"), state.Named("members"), state.Named("due")} }

func (c count) Index(int) state.Space { return c.rows }

func (c count) Apply(_ context.Context, txn *state.Txn, inputs []dataflow.Input) (output dataflow.Output, err error) {
	touch := func(group connectors.Value) string {
		id := connectors.Key{group}.ID()
		txn.SetEarly(c.due, "", id, state.Pack(group))
		return id
	}
	for _, change := range inputs[0].Changes {
		if was, known := txn.GetValues(c.rows, "", change.ID); known {
			txn.Delete(c.members, touch(was[1]), change.ID)
			txn.Delete(c.rows, "", change.ID)
		}
		for _, row := range change.Rows {
			group := row.Record.Get("group")
			txn.Set(c.members, touch(group), change.ID, nil)
			txn.Set(c.rows, "", change.ID, state.Pack(connectors.Array(change.Key), group))
		}
	}
	if !inputs[0].Loaded {
		return output, nil
	}
	for id, packed := range txn.Scan(c.due, "", "") {
		if len(output.Changes) == 2 {
			output.Backlog = true
			break
		}
		key, _ := txn.Unpack(packed)
		change, n := dataflow.Delete(key), int64(0)
		for range txn.Scan(c.members, id, "") {
			n++
			change = dataflow.Upsert(key, connectors.Record{Names: []string{"n"}, Values: []connectors.Value{connectors.Int(n)}})
		}
		output.Changes = append(output.Changes, change)
		txn.Delete(c.due, "", id)
	}
	return output, nil
}

var groups = &dataflow.Relation{ID: "groups", Name: "groups", Key: []string{"group"}}

func TestAnOperatorWaitsForTheLoadAndIsThenDrainedInSteps(t *testing.T) {
	h := dataflowtest.New(t, newCount(), groups, 1)
	h.Inputs[0].SetLoaded(false)
	h.Put(0, `{"id":1,"group":10}`, `{"id":2,"group":10}`, `{"id":3,"group":20}`, `{"id":4,"group":30}`).Expect()
	h.Inputs[0].SetLoaded(true)
	if got := fmt.Sprint(h.Run()); got != `[[10: {"n":2} 20: {"n":1}] [30: {"n":1}]]` {
		t.Errorf("got %s", got)
	}
	h.Put(0, `{"id":3,"group":10}`).Expect(`10: {"n":3}`, `20: deleted`)
}

// collect notes what comes on each input, with the relation that it is from.
type collect struct{ got *[]string }

func (collect) Index(int) state.Space { return "" }

func (c collect) Apply(_ context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	for i, input := range inputs {
		for _, change := range input.Changes {
			*c.got = append(*c.got, fmt.Sprint(i, " ", change.From.Describe(change.Key), " ", len(change.Rows)))
		}
	}
	return dataflow.Output{}, nil
}

func TestANodeMayFeedSeveralOthers(t *testing.T) {
	flow := dataflow.New(dataflow.Strict{})
	source := flow.AddSource(&dataflow.Relation{ID: "t", Name: "t", Key: []string{"id"}}, nil)
	doubled := flow.Add(dataflow.Spec{Operator: copies(false)}, &source.Node)
	counter := newCount()
	counted := flow.Add(dataflow.Spec{Operator: counter, Relation: groups}, &source.Node)
	var got []string
	flow.Add(dataflow.Spec{Operator: collect{&got}}, doubled, counted, &source.Node)
	source.SetLoaded(true)

	source.Put(dataflowtest.Changes(t, `{"id":1,"n":2,"group":7}`))
	expect.NoError(t, flow.Run(t.Context(), state.Scratch()))
	if want := []string{"0 t id=1 2", "1 groups group=7 1", "2 t id=1 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := source.Indexes(); !slices.Equal(got, []dataflow.Index{{Space: counter.rows, HasKeys: true}}) {
		t.Errorf("the source's keys are said to be in %v", got)
	}

	source.Put(dataflowtest.Changes(t, `{"id":1,"n":-1}`))
	expect.Error(t, flow.Run(t.Context(), state.Scratch()), "copies: n is negative")
}

func TestABatchEndsBeforeAKeyComesAgain(t *testing.T) {
	if got := dataflow.Distinct(dataflowtest.Changes(t, `1`, `2`, `{"id":1}`, `3`)); len(got) != 2 {
		t.Errorf("got %d changes, want 2", len(got))
	}
}
