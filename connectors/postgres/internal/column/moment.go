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
	yearDigits := bytes.IndexByte(text, '-')
	if yearDigits < 4 || len(text) < yearDigits+len("-01-02") {
		return time.Time{}, false
	}
	year, rest := number(text[:yearDigits]), bytes.TrimSuffix(text[yearDigits:], []byte("+00"))
	if beforeChrist {
		year = 1 - year
	}
	var hour, minute, second, nanos int
	if len(rest) >= len("-01-02 15:04:05") {
		hour, minute, second = number(rest[7:9]), number(rest[10:12]), number(rest[13:15])
	}
	if point := len("-01-02 15:04:05."); len(rest) > point {
		nanos = number(rest[point:])
		for range 9 - len(rest[point:]) {
			nanos *= 10
		}
	}
	return time.Date(year, time.Month(number(rest[1:3])), number(rest[4:6]), hour, minute, second, nanos, time.UTC), year <= lastYear
}

func number(digits []byte) (n int) {
	for _, digit := range digits {
		n = n*10 + int(digit-'0')
	}
	return n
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
