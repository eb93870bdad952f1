package convert

import (
	"errors"
	"strings"
	"time"

	"tap/connectors"
)

// The milliseconds since 1970 that fall in the years 1 to 9999.
const (
	firstMilli = -62135596800000
	lastMilli  = 253402300799999
)

// ParseDate reads text that starts with the year, so that the day and the month
// cannot be confused. The result is a date, a date-time in UTC, or an instant if
// the text has a zone.
func ParseDate(text string) (connectors.Value, error) {
	text = strings.Replace(strings.ReplaceAll(strings.TrimSpace(text), "/", "-"), "T", " ", 1)
	if t, err := time.Parse("2006-1-2", text); err == nil {
		return connectors.Date(t), nil
	}
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
		for _, clock := range []string{"2006-1-2 15:04:05", "2006-1-2 15:04"} {
			t, err := time.Parse(clock+zone, text)
			switch {
			case err != nil:
			case t.Nanosecond()%1000 != 0:
				return connectors.Null(), errors.New("it has a fraction of a microsecond")
			case zone == "":
				return connectors.DateTime(t, time.UTC), nil
			default:
				return connectors.Instant(t), nil
			}
		}
	}
	return connectors.Null(), errors.New("want a real date with the year first, such as 2024-01-31 or 2024-01-31 08:30:00")
}

// readTime reads a date, its text, or milliseconds since 1970.
func readTime(v connectors.Value) (time.Time, error) {
	switch {
	case v.Kind().IsDate():
		return v.Time(), nil
	case v.Kind() == connectors.KindText:
		parsed, err := ParseDate(v.Text())
		return parsed.Time(), err
	}
	millis, err := wholeNumber(v)
	if err == nil && (millis < firstMilli || millis > lastMilli) {
		err = errors.New("as milliseconds since 1970 it is outside the years 1 to 9999")
	}
	return time.UnixMilli(millis).UTC(), err
}

func toInstant(v connectors.Value) (connectors.Value, error) {
	t, err := readTime(v)
	return connectors.Instant(t), err
}

func toDate(v connectors.Value) (connectors.Value, error) {
	t, err := readTime(v)
	if hour, minute, second := t.Clock(); err == nil && hour+minute+second+t.Nanosecond() != 0 {
		err = connectors.WithRemedy(errors.New("it has a time of day"), "use the type DateTime to keep the time")
	}
	return connectors.Date(t), err
}
