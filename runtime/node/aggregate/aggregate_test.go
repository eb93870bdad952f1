package aggregate_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/dataflow"
	"tap/runtime/dataflow/dataflowtest"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/aggregate"
	"tap/runtime/state"
)

var unknown = node.Layout{Source: "Docs.things", Key: []string{"id"}, Open: true}

var items = node.Layout{Source: "Shop.items", Key: []string{"id"}, Columns: []connectors.Column{
	{Name: "id", Kind: connectors.KindInt},
	{Name: "qty", Kind: connectors.KindInt, Bits: 32},
	{Name: "price", Kind: connectors.KindDecimal, Precision: 10, Scale: 2},
	{Name: "ratio", Kind: connectors.KindFloat, Nullable: true},
	{Name: "code", Kind: connectors.KindText, Length: 4, Driver: "postgres", Native: "character(4)"},
	{Name: "at", Kind: connectors.KindDateTime},
	{Name: "product", Kind: connectors.KindObject, Nullable: true, Fields: []connectors.Column{{Name: "kind", Kind: connectors.KindText, Length: 9}}},
}}

// fields reads "path; name=SQL".
func fields(text string) *graph.Expressions {
	if text == "" {
		return nil
	}
	list := new(graph.Expressions)
	for item := range strings.SplitSeq(text, "; ") {
		field := graph.Expression{Name: item[strings.LastIndex(item, ".")+1:], Path: item}
		if name, sql, computed := strings.Cut(item, "="); computed {
			field = graph.Expression{Name: name, SQL: sql}
		}
		list.Fields = append(list.Fields, field)
	}
	return list
}

func planGroups(t testing.TB, groupBy, results string, in node.Layout) aggregate.Planned {
	t.Helper()
	planned, groupFindings, resultFindings := aggregate.PlanGroups(fields(groupBy), fields(results), in)
	expect.NoError(t, groupFindings.Err())
	expect.NoError(t, resultFindings.Err())
	return planned
}

func planTop(t testing.TB, n int, orderBy string, per ...string) aggregate.Planned {
	t.Helper()
	planned, findings := aggregate.PlanTop(graph.Top{Rows: n, OrderBy: orderBy, Per: per}, unknown)
	expect.NoError(t, findings.Err())
	return planned
}

var oneInput = aggregate.Options{Inputs: []string{"a"}}

func harness(t *testing.T, planned aggregate.Planned) *dataflowtest.Harness {
	return dataflowtest.New(t, planned.New("summary", oneInput), &dataflow.Relation{ID: "out", Key: planned.Out.Key}, 1)
}

func TestGroupsFollowTheirRows(t *testing.T) {
	h := harness(t, planGroups(t, "g", "n=count(*); low=min(v); total=sum(v)", unknown))
	h.Inputs[0].SetLoaded(false)
	h.Put(0, `{"id":1,"g":"a","v":1}`, `{"id":2,"g":"a","v":5}`, `{"id":3}`).Expect()
	h.Inputs[0].SetLoaded(true)
	h.Expect(`"a": {"g":"a","n":2,"low":1,"total":6}`, `null: {"g":null,"n":1,"low":null,"total":null}`)
	h.Put(0, `{"id":1,"g":"a","v":5}`, `{"id":2,"g":"a","v":1}`, `{"id":3,"other":1}`, `9`).Expect()
	h.Put(0, `{"id":2,"g":"b","v":1}`, `3`).Expect(`"a": {"g":"a","n":1,"low":5,"total":5}`, `"b": {"g":"b","n":1,"low":1,"total":1}`, `null: deleted`)
	h.Put(0, `{"id":1,"g":"a","v":"x"}`).Expect("1: rejected: aggregate: SUM needs a number, but \"v\" is text\n  convert the field with type_adjust first")
	h.Put(0, `{"id":4,"g":"a","v":2}`).Expect(`"a": {"g":"a","n":2,"low":2,"total":7}`)
}

func TestATotalHasOneRowAlsoForNoInput(t *testing.T) {
	h := harness(t, planGroups(t, "", "n=count(*); mean=avg(v); all=json_arrayagg(v); text=group_concat(distinct v order by id desc separator '-')", unknown))
	const empty = `1: {"_id":1,"n":0,"mean":null,"all":null,"text":null}`
	h.Expect(empty)
	h.Put(0, `{"id":4,"v":1}`, `{"id":3}`, `{"id":2,"v":2}`, `{"id":1,"v":1}`).Expect(`1: {"_id":1,"n":4,"mean":1.333333333,"all":[1,2,null,1],"text":"1-2"}`)
	h.Put(0, `1`, `2`, `3`, `4`).Expect(empty)
}

func row(id int, name string, v connectors.Value) dataflow.Change {
	key := connectors.Int(int64(id))
	return dataflow.Upsert(connectors.Key{key}, connectors.Record{Names: []string{"id", name}, Values: []connectors.Value{key, v}})
}

func TestASumIsExactAndForgetsWhatHasGone(t *testing.T) {
	h := harness(t, planGroups(t, "", "s=sum(v)", unknown))
	h.Run()
	float, decimal, null := connectors.Float, connectors.Decimal, connectors.Null()
	for _, step := range []struct {
		id   int
		v    connectors.Value
		want string
	}{
		{1, connectors.Int(math.MaxInt64), "9223372036854775807"}, {2, connectors.Uint(math.MaxUint64), "27670116110564327422"},
		{2, decimal("0.125"), "9223372036854775807.125"}, {1, decimal("-1.5"), "-1.375"}, {2, decimal("1E+2"), "98.5"},
		{2, decimal("Infinity"), `"Infinity"`}, {3, float(math.Inf(-1)), `"NaN"`}, {2, null, `"-Inf"`}, {3, float(1e300), "1e+300"},
		{2, float(-1e300), "-1.5"}, {1, float(5e-324), "5e-324"}, {1, null, "0.0"},
	} {
		h.Inputs[0].Put([]dataflow.Change{row(step.id, "v", step.v)})
		h.Expect(`1: {"_id":1,"s":` + step.want + `}`)
	}
}

func TestEqualValuesAreOneGroupWithOneSpelling(t *testing.T) {
	h := harness(t, planGroups(t, "v", "n=count(*)", unknown))
	h.Inputs[0].Put([]dataflow.Change{
		row(1, "v", connectors.Decimal("1.00")), row(2, "v", connectors.Float(1)), row(3, "v", connectors.Decimal("2.50")),
		row(4, "v", connectors.Float(2.5)), row(5, "v", connectors.JSONNull()), row(6, "v", connectors.Null()),
	})
	h.Expect(`1: {"v":1,"n":2}`, `2.5: {"v":2.5,"n":2}`, `null: {"v":null,"n":2}`)
	padded := planGroups(t, "code", "", items)
	expect.Equal(t, padded.Unpads, true)
	harness(t, padded).Put(0, `{"id":1,"code":"a   "}`, `{"id":2,"code":"a"}`).Expect(`"a": {"code":"a"}`)
}

func TestResultsMayUseTheGroupsFields(t *testing.T) {
	planned := planGroups(t, "product.kind; odd=qty % 2", "a=concat(kind, product.kind); b=(qty%2) + odd + count(*); c=sum (price * qty)", items)
	harness(t, planned).Put(0, `{"id":1,"qty":3,"price":2,"product":{"kind":"x"}}`).Expect(`"x", 1: {"kind":"x","odd":1,"a":"xx","b":3,"c":6.00}`)
}

func TestAListPastItsLimitIsRejectedUntilItShrinks(t *testing.T) {
	h := harness(t, planGroups(t, "", "all=group_concat(v)", unknown))
	h.Inputs[0].Put([]dataflow.Change{row(1, "v", connectors.Text(strings.Repeat("x", 4<<20))), row(2, "v", connectors.Text("y"))})
	if got := fmt.Sprint(h.Run()); !strings.Contains(got, "1: rejected: aggregate: GROUP_CONCAT has more than 100000 values or 4 MiB") {
		t.Errorf("got %.200s", got)
	}
	h.Put(0, `1`).Expect(`1: {"_id":1,"all":"y"}`)
}

func TestResultsHaveTypesThatHoldThem(t *testing.T) {
	spell := func(groupBy, results string) string {
		var parts []string
		for _, c := range planGroups(t, groupBy, results, items).Out.Columns {
			parts = append(parts, fmt.Sprintf("%s:%s(%d,%d)%s", c.Name, c.Kind, c.Precision+int(c.Length), c.Scale, map[bool]string{true: "?"}[c.Nullable]))
		}
		return strings.Join(parts, " ")
	}
	expect.Equal(t, spell("product.kind; day=date(at); month=date_format(at, '%Y-%m'); k=coalesce(product.kind, ''); code", ""),
		"kind:text(9,0)? day:date(0,0) month:text(7,0) k:text(9,0) code:text(4,0)")
	expect.Equal(t, spell("qty", "a=count(ratio); b=sum(price); c=sum(qty); d=sum(id); e=avg(price); f=sum(ratio); g=max(at); h=sum(price)/count(*); i=round(avg(qty), 1)"),
		"qty:int(0,0) a:int(0,0) b:decimal(22,2) c:int(0,0) d:decimal(31,0) e:decimal(17,9) f:float(0,0)? g:datetime(0,0) h:decimal(29,9)? i:decimal(12,1)")
	expect.Equal(t, spell("", "n=count(*); s=sum(qty)"), "_id:int(0,0) n:int(0,0) s:int(0,0)?")
	expect.Equal(t, planGroups(t, "", "n=count(*)", unknown).Out.Open, false)
	expect.Equal(t, planGroups(t, "", "s=sum(v)", unknown).Out.Open, true)
}

func TestMistakesAreFoundWithAHint(t *testing.T) {
	for _, c := range [][3]string{
		{"prize", "", `no column "prize"; did you mean "price"?`},
		{"qty", "x=sum(prize)", `did you mean "price"?`},
		{"qty", "x=prize", `did you mean "price"?`},
		{"qty", "x=price + count(*)", `"price" is neither grouped nor aggregated`},
		{"qty", "x=sum(code)", `SUM needs a number, but "code" is text`},
		{"qty", "x=max(sum(price))", "aggregates do not nest"},
		{"x=sum(price)", "", "only aggregate() can do that"},
		{"lower(code)", "", "each expression a name"},
		{"qty, code", "", "each field by itself"},
		{"qty; qty", "", `the name "qty" is given twice`},
		{"qty", "qty=count(*)", `the name "qty" is given twice`},
		{"", "_id=count(*)", "another name"},
		{"", "n=count(*); m=n + 1", "repeat its expression"},
		{"product", "", `cannot group by "product"`},
		{"", "x=summ(qty)", `did you mean "SUM"?`},
		{"", "x=stddev(qty)", "unknown function STDDEV"},
		{"", "x=sum(qty) as x", "leave out AS"},
		{"", "x=sum(qty) over ()", "top()"},
	} {
		_, findings, more := aggregate.PlanGroups(fields(c[0]), fields(c[1]), items)
		findings.Add("aggregate", more)
		expect.Error(t, findings.Err(), c[2])
	}
	_, findings := aggregate.PlanTop(graph.Top{OrderBy: "prize desc", Per: []string{"product"}}, items)
	expect.Error(t, findings.Err(), "at least 1", "order_by: Shop.items has no column", "per: cannot group by")
}

func TestATopFollowsItsRows(t *testing.T) {
	h := harness(t, planTop(t, 2, "v desc"))
	got := h.Put(0, `{"id":3,"v":5}`, `{"id":2,"v":5}`, `{"id":4,"v":9}`, `{"id":1,"v":1}`).Run()
	expect.Printed(t, got, `[[4: {"id":4,"v":9} 2: {"id":2,"v":5}]]`)
	h.Put(0, `{"id":1,"v":2}`).Expect()
	h.Put(0, `4`).Expect(`4: deleted`, `3: {"id":3,"v":5}`)
	h.Put(0, `{"id":1,"v":7}`).Expect(`3: deleted`, `1: {"id":1,"v":7}`)
}

// driver calls an operator directly, to see all of each change.
type driver struct {
	t        testing.TB
	operator dataflow.Operator
	txn      *state.Txn
}

func (d driver) apply(in dataflow.Input) (spelled []string, backlog bool) {
	out, err := d.operator.Apply(d.t.Context(), d.txn, []dataflow.Input{in})
	expect.NoError(d.t, err)
	for _, c := range out.Changes {
		op := map[connectors.Op]string{connectors.OpRead: "read", connectors.OpInsert: "insert", connectors.OpUpdate: "update", connectors.OpDelete: "delete"}[c.Event.Op]
		spelled = append(spelled, map[bool]string{true: "silent "}[c.Silent]+op+" "+c.Key.Describe(nil))
	}
	return spelled, out.Backlog
}

func (d driver) drain(changes ...dataflow.Change) (all []string) {
	for backlog := true; backlog; changes = nil {
		var some []string
		some, backlog = d.apply(dataflow.Input{Changes: changes, Loaded: true})
		all = append(all, some...)
	}
	return all
}

type refresher interface{ Refresh(*state.Txn) }

func TestAPassGivesEachKeyOnceInBoundedBatches(t *testing.T) {
	const keys = 4_500
	for _, planned := range []aggregate.Planned{planGroups(t, "id", "", unknown), planTop(t, keys, "id", "v")} {
		d := driver{t, planned.New("summary", oneInput), state.Scratch()}
		var changes []dataflow.Change
		for id := range keys {
			changes = append(changes, row(id, "v", connectors.Int(int64(id%2))))
		}
		got, backlog := d.apply(dataflow.Input{Changes: changes, Loaded: true, Draining: true})
		expect.Printed(t, fmt.Sprint(got, backlog), "[] false")
		got, backlog = d.apply(dataflow.Input{Loaded: true})
		expect.Printed(t, fmt.Sprint(got, backlog), "[] true")
		first, _ := d.apply(dataflow.Input{})
		all := append(first, d.drain()...)
		expect.Printed(t, fmt.Sprint(len(first), len(all), len(slices.Compact(slices.Sorted(slices.Values(all))))), "2000 4500 4500")
		d.operator.(refresher).Refresh(d.txn)
		expect.Equal(t, d.drain(), all)

		again := d.operator.(dataflow.Rereader).Reread(d.txn, []dataflow.Change{{Key: changes[7].Key, Attempts: 2}, dataflow.Delete(connectors.Key{connectors.Int(-1)})})
		expect.Printed(t, fmt.Sprint(again[0].Rows[0].Record.Get("id"), again[0].Attempts, again[1].IsDelete()), "7 2 true")
	}
}

func TestWithChangesOnlyJustTheLoggedGroupsAreWritten(t *testing.T) {
	d := driver{t, planGroups(t, "g", "n=count(*)", unknown).New("summary", aggregate.Options{Inputs: []string{"a"}, ChangesOnly: true}), state.Scratch()}
	loaded := dataflowtest.Changes(t, `{"id":1,"g":1}`, `{"id":2,"g":2}`)
	for i := range loaded {
		loaded[i].Silent, loaded[i].Snapshot = true, true
	}
	d.apply(dataflow.Input{Changes: loaded})
	early, _ := d.apply(dataflow.Input{Changes: dataflowtest.Changes(t, `{"id":1,"g":1}`)})
	expect.Printed(t, append(early, d.drain()...), "[update 1 silent read 2]")
	expect.Printed(t, d.drain(dataflowtest.Changes(t, `{"id":2,"g":2}`, `{"id":1,"g":3}`)...), "[update 2 delete 1 insert 3]")
}

func TestTheRowsOfAnInputThatHasGoneAreTakenOut(t *testing.T) {
	planned := planGroups(t, "g", "n=count(*)", unknown)
	relation := &dataflow.Relation{ID: "out"}
	h := dataflowtest.New(t, planned.New("summary", aggregate.Options{Inputs: []string{"b", "a"}}), relation, 2)
	h.Put(0, `{"id":1,"g":1}`, `{"id":2,"g":2}`).Put(1, `{"id":1,"g":1}`).Expect(`1: {"g":1,"n":2}`, `2: {"g":2,"n":1}`)
	next := harness(t, planned)
	next.Txn = h.Txn
	next.Expect(`1: {"g":1,"n":1}`, `2: deleted`)
	next.Put(0, `1`).Expect(`1: deleted`)
}

func TestTheFirstGroupsWaitForTheCommitOfTheLoad(t *testing.T) {
	store, err := state.Open(t.TempDir())
	expect.NoError(t, err)
	defer store.Close()
	chain, operator := store.Chain(), planGroups(t, "g", "n=count(*)", unknown).New("summary", oneInput)
	defer chain.Close()
	apply := func(rows ...string) (*state.Txn, int) {
		txn := chain.Begin()
		out, err := operator.Apply(t.Context(), txn, []dataflow.Input{{Changes: dataflowtest.Changes(t, rows...), Loaded: true}})
		expect.NoError(t, err)
		expect.NoError(t, txn.Seal())
		return txn, len(out.Changes)
	}
	load, _ := apply(`{"id":1,"g":"a"}`)
	pass, groups := apply()
	if groups != 1 || !pass.Overtakes(load) {
		t.Errorf("the pass gave %d groups and waits: %v; want 1 that waits", groups, pass.Overtakes(load))
	}
}
