package stdlib

import (
	"cmp"
	"fmt"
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
