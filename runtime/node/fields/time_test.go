package fields_test

import (
	"math"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/internal/nodetest"
)

func visits() (node.Layout, connectors.Record) {
	at := time.Date(2024, 2, 28, 20, 0, 0, 0, time.UTC)
	layout := node.Layout{Source: "Site.visits", Columns: []connectors.Column{
		{Name: "day", Kind: connectors.KindDate},
		{Name: "local", Kind: connectors.KindDateTime, Native: "datetime"},
		{Name: "steps", Kind: connectors.KindArray, Fields: []connectors.Column{{Name: "at", Kind: connectors.KindInstant}}},
	}}
	steps := connectors.Array([]connectors.Value{connectors.Object(connectors.Record{}.With("at", connectors.Instant(at)))})
	return layout, connectors.Record{
		Names:  connectors.ColumnNames(layout.Columns),
		Values: []connectors.Value{connectors.Date(at), connectors.DateTime(at, time.FixedZone("", 3600)), steps},
	}
}

func adjustTime(in node.Layout, hours float64, paths ...string) nodetest.Planned {
	return nodetest.Plan(fields.AdjustTime(graph.AdjustTime{Hours: hours, Paths: paths}, in))
}

func TestAdjustTimeShiftsOnlyTheNamedFields(t *testing.T) {
	layout, row := visits()
	adjustTime(layout, 5.5, "local").Expect(t, `{"day":"2024-02-28","local":"2024-02-29T01:30:00","steps":[{"at":"2024-02-28T20:00:00Z"}]}`, row)
	adjustTime(layout, -48, "day", "steps.at").Expect(t, `{"day":"2024-02-26","local":"2024-02-28T20:00:00","steps":[{"at":"2024-02-26T20:00:00Z"}]}`, row)
}

func TestAdjustTimeWithNoFieldsShiftsEveryDateTime(t *testing.T) {
	layout, row := visits()
	p := adjustTime(layout, 24)
	p.Expect(t, `{"day":"2024-02-28","local":"2024-02-29T20:00:00","steps":[{"at":"2024-02-29T20:00:00Z"}]}`, row)
	out, _ := p.Run(t, new(node.Event), row)
	if moved := out[0].Get("local").Time().Sub(row.Get("local").Time()); moved != 24*time.Hour {
		t.Errorf("the instant moved by %v", moved)
	}
	expectChanged(t, p, []string{"local"}, "local")
}

func TestAShiftByPartOfASecondWidensTheColumn(t *testing.T) {
	layout, _ := visits()
	if whole, part := adjustTime(layout, 0.1).Out.Columns[1], adjustTime(layout, 0.0001).Out.Columns[1]; whole.Native == "" || part.Native != "" || part.Scale != 6 {
		t.Errorf("got %+v and %+v", whole, part)
	}
}

func TestAdjustTimeRefusesWhatIsNoDateTime(t *testing.T) {
	layout, _ := visits()
	adjustTime(layout, 8, "day").ExpectProblem(t, "only by whole days")
	adjustTime(layout, math.NaN()).ExpectProblem(t, "addHours is NaN")
	adjustTime(layout, 1e9).ExpectProblem(t, "at most 1000000")
	adjustTime(nodetest.Orders(), 8, "status").ExpectProblem(t, "it is of type text, not a date-time\n  make it a DateTime")
	adjustTime(include(nodetest.Orders(), "status").Out, 8).ExpectWarning(t, "no date-time to shift")
	p := adjustTime(nodetest.Unknown(), 8, "at")
	p.Expect(t, `{"at":null} {}`, nodetest.Row(t, `{"at":null}`), nodetest.Row(t, `{}`))
	p.ExpectRejection(t, `field "at": it is of type text`, nodetest.Row(t, `{"at":["2024-01-01"]}`))
}

func addDate(in node.Layout, path string) nodetest.Planned {
	return nodetest.Plan(fields.AddDate(graph.AddDate{Path: path}, in))
}

func TestAddDateStampsTheTimeOfProcessing(t *testing.T) {
	p := addDate(nodetest.Orders(), "audit.seen")
	before := time.Now().Truncate(time.Millisecond)
	out, err := p.Run(t, new(node.Event), nodetest.Order(t))
	if err != nil {
		t.Fatal(err)
	}
	if seen := node.Get(out[0], "audit.seen"); seen.Time().Before(before) || seen.Time().After(time.Now()) || seen.UnixMicro()%1000 != 0 {
		t.Errorf("got %v at %v", seen, before)
	}
	expectChanged(t, p, []string{"status"}, "status", "audit")
}

func TestAddDateOverwritesNeitherKeyNorParent(t *testing.T) {
	addDate(nodetest.Orders(), "id").ExpectProblem(t, "part of the key")
	addDate(nodetest.Orders(), "").ExpectProblem(t, "lacks a field's name")
	addDate(nodetest.Orders(), "buyer.name.at").ExpectProblem(t, `"name" is of type text, so it cannot hold a field "at"`)
	addDate(nodetest.Orders(), "extra.n.at").ExpectRejection(t, `"n" is of type int`, nodetest.Order(t))
}
