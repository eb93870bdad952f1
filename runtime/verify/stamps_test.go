package verify

import (
	"slices"
	"testing"

	"tap/runtime/graph"
)

func TestAStampIsFollowedThroughRenamesToEachWrite(t *testing.T) {
	before, between, after := new(graph.Write), new(graph.Write), new(graph.Write)
	flow := graph.Flow{Steps: []graph.Step{
		{Read: new(graph.Read)},
		{Write: before},
		{AddDate: &graph.AddDate{Path: "a"}},
		{AddDate: &graph.AddDate{Path: "meta.at"}},
		{Write: between},
		{Rename: &graph.Rename{Pairs: [][2]string{{"a", "b"}, {"b", "a"}, {"meta", "info"}, {"meta.at", "meta.seen"}}}},
		{Write: after},
	}}
	for write, want := range map[*graph.Write][]string{before: nil, between: {"a", "meta.at"}, after: {"b", "info.seen"}} {
		if got := stampedFields(flow, write); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
