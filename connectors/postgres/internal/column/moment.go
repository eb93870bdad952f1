package column

import (
	"bytes"
	"time"

	"tap/connectors"
)

// lastYear is the last whole year that a Value's microseconds reach.
const lastYear = 294246

// parseMoment reads a date, or a timestamp in UTC, in the ISO style. It fails
// for the infinities, and past lastYear.
func parseMoment(text []byte) (time.Time, bool) {
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	text = bytes.TrimSuffix(text, []byte("+00"))
	const year, month, day, hour, minute, second, fraction = 0, 1, 2, 3, 4, 5, 6
	const separators = "-- ::."
	var parts [7]int
	part, nanosPerUnit := year, int(time.Second)
	for _, c := range text {
		switch {
		case c >= '0' && c <= '9':
			if parts[part] = parts[part]*10 + int(c-'0'); part == fraction {
				nanosPerUnit /= 10
			}
		case part < fraction && c == separators[part]:
			part++
		default:
			return time.Time{}, false
		}
	}
	if beforeChrist {
		parts[year] = 1 - parts[year]
	}
	t := time.Date(parts[year], time.Month(parts[month]), parts[day], parts[hour], parts[minute], parts[second], parts[fraction]*nanosPerUnit, time.UTC)
	return t, part >= day && parts[year] <= lastYear
}

// MomentAs makes a date, a date-time in zone, or an instant of t.
func MomentAs(kind connectors.Kind, t time.Time, zone *time.Location) connectors.Value {
	switch kind {
	case connectors.KindDate:
		return connectors.Date(t)
	case connectors.KindDateTime:
		return connectors.DateTime(t, zone)
	default:
		return connectors.Instant(t)
	}
}
