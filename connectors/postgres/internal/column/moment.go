package column

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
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
		hour = number(rest[7:9])
		minute = number(rest[10:12])
		second = number(rest[13:15])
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

// EpochMicros is the start of 2000, from which the server counts its dates.
const EpochMicros = 946684800e6

// binaryTimestamp reads the server's own count of microseconds, and gives what
// its text would give.
func binaryTimestamp(kind connectors.Kind, cell []byte, zone *time.Location) (connectors.Value, error) {
	if len(cell) != 8 {
		return connectors.Null(), fmt.Errorf("a timestamp came as %d bytes", len(cell))
	}
	micros := int64(binary.BigEndian.Uint64(cell))
	t := time.Unix(micros/1e6+EpochMicros/1e6, micros%1e6*1000).UTC()
	const surelyBeforeLastYear = 1 << 62
	switch {
	case micros == math.MinInt64:
		return connectors.Text("-infinity"), nil
	case micros == math.MaxInt64:
		return connectors.Text("infinity"), nil
	case micros < surelyBeforeLastYear || t.Year() <= lastYear:
		return MomentAs(kind, t, zone), nil
	case kind == connectors.KindInstant:
		return connectors.Text(t.Format("2006-01-02 15:04:05.999999-07")), nil
	default:
		return connectors.Text(t.Format("2006-01-02 15:04:05.999999")), nil
	}
}
