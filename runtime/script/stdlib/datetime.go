package stdlib

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/connectors"
)

// DateTime is Python's date or datetime.
type DateTime struct {
	// value is a date, a date-time or an instant.
	value connectors.Value
	// zone is where an instant's clock is read. It is nil for the other kinds.
	zone *time.Location
	// floating marks a date or date-time that a script spelled with no zone. One
	// from a row or from the clock also shows none, but stands for a known instant.
	floating bool
}

func floatingDateTime(wall time.Time) DateTime {
	return DateTime{value: connectors.DateTime(wall, time.UTC), floating: true}
}

func dateOf(t time.Time) DateTime { return DateTime{value: connectors.Date(t), floating: true} }

// dateTimeAt shows an instant in a zone, or with no zone as the local clock does.
func dateTimeAt(t time.Time, zone *time.Location) DateTime {
	if zone != nil {
		return DateTime{value: connectors.Instant(t), zone: zone}
	}
	_, offset := t.Local().Zone()
	return DateTime{value: connectors.DateTime(t.Local(), time.FixedZone("", offset))}
}

// Instant is the moment that d stands for. zone applies only if d knows none.
func (d DateTime) Instant(zone *time.Location) time.Time {
	if d.floating {
		return connectors.DateTime(d.time(), zone).Time()
	}
	return d.time()
}

func (d DateTime) time() time.Time {
	if d.zone != nil {
		return d.value.Time().In(d.zone)
	}
	return d.value.Time()
}

func (d DateTime) isDate() bool { return d.value.Kind() == connectors.KindDate }

// at is a value of d's sort at another time.
func (d DateTime) at(t time.Time) (starlark.Value, error) {
	switch {
	case t.Year() < 1 || t.Year() > 9999:
		return nil, fmt.Errorf("year %d is out of range", t.Year())
	case d.isDate():
		d.value = connectors.Date(t)
	case d.zone != nil:
		d.value = connectors.Instant(t)
	default:
		d.value = connectors.DateTime(t, t.Location())
	}
	return d, nil
}

func (d DateTime) Freeze()              {}
func (d DateTime) Truth() starlark.Bool { return true }
func (d DateTime) String() string       { return d.iso(" ") }

func (d DateTime) Type() string {
	if d.isDate() {
		return "date"
	}
	return "datetime"
}

// Hash uses only what no zone changes, since equal values may be in different ones.
func (d DateTime) Hash() (uint32, error) {
	return uint32(d.time().Second() + d.time().Nanosecond()), nil
}

func (d DateTime) iso(separator string) string {
	t := d.time()
	if d.isDate() {
		return t.Format(time.DateOnly)
	}
	layout := time.TimeOnly
	if t.Nanosecond() != 0 {
		layout += ".000000"
	}
	if d.zone != nil {
		layout += "-07:00"
	}
	return t.Format(time.DateOnly) + separator + t.Format(layout)
}

// since is the microseconds from other to d: between their instants, or between
// their clock readings if either has no instant.
func (d DateTime) since(other DateTime) int64 {
	if d.floating || other.floating {
		return floatingDateTime(d.time()).value.UnixMicro() - floatingDateTime(other.time()).value.UnixMicro()
	}
	return d.value.UnixMicro() - other.value.UnixMicro()
}

func (d DateTime) Cmp(other starlark.Value, _ int) (int, error) {
	return cmp.Compare(d.since(other.(DateTime)), 0), nil
}

func (d DateTime) Binary(op syntax.Token, operand starlark.Value, side starlark.Side) (starlark.Value, error) {
	subtracts := op == syntax.MINUS && side == starlark.Left
	switch operand := operand.(type) {
	case DateTime:
		if subtracts {
			return timeDelta(d.since(operand)), nil
		}
	case timeDelta:
		if d.isDate() {
			operand = timeDelta(operand.days() * microsPerDay)
		}
		if subtracts {
			operand = -operand
		}
		if subtracts || op == syntax.PLUS {
			return d.at(time.UnixMicro(d.value.UnixMicro() + int64(operand)).In(d.time().Location()))
		}
	}
	return nil, nil
}

func (d DateTime) AttrNames() []string {
	return []string{
		"astimezone", "date", "day", "hour", "isoformat", "isoweekday", "microsecond", "minute", "month",
		"replace", "second", "strftime", "timestamp", "weekday", "year",
	}
}

func (d DateTime) Attr(name string) (starlark.Value, error) {
	t := d.time()
	if field := clockOf(t).field(name); field != nil {
		return starlark.MakeInt(*field), nil
	}
	weekday := (int(t.Weekday()) + 6) % 7
	var result starlark.Value
	switch name {
	case "astimezone":
		return builtin(name, d.inZone), nil
	case "isoformat":
		return builtin(name, func(c call) (starlark.Value, error) {
			separator := "T"
			err := c.unpack("sep?", &separator)
			return starlark.String(d.iso(separator)), err
		}), nil
	case "replace":
		return builtin(name, d.replace), nil
	case "strftime":
		return builtin(name, func(c call) (starlark.Value, error) {
			var format string
			err := c.unpack("format", &format)
			return starlark.String(strftime.Format(format, t)), err
		}), nil
	case "date":
		result = dateOf(t)
	case "isoweekday":
		result = starlark.MakeInt(weekday + 1)
	case "timestamp":
		result = starlark.Float(d.Instant(time.Local).UnixMicro()) / 1e6
	case "weekday":
		result = starlark.MakeInt(weekday)
	default:
		return nil, NoAttr(d.Type(), name, d.AttrNames())
	}
	return getter(name, func() starlark.Value { return result }), nil
}

func (d DateTime) inZone(c call) (starlark.Value, error) {
	zone := timeZone{time.Local}
	err := c.unpack("tz??", &zone)
	return dateTimeAt(d.Instant(time.Local), zone.Location), err
}

func (d DateTime) replace(c call) (starlark.Value, error) {
	clock, zone := clockOf(d.time()), timeZone{}
	parameters := clock.parameters(0)
	if d.isDate() {
		parameters = parameters[:2*dateFields]
	} else {
		parameters = append(parameters, "tzinfo?", &zone)
	}
	if err := c.unpack(parameters...); err != nil {
		return nil, err
	}
	t, err := clock.time(cmp.Or(zone.Location, d.time().Location()))
	switch {
	case err != nil:
		return nil, fmt.Errorf("replace: %w", err)
	case zone.Location != nil:
		return dateTimeAt(t, zone.Location), nil
	default:
		return d.at(t)
	}
}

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
			"fromisoformat": builtin("fromisoformat", dateFromISO),
			"today":         getter("today", func() starlark.Value { return dateOf(time.Now()) }),
		}},
	}
	maps.Copy(members, class.Members)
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

func dateFromISO(c call) (starlark.Value, error) {
	var text string
	if err := c.unpack("text", &text); err != nil {
		return nil, err
	}
	for _, layout := range []string{time.DateOnly, "20060102"} {
		if t, err := time.Parse(layout, text); err == nil && t.Year() > 0 {
			return dateOf(t), nil
		}
	}
	return nil, fmt.Errorf("fromisoformat: %q is not a date such as 2026-03-01", text)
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
