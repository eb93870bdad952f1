package connectors

import (
	"strings"
	"time"
)

// LooselyTyped is a [SortedSource], such as SQLite, whose columns may hold other
// kinds than they declare. It orders the text that [ParseMoment] reads by its
// instant, in UTC for a KindInstant column and else in the source's zone.
type LooselyTyped interface {
	SortedSource
	LooselyTyped()
}

// ParseMoment reads ISO 8601 text as a replication key: a date, a date-time in
// zone, or an instant if the text has a zone. It drops digits past microseconds,
// so the result is for comparing and not for storing.
func ParseMoment(text string, zone *time.Location) (Value, bool) {
	const day = len(time.DateOnly)
	if len(text) < day || text[4] != '-' {
		return Null(), false
	}
	if len(text) == day {
		t, err := time.Parse(time.DateOnly, text)
		return Date(t), err == nil
	}
	text = strings.Replace(strings.ToUpper(text), "T", " ", 1)
	clock, offset := text[day:], ""
	if i := strings.IndexAny(clock, "Z+-"); i >= 0 {
		clock, offset = strings.TrimRight(clock[:i], " "), clock[i:]
	}
	layout := time.DateTime
	if len(clock) <= len(" 15:04") {
		layout = "2006-01-02 15:04"
	}
	if offset == "" {
		t, err := time.Parse(layout, text)
		return DateTime(t, zone), err == nil
	}
	for _, zoneLayout := range [...]string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout+zoneLayout, text[:day]+clock+offset); err == nil {
			return Instant(t), true
		}
	}
	return Null(), false
}

// In reads a date, a date-time or an instant on the clocks of zone. A date
// stands for its midnight there.
func (v Value) In(zone *time.Location) time.Time {
	if v.kind == KindDate {
		v = DateTime(v.Time(), zone)
	}
	if v.kind == KindInstant {
		return v.Time().In(zone)
	}
	return v.Time()
}
