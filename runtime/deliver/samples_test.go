package deliver

import (
	"strconv"
	"testing"

	"tap/connectors"
)

// written is a sample whose row had these versions, oldest first.
func written(versions ...version) *sample {
	s := &sample{Now: versions[0]}
	for _, next := range versions[1:] {
		s.advance(next)
	}
	return s
}

func TestALossIsToldFromAnEdit(t *testing.T) {
	const a, b, c, edited version = 10, 11, 12, 99
	inserts := func() []*sample { return []*sample{written(absent, a), written(absent, b), written(absent, c)} }
	for name, test := range map[string]struct {
		batches [][]*sample
		found   []version
		want    Loss
	}{
		"as it was left":           {[][]*sample{inserts()}, []version{a, b, c}, ""},
		"a row edited":             {[][]*sample{inserts()}, []version{a, edited, c}, ""},
		"a row deleted":            {[][]*sample{inserts()}, []version{a, absent, c}, ""},
		"every row gone":           {[][]*sample{inserts()}, []version{absent, absent, absent}, Emptied},
		"a later batch gone":       {[][]*sample{inserts(), {written(absent, a)}}, []version{a, b, c, absent}, RolledBack},
		"an update undone":         {[][]*sample{inserts(), {written(a, b, c)}}, []version{a, b, c, a}, RolledBack},
		"a delete undone":          {[][]*sample{inserts(), {written(a, absent)}}, []version{a, b, c, a}, RolledBack},
		"a deleted key used again": {[][]*sample{inserts(), {written(a, absent)}}, []version{a, b, c, edited}, ""},
		"a row not read back":      {[][]*sample{{written(a, unread)}}, []version{a}, ""},
		"a write with no effect":   {[][]*sample{{written(a, a)}}, []version{a}, ""},
		"every row deleted by us":  {[][]*sample{{written(a, absent)}}, []version{absent}, ""},
	} {
		var groups []*group
		found := map[string]version{}
		for _, batch := range test.batches {
			groups = append(groups, &group{Samples: batch})
			for _, s := range batch {
				s.storedID = strconv.Itoa(len(found))
				found[s.storedID] = test.found[len(found)]
			}
		}
		if got := judge(groups, found); got != test.want {
			t.Errorf("%s: got the loss %q, want %q", name, got, test.want)
		}
	}
}

func TestAVersionGoesOnlyByTheFlowsFields(t *testing.T) {
	fields, one, two := []string{"a", "b"}, connectors.Int(1), connectors.Int(2)
	of := func(names []string, values ...connectors.Value) version {
		return versionOf(connectors.Record{Names: names, Values: values}, fields)
	}
	first := of([]string{"a"}, one)
	if same := of([]string{"note", "b", "a"}, two, connectors.Value{}, one); same != first {
		t.Error("another's field, or a null, changed the version")
	}
	if of([]string{"a"}, two) == first || of([]string{"b"}, one) == first {
		t.Error("another value, or another field, kept the version")
	}
}
