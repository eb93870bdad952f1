package stdlib

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
	"go.starlark.net/starlark"
)

// datetimeModule is both Python's module and its class of that name, so a
// script works whichever of them it imports.
func datetimeModule() *Module {
	class := &Module{name: "datetime", construct: newDateTime, Members: starlark.StringDict{
		"fromisoformat": builtin("fromisoformat", fromISO),
		"fromtimestamp": builtin("fromtimestamp", fromTimestamp),
		"now":           builtin("now", now),
		"strptime":      builtin("strptime", parseTime),
		"utcnow":        getter("utcnow", func() starlark.Value { return DateTime{value: floatingDateTime(time.Now().UTC()).value} }),
	}}
	members := starlark.StringDict{
		"datetime":  class,
		"timedelta": builtin("timedelta", newTimeDelta),
		"timezone":  &Module{name: "timezone", construct: newTimeZone, Members: starlark.StringDict{"utc": timeZone{time.UTC}}},
		"date": &Module{name: "date", construct: newDate, Members: starlark.StringDict{
			"today": getter("today", func() starlark.Value { return dateOf(time.Now()) }),
		}},
	}
	for name, member := range class.Members {
		members[name] = member
	}
	return &Module{name: "datetime", construct: newDateTime, Members: members}
}

// clock is the fields of a date-time, from the year to the microsecond.
type clock [7]int

const dateFields = 3

func clockNames() []string {
	return []string{"year", "month", "day", "hour", "minute", "second", "microsecond"}
}

func clockOf(t time.Time) *clock {
	return &clock{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond() / 1000}
}

func (c *clock) field(name string) *int {
	if i := slices.Index(clockNames(), name); i >= 0 {
		return &c[i]
	}
	return nil
}

// parameters lists the fields for unpack.
func (c *clock) parameters(required int) []any {
	var pairs []any
	for i, name := range clockNames() {
		if i >= required {
			name += "?"
		}
		pairs = append(pairs, name, &c[i])
	}
	return pairs
}

func (c *clock) time(zone *time.Location) (time.Time, error) {
	t := time.Date(c[0], time.Month(c[1]), c[2], c[3], c[4], c[5], c[6]*1000, zone)
	if *clockOf(t) != *c || c[0] < 1 || c[0] > 9999 {
		return t, fmt.Errorf("%04d-%02d-%02d %02d:%02d:%02d is not in the calendar", c[0], c[1], c[2], c[3], c[4], c[5])
	}
	return t, nil
}

func newDateTime(c call) (starlark.Value, error) {
	var fields clock
	var zone timeZone
	if err := c.unpack(append(fields.parameters(dateFields), "tzinfo??", &zone)...); err != nil {
		return nil, err
	}
	t, err := fields.time(cmp.Or(zone.Location, time.UTC))
	if zone.Location == nil {
		return floatingDateTime(t), err
	}
	return dateTimeAt(t, zone.Location), err
}

func newDate(c call) (starlark.Value, error) {
	var fields clock
	if err := c.unpack(fields.parameters(dateFields)[:2*dateFields]...); err != nil {
		return nil, err
	}
	t, err := fields.time(time.UTC)
	return dateOf(t), err
}

func now(c call) (starlark.Value, error) {
	var zone timeZone
	err := c.unpack("tz??", &zone)
	return dateTimeAt(time.Now(), zone.Location), err
}

func fromTimestamp(c call) (starlark.Value, error) {
	const first, last = -62135596800, 253402300799 // the years 1 to 9999
	var seconds number
	var zone timeZone
	if err := c.unpack("timestamp", &seconds, "tz??", &zone); err != nil {
		return nil, err
	}
	if !(seconds >= first && seconds <= last) {
		return nil, fmt.Errorf("fromtimestamp: %.0f is out of range; it takes seconds, not milliseconds", seconds)
	}
	return dateTimeAt(time.UnixMicro(int64(math.Round(float64(seconds)*1e6))), zone.Location), nil
}

func fromISO(c call) (starlark.Value, error) {
	var text string
	if err := c.unpack("text", &text); err != nil {
		return nil, err
	}
	return ParseDateTime(text)
}

// ParseDateTime reads ISO 8601, with a space or a T, and with or without a time and a zone.
func ParseDateTime(text string) (DateTime, error) {
	iso := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, iso); err == nil {
			return floatingDateTime(t), nil
		}
		if t, err := time.ParseInLocation(layout+"Z07:00", iso, time.UTC); err == nil {
			return dateTimeAt(t, t.Location()), nil
		}
	}
	return DateTime{}, fmt.Errorf("%q is not a time such as 2026-03-01 08:30:00", text)
}

func parseTime(c call) (starlark.Value, error) {
	var text, format string
	if err := c.unpack("text", &text, "format", &format); err != nil {
		return nil, err
	}
	t, err := strftime.Parse(format, text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("strptime: %q does not match %q", text, format)
	case strings.Contains(format, "%z"):
		return dateTimeAt(t, t.Location()), nil
	default:
		return floatingDateTime(t), nil
	}
}
