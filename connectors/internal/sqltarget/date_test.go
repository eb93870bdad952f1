package sqltarget

import (
	"testing"
	"time"

	"tap/connectors"
)

func TestDatesAreSpelledAndJudgedAsThePackageTimeDoes(t *testing.T) {
	zone := time.FixedZone("", -(3*3600 + 1800))
	for _, year := range []int{-1, 0, 1, 987, 1969, 1970, 2024, 9999, 10000} {
		for places, nanos := range []int{0, 1e8, 12e7, 1e6, 1e5, 10e3, 999999e3} {
			for _, wall := range []time.Time{time.Date(year, 1, 1, 0, 0, 0, nanos, time.UTC), time.Date(year, 12, 31, 23, 59, 59, nanos, time.UTC)} {
				for _, v := range []connectors.Value{connectors.Instant(wall), connectors.DateTime(wall, zone)} {
					if got, want := DateText(v), wall.Format("2006-01-02 15:04:05.999999"); got != want {
						t.Errorf("got %s, want %s", got, want)
					}
					if InCommonYears(v) != (year >= 1 && year <= 9999) || !FitsScale(v, places) || places > 0 && FitsScale(v, places-1) {
						t.Errorf("%s is misjudged", wall)
					}
				}
				if got, want := DateText(connectors.Date(wall)), wall.Format(time.DateOnly); got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
		}
	}
}
