package incremental_test

import (
	"fmt"
	"testing"
	"time"

	"tap/internal/expect"
	"tap/runtime/graph"
)

func TestWordedDatesAreComparedAsDates(t *testing.T) {
	const wednesday = `"Wed, 05 Feb 2025 09:00:00 GMT"`
	for _, friday := range []string{
		"Fri, 07 Feb 2025 09:00:00 GMT", "Fri, 7 Feb 2025 09:00:00 +0100", "Friday, 07-Feb-25 09:00:00 GMT", "Fri Feb  7 09:00:00 2025", "Fri Feb 07 09:00:00 +0000 2025",
	} {
		got := scenario{values: fmt.Sprintf(`["Wed, 29 Jan 2025 09:00:00 GMT", %q]`, friday), bookmark: wednesday}.run(t)
		expect.NoError(t, got.err)
		expect.Equal(t, got.emitted, "1 <"+friday+">")
		expect.Equal(t, got.from.Text(), "Wed, 05 Feb 2025 09:00:00 GMT")
	}
	got := scenario{zone: "Asia/Tokyo", bookmark: wednesday, stream: graph.Stream{Lookback: 10 * time.Hour}}.run(t)
	expect.Equal(t, got.from.Text(), "Tue, 04 Feb 2025 23:00:00 GMT")
	expectMention(t, scenario{values: `["Tue, 01 Jan 2999 00:00:00 GMT"]`}.run(t).emitted, " GMT>")
}

func TestTextWhoseOrderIsInDoubtEndsThePass(t *testing.T) {
	for _, s := range []scenario{
		{values: `["05/02/2025"]`}, {values: `["5.2.2025 09:00"]`}, {values: `["2025/2/5"]`}, {values: `["February 5, 2025"]`}, {values: `["05-FEB-25"]`},
		{values: `["2025-02-05 09:00 PM"]`}, {values: `["Wed, 05 Feb 2025 09:00:00 CST"]`},
		{values: `["v9", "v10"]`}, {values: `["1.10"]`, bookmark: `"1.9"`},
		{values: `["Wed, 05 Feb 2025 09:00:00 GMT"]`, source: "database"},
	} {
		got := s.run(t)
		expect.Error(t, got.err, "the replication key t.k holds", "order is in doubt")
		expect.Equal(t, string(got.last), "")
	}
}

func TestTextThatSortsAsItIsStaysAKey(t *testing.T) {
	for _, pair := range [][2]string{{"65e10f", "65e9a0"}, {"v09", "v10"}, {"v1", "v10"}, {"2025/02/05 09:00", "2025/02/10 08:00"}, {"mayer", "smith-2"}} {
		got := scenario{values: fmt.Sprintf("[%q, %q]", pair[1], pair[0])}.run(t)
		expect.NoError(t, got.err)
		expect.Equal(t, got.emitted, "0 1 <"+pair[1]+">")
	}
}
