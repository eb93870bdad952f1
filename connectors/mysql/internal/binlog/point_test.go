package binlog

import "testing"

func TestOffsetsGoOnPastFourGiB(t *testing.T) {
	offset := uint64(FirstOffset)
	for want := offset; want < 9<<30; want += 1<<30 - 7 {
		if offset = widen(offset, uint32(want)); offset != want {
			t.Fatalf("offset = %d, want %d", offset, want)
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
	} {
		if earlier, later := pair[0], pair[1]; earlier.Reached(later) || !later.Reached(earlier) || !later.Reached(later) {
			t.Errorf("%+v is not before %+v", earlier, later)
		}
	}
}
