package sqltarget

import (
	"time"

	"tap/connectors"
)

// ClockMicros is a date's clock reading, as microseconds from the start of 1970.
func ClockMicros(v connectors.Value) int64 {
	_, offset := v.Time().Zone()
	return v.UnixMicro() + int64(offset)*1e6
}

// InCommonYears reports whether a date's year is between 1 and 9999.
func InCommonYears(v connectors.Value) bool {
	const firstOfYear1, firstOfYear10000 = -62135596800e6, 253402300800e6
	clock := ClockMicros(v)
	return clock >= firstOfYear1 && clock < firstOfYear10000
}

// FitsScale reports whether a date's seconds have at most so many decimal places.
func FitsScale(v connectors.Value, places int) bool {
	steps := [...]int64{1e6, 1e5, 1e4, 1e3, 100, 10}
	return places >= len(steps) || v.UnixMicro()%steps[places] == 0
}

// DateText spells a date as SQL does: a date-time by its clock reading, and an
// instant in UTC.
func DateText(v connectors.Value) string { return string(AppendDate(nil, v)) }

// AppendDate appends [DateText], several times faster than a layout does.
func AppendDate(dst []byte, v connectors.Value) []byte {
	t := time.UnixMicro(ClockMicros(v)).UTC()
	if year, month, day := t.Date(); year < 0 || year > 9999 {
		dst = t.AppendFormat(dst, time.DateOnly)
	} else {
		dst = appendPair(appendPair(appendPair(appendPair(dst, "", year/100), "", year%100), "-", int(month)), "-", day)
	}
	if v.Kind() == connectors.KindDate {
		return dst
	}
	hour, minute, second := t.Clock()
	dst = appendPair(appendPair(appendPair(dst, " ", hour), ":", minute), ":", second)
	if micros := t.Nanosecond() / 1000; micros > 0 {
		dst = appendPair(appendPair(appendPair(dst, ".", micros/10000), "", micros/100%100), "", micros%100)
		for dst[len(dst)-1] == '0' {
			dst = dst[:len(dst)-1]
		}
	}
	return dst
}

func appendPair(dst []byte, separator string, n int) []byte {
	if separator != "" {
		dst = append(dst, separator[0])
	}
	return append(dst, byte('0'+n/10), byte('0'+n%10))
}
