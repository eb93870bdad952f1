package incremental_test

import (
	"testing"

	"tap/connectors"
)

func FuzzABookmarkIsRefusedOrLeadsToAnother(f *testing.F) {
	for _, seed := range []string{
		"5", "1.50e3", `"2024-02-29T12:00:00+05:30"`, `"65e0c0de65e0c0de65e0c0de"`, "null", "[",
		`{"replication_key": "k", "replication_key_value": "2024-02-29", "replication_key_is_text": true}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, bookmark string) {
		for _, kind := range []connectors.Kind{connectors.KindNull, connectors.KindInt, connectors.KindFloat, connectors.KindDateTime, connectors.KindText} {
			s := scenario{source: "database", kind: kind, values: "[]", bookmark: bookmark}
			first := s.run(t)
			s.bookmark = string(first.last)
			if first.err != nil {
				expectMention(t, first.err, "the bookmark of t", "\n  ")
			} else if err := s.run(t).err; err != nil {
				t.Errorf("%s led to a bookmark that is refused: %v", bookmark, err)
			}
		}
	})
}
