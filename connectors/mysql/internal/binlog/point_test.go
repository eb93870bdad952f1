package binlog

import "testing"

func TestOffsetsGoOnPastFourGiB(t *testing.T) {
	offset := uint64(FirstOffset)
	for want := offset; want < 9<<30; want += 1<<30 - 7 {
		offset = widen(offset, uint32(want))
		if offset != want {
			t.Fatalf("offset = %d, want %d", offset, want)
		}
	}
}

func TestMariaDBHoldsOnlyWhatTheSameServerWrote(t *testing.T) {
	for logged, want := range map[string]bool{"0-1-5,0-2-9,1-1-2": true, "0-2-9,1-1-2": false, "0-1-4,1-1-2": false, "0-1-5": false, "": false} {
		if Holds(logged, "0-1-5,1-1-2") != want {
			t.Errorf("Holds(%q) = %t", logged, !want)
		}
	}
}

func TestPointsAreOrdered(t *testing.T) {
	const origin = "0a1b2c3d-0000-4000-8000-000000000001"
	for _, pair := range [][2]Point{
		{{File: "log.000001", Offset: 200}, {File: "log.000001", Offset: 1<<32 + 100}},
		{{File: "log.000001", Offset: 200}, {File: "log.000002", Offset: 4}},
		{{File: "log.999999", Offset: 200}, {File: "log.1000000", Offset: 4}},
		{{Server: "a", File: "log.000009", GTIDs: origin + ":1-5"}, {Server: "b", File: "log.000001", GTIDs: origin + ":1-6"}},
		{{Server: "a", File: "log.000009", GTIDs: "0-1-9,1-1-2"}, {Server: "b", File: "log.000001", GTIDs: "0-2-10,1-1-2"}},
		{{Server: "a", File: "log.000009", GTIDs: NoTransactions}, {Server: "b", File: "log.000001", GTIDs: "3-1-1"}},
	} {
		if earlier, later := pair[0], pair[1]; earlier.Reached(later) || !later.Reached(earlier) || !later.Reached(later) {
			t.Errorf("%+v is not before %+v", earlier, later)
		}
	}
}
