package graph

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func flowOf(steps ...Step) Flow {
	f := New("f")
	f.Steps = steps
	return f
}

func read(tables string) Step {
	return Step{Read: &Read{DataSource: "A", Tables: strings.Fields(tables)}}
}

func write(tables string, key ...string) Step {
	return Step{Write: &Write{DataSource: "B", Tables: strings.Fields(tables), Key: key}}
}

func filter(condition string) Step { return Step{Filter: &Filter{Condition: condition}} }

func lookup(table string) Step {
	return Step{Lookup: &Lookup{DataSource: "A", Table: table, Relation: [][2]string{{"id", "id"}}}}
}

func chain(steps ...Step) Step {
	step := lookup("b")
	step.Lookup.Chain = &Chain{Name: "c", Steps: steps}
	return step
}

var union = Step{Union: &Union{}}

func TestAStepAfterAUnionAppliesToEveryBranchSoFar(t *testing.T) {
	f := flowOf(read("a"), filter("1"), union, read("b"), filter("2"), union, filter("3"), read("c"), union, write("t", "id"))
	var got []string
	for _, branch := range f.Branches() {
		text := branch.Source.Read.Tables[0]
		for _, step := range branch.Steps[:len(branch.Steps)-1] {
			text += step.Filter.Condition
		}
		got = append(got, text)
	}
	if want := []string{"a13", "b23", "c"}; !slices.Equal(got, want) || f.Validate() != nil {
		t.Errorf("got %q and %v, want %q", got, f.Validate(), want)
	}
}

func TestAnInvalidFlowIsRefusedWithItsCause(t *testing.T) {
	startingAt := func(sync Sync, f Flow) Flow {
		f.Sync, f.CDCStart = sync, time.Unix(1, 0)
		return f
	}
	deep, limited := lookup("b"), lookup("b")
	for range maxChainDepth + 1 {
		deep = chain(read("b"), deep)
	}
	limited.Lookup.Limit = 2
	for want, f := range map[string]Flow{
		"more than 8 deep":             flowOf(read("a"), deep, write("t")),
		"so it cannot write":           flowOf(read("a"), chain(read("b"), write("u")), write("t")),
		"c does not start with":        flowOf(read("a"), chain(), write("t")),
		"an object is one match":       flowOf(read("a"), chain(read("b"), limited), write("t")),
		"does not start with a source": flowOf(write("t")),
		"rows go nowhere":              flowOf(read("a"), filter("1")),
		"end every branch with union":  flowOf(read("a"), union, read("b"), write("t", "id")),
		"a union need a key":           flowOf(read("a"), union, read("b"), union, write("t")),
		"cannot pair":                  flowOf(read("a b c"), write("x y")),
		"would be merged into t":       flowOf(read("a b"), write("t")),
		`names "a" twice`:              flowOf(read("a a"), write("")),
		"no table of A":                flowOf(read(""), write("")),
		"table_re: error parsing":      flowOf(Step{Read: &Read{Pattern: "a)|(b"}}, write("")),
		"a query has no change log":    flowOf(Step{Read: &Read{Tables: []string{"a"}, Query: "SELECT 1"}}, write("")),
		"call only_cdc()":              startingAt(SyncFullAndCDC, flowOf(read("a"), write(""))),
		"as it was in the past":        startingAt(SyncCDC, flowOf(read("a"), lookup("b"), write(""))),
	} {
		if err := f.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAChainsSourcesAreTheFlows(t *testing.T) {
	other := Step{Read: &Read{DataSource: "C", Pattern: ".*", Tuning: ReadTuning{MaxConnections: 3}}}
	f := flowOf(read("a"), chain(read("b"), chain(other)), write("t"))
	if !slices.Equal(f.Reads(), []string{"A", "C"}) || f.MaxConnections("C") != 3 || !f.HasPattern() {
		t.Errorf("it reads %q with %d connections, by pattern: %v", f.Reads(), f.MaxConnections("C"), f.HasPattern())
	}
}

func TestAnyChangeToAChainsRowsIsOneOfShape(t *testing.T) {
	with := func(steps ...Step) Flow { return flowOf(read("a"), chain(read("b"), chain(steps...)), write("t")) }
	tuned, keyed := read("c"), read("c")
	tuned.Read.Tuning.LoadBatch, keyed.Read.Stream.KeyProperties = 5, []string{"k"}
	for i, c := range []struct {
		next Flow
		want Difference
	}{
		{with(tuned, filter("1")), SameLogic},
		{with(read("c"), filter("2")), ShapeChanged},
		{with(read("c")), ShapeChanged},
		{with(read("d"), filter("1")), ShapeChanged},
		{with(keyed, filter("1")), ShapeChanged},
	} {
		if got := Compare(with(read("c"), filter("1")), c.next); got != c.want {
			t.Errorf("case %d: got %v, want %v", i, got, c.want)
		}
	}
}

func TestCompareWeighsAChangeOfStreamWhereverItIsSet(t *testing.T) {
	places := map[string]func(Stream) Flow{
		"source": func(s Stream) Flow {
			f := flowOf(read("a"), write("t"))
			f.Steps[0].Read.Stream = s
			return f
		},
		"catalog": func(s Stream) Flow {
			f := flowOf(read("a b"), write(""))
			f.Steps[0].Read.Streams = map[string]Stream{"b": s}
			return f
		},
		"lookup": func(s Stream) Flow {
			f := flowOf(read("a"), lookup("b"), write("t"))
			f.Steps[1].Lookup.Stream = s
			return f
		},
	}
	for name, c := range map[string]struct {
		next Stream
		want Difference
	}{
		"nothing":                 {Stream{ReplicationKey: "at", Unselected: [][]string{}}, SameLogic},
		"another replication key": {Stream{ReplicationKey: "rev"}, LogicChanged},
		"a start date":            {Stream{ReplicationKey: "at", StartDate: "2025-01-01"}, LogicChanged},
		"an unselected field":     {Stream{ReplicationKey: "at", Unselected: [][]string{{"pin"}}}, LogicChanged},
		"the log":                 {Stream{}, ShapeChanged},
		"another method":          {Stream{ReplicationKey: "at", Method: MethodFullTable}, ShapeChanged},
		"another key":             {Stream{ReplicationKey: "at", KeyProperties: []string{"code"}}, ShapeChanged},
	} {
		for place, flowWith := range places {
			if got := Compare(flowWith(Stream{ReplicationKey: "at"}), flowWith(c.next)); got != c.want {
				t.Errorf("%s in a %s: got %d, want %d", name, place, got, c.want)
			}
		}
	}
}

func TestSelectingAnotherStreamOrIntervalKeepsProgress(t *testing.T) {
	saved, next := flowOf(read("a"), write("")), flowOf(read("a b"), write(""))
	saved.Steps[0].Read.Streams = map[string]Stream{"a": {ReplicationKey: "at"}}
	next.Steps[0].Read.Streams = map[string]Stream{"a": {ReplicationKey: "at"}, "b": {Method: MethodFullTable}}
	next.Steps[0].Read.Tuning.PollInterval = time.Minute
	if there, back := Compare(saved, next), Compare(next, saved); there != SameLogic || back != SameLogic {
		t.Errorf("got %d for adding a stream and %d for removing it", there, back)
	}
}

func TestCompareSaysWhetherProgressSurvives(t *testing.T) {
	tuned := read("a")
	tuned.Read.Tuning.LoadBatch, tuned.Origin = 5, "other.star:1:1"
	full := flowOf(read("a"), write("t"))
	full.Sync = SyncFull
	for name, c := range map[string]struct {
		saved, next Flow
		want        Difference
	}{
		"tuning":            {flowOf(read("a"), write("t")), flowOf(tuned, write("t")), SameLogic},
		"an added table":    {flowOf(read("a"), write("")), flowOf(read("b a"), write("")), SameLogic},
		"an added pair":     {flowOf(read("a"), write("x")), flowOf(read("a b"), write("x y")), SameLogic},
		"a condition":       {flowOf(read("a"), filter("1"), write("t")), flowOf(read("a"), filter("2"), write("t")), LogicChanged},
		"a new node":        {flowOf(read("a"), lookup("b"), write("t")), flowOf(read("a"), lookup("b"), filter("1"), write("t")), LogicChanged},
		"a first filter":    {flowOf(read("a"), lookup("b"), write("t")), flowOf(read("a"), filter("1"), lookup("b"), write("t")), LogicChanged},
		"parted lookups":    {flowOf(read("a"), lookup("b"), lookup("c"), write("t")), flowOf(read("a"), lookup("b"), filter("1"), lookup("c"), write("t")), ShapeChanged},
		"another lookup":    {flowOf(read("a"), lookup("b"), write("t")), flowOf(read("a"), lookup("c"), write("t")), ShapeChanged},
		"another source":    {flowOf(read("a"), write("t")), flowOf(read("b"), write("t")), ShapeChanged},
		"another target":    {flowOf(read("a"), write("t")), flowOf(read("a"), write("u")), ShapeChanged},
		"swapped pairs":     {flowOf(read("a b"), write("x y")), flowOf(read("a b"), write("y x")), ShapeChanged},
		"a smaller merge":   {flowOf(read("a b"), write("t", "id")), flowOf(read("a"), write("t", "id")), ShapeChanged},
		"another key":       {flowOf(read("a"), write("t")), flowOf(read("a"), write("t", "id")), ShapeChanged},
		"another sync type": {flowOf(read("a"), write("t")), full, ShapeChanged},
	} {
		if got := Compare(c.saved, c.next); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
