package incremental_test

import (
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/incremental"
)

func TestCheckRefusesWhatCannotWork(t *testing.T) {
	start := graph.Stream{StartDate: "2024-01-01"}
	for want, s := range map[string]scenario{
		"t.k is of type bool, which cannot be a replication key":                    {kind: connectors.KindBool},
		"start_date needs a replication key that is a date, and t.k is of type int": {kind: connectors.KindInt, stream: start},
		"lookback needs":                     {kind: connectors.KindInt, stream: graph.Stream{Lookback: time.Second}},
		"cannot be negative":                 {kind: connectors.KindDate, stream: graph.Stream{Lookback: -time.Second}},
		`start_date is "01/02/2024"`:         {kind: connectors.KindDate, stream: graph.Stream{StartDate: "01/02/2024"}},
		"is a date, and t.k is of type text": {source: "database", kind: connectors.KindText, stream: start},
		`"pears"`:                            {source: "loose", kind: connectors.KindText, values: `[null, "pears"]`, stream: start},
		"1700000000":                         {source: "loose", kind: connectors.KindDateTime, values: "[1700000000]", stream: start},
	} {
		_, source, table, stream := s.open(t)
		findings := incremental.Check(t.Context(), source, table, stream)
		expectMention(t, findings.Err(), want)
	}
}

func TestCheckAcceptsDatesInText(t *testing.T) {
	for _, s := range []scenario{
		{values: `["n/a", "2024-01-01T00:00:00Z"]`},
		{values: "[null]"},
		{source: "loose", kind: connectors.KindText, values: `["2024-01-01 00:00:00"]`},
	} {
		s.stream.StartDate = "2024-01-01"
		_, source, table, stream := s.open(t)
		if findings := incremental.Check(t.Context(), source, table, stream); findings.Problems != nil || findings.Warnings != nil {
			t.Errorf("%s: %+v", s.values, findings)
		}
	}
}

func TestCheckSuggestsAFieldAndWarnsOfNoIndex(t *testing.T) {
	table := connectors.Table{Name: "t", Columns: []connectors.Column{{Name: "updated_at", Kind: connectors.KindInstant}}}
	check := func(key string) connectors.Findings {
		return incremental.Check(t.Context(), database{feed: &feed{zone: time.UTC}}, table, graph.Stream{ReplicationKey: key})
	}
	expectMention(t, check("updated_at").Warnings, "no index", "t.updated_at")
	expectMention(t, check("updatedAt").Problems, `no field "updatedAt"`, `did you mean "updated_at"?`)
	table.Open = true
	if findings := check("updatedAt"); findings.Problems != nil {
		t.Errorf("a field outside a sample was refused: %v", findings.Err())
	}
	expectMention(t, check("updatedAt").Warnings, `did you mean "updated_at"?`)
}
