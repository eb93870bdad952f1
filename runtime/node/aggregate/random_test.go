package aggregate_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/node/aggregate"
	"tap/runtime/state"
)

// sourceRow is one of the rows under a key of an input.
type sourceRow struct {
	input string
	id    int
	connectors.Record
}

// result has the rows of each key, as text.
type result map[string]string

func exact(v connectors.Value) *big.Rat {
	if v.Kind() == connectors.KindFloat {
		return new(big.Rat).SetFloat64(v.Float())
	}
	r, _ := new(big.Rat).SetString(v.String())
	return r
}

func byGroup(rows []sourceRow) map[string][]sourceRow {
	groups := map[string][]sourceRow{}
	for _, row := range rows {
		groups[row.Get("g").String()] = append(groups[row.Get("g").String()], row)
	}
	return groups
}

const randomResults = "n=count(*); low=min(v); high=max(v); kinds=count(distinct v); once=sum(distinct v); money=sum(d); real=sum(f); all=group_concat(v)"

func naiveGroups(rows []sourceRow) result {
	want := result{}
	for g, members := range byGroup(rows) {
		var values []int64
		var texts []string
		money, floats, scale := new(big.Rat), new(big.Rat), 0
		for _, row := range members {
			if v := row.Get("v"); !v.IsNull() {
				values, texts = append(values, v.Int()), append(texts, v.String())
			}
			_, fraction, _ := strings.Cut(row.Get("d").Text(), ".")
			scale = max(scale, len(fraction))
			money.Add(money, exact(row.Get("d")))
			floats.Add(floats, exact(row.Get("f")))
		}
		slices.Sort(values)
		values = slices.Compact(values)
		low, high, once, all := "null", "null", "null", "null"
		if len(values) > 0 {
			var total int64
			for _, v := range values {
				total += v
			}
			low, high, once, all = fmt.Sprint(values[0]), fmt.Sprint(slices.Max(values)), fmt.Sprint(total), `"`+strings.Join(texts, ",")+`"`
		}
		rounded, _ := floats.Float64()
		want[g] = fmt.Sprintf(`{"g":%s,"n":%d,"low":%s,"high":%s,"kinds":%d,"once":%s,"money":%s,"real":%s,"all":%s}`,
			g, len(members), low, high, len(values), once, money.FloatString(scale), connectors.Float(rounded), all)
	}
	return want
}

func naiveTop(n int) func([]sourceRow) result {
	return func(rows []sourceRow) result {
		want := result{}
		for i, row := range rows {
			ahead := 0
			for j, other := range rows {
				// Null reads as 0, and the values start at 1.
				if other.Get("g").Equal(row.Get("g")) && cmp.Or(cmp.Compare(other.Get("v").Int(), row.Get("v").Int()), i-j) > 0 {
					ahead++
				}
			}
			if ahead < n {
				want[fmt.Sprintf("%q, %d", row.input, row.id)] += row.String()
			}
		}
		return want
	}
}

// world is two inputs, an operator on a real store, and its target.
type world struct {
	*testing.T
	random  *rand.Rand
	planned aggregate.Planned
	store   *state.Store

	chain    *state.Chain
	operator dataflow.Operator
	inputs   []string
	// rows is what the state has been given and has committed.
	rows   map[string]map[int][]node.Row
	target result
	// exact means that no batch has been lost since the last check, so that no write may be a repeat.
	exact bool
}

func (w *world) startSession() {
	w.random.Shuffle(len(w.inputs), func(i, j int) { w.inputs[i], w.inputs[j] = w.inputs[j], w.inputs[i] })
	w.chain, w.operator, w.exact = w.store.Chain(), w.planned.New("summary", aggregate.Options{Inputs: slices.Clone(w.inputs)}), false
}

func (w *world) randomRows() (rows []node.Row) {
	pick := func(values ...connectors.Value) connectors.Value { return values[w.random.IntN(len(values))] }
	number, decimal, float := connectors.Int, connectors.Decimal, connectors.Float
	for range []int{0, 0, 1, 1, 1, 3}[w.random.IntN(6)] {
		rows = append(rows, node.Row{Record: connectors.Record{Names: []string{"g", "v", "d", "f"}, Values: []connectors.Value{
			pick(connectors.Null(), number(1), number(1), number(1), number(2+w.random.Int64N(5))),
			pick(connectors.Null(), number(1+w.random.Int64N(3)), number(1+w.random.Int64N(30))),
			pick(decimal("1"), decimal("-0.10"), decimal("19.99"), decimal("0.00001"), decimal("-99999999999999999999.5")),
			pick(float(0.1), float(-0.3), float(1e18), float(-1e18), float(3e-9)),
		}}})
	}
	return rows
}

// step writes one batch to the target, and then commits it or loses it.
func (w *world) step(changes int, lose bool) (backlog bool) {
	inputs := make([]dataflow.Input, len(w.inputs))
	for i, name := range w.inputs {
		inputs[i].Loaded = true
		for _, id := range w.random.Perm(12)[:w.random.IntN(changes+1)] {
			change := dataflow.Delete(connectors.Key{connectors.Int(int64(id))})
			change.Rows = w.randomRows()
			inputs[i].Changes = append(inputs[i].Changes, change)
			if !lose {
				w.rows[name][id] = change.Rows
			}
		}
	}
	txn := w.chain.Begin()
	out, err := w.operator.Apply(w.Context(), txn, inputs)
	expect.NoError(w, err)
	expect.NoError(w, txn.Seal())
	expect.NoError(w, txn.Prepare())
	expect.Equal(w, len(dataflow.Distinct(out.Changes)), len(out.Changes))
	for _, change := range out.Changes {
		expect.NoError(w, change.Err)
		key, text := change.Key.Describe(nil), ""
		for _, row := range change.Rows {
			text += row.Record.String()
		}
		if w.exact && (text == w.target[key] || change.New != (w.target[key] == "")) {
			w.Fatalf("%s was %q, and is written as %q with New %v", key, w.target[key], text, change.New)
		}
		w.target[key] = text
		if change.IsDelete() {
			delete(w.target, key)
		}
	}
	if lose {
		w.startSession()
	} else {
		expect.NoError(w, txn.Commit())
	}
	return out.Backlog || lose
}

func (w *world) allRows() (rows []sourceRow) {
	for _, input := range slices.Sorted(maps.Keys(w.rows)) {
		for _, id := range slices.Sorted(maps.Keys(w.rows[input])) {
			for _, row := range w.rows[input][id] {
				rows = append(rows, sourceRow{input, id, row.Record})
			}
		}
	}
	return rows
}

func TestTheTargetEqualsARecomputationDespiteLostBatches(t *testing.T) {
	for seed, c := range []struct {
		planned aggregate.Planned
		naive   func([]sourceRow) result
	}{
		{planGroups(t, "g", randomResults, unknown), naiveGroups},
		{planTop(t, 1, "v desc", "g"), naiveTop(1)},
		{planTop(t, 4, "v desc", "g"), naiveTop(4)},
	} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			store, err := state.Open(t.TempDir())
			expect.NoError(t, err)
			defer store.Close()
			w := &world{
				T: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), planned: c.planned, store: store,
				inputs: []string{"a", "b"}, rows: map[string]map[int][]node.Row{"a": {}, "b": {}}, target: result{},
			}
			w.startSession()
			for round := range 400 {
				for changes := 1 + w.random.IntN(12); w.step(changes, w.random.IntN(5) == 0); {
					changes /= 2
				}
				if want := c.naive(w.allRows()); !maps.Equal(w.target, want) {
					t.Fatalf("round %d:\ngot  %v\nwant %v", round, w.target, want)
				}
				w.exact = true
				if w.random.IntN(20) == 0 {
					expect.NoError(t, store.Update(func(txn *state.Txn) error {
						w.operator.(refresher).Refresh(txn)
						return nil
					}))
					w.target, w.exact = result{}, false
				}
			}
		})
	}
}
