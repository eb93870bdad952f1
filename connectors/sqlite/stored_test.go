package sqlite

import (
	"bytes"
	"testing"

	"tap/connectors"
)

func FuzzStoredPlacesAreRefusedOrUsable(f *testing.F) {
	f.Add([]byte(position{1, 2, 3}.encode()))
	f.Add([]byte(place{pastNulls: true, after: []connectors.Value{connectors.Int(7), connectors.Text("a")}}.cursor()))
	f.Add([]byte(rangePlace{stage: stageStored, lowest: connectors.Int(1), after: []connectors.Value{connectors.Int(2)}}.cursor()))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if p, err := parsePosition(stored); err == nil {
			if again, err := parsePosition(p.encode()); again != p || err != nil {
				t.Errorf("%v was stored again as %v, %v", p, again, err)
			}
		}
		if at, err := parseCursor(stored); err == nil && len(arguments(at.after)) != len(at.after) {
			t.Errorf("%v cannot be sent to SQLite", at)
		}
		if at, err := parseRangeCursor(stored); err == nil && len(stored) > 0 {
			if again, err := parseRangeCursor(at.cursor()); err != nil || !bytes.Equal(again.cursor(), at.cursor()) {
				t.Errorf("%v was stored again as %v, %v", at, again, err)
			}
		}
	})
}
