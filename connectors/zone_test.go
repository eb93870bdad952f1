package connectors

import (
	"testing"
	"time"
)

func berlin(t *testing.T, month time.Month, day, hour, minute int) Value {
	t.Helper()
	zone, err := ParseZone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return DateTime(time.Date(2025, month, day, hour, minute, 0, 0, time.UTC), zone)
}

func skippedReading(t *testing.T) Value { return berlin(t, time.March, 30, 2, 30) }

func TestZonesAreNamesOrOffsets(t *testing.T) {
	winter := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, minutes := range map[string]int{
		"UTC": 0, "+0": 0, "+8": 480, "-5": -300, "+10": 600, "+08:00": 480, "-3:30": -210, "+0530": 330, "Asia/Tokyo": 540, "NZ": 780,
	} {
		zone, err := ParseZone(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if _, offset := winter.In(zone).Zone(); offset != minutes*60 {
			t.Errorf("%s is %d minutes east, want %d", text, offset/60, minutes)
		}
	}
	for _, text := range []string{"Local", "8", "+", "+99", "Mars/Base", "../zone", "+8 "} {
		if zone, err := ParseZone(text); err == nil {
			t.Errorf("%q was read as %v", text, zone)
		}
	}
}

func TestDateTimeKeepsItsReadingAndTakesItsInstantFromTheZone(t *testing.T) {
	for reading, c := range map[string]struct {
		v       Value
		instant string
	}{
		"2025-01-15T12:00:00": {berlin(t, time.January, 15, 12, 0), "2025-01-15T11:00:00Z"},
		"2025-07-15T12:00:00": {berlin(t, time.July, 15, 12, 0), "2025-07-15T10:00:00Z"},
		"1969-12-31T23:59:59.5": {
			DateTime(time.Date(1969, 12, 31, 23, 59, 59, 5e8, time.FixedZone("", 7200)), time.FixedZone("", -3600)), "1970-01-01T00:59:59.5Z",
		},
	} {
		if c.v.String() != reading || Instant(c.v.Time()).String() != c.instant {
			t.Errorf("got %v at %v, want %s at %s", c.v, Instant(c.v.Time()), reading, c.instant)
		}
	}
}

func TestAReadingThatItsZoneSkipsStaysDistinct(t *testing.T) {
	skipped := skippedReading(t)
	if skipped.String() != "2025-03-30T02:30:00" {
		t.Errorf("the reading became %v", skipped)
	}
	for _, hour := range []int{1, 3} {
		if other := berlin(t, time.March, 30, hour, 30); id(other) == id(skipped) {
			t.Errorf("it has the key of %v", other)
		}
	}
}

func TestDateIsTheDayInItsOwnLocation(t *testing.T) {
	if got := Date(time.Date(2025, 3, 1, 1, 0, 0, 0, time.FixedZone("", 8*3600))); got.String() != "2025-03-01" {
		t.Errorf("got %v", got)
	}
}
