package deliver

import (
	"slices"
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
	const a, b, c, other version = 10, 11, 12, 99
	inserts := func() []*sample { return []*sample{written(absent, a), written(absent, b), written(absent, c)} }
	one := func(versions ...version) []*sample { return []*sample{written(versions...)} }
	// Every batch but those in later has been checked.
	for name, test := range map[string]struct {
		batches, later [][]*sample
		found          []version
		want           lossKind
	}{
		"as it was left":          {[][]*sample{inserts()}, nil, []version{a, b, c}, ""},
		"a row edited":            {[][]*sample{inserts()}, nil, []version{a, other, c}, ""},
		"a row deleted":           {[][]*sample{inserts()}, nil, []version{a, absent, c}, ""},
		"one update set back":     {[][]*sample{{written(a, b), written(a, b)}}, nil, []version{a, b}, ""},
		"an older batch gone":     {[][]*sample{inserts(), one(a, b)}, nil, []version{absent, absent, absent, b}, ""},
		"a deleted key used":      {[][]*sample{inserts(), one(a, absent)}, nil, []version{a, b, c, other}, ""},
		"a row not read back":     {[][]*sample{one(a, unread)}, nil, []version{a}, ""},
		"a write with no effect":  {[][]*sample{one(a, a)}, nil, []version{a}, ""},
		"every row gone":          {[][]*sample{inserts()}, nil, []version{absent, absent, absent}, emptied},
		"gone but for a rewrite":  {[][]*sample{append(inserts(), written(absent, a, unread))}, nil, []version{absent, absent, absent, b}, emptied},
		"gone but for a new row":  {[][]*sample{inserts()}, [][]*sample{one(absent, a)}, []version{absent, absent, absent, a}, emptied},
		"the last row gone":       {[][]*sample{inserts(), one(absent, a)}, nil, []version{a, b, c, absent}, altered},
		"unknown versions":        {[][]*sample{one(a, b), one(a, b), one(a, b)}, nil, []version{other, other, other}, altered},
		"three writes undone":     {[][]*sample{inserts(), one(a, b, c), one(a, absent), one(absent, a)}, nil, []version{a, b, c, a, a, absent}, rolledBack},
		"undone before a new row": {[][]*sample{one(absent, a), inserts()}, [][]*sample{one(absent, a)}, []version{a, absent, absent, absent, a}, rolledBack},
	} {
		var groups []*group
		found := map[string]version{}
		for i, batch := range slices.Concat(test.batches, test.later) {
			groups = append(groups, &group{Samples: batch, Checked: i < len(test.batches)})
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
